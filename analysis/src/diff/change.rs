//! How much a weight changed, and whether chance could explain it.

use perfcore_core::profile::{Weight, percent};

/// A table has many rows, so two standard errors would be passed by chance in most of them.
const STANDARD_ERRORS: f64 = 3.0;

/// Something of the baseline, and the same of the recording that is compared with it.
pub type Pair<T> = [T; 2];

/// A part of two recordings.
#[derive(Clone, Copy, Debug)]
pub struct WeightChange {
    /// Its samples.
    pub part: Pair<Weight>,
    /// What its shares are of.
    pub whole: Pair<Weight>,
}

impl WeightChange {
    /// In percent.
    pub fn shares(&self) -> Pair<f64> {
        [0, 1].map(|side| percent(self.part[side].period, self.whole[side].period))
    }

    /// The points by which the share grew.
    pub fn delta(&self) -> f64 {
        self.shares()[1] - self.shares()[0]
    }

    /// The period that was added, in percent of the whole baseline.
    pub fn growth(&self) -> f64 {
        percent(self.part[1].period, self.whole[0].period) - self.shares()[0]
    }

    /// Whether the shares differ by no more than two draws from one program would.
    pub fn is_delta_noise(&self) -> bool {
        let shares = self.shares().map(|share| share / 100.0);
        let counts = self.whole.map(|whole| whole.samples.max(1) as f64);
        let pooled = (shares[0] * counts[0] + shares[1] * counts[1]) / (counts[0] + counts[1]);
        let binomial = pooled * (1.0 - pooled) * (1.0 / counts[0] + 1.0 / counts[1]);
        // A share that a few samples with long periods make up is less certain than that.
        let own = |side: usize| {
            shares[side].powi(2) * (1.0 - shares[side]) / self.part[side].samples.max(1) as f64
        };
        is_within(shares[1] - shares[0], binomial.max(own(0) + own(1)))
    }

    /// The same for the periods, whose samples arrive at random.
    pub fn is_growth_noise(&self) -> bool {
        let variance = |part: Weight| (part.period as f64).powi(2) / part.samples.max(1) as f64;
        let [before, after] = self.part;
        is_within(after.period as f64 - before.period as f64, variance(before) + variance(after))
    }
}

/// The figure by which a change is judged, as `perf diff --compute` names it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compute {
    /// [`WeightChange::delta`], largest first whatever its sign.
    #[default]
    DeltaAbs,
    /// The same, most grown first.
    Delta,
    /// The period over that of the baseline.
    Ratio,
    /// [`WeightChange::growth`].
    Growth,
}

impl Compute {
    /// The figure in the table.
    pub fn figure(self, change: &WeightChange) -> f64 {
        match self {
            Compute::DeltaAbs | Compute::Delta => change.delta(),
            Compute::Growth => change.growth(),
            Compute::Ratio if change.part[0].period == 0 => 0.0,
            Compute::Ratio => change.part[1].period as f64 / change.part[0].period as f64,
        }
    }

    /// Whether chance could explain that figure.
    pub fn is_noise(self, change: &WeightChange) -> bool {
        match self {
            Compute::DeltaAbs | Compute::Delta => change.is_delta_noise(),
            Compute::Ratio | Compute::Growth => change.is_growth_noise(),
        }
    }

    /// Rows with more come first.
    pub fn rank(self, change: &WeightChange) -> f64 {
        match self {
            Compute::DeltaAbs | Compute::Growth => self.figure(change).abs(),
            Compute::Delta | Compute::Ratio => self.figure(change),
        }
    }

    /// Whether the figure is above `limit`, beyond noise. A share also grows when other code gets
    /// faster, so the period must have grown too.
    pub fn exceeds(self, change: &WeightChange, limit: f64) -> bool {
        let has_grown = change.growth() > 0.0 && !change.is_growth_noise();
        has_grown && self.figure(change) > limit && !self.is_noise(change)
    }
}

fn is_within(difference: f64, variance: f64) -> bool {
    difference.abs() <= STANDARD_ERRORS * variance.sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(part: Pair<u64>, whole: Pair<u64>) -> WeightChange {
        let weight = |samples| Weight { samples, period: samples * 1000 };
        WeightChange { part: part.map(weight), whole: whole.map(weight) }
    }

    #[test]
    fn chance_is_called_noise_and_a_real_change_is_not() {
        let mut random = fastrand::Rng::with_seed(6);
        let mut draw = |share, count| (0..count).filter(|_| random.f64() < share).count() as u64;
        let mut alarms = |before, after| {
            let changes =
                (0..300).map(|_| change([draw(before, 1000), draw(after, 2000)], [1000, 2000]));
            changes.filter(|change| !change.is_delta_noise()).count()
        };
        for share in [0.002, 0.1, 0.5, 0.99] {
            assert!(alarms(share, share) <= 4, "{share}");
        }
        assert_eq!(alarms(0.1, 0.2), 300);
    }

    #[test]
    fn one_heavy_sample_proves_nothing() {
        let mut heavy = change([0, 1], [1000, 1000]);
        heavy.part[1].period = 300_000;
        assert!(heavy.delta() > 29.0 && heavy.is_delta_noise() && heavy.is_growth_noise());
    }
}
