//! `stat`, `record` and `list`.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "android")]
mod android;
#[cfg(feature = "upkeep")]
mod completions;
#[cfg(feature = "always-on")]
mod control;
mod coverage;
mod endings;
mod files;
mod guests;
mod pipes;
mod record;
mod stat;
#[cfg(feature = "always-on")]
mod targets;
mod usage;

use support::{Guest, Sandbox, assert_has, text};

/// A sandbox with the sources of the test programs, and `./work` built for a guest or this machine.
fn with_programs(guest: Option<Guest>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("work.c", include_str!("programs/work.c"));
    sandbox.write("caller.c", include_str!("programs/caller.c"));
    sandbox.write("gated.c", include_str!("programs/gated.c"));
    sandbox.write("old_kernel.c", include_str!("programs/old_kernel.c"));
    let compiler = guest.map_or("cc".into(), |guest| format!("{} -static", guest.gcc()));
    sandbox.shell(&format!("{compiler} -O2 -fomit-frame-pointer -fasynchronous-unwind-tables -pthread work.c -o work")).ok();
    sandbox
}

/// A shell function that waits until a test holds, for a minute at most.
const AWAIT: &str = "await() { n=0; until eval \"$1\"; do sleep 0.05; n=$((n+1)); [ $n -lt 1200 ] || exit 9; done; }";

/// The counts of an event in CSV with no leading columns.
fn counts(csv: &str, event: &str) -> Vec<f64> {
    let rows = csv.lines().map(|line| line.split(',').collect::<Vec<_>>());
    rows.filter(|row| row.get(2) == Some(&event)).map(|row| row[0].parse().expect(csv)).collect()
}

/// The samples of the first event in `report --json` whose `key` has this value.
fn samples(report: &serde_json::Value, key: &str, value: &str) -> u64 {
    let rows = report["events"][0]["rows"].as_array().unwrap().iter();
    rows.filter(|row| row[key] == value).map(|row| row["samples"].as_u64().unwrap()).sum()
}

/// Of the stacks in `script -F ip,sym` that start in `loop`, the share that are whole.
fn share_of_whole_stacks(script: &str) -> f64 {
    let stacks = script.split("\n\n").map(|stack| {
        stack.lines().filter_map(|line| line.split_whitespace().nth(1)).collect::<Vec<_>>()
    });
    let in_loop: Vec<_> = stacks.filter(|stack| stack.first() == Some(&"loop")).collect();
    assert!(in_loop.len() >= 50, "{script}");
    let whole = in_loop
        .iter()
        .filter(|stack| matches!(stack[..], ["loop", "a" | "b", "main", .., "_start"]));
    whole.count() as f64 / in_loop.len() as f64
}

#[track_caller]
fn assert_near(value: f64, expected: f64) {
    assert!((value / expected - 1.0).abs() < 0.05, "{value} is not within 5% of {expected}");
}
