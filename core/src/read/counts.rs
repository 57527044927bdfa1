//! How many records of each type a recording has.

use crate::collections::Vec;
use crate::format::RecordKind;
use crate::{Heap, Result};

const COMMON_KINDS: usize = 96;

/// Counts of records by type, including those inside compressed blocks.
#[derive(Debug)]
pub struct RecordCounts {
    common: [u64; COMMON_KINDS],
    /// Sorted by type. The framer lets through only types below 65,536, which bounds it.
    rare: Vec<(RecordKind, u64)>,
}

impl RecordCounts {
    pub(super) fn new(heap: &Heap) -> Self {
        RecordCounts { common: [0; COMMON_KINDS], rare: Vec::new(heap) }
    }

    #[inline]
    pub(super) fn add(&mut self, kind: RecordKind) -> Result<()> {
        self.add_many(kind, 1)
    }

    /// Adds those of one of several files, without the samples that an earlier one had too.
    pub(super) fn add_file(&mut self, file: &RecordCounts, repeated: u64) -> Result<()> {
        file.iter().try_for_each(|(kind, count)| {
            let repeated = if kind == RecordKind::SAMPLE { repeated } else { 0 };
            self.add_many(kind, count.saturating_sub(repeated))
        })
    }

    #[inline]
    fn add_many(&mut self, kind: RecordKind, more: u64) -> Result<()> {
        match self.common.get_mut(kind.0 as usize) {
            Some(count) => *count += more,
            None => match self.rare.binary_search_by_key(&kind, |&(kind, _)| kind) {
                Ok(at) => self.rare[at].1 += more,
                Err(at) => self.rare.insert(at, (kind, more))?,
            },
        }
        Ok(())
    }

    /// Each type that was met, lowest first, with its count.
    pub fn iter(&self) -> impl Iterator<Item = (RecordKind, u64)> {
        let common = (0..).map(RecordKind).zip(self.common.iter().copied());
        common.filter(|&(_, count)| count != 0).chain(self.rare.iter().copied())
    }
}
