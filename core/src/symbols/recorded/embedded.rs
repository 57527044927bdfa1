//! The blocks in which perfcore's recordings carry the names of what was hit. Each is a record among
//! the samples, or part of a section at the end.
//!
//! ```text
//! section = version:u32 block*
//! block   = kind:u32 length:u32 contents                    unknown kinds are skipped
//! kind 1  = name:string start:u64 symbol*                   the kernel, with start 0, or a module
//! kind 2  = the image of the vDSO
//! kind 3  = path:string instance:u64 shift:u64 symbol*      user code; offset + shift is its address
//! kind 4  = path:string instance:u64 offset:u64 bytes       a piece of an excerpt of a jitdump
//! kind 5  = as kind 3                                       the functions of stripped code
//! symbol  = offset:u64 size:u32 name:string                 the offset is that of a frame
//! ```
//!
//! Numbers are little-endian, whatever the recording's order is, and a zero ends each string.

use super::{FileKey, FileSymbols, Recorded};
use crate::bytes::Bytes;
use crate::collections::{Vec, next_index};
use crate::format::Feature;
use crate::module::{Module, ModuleKind, folded};
use crate::symbols::table::SymbolIndex;
use crate::{Endian, Error, Result};

/// The number of the section. perf counts up from 1, simpleperf from 128 and hiperf from 192.
///
/// Linux perf fails on a feature that it does not know, so the section is stored under its number only
/// in files of version 0.1.0. Now it follows the text of `VERSION`, or in a pipe is cut into records.
pub const EMBEDDED_NAMES_FEATURE: Feature = Feature(240);

pub(super) const VERSION: u32 = 1;
pub(super) const SYMBOLS: u32 = 1;
pub(super) const VDSO: u32 = 2;
pub(super) const USER_SYMBOLS: u32 = 3;
pub(super) const JIT_DUMP: u32 = 4;
pub(super) const RANGES: u32 = 5;

/// Tells a module from others with its path: other builds of a file, or other processes with its PID.
pub(super) fn instance(module: &Module) -> u64 {
    match (module.mapped_build_id, module.kind) {
        (_, ModuleKind::Kernel { .. }) => 0,
        (_, ModuleKind::KernelModule { start }) => start,
        (Some(id), _) => folded(id),
        (_, ModuleKind::File(inode)) => {
            inode.number ^ u64::from(inode.generation ^ inode.digest) << 32
        }
        (_, ModuleKind::Generated(generated)) => generated.born,
        _ => 0,
    }
}

/// Appends a block, unless it would be empty.
pub(super) fn add_block(out: &mut Vec<u8>, kind: u32, contents: &[u8]) -> Result<()> {
    if contents.is_empty() {
        return Ok(());
    }
    out.reserve(8 + contents.len())?;
    out.extend_from_slice(&kind.to_le_bytes())?;
    out.extend_from_slice(&next_index(contents.len())?.to_le_bytes())?;
    out.extend_from_slice(contents)
}

impl Recorded {
    /// Reads the whole blocks from `from` on. In a pipe, the section arrives in pieces.
    pub(super) fn read_embedded(&mut self, section: &[u8], from: usize) -> Result<usize> {
        if !section.starts_with(&VERSION.to_le_bytes()) {
            return Ok(0);
        }
        let mut bytes = Bytes::new(&section[from.max(size_of_val(&VERSION))..], Endian::Little);
        self.read_blocks(&mut bytes)?;
        Ok(section.len() - bytes.rest().len())
    }

    /// Reads whole blocks, and leaves the rest in `bytes`. Under a memory limit they get a part of it.
    pub(super) fn read_blocks(&mut self, bytes: &mut Bytes<'_>) -> Result<()> {
        let mut rest = *bytes;
        while let Some(kind) = rest.u32()
            && let Some(block) = rest.u32().and_then(|len| rest.split(len))
        {
            *bytes = rest;
            let heap = self.strings.heap();
            // No file can stand in for the kernel's names, so they have a larger share.
            let share = if kind < USER_SYMBOLS { heap.limit() / 4 } else { heap.limit() / 8 };
            let (taken, is_limited) = (self.taken + block.rest().len(), heap.is_limited());
            let fits = taken <= share
                && !heap.is_crowded()
                && !(kind == JIT_DUMP && self.has_dropped_names);
            match if fits { self.read_block(kind, block) } else { Err(Error::OutOfMemory) } {
                Err(Error::OutOfMemory) if is_limited => {
                    self.has_dropped_names = true;
                    // Half of a dump would give an address to the code that was there before.
                    if kind == JIT_DUMP {
                        self.excerpts.clear();
                    }
                }
                read => self.taken += read?,
            }
        }
        Ok(())
    }

    /// Returns how many of its bytes were kept.
    fn read_block(&mut self, kind: u32, mut block: Bytes<'_>) -> Result<usize> {
        let len = block.rest().len();
        if kind == VDSO {
            let image = self.image_mut(b"[vdso]")?;
            let new = if image.is_empty() { block.rest() } else { &[] };
            return image.extend_from_slice(new).map(|()| new.len());
        }
        let (Some(path), Some(instance)) = (block.c_string(), block.u64()) else { return Ok(len) };
        let scope = self.scope(path, kind == SYMBOLS);
        let key = (self.strings.intern(path)?, instance ^ scope.salt());
        let repeated = match kind {
            SYMBOLS => self.read_symbols(kind, key, block)?,
            // The block does not say whether its instance is a build ID, which holds for all files.
            USER_SYMBOLS | RANGES if key.1 != instance && is_binary(path) => {
                let repeated = self.read_symbols(kind, (key.0, instance), block)?;
                if scope.lists(instance) { repeated } else { self.read_symbols(kind, key, block)? }
            }
            USER_SYMBOLS | RANGES => self.read_symbols(kind, key, block)?,
            JIT_DUMP => {
                let excerpt = self.excerpts.get_or_insert(key, Vec::new(self.strings.heap()))?;
                self.round += 1;
                // The section of a file repeats the pieces that are among its records.
                let is_next = block.u64() == Some(excerpt.len() as u64);
                excerpt.extend_from_slice(if is_next { block.rest() } else { &[] }).map(|()| 0)?
            }
            _ => 0,
        };
        Ok(if repeated == 0 { len } else { block.rest().len() - repeated })
    }

    /// Returns how many bytes told of functions that were known from another file.
    fn read_symbols(&mut self, kind: u32, key: FileKey, mut block: Bytes<'_>) -> Result<usize> {
        let (heap, path) = (self.strings.heap(), &self.strings[key.0]);
        let (table, shift) = if kind == SYMBOLS {
            let table = SymbolIndex::new(heap);
            let new = FileSymbols { table, base_address: 0, base_offset: Some(0) };
            (&mut self.listed.get_or_insert(key, new)?.table, 0)
        } else {
            let shift = block.u64().unwrap_or(0);
            let tables =
                self.stored[usize::from(kind == RANGES)].get_or_insert(key, Vec::new(heap));
            (table_with(tables?, shift, path)?, shift)
        };
        let (may_repeat, mut repeated) = (self.scopes.is_some() && !table.latest_wins, 0);
        while let (Some(offset), Some(size), Some(name)) =
            (block.u64(), block.u32(), block.c_string())
        {
            let mixed = (offset ^ u64::from(kind) << 48).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let function = (mixed ^ key.1.rotate_left(29), key.0.index() as u32);
            if may_repeat && self.known.insert(function, size.into())? == Some(size.into()) {
                repeated += size_of_val(&offset) + size_of_val(&size) + name.len() + 1;
            } else {
                table.add_sized(offset.wrapping_add(shift), size.into(), name)?;
            }
        }
        Ok(repeated)
    }
}

fn is_binary(path: &[u8]) -> bool {
    path != b"[vdso]" && !path.ends_with(b".map")
}

/// The table for code whose addresses are its offsets plus `shift`, which is added if it is new.
fn table_with<'a>(
    tables: &'a mut Vec<FileSymbols>,
    shift: u64,
    path: &[u8],
) -> Result<&'a mut SymbolIndex> {
    /// A file has one for each segment of code, and an APK for each of its libraries.
    const MOST_TABLES: usize = 1024;
    let at = tables.iter().position(|symbols| symbols.base_address == shift);
    let at = at.unwrap_or(tables.len().min(MOST_TABLES));
    if at == tables.len() {
        let mut table = SymbolIndex::new(tables.heap());
        table.latest_wins = path.ends_with(b".map");
        tables.push(FileSymbols { table, base_address: shift, base_offset: Some(0) })?;
    }
    Ok(&mut tables[at].table)
}
