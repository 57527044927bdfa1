//! A reader for `gimli` that shares ownership of its section, which stays on our heap.

use alloc::borrow::Cow;
use alloc::string::String;
use alloc::sync::Arc;

use gimli::{Error, ReaderOffsetId, Result, RunTimeEndian};

use crate::Endian;
use crate::collections::Vec;

/// How much deeper than its maker a reader may be used. That is room for about 150 nested inlined
/// functions.
const STACK_LIMIT: usize = if cfg!(debug_assertions) { 768 << 10 } else { 96 << 10 };

#[derive(Debug)]
pub(super) struct SharedSection {
    section: Arc<Vec<u8>>,
    start: usize,
    end: usize,
    endian: RunTimeEndian,
    /// Where the stack was when this reader was made. `addr2line` recurses without a bound for
    /// nested inlined functions, and its reader is the only place from which that can be stopped.
    stack: usize,
}

#[inline(always)]
fn stack_position() -> usize {
    let local = 0u8;
    (&raw const local).addr()
}

impl Clone for SharedSection {
    #[inline]
    fn clone(&self) -> Self {
        SharedSection { section: self.section.clone(), stack: stack_position(), ..*self }
    }
}

impl SharedSection {
    pub fn new(section: Vec<u8>, endian: Endian) -> Self {
        let endian = match endian {
            Endian::Little => RunTimeEndian::Little,
            Endian::Big => RunTimeEndian::Big,
        };
        SharedSection {
            start: 0,
            end: section.len(),
            section: Arc::new(section),
            endian,
            stack: stack_position(),
        }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.section[self.start..self.end]
    }

    /// The position `len` bytes further on.
    #[inline]
    fn after(&self, len: usize) -> Result<usize> {
        if len <= self.end - self.start { Ok(self.start + len) } else { Err(self.ended()) }
    }

    #[cold]
    fn ended(&self) -> Error {
        Error::UnexpectedEof(gimli::Reader::offset_id(self))
    }
}

impl gimli::Reader for SharedSection {
    type Endian = RunTimeEndian;
    type Offset = usize;

    #[inline]
    fn endian(&self) -> RunTimeEndian {
        self.endian
    }

    #[inline]
    fn len(&self) -> usize {
        self.end - self.start
    }

    fn empty(&mut self) {
        self.start = self.end;
    }

    fn truncate(&mut self, len: usize) -> Result<()> {
        self.after(len).map(|end| self.end = end)
    }

    #[inline]
    fn offset_from(&self, base: &Self) -> usize {
        self.start.wrapping_sub(base.start)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.bytes().as_ptr() as u64)
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        let offset = usize::try_from(id.0.checked_sub(self.offset_id().0)?).ok()?;
        (offset <= self.len()).then_some(offset)
    }

    fn find(&self, wanted: u8) -> Result<usize> {
        self.bytes().iter().position(|&byte| byte == wanted).ok_or_else(|| self.ended())
    }

    #[inline]
    fn skip(&mut self, len: usize) -> Result<()> {
        self.after(len).map(|start| self.start = start)
    }

    fn split(&mut self, len: usize) -> Result<Self> {
        let first = SharedSection { end: self.after(len)?, ..self.clone() };
        self.start = first.end;
        Ok(first)
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        Ok(self.bytes().into())
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        str::from_utf8(self.bytes()).map(Cow::from).map_err(|_| Error::BadUtf8)
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Ok(String::from_utf8_lossy(self.bytes()))
    }

    #[inline]
    fn read_slice(&mut self, buffer: &mut [u8]) -> Result<()> {
        if self.stack.abs_diff(stack_position()) > STACK_LIMIT {
            return Err(self.ended());
        }
        let end = self.after(buffer.len())?;
        buffer.copy_from_slice(&self.section[self.start..end]);
        self.start = end;
        Ok(())
    }
}
