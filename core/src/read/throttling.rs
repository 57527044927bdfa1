//! Follows the kernel's pauses of counters that interrupt too often.

use crate::collections::HashMap;
use crate::format::{Record, RecordKind};
use crate::{Fault, FaultKind, Heap};

/// More counters than are ever paused at once.
const MOST_PAUSED: usize = 4096;

/// Pairs each `THROTTLE` record with the `UNTHROTTLE` of the same counter.
#[derive(Debug)]
pub struct Throttling {
    /// Since when each counter is paused, by its own ID and that of the counter it was inherited from.
    paused: HashMap<(u64, u32), u64>,
}

impl Throttling {
    /// Nothing is paused. Allocates nothing.
    pub fn new(heap: &Heap) -> Self {
        Throttling { paused: HashMap::new(heap) }
    }

    /// What the record adds to the number of pauses, or to their length.
    pub fn take(&mut self, record: &Record<'_>) -> Option<Fault> {
        let mut bytes = record.bytes_if(&[RecordKind::THROTTLE, RecordKind::UNTHROTTLE])?;
        let (time, id, stream_id) = (bytes.u64()?, bytes.u64()?, bytes.u64()?);
        let counter = (stream_id, id as u32);
        let (count, nanoseconds) = if record.kind == RecordKind::THROTTLE {
            // A counter whose thread ends while it is paused is never resumed.
            if self.paused.len() >= MOST_PAUSED {
                self.paused.clear();
            }
            // Without memory the pause is still counted, only not timed.
            let _ = self.paused.insert(counter, time);
            (1, 0)
        } else {
            (0, time.saturating_sub(self.paused.remove(&counter)?))
        };
        Some(Fault { kind: FaultKind::Throttled(nanoseconds), file: 0, offset: 0, count })
    }
}
