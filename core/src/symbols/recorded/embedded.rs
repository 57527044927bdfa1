//! The section in which perfcore's recordings carry the names that only their own machine has.
//!
//! ```text
//! section = version:u32 block*
//! block   = kind:u32 length:u32 contents      unknown kinds are skipped
//! kind 1  = name:string start:u64 symbol*     the kernel, with start 0, or a module
//! symbol  = offset:u64 size:u32 name:string   the offset counts from the start
//! kind 2  = the image of the vDSO
//! ```
//!
//! Numbers are little-endian, whatever the recording's order is, and a zero ends each string.

use super::Recorded;
use crate::bytes::Bytes;
use crate::format::Feature;
use crate::{Endian, Result};

/// The number of the section. perf counts up from 1, simpleperf from 128 and hiperf from 192.
///
/// Linux perf fails on a feature that it does not know, so the section is stored under its number only
/// in files of version 0.1.0. Now it follows the text of `VERSION`, or in a pipe is cut into records.
pub const EMBEDDED_NAMES_FEATURE: Feature = Feature(240);

pub(super) const VERSION: u32 = 1;
pub(super) const SYMBOLS: u32 = 1;
pub(super) const VDSO: u32 = 2;

impl Recorded {
    /// Reads the whole blocks from `from` on. In a pipe, the section arrives in pieces.
    pub(super) fn read_embedded(&mut self, section: &[u8], from: usize) -> Result<usize> {
        if !section.starts_with(&VERSION.to_le_bytes()) {
            return Ok(0);
        }
        let mut used = from.max(size_of_val(&VERSION));
        let mut bytes = Bytes::new(&section[used..], Endian::Little);
        while let Some(kind) = bytes.u32()
            && let Some(mut block) = bytes.u32().and_then(|len| bytes.split(len))
        {
            if kind == VDSO && self.vdso.is_empty() {
                self.vdso.extend_from_slice(block.rest())?;
            } else if let (SYMBOLS, Some(name), Some(start)) = (kind, block.c_string(), block.u64())
            {
                let (_, table) = self.list(name, start, 0, Some(0))?;
                while let (Some(offset), Some(size), Some(name)) =
                    (block.u64(), block.u32(), block.c_string())
                {
                    table.add_sized(offset, size.into(), name)?;
                }
            }
            used = section.len() - bytes.rest().len();
        }
        Ok(used)
    }
}
