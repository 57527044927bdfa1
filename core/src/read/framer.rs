//! Cuts bytes that arrive in pieces of any length into records.

use crate::bytes::{Bytes, Endian};
use crate::collections::Vec;
use crate::format::{Record, RecordKind};
use crate::{FaultKind, Heap, Result};

/// No recorder uses a type this large, so such a header is really something else, such as text.
const FIRST_IMPOSSIBLE_KIND: u32 = 1 << 16;

/// What comes out of a stream of bytes.
#[derive(Clone, Copy)]
pub(super) enum Piece<'a> {
    Record(Record<'a>),
    /// Something that had to be dropped, and how much of it.
    Fault(FaultKind, u64),
}

/// Why no record could be cut from the start of some bytes.
enum NoRecord {
    /// At least this many bytes are needed to know more.
    Needs(usize),
    Invalid,
}

#[derive(Debug)]
pub(super) struct Framer {
    endian: Endian,
    /// From `held_start` on, bytes of earlier inputs that are not used up yet.
    held: Vec<u8>,
    held_start: usize,
    /// Where in the file the next unused byte is.
    offset: u64,
    /// The bytes of a hardware trace that are still to be skipped.
    to_skip: u64,
    /// Where a header was impossible, while the next record is being searched for.
    lost_at: Option<u64>,
    /// Whether a record that needs more bytes is impossible, since none will come.
    has_ended: bool,
}

impl Framer {
    pub fn new(heap: &Heap, endian: Endian, offset: u64) -> Self {
        Framer {
            endian,
            held: Vec::new(heap),
            held_start: 0,
            offset,
            to_skip: 0,
            lost_at: None,
            has_ended: false,
        }
    }

    /// Passes each piece that `input` completes to `emit`, with its offset. That returns how many bytes
    /// at the end of a record are really those of the next ones.
    #[inline]
    pub fn feed(
        &mut self,
        mut input: &[u8],
        mut emit: impl FnMut(Piece<'_>, u64) -> Result<usize>,
    ) -> Result<()> {
        loop {
            if self.held_start == self.held.len() && self.to_skip == 0 && self.lost_at.is_none() {
                // Nearly all records are whole samples, for which nothing below applies.
                while let Some(record) = Record::parse(input, self.endian)
                    && record.kind == RecordKind::SAMPLE
                {
                    let size = record.size() - emit(Piece::Record(record), self.offset)?;
                    self.offset += size as u64;
                    input = &input[size..];
                }
            }
            let is_resumed = self.held_start < self.held.len();
            let available = if is_resumed { &self.held[self.held_start..] } else { input };
            if available.is_empty() {
                return Ok(());
            }
            let used = if self.to_skip != 0 {
                let skipped = self.to_skip.min(available.len() as u64);
                self.to_skip -= skipped;
                skipped as usize
            } else {
                let found = match self.lost_at {
                    None => cut(available, self.endian),
                    Some(_) => cut_if_plausible(available, self.endian),
                };
                match found {
                    Ok(record) => {
                        if let Some(start) = self.lost_at.take() {
                            emit(Piece::Fault(FaultKind::NotARecord, self.offset - start), start)?;
                        }
                        let covered = emit(Piece::Record(record), self.offset)?;
                        self.to_skip = trailing_payload(&record);
                        record.size() - covered
                    }
                    Err(NoRecord::Needs(size)) if !self.has_ended => {
                        if input.is_empty() {
                            return Ok(());
                        }
                        self.hold(&mut input, size)?;
                        continue;
                    }
                    Err(_) => {
                        self.lost_at.get_or_insert(self.offset);
                        1
                    }
                }
            };
            self.offset += used as u64;
            if is_resumed { self.held_start += used } else { input = &input[used..] }
        }
    }

    /// Says that no more bytes will come. If nothing was cut off, or after damage, a length that
    /// runs past the end is false, and feeding nothing then finds the records that it covers.
    pub fn end(&mut self, is_whole: bool) {
        self.has_ended = is_whole || self.lost_at.is_some();
    }

    /// Moves bytes from `input` until `size` are held, or it is empty.
    #[cold]
    fn hold(&mut self, input: &mut &[u8], size: usize) -> Result<()> {
        let held = self.held.len() - self.held_start;
        // Only once half is used up, so that no byte is moved often.
        if self.held_start >= held {
            self.held.remove_range(0..core::mem::take(&mut self.held_start));
        }
        let (more, rest) = input.split_at((size - held).min(input.len()));
        *input = rest;
        self.held.extend_from_slice(more)
    }

    /// The end of the last whole record.
    pub fn offset(&self) -> u64 {
        self.lost_at.unwrap_or(self.offset)
    }

    /// What is wrong if the input ends here, and how many bytes that costs.
    pub fn leftover(&self) -> Option<(FaultKind, u64)> {
        let held = (self.held.len() - self.held_start) as u64;
        match self.lost_at {
            Some(start) => Some((FaultKind::NotARecord, self.offset - start + held)),
            None => (held != 0 || self.to_skip != 0).then_some((FaultKind::Truncated, held)),
        }
    }
}

/// After damage, a record is believed only if it and the next one look as the kernel makes them.
#[cold]
fn cut_if_plausible(bytes: &[u8], endian: Endian) -> core::result::Result<Record<'_>, NoRecord> {
    let plausible_size = |at: usize| {
        let header = bytes.get(at..).and_then(|bytes| Record::parse_header(bytes, endian));
        let (kind, _, size) = header.ok_or(NoRecord::Needs(at + Record::HEADER_SIZE))?;
        let is_plausible = match kind {
            RecordKind::FINISHED_ROUND => size == Record::HEADER_SIZE,
            _ => kind.is_kernel() && kind.name().is_some() && size > 8 && size.is_multiple_of(8),
        };
        if is_plausible { Ok(size) } else { Err(NoRecord::Invalid) }
    };
    plausible_size(plausible_size(0)?)?;
    cut(bytes, endian)
}

#[inline]
fn cut(bytes: &[u8], endian: Endian) -> core::result::Result<Record<'_>, NoRecord> {
    let header = Record::parse_header(bytes, endian);
    let (kind, misc, mut size) = header.ok_or(NoRecord::Needs(Record::HEADER_SIZE))?;
    if size < Record::HEADER_SIZE || kind.0 >= FIRST_IMPOSSIBLE_KIND {
        return Err(NoRecord::Invalid);
    }
    let body_of = |size| bytes.get(Record::HEADER_SIZE..size).ok_or(NoRecord::Needs(size));
    // perf puts tracing data after a short record that states its length. It is joined to that
    // record here, which is how simpleperf stores it.
    if kind == RecordKind::TRACING_DATA && size <= 16 {
        let len = Bytes::new(body_of(size)?, endian).u32().unwrap_or(0);
        size = size.saturating_add(len as usize);
    }
    Ok(Record { kind, misc, body: body_of(size)?, endian })
}

#[inline]
fn trailing_payload(record: &Record<'_>) -> u64 {
    if record.kind == RecordKind::AUXTRACE { record.bytes().u64().unwrap_or(0) } else { 0 }
}
