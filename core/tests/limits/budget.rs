//! Once a limit on memory works, every larger one does, and totals stay exact.

use std::fmt::Write;

use perfcore_core::format::SampleType;
use perfcore_core::write::Builder;
use perfcore_core::{
    Endian, Error, Export, Format, Heap, Key, Measure, Query, Result, Session, WarningKind,
};

const CODE: u64 = 0x10_0000;
const SAMPLES: u64 = 1500;

/// A recording of JIT code, and the map that names it.
struct Recorded {
    file: Vec<u8>,
    map: String,
}

fn recorded(functions: u64, name_len: usize, depth: usize, threads: u64) -> Recorded {
    let mut random = fastrand::Rng::with_seed(functions);
    let mut builder = Builder::new(&Heap::global(), Endian::NATIVE);
    builder.add_event(b"event", Builder::usual_attr(SampleType::CALLCHAIN));
    builder.comm(b"jit", true).map(CODE, 1 << 24, b"//anon");
    for index in 0..SAMPLES {
        // Threads keep coming to the end, when stacks and names have taken their room.
        if index % (SAMPLES / threads) == 0 {
            builder.fork(1, index as u32 + 2).comm(format!("t{index}").as_bytes(), false);
        }
        let stack = (0..random.usize(1..=depth)).map(|_| CODE + random.u64(..64 * functions));
        builder.sample(3, &Vec::from_iter(stack));
        if index % 50 == 0 {
            builder.encode(|out, _, _| out.finished_round());
        }
    }
    let mut map = String::new();
    for index in 0..functions {
        writeln!(map, "{:x} 40 f{index}{}", CODE + 64 * index, "x".repeat(name_len)).unwrap();
    }
    Recorded { file: builder.file().unwrap().to_vec(), map }
}

/// Returns the number of samples in the result.
type Work = fn(&mut Session<'_>, &[u8]) -> Result<u64>;

fn report(session: &mut Session<'_>, file: &[u8]) -> Result<u64> {
    let query = Query::by([Key::Comm, Key::Function]).children(true);
    session.read(&file, &query)?;
    let report = session.report(&query)?;
    assert_eq!(report.total(0).period, 3 * SAMPLES);
    Ok(report.rows().map(|row| row.self_weight().samples).sum())
}

/// Slices of time and threads cannot be given up, and here take most of the memory.
fn by_time(session: &mut Session<'_>, file: &[u8]) -> Result<u64> {
    let query = Query::by([Key::Time, Key::Tid, Key::Function]).time_quantum(3000);
    session.read(&file, &query)?;
    Ok(session.report(&query)?.rows().map(|row| row.self_weight().samples).sum())
}

fn exported(session: &mut Session<'_>, file: &[u8], format: Format) -> Result<String> {
    let (export, mut text) =
        (Export::new(format, Query::default()).measure(Measure::Samples), Vec::new());
    session.read(&file, export.query())?;
    let written = session.export(&export, &mut |bytes| {
        text.extend(bytes);
        Ok(())
    });
    assert!(written.is_ok() || text.is_empty(), "half an export was written");
    written.map(|()| String::from_utf8(text).unwrap())
}

fn folded(session: &mut Session<'_>, file: &[u8]) -> Result<u64> {
    let count = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    Ok(exported(session, file, Format::Folded)?.lines().map(count).sum())
}

fn firefox(session: &mut Session<'_>, file: &[u8]) -> Result<u64> {
    let text = exported(session, file, Format::Firefox)?;
    // Each sample has a period of 3, which is also its time on a CPU.
    let lists =
        text.split("\"threadCPUDelta\":[").skip(1).map(|rest| rest.split(']').next().unwrap());
    Ok(lists.flat_map(|list| list.split(',')).map(|it| it.parse::<u64>().unwrap()).sum::<u64>() / 3)
}

fn walk(session: &mut Session<'_>, file: &[u8]) -> Result<u64> {
    let mut samples = 0;
    session.samples(&file, Query::default(), &mut |_| {
        samples += 1;
        Ok(())
    })?;
    Ok(samples)
}

fn sweep(recorded: &Recorded) {
    for (name, work) in [
        ("report", report as Work),
        ("by time", by_time),
        ("folded", folded),
        ("firefox", firefox),
        ("walk", walk),
    ] {
        let (mut first, mut was_degraded, mut limit) = (None, false, 8 << 10);
        loop {
            let heap = Heap::with_limit(limit).unwrap();
            let mut session = Session::new(&heap).unwrap();
            session.add_jit_map(b"/tmp/perf-1.map", recorded.map.as_bytes()).unwrap();
            match work(&mut session, &recorded.file) {
                Err(Error::OutOfMemory) => assert_eq!(first, None, "{name} fails at {limit}"),
                samples => {
                    assert_eq!(samples, Ok(SAMPLES), "{name} at {limit}");
                    first = first.or(Some(limit));
                    // Whatever was dropped is said, so this is the first whole result.
                    if session.warnings().next().is_none() {
                        break;
                    }
                    was_degraded = true;
                }
            }
            // Failures would lie just above the first limit that works.
            limit += limit / if limit < 2 * first.unwrap_or(0) { 25 } else { 4 };
        }
        assert!(was_degraded || name == "walk", "{name} never dropped anything");
    }
}

#[test]
fn many_names() {
    sweep(&recorded(3000, 30, 6, 1));
}

#[test]
fn long_names() {
    sweep(&recorded(300, 1500, 3, 1));
}

#[test]
fn deep_stacks() {
    sweep(&recorded(600, 5, 12, 5));
}

/// Few frames in many paths, so that the table of paths is most of the profile when it doubles.
#[test]
fn recursion() {
    sweep(&recorded(1, 5, 16, 5));
}

#[test]
fn many_threads() {
    sweep(&recorded(1500, 30, 3, 750));
}

/// With no rounds the reader wants to look ahead, which takes a second window.
#[test]
#[cfg(feature = "zstd")]
fn compressed_records() {
    use perfcore_core::{decompress::ZstdCompressor, format::RecordKind};

    let [mut plain, mut packed] = [(); 2].map(|()| {
        let mut builder = Builder::new(&Heap::global(), Endian::NATIVE);
        builder.add_event(b"event", Builder::usual_attr(SampleType::CALLCHAIN));
        builder
    });
    let header_size = plain.pipe().unwrap().len();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..SAMPLES {
        plain.sample(3, &[CODE + random.u64(..1 << 20); 100]);
    }
    packed.encode(|out, _, _| {
        ZstdCompressor::new(&Heap::global())?
            .compress(&plain.pipe()?[header_size..], &mut |piece| {
                out.record(RecordKind::COMPRESSED, 0, &mut |out| out.bytes(piece))
            })
    });
    let file = packed.pipe().unwrap();

    let results = (8..30).map(|step| {
        walk(&mut Session::new(&Heap::with_limit(step * 100_000).unwrap()).unwrap(), &file)
    });
    let mut results = Vec::from_iter(results);
    results.dedup();
    assert_eq!(results, [Err(Error::OutOfMemory), Ok(SAMPLES)]);
}

#[test]
fn a_stack_that_gets_hot_late_keeps_its_callers() {
    let mut builder = Builder::new(&Heap::global(), Endian::NATIVE);
    builder.add_event(b"event", Builder::usual_attr(SampleType::CALLCHAIN));
    builder.comm(b"jit", true).map(CODE, 1 << 24, b"//anon");
    for index in 0..4000 {
        builder.sample(1, &[CODE + 0x100 + index, CODE + 0x1_0000 + index]);
        if index >= 3000 {
            builder.sample(1, &[CODE, CODE + 0x48]);
        }
    }
    let mut session = Session::new(&Heap::with_limit(256 << 10).unwrap()).unwrap();
    session.add_jit_map(b"/tmp/perf-1.map", b"100000 40 hot\n100040 40 caller\n").unwrap();
    let text = exported(&mut session, &builder.file().unwrap(), Format::Folded).unwrap();
    assert!(text.lines().any(|line| line == "jit;caller;hot 1000"), "{text}");
    assert!(session.warnings().any(|warning| warning.kind == WarningKind::FunctionsDropped));
}

#[test]
fn memory_follows_what_a_view_tells_apart() {
    let peak = |threads: u32, query: &Query| {
        let mut builder = Builder::new(&Heap::global(), Endian::NATIVE);
        builder.add_event(b"event", Builder::usual_attr(SampleType::CALLCHAIN));
        builder.comm(b"pool", true).map(CODE, 1 << 24, b"/program");
        for tid in 2..2 + threads {
            builder.fork(1, tid).encode(|out, _, _| out.finished_round());
            (0..300).for_each(|at| _ = builder.sample(1, &[CODE + at, CODE + 7 * at]));
        }
        let heap = Heap::with_limit(usize::MAX).unwrap();
        let mut session = Session::new(&heap).unwrap();
        session.read(&builder.file().unwrap(), query).unwrap();
        heap.used()
    };
    for format in [Format::Folded, Format::FlameGraph] {
        let export = Export::new(format, Query::default());
        assert!(peak(50, export.query()) < 2 * peak(2, export.query()));
    }
    let by_thread = &Query::by([Key::Tid, Key::Function]).children(true);
    assert!(4 * peak(50, &Query::by([Key::Tid]).children(true)) < peak(50, by_thread));
    assert!(peak(50, by_thread) > 4 * peak(2, by_thread));
}
