//! Reads a recording, and passes its records on in time order.
//!
//! ```
//! use perfcore_core::format::{Metadata, Sample};
//! use perfcore_core::read::{Entry, Reader};
//! use perfcore_core::{Heap, Result};
//!
//! fn total_period(recording: &[u8]) -> Result<u64> {
//!     let mut total = 0u64;
//!     let mut add = |metadata: &Metadata, entry: &Entry<'_>| {
//!         if let Some(event) = entry.event
//!             && let Some(sample) = Sample::parse(&entry.record, metadata.events()[event].layout())
//!         {
//!             total = total.saturating_add(sample.period);
//!         }
//!         Ok(())
//!     };
//!     Reader::new(&Heap::with_limit(16 << 20)?).read(&recording, &mut add)?;
//!     Ok(total)
//! }
//! assert!(total_period(b"not a recording").is_err());
//! ```

mod counts;
mod framer;
mod joining;
mod lending;
pub(crate) mod overrun;
mod packed;
mod queue;
mod rounds;
mod sections;
mod seeking;
mod sender;
mod sequencer;
mod sequential;
mod series;
mod stream;
mod throttling;

use crate::bytes::Endian;
use crate::format::{FileHeader, Metadata, Record};
use crate::{Fault, FaultKind, Faults, Heap, Result};
pub use counts::RecordCounts;
#[doc(hidden)]
pub use queue::TimeQueue;
#[doc(hidden)]
pub use rounds::Rounds;
#[doc(hidden)]
pub use sender::{BatchSender, Exchange, RecordBatch};
use sequencer::{Release, Sequencer};
use sequential::Stage;
#[doc(hidden)]
pub use series::Series;
use stream::Stream;
use throttling::Throttling;

/// A record, with what the reader knows about it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// The record.
    pub record: Record<'a>,
    /// The index of its event. `None` for a recorder's own record, and a sample of no known event.
    pub event: Option<usize>,
    /// Its file: 0, or in the directory form the place among the other files, counted from 1.
    /// Among several recordings, the place of its own.
    pub file: u16,
    /// Where in that file it starts, or the compressed block that completes it.
    pub offset: u64,
    /// Whether it could not wait for the build IDs that come after it, so that no binary is proven.
    pub(crate) awaits_build_ids: bool,
}

impl<'a> Entry<'a> {
    /// An entry for a record that comes from no file.
    #[doc(hidden)]
    pub fn new(record: Record<'a>, event: Option<usize>) -> Self {
        Entry { record, event, file: 0, offset: 0, awaits_build_ids: false }
    }
}

impl Fault {
    /// One record has this fault.
    pub(crate) fn of(entry: &Entry<'_>, kind: FaultKind) -> Self {
        Fault { kind, file: entry.file, offset: entry.offset, count: 1 }
    }
}

/// Takes the records of a recording. An error stops the reading, and is returned by it.
pub trait Sink {
    /// Takes one record.
    fn record(&mut self, metadata: &Metadata, entry: &Entry<'_>) -> Result<()>;

    /// Called before the first record from the kernel, and again once the metadata is complete.
    fn describe(&mut self, _metadata: &Metadata) -> Result<()> {
        Ok(())
    }

    /// Called for each fault among the records. [`Reader::faults`] sums these up by kind, together
    /// with the faults of the header.
    fn fault(&mut self, _fault: &Fault) -> Result<()> {
        Ok(())
    }

    /// Called after the last record.
    fn finish(&mut self, _metadata: &Metadata) -> Result<()> {
        Ok(())
    }
}

impl<F: FnMut(&Metadata, &Entry<'_>) -> Result<()>> Sink for F {
    fn record(&mut self, metadata: &Metadata, entry: &Entry<'_>) -> Result<()> {
        self(metadata, entry)
    }
}

/// Reads one recording, in file, pipe or directory form.
///
/// Give it the bytes in sequence with [`feed`](Reader::feed) and [`finish`](Reader::finish), or all
/// at once with [`read`](Reader::read). Damage that leaves something to read is no error: it is
/// listed in [`faults`](Reader::faults).
#[derive(Debug)]
pub struct Reader {
    heap: Heap,
    sequencer: Sequencer,
    /// `None` for a pipe.
    header: Option<FileHeader>,
    stage: Stage,
    derives_events: bool,
}

impl Reader {
    /// A reader that has seen nothing yet. Allocates nothing.
    pub fn new(heap: &Heap) -> Self {
        let sequencer = Sequencer::new(heap, Endian::NATIVE, Release::Rounds);
        Reader {
            heap: heap.clone(),
            sequencer,
            header: None,
            stage: Stage::new(heap),
            derives_events: false,
        }
    }

    /// Passes records on as they lie in the file, which needs no memory for ordering them.
    pub fn in_file_order(mut self) -> Self {
        self.sequencer.release = Release::AtOnce;
        self
    }

    /// Whether the metadata gets `offcpu-time` and `wall-time`, whose samples only a session makes.
    #[doc(hidden)]
    pub fn derive_events(&mut self, derives: bool) {
        (self.derives_events, self.sequencer.metadata.may_derive) = (derives, derives);
    }

    #[doc(hidden)]
    pub fn derives_events(&self) -> bool {
        self.derives_events
    }

    /// The events and features seen so far.
    pub fn metadata(&self) -> &Metadata {
        &self.sequencer.metadata
    }

    /// The same, without the reader.
    #[doc(hidden)]
    pub fn into_metadata(self) -> Metadata {
        self.sequencer.metadata
    }

    /// The records seen so far.
    pub fn counts(&self) -> &RecordCounts {
        &self.sequencer.counts
    }

    /// The damage and the losses seen so far.
    pub fn faults(&self) -> &Faults {
        &self.sequencer.faults
    }

    /// The same, after those that each of several files has for itself.
    #[doc(hidden)]
    pub fn all_faults(&self) -> impl Iterator<Item = &Fault> {
        self.sequencer.file_faults.iter().chain(self.faults().iter())
    }

    /// The samples that the kernel lost while recording.
    pub fn lost_samples(&self) -> u64 {
        self.sequencer.lost()
    }

    /// Where the records of the file form start and how long its header says they are.
    #[doc(hidden)]
    pub fn data_section(&self) -> Option<(u64, u64)> {
        self.header.map(|header| (header.data.offset, header.data.size))
    }

    fn begin(&mut self, endian: Endian, header: Option<FileHeader>) {
        self.sequencer = Sequencer::new(&self.heap, endian, self.sequencer.release);
        self.sequencer.metadata.may_derive = self.derives_events;
        self.header = header;
    }

    /// Ends a stream, and notes what is wrong with its end. `size` is where the bytes of the main file
    /// ended, and `None` for the other files of a directory.
    fn note_ending(
        &mut self,
        stream: &mut Stream,
        size: Option<u64>,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let is_whole =
            |header: FileHeader| header.data.size != 0 && header.data.size == stream.fed();
        stream.end(size.is_some() && self.header.is_some_and(is_whole));
        self.sequencer.accept_bytes(stream, &[], sink)?;
        let is_cut = stream.leftovers().any(|(kind, _)| kind == FaultKind::Truncated);
        let of_file = self.header.zip(size).and_then(|(header, size)| match header.data.size {
            0 => Some((FaultKind::Unfinished, 0)),
            _ => (header.data.end() > size && !is_cut).then_some((FaultKind::Truncated, 0)),
        });
        // A pipe that `perf inject` turned into a file still has its promise.
        let is_broken_off = size.is_some() && !is_cut && self.metadata().awaits_pipe_end();
        let of_file = of_file.or(is_broken_off.then_some((FaultKind::Unfinished, 0)));
        let offset = stream.offset().min(size.unwrap_or(u64::MAX));
        let mut faults = stream.leftovers().chain(of_file);
        faults.try_for_each(|(kind, count)| self.sequencer.note(kind, offset, count, sink))
    }
}
