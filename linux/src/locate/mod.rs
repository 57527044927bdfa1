//! Finds the binaries and debug files that a recording refers to.

mod archive;
mod cache;
mod candidates;
mod collect;
mod debuginfod;
mod disk;
mod embed;
mod held;
mod inode;
mod jit;
mod key;
mod running;
mod storage;
mod symfs;
mod watched;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use perfcore_core::elf::Elf;
use perfcore_core::symbols::{Request, with_elf};
use perfcore_core::{BuildId, Heap, Source};

use crate::file::FileSource;
pub use archive::{Archive, unpack};
pub use cache::{Build, Cache, Role};
pub use collect::{Store, collect, collect_dwarf, collect_file};
pub use disk::{DiskLocator, Options};
pub use embed::StoredNames;
pub use held::HeldFiles;
pub use running::{is_recorded_boot, kernel_build_id, module_build_id, vdso_build_id, vdso_image};
pub(crate) use storage::check_room;

/// The build ID of the ELF file at `path`, which may be compressed.
pub fn build_id_of(path: &Path) -> Option<BuildId> {
    build_id_in(&FileSource::open(path).ok()?)
}

pub(crate) fn build_id_in(source: &dyn Source) -> Option<BuildId> {
    let mut build_id = None;
    with_elf(&Heap::global(), source, &mut |elf| {
        build_id = elf.build_id()?;
        Ok(true)
    })
    .ok()?;
    build_id
}

/// Greater for a file that tells more about its code.
fn knowledge(file: &Elf<'_>) -> u8 {
    u8::from(file.full_symbols().is_some()) + u8::from(file.section(".debug_info").is_some())
}

/// A variable of the environment, unless it is empty.
fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// The path without the mark that the kernel adds once a file has been deleted.
fn own_path(path: &[u8]) -> &Path {
    as_path(path.strip_suffix(b" (deleted)").unwrap_or(path))
}

/// Where the module's file was when it was recorded.
fn recorded_path<'a>(request: &Request<'a>) -> &'a Path {
    own_path(request.path)
}

fn name_of(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_bytes()
}

/// The path without the extension that compressing a file adds.
fn uncompressed(path: &Path) -> &Path {
    let (bytes, extensions) = (path.as_os_str().as_bytes(), [&b".gz"[..], b".xz", b".zst"]);
    extensions.iter().find_map(|extension| bytes.strip_suffix(*extension)).map_or(path, as_path)
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// `path` as it would be if `root` were the root. No `..` leads out of there.
fn beneath(root: &Path, path: &Path) -> PathBuf {
    let mut inside = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => inside.push(name),
            Component::ParentDir => _ = inside.pop(),
            _ => {}
        }
    }
    root.join(inside)
}

/// `ab/cdef…`, as folders named `.build-id` are laid out.
fn fanned_out(build_id: BuildId) -> String {
    let mut text = build_id.to_string();
    text.insert(2, '/');
    text
}

/// The ways to spell an ID that old recorders may have padded with zeros.
fn spellings(build_id: BuildId) -> impl Iterator<Item = BuildId> {
    let shorter = [16, 8].map(|len| BuildId::new(build_id.as_bytes().get(..len)?));
    let len = build_id.as_bytes().len();
    let unpadded = shorter.into_iter().flatten().filter(move |id| id.as_bytes().len() < len);
    let mut padded = [0; BuildId::MAX_LEN];
    padded[..len].copy_from_slice(build_id.as_bytes());
    let padded = BuildId::new(&padded).filter(|_| len < BuildId::MAX_LEN);
    [build_id].into_iter().chain(unpadded.filter(move |&id| id == build_id)).chain(padded)
}
