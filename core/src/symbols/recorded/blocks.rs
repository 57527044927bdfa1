//! Stores names that are already known, for a module that the file describes anew.

use super::embedded::{self, RANGES, SYMBOLS, USER_SYMBOLS};
use crate::collections::Vec;
use crate::format::Feature;
use crate::format::encoder::Encoder;
use crate::module::{Level, Module};
use crate::symbols::{SymbolId, Symbolizer};
use crate::{Endian, Heap, Result};

/// A block is small, so that writing takes little memory. One more name of any length still fits a record.
const BLOCK_SIZE: usize = 4096;

/// Turns the symbols of one module into records.
pub(crate) struct NameBlocks<'a> {
    module: &'a Module,
    path: &'a [u8],
    moved: u64,
    /// The kind and the shift of the block that is being filled.
    table: (u32, u64),
    block: Vec<u8>,
}

impl<'a> NameBlocks<'a> {
    /// `module` and `path` are what a reader will have, and its offsets are higher by `moved`.
    pub fn new(heap: &Heap, module: &'a Module, path: &'a [u8], moved: u64) -> Self {
        NameBlocks { module, path, moved, table: (SYMBOLS, 0), block: Vec::new(heap) }
    }

    pub fn add(&mut self, from: &Symbolizer, id: SymbolId, out: &mut Encoder<'_>) -> Result<()> {
        let shift = from.address(id).wrapping_sub(from.start(id));
        let table = match (self.module.level(), from.is_range(id)) {
            (Level::User, false) => (USER_SYMBOLS, shift),
            (Level::User, true) => (RANGES, shift),
            _ => (SYMBOLS, 0),
        };
        if table != self.table || self.block.len() >= BLOCK_SIZE {
            self.flush(out)?;
        }
        self.table = table;
        let is_first = self.block.is_empty();
        let mut block = Encoder::new(&mut self.block, Endian::Little);
        if is_first {
            block.c_string(self.path)?;
            block.u64(embedded::instance(self.module))?;
            block.words((table.0 != SYMBOLS).then_some(shift))?;
        }
        block.u64(from.start(id).wrapping_add(self.moved))?;
        block.u32(from.size(id) as u32)?;
        block.c_string(from.raw_name(id))
    }

    pub fn flush(&mut self, out: &mut Encoder<'_>) -> Result<()> {
        let mut framed = Vec::new(self.block.heap());
        embedded::add_block(&mut framed, self.table.0, &self.block)?;
        self.block.clear();
        out.pipe_feature(Feature::NAMES, &framed)
    }
}
