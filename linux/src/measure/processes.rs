//! Synthesizes from `/proc` the records that the kernel would have sent, had sampling begun at boot.

mod moved_text;

use std::fs;

use perfcore_core::collections::CompactSort;
use perfcore_core::format::{Comm, Mmap, RecordKind, SampleId, SampleLayout, Task};
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Heap};

use super::target::{all_processes, processes_among, status_field, threads_of};
use super::{Result, Scope, thread_name};
use crate::file::mapped_range;

/// Whole records, back to back.
pub type Records = perfcore_core::collections::Vec<u8>;

/// The processes that ran before sampling began.
pub fn processes_of(scope: &Scope) -> Vec<u32> {
    match scope {
        Scope::Command(_) => Vec::new(),
        Scope::Everything | Scope::EachThread => all_processes(),
        Scope::Processes(ids) | Scope::Threads(ids) => processes_among(ids),
        Scope::Matching(matcher) => (matcher.processes)(matcher),
    }
}

/// Makes the records for a process's threads and code. One that has ended gives none.
/// With `has_data`, its other mappings are there too. They replace what earlier records said, as of `time` or else at once.
pub fn synthesize_process(
    heap: &Heap,
    pid: u32,
    time: Option<u64>,
    (layout, has_data): (&SampleLayout, bool),
) -> Result<Records> {
    let mut records = Records::new(heap);
    let mut out = Encoder::new(&mut records, Endian::NATIVE);
    let mut origin = SampleId::default();
    origin.time = time;
    let parent = status_field(pid, "PPid").and_then(|parent| parent.parse().ok()).unwrap_or(0);
    let mut threads = threads_of(pid);
    threads.sort_compactly_by_key(|&tid| (tid != pid, tid));
    for &tid in &threads {
        let Some(name) = thread_name(tid) else { continue };
        (origin.pid, origin.tid) = (pid, tid);
        let (mut task, mut comm) = (Task::default(), Comm::default());
        let parent = if tid == pid { parent } else { pid };
        (task.pid, task.tid, task.parent_pid, task.parent_tid) = (pid, tid, parent, parent);
        task.is_synthesized = true;
        out.task(RecordKind::FORK, &task, layout, &origin)?;
        (comm.pid, comm.tid, comm.name) = (pid, tid, &name);
        out.comm(&comm, layout, &origin)?;
    }
    // A first thread that has ended shows no mappings, though the others still have them.
    let read_maps = |&tid| {
        let maps = fs::read(format!("/proc/{pid}/task/{tid}/maps")).ok()?;
        (!maps.is_empty()).then_some((tid, maps))
    };
    let (tid, maps) = threads.iter().find_map(read_maps).unwrap_or_default();
    origin.tid = tid;
    let mappings = Vec::from_iter(maps.split(|&byte| byte == b'\n').filter_map(parse_mapping));
    for (index, &mmap) in
        mappings.iter().enumerate().filter(|(_, it)| has_data || it.is_executable())
    {
        let original =
            mmap.is_executable().then(|| moved_text::original(heap, tid, &mappings, index));
        let mut mmap = original.flatten().unwrap_or(mmap);
        (mmap.pid, mmap.tid) = (pid, tid);
        out.mmap(RecordKind::MMAP2, &mmap, layout, &origin)?;
    }
    Ok(records)
}

/// A line of `/proc/PID/maps`.
fn parse_mapping(line: &[u8]) -> Option<Mmap<'_>> {
    let mut fields = line.splitn(6, |&byte| byte == b' ').skip(1);
    let mut text = || str::from_utf8(fields.next()?).ok();
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let access = text()?;
    let (start, end) = mapped_range(line)?;
    let mut mmap = Mmap::default();
    mmap.start = start;
    mmap.len = end.checked_sub(start)?;
    mmap.file_offset = hex(text()?)?;
    let (major, minor) = text()?.split_once(':')?;
    mmap.device = (hex(major)? as u32, hex(minor)? as u32);
    mmap.inode = text()?.parse().ok()?;
    for (letter, bit) in [('r', libc::PROT_READ), ('w', libc::PROT_WRITE), ('x', libc::PROT_EXEC)] {
        mmap.protection |= if access.contains(letter) { bit as u32 } else { 0 };
    }
    mmap.flags = if access.contains('s') { libc::MAP_SHARED } else { libc::MAP_PRIVATE } as u32;
    let path = fields.next().unwrap_or_default().trim_ascii_start();
    mmap.path = if path.is_empty() { b"//anon" } else { path };
    Some(mmap)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_is_told_from_data_and_paths_stay_whole() {
        let mmap =
            parse_mapping(b"1000-3000 r-xp 00026000 fe:01 77      /a b\xff (deleted)").unwrap();
        assert_eq!((mmap.start, mmap.len, mmap.file_offset), (0x1000, 0x2000, 0x26000));
        assert_eq!(
            (mmap.device, mmap.inode, mmap.path),
            ((0xfe, 1), 77, &b"/a b\xff (deleted)"[..])
        );
        assert_eq!(parse_mapping(b"1000-3000 rwxp 00000000 00:00 0 ").unwrap().path, b"//anon");
        assert!(mmap.is_executable());
        assert!(!parse_mapping(b"1000-3000 rw-p 00000000 00:00 0 [heap]").unwrap().is_executable());
    }
}
