//! A growable array.

use core::fmt;
use core::ops::{Deref, DerefMut, Range};

use crate::heap::{HeapAllocator, spare};
use crate::{Error, Heap, Result};

/// Like the standard `Vec`, except that growing returns an error where that one aborts.
#[derive(Debug)]
pub struct Vec<T>(allocator_api2::vec::Vec<T, HeapAllocator>);

impl<T> Vec<T> {
    /// An empty array. Allocates nothing.
    pub fn new(heap: &Heap) -> Self {
        Vec(allocator_api2::vec::Vec::new_in(HeapAllocator(heap.clone())))
    }

    /// An empty array with room for exactly `capacity` items.
    pub fn with_capacity(heap: &Heap, capacity: usize) -> Result<Self> {
        let mut items = Self::new(heap);
        items.0.try_reserve_exact(capacity).map_err(|_| Error::OutOfMemory)?;
        Ok(items)
    }

    /// An array of what `items` yields.
    pub fn collect(heap: &Heap, items: impl IntoIterator<Item = T>) -> Result<Self> {
        let mut collected = Self::new(heap);
        collected.extend(items)?;
        Ok(collected)
    }

    /// The heap that holds the items.
    pub fn heap(&self) -> &Heap {
        &self.0.allocator().0
    }

    /// How many items fit without growing.
    pub fn capacity(&self) -> usize {
        self.0.capacity()
    }

    /// Makes room, so that adding `additional` items cannot fail.
    #[inline]
    pub fn reserve(&mut self, additional: usize) -> Result<()> {
        if self.0.capacity() - self.0.len() >= additional { Ok(()) } else { self.grow(additional) }
    }

    #[cold]
    fn grow(&mut self, additional: usize) -> Result<()> {
        let size = (self.0.len(), self.0.capacity(), self.heap().is_limited());
        grow_by(size, additional, &mut |step| self.0.try_reserve_exact(step).is_ok())
    }

    /// Adds an item at the end.
    #[inline]
    pub fn push(&mut self, item: T) -> Result<()> {
        self.reserve(1)?;
        spare::push_reserved(&mut self.0, item);
        Ok(())
    }

    /// Adds all the items at the end, or none.
    pub fn extend(&mut self, items: impl IntoIterator<Item = T>) -> Result<()> {
        let (mut items, len) = (items.into_iter(), self.len());
        self.reserve(items.size_hint().0)?;
        items.try_for_each(|item| self.push(item)).inspect_err(|_| self.truncate(len))
    }

    /// Adds an item before the one at `index`.
    pub fn insert(&mut self, index: usize, item: T) -> Result<()> {
        self.reserve(1)?;
        self.0.insert(index, item);
        Ok(())
    }

    /// Takes the last item.
    pub fn pop(&mut self) -> Option<T> {
        self.0.pop()
    }

    /// Drops the items in `range`, and closes the gap.
    pub fn remove_range(&mut self, range: Range<usize>) {
        self.0.drain(range);
    }

    /// Drops all but the first `len` items.
    pub fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
    }

    /// Drops all items, and keeps their room.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Moves the items out, and leaves an empty array.
    pub fn take(&mut self) -> Self {
        let empty = Self::new(self.heap());
        core::mem::replace(self, empty)
    }

    /// Drops the items that `keep` refuses.
    pub fn retain(&mut self, keep: impl FnMut(&mut T) -> bool) {
        self.0.retain_mut(keep);
    }

    /// Drops each item for which `same(item, previous)` holds.
    pub fn dedup_by(&mut self, same: impl FnMut(&mut T, &mut T) -> bool) {
        self.0.dedup_by(same);
    }
}

/// Chooses by how much an array grows. It is apart from the type of the items, since the binary
/// would otherwise have some eighty copies of it.
#[inline(never)]
fn grow_by(
    (len, capacity, is_limited): (usize, usize, bool),
    additional: usize,
    reserve: &mut dyn FnMut(usize) -> bool,
) -> Result<()> {
    let (least, doubling) = (additional.max(4), capacity.saturating_mul(2) - len);
    // An eighth still keeps growth linear. Under a limit it is the only step, since an array
    // that doubled where it could would make a larger limit leave less room for other things.
    let has_room = !is_limited && reserve(least.max(doubling)) || reserve(least.max(len / 8));
    has_room.then_some(()).ok_or(Error::OutOfMemory)
}

impl<T: Clone> Vec<T> {
    /// An array of `len` copies of `item`.
    pub fn filled(heap: &Heap, len: usize, item: T) -> Result<Self> {
        let mut items = Self::with_capacity(heap, len)?;
        items.resize(len, item)?;
        Ok(items)
    }

    /// Shortens the array to `len`, or lengthens it with copies of `item`.
    pub fn resize(&mut self, len: usize, item: T) -> Result<()> {
        self.reserve(len.saturating_sub(self.len()))?;
        self.0.resize(len, item);
        Ok(())
    }
}

impl<T: Copy> Vec<T> {
    /// A copy of a slice.
    pub fn from_slice(heap: &Heap, items: &[T]) -> Result<Self> {
        let mut copy = Self::with_capacity(heap, items.len())?;
        copy.extend_from_slice(items)?;
        Ok(copy)
    }

    /// Adds a copy of a slice at the end.
    #[inline]
    pub fn extend_from_slice(&mut self, items: &[T]) -> Result<()> {
        self.reserve(items.len())?;
        spare::append_reserved(&mut self.0, items);
        Ok(())
    }
}

impl Vec<u8> {
    /// Adds an unsigned LEB128 number, which protocol buffers call a varint.
    #[inline(never)]
    pub fn push_varint(&mut self, mut value: u64) -> Result<()> {
        while value >= 0x80 {
            self.push(value as u8 | 0x80)?;
            value >>= 7;
        }
        self.push(value as u8)
    }

    /// Adds some words in this machine's byte order, and then a copy of `bytes`, or nothing.
    #[inline(always)]
    pub(crate) fn append_after_words<const N: usize>(
        &mut self,
        words: [u64; N],
        bytes: &[u8],
    ) -> Result<()> {
        self.reserve(8 * N + bytes.len())?;
        spare::append_record(&mut self.0, words, bytes);
        Ok(())
    }
}

impl<T> Deref for Vec<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for Vec<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<T> AsRef<[T]> for Vec<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T> IntoIterator for Vec<T> {
    type Item = T;
    type IntoIter = allocator_api2::vec::IntoIter<T, HeapAllocator>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a Vec<T> {
    type Item = &'a T;
    type IntoIter = core::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// Fails only when the heap is full.
impl fmt::Write for Vec<u8> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.extend_from_slice(text.as_bytes()).map_err(|_| fmt::Error)
    }
}
