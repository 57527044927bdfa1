//! What the cache may cost the file system that it is on.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::inode::birth_time;

/// Half of a file system is left free, but at least and at most this much.
const RESERVE_BYTES: [u64; 2] = [32 << 20, 1 << 30];

/// Where package managers put programs. `/usr/local` is not theirs.
const PACKAGED_FOLDERS: [&str; 9] = [
    "/bin",
    "/lib",
    "/lib64",
    "/sbin",
    "/usr/bin",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/sbin",
];

fn file_system_of(file: &File) -> io::Result<libc::statfs> {
    // SAFETY: zeros are a valid `statfs`, and the call fills it in.
    unsafe {
        let mut about: libc::statfs = std::mem::zeroed();
        match libc::fstatfs(file.as_raw_fd(), &raw mut about) {
            0 => Ok(about),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// Fails if `bytes` more in `folder`, which need not exist yet, would leave too little free.
pub(crate) fn check_room(folder: &Path, bytes: u64) -> io::Result<()> {
    let nearest = folder.ancestors().find(|folder| folder.is_dir()).unwrap_or(".".as_ref());
    let about = file_system_of(&File::open(nearest)?)?;
    #[allow(clippy::unnecessary_cast, reason = "the types differ between C libraries")]
    let [total, free] = [about.f_blocks, about.f_bavail]
        .map(|blocks| (blocks as u64).saturating_mul(about.f_bsize as u64));
    if has_room(total, free, bytes) {
        return Ok(());
    }
    let cause = format!("space is short, with {} MiB free", free >> 20);
    Err(io::Error::new(io::ErrorKind::StorageFull, cause))
}

fn has_room(total: u64, free: u64, bytes: u64) -> bool {
    free.saturating_sub(bytes) >= (total / 2).clamp(RESERVE_BYTES[0], RESERVE_BYTES[1])
}

/// Whether a hard link to `file` will go on holding its bytes, and do no harm.
///
/// `cp` and `scp` write over a file in place, and so over its links. A package manager replaces the
/// file instead, and its files are known by bearing the time of their build.
pub(super) fn is_safe_to_link(path: &Path, file: &File) -> bool {
    const OVERLAYFS_MAGIC: i128 = 0x794c_7630;
    // A link would keep an old set-ID program within reach after its upgrade.
    const UNSAFE_MODES: u32 = 0o6022;
    let is_packaged = |about: std::fs::Metadata| {
        let times = about.modified().ok().zip(birth_time(path));
        about.uid() == 0
            && about.mode() & UNSAFE_MODES == 0
            && times.is_some_and(|(built, installed)| built < installed)
    };
    PACKAGED_FOLDERS.iter().any(|folder| path.starts_with(folder))
        && file.metadata().is_ok_and(is_packaged)
        // There a link copies the file to the upper layer, and gives it another inode.
        && file_system_of(file).is_ok_and(|about| i128::from(about.f_type) != OVERLAYFS_MAGIC)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_device_keeps_half_free_and_a_large_one_a_gigabyte() {
        for (total, free, added, fits) in [
            (8, 8, 0, false),
            (40, 40, 8, true),
            (40, 40, 9, false),
            (500, 260, 10, true),
            (500, 260, 11, false),
            (500_000, 1100, 76, true),
            (500_000, 1100, 77, false),
        ] {
            assert_eq!(has_room(total << 20, free << 20, added << 20), fits, "{total} {added}");
        }
    }
}
