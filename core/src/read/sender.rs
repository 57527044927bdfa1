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
/// The other core has just read a batch's memory, so a write there waits for it. One long copy waits
/// for many lines at once, and so does one sweep over what is about to be read.
const PIECE_SIZE: usize = 16 << 10;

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
    let mut untouched = bytes;
    while let Some(entry) = packed::read(bytes, metadata.endian()) {
        if untouched.len() >= bytes.len() {
            let piece;
            (piece, untouched) = bytes.split_at(PIECE_SIZE.min(bytes.len()));
            core::hint::black_box(piece.iter().step_by(64).fold(0, |sum, byte| sum ^ byte));
        }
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
    /// The records that come after those of `batch`.
    piece: Vec<u8>,
    exchange: &'a mut Exchange<'a>,
}

impl<'a> BatchSender<'a> {
    /// A sender with an empty batch.
    pub fn new(heap: &Heap, exchange: &'a mut Exchange<'a>) -> Self {
        BatchSender { batch: RecordBatch::new(heap), piece: Vec::new(heap), exchange }
    }

    /// Hands over the batch. Call it when the reader has returned, even with an error.
    pub fn flush(&mut self) -> Result<()> {
        self.add_piece()?;
        self.hand_over()
    }

    fn hand_over(&mut self) -> Result<()> {
        (self.exchange)(&mut self.batch)?;
        self.batch.packed.clear();
        self.batch.calls.clear();
        self.batch.own_bytes = 0;
        Ok(())
    }

    #[inline(never)]
    fn add_piece(&mut self) -> Result<()> {
        if self.batch.packed.len() + self.piece.len() > BATCH_SIZE {
            self.hand_over()?;
        }
        self.batch.packed.reserve(BATCH_SIZE.saturating_sub(self.batch.packed.len()))?;
        self.batch.packed.extend_from_slice(&self.piece).map(|()| self.piece.clear())
    }

    fn add(&mut self, call: SinkCall) -> Result<()> {
        self.add_piece()?;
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
        if self.piece.len() >= PIECE_SIZE {
            self.add_piece()?;
        }
        packed::append(&mut self.piece, 0, entry)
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
