//! `recordings FOLDER FORMAT BINARY...` writes seeds for the targets that read perf.data.

#[allow(dead_code)]
#[path = "../../cli/tests/support/scheduler.rs"]
mod scheduler;

use std::{env, fs};

// The instrumented build needs its runtime.
use libfuzzer_sys as _;
use perfcore_core::format::{Feature, Sample, SampleType};
use perfcore_core::generate::Dialect;
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Heap, Result};
use perfcore_fuzz::text::add_format;
use perfcore_fuzz::{SEPARATOR, names};

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let (heap, arguments) = (Heap::global(), env::args().collect::<Vec<_>>());
    let [_, folder, format, binaries @ ..] = &arguments[..] else {
        return Err("usage: recordings FOLDER FORMAT BINARY...".into());
    };
    let write = |name: String, bytes: &[u8]| fs::write(format!("{folder}/{name}"), bytes);
    for (&dialect, seed) in Dialect::ALL.iter().cycle().zip(0..48) {
        let (valid, nearly) = (dialect.valid(&heap, seed)?, dialect.nearly_valid(&heap, seed)?);
        let name = if dialect == Dialect::Stat { "stat" } else { "valid" };
        let parts = [valid.bytes()].into_iter().chain(valid.members().take(1));
        write(format!("{name}-{seed}"), &Vec::from_iter(parts).join(SEPARATOR))?;
        write(format!("nearly-{seed}"), nearly.bytes())?;
        let lines = valid.expected().unwrap().split_inclusive(|&byte| byte == b'\n').take(3);
        let text = Vec::from_iter(lines).concat();
        write(format!("fields-{seed}"), &[&text[..], &text].join(SEPARATOR))?;
    }
    // Seeds that give no names would leave their parsers nearly untried. The padding avoids the
    // lengths for which the heap is small.
    for (path, target) in [
        ("jit_dump/lines", names::jit_dump as fn(&[u8]) -> usize),
        ("embedded_names/perfcore", names::embedded_names),
        ("embedded_names/simpleperf", names::embedded_names),
        ("pclntab/go_1_2", names::pclntab),
        ("pclntab/go_1_16", names::pclntab),
        ("pclntab/go_1_20", names::pclntab),
    ] {
        let mut seed = fs::read(path)?;
        seed.resize(seed.len().next_multiple_of(20), 0);
        assert_ne!(target(&seed), 0, "{path}");
    }
    // The copy in the sixth sample holds five of seven frames, so the rest must have been borrowed.
    for machine in ["x86_64", "aarch64"] {
        let stacks = perfcore_fuzz::stacks::stacks(&fs::read(format!("cut_stacks/{machine}"))?)?;
        assert!(stacks[0].len() == 7 && stacks[5] == stacks[0], "{machine}: {stacks:x?}");
    }
    let switches = scheduler::Scheduler::known([b"app", b"holder", b"other"]).builder.file()?;
    write("named-switches".into(), &switches)?;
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
        builder.sample(step, &[CODE + step - 0x28, CODE + step]);
    }
    builder.event = 1;
    builder.encode(|out, layout, &origin| {
        let mut sample = Sample::default();
        (sample.origin, sample.ip, sample.raw) = (origin, Some(CODE), &[1; 36]);
        out.sample(2, &sample, layout)
    });
    Ok(builder)
}
