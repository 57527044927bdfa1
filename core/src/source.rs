//! Bytes that can be read at any offset.

use crate::collections::Vec;
use crate::{Error, Heap, Result};

/// A file, or anything like one. The core reads the pieces that it needs and maps nothing, so a
/// file that shrinks meanwhile only seems truncated.
pub trait Source {
    /// The length in bytes.
    fn size(&self) -> u64;

    /// Fills `buffer` from `offset` on, and returns how much was filled. That is less than the
    /// whole buffer only at the end of the source.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize>;
}

impl dyn Source + '_ {
    /// Fills all of `buffer`, or says that `what` is truncated.
    #[doc(hidden)]
    pub fn read_exact(&self, offset: u64, buffer: &mut [u8], what: &'static str) -> Result<()> {
        let filled = self.read_at(offset, buffer)?;
        if filled == buffer.len() { Ok(()) } else { Err(Error::Truncated(what)) }
    }

    /// Copies a range to the heap. The range is checked first, so it may come from the file.
    #[doc(hidden)]
    pub fn read_vec(
        &self,
        heap: &Heap,
        offset: u64,
        len: u64,
        what: &'static str,
    ) -> Result<Vec<u8>> {
        if offset.checked_add(len).is_none_or(|end| end > self.size()) {
            return Err(Error::Truncated(what));
        }
        let len = usize::try_from(len).map_err(|_| Error::OutOfMemory)?;
        let mut bytes = Vec::filled(heap, len, 0)?;
        self.read_exact(offset, &mut bytes, what)?;
        Ok(bytes)
    }
}

impl Source for &[u8] {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let rest = usize::try_from(offset).ok().and_then(|at| self.get(at..)).unwrap_or_default();
        let len = rest.len().min(buffer.len());
        buffer[..len].copy_from_slice(&rest[..len]);
        Ok(len)
    }
}

impl Source for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        (&self[..]).read_at(offset, buffer)
    }
}
