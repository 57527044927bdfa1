//! Unwinds the calling process.

use core::ffi::c_void;
use core::ptr::null_mut;

use perfcore_linux::local::Local;

use crate::context::{checked, perfcore_context};
use crate::raw::{self, Extensible};
use crate::shared::Shared;
use crate::status::perfcore_status;

/// How much an unwinder remembers.
#[repr(C)]
pub struct perfcore_local_options {
    /// `sizeof` this struct.
    pub size: usize,
    /// The bytes for rules, at 16 for each address, or 0 for 512 KiB or a sixteenth of the context's
    /// limit. An address that finds no room only takes longer.
    pub cache_size: usize,
}

// SAFETY: every field is one word, and may be zero.
unsafe impl Extensible for perfcore_local_options {}

/// An unwinder of the calling process, which all its threads share.
pub struct perfcore_local(#[expect(dead_code, reason = "assembly reads it")] Unwinder);

/// The handle is also the address of `local`.
#[repr(C)]
struct Unwinder {
    local: Local,
    context: Shared<perfcore_context>,
}

const _: () = assert!(size_of::<perfcore_local>() == size_of::<Unwinder>());

/// Linux only. Makes an unwinder, on x86-64, arm64 or 32-bit ARM. `options` may be null.
///
/// It needs no `perf_event_open`, and no call after `dlopen`, `dlclose`, `fork` or a new thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_local_new(
    context: *mut perfcore_context,
    options: *const perfcore_local_options,
    local: *mut *mut perfcore_local,
) -> perfcore_status {
    // SAFETY: the header's rules.
    let handle = unsafe { raw::output(local, null_mut(), "local") };
    checked!(context, {
        let (handle, options) = (handle?, raw::options(options)?);
        let local = Local::new(&context.heap, Some(options.cache_size).filter(|&size| size != 0))?;
        let new = perfcore_local(Unwinder { local, context: context.clone() });
        *handle = Shared::new(&context.heap, new)?.into_handle();
        Ok(())
    })
}

/// A call would be a frame of its own, and would hide the caller's registers.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "arm"))]
macro_rules! jump_to_backtrace {
    ($instruction:literal) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            $instruction,
            ".cfi_endproc",
            sym perfcore_linux::local::backtrace,
        )
    };
}
#[cfg(target_arch = "x86_64")]
macro_rules! enter {
    () => {
        jump_to_backtrace!("jmp {}")
    };
}
#[cfg(any(target_arch = "aarch64", target_arch = "arm"))]
macro_rules! enter {
    () => {
        jump_to_backtrace!("b {}")
    };
}
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "arm")))]
macro_rules! enter {
    () => {
        0
    };
}

/// Linux only. Fills `addresses` with the calling thread's stack, innermost first, and returns the depth.
///
/// With a handler's `ucontext_t`, the first address is the interrupted instruction. With null, it is
/// where this call returns to. The rest are return addresses.
///
/// Any thread may call it at any time, also in a signal handler or inside `malloc`. It takes no lock,
/// allocates nothing, keeps `errno`, and needs less than 4 KiB of stack. A corrupt stack only ends early.
/// cbindgen:prefix=PERFCORE_BOUND_AT_LOAD
#[unsafe(no_mangle)]
#[cfg_attr(
    any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "arm"),
    unsafe(naked)
)]
#[allow(unused_variables, reason = "assembly passes them on")]
pub unsafe extern "C" fn perfcore_local_backtrace(
    local: *const perfcore_local,
    ucontext: *const c_void,
    addresses: *mut u64,
    capacity: usize,
) -> usize {
    enter!()
}

/// Linux only. Frees an unwinder, once no thread or handler can be using it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_local_free(local: *mut perfcore_local) {
    // SAFETY: the header's rules.
    unsafe { Shared::free(local) }
}
