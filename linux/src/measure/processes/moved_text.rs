//! Code that a program has copied to huge pages, at the same addresses.
//!
//! `/proc` then shows anonymous memory. The rest of the binary is still mapped beside it, which
//! tells where its code would be.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use perfcore_core::elf::Elf;
use perfcore_core::format::Mmap;
use perfcore_core::{Heap, Source};

use crate::file::FileSource;
use crate::sys::page_size;

const HUGE_PAGE_SIZE: u64 = 2 << 20;
/// How many pieces of the code are compared with the file.
const PIECES: u64 = 16;
const PIECE_SIZE: usize = 256;

/// The mapping of a file that `mappings[index]` has replaced, if there is evidence of one.
pub(super) fn original<'a>(
    heap: &Heap,
    tid: u32,
    mappings: &[Mmap<'a>],
    index: usize,
) -> Option<Mmap<'a>> {
    // The file behind huge pages is always a deleted one.
    let has_file = |mmap: &&Mmap<'_>| mmap.inode != 0 && !mmap.path.ends_with(b" (deleted)");
    let copy = &mappings[index];
    if has_file(&copy) || !(copy.start | copy.len).is_multiple_of(HUGE_PAGE_SIZE) {
        return None;
    }
    let (before, after) = mappings.split_at(index);
    let neighbours = [before.iter().rfind(has_file), after.iter().find(has_file)];
    neighbours.into_iter().flatten().find_map(|neighbour| in_file_of(heap, tid, neighbour, copy))
}

/// `copy` as a mapping of the file of `neighbour`, if that file's code belongs there.
fn in_file_of<'a>(
    heap: &Heap,
    tid: u32,
    neighbour: &Mmap<'a>,
    copy: &Mmap<'_>,
) -> Option<Mmap<'a>> {
    let path = [format!("/proc/{tid}/root").as_bytes(), neighbour.path].concat();
    let file = FileSource::open(Path::new(OsStr::from_bytes(&path))).ok()?;
    file.file().metadata().ok().filter(|metadata| metadata.ino() == neighbour.inode)?;
    let elf = Elf::parse(heap, &file).ok()?;
    let code = elf.loads().filter(|load| load.executable);
    let page = page_size() as u64;
    // Segments may share a page of the file, so the neighbour may be any of several.
    let mut pairs = code.flat_map(|code| elf.loads().map(move |load| (code, load)));
    pairs.find_map(|(code, load)| {
        let offsets = load.offset.0 / page * page..load.offset.0.checked_add(load.file_size)?;
        let shift = load.address.0.wrapping_sub(load.offset.0);
        let bias = neighbour.start.wrapping_sub(neighbour.file_offset).wrapping_sub(shift);
        let code_start = code.address.0.wrapping_add(bias);
        let start = copy.start.max(code_start);
        let end = (copy.start + copy.len).min(code_start.checked_add(code.file_size)?);
        let mut original = *neighbour;
        original.start = start;
        original.len = end.checked_sub(start).filter(|&len| len != 0)?;
        original.file_offset = code.offset.0.checked_add(start - code_start)?;
        original.protection = copy.protection;
        // Where memory may not be read, only a copy that lies wholly in the code is believed.
        let is_copy = || has_same_bytes(tid, &file, &original).unwrap_or(original.len == copy.len);
        (offsets.contains(&neighbour.file_offset) && is_copy()).then_some(original)
    })
}

/// Whether the process's memory holds what the file does. `None` if it cannot be read.
fn has_same_bytes(tid: u32, file: &FileSource, mmap: &Mmap<'_>) -> Option<bool> {
    let memory = File::open(format!("/proc/{tid}/mem")).ok()?;
    let len = mmap.len.min(PIECE_SIZE as u64);
    let (mut held, mut stored) = ([0; PIECE_SIZE], [0; PIECE_SIZE]);
    for at in (0..PIECES).map(|piece| (mmap.len - len) / (PIECES - 1) * piece) {
        memory.read_exact_at(&mut held[..len as usize], mmap.start + at).ok()?;
        let read = file.read_at(mmap.file_offset.saturating_add(at), &mut stored[..len as usize]);
        if read != Ok(len as usize) || held != stored {
            return Some(false);
        }
    }
    Some(true)
}
