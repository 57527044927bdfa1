//! One value on the heap.

use core::ops::{Deref, DerefMut};

use crate::heap::HeapAllocator;
use crate::{Error, Heap, Result};

/// Like the standard `Box`, except that making one returns an error where that one aborts.
#[derive(Debug)]
pub struct Box<T>(allocator_api2::boxed::Box<T, HeapAllocator>);

impl<T> Box<T> {
    /// Moves `value` to the heap.
    pub fn new(heap: &Heap, value: T) -> Result<Self> {
        allocator_api2::boxed::Box::try_new_in(value, HeapAllocator(heap.clone()))
            .map(Box)
            .map_err(|_| Error::OutOfMemory)
    }

    /// Moves the value out.
    pub fn into_inner(self) -> T {
        allocator_api2::boxed::Box::into_inner(self.0)
    }
}

impl<T> Deref for Box<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Box<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
