//! Memory grows no faster than the input. Time is not asserted, but at the large sizes a
//! quadratic step would take hours.

use perfcore_core::format::SampleType;
use perfcore_core::symbols::NoFiles;
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Heap};

use crate::pipeline::report;

const PAGE: u64 = 4096;
const CODE: u64 = 0x1000_0000;

/// Adds records of a size that follows the count, and returns the number of samples.
type Shape = fn(&mut Builder, u64) -> u64;

/// The heap's peak during a report, and the size of the recording.
fn measure(shape: Shape, count: u64, limit: usize) -> (usize, usize) {
    let mut builder = Builder::new(&Heap::global(), Endian::Little);
    builder.add_event(b"event", Builder::usual_attr(SampleType::CALLCHAIN)).thread(1, 1);
    let samples = shape(&mut builder, count);
    let (file, heap) = (builder.file().unwrap(), Heap::with_limit(limit).unwrap());
    assert_eq!(report(&heap, &file, NoFiles), Ok(samples));
    assert_eq!(heap.used(), 0);
    (heap.peak(), file.len())
}

#[track_caller]
fn assert_linear(shape: Shape, count: u64) {
    let [(small, _), (large, size)] =
        [count / 8, count].map(|count| measure(shape, count, 1 << 30));
    println!("{count}: a peak of {large} bytes for a file of {size}, and {small} for an eighth");
    // Tables double, so the larger may be twice as empty.
    assert!(large <= 16 * small, "{small} bytes grew to {large}");
    assert!(large <= 32 * size, "{large} bytes for a file of {size}");
}

/// Each lies before all the others, which is the worst order for a sorted list.
fn mappings(builder: &mut Builder, count: u64) -> u64 {
    for index in (0..count).rev() {
        builder.map(CODE + index * PAGE, PAGE, format!("/{}", index % 1000).as_bytes());
    }
    (0..count).step_by(100).map(|index| _ = builder.sample(1, &[CODE + index * PAGE])).count()
        as u64
}

fn threads(builder: &mut Builder, count: u64) -> u64 {
    builder.map(CODE, PAGE, b"/program");
    for tid in (2..).take(count as usize) {
        builder.fork(1, tid).comm(format!("t{tid}").as_bytes(), false).sample(1, &[CODE]);
    }
    count
}

/// Every process inherits many mappings and changes one, so copying them would be quadratic.
fn forks(builder: &mut Builder, count: u64) -> u64 {
    let samples = mappings(builder, count);
    for pid in (2..).take(count as usize) {
        // The depth of any one mapping in its tree is a matter of chance, but the mean is not.
        let own = CODE + u64::from(pid - 2) * PAGE;
        builder.thread(1, 1).fork(pid, pid).map(own, PAGE, b"/own").sample(1, &[own]);
    }
    samples + count
}

/// Two functions call each other, in stacks of up to nearly the most that a record holds.
fn recursion(builder: &mut Builder, depth: u64) -> u64 {
    builder.map(CODE, PAGE, b"/program");
    let stack: Vec<u64> = (0..depth).map(|level| CODE + 16 + level % 2 * 16).collect();
    (0..20).map(|start| _ = builder.sample(1, &stack[start..])).count() as u64
}

#[test]
fn memory_is_linear_in_mappings_threads_and_depth() {
    assert_linear(mappings, 8000);
    assert_linear(threads, 4000);
    assert_linear(forks, 4000);
    assert_linear(recursion, 8000);
}

#[test]
#[ignore = "needs time"]
fn a_million_mappings() {
    assert_linear(mappings, 1_000_000);
}

#[test]
#[ignore = "needs time"]
fn a_hundred_thousand_threads_or_processes() {
    assert_linear(threads, 100_000);
    assert_linear(forks, 100_000);
}

#[test]
fn memory_does_not_follow_the_length_with_or_without_rounds() {
    fn samples<const HAS_ROUNDS: bool>(builder: &mut Builder, count: u64) -> u64 {
        for index in 0..count {
            builder.sample(1, &[CODE + index % 16]);
            if HAS_ROUNDS && index % 100 == 0 {
                builder.encode(|out, _, _| out.finished_round());
            }
        }
        count
    }
    for shape in [samples::<true>, samples::<false>] {
        let [(short, _), (long, size)] = [5000, 50_000].map(|count| measure(shape, count, 1 << 20));
        assert!(long <= short + size / 100, "{short} bytes grew to {long}");
    }
}
