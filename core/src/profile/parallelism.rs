//! How many of the measured threads are on a CPU, from moment to moment.

use crate::collections::HashMap;
use crate::format::{Metadata, RecordKind, SampleId, Switch};
use crate::read::Entry;
use crate::{Error, Heap, Result};

/// The CPUs that run a measured thread, or those threads if the records have no CPU.
///
/// Adding up switches would be simpler, but a thread that ran before the recording began has no
/// switch in, and one lost record would spoil the rest. Here each sample puts its own CPU right.
#[derive(Debug)]
pub(super) struct Running {
    places: HashMap<u32, ()>,
    /// Which of several files is being read.
    file: Option<u16>,
}

impl Running {
    pub fn new(heap: &Heap) -> Self {
        Running { places: HashMap::new(heap), file: None }
    }

    pub fn count(&self) -> u64 {
        self.places.len().max(1) as u64
    }

    pub fn follow(&mut self, metadata: &Metadata, entry: &Entry<'_>) -> Result<()> {
        if core::mem::replace(&mut self.file, metadata.file()) != metadata.file() {
            self.places.clear();
            if !metadata.has_switch_records() {
                return Err(Error::Unsupported(
                    "latency in a file that was recorded without --latency",
                ));
            }
        }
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
            self.places.insert(place, ())?;
        } else {
            self.places.remove(&place);
        }
        Ok(())
    }
}
