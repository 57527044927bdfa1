//! What stands in for the build ID of things that have none.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use perfcore_core::module::ModuleKind;
use perfcore_core::symbols::{Request, Want};
use perfcore_core::{BuildId, Source};

use super::Role;
use crate::file::FileSource;

/// The start of a recording has its events' IDs, and the end has its last times and its command.
const SAMPLED_BYTES: usize = 64 << 10;

/// Continues a 64-bit FNV-1a hash. Archives hold such hashes, so the function must not change.
fn hash(hash: u64, bytes: &[u8]) -> u64 {
    bytes.iter().fold(hash, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

const EMPTY_HASH: u64 = 0xcbf2_9ce4_8422_2325;

/// Tells a recording from all others, and is the same for its copies.
pub(super) fn fingerprint(recording: &Path) -> Option<u64> {
    let (file, mut buffer) = (FileSource::open(recording).ok()?, vec![0; SAMPLED_BYTES]);
    let mut sum = hash(EMPTY_HASH, &file.size().to_le_bytes());
    for offset in [0, file.size().saturating_sub(SAMPLED_BYTES as u64)] {
        let len = file.read_at(offset, &mut buffer).ok()?;
        sum = hash(sum, &buffer[..len]);
    }
    Some(sum)
}

/// The [stamp](perfcore_core::module::Module::stamp) of a binary with no build ID. It is never 0.
///
/// It covers the end of the file, where the symbols are. If that is not all of it, the time of
/// writing vouches for the rest.
pub(super) fn stamp(binary: &FileSource) -> u32 {
    const MOST_BYTES: u64 = 1 << 20;
    let mut offset = binary.size().saturating_sub(MOST_BYTES);
    let rest = if offset == 0 { 0 } else { quick_stamp(binary) };
    let (mut sum, mut buffer) = (hash(EMPTY_HASH, &rest.to_le_bytes()), vec![0; SAMPLED_BYTES]);
    while let Ok(len @ 1..) = binary.read_at(offset, &mut buffer) {
        sum = hash(sum, &buffer[..len]);
        offset += len as u64;
    }
    folded(sum)
}

/// The stamp of a binary that has a build ID. GNU ld leaves that ID as it is when a static function
/// is renamed, so a new file must be read anew. But any file with the ID will do for it.
pub(super) fn quick_stamp(binary: &FileSource) -> u32 {
    let time = binary.file().metadata().map_or((0, 0), |it| (it.mtime(), it.mtime_nsec()));
    let words = [binary.size().to_le_bytes(), time.0.to_le_bytes(), time.1.to_le_bytes()];
    folded(hash(EMPTY_HASH, words.as_flattened()))
}

fn folded(sum: u64) -> u32 {
    ((sum ^ sum >> 32) as u32).max(1)
}

/// Stands in for the build ID of a binary that has none.
///
/// A rebuild may have the same path, inode and size, so this holds for one recording only.
pub(super) fn stand_in(fingerprint: u64, request: &Request<'_>) -> Option<BuildId> {
    let ModuleKind::File(inode) = request.kind else { return None };
    // A library in an APK is asked for both by the APK's path and by its own.
    let apk = request.path.windows(6).position(|part| part == b".apk!/");
    let path = apk.map_or(request.path, |at| &request.path[..at + 4]);
    let (number, generation) = (inode.number.to_le_bytes(), inode.generation.to_le_bytes());
    let sum = [path, request.name, &number, &generation].into_iter().fold(fingerprint, hash);
    BuildId::new(&sum.to_be_bytes())
}

/// Which of the files in its module's folder a wanted one is. `None` for one that has its own.
pub(super) fn role_beside_binary(request: &Request<'_>) -> Option<Role> {
    match request.want {
        Want::Binary if request.build_id.is_none() => Some(Role::Binary),
        Want::DebugFile if request.module_build_id.is_none() => Some(Role::DebugFile),
        Want::Supplement if request.build_id.is_none() => Some(Role::Supplement),
        Want::SplitDwarf => Some(Role::SplitDwarf(hash(EMPTY_HASH, request.link))),
        Want::DwarfPackage => Some(Role::DwarfPackage),
        _ => None,
    }
}
