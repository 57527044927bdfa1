//! Time off the CPU, `sched`, `trace`, `probe`, and the fields of tracepoints.

#![cfg(feature = "tracing")]
#![allow(clippy::unwrap_used)]

mod derived;
mod fields;
mod guests;
mod model;
mod probe;
mod recorded;
mod sched;
#[path = "../support/mod.rs"]
mod support;
mod trace;

use std::collections::BTreeMap;

use support::{Sandbox, assert_has, text};

/// A sandbox with `./waits`, built by this compiler with no frame pointers.
fn with_program(compiler: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("waits.c", include_str!("waits.c"));
    let flags = "-O2 -fomit-frame-pointer -fasynchronous-unwind-tables -pthread";
    sandbox.shell(&format!("{compiler} {flags} waits.c -o waits")).ok();
    sandbox
}

/// A command that does `work` while its recorder is stopped, so that rings overflow however fast that is.
fn unwatched(work: &str) -> String {
    let until_stopped = r#"while grep -qv ") T " /proc/$PPID/task/*/stat; do sleep 0.01; done"#;
    format!("sh -c 'kill -STOP $PPID; {until_stopped}; {work}; kill -CONT $PPID'")
}

/// The periods of an event in `report --json`, by the values of `keys` with spaces between them.
fn periods(report: &serde_json::Value, event: &str, keys: &str) -> BTreeMap<String, u64> {
    let events = ["events", "derived_events"].map(|list| report[list].as_array());
    let found = events.into_iter().flatten().flatten().find(|it| it["name"] == event);
    let mut sums = BTreeMap::new();
    for row in found.unwrap_or_else(|| panic!("no {event}: {report}"))["rows"].as_array().unwrap() {
        let value = |key: &str| row[key].as_str().map_or(row[key].to_string(), str::to_owned);
        let values = Vec::from_iter(keys.split(',').map(value));
        *sums.entry(values.join(" ")).or_default() += row["period"].as_u64().unwrap();
    }
    sums
}

/// The same from `perf.data`.
fn report(sandbox: &Sandbox, event: &str, keys: &str, flags: &str) -> BTreeMap<String, u64> {
    let line = format!("report --json --no-children -g none --sort {keys} {flags}");
    periods(&sandbox.perfcore(&line).json(), event, keys)
}

/// The weight of the folded stacks that have `part`.
fn weight(folded: &str, part: &str) -> f64 {
    let stacks = folded.lines().filter(|line| line.contains(part));
    stacks.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

/// Compares folded `wall-time` with what `waits rounds` has printed.
#[track_caller]
fn assert_shares_are_true(folded: &str, truth: &str) {
    // Waits are exact. A clock misses ticks while a busy host holds up the whole virtual machine, so
    // the more a step runs, the more of it may be missing.
    for (step, least) in [("look_up", 0.8), ("poll_device", 0.5), ("compute", 0.2)] {
        let true_time = words_of(truth, step)[1].parse::<f64>().unwrap() * 1e6;
        let found = weight(folded, &format!(";main;{step}")) / true_time;
        assert!((least..1.25).contains(&found), "{step} has {found} of its time\n{folded}");
    }
}

/// The words of the first line that has `part`.
#[track_caller]
fn words_of<'a>(text: &'a str, part: &str) -> Vec<&'a str> {
    assert_has(text, part);
    text.lines().find(|line| line.contains(part)).unwrap().split_whitespace().collect()
}
