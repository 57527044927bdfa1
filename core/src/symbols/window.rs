//! A part of a source.

use crate::{Result, Source};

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
