//! Several files, or a folder of them, as one recording.

mod commands;
mod folders;
mod parts;
mod sums;

use std::collections::BTreeMap;

use perfcore_core::format::Feature;
use perfcore_core::write::Builder;

use crate::support::Sandbox;

/// By the event and the keys of a row: its samples and period, and those of its children.
type Rows = BTreeMap<String, [u64; 4]>;

/// Adds the rows of `report --json` to `rows`.
fn add_rows(rows: &mut Rows, sandbox: &Sandbox, arguments: &str) {
    let report = sandbox.perfcore(&format!("report --json {arguments}")).json();
    let lists = ["events", "derived_events"].map(|list| report[list].as_array());
    for event in lists.into_iter().flatten().flatten() {
        for row in event["rows"].as_array().unwrap() {
            let mut row = row.as_object().unwrap().clone();
            let mut take = |field: &str| row.remove(field).and_then(|it| it.as_u64());
            let [samples, period] = ["samples", "period"].map(|field| take(field).unwrap());
            // A file with no stacks has no column for children.
            let children = [take("children_samples"), take("children_period")];
            let figures =
                [samples, period, children[0].unwrap_or(samples), children[1].unwrap_or(period)];
            let key = format!("{} {}", event["name"], serde_json::Value::Object(row));
            let sums = rows.entry(key).or_default();
            sums.iter_mut().zip(figures).for_each(|(sum, more)| *sum = sum.saturating_add(more));
        }
    }
}

fn rows(sandbox: &Sandbox, arguments: &str) -> Rows {
    let mut rows = Rows::new();
    add_rows(&mut rows, sandbox, arguments);
    rows
}

/// Each row of the report of all `files` must be the sum of the rows of their single reports.
#[track_caller]
fn assert_is_sum(sandbox: &Sandbox, files: &[String], flags: &str) -> Rows {
    let mut sums = Rows::new();
    files.iter().for_each(|file| add_rows(&mut sums, sandbox, &format!("{flags} -i {file}")));
    let joined = rows(sandbox, &format!("{flags} -i {}", files.join(" ")));
    for key in sums.keys().chain(joined.keys()) {
        assert_eq!(joined.get(key), sums.get(key), "{key}, with {flags} -i {files:?}");
    }
    assert!(!joined.is_empty());
    joined
}

/// Makes the file one of a run, after so many of the run's samples.
fn set_part(builder: &mut Builder, run: u64, samples_before: u64) {
    let words = [run, samples_before];
    builder.metadata.encode_feature(Feature::PART, &mut |_, out| out.words(words)).unwrap();
}

/// Two samples in this second, with a period of 100 in all.
fn profile_at(second: u64, comm: &[u8]) -> Builder {
    use crate::{MAIN, PARSE, SPIN, TEXT};
    let mut builder = Builder::new(&perfcore_core::Heap::global(), perfcore_core::Endian::Little);
    let attr = Builder::usual_attr(perfcore_core::format::SampleType::CALLCHAIN);
    builder.add_event(b"cpu-clock", attr).origin.time = Some(second * 1_000_000_000);
    builder.map(TEXT, 0x1000, b"[kernel.kallsyms]_text").comm(comm, true);
    builder.sample(70, &[SPIN, MAIN]).sample(30, &[PARSE, MAIN]);
    builder
}
