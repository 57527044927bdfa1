//! A caller's own allocator.

use core::alloc::{GlobalAlloc, Layout};
use core::cell::Cell;
use core::ffi::c_void;
use core::ptr::{NonNull, null_mut};

type Allocate = unsafe extern "C" fn(*mut c_void, usize, usize) -> *mut c_void;
type Release = unsafe extern "C" fn(*mut c_void, *mut c_void, usize);

/// Counts every byte that the caller has lent. A heap counts neither its own ledger, nor the old
/// block that lives on while a growing one is copied.
pub(crate) struct Meter {
    pub(crate) held: Cell<usize>,
    pub(crate) peak: Cell<usize>,
}

pub(crate) struct Callbacks {
    allocate: Allocate,
    release: Release,
    user: *mut c_void,
    limit: usize,
    pub(crate) meter: NonNull<Meter>,
}

// SAFETY: see the parent module.
unsafe impl Send for Callbacks {}
// SAFETY: see the parent module.
unsafe impl Sync for Callbacks {}

impl Callbacks {
    /// `None` if there is no memory.
    ///
    /// # Safety
    ///
    /// The functions do as `perfcore_context_options` says.
    pub(crate) unsafe fn new(
        allocate: Allocate,
        release: Release,
        user: *mut c_void,
        limit: usize,
    ) -> Option<Self> {
        let size = Some(size_of::<Meter>()).filter(|&size| size <= limit)?;
        // SAFETY: the block is asked for with the layout of what is written to it.
        let meter = unsafe {
            let meter = NonNull::new(allocate(user, size, align_of::<Meter>()))?.cast();
            meter.write(Meter { held: Cell::new(size), peak: Cell::new(size) });
            meter
        };
        Some(Callbacks { allocate, release, user, limit, meter })
    }

    fn meter(&self) -> &Meter {
        // SAFETY: it is released only by `drop`.
        unsafe { self.meter.as_ref() }
    }
}

// SAFETY: see `Callbacks::new`.
unsafe impl GlobalAlloc for Callbacks {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Meter { held, peak } = self.meter();
        if layout.size() > self.limit - held.get() {
            return null_mut();
        }
        // SAFETY: see the impl.
        let block = unsafe { (self.allocate)(self.user, layout.size(), layout.align()) };
        if !block.is_null() {
            held.update(|held| held + layout.size());
            peak.update(|peak| peak.max(held.get()));
        }
        block.cast()
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.meter().held.update(|held| held - layout.size());
        // SAFETY: see the impl.
        unsafe { (self.release)(self.user, block.cast(), layout.size()) }
    }
}

impl Drop for Callbacks {
    fn drop(&mut self) {
        // SAFETY: the block came from `allocate` with this size.
        unsafe { (self.release)(self.user, self.meter.as_ptr().cast(), size_of::<Meter>()) }
    }
}
