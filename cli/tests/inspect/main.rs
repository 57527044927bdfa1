//! `report`, `script`, `evlist`, `buildid-list` and `profile`.

#![allow(clippy::unwrap_used)]

mod against_perf;
mod bad_input;
mod generated;
mod handing_over;
mod malformed;
mod report;
mod salvage;
mod script;
mod several;
#[path = "../support/mod.rs"]
mod support;
mod threads;
mod warnings;
mod wide_columns;

use perfcore_core::format::SampleType;
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Heap};
use support::Sandbox;

const TEXT: u64 = 0xffff_ffff_8100_0000;
const MAIN: u64 = TEXT + 0x110;
const WALK: u64 = TEXT + 0x210;
const PARSE: u64 = TEXT + 0x310;
const SPIN: u64 = TEXT + 0x410;

/// The functions are the kernel's, so that a text file can name them.
const KALLSYMS: &str = "ffffffff81000000 T _text\nffffffff81000100 T main\nffffffff81000200 T walk\n\
    ffffffff81000300 T parse\nffffffff81000400 T spin\nffffffff81001000 T _etext\n";

/// Four samples with a period of 100 in all: two of thread 1, `app`, and two of thread 2, `worker`.
fn known_profile() -> Builder {
    let mut builder = Builder::new(&Heap::global(), Endian::Little);
    builder.add_event(b"cpu-clock", Builder::usual_attr(SampleType::CALLCHAIN));
    builder.map(TEXT, 0x1000, b"[kernel.kallsyms]_text").comm(b"app", true);
    builder.sample(50, &[SPIN, WALK, WALK, MAIN]).sample(30, &[SPIN, PARSE, MAIN]);
    builder.fork(1, 2).comm(b"worker", false).origin.cpu = Some(1);
    builder.sample(15, &[PARSE, MAIN]).sample(5, &[0x1234]);
    builder
}

fn sandbox_with(builder: &mut Builder) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("perf.data", builder.file().unwrap());
    sandbox.write("kallsyms", KALLSYMS);
    sandbox
}

/// The lines that are no comments, without the spaces at their ends.
fn body(text: &str) -> String {
    let lines = text
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| format!("{}\n", line.trim_end()));
    lines.collect::<String>().trim_end().to_owned()
}
