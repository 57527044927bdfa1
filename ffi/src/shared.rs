//! Handles. They are counted, so that they may be freed in any order, and inside a callback.

use core::cell::Cell;
use core::ops::Deref;
use core::ptr::NonNull;

use perfcore_core::collections::Box;
use perfcore_core::{Heap, Result};

/// The value comes first, so that its address is the node's.
#[repr(C)]
struct Node<T> {
    value: T,
    owners: Cell<usize>,
    /// The node itself.
    storage: Cell<Option<Box<Node<T>>>>,
}

/// Like `Rc`, which aborts on failure and lives in the global allocator.
pub(crate) struct Shared<T>(NonNull<Node<T>>);

impl<T> Shared<T> {
    pub(crate) fn new(heap: &Heap, value: T) -> Result<Self> {
        let node = Node { value, owners: Cell::new(1), storage: Cell::new(None) };
        let storage = Box::new(heap, node)?;
        let shared = Shared(NonNull::from(&*storage));
        shared.node().storage.set(Some(storage));
        Ok(shared)
    }

    /// Makes the caller an owner.
    pub(crate) fn into_handle(self) -> *mut T {
        core::mem::ManuallyDrop::new(self).0.as_ptr().cast()
    }

    /// One more owner.
    ///
    /// # Safety
    ///
    /// `handle` is null, or comes from [`Shared::into_handle`] and has not been freed.
    pub(crate) unsafe fn from_handle(handle: *const T) -> Option<Self> {
        let shared = Shared(NonNull::new(handle.cast_mut())?.cast::<Node<T>>());
        shared.node().owners.update(|owners| owners + 1);
        Some(shared)
    }

    /// # Safety
    ///
    /// As for [`Shared::from_handle`].
    pub(crate) unsafe fn free(handle: *mut T) {
        drop(NonNull::new(handle).map(|handle| Shared::<T>(handle.cast())));
    }

    fn node(&self) -> &Node<T> {
        // SAFETY: the node lives as long as it has an owner.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        self.node().owners.update(|owners| owners + 1);
        Shared(self.0)
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.node().value
    }
}

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        self.node().owners.update(|owners| owners - 1);
        if self.node().owners.get() == 0 {
            drop(self.node().storage.take());
        }
    }
}
