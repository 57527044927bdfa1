//! The files of one run, which may overlap.

use perfcore_core::format::{ReadFormat, SampleType};
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Heap};

use super::sums::counted_sample;
use super::{rows, set_part};
use crate::support::{Sandbox, assert_has};

/// These samples of a run, of which number N is at address N, in second N, and has the period N.
fn dump(run: u64, samples: std::ops::Range<u64>, reads_counter: bool) -> Vec<u8> {
    let mut builder = Builder::new(&Heap::global(), Endian::Big);
    let mut attr = Builder::usual_attr(SampleType::default());
    attr.sample_type.set(SampleType::READ, reads_counter);
    attr.read_format = ReadFormat::ID;
    set_part(builder.add_event(b"cpu-clock", attr), run, samples.start - 1);
    let mut count = 0;
    for number in samples {
        builder.origin.time = Some(number * 1_000_000_000);
        count += number;
        match reads_counter {
            true => counted_sample(&mut builder, number, count),
            false => _ = builder.sample(number, &[number]),
        }
    }
    builder.file().unwrap().to_vec()
}

#[test]
fn a_sample_that_several_dumps_have_counts_once() {
    for reads_counter in [false, true] {
        let sandbox = Sandbox::new();
        for (name, samples) in [("d", 1..6), ("c", 3..9), ("b", 4..7), ("e", 3..5), ("a", 11..13)] {
            sandbox.write(&format!("dumps/{name}"), dump(1, samples, reads_counter));
        }
        let wanted = Vec::from_iter((1..9).chain(11..13).map(|it| format!("{it}.000000: {it}")));
        let script = sandbox.perfcore("script -F time,period -i dumps").ok();
        let lines = script.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
        assert_eq!(Vec::from_iter(lines), wanted);
        assert_eq!(sandbox.perfcore("report --json -i dumps").json()["records"]["SAMPLE"], 10);
        assert_has(&sandbox.perfcore("check dumps").ok(), "dumps: valid, with 10 whole samples");
    }
}

#[test]
fn the_dumps_of_two_runs_do_not_overlap() {
    let sandbox = Sandbox::new();
    (1..=2).for_each(|run| sandbox.write(&format!("dumps/{run}"), dump(run, 1..4, false)));
    assert_eq!(
        Vec::from_iter(rows(&sandbox, "--sort cpu -i dumps").into_values()),
        [[6, 12, 6, 12]]
    );
}
