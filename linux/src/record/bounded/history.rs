//! The records that a flight recorder holds, and the state of the system before the first of them.

use std::collections::VecDeque;

use perfcore_core::collections::Vec;
use perfcore_core::format::{Metadata, Record, RecordKind};
use perfcore_core::machine::Machine;
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Result};

use super::sweeper::SWEEP_INTERVAL;

const LARGEST_CHUNK: usize = 32 << 10;

/// Records that are dropped together.
struct Chunk {
    records: Vec<u8>,
    /// The latest time of any record up to its end.
    end_time: u64,
}

/// A queue of records. Those that leave it still count, for the threads and mappings that they tell of.
pub(super) struct History {
    chunks: VecDeque<Chunk>,
    /// The most memory that they may take.
    capacity: usize,
    pub size: usize,
    /// As of the last record that was dropped.
    pub machine: Machine,
    /// The time of that record, or 0.
    pub start_time: u64,
    pub dropped_samples: u64,
    last_sweep: u64,
}

impl History {
    pub fn new(events: &Metadata, capacity: usize) -> Result<Self> {
        Ok(History {
            chunks: VecDeque::new(),
            capacity,
            size: 0,
            machine: Machine::new(events.heap())?,
            start_time: 0,
            dropped_samples: 0,
            last_sweep: 0,
        })
    }

    /// Adds a record, for which the oldest may have to make way.
    pub fn push(
        &mut self,
        events: &Metadata,
        record: &Record<'_>,
        time: Option<u64>,
    ) -> Result<()> {
        let last = self.chunks.back();
        let end_time = last.map_or(self.start_time, |chunk| chunk.end_time).max(time.unwrap_or(0));
        if last.is_none_or(|it| it.records.len() + record.size() > it.records.capacity()) {
            let size = (self.capacity / 32).min(LARGEST_CHUNK).max(record.size());
            while self.size + size > self.capacity && self.drop_oldest(events)? {}
            let records = Vec::with_capacity(events.heap(), size)?;
            self.size += records.capacity();
            self.chunks.push_back(Chunk { records, end_time });
        }
        if let Some(chunk) = self.chunks.back_mut() {
            chunk.end_time = end_time;
            Encoder::new(&mut chunk.records, Endian::NATIVE).copy_record(record)?;
        }
        Ok(())
    }

    /// Drops the chunks that end before `time`.
    pub fn drop_before(&mut self, events: &Metadata, time: u64) -> Result<()> {
        while self.chunks.front().is_some_and(|chunk| chunk.end_time < time) {
            self.drop_oldest(events)?;
        }
        Ok(())
    }

    fn drop_oldest(&mut self, events: &Metadata) -> Result<bool> {
        let Some(Chunk { records, end_time }) = self.chunks.pop_front() else { return Ok(false) };
        self.size -= records.capacity();
        for record in Record::all(&records, Endian::NATIVE) {
            self.dropped_samples += u64::from(record.kind == RecordKind::SAMPLE);
            apply(&mut self.machine, events, &record)?;
        }
        self.start_time = end_time;
        if end_time >= self.last_sweep + SWEEP_INTERVAL {
            self.last_sweep = end_time;
            self.machine.sweep_exited(&|_| false)?;
        }
        Ok(true)
    }

    /// The oldest first.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        self.chunks.iter().flat_map(|chunk| Record::all(&chunk.records, Endian::NATIVE))
    }
}

/// Gives `machine` a record, with its time.
pub(super) fn apply(machine: &mut Machine, events: &Metadata, record: &Record<'_>) -> Result<()> {
    if record.kind != RecordKind::SAMPLE {
        // All events have the time in the same place.
        machine.time = events.events()[0].layout().time(record).unwrap_or(0);
        machine.apply(record)?;
    }
    Ok(())
}
