//! Draws a flame graph: `cargo run --release --example flamegraph -- perf.data > perf.svg`.

use std::io::{self, BufWriter};

use perfcore::{Export, Format, Query, Recording};

fn main() -> perfcore::Result<()> {
    let path = std::env::args_os().nth(1).unwrap_or("perf.data".into());
    let mut recording = Recording::builder().max_memory(256 << 20).open(path)?;
    let export = Export::new(Format::FlameGraph, Query::default()).title(b"Flame graph");
    recording.export(&export, BufWriter::new(io::stdout().lock()))?;
    recording.warnings().for_each(|warning| eprintln!("warning: {warning}"));
    Ok(())
}
