//! Sends records to a file or a pipe.

use perfcore_core::collections::Vec;
use perfcore_core::decompress::{ZSTD_PIECE_LIMIT, ZstdCompressor};
use perfcore_core::format::{Feature, Metadata, RecordKind};
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Heap};

use super::Destination;
use crate::measure::Result;

/// What an `EVENT_UPDATE` record says about an event.
#[derive(Clone, Copy, Debug)]
#[repr(u64)]
pub enum EventUpdate {
    /// The unit of its counts.
    Unit = 0,
    /// The factor that gives that unit, as an `f64`.
    Scale = 1,
    /// Its name.
    Name = 2,
    /// Our own kind, which perf passes by. It holds the ID of the event's whole, whether its PMU is
    /// that of a kind of core, and the whole's name.
    Whole = u64::from_be_bytes(*b"perfcore"),
}

/// Writes one recording. Whatever has been flushed can be read, even if it is never finished.
#[derive(Debug)]
pub struct PerfDataWriter {
    pub(super) destination: Destination,
    /// Those that were appended since the last flush.
    pub(super) records: Vec<u8>,
    /// What is on its way out in another form than `records`.
    staged: Vec<u8>,
    compressor: Option<ZstdCompressor>,
    start_size: u64,
    /// The bytes of records that were flushed.
    pub(super) data_size: u64,
    /// The same before compression.
    pub(super) plain_size: u64,
}

impl PerfDataWriter {
    /// A writer that has written nothing yet.
    pub fn new(heap: &Heap, destination: Destination, compress: bool) -> Result<Self> {
        let compressor = compress.then(|| ZstdCompressor::new(heap)).transpose()?;
        let (records, staged) = (Vec::new(heap), Vec::new(heap));
        Ok(PerfDataWriter {
            destination,
            records,
            staged,
            compressor,
            start_size: 0,
            data_size: 0,
            plain_size: 0,
        })
    }

    /// Writes the header, and gives the file its name. This comes before the first flush.
    pub fn start(&mut self, metadata: &mut Metadata) -> Result<()> {
        self.start_hidden(metadata)?;
        self.destination.commit()
    }

    /// The same for a file that gets its name later.
    pub(super) fn start_hidden(&mut self, metadata: &mut Metadata) -> Result<()> {
        metadata.describe_events()?;
        self.describe_compression(metadata)?;
        if self.is_pipe() {
            let mut out = self.stage();
            out.pipe_start(metadata)?;
            out.promise_pipe_end()?;
        } else {
            self.stage().file_start(metadata, 0)?;
            self.records().early_copies(metadata)?;
        }
        self.start_size = self.send_staged()?;
        Ok(())
    }

    /// Whether features that are set after the start never reach the reader by themselves.
    pub fn is_pipe(&self) -> bool {
        self.destination.is_pipe
    }

    /// Where to append records.
    pub fn records(&mut self) -> Encoder<'_> {
        Encoder::new(&mut self.records, Endian::NATIVE)
    }

    /// Appends an `EVENT_UPDATE` record for the event that has a counter with this ID.
    pub fn update_event(&mut self, id: u64, update: EventUpdate, value: &[u8]) -> Result<()> {
        Ok(self.records().record(RecordKind::EVENT_UPDATE, 0, &mut |out| {
            out.words([update as u64, id])?;
            out.padded_string(value)
        })?)
    }

    fn stage(&mut self) -> Encoder<'_> {
        self.staged.clear();
        Encoder::new(&mut self.staged, Endian::NATIVE)
    }

    fn send_staged(&mut self) -> Result<u64> {
        self.destination.write(&self.staged)?;
        Ok(self.staged.len() as u64)
    }

    /// Ends a round and writes it. With nothing to write, it fails if a pipe's reader has gone.
    pub fn end_round(&mut self) -> Result<()> {
        if self.records.is_empty() {
            return self.destination.check_reader();
        }
        self.records().finished_round()?;
        self.flush()
    }

    /// The size so far, with what was appended as if it were not compressed.
    pub(super) fn size(&self) -> u64 {
        self.start_size + self.data_size + self.records.len() as u64
    }

    /// The bytes of records that the file has, with those of a flush that failed halfway.
    pub(super) fn data_room(&self) -> u64 {
        self.destination.size().saturating_sub(self.start_size).max(self.data_size)
    }

    /// Writes the records that were appended.
    pub fn flush(&mut self) -> Result<()> {
        self.plain_size += self.records.len() as u64;
        self.staged.clear();
        if let Some(compressor) = &mut self.compressor {
            let mut out = Encoder::new(&mut self.staged, Endian::NATIVE);
            compressor.compress(&self.records, &mut |piece| {
                out.record(RecordKind::COMPRESSED, 0, &mut |out| out.bytes(piece))
            })?;
            self.records.clear();
        } else {
            std::mem::swap(&mut self.records, &mut self.staged);
        }
        self.data_size += self.send_staged()?;
        Ok(())
    }

    fn describe_compression(&self, metadata: &mut Metadata) -> Result<()> {
        if self.compressor.is_some() {
            let ratio =
                (self.plain_size + self.data_size / 2).checked_div(self.data_size).unwrap_or(0);
            // The version, zstd, the level, the ratio, and the room that a reader needs for a piece.
            let fields = [0, 1, 1, ratio as u32, 2 * ZSTD_PIECE_LIMIT.next_power_of_two() as u32];
            metadata.encode_feature(Feature::COMPRESSED, &mut |_, out| {
                fields.iter().try_for_each(|&field| out.u32(field))
            })?;
        }
        Ok(())
    }

    /// Writes what is left, and returns the size of the whole.
    pub fn finish(&mut self, metadata: &mut Metadata) -> Result<u64> {
        // A size of zero would mark the file as unfinished.
        self.records().finished_round()?;
        if self.is_pipe() {
            self.records().pipe_end()?;
        }
        self.flush()?;
        let (data_size, data_end) = (self.data_size, self.start_size + self.data_size);
        if self.is_pipe() {
            return Ok(data_end);
        }
        self.describe_compression(metadata)?;
        self.stage().file_end(metadata, data_size)?;
        // Half of the features would be taken for damaged records.
        let end_size = self.send_staged().inspect_err(|_| self.destination.cut(data_end))?;
        self.stage().file_start(metadata, data_size)?;
        self.destination.rewrite(0, &self.staged)?;
        Ok(data_end + end_size)
    }

    /// Finishes a file that can grow no more. It keeps the records of an earlier `data_size`, and its
    /// features take the place of the rest.
    pub(super) fn finish_within(&mut self, metadata: &Metadata, data_size: u64) -> Result<()> {
        let data_end = self.start_size + data_size;
        self.stage().file_end(metadata, data_size)?;
        // Room that is given up first could be taken by another program.
        let written = self.destination.rewrite(data_end, &self.staged);
        self.destination.cut(data_end + written.as_ref().map_or(0, |()| self.staged.len() as u64));
        written?;
        self.stage().file_start(metadata, data_size)?;
        self.destination.rewrite(0, &self.staged)
    }

    /// The size of the features that end a file, as they are now.
    pub(super) fn end_size(&mut self, metadata: &Metadata) -> Result<u64> {
        self.stage().file_end(metadata, 0)?;
        Ok(self.staged.len() as u64)
    }
}
