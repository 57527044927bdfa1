//! Recordings that are cut or changed give a report or an error, within the heap's limit.

use std::{env, fs};

use perfcore_core::format::{Metadata, RecordKind};
use perfcore_core::read::{Entry, Reader};
use perfcore_core::symbols::NoFiles;
use perfcore_core::{Error, Heap, generate};

use crate::corpus;
use crate::pipeline::{flat_report, report};

/// For each sample, the offset at which it ends, or the record that completes it.
fn sample_ends(recording: &[u8]) -> Vec<u64> {
    let (mut ends, mut outer) = (Vec::new(), 0..0);
    let mut note = |_: &Metadata, entry: &Entry<'_>| {
        if entry.offset != outer.start {
            outer = entry.offset..entry.offset + entry.record.size() as u64;
        }
        if entry.record.kind == RecordKind::SAMPLE && entry.event.is_some() {
            ends.push(outer.end);
        }
        Ok(())
    };
    let read = Reader::new(&Heap::global()).in_file_order().read(&recording, &mut note);
    assert!(read.is_ok() || ends.is_empty(), "{read:?}");
    ends
}

fn samples_reported(recording: &[u8]) -> Option<u64> {
    let heap = Heap::with_limit(1 << 30).unwrap();
    let samples = report(&heap, recording, NoFiles);
    assert_ne!(samples, Err(Error::OutOfMemory));
    assert_eq!(flat_report(&Heap::global(), recording, NoFiles), samples);
    assert_eq!(heap.used(), 0);
    samples.ok()
}

fn cut_and_change(name: &str, whole: &[u8], places: usize) {
    let (mut random, ends) = (fastrand::Rng::with_seed(whole.len() as u64), sample_ends(whole));
    // A sample that reads a group is reported once for each counter that changed.
    let is_one_for_one = samples_reported(whole) == Some(ends.len() as u64);
    for _ in 0..places {
        let cut = random.usize(..whole.len());
        println!("{name} cut at {cut}");
        let kept = ends.partition_point(|&end| end <= cut as u64);
        assert_eq!(sample_ends(&whole[..cut]), ends[..kept]);
        let reported = samples_reported(&whole[..cut]);
        assert!(reported.is_some() || kept == 0);
        assert!(!is_one_for_one || reported.unwrap_or(0) == kept as u64);

        // Half of the changes go to the two ends, where one byte describes many.
        let near = random.usize(..whole.len().min(2048));
        let at = random.choice([cut, cut, near, whole.len() - 1 - near]).unwrap();
        let mut changed = whole.to_vec();
        changed[at] ^= random.u8(1..);
        println!("{name} with {:#x} at {at}", changed[at]);
        samples_reported(&changed);
    }
}

#[test]
fn generated_recordings_survive() {
    for seed in 0..20 {
        let recording = generate::valid(&Heap::global(), seed).unwrap();
        let samples = recording.totals().unwrap().iter().map(|total| total.samples).sum();
        assert_eq!(samples_reported(recording.bytes()), Some(samples));
        cut_and_change(&format!("seed {seed}"), recording.bytes(), 5);
    }
}

#[test]
fn nearly_valid_recordings_are_damaged_and_survive() {
    let mut changed = 0;
    for seed in 0..40 {
        let [valid, nearly] = [generate::valid, generate::nearly_valid]
            .map(|make| make(&Heap::global(), seed).unwrap());
        assert!(nearly.damage().is_some() && nearly.totals().is_none());
        changed += u32::from(nearly.bytes() != valid.bytes());
        samples_reported(nearly.bytes());
    }
    // A value may be replaced by itself.
    assert!(changed >= 36, "{changed}");
}

#[test]
#[ignore = "needs corpus"]
fn public_recordings_survive() {
    let places = env::var("PERFCORE_DAMAGE_PLACES").map_or(2, |count| count.parse().unwrap());
    for path in corpus::recordings() {
        cut_and_change(&path.to_string_lossy(), &fs::read(&path).unwrap(), places);
    }
}
