//! `--header -I`: where each CPU of the recorded machine sat.

use std::io::{self, Write};

use perfcore::domains::{caches, nodes};
use perfcore_core::bytes::Bytes;
use perfcore_core::escape::Text;
use perfcore_core::format::{Feature, Metadata};

/// A count, and so many lists of CPUs.
fn lists<'a>(bytes: &mut Bytes<'a>) -> Vec<&'a [u8]> {
    (0..bytes.u32().unwrap_or(0)).map_while(|_| bytes.counted_string()).collect()
}

pub fn write(out: &mut dyn Write, metadata: &Metadata) -> io::Result<()> {
    let bytes = &mut metadata.feature_bytes(Feature::CPU_TOPOLOGY);
    let (sockets, cores) = (lists(bytes), lists(bytes));
    let count = metadata.feature_bytes(Feature::NRCPUS).u32().unwrap_or(0);
    let places: Vec<_> = (0..count).map_while(|_| bytes.i32().zip(bytes.i32())).collect();
    for (label, lists) in [("sockets", sockets), ("dies", lists(bytes)), ("threads", cores)] {
        lists.iter().try_for_each(|cpus| writeln!(out, "# sibling {label:7} : {}", Text(cpus)))?;
    }
    for (cpu, (core, socket)) in places.into_iter().enumerate() {
        // Old recorders know no dies.
        let die = bytes.i32().map(|die| format!("Die ID {die}, ")).unwrap_or_default();
        writeln!(out, "# CPU {cpu}: Core ID {core}, {die}Socket ID {socket}")?;
    }
    for node in nodes(metadata) {
        let (id, total, free) = (node.id, node.total_kib, node.free_kib);
        writeln!(out, "# node{id} meminfo  : total = {total} kB, free = {free} kB")?;
        writeln!(out, "# node{id} cpu list : {}", Text(node.cpus))?;
    }
    for (index, cache) in caches(metadata).enumerate() {
        out.write_all(if index == 0 { b"# CPU cache info:\n" } else { b"" })?;
        let [kind, size, cpus] = [cache.kind, cache.size, cache.cpus].map(Text);
        writeln!(out, "#  L{} {kind:<15} {size:>8} [{cpus}]", cache.level)?;
    }
    Ok(())
}
