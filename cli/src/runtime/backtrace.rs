//! Leaves the standard library's backtraces out of the static binaries, which are stripped and have
//! no unwind tables. A panic still prints its message.

use std::ffi::c_int;

/// Stands in for libunwind's. Link-time optimisation then sees that the callback is never called, and
/// drops the ELF and DWARF readers behind it, which take over 100 kB.
#[unsafe(no_mangle)]
extern "C" fn _Unwind_Backtrace(_callback: *const (), _argument: *const ()) -> c_int {
    const END_OF_STACK: c_int = 5;
    END_OF_STACK
}
