//! Handles. They are counted, so that they may be freed in any order, and inside a callback.

use core::cell::Cell;
use core::ops::Deref;
use core::ptr::NonNull;

use perfcore_core::collections::Box;
use perfcore_core::{Heap, Result};

use crate::context::perfcore_context;
use crate::status::{Outcome, PERFCORE_INVALID_ARGUMENT, perfcore_status};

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

/// What a handle points to.
pub(crate) trait Object {
    fn context(&self) -> &perfcore_context;
}

/// Runs a call on a handle, and leaves the message of a failure in its context.
///
/// # Safety
///
/// As for [`Shared::from_handle`].
pub(crate) unsafe fn call<T: Object>(
    handle: *const T,
    body: impl FnOnce(&Shared<T>) -> Outcome,
) -> perfcore_status {
    // SAFETY: the caller's promise is passed on.
    match unsafe { Shared::from_handle(handle) } {
        Some(object) => object.context().run(|| body(&object)),
        None => PERFCORE_INVALID_ARGUMENT,
    }
}

/// Defines the body of an exported function as a [`call`]. Its arguments are valid by the rules at
/// the top of the header, which is the reason for every unsafe operation in it.
macro_rules! checked {
    ($handle:ident, $body:expr) => {{
        // SAFETY: see the macro.
        unsafe { $crate::shared::call($handle, |$handle| $body) }
    }};
}
pub(crate) use checked;
