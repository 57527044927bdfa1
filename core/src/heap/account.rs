//! The shared, reference-counted state behind a heap handle.
//!
//! `Arc` cannot serve: it aborts on failure, and lives in the global allocator.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering};

use crate::{Error, Result};

/// The start of a [`Block`], which is the same for every backend.
struct Ledger {
    handles: AtomicUsize,
    used: AtomicUsize,
    peak: AtomicUsize,
    limit: usize,
    backend: *const dyn GlobalAlloc,
    close: unsafe fn(NonNull<Ledger>),
}

#[repr(C)]
struct Block<B> {
    ledger: Ledger,
    backend: B,
}

/// A thin pointer to a ledger, since every container holds one.
pub(super) struct Account(NonNull<Ledger>);

// SAFETY: the ledger changes only through atomics, and `open` demands a `Send + Sync` backend.
unsafe impl Send for Account {}
// SAFETY: as for `Send`.
unsafe impl Sync for Account {}

impl Account {
    pub(super) fn open<B>(backend: B, limit: usize) -> Result<Self>
    where
        B: GlobalAlloc + Send + Sync + 'static,
    {
        // SAFETY: a block holds a ledger, so its size is not zero.
        let memory = unsafe { backend.alloc(Layout::new::<Block<B>>()) };
        let block = NonNull::new(memory).ok_or(Error::OutOfMemory)?.cast::<Block<B>>();
        let ledger = Ledger {
            handles: AtomicUsize::new(1),
            used: AtomicUsize::new(0),
            peak: AtomicUsize::new(0),
            limit,
            // SAFETY: only the address of a field inside the allocation is taken.
            backend: unsafe { &raw const (*block.as_ptr()).backend },
            close: close::<B>,
        };
        // SAFETY: the memory has the layout of a block, and nothing else refers to it.
        unsafe { block.write(Block { ledger, backend }) };
        Ok(Account(block.cast()))
    }

    fn ledger(&self) -> &Ledger {
        // SAFETY: the block lives as long as any handle does.
        unsafe { self.0.as_ref() }
    }

    pub(super) fn backend(&self) -> &dyn GlobalAlloc {
        // SAFETY: the backend is in the block, which lives as long as any handle does.
        unsafe { &*self.ledger().backend }
    }

    pub(super) fn used(&self) -> usize {
        self.ledger().used.load(Ordering::Relaxed)
    }

    pub(super) fn peak(&self) -> usize {
        self.ledger().peak.load(Ordering::Relaxed)
    }

    pub(super) fn limit(&self) -> usize {
        self.ledger().limit
    }

    pub(super) fn debit(&self, bytes: usize) -> Result<()> {
        let ledger = self.ledger();
        let within_limit = |used: usize| used.checked_add(bytes).filter(|&sum| sum <= ledger.limit);
        let before = ledger.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, within_limit);
        ledger.peak.fetch_max(before.map_err(|_| Error::OutOfMemory)? + bytes, Ordering::Relaxed);
        Ok(())
    }

    pub(super) fn credit(&self, bytes: usize) {
        self.ledger().used.fetch_sub(bytes, Ordering::Relaxed);
    }
}

impl Clone for Account {
    fn clone(&self) -> Self {
        self.ledger().handles.fetch_add(1, Ordering::Relaxed);
        Account(self.0)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        if self.ledger().handles.fetch_sub(1, Ordering::AcqRel) == 1 {
            // SAFETY: this was the last handle, and `close` was chosen for this block's type.
            unsafe { (self.ledger().close)(self.0) }
        }
    }
}

/// # Safety
///
/// `ledger` starts a `Block<B>` that is never used again.
unsafe fn close<B: GlobalAlloc>(ledger: NonNull<Ledger>) {
    // SAFETY: the backend is moved out before it frees the memory that held it.
    unsafe {
        let Block { backend, .. } = ledger.cast::<Block<B>>().read();
        backend.dealloc(ledger.as_ptr().cast(), Layout::new::<Block<B>>());
    }
}

/// The program's global allocator.
pub(super) struct GlobalBackend;

// SAFETY: every method passes its caller's promises on to the global allocator.
unsafe impl GlobalAlloc for GlobalBackend {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see the impl.
        unsafe { alloc::alloc::alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: see the impl.
        unsafe { alloc::alloc::dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: see the impl.
        unsafe { alloc::alloc::realloc(block, layout, size) }
    }
}
