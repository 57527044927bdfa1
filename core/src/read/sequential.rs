//! Reads bytes that come in sequence, in pieces of any length.

use super::sections::{self, Tail};
use super::sequencer::Release;
use super::{Entry, Reader, Sink, Stream};
use crate::collections::Vec;
use crate::format::{AttrFlags, Feature, FileHeader, Metadata, Preamble};
use crate::{Error, Fault, Heap, Result};

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "a reader has one, and boxing it could fail")]
pub(super) enum Stage {
    /// Gathers the bytes before the records, and looks at them again once there are `wanted`.
    Start {
        gathered: Vec<u8>,
        wanted: u64,
    },
    /// Passes on `left` more bytes of records, and gathers the feature sections after them.
    Records {
        stream: Stream,
        left: u64,
        tail: Vec<u8>,
    },
    Ended,
}

impl Stage {
    pub fn new(heap: &Heap) -> Self {
        Stage::Start { gathered: Vec::new(heap), wanted: Preamble::SIZE as u64 }
    }
}

fn split_at_most(input: &[u8], len: u64) -> (&[u8], &[u8]) {
    input.split_at(len.min(input.len() as u64) as usize)
}

/// Whether a file's samples have registers to unwind from, and only its end tells the binaries.
fn needs_late_build_ids(header: &FileHeader, metadata: &Metadata) -> bool {
    let mut attrs = metadata.events().iter().map(|event| event.attr());
    header.data.size != 0
        && header.features().any(|feature| feature == Feature::BUILD_ID)
        && attrs.clone().any(|attr| attr.sample_regs_user != 0)
        && !attrs.any(|attr| attr.flags.has(AttrFlags::BUILD_ID))
}

/// Whether only a file's end has simpleperf's tables, which tell what its samples are in.
fn needs_late_tables(header: &FileHeader) -> bool {
    let tables = [Feature::SIMPLEPERF_FILE, Feature::SIMPLEPERF_FILE2];
    header.data.size != 0 && header.features().any(|feature| tables.contains(&feature))
}

/// Marks the records that have to be passed on before those IDs have come.
struct BeforeBuildIds<'a>(&'a mut dyn Sink);

impl Sink for BeforeBuildIds<'_> {
    fn record(&mut self, metadata: &Metadata, entry: &Entry<'_>) -> Result<()> {
        self.0.record(metadata, &Entry { awaits_build_ids: true, ..*entry })
    }

    fn describe(&mut self, metadata: &Metadata) -> Result<()> {
        self.0.describe(metadata)
    }

    fn fault(&mut self, fault: &Fault) -> Result<()> {
        self.0.fault(fault)
    }
}

impl Reader {
    /// Takes the next bytes of the recording, and passes on the records that are now in order.
    ///
    /// After an error, what was passed on stays valid, but no more can be fed.
    pub fn feed(&mut self, input: &[u8], sink: &mut dyn Sink) -> Result<()> {
        self.advance(input, sink).inspect_err(|_| self.stage = Stage::Ended)
    }

    fn advance(&mut self, mut input: &[u8], sink: &mut dyn Sink) -> Result<()> {
        loop {
            match &mut self.stage {
                Stage::Start { gathered, wanted } => {
                    let (more, rest) = split_at_most(input, *wanted - gathered.len() as u64);
                    gathered.extend_from_slice(more)?;
                    if (gathered.len() as u64) < *wanted {
                        return Ok(());
                    }
                    let gathered = gathered.take();
                    (self.stage, input) = (self.after_start(gathered)?, rest);
                }
                Stage::Records { stream, left, tail } => {
                    let (records, rest) = split_at_most(input, *left);
                    *left -= records.len() as u64;
                    let sink = match self.sequencer.release {
                        Release::BuildIds => &mut BeforeBuildIds(sink),
                        _ => sink,
                    };
                    self.sequencer.accept_bytes(stream, records, sink)?;
                    return tail.extend_from_slice(rest);
                }
                Stage::Ended => return Err(Error::Stopped),
            }
        }
    }

    fn after_start(&mut self, gathered: Vec<u8>) -> Result<Stage> {
        let (preamble, offset) = (Preamble::parse(&gathered)?, gathered.len() as u64);
        let mut left = u64::MAX;
        if preamble.is_pipe() {
            self.begin(preamble.endian, None);
        } else if gathered.len() < FileHeader::SIZE {
            return Ok(Stage::Start { gathered, wanted: FileHeader::SIZE as u64 });
        } else {
            let header = FileHeader::parse(&gathered, preamble)?;
            if header.data.offset > offset {
                return Ok(Stage::Start { gathered, wanted: header.data.offset });
            }
            self.begin(preamble.endian, Some(header));
            match sections::read_events(&gathered, &header, &mut self.sequencer.metadata) {
                Ok(()) if header.data.offset == offset => {}
                // The events lie after the records, so nothing can be read before the end.
                Ok(()) | Err(Error::Truncated(_)) => {
                    return Ok(Stage::Start { gathered, wanted: u64::MAX });
                }
                Err(error) => return Err(error),
            }
            if self.sequencer.release == Release::Rounds
                && (needs_late_build_ids(&header, self.metadata()) || needs_late_tables(&header))
            {
                self.sequencer.await_build_ids();
            }
            left = if header.data.size == 0 { left } else { header.data.size };
        }
        let stream = Stream::new(&self.heap, preamble.endian, offset);
        Ok(Stage::Records { stream, left, tail: Vec::new(&self.heap) })
    }

    /// Says that the recording has ended, and passes on the remaining records.
    pub fn finish(&mut self, sink: &mut dyn Sink) -> Result<()> {
        match core::mem::replace(&mut self.stage, Stage::Ended) {
            Stage::Start { gathered, .. } => self.read(&gathered, sink),
            Stage::Records { mut stream, tail, .. } => {
                let start = self.header.map_or(Preamble::SIZE as u64, |header| header.data.offset);
                let tail = Tail { offset: start + stream.fed(), bytes: &tail };
                if let Some(header) = &self.header {
                    let sequencer = &mut self.sequencer;
                    let (metadata, faults) = (&mut sequencer.metadata, &mut sequencer.faults);
                    sections::read_features(&tail, header, metadata, faults)?;
                }
                self.note_ending(&mut stream, Some(tail.offset), sink)?;
                self.finish_records(sink)
            }
            Stage::Ended => self.finish_records(sink),
        }
    }
}
