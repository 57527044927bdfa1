//! How many of the measured threads are on a CPU, from moment to moment.

use crate::collections::HashMap;
use crate::format::{Metadata, RecordKind, SampleId, Switch};
use crate::read::Entry;
use crate::{Heap, Result};

/// The CPUs that run a measured thread, or those threads if the records have no CPU.
///
/// Adding up switches would be simpler, but a thread that ran before the recording began has no
/// switch in, and one lost record would spoil the rest. Here each sample puts its own CPU right.
#[derive(Debug)]
pub(super) struct Running(HashMap<u32, ()>);

impl Running {
    pub fn new(heap: &Heap) -> Self {
        Running(HashMap::new(heap))
    }

    pub fn count(&self) -> u64 {
        self.0.len().max(1) as u64
    }

    pub fn follow(&mut self, metadata: &Metadata, entry: &Entry<'_>) -> Result<()> {
        let runs = match (entry.record.kind, Switch::parse(&entry.record)) {
            (_, Some(switch)) => !switch.is_out,
            (RecordKind::SAMPLE, _) => true,
            (RecordKind::EXIT, _) => false,
            _ => return Ok(()),
        };
        let Some(event) = entry.event.map(|event| &metadata.events()[event]) else { return Ok(()) };
        // The sample of a wait is made when its thread is back, and has the CPU that it left.
        if event.has_waits() && entry.record.kind == RecordKind::SAMPLE {
            return Ok(());
        }
        let origin = SampleId::of(&entry.record, Some(event.layout()));
        let place = origin.cpu.unwrap_or(origin.tid);
        // 0 is the idle thread.
        if runs && origin.tid != 0 {
            self.0.insert(place, ())?;
        } else {
            self.0.remove(&place);
        }
        Ok(())
    }
}
