//! One counter's value, and what it says about the whole of the time.

/// What the kernel reports for one counter. With more events than the PMU has counters, each runs
/// for only part of the time that it is enabled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// The events counted.
    pub value: u64,
    /// The nanoseconds for which counting was wanted.
    pub enabled: u64,
    /// The nanoseconds for which it took place.
    pub running: u64,
}

impl Reading {
    /// What was added after `earlier`.
    pub fn since(self, earlier: Reading) -> Reading {
        Reading {
            value: self.value.saturating_sub(earlier.value),
            enabled: self.enabled.saturating_sub(earlier.enabled),
            running: self.running.saturating_sub(earlier.running),
        }
    }

    /// Joins the readings of one event on two kinds of core. Both are enabled over the same time,
    /// but each can run only while the thread is on its kind. Counters that run side by side, as
    /// those of uncore PMUs do, are [added](Count::add) instead.
    pub fn join(self, other: Reading) -> Reading {
        Reading {
            value: self.value.saturating_add(other.value),
            enabled: self.enabled.max(other.enabled),
            running: self.running.saturating_add(other.running),
        }
    }

    /// The estimate for the whole of the enabled time, rounded. `None` if the counter never ran.
    pub fn scaled(self) -> Option<u64> {
        let (value, running) = (u128::from(self.value), u128::from(self.running));
        let enabled = u128::from(self.enabled).max(running);
        let scaled = (value * enabled + running / 2).checked_div(running)?;
        Some(u64::try_from(scaled).unwrap_or(u64::MAX))
    }
}

/// A sum over counters, such as one for each CPU, in which each is scaled by its own times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    /// The sum of the readings as they were.
    pub raw: Reading,
    /// The sum of the estimates.
    pub scaled: u64,
}

impl Count {
    /// Adds a counter.
    pub fn add(&mut self, reading: Reading) {
        self.add_part(reading, reading);
    }

    /// Adds one of the readings that were [joined](Reading::join) into `whole`. Time on the other
    /// kinds of core was not missed, and so is not made up for.
    pub fn add_part(&mut self, part: Reading, whole: Reading) {
        let scaled = Reading { value: part.value, ..whole }.scaled();
        self.scaled = self.scaled.saturating_add(scaled.unwrap_or(0));
        self.raw = Reading {
            enabled: self.raw.enabled.saturating_add(part.enabled),
            ..self.raw.join(part)
        };
    }

    /// The scaled or the raw sum. `None` if no counter ever ran, which is not the same as zero.
    pub fn value(&self, scale: bool) -> Option<u64> {
        (self.raw.running > 0).then_some(if scale { self.scaled } else { self.raw.value })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(value: u64, enabled: u64, running: u64) -> Reading {
        Reading { value, enabled, running }
    }

    #[test]
    fn scaling_is_exact_and_cannot_overflow() {
        assert_eq!(reading((1 << 62) + 1, 3 << 60, 1 << 60).scaled(), Some((3 << 62) + 3));
        assert_eq!(reading(u64::MAX, u64::MAX, 1).scaled(), Some(u64::MAX));
        assert_eq!(reading(1, 5, 3).scaled(), Some(2));
        assert_eq!(reading(0, 5, 0).scaled(), None);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let (value, enabled) = (random.u64(..), random.u64(1..));
            assert_eq!(reading(value, enabled, enabled).scaled(), Some(value));
            assert!(reading(value, enabled, random.u64(1..)).scaled() >= Some(value));
        }
    }

    #[test]
    fn each_counter_is_scaled_before_the_sum() {
        let mut count = Count::default();
        count.add(reading(0, 100, 0));
        assert_eq!(count.value(true), None);
        count.add(reading(1000, 100, 10));
        count.add(reading(1, 100, 100));
        assert_eq!((count.value(true), count.value(false)), (Some(10_001), Some(1001)));
    }

    #[test]
    fn time_on_another_kind_of_core_is_not_made_up_for() {
        let (big, little) = (reading(900, 100, 30), reading(200, 100, 20));
        let mut count = Count::default();
        count.add_part(big, big.join(little));
        assert_eq!(count.scaled, 1800);
        assert_eq!(big.join(little).scaled(), Some(2200));
    }
}
