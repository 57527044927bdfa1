//! Reads from sources that can seek, which lets the features come first and bounds the queue.

use core::ops::Range;

use super::framer::Piece;
use super::lending::Blocks;
use super::sequencer::{Release, Sequencer};
use super::{Reader, Sink, Stage, Stream, overrun, sections};
use crate::collections::Vec;
use crate::format::{FileHeader, Metadata, Preamble, SampleType};
use crate::{Error, Result, Source};

/// The records of one file.
struct Part<'a> {
    source: &'a dyn Source,
    file: u16,
    range: Range<u64>,
    stream: Stream,
    next_block: usize,
    has_ended: bool,
    /// For each block, the earliest time in it or in any later block. Empty until it is needed.
    earliest: Vec<u64>,
}

impl<'a> Part<'a> {
    fn new(metadata: &Metadata, source: &'a dyn Source, file: u16, range: Range<u64>) -> Self {
        let stream = Stream::new(metadata.heap(), metadata.endian(), range.start);
        let earliest = Vec::new(metadata.heap());
        Part { source, file, range, stream, next_block: 0, has_ended: false, earliest }
    }

    /// The block with this number, which is empty past the end.
    fn block<'b>(&self, number: usize, buffer: &'b mut [u8]) -> Result<&'b [u8]> {
        let start = self.range.start.saturating_add(number as u64 * buffer.len() as u64);
        let len = self.range.end.saturating_sub(start).min(buffer.len() as u64) as usize;
        let filled = self.source.read_at(start, &mut buffer[..len])?;
        Ok(&buffer[..filled])
    }

    /// Reads the whole part once more, only for its times.
    fn look_ahead(&mut self, metadata: &Metadata, buffer: &mut [u8]) -> Result<()> {
        // From the start, since compressed blocks can be read from nowhere else.
        let mut stream = Stream::new(metadata.heap(), metadata.endian(), self.range.start);
        while let block @ [_, ..] = self.block(self.earliest.len(), buffer)? {
            let mut earliest = u64::MAX;
            stream.feed(block, |piece, _| {
                let Piece::Record(mut record) = piece else { return Ok(0) };
                let covered = overrun::trim(metadata, &mut record);
                let time = Sequencer::time_of(metadata, &record, metadata.event_of(&record));
                earliest = earliest.min(time.unwrap_or(u64::MAX));
                Ok(covered.unwrap_or(0))
            })?;
            self.earliest.push(earliest)?;
        }
        self.earliest.iter_mut().rfold(u64::MAX, |later, time| {
            *time = later.min(*time);
            *time
        });
        Ok(())
    }

    fn earliest_to_come(&self) -> u64 {
        self.earliest.get(self.next_block).copied().filter(|_| !self.has_ended).unwrap_or(u64::MAX)
    }
}

impl Reader {
    /// Reads only the header, the events and the features. Returns whether that is all the
    /// metadata, which it is not in a pipe.
    pub fn read_metadata(&mut self, source: &dyn Source) -> Result<bool> {
        self.stage = Stage::Ended;
        let mut start = [0; FileHeader::SIZE];
        let len = source.read_at(0, &mut start)?;
        let preamble = Preamble::parse(&start[..len])?;
        let header = (!preamble.is_pipe()).then(|| FileHeader::parse(&start[..len], preamble));
        self.begin(preamble.endian, header.transpose()?);
        let Some(header) = &self.header else { return Ok(false) };
        let Sequencer { metadata, faults, .. } = &mut self.sequencer;
        sections::read_events(source, header, metadata)?;
        sections::read_features(source, header, metadata, faults)?;
        metadata.derive_events(false).map(|()| true)
    }

    /// Reads a whole recording. Memory stays bounded even if the recording has no rounds.
    pub fn read(&mut self, source: &dyn Source, sink: &mut dyn Sink) -> Result<()> {
        self.read_directory(source, &[], sink)
    }

    /// Reads the directory form: its file `data`, and the files `data.0`, `data.1` and so on.
    pub fn read_directory(
        &mut self,
        main: &dyn Source,
        others: &[&dyn Source],
        sink: &mut dyn Sink,
    ) -> Result<()> {
        self.read_metadata(main)?;
        let range = match self.header.map(|header| header.data) {
            None => Preamble::SIZE as u64..u64::MAX,
            Some(data) if data.size == 0 => data.offset..u64::MAX,
            Some(data) => data.offset..data.end(),
        };
        if others.len() > u16::MAX.into() {
            return Err(Error::Unsupported("a directory of more than 65,536 files"));
        }
        let others = others.iter().map(|&source| (source, 0..u64::MAX));
        let sources = core::iter::once((main, range)).chain(others).zip(0..=u16::MAX);
        let parts =
            sources.map(|((source, range), file)| Part::new(self.metadata(), source, file, range));
        let mut parts = Vec::collect(&self.heap, parts)?;
        let mut blocks = Blocks::new(&self.heap);
        self.merge(&mut parts, &mut blocks, sink)?;
        let sink = &mut blocks.restoring(sink);
        // A file that shrank meanwhile ends where its stream did.
        let reached = parts[0].range.start.saturating_add(parts[0].stream.fed());
        for part in parts.iter_mut() {
            self.sequencer.file = part.file;
            let size = (part.file == 0).then(|| reached.min(main.size()));
            self.note_ending(&mut part.stream, size, sink)?;
        }
        self.finish_records(sink)
    }

    fn merge(
        &mut self,
        parts: &mut [Part<'_>],
        blocks: &mut Blocks,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        // Under a limit, the queue must know all that it holds.
        let lends = parts.len() == 1
            && !self.heap.is_limited()
            && self.metadata().has_sample_field(SampleType::STACK_USER);
        // Blocks that are kept can lie on huge pages, and the one that is used again in a cache.
        let is_large = lends && parts[0].source.size() > 16 << 20;
        let block_size =
            (self.heap.limit() / 64).clamp(1 << 10, if is_large { 2 << 20 } else { 128 << 10 });
        let mut buffer = Vec::filled(&self.heap, block_size, 0)?;
        let sequencer = &mut self.sequencer;
        let mut may_look_ahead = sequencer.release == Release::Rounds;
        loop {
            // The main file of a directory holds what existed before the others began.
            let is_merging = parts.len() > 1 && parts[0].has_ended;
            if may_look_ahead && (is_merging || sequencer.is_backed_up()) {
                may_look_ahead = false;
                let look = |part: &mut Part<'_>| part.look_ahead(&sequencer.metadata, &mut buffer);
                match parts.iter_mut().try_for_each(look) {
                    Ok(()) => sequencer.release = Release::Lookahead,
                    // Compressed records need a second window for it. Without, only order is at risk.
                    Err(Error::OutOfMemory) => {
                        parts.iter_mut().for_each(|part| drop(part.earliest.take()));
                    }
                    Err(error) => return Err(error),
                }
            }
            let open_parts = parts.iter_mut().filter(|part| !part.has_ended);
            let Some(part) = open_parts.min_by_key(|part| part.earliest_to_come()) else {
                return Ok(());
            };
            if sequencer.release == Release::Lookahead {
                sequencer.release(part.earliest_to_come(), 0, &mut blocks.restoring(sink))?;
            }
            let len = part.block(part.next_block, &mut buffer)?.len();
            (part.next_block, part.has_ended) = (part.next_block + 1, len < block_size);
            sequencer.file = part.file;
            if lends {
                let offset = part.range.start.saturating_add(part.stream.fed());
                blocks.open(offset, &mut buffer, &mut sequencer.loans)?;
                let block = &blocks.last()[..len];
                sequencer.accept_bytes(&mut part.stream, block, &mut blocks.restoring(sink))?;
                blocks.close(&mut buffer, &mut sequencer.loans)?;
            } else {
                sequencer.accept_bytes(&mut part.stream, &buffer[..len], sink)?;
            }
        }
    }

    pub(super) fn finish_records(&mut self, sink: &mut dyn Sink) -> Result<()> {
        if self.metadata().events().is_empty() {
            return Err(Error::Truncated("the list of events"));
        }
        self.sequencer.finish(sink)
    }
}
