//! Keeps a few freed blocks for each thread. dlmalloc has one lock, and demangling allocates so often
//! that threads would otherwise spend their time on it.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ptr;

use super::moving::move_block;

const LEAST_SIZE: usize = 16;
/// Each has blocks of twice the size of the one before.
const CLASSES: usize = 8;
/// A thread that ends takes its blocks with it, which is at most 32 KiB.
const MOST_KEPT: usize = 8;
const ALIGN: usize = align_of::<usize>();

thread_local! {
    /// For each class, how many blocks there are and the first. A block starts with the next.
    static FREE: [Cell<(usize, *mut u8)>; CLASSES] =
        const { [const { Cell::new((0, ptr::null_mut())) }; CLASSES] };
}

pub struct ThreadCache<A>(pub A);

/// The class of a block that has one, and the layout of all blocks in it.
#[inline(always)]
fn class_of(layout: Layout) -> Option<(usize, Layout)> {
    let class = ((layout.size().max(LEAST_SIZE) - 1).ilog2() + 1 - LEAST_SIZE.ilog2()) as usize;
    let class = Some(class).filter(|&class| class < CLASSES && layout.align() <= ALIGN)?;
    Some((class, Layout::from_size_align(LEAST_SIZE << class, ALIGN).ok()?))
}

// SAFETY: the layout alone tells a block's class, and all blocks of a class come from the inner
// allocator with one layout. A kept block is in one thread's list, and in no other use.
unsafe impl<A: GlobalAlloc> GlobalAlloc for ThreadCache<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on, and a kept block starts with a pointer.
        unsafe {
            let Some((class, whole)) = class_of(layout) else { return self.0.alloc(layout) };
            FREE.with(|free| match free[class].get() {
                (0, _) => self.0.alloc(whole),
                (count, block) => {
                    free[class].set((count - 1, block.cast::<*mut u8>().read()));
                    block
                }
            })
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives the block up, and one of any class has room for a pointer.
        unsafe {
            let Some((class, whole)) = class_of(layout) else {
                return self.0.dealloc(block, layout);
            };
            FREE.with(|free| match free[class].get() {
                (MOST_KEPT, _) => self.0.dealloc(block, whole),
                (count, next) => {
                    block.cast::<*mut u8>().write(next);
                    free[class].set((count + 1, block));
                }
            })
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as for `dealloc`, and the caller promises that `size` is valid for a layout.
        unsafe {
            let new = Layout::from_size_align_unchecked(size, layout.align());
            match (class_of(layout), class_of(new)) {
                (None, None) => self.0.realloc(block, layout, size),
                (old, new) if old == new => block,
                _ => move_block(self, block, layout, size),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_apart_and_keep_their_contents() {
        let (allocator, mut random) =
            (ThreadCache(std::alloc::System), fastrand::Rng::with_seed(3));
        let mut blocks: Vec<(*mut u8, Layout, u8)> = Vec::new();
        for _ in 0..20_000 {
            let (size, mark) = (1 + (random.usize(..6000) >> random.u8(..10)), random.u8(..));
            // SAFETY: each block is used within its size, and is given back once with its layout.
            unsafe {
                let (block, align) = if blocks.len() > random.usize(..200) {
                    let (block, layout, old) = blocks.swap_remove(random.usize(..blocks.len()));
                    let holds =
                        |block, len| std::slice::from_raw_parts(block, len) == vec![old; len];
                    assert!(holds(block, layout.size()));
                    if random.bool() {
                        allocator.dealloc(block, layout);
                        continue;
                    }
                    let moved = allocator.realloc(block, layout, size);
                    assert!(holds(moved, size.min(layout.size())));
                    (moved, layout.align())
                } else {
                    let align = 1 << random.u8(..7);
                    (allocator.alloc(Layout::from_size_align(size, align).unwrap()), align)
                };
                assert_eq!(block.addr() % align, 0);
                block.write_bytes(mark, size);
                blocks.push((block, Layout::from_size_align(size, align).unwrap(), mark));
            }
        }
    }
}
