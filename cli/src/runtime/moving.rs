//! `realloc` for a block that must change its kind.

use std::alloc::{GlobalAlloc, Layout};

/// # Safety
///
/// As for [`GlobalAlloc::realloc`].
pub unsafe fn move_block(
    allocator: &impl GlobalAlloc,
    block: *mut u8,
    layout: Layout,
    size: usize,
) -> *mut u8 {
    // SAFETY: the caller promises that the block is this allocator's, and that `size` is valid.
    unsafe {
        let moved = allocator.alloc(Layout::from_size_align_unchecked(size, layout.align()));
        if !moved.is_null() {
            moved.copy_from_nonoverlapping(block, size.min(layout.size()));
            allocator.dealloc(block, layout);
        }
        moved
    }
}
