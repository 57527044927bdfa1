//! Which files are found for a recording, which are refused, and what is said about the rest.

#![cfg(all(feature = "upkeep", feature = "dwarf", feature = "disasm-x86"))]
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod advice;
mod archive;
mod debuginfod;
mod folders;
mod kcore;
mod layout;

use support::Sandbox;

const GCC: &str = "gcc -O1 -g -fno-toplevel-reorder -Wl,--build-id";
/// Linux perf, since its recordings carry no names.
const RECORD: &str = "perf record -q -N -e cpu-clock:u -o perf.data";

/// A folder in which `script` has run, with the sources of a program that spins in `hidden_spin`.
fn prepared(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("spin.c", include_str!("../names/programs/spin.c"));
    sandbox.write("main.c", include_str!("../names/programs/main.c"));
    sandbox.shell(script).ok();
    sandbox
}

/// The function with the most samples, and the warnings.
fn hottest(sandbox: &Sandbox, flags: &str) -> (String, String) {
    let report =
        sandbox.shell(&format!("perfcore report --json -s sym --no-children {flags}")).json();
    (report["events"][0]["rows"][0]["sym"].as_str().unwrap().into(), report["warnings"].to_string())
}

#[track_caller]
fn assert_named(sandbox: &Sandbox, flags: &str) {
    let (name, warnings) = hottest(sandbox, flags);
    assert_eq!(name, "hidden_spin", "{flags}: {warnings}");
}

#[track_caller]
fn assert_unnamed(sandbox: &Sandbox, flags: &str, reason: &str) {
    let (name, warnings) = hottest(sandbox, flags);
    assert!(name.contains("0x") && warnings.contains(reason), "{flags}: {name}: {warnings}");
}

/// Whether the function that was inlined into `hidden_spin` is shown, and the warnings.
fn inlined(sandbox: &Sandbox, flags: &str) -> (bool, String) {
    let ran = sandbox.shell(&format!("perfcore report --stdio --inline -g none -s sym {flags}"));
    let warnings = ran.stderr.clone();
    (ran.ok().contains("step (inlined)"), warnings)
}
