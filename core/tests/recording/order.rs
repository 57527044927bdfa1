//! Time order, and the memory that it takes.

use perfcore_core::format::{Metadata, Sample, SampleType};
use perfcore_core::read::{Entry, Reader, Sink};
use perfcore_core::write::Builder;
use perfcore_core::{Endian, FaultKind, Heap};

use crate::{builder, outcome, read};

/// Four ring buffers, drained in turn while they fill.
fn drained(rounds: usize, marks_rounds: bool) -> Builder {
    let (mut builder, mut random) = (builder(Endian::Little), fastrand::Rng::with_seed(5));
    let (mut rings, mut now) = ([const { Vec::new() }; 4], 0);
    for _ in 0..rounds {
        for drained in 0..4 {
            for _ in 0..random.u8(..10) {
                now += 1;
                rings[random.usize(..4)].push(now);
            }
            for time in rings[drained].drain(..) {
                builder.origin.time = Some(time);
                builder.sample(1, &[1]);
            }
        }
        if marks_rounds {
            builder.encode(|out, _, _| out.finished_round());
        }
    }
    builder
}

#[test]
fn samples_come_in_time_order_with_or_without_rounds() {
    for marks_rounds in [true, false] {
        let got = read(&drained(200, marks_rounds).file().unwrap()).unwrap();
        assert!(got.times().is_sorted() && got.samples.len() > 3000);
        assert_eq!(got.faults, []);
    }
}

#[test]
fn memory_does_not_follow_the_length_of_a_file() {
    for marks_rounds in [true, false] {
        let (file, heap) =
            (drained(3000, marks_rounds).file().unwrap(), Heap::with_limit(128 << 10).unwrap());
        assert!(file.len() > 30 * heap.limit());
        let got = outcome(&heap, |reader, sink| reader.read(&file, sink)).unwrap();
        assert!(got.times().is_sorted());
        assert_eq!((got.faults, heap.used()), (vec![], 0));
    }
}

#[test]
fn a_pipe_too_disordered_for_the_limit_keeps_its_samples_and_says_so() {
    let mut builder = builder(Endian::Little);
    for time in (1..=5000).rev() {
        builder.origin.time = Some(time);
        builder.sample(1, &[1]);
    }
    let (pipe, heap) = (builder.pipe().unwrap(), Heap::with_limit(64 << 10).unwrap());
    let got =
        outcome(&heap, |reader, sink| reader.feed(&pipe, sink).and_then(|()| reader.finish(sink)))
            .unwrap();
    assert_eq!(got.samples.len(), 5000);
    assert!(matches!(got.faults[..], [(FaultKind::OutOfOrder, ..)]));
}

#[test]
fn equal_times_keep_their_order_in_the_file() {
    let mut builder = builder(Endian::Little);
    let attr = *builder.metadata.events()[0].attr();
    builder.add_event(b"second", attr);
    for (event, time) in [(1, 9), (0, 5), (0, 9), (1, 5)] {
        (builder.event, builder.origin.time) = (event, Some(time));
        builder.sample(1, &[1]);
    }
    assert_eq!(read(&builder.file().unwrap()).unwrap().samples, [(0, 5), (1, 5), (1, 9), (0, 9)]);
}

/// Only a file that can seek leaves them in its blocks.
#[test]
fn copies_of_stacks_are_the_same_from_a_file_as_from_a_pipe() {
    for marks_rounds in [true, false] {
        let mut builder = Builder::new(&Heap::global(), Endian::Little);
        builder.add_event(b"first", Builder::usual_attr(SampleType::STACK_USER));
        let mut random = fastrand::Rng::with_seed(6);
        for number in 0..600 {
            let copy = vec![number as u8; 8 * random.usize(..2000)];
            builder.origin.time = Some(1000 + number + random.u64(..30));
            builder.encode(|out, layout, origin| {
                let mut sample = Sample::default();
                (sample.origin, sample.user_stack.bytes) = (*origin, &copy);
                out.sample(2, &sample, layout)
            });
            if marks_rounds && number % 40 == 0 {
                builder.encode(|out, _, _| out.finished_round());
            }
        }
        let samples = |read: &dyn Fn(&mut Reader, &mut dyn Sink) -> perfcore_core::Result<()>| {
            let mut bodies = Vec::new();
            let mut keep = |_: &Metadata, entry: &Entry<'_>| {
                bodies.extend(entry.event.map(|_| entry.record.body.to_vec()));
                Ok(())
            };
            read(&mut Reader::new(&Heap::global()), &mut keep).map(|()| bodies).unwrap()
        };
        let (file, pipe) = (builder.file().unwrap(), builder.pipe().unwrap());
        let fed =
            samples(&|reader, sink| reader.feed(&pipe, sink).and_then(|()| reader.finish(sink)));
        assert!(fed.len() == 600 && samples(&|reader, sink| reader.read(&file, sink)) == fed);
    }
}
