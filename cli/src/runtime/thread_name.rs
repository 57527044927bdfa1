//! Leaves the C library's `printf` out of the static binaries.

use std::ffi::{c_char, c_int};

/// Stands in for musl's, which needs `printf` to name another thread than the caller. The standard
/// library only ever names the caller.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_setname_np(_thread: libc::pthread_t, name: *const c_char) -> c_int {
    // SAFETY: the caller gives a C string.
    unsafe { libc::prctl(libc::PR_SET_NAME, name) }
}
