//! Go's table of functions, `pclntab`. The runtime needs it, so stripping leaves it in.
//!
//! It has a header, a list of pairs (a function's start, the offset of its record), the records and
//! the names. Where they are depends on the release:
//!
//! | From Go | Magic      | A start is                   | Word of the header with: names, pairs |
//! |---------|------------|------------------------------|---------------------------------------|
//! | 1.2     | `fffffffb` | an address                   | none: offsets count from the header   |
//! | 1.16    | `fffffffa` | an address                   | 2, 6                                  |
//! | 1.18    | `fffffff0` | 32 bits, from `runtime.text` | 3, 7                                  |
//! | 1.20    | `fffffff1` | the same                     | 3, 7                                  |

use super::table::SymbolIndex;
use crate::bytes::{Bytes, until_nul};
use crate::collections::Vec;
use crate::elf::{Elf, Section};
use crate::{Endian, Result};

/// In a position-independent binary, a C linker merges the table into the last.
const SECTIONS: [&str; 3] = [".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"];
/// A file has two. A hostile one may list the same relocations many times.
const RELOCATION_SECTION_LIMIT: usize = 4;

/// Adds the functions of a Go program, and nothing for any other binary.
pub(super) fn add(table: &mut SymbolIndex, binary: &Elf<'_>) -> Result<()> {
    let marks = [SECTIONS[0], SECTIONS[1], ".note.go.buildid", ".go.buildinfo"];
    let is_go = marks.iter().any(|name| binary.section(name).is_some());
    let section = SECTIONS.iter().find_map(|name| binary.section(name));
    let Some(section) = section.filter(|_| is_go) else { return Ok(()) };
    let bytes = relocated(binary, section)?;
    let mut offsets = (0..bytes.len()).step_by(4);
    let Some((at, go)) = offsets.find_map(|at| Some((at, GoTable::parse(binary, &bytes[at..])?)))
    else {
        return Ok(());
    };
    let base = match go.is_relative {
        true => go.find_text(binary, section.address.0.wrapping_add(at as u64))?,
        false => Some(0),
    };
    let Some(base) = base else { return Ok(()) };
    // Few functions share a name, which bounds what a hostile table can cost.
    let limit = table.text.len().saturating_add(bytes.len());
    for index in 0..go.count {
        let Some((start, size, name)) = go.function(index).filter(|_| table.text.len() < limit)
        else {
            break;
        };
        table.add_sized(base.wrapping_add(start), size, name)?;
    }
    Ok(())
}

/// A section as the dynamic linker would leave it at its link-time address. Some linkers store a
/// pointer only in its relocation.
fn relocated(binary: &Elf<'_>, section: &Section) -> Result<Vec<u8>> {
    let (mut bytes, header) = (binary.section_bytes(section)?, binary.header());
    let lists = binary.sections().iter().filter(|it| it.holds_relocations() && it.is_loaded());
    for list in lists.take(RELOCATION_SECTION_LIMIT) {
        binary.visit_relocations(list, &mut |relocation| {
            if let (0, Some(address)) = (relocation.symbol, relocation.addend)
                && let Ok(at) = usize::try_from(relocation.place.wrapping_sub(section.address.0))
                && let Some(word) = bytes.get_mut(at..at.saturating_add(header.word_size.into()))
            {
                header.endian.store(address, word);
            }
            Ok(())
        })?;
    }
    Ok(bytes)
}

/// The parts of one `pclntab`.
struct GoTable<'a> {
    endian: Endian,
    is_relative: bool,
    /// The size of each half of a pair, and of the start with which a record begins.
    width: usize,
    count: usize,
    /// They end with one more start, where the last function ends.
    pairs: &'a [u8],
    records: &'a [u8],
    names: &'a [u8],
}

impl<'a> GoTable<'a> {
    fn parse(binary: &Elf<'_>, bytes: &'a [u8]) -> Option<Self> {
        let (endian, word_size) = (binary.header().endian, usize::from(binary.header().word_size));
        let mut header = Bytes::new(bytes, endian);
        let layout = match header.u32()? {
            0xffff_fffb => None,
            0xffff_fffa => Some(2),
            0xffff_fff0 | 0xffff_fff1 => Some(3),
            _ => return None,
        };
        let &[0, 0, 1 | 2 | 4, stated_size] = header.array()? else { return None };
        let word = |index| usize::try_from(number(header.rest(), endian, word_size, index)?).ok();
        let (names, records, pairs) = match layout {
            None => (bytes, bytes, header.rest().get(word_size..)?),
            Some(index) => {
                let pairs = bytes.get(word(index + 4)?..)?;
                (bytes.get(word(index)?..)?, pairs, pairs)
            }
        };
        let is_relative = layout == Some(3);
        let (width, count) = (if is_relative { 4 } else { word_size }, word(0)?);
        let fits = usize::from(stated_size) == word_size && count < pairs.len() / (2 * width);
        fits.then_some(GoTable { endian, is_relative, width, count, pairs, records, names })
    }

    fn start(&self, index: usize) -> Option<u64> {
        number(self.pairs, self.endian, self.width, 2 * index)
    }

    /// A function's start, size and name.
    fn function(&self, index: usize) -> Option<(u64, u64, &'a [u8])> {
        let start = self.start(index)?;
        let record = number(self.pairs, self.endian, self.width, 2 * index + 1)?;
        let mut record =
            Bytes::new(self.records.get(usize::try_from(record).ok()?..)?, self.endian);
        record.take(self.width)?;
        let name = until_nul(self.names.get(record.u32()? as usize..)?);
        Some((start, self.start(index + 1)?.checked_sub(start)?, name))
    }

    /// The address of `runtime.text`, which with cgo is not the start of `.text`. The runtime has
    /// it in its `moduledata`, whose first word points to the table at `address`.
    fn find_text(&self, binary: &Elf<'_>, address: u64) -> Result<Option<u64>> {
        const MAX_PC: usize = 21;
        const TEXT: usize = 22;
        let section = binary.section(".go.module").or(binary.section(".noptrdata"));
        let Some(section) = section else { return Ok(None) };
        let (data, word_size) = (relocated(binary, section)?, binary.header().word_size.into());
        let word = |index| number(&data, self.endian, word_size, index);
        Ok((0..data.len() / word_size).filter(|&at| word(at) == Some(address)).find_map(|at| {
            // A linker that puts stubs between the parts of a huge program moves the later ones.
            let text = word(at + TEXT)?;
            (word(at + MAX_PC)?.checked_sub(text)? == self.start(self.count)?).then_some(text)
        }))
    }
}

/// An item of an array of numbers of `width` bytes.
fn number(array: &[u8], endian: Endian, width: usize, index: usize) -> Option<u64> {
    array.chunks_exact(width).nth(index).map(|bytes| endian.load(bytes))
}
