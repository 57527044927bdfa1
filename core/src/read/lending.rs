//! Lets large samples wait for their turn in the blocks that they were read into.
//!
//! A copy of a stack is thousands of bytes, of which few are ever looked at. The queue gets a
//! stand-in with no body, and the sample is put back in its place on the way to the sink.

use core::cell::Cell;
use core::ops::Range;

use super::{Entry, Sink};
use crate::collections::Vec;
use crate::format::{Metadata, Record, RecordKind};
use crate::{Fault, Heap, Result};

/// A smaller sample is copied as quickly, and should not keep a whole block.
const LEAST_SIZE: usize = 2048;

/// The block that is being cut into records, and how many of them it has lent.
#[derive(Debug, Default)]
pub(super) struct Loans {
    addresses: Range<usize>,
    pub count: usize,
    /// The bytes of the earlier blocks that are kept.
    pub kept_bytes: usize,
}

#[inline(always)]
fn is_worth_lending(record: &Record<'_>) -> bool {
    record.body.len() >= LEAST_SIZE && record.kind == RecordKind::SAMPLE
}

impl Loans {
    /// Whether a record can stay where it is. If so, [`count`](Self::count) must count it.
    #[inline(always)]
    pub fn can_lend(&self, record: &Record<'_>) -> bool {
        is_worth_lending(record) && self.addresses.contains(&record.body.as_ptr().addr())
    }
}

#[derive(Debug)]
struct Block {
    /// Where it starts in the file.
    offset: u64,
    bytes: Vec<u8>,
    lent: usize,
    returned: Cell<usize>,
}

/// The blocks of one file that samples wait in, in order.
#[derive(Debug)]
pub(super) struct Blocks {
    kept: Vec<Block>,
    spare: Vec<Vec<u8>>,
}

impl Blocks {
    pub fn new(heap: &Heap) -> Self {
        Blocks { kept: Vec::new(heap), spare: Vec::new(heap) }
    }

    /// Takes over `buffer`, which was read at `offset`, and starts to lend from it.
    pub fn open(&mut self, offset: u64, buffer: &mut Vec<u8>, loans: &mut Loans) -> Result<()> {
        let Range { start, end } = buffer.as_ptr_range();
        (loans.addresses, loans.count) = (start.addr()..end.addr(), 0);
        self.kept.push(Block { offset, bytes: buffer.take(), lent: 0, returned: Cell::new(0) })
    }

    /// The block that was opened last.
    pub fn last(&self) -> &[u8] {
        self.kept.last().map_or(&[], |block| &block.bytes)
    }

    /// Ends the cutting of that block, and gives `buffer` one of its size that no sample waits in.
    pub fn close(&mut self, buffer: &mut Vec<u8>, loans: &mut Loans) -> Result<()> {
        let size = self.last().len();
        self.kept.last_mut().into_iter().for_each(|block| block.lent = loans.count);
        self.spare.reserve(self.kept.len())?;
        self.kept.retain(|block| {
            block.lent != block.returned.get() || self.spare.push(block.bytes.take()).is_err()
        });
        *loans = Loans { kept_bytes: size * self.kept.len(), ..Loans::default() };
        *buffer = self.spare.pop().map_or_else(|| Vec::filled(buffer.heap(), size, 0), Ok)?;
        Ok(())
    }

    /// A sink that gives `next` the samples in place of their stand-ins.
    pub fn restoring<'a>(&'a self, next: &'a mut dyn Sink) -> impl Sink + 'a {
        Restorer { blocks: &self.kept, next }
    }
}

struct Restorer<'a> {
    blocks: &'a [Block],
    next: &'a mut dyn Sink,
}

impl Sink for Restorer<'_> {
    fn record(&mut self, metadata: &Metadata, entry: &Entry<'_>) -> Result<()> {
        if entry.record.body.is_empty()
            && entry.record.kind == RecordKind::SAMPLE
            && let before = self.blocks.partition_point(|block| block.offset <= entry.offset)
            && let Some(block) = self.blocks[..before].last()
            && let Ok(at) = usize::try_from(entry.offset - block.offset)
            && let Some(rest) = block.bytes.get(at..)
            && let Some(record) = Record::parse(rest, entry.record.endian).filter(is_worth_lending)
        {
            block.returned.set(block.returned.get() + 1);
            return self.next.record(metadata, &Entry { record, ..*entry });
        }
        self.next.record(metadata, entry)
    }

    fn describe(&mut self, metadata: &Metadata) -> Result<()> {
        self.next.describe(metadata)
    }

    fn fault(&mut self, fault: &Fault) -> Result<()> {
        self.next.fault(fault)
    }

    fn finish(&mut self, metadata: &Metadata) -> Result<()> {
        self.next.finish(metadata)
    }
}
