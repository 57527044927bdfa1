//! `export` and `diff`.

#![cfg(all(feature = "sqlite", feature = "parquet"))]
#![allow(clippy::unwrap_used)]

mod agreement;
mod databases;
mod diff;
mod engines;
mod files;
mod firefox;
mod fleet;
mod readers;
mod real;
mod sql;
#[path = "../support/mod.rs"]
mod support;
mod totals;
mod viewers;

use perfcore_core::format::SampleType;
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Heap};
use support::Sandbox;

/// The functions are the kernel's, so that a text file can name them.
const TEXT: u64 = 0xffff_ffff_8100_0000;
const MAIN: u64 = TEXT + 0x110;
const WALK: u64 = TEXT + 0x210;
const SPIN: u64 = TEXT + 0x310;
const SCRIPT: u64 = TEXT + 0x410;
const SCRIPT_NAME: &str = "</script><script>alert(1)</script>]]>&amp;";

/// All that some format gives a meaning to, and a byte that is not UTF-8.
const HOSTILE: &[u8] = b"a'\"\\N\t\r\n\\.\n;<b>&$$ \xc3\xa9\xff";
/// The same, where control characters can stay.
const HOSTILE_TEXT: &str = "a'\"\\N\t\r\n\\.\n;<b>&$$ \u{e9}\\xff";

fn kallsyms(names: [&str; 4]) -> String {
    let functions =
        names.iter().zip(1..).map(|(name, at)| format!("{:x} T {name}\n", TEXT + at * 0x100));
    format!("{TEXT:x} T _text\n{}{:x} T _etext\n", functions.collect::<String>(), TEXT + 0x1000)
}

/// A thread `app` with no samples yet.
fn empty_profile() -> Builder {
    let mut builder = Builder::new(&Heap::global(), Endian::Little);
    builder.add_event(b"cpu-clock", Builder::usual_attr(SampleType::CALLCHAIN));
    builder.map(TEXT, 0x1000, b"[kernel.kallsyms]_text").comm(b"app", true);
    builder
}

/// Five samples with a period of 100 in all.
fn known_profile() -> Builder {
    let mut builder = empty_profile();
    builder.sample(30, &[SPIN, WALK, WALK, MAIN]).sample(20, &[SPIN + 4, WALK + 4, WALK, MAIN]);
    builder.sample(30, &[SPIN, MAIN]).fork(1, 2).comm(b"worker", false);
    builder.sample(15, &[WALK, MAIN]).sample(5, &[0x1234]);
    builder
}

/// One sample, whose thread, module and event have hostile names.
fn hostile_profile() -> Builder {
    let mut builder = empty_profile();
    builder.metadata.set_name(0, HOSTILE).unwrap();
    builder.fork(1, 2).comm(HOSTILE, false).map(0x1000, 0x1000, HOSTILE);
    builder.sample(7, &[SCRIPT, 0x1234]);
    builder
}

fn sandbox_with(builder: &mut Builder) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("perf.data", builder.file().unwrap());
    sandbox.write("kallsyms", kallsyms(["main", "walk", "spin", SCRIPT_NAME]));
    sandbox
}

fn export(sandbox: &Sandbox, flags: &str) -> support::Ran {
    sandbox.perfcore(&format!("export --kallsyms kallsyms {flags}"))
}
