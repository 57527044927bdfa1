//! One line for a record that is no sample.

use perfcore_core::escape::Text;
use perfcore_core::format::{Comm, KernelSymbol, Lost, Mmap, Record, RecordKind, Switch, Task};

use super::stats::kind_name;
use crate::output::Lines;

/// C's `%#x`, which shows zero with no prefix.
pub fn hex(value: u64) -> String {
    if value == 0 { "0".into() } else { format!("{value:#x}") }
}

pub fn write(out: &mut Lines, record: &Record<'_>) {
    write!(out, "PERF_RECORD_{}", kind_name(record.kind));
    let id = u32::cast_signed;
    if let Some(mmap) = Mmap::parse(record) {
        write_mmap(out, record.kind, &mmap);
    } else if let Some(Comm { pid, tid, name, is_exec, .. }) = Comm::parse(record) {
        write!(
            out,
            "{}: {}:{}/{}",
            if is_exec { " exec" } else { "" },
            Text(name),
            id(pid),
            id(tid)
        );
    } else if let Some(Task { pid, tid, parent_pid, parent_tid, .. }) = Task::parse(record) {
        write!(out, "({}:{}):({}:{})", id(pid), id(tid), id(parent_pid), id(parent_tid));
    } else if let Some(lost) = Lost::parse(record) {
        match lost.filtered {
            0 => write!(out, " lost {}", lost.count),
            filtered => write!(out, " filtered {filtered} (BPF)"),
        }
    } else if let Some(switch) = Switch::parse(record) {
        let (direction, other) = match switch {
            Switch { is_out: false, .. } => ("IN", "prev"),
            Switch { is_preempted: true, .. } => ("OUT preempt", "next"),
            _ => ("OUT", "next"),
        };
        write!(out, " {direction:11}");
        if let Some((pid, tid)) = switch.other {
            write!(out, "  {other} pid/tid: {:5}/{:<5}", id(pid), id(tid));
        }
    } else if let Some(KernelSymbol { start, len, kind, is_removed, name, .. }) =
        KernelSymbol::parse(record)
    {
        let flags = u8::from(is_removed);
        write!(out, " addr {start:x} len {len} type {kind} flags {flags:#x} name {}", Text(name));
    }
    out.raw("\n");
}

fn write_mmap(out: &mut Lines, kind: RecordKind, mmap: &Mmap<'_>) {
    let (pid, tid) = (mmap.pid.cast_signed(), mmap.tid.cast_signed());
    write!(
        out,
        " {pid}/{tid}: [{}({}) @ {}",
        hex(mmap.start),
        hex(mmap.len),
        hex(mmap.file_offset)
    );
    if kind == RecordKind::MMAP {
        out.raw(if mmap.is_executable() { "]: x " } else { "]: r " });
    } else {
        let Mmap { device: (major, minor), inode, inode_generation, .. } = *mmap;
        match mmap.build_id {
            Some(build_id) => write!(out, " <{build_id}>]: "),
            None => write!(out, " {major:02x}:{minor:02x} {inode} {inode_generation}]: "),
        }
        for (bit, letter) in [(1, "r"), (2, "w"), (4, "x")] {
            out.raw(if mmap.protection & bit != 0 { letter } else { "-" });
        }
        out.raw(if mmap.flags & libc::MAP_SHARED as u32 != 0 { "s " } else { "p " });
    }
    out.name(mmap.path, 0);
}
