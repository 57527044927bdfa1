//! Recordings that are made up here, written by the core and read back by it.

#![allow(clippy::disallowed_types, clippy::disallowed_macros, clippy::disallowed_methods)]
#![allow(clippy::unwrap_used)]

mod damage;
mod fields;
mod framing;
mod model;
mod order;

use perfcore_core::format::{Metadata, RecordKind, SampleType};
use perfcore_core::read::{BatchSender, Entry, Reader, RecordBatch, Sink};
use perfcore_core::write::Builder;
use perfcore_core::{Endian, FaultKind, Heap, Result};

fn builder(endian: Endian) -> Builder {
    let mut builder = Builder::new(&Heap::global(), endian);
    builder.add_event(b"first", Builder::usual_attr(SampleType::CALLCHAIN));
    builder
}

/// What came of reading a recording.
#[derive(Debug, PartialEq)]
struct Outcome {
    /// The event and time of each sample.
    samples: Vec<(usize, u64)>,
    names: Vec<String>,
    faults: Vec<(FaultKind, u64, u64)>,
}

impl Outcome {
    fn times(&self) -> Vec<u64> {
        self.samples.iter().map(|&(_, time)| time).collect()
    }
}

fn outcome(
    heap: &Heap,
    read: impl FnOnce(&mut Reader, &mut dyn Sink) -> Result<()>,
) -> Result<Outcome> {
    let (mut reader, mut samples) = (Reader::new(heap), Vec::new());
    read(&mut reader, &mut |metadata: &Metadata, entry: &Entry<'_>| {
        if let (RecordKind::SAMPLE, Some(event)) = (entry.record.kind, entry.event) {
            samples.push((event, metadata.events()[event].layout().time(&entry.record).unwrap()));
        }
        Ok(())
    })?;
    let names =
        reader.metadata().events().iter().map(|event| event.name().escape_ascii().to_string());
    let faults = reader.faults().iter().map(|fault| (fault.kind, fault.offset, fault.count));
    Ok(Outcome { samples, names: names.collect(), faults: faults.collect() })
}

/// Reads with seeking, through a sender, and in pieces of random lengths, which must all agree.
#[track_caller]
fn read(recording: &[u8]) -> Result<Outcome> {
    let sought = outcome(&Heap::global(), |reader, sink| reader.read(&recording, sink));
    let mut random = fastrand::Rng::with_seed(recording.len() as u64);
    let fed = outcome(&Heap::global(), |reader, sink| {
        let mut rest = recording;
        while !rest.is_empty() {
            let longest = rest.len().min(1 << random.u8(0..10));
            reader.feed(rest.split_off(..random.usize(0..=longest)).unwrap(), sink)?;
        }
        reader.finish(sink)
    });
    assert_eq!(sought, fed);
    assert_eq!(sought, outcome(&Heap::global(), |reader, sink| sendered(reader, recording, sink)));
    sought
}

fn sendered(reader: &mut Reader, recording: &[u8], sink: &mut dyn Sink) -> Result<()> {
    let mut follower = Reader::new(&Heap::global());
    follower.read_metadata(&recording)?;
    let mut metadata = follower.into_metadata();
    let exchange = &mut |batch: &mut RecordBatch| batch.deliver(&mut metadata, sink);
    let mut sender = BatchSender::new(&Heap::global(), exchange);
    reader.read(&recording, &mut sender).and(sender.flush())
}

fn word_at(file: &[u8], at: usize) -> usize {
    u64::from_le_bytes(file[at..at + 8].try_into().unwrap()) as usize
}

fn set_word(file: &mut [u8], at: usize, word: usize) {
    file[at..at + 8].copy_from_slice(&(word as u64).to_le_bytes());
}

/// Where the file's header has the offsets of its attributes and its data. A size follows each.
const ATTRS: usize = 24;
const DATA: usize = 40;
