//! The time that a sampler's sums cover: from its start or the last clearing to the last drain.

use std::time::{Instant, SystemTime};

use perfcore_core::profile::Span;

use super::State;

impl State {
    /// Notes that a sampler has just been enabled.
    pub(crate) fn begin_span(&mut self) {
        let start = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64);
        self.sampling_began = Some((Instant::now(), start));
        self.legend.sampled = Span { start, duration: 0 };
    }

    /// Notes that its samples up to now are about to be summed. Setting the date changes no duration.
    pub(crate) fn extend_span(&mut self) {
        if let Some((instant, date)) = self.sampling_began {
            let now = date.saturating_add(instant.elapsed().as_nanos() as u64);
            self.legend.sampled.duration = now.saturating_sub(self.legend.sampled.start);
        }
    }
}
