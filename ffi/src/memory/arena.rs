//! One fixed block, divided by TLSF, which takes constant time.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{NonNull, null_mut};

/// Blocks of up to 4 GiB, in size classes a sixteenth apart.
type Pool = rlsf::Tlsf<'static, u32, u16, 28, 16>;

/// The pool's own state lies at the start of the block.
pub(crate) struct Arena(NonNull<Pool>);

// SAFETY: see the parent module.
unsafe impl Send for Arena {}
// SAFETY: see the parent module.
unsafe impl Sync for Arena {}

impl Arena {
    /// `None` if the block is too small to hold anything.
    ///
    /// # Safety
    ///
    /// The block is used for nothing else while the arena lives.
    pub(crate) unsafe fn new(start: NonNull<u8>, size: usize) -> Option<Self> {
        let padding = start.align_offset(align_of::<Pool>());
        let left = size.checked_sub(padding + size_of::<Pool>())?;
        // SAFETY: the pool is aligned, and both it and the rest lie within the block.
        unsafe {
            let mut pool = start.add(padding).cast::<Pool>();
            pool.write(const { Pool::new() });
            let rest = NonNull::slice_from_raw_parts(pool.add(1).cast(), left);
            pool.as_mut().insert_free_block_ptr(rest).map(|_| Arena(pool))
        }
    }
}

// SAFETY: the pool is valid, no two calls overlap, and the callers' promises are passed on.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see the impl.
        unsafe { (*self.0.as_ptr()).allocate(layout) }.map_or(null_mut(), NonNull::as_ptr)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: see the impl.
        unsafe { (*self.0.as_ptr()).deallocate(NonNull::new_unchecked(block), layout.align()) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: see the impl.
        let moved = unsafe {
            let layout = Layout::from_size_align_unchecked(size, layout.align());
            (*self.0.as_ptr()).reallocate(NonNull::new_unchecked(block), layout)
        };
        moved.map_or(null_mut(), NonNull::as_ptr)
    }
}
