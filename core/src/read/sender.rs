//! Carries what a reader passes on to a sink on another thread, in batches.
//!
//! The sink's side keeps metadata of its own, and learns from the records as the reader did.

use super::packed::{self, PREFIX_SIZE};
use super::{Entry, Sink};
use crate::collections::Vec;
use crate::format::{Metadata, Record, RecordKind};
use crate::{Error, Fault, Heap, Result};

/// Large enough that handing it over costs little, and small enough to stay in a cache.
const BATCH_SIZE: usize = 256 << 10;

/// A call of a sink that is not packed.
#[derive(Debug)]
enum SinkCall {
    /// A record that may be of any type and length, and may describe the recording.
    Own {
        kind: RecordKind,
        misc: u16,
        body: Vec<u8>,
        file: u16,
        offset: u64,
    },
    Describe,
    Fault(Fault),
    Finish,
}

/// Some calls of a sink.
#[derive(Debug)]
pub struct RecordBatch {
    /// Records from the kernel.
    packed: Vec<u8>,
    /// Each with the length that `packed` had when it was made.
    calls: Vec<(usize, SinkCall)>,
    own_bytes: usize,
}

impl RecordBatch {
    /// An empty batch. Allocates nothing.
    pub fn new(heap: &Heap) -> Self {
        RecordBatch { packed: Vec::new(heap), calls: Vec::new(heap), own_bytes: 0 }
    }

    /// Makes the calls. `metadata` must start as the reader's did before its first record.
    pub fn deliver(&self, metadata: &mut Metadata, sink: &mut dyn Sink) -> Result<()> {
        let mut done = 0;
        for (at, call) in &self.calls {
            deliver_packed(&self.packed[core::mem::replace(&mut done, *at)..*at], metadata, sink)?;
            match *call {
                SinkCall::Own { kind, misc, ref body, file, offset } => {
                    let record = Record { kind, misc, body, endian: metadata.endian() };
                    // The reader has met any other error, and has said so.
                    if let error @ Err(Error::OutOfMemory) = metadata.absorb(&record) {
                        return error;
                    }
                    let event = metadata.event_of(&record);
                    sink.record(metadata, &Entry { file, offset, ..Entry::new(record, event) })?;
                }
                SinkCall::Describe => {
                    metadata.derive_events(true).and_then(|()| sink.describe(metadata))?
                }
                SinkCall::Fault(ref fault) => sink.fault(fault)?,
                SinkCall::Finish => sink.finish(metadata)?,
            }
        }
        deliver_packed(&self.packed[done..], metadata, sink)
    }
}

fn deliver_packed(mut bytes: &[u8], metadata: &Metadata, sink: &mut dyn Sink) -> Result<()> {
    while let Some(entry) = packed::read(bytes, metadata.endian()) {
        bytes = &bytes[PREFIX_SIZE + entry.record.body.len()..];
        sink.record(metadata, &entry)?;
    }
    Ok(())
}

/// Takes a full batch, and leaves any other in its place.
pub type Exchange<'a> = dyn FnMut(&mut RecordBatch) -> Result<()> + 'a;

/// A sink that fills batches.
pub struct BatchSender<'a> {
    batch: RecordBatch,
    exchange: &'a mut Exchange<'a>,
}

impl<'a> BatchSender<'a> {
    /// A sender with an empty batch.
    pub fn new(heap: &Heap, exchange: &'a mut Exchange<'a>) -> Self {
        BatchSender { batch: RecordBatch::new(heap), exchange }
    }

    /// Hands over the batch. Call it when the reader has returned, even with an error.
    pub fn flush(&mut self) -> Result<()> {
        (self.exchange)(&mut self.batch)?;
        self.batch.packed.clear();
        self.batch.calls.clear();
        self.batch.own_bytes = 0;
        Ok(())
    }

    fn add(&mut self, call: SinkCall) -> Result<()> {
        self.batch.own_bytes += size_of::<SinkCall>();
        self.batch.calls.push((self.batch.packed.len(), call))?;
        if self.batch.own_bytes >= BATCH_SIZE { self.flush() } else { Ok(()) }
    }

    #[cold]
    fn add_own(&mut self, entry: &Entry<'_>) -> Result<()> {
        let Record { kind, misc, body, .. } = entry.record;
        let body = Vec::from_slice(self.batch.packed.heap(), body)?;
        self.batch.own_bytes += body.len();
        self.add(SinkCall::Own { kind, misc, body, file: entry.file, offset: entry.offset })
    }
}

impl Sink for BatchSender<'_> {
    fn record(&mut self, _: &Metadata, entry: &Entry<'_>) -> Result<()> {
        if !packed::fits(&entry.record) {
            return self.add_own(entry);
        }
        let packed = &self.batch.packed;
        if packed.capacity() - packed.len() < PREFIX_SIZE + entry.record.body.len() {
            self.flush()?;
            self.batch.packed.reserve(BATCH_SIZE)?;
        }
        packed::append(&mut self.batch.packed, 0, entry)
    }

    fn describe(&mut self, _: &Metadata) -> Result<()> {
        self.add(SinkCall::Describe)
    }

    fn fault(&mut self, fault: &Fault) -> Result<()> {
        self.add(SinkCall::Fault(*fault))
    }

    fn finish(&mut self, _: &Metadata) -> Result<()> {
        self.add(SinkCall::Finish)
    }
}
