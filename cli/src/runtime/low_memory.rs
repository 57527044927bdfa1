//! Whether memory matters more than time, as on a small board.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use perfcore_linux::memory::Memory;

/// With this much, the few megabytes that speed costs are not missed.
const AMPLE_BYTES: u64 = 768 << 20;

static IS_SCARCE: AtomicBool = AtomicBool::new(false);

/// Looks at the machine's memory, and at the limits of the process and of its container.
pub fn assess_memory() {
    IS_SCARCE.store(Memory::now().total < AMPLE_BYTES, Relaxed);
}

pub fn declare_memory_scarce() {
    IS_SCARCE.store(true, Relaxed);
}

pub fn is_memory_scarce() -> bool {
    IS_SCARCE.load(Relaxed)
}
