//! Prints each sample with its stack: `cargo run --release --example samples -- perf.data`.

use std::io::{self, BufWriter, Write};

use perfcore::{Query, Recording, Text};

fn main() -> perfcore::Result<()> {
    let path = std::env::args_os().nth(1).unwrap_or("perf.data".into());
    let mut recording = Recording::open(path)?;
    let mut out = BufWriter::new(io::stdout().lock());
    recording.samples(Query::default(), |sample| -> perfcore::Result<()> {
        let time = sample.fields().origin.time.unwrap_or(0);
        let event = Text(sample.event().name());
        writeln!(out, "{time} {} {} {event}", sample.comm(), sample.period())?;
        for frame in sample.stack() {
            let function = frame.function.unwrap_or(Text(b"[unknown]"));
            writeln!(out, "    {:16x} {function} ({})", frame.address, frame.module)?;
        }
        Ok(())
    })?;
    out.flush()?;
    recording.warnings().for_each(|warning| eprintln!("warning: {warning}"));
    Ok(())
}
