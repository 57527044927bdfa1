//! The mean and the error of repeated measurements.

/// Welford's running mean and variance, which stay accurate for large values that differ little.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spread {
    count: u64,
    mean: f64,
    squared_deviations: f64,
}

impl Spread {
    /// Adds a measurement.
    pub fn add(&mut self, value: f64) {
        self.count += 1;
        let deviation = value - self.mean;
        self.mean += deviation / self.count as f64;
        self.squared_deviations += deviation * (value - self.mean);
    }

    /// The number of measurements.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// `None` if there is no measurement.
    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then_some(self.mean)
    }

    /// The standard error of the mean. Zero for fewer than two measurements.
    pub fn error(&self) -> f64 {
        let count = self.count as f64;
        if self.count < 2 {
            0.0
        } else {
            square_root(self.squared_deviations / (count - 1.0) / count)
        }
    }

    /// The standard error as a share of the mean.
    pub fn relative_error(&self) -> f64 {
        if self.mean == 0.0 { 0.0 } else { self.error() / self.mean }
    }
}

/// Newton's method, since `core` has no square root.
fn square_root(square: f64) -> f64 {
    if square <= 0.0 {
        return 0.0;
    }
    // Halving the exponent comes within 7%, and each step doubles the digits that are right.
    let guess = f64::from_bits((square.to_bits() >> 1) + (1023 << 51));
    (0..5).fold(guess, |root, _| (root + square / root) / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_is_that_of_the_mean() {
        let mut spread = Spread::default();
        assert_eq!((spread.mean(), spread.relative_error()), (None, 0.0));
        for value in [2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0] {
            spread.add(1e9 + value);
        }
        assert!((spread.mean().unwrap() - (1e9 + 5.0)).abs() < 1e-6);
        assert!((spread.error() - (32.0f64 / 7.0 / 8.0).sqrt()).abs() < 1e-6);
    }

    #[test]
    fn square_roots_agree_with_the_processor() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let square = (1.0 + random.f64()) * 10f64.powi(random.i32(-40..40));
            assert!((square_root(square) / square.sqrt() - 1.0).abs() < 1e-15);
        }
    }
}
