//! perf.data, in each framing.

use std::hash::{DefaultHasher, Hash, Hasher};

use perfcore_core::format::Metadata;
use perfcore_core::read::{BatchSender, Entry, Reader, RecordBatch, Sink};
use perfcore_core::salvage::{Checker, Outline, Rewriter, check_header};
use perfcore_core::{Error, Fault, Heap, Result, Source};

use crate::{AMPLE, OneFile, SEPARATOR, budget, pieces, pipeline, within};

pub fn perf_data(input: &[u8]) {
    let whole = digest(|reader, sink| reader.read(&input, sink));
    let fed = digest(|reader, sink| {
        pieces(input).try_for_each(|piece| reader.feed(piece, sink))?;
        reader.finish(sink)
    });
    let sendered = digest(|reader, sink| {
        let mut follower = Reader::new(reader.metadata().heap());
        follower.read_metadata(&input)?;
        let mut metadata = follower.into_metadata();
        let exchange = &mut |batch: &mut RecordBatch| batch.deliver(&mut metadata, sink);
        let mut sender = BatchSender::new(reader.metadata().heap(), exchange);
        reader.read(&input, &mut sender).and(sender.flush())
    });
    if ![whole, fed, sendered].contains(&Err(Error::OutOfMemory)) {
        assert_eq!(whole, sendered, "a sender changed the records");
        assert_eq!(whole.ok(), fed.ok(), "a split changed the records");
    }
    within(budget(input), |heap| {
        let (main, other) = split(input);
        let mut ignore = |_: &Fault| Ok(());
        let sink = &mut Checker::new(&mut ignore);
        _ = Reader::new(heap).read_directory(&main, &[&other, &other], sink);
    });
    _ = within(budget(input), |heap| {
        let (mut reader, mut outline) = (Reader::new(heap), Outline::new(heap));
        reader.read_metadata(&input)?;
        pieces(input).try_for_each(|piece| outline.feed(piece))?;
        assert_eq!(outline.size(), input.len() as u64);
        let sources: [&dyn Source; 2] = [&input, &outline];
        sources.into_iter().try_for_each(|it| check_header(it, reader.metadata(), &mut |_| Ok(())))
    });
    if let Ok((repaired, samples)) = within(budget(input), |heap| repair(heap, input)) {
        let mut forbid_damage = |fault: &Fault| {
            assert!(!fault.kind.is_damage(), "after a repair: {fault}");
            Ok(())
        };
        let mut checker = Checker::new(&mut forbid_damage);
        let mut reader = Reader::new(&Heap::global());
        reader.read(&&repaired[..], &mut checker).unwrap();
        assert_eq!(checker.samples, samples);
        check_header(&&repaired[..], reader.metadata(), &mut forbid_damage).unwrap();
    }
}

pub fn report(input: &[u8]) {
    let (recording, file) = split(input);
    let [full, flat] = [pipeline::report, pipeline::flat_report]
        .map(|report| within(budget(input), |heap| report(heap, recording, OneFile(file))));
    // A heap that is nearly full makes the reader give up order, on which counters' periods depend.
    if let (Ok(full), Ok(flat), AMPLE) = (full, flat, budget(input)) {
        assert_eq!(full, flat);
    }
}

pub(crate) fn split(input: &[u8]) -> (&[u8], &[u8]) {
    match input
        .windows(SEPARATOR.len())
        .position(|window| window[0] == SEPARATOR[0] && window == SEPARATOR)
    {
        Some(at) => (&input[..at], &input[at + SEPARATOR.len()..]),
        None => (input, &[]),
    }
}

/// A hash of all the records, whatever their order.
fn digest(read: impl FnOnce(&mut Reader, &mut dyn Sink) -> Result<()>) -> Result<u64> {
    let mut sum = 0u64;
    let mut add = |_: &Metadata, entry: &Entry<'_>| {
        let mut hasher = DefaultHasher::new();
        (entry.offset, entry.event, entry.record.kind.0, entry.record.body).hash(&mut hasher);
        sum = sum.wrapping_add(hasher.finish());
        Ok(())
    };
    within(AMPLE, |heap| read(&mut Reader::new(heap), &mut add))?;
    Ok(sum)
}

/// The repaired file, and its number of samples.
fn repair(heap: &Heap, input: &[u8]) -> Result<(Vec<u8>, u64)> {
    let mut original = Reader::new(heap).in_file_order();
    if !original.read_metadata(&input)? {
        original.read(&input, &mut |_: &Metadata, _: &Entry<'_>| Ok(()))?;
    }
    let mut file = Vec::new();
    let mut write = |bytes: &[u8]| {
        file.extend_from_slice(bytes);
        Ok(())
    };
    let mut rewriter = Rewriter::new(heap, original.metadata(), &mut write)?;
    Reader::new(heap).read(&input, &mut rewriter)?;
    let (start, samples) = (rewriter.final_start()?, rewriter.samples);
    file[..start.len()].copy_from_slice(&start);
    Ok((file, samples))
}
