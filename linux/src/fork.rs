//! Tells a process from its child of `fork`, with no system call.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::sys::page_size;

/// The process that made something. Its child shares the descriptors of events, so that it would stop
/// its parent's, but it does not get their mappings.
#[derive(Clone, Copy, Debug)]
pub struct Owner(u32);

impl Owner {
    /// The calling process.
    pub fn current() -> Owner {
        static PID: OnceLock<Option<&AtomicU32>> = OnceLock::new();
        let Some(pid) = PID.get_or_init(wiped_on_fork) else { return Owner(std::process::id()) };
        if pid.load(Relaxed) == 0 {
            pid.store(std::process::id(), Relaxed);
        }
        Owner(pid.load(Relaxed))
    }

    /// Whether it is the calling process.
    pub fn is_current(self) -> bool {
        self.0 == Owner::current().0
    }
}

/// A word that the kernel sets to zero in a child. `None` before Linux 4.14.
fn wiped_on_fork() -> Option<&'static AtomicU32> {
    const MADV_WIPEONFORK: i32 = 18;
    let (access, private) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel chooses the address, and the page is never unmapped.
    unsafe {
        let page = libc::mmap(std::ptr::null_mut(), page_size(), access, private, -1, 0);
        let is_wiped =
            page != libc::MAP_FAILED && libc::madvise(page, page_size(), MADV_WIPEONFORK) == 0;
        is_wiped.then(|| AtomicU32::from_ptr(page.cast()))
    }
}
