//! Whatever shortcuts a query allows, its answer is that of the exact profile, projected.

use std::collections::BTreeMap;

use perfcore_core::format::{Feature, SampleType};
use perfcore_core::profile::Needs;
use perfcore_core::symbols::Want;
use perfcore_core::{
    Endian, Error, Export, Format, Heap, Key, Query, Report, Session, Weight, write,
};

use crate::Files;
use crate::builder::*;

const START: u64 = 0x40_0000;
const NAMES: [&str; 6] = ["a", "b", "c", "d", "_Z1ev", "f@@V1"];

/// Symbols that nest, overlap, share addresses, leave gaps and lack sizes.
fn tangled(random: &mut fastrand::Rng) -> Files {
    let symbols = NAMES.map(|name| {
        let kind = random.choice([GLOBAL_FUNCTION, LOCAL_FUNCTION, LABEL]).unwrap();
        let size = if kind == LABEL || random.u8(..4) == 0 { 0 } else { random.u64(1..100) };
        (name, random.u64(..TEXT_SIZE / 4) * 4, size, kind)
    });
    let line = |&(name, offset, size, _): &Symbol| {
        format!("{:x} {size:x} {name}\n", START + TEXT_OFFSET + offset)
    };
    let jit_map = String::from_iter(symbols.iter().map(line)).into_bytes();
    Files(vec![(Want::Binary, Builder::new().full(&symbols).finish()), (Want::JitMap, jit_map)])
}

/// Two events, of which only the second has stacks, in threads that share and change their names.
fn recording(random: &mut fastrand::Rng) -> Vec<u8> {
    let mut out = write::Builder::new(&Heap::global(), Endian::NATIVE);
    out.add_event(b"flat", write::Builder::usual_attr(SampleType(0)));
    let events = random.usize(1..=2);
    if events == 2 {
        out.add_event(b"deep", write::Builder::usual_attr(SampleType::CALLCHAIN));
    }
    // Addresses are rounded only where the table of build IDs comes before the samples.
    out.metadata.encode_feature(Feature::BUILD_ID, &mut |_, _| Ok(())).unwrap();
    for pid in [1, 2] {
        out.thread(pid, pid).map(START, 0x1000, b"//anon");
        out.map(2 * START, 0x1000, b"/one").map(3 * START, 0x1000, b"/lib/two");
    }
    for _ in 0..600 {
        let tid = random.u32(1..=6);
        out.thread(2 - tid % 2, tid);
        if random.u8(..20) == 0 {
            out.comm(random.choice([b"x", b"y"]).unwrap(), false);
        }
        out.event = random.usize(..events);
        out.origin.cpu = Some(random.u32(..3));
        // The fourth region is not mapped.
        let stack = (0..random.usize(1..6))
            .map(|_| random.u64(1..=4) * START + TEXT_OFFSET + random.u64(..TEXT_SIZE));
        let stack = Vec::from_iter(stack);
        out.sample(random.u64(1..1000), &stack);
    }
    out.file().unwrap().to_vec()
}

/// Which samples count at all, and how much of their stacks.
fn selecting(mut query: Query, seed: u64) -> Query {
    let random = &mut fastrand::Rng::with_seed(seed);
    if random.u8(..5) == 0 {
        query = query.only_cpus(1..=2).unwrap();
    }
    if random.u8(..5) == 0 {
        query = query.only_times(0..=400_000).unwrap();
    }
    query.max_stack(random.choice([2, usize::MAX]).unwrap()).time_quantum(100_000)
}

/// A key about branches would count those in place of samples.
fn keys_of_samples() -> impl Iterator<Item = Key> {
    Key::ALL.iter().copied().filter(|&key| Query::by([key]).counted() == Query::default().counted())
}

fn any_query(seed: u64) -> Query {
    let random = &mut fastrand::Rng::with_seed(!seed);
    let mut keys = Vec::from_iter(keys_of_samples());
    random.shuffle(&mut keys);
    keys.truncate(random.usize(..4));
    let mut query = Query::by(keys).children(random.bool());
    for _ in 0..random.usize(..3) {
        query = match random.u8(..6) {
            0 => query.only_comm("x"),
            1 => query.only_pid(1),
            2 => query.only_tid(random.u32(1..=6)),
            3 => query.only_module(random.choice(["one", "/lib/two"]).unwrap()),
            4 => query.only_function(random.choice(["a", "b", "e", "_Z1ev", "f"]).unwrap()),
            _ => {
                query.filter.hides_unknown = true;
                Ok(query)
            }
        }
        .unwrap();
    }
    selecting(query, seed)
}

fn exact_query(seed: u64) -> Query {
    let query = Query::by(keys_of_samples()).children(true).keeping(Needs::TIMELINE);
    selecting(query, seed)
}

fn read(recording: &[u8], files: &Files, query: &Query) -> Session<'static, Files> {
    let mut session = Session::with_locator(&Heap::global(), Some(files.clone())).unwrap();
    session.read(&recording, query).map(|()| session).unwrap()
}

/// For each event its total, and then its rows in the order of their text.
fn rows(report: &Report, keys: &[Key]) -> Vec<(String, Weight, Weight)> {
    let mut rows = Vec::new();
    for event in 0..2 {
        rows.push((event.to_string(), report.total(event), Weight::default()));
        for row in report.rows_of(event) {
            let fields =
                Vec::from_iter(keys.iter().map(|&key| row.field(key).unwrap().to_string()));
            rows.push((format!("{event} {fields:?}"), row.self_weight(), row.children_weight()));
        }
    }
    rows.sort();
    rows
}

fn exported(session: &mut Session<'_, Files>, export: &Export<'_>) -> String {
    let mut bytes = Vec::new();
    let out = &mut |piece: &[u8]| {
        bytes.extend(piece);
        Ok(())
    };
    session.export(export, out).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn any_query_equals_the_exact_profile_projected() {
    let (mut coarse_size, mut exact_size) = (0, 0);
    for seed in 0..400 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (files, recording) = (tangled(random), recording(random));
        let mut exact = read(&recording, &files, &exact_query(seed));

        let query = any_query(seed);
        let mut coarse = read(&recording, &files, &query);
        let [got, expected] = [&mut coarse, &mut exact].map(|it| it.report(&query).unwrap());
        assert_eq!(rows(&got, query.keys()), rows(&expected, query.keys()), "{query:?}");
        coarse_size += coarse.profile().unwrap().buckets().len();
        exact_size += exact.profile().unwrap().buckets().len();

        let export = Export::new(Format::Folded, any_query(seed))
            .event(random.usize(..exact.metadata().events().len()));
        let mut coarse = read(&recording, &files, export.query());
        assert_eq!(exported(&mut coarse, &export), exported(&mut exact, &export), "{query:?}");
    }
    // The shortcuts were taken.
    assert!(coarse_size < exact_size * 4 / 5, "{coarse_size} buckets for {exact_size}");
}

#[test]
fn a_report_is_the_sum_of_the_single_samples() {
    let keys = [Key::Comm, Key::Module, Key::Function];
    for seed in 0..50 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (files, recording) = (tangled(random), recording(random));
        let query = || Query::by(keys).only_module("one").unwrap().only_cpus(0..=1).unwrap();
        let mut session = read(&recording, &files, &query());
        let (mut got, mut expected) = (BTreeMap::new(), BTreeMap::new());
        for row in session.report(&query()).unwrap().rows_of(0) {
            let function = row.function().to_string();
            let function = Some(function).filter(|name| !name.starts_with("0x"));
            *got.entry(function).or_insert(0) += row.self_weight().period;
        }
        let walked = session.samples(&&recording[..], query(), &mut |sample| {
            let top = sample.stack().next().unwrap();
            assert!(top.module == "one" && sample.fields().origin.cpu < Some(2));
            if sample.event().name() == b"flat" {
                *expected.entry(top.function.map(|it| it.to_string())).or_insert(0) +=
                    sample.period();
            }
            Ok(())
        });
        assert_eq!((walked, got), (Ok(()), expected));
    }
}

#[test]
fn a_profile_refuses_a_finer_question() {
    let random = &mut fastrand::Rng::with_seed(1);
    let (files, recording) = (tangled(random), recording(random));
    let by_function = || Query::by([Key::Function]);
    let mut session = read(&recording, &files, &by_function().only_module("one").unwrap());
    assert!(session.report(&Query::by([Key::Comm]).only_module("one").unwrap()).is_ok());
    let finer = [
        Query::by([Key::Tid]),
        Query::by([Key::Cpu]),
        Query::by([Key::SourceLine]),
        by_function().children(true),
        by_function().only_pid(1).unwrap(),
        by_function().only_cpus(0..=0).unwrap(),
        by_function().only_module("two").unwrap(),
    ];
    for query in finer.map(|query| query.only_module("one").unwrap()) {
        assert_eq!(session.report(&query).err(), Some(Error::FinerQuery), "{query:?}");
    }
}
