//! The public way to compare two recordings.

#![cfg(feature = "diff")]
#![allow(clippy::unwrap_used)]

use std::path::Path;

use perfcore::{Key, Query, Recording, WarningKind};
use perfcore_core::format::SampleType;
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Heap};

const TEXT: u64 = 0xffff_ffff_8100_0000;

/// Each of `events` gets so many samples in each of the kernel's `functions`.
fn recording(path: &Path, events: &[&str], functions: [(&str, u64); 3]) -> Recording {
    let mut builder = Builder::new(&Heap::global(), Endian::Little);
    for name in events {
        builder.add_event(name.as_bytes(), Builder::usual_attr(SampleType::CALLCHAIN));
    }
    builder.map(TEXT, 0x1000, b"[kernel.kallsyms]_text").comm(b"app", true);
    let mut kallsyms = format!("{TEXT:x} T _text\n{:x} T _etext\n", TEXT + 0x1000);
    for ((name, count), start) in functions.into_iter().zip((TEXT + 0x100..).step_by(0x100)) {
        kallsyms += &format!("{start:x} T {name}\n");
        for event in 0..events.len() {
            builder.event = event;
            (0..count).for_each(|_| _ = builder.sample(10, &[start]));
        }
    }
    std::fs::write(path, builder.file().unwrap()).unwrap();
    std::fs::write(path.with_extension("syms"), kallsyms).unwrap();
    Recording::builder().kallsyms(path.with_extension("syms")).open(path).unwrap()
}

#[test]
fn rows_match_by_name_and_events_that_differ_are_warned_of() {
    let folder = tempfile::tempdir().unwrap();
    let functions = [("walk", 500), ("spin.isra.0", 490), ("main", 10)];
    let mut before = recording(&folder.path().join("a"), &["cycles", "faults"], functions);
    let functions = [("main", 12), ("spin", 188), ("walk", 800)];
    let mut after = recording(&folder.path().join("b"), &["cycles:u"], functions);

    let diff =
        perfcore::diff(&mut before, &mut after, Query::by([Key::Comm, Key::Function])).unwrap();
    let rows = diff.rows().map(|row| {
        let names = [Key::Comm, Key::Module, Key::Function].map(|key| row.name(key).to_string());
        format!("{} {:?} {:+.1} {}", names.join("/"), row.shares(), row.delta(), row.is_noise())
    });
    let expected = [
        "app//spin [49.0, 18.8] -30.2 false",
        "app//walk [50.0, 80.0] +30.0 false",
        "app//main [1.0, 1.2] +0.2 true",
    ];
    assert_eq!(Vec::from_iter(rows), expected);
    assert_eq!(Vec::from_iter(diff.events().map(|(name, _)| name.0)), [b"cycles"]);
    let warnings = diff.warnings().map(|it| (it.kind, it.event.0, it.other_events.0));
    let expected: [(_, &[u8], &[u8]); 2] = [
        (WarningKind::EventsUnpaired, b"", b"faults"),
        (WarningKind::EventsDiffer, b"cycles:u", b"cycles"),
    ];
    assert_eq!(Vec::from_iter(warnings), expected);

    let query = Query::by([Key::Function]).only_function("walk").unwrap();
    let diff = perfcore::diff(&mut before, &mut after, query).unwrap();
    assert_eq!(Vec::from_iter(diff.rows().map(|row| row.shares())), [[50.0, 80.0]]);
    let refused = perfcore::diff(&mut before, &mut after, Query::by([Key::Tid])).unwrap_err();
    assert_eq!(refused.to_string(), "recordings are not compared by tid");
}
