//! Recordings that are cut short, unfinished or corrupt.

use perfcore_core::format::{Record, RecordKind, SampleType};
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Error, FaultKind, Heap};

use crate::{DATA, builder, read, set_word, word_at};

const SAMPLE_SIZE: usize = 80;

fn ten_samples() -> Builder {
    let mut builder = builder(Endian::Little);
    (0..10).for_each(|_| _ = builder.sample(1, &[1]));
    assert_eq!(builder.records.len(), 10 * SAMPLE_SIZE);
    builder
}

#[test]
fn a_cut_anywhere_keeps_every_whole_sample_and_is_reported() {
    let file = ten_samples().file().unwrap();
    let start = word_at(&file, DATA);
    for cut in 0..file.len() {
        let got = read(&file[..cut]);
        if cut < start {
            assert!(matches!(got, Err(Error::Truncated(_))), "{cut}: {got:?}");
            continue;
        }
        let (got, whole) = (got.unwrap(), ((cut - start) / SAMPLE_SIZE).min(10));
        assert_eq!(got.samples.len(), whole);
        let end = start + whole * SAMPLE_SIZE;
        match whole {
            10 => assert!(matches!(got.faults[..], [(FaultKind::MissingFeature(_), ..)])),
            _ => assert_eq!(got.faults, [(FaultKind::Truncated, end as u64, (cut - end) as u64)]),
        }
    }
}

#[test]
fn an_unfinished_file_runs_to_its_end() {
    let mut file = ten_samples().file().unwrap();
    let end = word_at(&file, DATA) + 10 * SAMPLE_SIZE;
    set_word(&mut file, DATA + 8, 0);
    let got = read(&file[..end]).unwrap();
    assert_eq!((got.samples.len(), got.faults), (10, vec![(FaultKind::Unfinished, end as u64, 0)]));
    assert_eq!(got.names, ["cpu-clock"]);
}

#[test]
fn text_after_a_pipe_is_dropped_and_counted() {
    let (pipe, text) = (ten_samples().pipe().unwrap(), b"[ recorder: woken up 1 times ]\n");
    let got = read(&[&pipe[..], text].concat()).unwrap();
    assert_eq!(got.samples.len(), 10);
    assert_eq!(got.faults, [(FaultKind::NotARecord, pipe.len() as u64, text.len() as u64)]);
}

#[test]
fn reading_goes_on_after_a_broken_header() {
    let mut file = ten_samples().file().unwrap();
    let third = word_at(&file, DATA) + 2 * SAMPLE_SIZE;
    set_word(&mut file, third, 0);
    let got = read(&file).unwrap();
    assert_eq!(got.samples.len(), 9);
    assert_eq!(got.faults, [(FaultKind::NotARecord, third as u64, SAMPLE_SIZE as u64)]);
}

#[test]
fn a_false_length_that_runs_past_the_end_costs_only_its_record() {
    let mut file = ten_samples().file().unwrap();
    let third = word_at(&file, DATA) + 2 * SAMPLE_SIZE;
    file[third + 7] = 0x80;
    let got = read(&file).unwrap();
    assert_eq!(got.samples.len(), 9);
    assert_eq!(got.faults, [(FaultKind::NotARecord, third as u64, SAMPLE_SIZE as u64)]);

    // In a pipe, the same length is met during the search for a record.
    let mut pipe = ten_samples().pipe().unwrap();
    let third = pipe.len() - 8 * SAMPLE_SIZE;
    set_word(&mut pipe, third, 0);
    pipe[third + 8..][..8].copy_from_slice(&[9, 0, 0, 0, 0, 0, 0, 0x80]);
    assert_eq!(read(&pipe).unwrap().samples.len(), 9);
}

#[test]
fn losses_that_are_stated_twice_count_once() {
    let mut builder = ten_samples();
    add_sideband(&mut builder, RecordKind::LOST, 0, &[100, 3]);
    add_sideband(&mut builder, RecordKind::LOST, 0, &[100, 4]);
    builder.encode(|out, layout, origin| {
        let mut by_perf = *origin;
        by_perf.time = Some(0);
        out.sideband((RecordKind::LOST_SAMPLES, 0), layout, &by_perf, &mut |out| out.u64(7))
    });
    let lost = |builder: &mut Builder| -> u64 {
        let faults = read(&builder.file().unwrap()).unwrap().faults;
        faults.iter().filter(|fault| fault.0 == FaultKind::Lost).map(|fault| fault.2).sum()
    };
    assert_eq!(lost(&mut builder), 7);
    // What the hardware dropped never reached a ring.
    add_sideband(&mut builder, RecordKind::LOST_SAMPLES, 0, &[2]);
    assert_eq!(lost(&mut builder), 9);
}

fn add_sideband(builder: &mut Builder, kind: RecordKind, misc: u16, body: &[u64]) {
    builder.encode(|out, layout, origin| {
        out.sideband((kind, misc), layout, origin, &mut |out| out.words(body.iter().copied()))
    });
}

#[test]
fn samples_that_a_bpf_filter_dropped_are_not_lost() {
    let mut builder = ten_samples();
    add_sideband(&mut builder, RecordKind::LOST_SAMPLES, 1 << 15, &[500]);
    assert_eq!(read(&builder.file().unwrap()).unwrap().faults, []);
    add_sideband(&mut builder, RecordKind::LOST_SAMPLES, 0, &[3]);
    let got = read(&builder.file().unwrap()).unwrap();
    assert!(matches!(got.faults[..], [(FaultKind::Lost, _, 3)]));
}

#[test]
fn each_pause_is_timed_by_its_own_counter() {
    let (mut builder, stop, go) = (ten_samples(), RecordKind::THROTTLE, RecordKind::UNTHROTTLE);
    // One counter goes on that was never seen to stop, two overlap, and one stays paused.
    for (kind, time, counter) in
        [(go, 5, 3), (stop, 10, 1), (stop, 20, 2), (go, 110, 1), (go, 1020, 2), (stop, 2000, 1)]
    {
        add_sideband(&mut builder, kind, 0, &[time, 100, counter]);
    }
    let got = read(&builder.file().unwrap()).unwrap();
    assert!(matches!(got.faults[..], [(FaultKind::Throttled(1100), _, 3)]), "{got:?}");
}

#[test]
fn a_false_length_hides_no_record() {
    use SampleType as S;
    for fields in [S(0), S::CALLCHAIN, S::RAW, S::CALLCHAIN | S::RAW, S::CALLCHAIN | S::WEIGHT] {
        let mut builder = Builder::new(&Heap::global(), Endian::Little);
        builder.add_event(b"first", Builder::usual_attr(fields));
        // Its records have a shorter trailer.
        let mut second = Builder::usual_attr(fields);
        second.sample_type.set(S::CPU, false);
        builder.add_event(b"second", second);
        for event in [0, 1] {
            builder.event = event;
            builder
                .comm(b"name", true)
                .map(0x1000, 0x1000, b"/a/path")
                .sample(1, &[1, 2])
                .fork(1, 2);
            add_sideband(&mut builder, RecordKind::SWITCH, 0, &[]);
            builder.encode(|out, _, _| out.finished_round());
        }
        let sizes = Record::all(&builder.records, Endian::Little).map(|record| record.size());
        let sizes: Vec<_> = sizes.collect();
        (0..20).for_each(|_| _ = builder.sample(1, &[1]));
        let file = builder.file().unwrap();
        let (whole, mut at) = (read(&file).unwrap(), word_at(&file, DATA));
        assert_eq!((whole.samples.len(), &whole.faults[..]), (22, &[][..]));
        for size in sizes {
            // The false end falls on the starts of records, and inside them.
            for excess in (16..400).step_by(8) {
                let mut changed = file.to_vec();
                changed[at + 6..at + 8].copy_from_slice(&((size + excess) as u16).to_le_bytes());
                let got = read(&changed).unwrap();
                assert_eq!(got.faults, [(FaultKind::LongRecord, at as u64, 1)], "{excess}");
                assert_eq!(got.samples, whole.samples);
            }
            at += size;
        }
    }
}

#[test]
fn padding_is_damage_only_if_a_sample_has_much_of_it() {
    for (padding, faults) in [(8, 0), (24, 0), (32, 1), (4000, 1)] {
        let mut builder = ten_samples();
        let body = builder.records[8..SAMPLE_SIZE].to_vec();
        builder.encode(|out, _, _| {
            out.record(RecordKind::SAMPLE, 0, &mut |out| out.bytes(&body).and(out.zeros(padding)))
        });
        add_sideband(&mut builder, RecordKind::COMM, 0, &[0; 40]);
        let got = read(&builder.file().unwrap()).unwrap();
        assert_eq!((got.samples.len(), got.faults.len()), (11, faults), "{got:?}");
    }
}

#[test]
fn a_sample_of_no_known_event_is_dropped_and_counted() {
    let mut builder = ten_samples();
    let attr = *builder.metadata.events()[0].attr();
    set_word(&mut builder.add_event(b"second", attr).records, 8, 999);
    let got = read(&builder.file().unwrap()).unwrap();
    assert_eq!(got.samples.len(), 9);
    assert!(matches!(got.faults[..], [(FaultKind::UnknownEvent, _, 1)]));
}

#[test]
fn foreign_files_are_named_as_such() {
    for foreign in [&b"\x7fELF"[..], b"{}", b"PERFILE3 and then some more bytes"] {
        assert_eq!(read(foreign), Err(Error::NotThisFormat("a perf.data recording")));
    }
}
