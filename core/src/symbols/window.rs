//! A part of a source.

use crate::collections::Vec;
use crate::{Heap, Result, Source};

/// A range of another source, such as a member of an archive.
pub struct Window<'a> {
    whole: &'a dyn Source,
    pub(super) start: u64,
    len: u64,
}

impl<'a> Window<'a> {
    /// As many of the `len` bytes from `start` on as `whole` has.
    pub fn new(whole: &'a dyn Source, start: u64, len: u64) -> Self {
        Window { whole, start, len: len.min(whole.size().saturating_sub(start)) }
    }
}

impl Source for Window<'_> {
    fn size(&self) -> u64 {
        self.len
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let len = self.len.saturating_sub(offset).min(buffer.len() as u64) as usize;
        self.whole.read_at(self.start.saturating_add(offset), &mut buffer[..len])
    }
}

/// A window that is read in many small pieces, and so from a copy if it is small itself.
pub(super) struct Buffered<'a>(Window<'a>, Option<Vec<u8>>);

impl<'a> Buffered<'a> {
    pub fn new(heap: &Heap, whole: &'a dyn Source, start: u64, len: u64) -> Self {
        let window = Window::new(whole, start, len);
        let is_small = window.len <= heap.cache_size() as u64 / 32;
        let copy = is_small.then(|| whole.read_vec(heap, start, window.len, "").ok());
        Buffered(window, copy.flatten())
    }
}

impl Source for Buffered<'_> {
    fn size(&self) -> u64 {
        self.0.len
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        match &self.1 {
            Some(copy) => copy.read_at(offset, buffer),
            None => self.0.read_at(offset, buffer),
        }
    }
}
