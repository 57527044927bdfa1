//! Where the core's memory comes from, and how much of it may be used.

mod account;
pub(crate) mod spare;

use core::alloc::{GlobalAlloc, Layout};
use core::fmt;
use core::ptr::NonNull;

use allocator_api2::alloc::{AllocError, Allocator};

use crate::Result;
use account::{Account, GlobalBackend};

/// A handle to an allocator, with a count of the bytes in use and a limit on them.
///
/// Clones share one count. When the limit is reached, calls return
/// [`Error::OutOfMemory`](crate::Error::OutOfMemory) and never abort.
#[derive(Clone, Default)]
pub struct Heap(Option<Account>);

impl Heap {
    /// The global allocator, with no limit and no count.
    pub const fn global() -> Self {
        Heap(None)
    }

    /// The global allocator, with at most `limit` bytes in use at once.
    pub fn with_limit(limit: usize) -> Result<Self> {
        Self::with_backend(GlobalBackend, limit)
    }

    /// Any allocator, such as an arena or a C caller's callbacks. The count itself is stored in
    /// memory from `backend`, so the global allocator is never touched.
    pub fn with_backend<B>(backend: B, limit: usize) -> Result<Self>
    where
        B: GlobalAlloc + Send + Sync + 'static,
    {
        Account::open(backend, limit).map(|account| Heap(Some(account)))
    }

    /// The bytes in use now. Zero for [`Heap::global`].
    pub fn used(&self) -> usize {
        self.0.as_ref().map_or(0, Account::used)
    }

    /// The most bytes that were ever in use at once. Zero for [`Heap::global`].
    pub fn peak(&self) -> usize {
        self.0.as_ref().map_or(0, Account::peak)
    }

    /// The most bytes that may be in use at once.
    pub fn limit(&self) -> usize {
        self.0.as_ref().map_or(usize::MAX, Account::limit)
    }

    /// Whether there is a limit.
    #[doc(hidden)]
    pub fn is_limited(&self) -> bool {
        self.limit() != usize::MAX
    }

    /// Whether less than a quarter of the limit is left. That quarter is for what nothing can do
    /// without, such as threads and mappings, so names and detail must then make room.
    #[doc(hidden)]
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.0.as_ref().is_some_and(|account| account.used() > account.limit() / 4 * 3)
    }

    /// The size at which a cache that only saves time starts afresh.
    #[doc(hidden)]
    pub fn cache_size(&self) -> usize {
        (self.limit() / 16).min(24 << 20)
    }

    /// Counts memory that is allocated elsewhere against the limit, until the result is dropped.
    pub fn charge(&self, bytes: usize) -> Result<Charge> {
        if let Some(account) = &self.0 {
            account.debit(bytes)?;
        }
        Ok(Charge { heap: self.clone(), bytes })
    }

    fn backend(&self) -> &dyn GlobalAlloc {
        self.0.as_ref().map_or(&GlobalBackend, Account::backend)
    }

    fn credit(&self, bytes: usize) {
        if let Some(account) = &self.0 {
            account.credit(bytes);
        }
    }

    /// Runs an allocation that adds `added` bytes and yields a block of `size` bytes.
    fn counted(
        &self,
        added: usize,
        size: usize,
        allocate: impl FnOnce(&dyn GlobalAlloc) -> *mut u8,
    ) -> core::result::Result<NonNull<[u8]>, AllocError> {
        if let Some(account) = &self.0 {
            account.debit(added).map_err(|_| AllocError)?;
        }
        let Some(block) = NonNull::new(allocate(self.backend())) else {
            self.credit(added);
            return Err(AllocError);
        };
        Ok(NonNull::slice_from_raw_parts(block, size))
    }
}

impl fmt::Debug for Heap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Heap").field("used", &self.used()).field("limit", &self.limit()).finish()
    }
}

/// Bytes counted against a heap's limit by [`Heap::charge`].
#[derive(Debug)]
pub struct Charge {
    heap: Heap,
    bytes: usize,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.heap.credit(self.bytes);
    }
}

/// A heap as containers see it. The wrapper keeps `allocator_api2` out of the public interface.
/// Its methods are never inlined, or each type of container would have a copy of them.
#[derive(Clone, Debug)]
pub struct HeapAllocator(pub(crate) Heap);

// SAFETY: blocks come from one backend, which every clone shares and keeps alive.
unsafe impl Allocator for HeapAllocator {
    #[inline(never)]
    fn allocate(&self, layout: Layout) -> core::result::Result<NonNull<[u8]>, AllocError> {
        if layout.size() == 0 {
            let aligned = NonNull::new(core::ptr::without_provenance_mut(layout.align()));
            return Ok(NonNull::slice_from_raw_parts(aligned.ok_or(AllocError)?, 0));
        }
        // SAFETY: the size is not zero.
        self.0.counted(layout.size(), layout.size(), |backend| unsafe { backend.alloc(layout) })
    }

    #[inline(never)]
    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        if layout.size() != 0 {
            // SAFETY: the caller promises that `allocate` gave this block for this layout.
            unsafe { self.0.backend().dealloc(block.as_ptr(), layout) };
            self.0.credit(layout.size());
        }
    }

    #[inline(never)]
    unsafe fn grow(
        &self,
        block: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> core::result::Result<NonNull<[u8]>, AllocError> {
        if old.size() == 0 {
            return self.allocate(new);
        }
        if old.align() != new.align() {
            return Err(AllocError);
        }
        self.0.counted(new.size() - old.size(), new.size(), |backend| {
            // SAFETY: the caller promises that the block is ours and that `new` is no smaller.
            unsafe { backend.realloc(block.as_ptr(), old, new.size()) }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;
    use crate::collections::Vec;

    #[test]
    fn a_refused_allocation_changes_nothing() {
        let heap = Heap::with_limit(1000).unwrap();
        let mut bytes = Vec::new(&heap);
        bytes.extend_from_slice(&[7u8; 600]).unwrap();
        assert_eq!(bytes.extend_from_slice(&[8; 600]), Err(Error::OutOfMemory));
        assert_eq!((bytes.len(), heap.used()), (600, 600));
        // Twice the room would pass the limit, but what was asked for fits.
        bytes.extend_from_slice(&[9; 300]).unwrap();
        drop(bytes);
        assert_eq!((heap.used(), heap.peak()), (0, 900));
    }

    #[test]
    fn a_charge_counts_until_it_is_dropped() {
        let heap = Heap::with_limit(100).unwrap();
        let charge = heap.charge(80).unwrap();
        assert_eq!(heap.charge(21).unwrap_err(), Error::OutOfMemory);
        drop(charge);
        assert_eq!(heap.used(), 0);
    }

    #[test]
    fn the_backend_gets_every_block_back() {
        use core::sync::atomic::{AtomicIsize, Ordering::Relaxed};
        static BLOCKS: AtomicIsize = AtomicIsize::new(0);
        struct Counting;
        // SAFETY: forwards to the global allocator.
        unsafe impl GlobalAlloc for Counting {
            unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
                BLOCKS.fetch_add(1, Relaxed);
                // SAFETY: the caller's promises are passed on.
                unsafe { GlobalBackend.alloc(layout) }
            }
            unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
                BLOCKS.fetch_sub(1, Relaxed);
                // SAFETY: the caller's promises are passed on.
                unsafe { GlobalBackend.dealloc(block, layout) }
            }
        }
        let heap = Heap::with_backend(Counting, usize::MAX).unwrap();
        let mut numbers = Vec::new(&heap);
        drop(heap);
        (0..1000).for_each(|number| numbers.push(number).unwrap());
        assert_eq!(BLOCKS.load(Relaxed), 2);
        drop(numbers);
        assert_eq!(BLOCKS.load(Relaxed), 0);
    }
}
