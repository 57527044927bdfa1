//! Finds out which build of a file was mapped.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use perfcore_core::BuildId;
use perfcore_core::format::Mmap;
use perfcore_core::module::Inode;

use crate::locate::{build_id_of, has_inode};

/// A file's device and inode.
type FileKey = ((u32, u32), Inode);

/// The build IDs of mapped files, each read once.
#[derive(Debug, Default)]
pub(super) struct MappedFiles(HashMap<FileKey, Option<BuildId>>);

impl MappedFiles {
    /// The ID for a mapping whose record has an inode instead.
    pub fn build_id(&mut self, mmap: &Mmap<'_>) -> Option<BuildId> {
        if mmap.inode == 0 || !mmap.is_executable() {
            return None;
        }
        let (inode, range) = (Inode::from(mmap), (mmap.start, mmap.start.wrapping_add(mmap.len)));
        // Either thread may have ended, and its folder in /proc shows no files then.
        let read = || {
            [mmap.pid, mmap.tid]
                .into_iter()
                .find_map(|id| read_build_id(id, mmap.path, inode, range))
        };
        *self.0.entry((mmap.device, inode)).or_insert_with(read)
    }
}

/// Where the file at `path` in process `pid` may be found.
pub(super) fn locations(pid: u32, path: &[u8]) -> [PathBuf; 3] {
    let own = |path: &[u8]| PathBuf::from(OsStr::from_bytes(path));
    [
        own(&[format!("/proc/{pid}/root").as_bytes(), path].concat()),
        own(path),
        format!("/proc/{pid}/exe").into(),
    ]
}

/// The ID of the file that a process mapped over `range`, and never of one that has taken its path.
pub(super) fn read_build_id(
    pid: u32,
    path: &[u8],
    inode: Inode,
    (start, end): (u64, u64),
) -> Option<BuildId> {
    let [in_root, plain, program] = locations(pid, path);
    if inode.number == 0 {
        return build_id_of(&in_root).or_else(|| build_id_of(&plain));
    }
    let is_it = |path: &&Path| has_inode(path, inode, None);
    let mapped = PathBuf::from(format!("/proc/{pid}/map_files/{start:x}-{end:x}"));
    [&*in_root, &plain, &program, &mapped].into_iter().filter(is_it).find_map(build_id_of)
}
