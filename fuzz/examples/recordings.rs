//! `recordings FOLDER FORMAT BINARY...` writes seeds for the targets that read perf.data.

use std::{env, fs};

// The instrumented build needs its runtime.
use libfuzzer_sys as _;
use perfcore_core::format::{Feature, Sample, SampleType};
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Heap, Result, generate};
use perfcore_fuzz::SEPARATOR;
use perfcore_fuzz::text::add_format;

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let (heap, arguments) = (Heap::global(), env::args().collect::<Vec<_>>());
    let [_, folder, format, binaries @ ..] = &arguments[..] else {
        return Err("usage: recordings FOLDER FORMAT BINARY...".into());
    };
    let write = |name: String, bytes: &[u8]| fs::write(format!("{folder}/{name}"), bytes);
    for seed in 0..40 {
        write(format!("valid-{seed}"), generate::valid(&heap, seed)?.bytes())?;
        write(format!("nearly-{seed}"), generate::nearly_valid(&heap, seed)?.bytes())?;
    }
    let format = fs::read(format)?;
    for (index, path) in binaries.iter().enumerate() {
        let mut builder = program(&heap, &format)?;
        let recording = if index % 2 == 0 { builder.file()? } else { builder.pipe()? };
        write(format!("named-{index}"), &[&recording[..], SEPARATOR, &fs::read(path)?].concat())?;
    }
    Ok(())
}

/// Samples in a program, the kernel and a module, and one of a tracepoint.
fn program(heap: &Heap, format: &[u8]) -> Result<Builder> {
    const CODE: u64 = 0x10_0000;
    const KERNEL: u64 = 0xffff_ffff_8100_0000;
    const MODULE: u64 = 0xffff_ffff_c000_0000;
    let mut builder = Builder::new(heap, Endian::Little);
    builder.metadata.set_text(Feature::ARCH, b"x86_64")?;
    builder.add_event(b"cycles", Builder::usual_attr(SampleType::CALLCHAIN));
    let tracepoint = add_format(&mut builder.metadata, format, 8)?;
    builder.add_event(b"fuzz:fuzz", tracepoint).event = 0;
    builder.map(KERNEL, 0x1000, b"[kernel.kallsyms]_text").map(MODULE, 0x1000, b"/zram.ko");
    builder.thread(1, 1).comm(b"program", true).map(CODE, 0x2000, b"/program").fork(2, 2);
    for step in (0x400..0x700).step_by(0x60) {
        builder.sample(step, &[MODULE + 16, KERNEL + step, CODE + step, CODE + step + 0x20]);
    }
    builder.event = 1;
    builder.encode(|out, layout, &origin| {
        let mut sample = Sample::default();
        (sample.origin, sample.ip, sample.raw) = (origin, Some(CODE), &[1; 36]);
        out.sample(2, &sample, layout)
    });
    Ok(builder)
}
