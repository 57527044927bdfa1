//! What a Rust library needs where there is no standard library.

use core::alloc::{GlobalAlloc, Layout};

#[cfg(any(feature = "dwarf", feature = "cpp-demangle"))]
compile_error!("`dwarf` and `cpp-demangle` allocate outside a context, and so need `linux`");

unsafe extern "C" {
    safe fn abort() -> !;
}

/// Only a bug gets here.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    abort()
}

/// The precompiled `core` of a target that can unwind refers to this, though nothing unwinds.
/// cbindgen:ignore
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() -> ! {
    abort()
}

/// All memory comes from a context.
struct NoMemory;

// SAFETY: it hands out no block.
unsafe impl GlobalAlloc for NoMemory {
    unsafe fn alloc(&self, _: Layout) -> *mut u8 {
        core::ptr::null_mut()
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[global_allocator]
static ALLOCATOR: NoMemory = NoMemory;
