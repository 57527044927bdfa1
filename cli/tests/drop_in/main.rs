//! perfcore in the place of Linux perf: its spellings, its settings, and the programs that drive it.

#![allow(clippy::unwrap_used)]

mod against_perf;
mod config;
mod counting;
mod drivers;
mod lacking;
mod recording;
mod reports;
#[path = "../support/mod.rs"]
mod support;

use perfcore_core::format::{Attr, SampleType};
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Heap};
use support::Sandbox;

const TEXT: u64 = 0xffff_ffff_8100_0000;
const MAIN: u64 = TEXT + 0x110;
const WALK: u64 = TEXT + 0x210;
const SPIN: u64 = TEXT + 0x310;

/// The functions are the kernel's, so that a text file can name them.
const KALLSYMS: &str = "ffffffff81000000 T _text\nffffffff81000100 T main\nffffffff81000200 T walk\n\
    ffffffff81000300 T spin\nffffffff81001000 T _etext\n";

/// A recording with no samples yet, of the thread `app`.
fn builder_of(attr: Attr) -> Builder {
    let mut builder = Builder::new(&Heap::global(), Endian::NATIVE);
    builder.add_event(b"cpu-clock", attr);
    builder.map(TEXT, 0x1000, b"[kernel.kallsyms]_text").comm(b"app", true);
    builder
}

fn sandbox_with(builder: &mut Builder) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("perf.data", builder.file().unwrap());
    sandbox.write("kallsyms", KALLSYMS);
    sandbox
}

/// Four samples with a period of 100 in all: two of `app`, and two of its thread `worker`.
fn known_profile() -> Sandbox {
    let mut builder = builder_of(Builder::usual_attr(SampleType::CALLCHAIN));
    builder.sample(50, &[SPIN, WALK, MAIN]).sample(30, &[SPIN + 4, MAIN]);
    builder.fork(1, 2).comm(b"worker", false);
    builder.sample(15, &[WALK, MAIN]).sample(5, &[SPIN, WALK, MAIN]);
    sandbox_with(&mut builder)
}

/// A folder with `./hot`, which is built with these flags.
fn with_program(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("hot.c", include_str!("hot.c"));
    sandbox.shell(&format!("gcc -g -O1 -fno-omit-frame-pointer {flags} -o hot hot.c")).ok();
    sandbox
}

/// The address of a symbol in `./hot`.
fn address(sandbox: &Sandbox, name: &str) -> u64 {
    let found = sandbox.shell(&format!("nm hot | grep ' {name}$' | cut -d' ' -f1")).ok();
    u64::from_str_radix(found.trim(), 16).unwrap()
}

/// The lines that are no comments, each with single spaces between its words.
fn rows(text: &str) -> Vec<String> {
    let lines = text.lines().filter(|line| !line.starts_with('#') && !line.trim().is_empty());
    lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

/// The rows of a report with these flags.
fn report(sandbox: &Sandbox, flags: &str) -> Vec<String> {
    rows(&sandbox.perfcore(&format!("report --kallsyms kallsyms {flags}")).ok())
}
