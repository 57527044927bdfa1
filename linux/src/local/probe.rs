//! Asks the kernel whether memory can be read, without faulting if it cannot.

#[cfg(target_os = "android")]
use libc::__errno as errno;
#[cfg(not(target_os = "android"))]
use libc::__errno_location as errno;

/// No machine has smaller pages.
pub(super) const PAGE: usize = 4096;

/// Whether the page that holds `address` can be read now.
///
/// `rt_sigprocmask` reads the set that it is given before it looks at what to do with it. Told to do
/// nothing that it knows, it fails with `EFAULT` or else `EINVAL`. Every seccomp filter allows it.
#[inline(never)]
pub(super) fn can_read_page(address: usize) -> bool {
    const SET_SIZE: usize = 8;
    let set = address & !(SET_SIZE - 1);
    // SAFETY: the call has no effect, and the interrupted code gets its `errno` back.
    set != 0
        && unsafe {
            let before = *errno();
            libc::syscall(libc::SYS_rt_sigprocmask, usize::MAX, set, 0usize, SET_SIZE);
            errno().replace(before) == libc::EINVAL
        }
}

/// The same for a range of one byte to a page.
pub(super) fn can_read(address: usize, len: usize) -> bool {
    let last = address.checked_add(len - 1);
    last.is_some_and(|last| {
        can_read_page(address) && (last / PAGE == address / PAGE || can_read_page(last))
    })
}

/// Reads memory that belongs to no Rust value, and that others may be changing.
///
/// # Safety
///
/// It is mapped and aligned, and any bits are a `T`.
#[inline(always)]
pub(super) unsafe fn read<T>(address: usize) -> T {
    // SAFETY: see the function.
    unsafe { std::ptr::with_exposed_provenance::<T>(address).read_volatile() }
}
