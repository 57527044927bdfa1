//! Jitdumps in which addresses are used again and again, against a plain list of what was where.

use perfcore_core::format::{AttrFlags, SampleType};
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Heap, Key, Query, Session};

const PATH: &[u8] = b"/home/jit-1.dump";
const START: u64 = 0x10_0000;

/// A recording, its dump, and the function of each sample. Sample `n` has the period `1 << n`.
fn story(seed: u64, has_clock: bool) -> (Vec<u8>, Vec<u8>, Vec<String>) {
    let random = &mut fastrand::Rng::with_seed(seed);
    let endian = random.choice([Endian::Little, Endian::Big]).unwrap();
    let put = |out: &mut Vec<u8>, fields: &[(u64, usize)]| {
        for &(number, size) in fields {
            match endian {
                Endian::Little => out.extend(&number.to_le_bytes()[..size]),
                Endian::Big => out.extend(&number.to_be_bytes()[8 - size..]),
            }
        }
    };
    let mut attr = Builder::usual_attr(SampleType(0));
    attr.flags.set(AttrFlags::USE_CLOCKID, has_clock);
    attr.clock_id = 1;
    let mut out = Builder::new(&Heap::global(), endian);
    out.add_event(b"event", attr)
        .thread(1, 1)
        .map(START, 0x1000, b"//anon")
        .map(0x1000, 0x1000, PATH);
    let mut dump = Vec::new();
    put(&mut dump, &[(0x4a69_5444, 4), (1, 4), (40, 4), (62, 4), (0, 8), (0, 8), (0, 8)]);
    let (mut owners, mut sizes, mut answers) = ([None; 200], Vec::new(), Vec::new());
    while answers.len() < 60 {
        // Just before the next record.
        let time = out.comm(b"jit", false).origin.time.unwrap() - 1;
        let (at, moves) = (random.u64(..160), !sizes.is_empty() && random.u8(..4) == 0);
        let index = if moves { random.usize(..sizes.len()) } else { sizes.len() };
        if moves {
            put(&mut dump, &[(1, 4), (64, 4), (time, 8), (0, 8), (0, 8), (0, 8)]);
        } else {
            sizes.push(random.u64(1..40));
            put(&mut dump, &[(0, 4), (60 + sizes[index], 4), (time, 8), (0, 8), (0, 8)]);
        }
        put(&mut dump, &[(START + at, 8), (sizes[index], 8), (index as u64, 8)]);
        if !moves {
            dump.extend(format!("f{index:02}\0").bytes().chain(vec![0x90; sizes[index] as usize]));
        }
        owners[at as usize..][..sizes[index] as usize].fill(Some(index));
        if random.u8(..5) == 0 {
            out.map(START, 0x1000, b"//anon");
        }
        let live = Vec::from_iter((0..200).filter_map(|at| Some((at, owners[at]?))));
        for _ in 0..2 {
            let (at, index) = live[random.usize(..live.len())];
            out.sample(1 << answers.len(), &[START + at as u64]);
            answers.push(format!("f{index:02}"));
        }
    }
    (out.file().unwrap().to_vec(), dump, answers)
}

/// The function of each sample.
fn names(recording: &[u8], dump: &[u8]) -> Vec<String> {
    let (mut session, query) = (Session::new(&Heap::global()).unwrap(), Query::by([Key::Function]));
    session.add_jit_map(PATH, dump).unwrap();
    session.read(&recording, &query).unwrap();
    let report = session.report(&query).unwrap();
    let row_of =
        |sample: u32| report.rows().find(|row| row.self_weight().period >> sample & 1 == 1);
    Vec::from_iter((0..60).map(|sample| row_of(sample).unwrap().function().to_string()))
}

#[test]
fn each_sample_gets_the_function_that_had_its_address_then() {
    for seed in 0..100 {
        let (recording, dump, answers) = story(seed, true);
        assert_eq!(names(&recording, &dump), answers, "seed {seed}");
    }
}

#[test]
fn with_another_clock_a_name_is_right_or_unknown() {
    let mut named = 0;
    for seed in 0..100 {
        let (recording, dump, answers) = story(seed, false);
        for (name, answer) in names(&recording, &dump).iter().zip(answers) {
            assert!(*name == answer || name.starts_with("0x"), "seed {seed}");
            named += u32::from(*name == answer);
        }
    }
    assert_ne!(named, 0);
}

#[test]
fn a_damaged_dump_costs_no_sample() {
    for seed in 0..300 {
        let (recording, mut dump, _) = story(seed, true);
        let random = &mut fastrand::Rng::with_seed(seed);
        for _ in 0..random.u8(1..20) {
            let at = random.usize(..dump.len() - 8);
            dump[at..][..random.usize(1..8)].fill(random.choice([0, 1, 0x80, 0xff]).unwrap());
        }
        dump.truncate(random.usize(..2 * dump.len()));
        assert_eq!(names(&recording, &dump).len(), 60);
    }
}
