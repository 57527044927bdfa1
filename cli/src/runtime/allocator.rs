//! The global allocator, which puts large blocks on huge pages. The tables of a profile are read at
//! random, so page faults and misses of the TLB are much of what they cost.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr;

use super::is_memory_scarce;
use super::moving::move_block;

const HUGE_PAGE_SIZE: usize = 2 << 20;
const LEAST_PAGE_SIZE: usize = 4096;
const LEAST_MAPPED_SIZE: usize = 256 << 10;

/// musl's allocator maps and unmaps memory for every few blocks.
#[cfg(all(target_env = "musl", not(feature = "threads")))]
const SMALL: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;
#[cfg(all(target_env = "musl", feature = "threads"))]
const SMALL: super::thread_cache::ThreadCache<dlmalloc::GlobalDlmalloc> =
    super::thread_cache::ThreadCache(dlmalloc::GlobalDlmalloc);
#[cfg(not(target_env = "musl"))]
const SMALL: std::alloc::System = std::alloc::System;

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// The length of the mapping for a block that gets one of its own, so that freeing it frees its
/// memory. Linux starts a mapping of whole huge pages on one.
fn mapped_len(size: usize, align: usize) -> Option<usize> {
    let unit = if size >= HUGE_PAGE_SIZE / 2 { HUGE_PAGE_SIZE } else { LEAST_PAGE_SIZE };
    (size >= LEAST_MAPPED_SIZE && align <= LEAST_PAGE_SIZE).then(|| size.next_multiple_of(unit))
}

/// Takes the result of `mmap` or `mremap`.
fn advised(start: *mut libc::c_void, len: usize) -> *mut u8 {
    if start == libc::MAP_FAILED {
        return ptr::null_mut();
    }
    // A block's last huge page may be nearly unused.
    if len >= HUGE_PAGE_SIZE && !is_memory_scarce() {
        // SAFETY: the advice changes no contents, and a kernel that lacks it refuses it.
        unsafe { libc::madvise(start, len, libc::MADV_HUGEPAGE) };
    }
    start.cast()
}

// SAFETY: the layout alone tells whether a block is a mapping or a small one.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(len) = mapped_len(layout.size(), layout.align()) else {
            // SAFETY: the caller's promises are passed on.
            return unsafe { SMALL.alloc(layout) };
        };
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new mapping at no fixed address disturbs nothing.
        advised(unsafe { libc::mmap(ptr::null_mut(), len, access, kind, -1, 0) }, len)
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on, and a new mapping holds zeros.
        unsafe {
            match mapped_len(layout.size(), layout.align()) {
                Some(_) => self.alloc(layout),
                None => SMALL.alloc_zeroed(layout),
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller promises that `alloc` gave this block for this layout.
        unsafe {
            match mapped_len(layout.size(), layout.align()) {
                Some(len) => _ = libc::munmap(block.cast(), len),
                None => SMALL.dealloc(block, layout),
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as for `dealloc`, and the caller promises that `size` is valid for a layout.
        unsafe {
            match [layout.size(), size].map(|size| mapped_len(size, layout.align())) {
                [None, None] => SMALL.realloc(block, layout, size),
                [Some(old), Some(new)] => {
                    advised(libc::mremap(block.cast(), old, new, libc::MREMAP_MAYMOVE), new)
                }
                _ => move_block(self, block, layout, size),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_block_keeps_its_contents_as_it_grows_and_shrinks() {
        let mut numbers = Vec::new();
        (0..2_000_000u32).for_each(|number| numbers.push(number));
        for len in [2_000_000, 300_000, 1000] {
            numbers.truncate(len as usize);
            numbers.shrink_to_fit();
            assert!(numbers.iter().copied().eq(0..len));
        }
        assert!(vec![0u64; 1 << 18].iter().all(|&word| word == 0));
        assert!(numbers.try_reserve(isize::MAX as usize / 4 - 1000).is_err());
    }
}
