//! The BPF programs that were loaded before sampling began. The kernel announces only later ones.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::iter::successors;

use perfcore_core::bytes::until_nul;
use perfcore_core::format::{CpuMode, RecordKind, SampleId, SampleLayout};
use perfcore_core::write::Encoder;

use crate::measure::Result;
use crate::sys::bpf::{self, NAME_LEN};

/// A program, or one of the functions that it calls.
struct BpfFunction {
    start: u64,
    len: u32,
    name: Vec<u8>,
}

/// Writes a `KSYMBOL` record for each function that the kernel has compiled.
pub fn synthesize(out: &mut Encoder<'_>, layout: &SampleLayout) -> Result<()> {
    const KIND_BPF: u16 = 1;
    let (mut functions, mut needs_kallsyms) = (Vec::new(), false);
    for program in successors(bpf::next_id(0), |&id| bpf::next_id(id)).filter_map(bpf::program) {
        let own_name = until_nul(&program.name);
        let separator = if own_name.is_empty() { "" } else { "_" };
        let prefix = format!("bpf_prog_{:016x}{separator}", u64::from_be_bytes(program.tag));
        let places = program.starts.into_iter().zip(program.lens).take_while(|&(at, _)| at != 0);
        for (index, (start, len)) in places.enumerate() {
            // Reading it takes 50 ms, but it has the names of callees, and those that were cut.
            needs_kallsyms |= index != 0 || own_name.len() == NAME_LEN - 1;
            functions.push(BpfFunction {
                start,
                len,
                name: [prefix.as_bytes(), own_name].concat(),
            });
        }
    }
    if needs_kallsyms && let Ok(kallsyms) = File::open("/proc/kallsyms") {
        take_names(&mut functions, &mut BufReader::new(kallsyms));
    }
    let mut origin = SampleId::default();
    origin.pid = u32::MAX;
    for function in &functions {
        out.sideband((RecordKind::KSYMBOL, CpuMode::Kernel as u16), layout, &origin, &mut |out| {
            out.u64(function.start)?;
            out.u32(function.len)?;
            out.u16(KIND_BPF)?;
            out.u16(0)?;
            out.padded_string(&function.name)
        })?;
    }
    Ok(())
}

/// Renames the functions that kallsyms lists.
fn take_names(functions: &mut [BpfFunction], kallsyms: &mut dyn BufRead) {
    for line in kallsyms.lines().map_while(|line| line.ok()) {
        if let Some((address, rest)) =
            line.strip_suffix("\t[bpf]").and_then(|it| it.split_once(' '))
            && let Some((address, name)) = u64::from_str_radix(address, 16).ok().zip(rest.get(2..))
            && let Some(function) = functions.iter_mut().find(|it| it.start == address)
        {
            function.name = name.into();
        }
    }
}
