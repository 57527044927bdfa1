//! Tells a file from others that were at its path.

use std::fs::Metadata;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use perfcore_core::module::Inode;

use crate::file::FileSource;

/// Whether the file at `path` may be the one that was mapped, in a recording that `began` then.
pub fn has_inode(path: &Path, inode: Inode, began: Option<SystemTime>) -> bool {
    // Overlay file systems put the number of the layer in an inode's high bits.
    if !path.metadata().is_ok_and(|found| found.ino() as u32 == inode.number as u32) {
        return false;
    }
    // ext4 gives a deleted program's number to the very next file, which is often its rebuild.
    match (inode.generation, generation(path)) {
        // `perf inject --jit` states 1 for every file that it writes.
        (_, None) | (1, _) => true,
        // The kernel would have stated it, so the mapping is older than the recording.
        (0, Some(_)) => began.zip(birth_time(path)).is_none_or(|(began, born)| born <= began),
        (recorded, Some(found)) => recorded == found,
    }
}

/// `None` where the file system does not tell.
fn generation(path: &Path) -> Option<u32> {
    let source = FileSource::open(path).ok()?;
    // The request's number says `long`, but the kernel writes an `int`.
    let mut answer = [0u32; 2];
    // SAFETY: the descriptor is open, and there is room for either. A failure leaves the zero.
    unsafe { libc::ioctl(source.file().as_raw_fd(), libc::FS_IOC_GETVERSION, &raw mut answer) };
    Some(answer[0]).filter(|&generation| generation != 0)
}

/// When a file was last written, renamed or linked.
pub(super) fn change_time(about: &Metadata) -> Option<SystemTime> {
    let since_1970 = Duration::new(about.ctime().try_into().ok()?, about.ctime_nsec() as u32);
    SystemTime::UNIX_EPOCH.checked_add(since_1970)
}

/// When a file was made. `None` where the kernel or the file system does not tell.
#[cfg(not(target_env = "musl"))]
pub(super) fn birth_time(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.created().ok()
}

/// The same. With musl, the standard library never asks.
#[cfg(target_env = "musl")]
pub(super) fn birth_time(path: &Path) -> Option<SystemTime> {
    const STATX_BTIME: u32 = 0x800;

    #[repr(C)]
    #[derive(Default)]
    struct Statx {
        mask: u32,
        before: [u32; 19],
        birth_seconds: i64,
        birth_nanoseconds: u32,
        padding: u32,
        after: [u64; 20],
    }
    const { assert!(size_of::<Statx>() == 256) };

    let path = std::ffi::CString::new(path.as_os_str().as_encoded_bytes()).ok()?;
    let mut about = Statx::default();
    // SAFETY: the path ends in a zero, and the structure has the kernel's size. A failure leaves it.
    unsafe {
        libc::syscall(
            libc::SYS_statx,
            libc::AT_FDCWD,
            path.as_ptr(),
            0,
            STATX_BTIME,
            &raw mut about,
        )
    };
    let seconds =
        u64::try_from(about.birth_seconds).ok().filter(|_| about.mask & STATX_BTIME != 0)?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::new(seconds, about.birth_nanoseconds))
}
