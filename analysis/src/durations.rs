//! The figures that perf's summaries give for a series of times.

use perfcore_core::counter::Spread;

/// Nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Durations {
    pub total: u64,
    pub least: u64,
    pub most: u64,
    pub spread: Spread,
}

impl Durations {
    /// Takes one more time.
    pub fn add(&mut self, nanoseconds: u64) {
        self.least = if self.count() == 0 { nanoseconds } else { self.least.min(nanoseconds) };
        self.most = self.most.max(nanoseconds);
        self.total = self.total.saturating_add(nanoseconds);
        self.spread.add(nanoseconds as f64);
    }

    /// How many it has taken.
    pub fn count(&self) -> u64 {
        self.spread.count()
    }

    /// 0 if there are none.
    pub fn mean(&self) -> u64 {
        self.total.checked_div(self.count()).unwrap_or(0)
    }
}
