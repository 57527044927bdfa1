//! The methods of a dex file, by the file offsets of their bytecode.
//!
//! ```text
//! class_def -> class_data -> encoded_method -> code_item: where the bytecode is
//!                                           -> method_id -> type_id -> string_id: the class
//!                                                        -> string_id: the method
//! ```
//!
//! Android 9 to 14 also keep "compact" dex files in a vdex. Several of those share one section of
//! data, which the offsets of strings, class data and code count from.

use super::append;
use crate::bytes::{Bytes, until_nul};
use crate::collections::Vec;
use crate::symbols::table::{NAME_LIMIT, SymbolIndex};
use crate::{Endian, Error, Result, Source};

const WHAT: &str = "the dex file";
const CORRUPT: Error = Error::Corrupt(WHAT);
pub(super) const NO_DEX: Error = Error::NotThisFormat("a dex file");

/// Places in the header. A table has its number of entries there, and then its offset.
const FILE_SIZE: usize = 0x20;
const BYTE_ORDER: usize = 0x28;
const STRING_IDS: usize = 0x38;
const TYPE_IDS: usize = 0x40;
const METHOD_IDS: usize = 0x58;
const CLASS_DEFS: usize = 0x60;
const DATA: usize = 0x68;
/// Since version 41: the size of a container of dex files, and this one's offset in it.
const CONTAINER: usize = 0x70;
const HEADER_SIZE: usize = 0x78;

/// The work that a file is worth. Classes that share their data, and methods that share a long
/// name, could otherwise multiply a small file.
struct Allowance(u64);

impl Allowance {
    fn spend(&mut self, bytes: u64) -> Result<()> {
        self.0 = self.0.checked_sub(bytes).ok_or(Error::OverLimit("the size of its methods"))?;
        Ok(())
    }
}

/// Adds the methods of the dex files that start at `starts`, named as in `java.lang.Integer.intValue`.
#[cold]
pub(super) fn add_methods(
    table: &mut SymbolIndex,
    file: &dyn Source,
    starts: &[u64],
) -> Result<()> {
    let allowance = &mut Allowance(file.size().saturating_mul(64));
    for &start in starts {
        let mut header = [0; HEADER_SIZE];
        file.read_at(start, &mut header)?;
        let word = |at: usize| Endian::Little.load(&header[at..at + 4]);
        let (is_compact, skipped, len) = match &header[..8] {
            _ if word(BYTE_ORDER) != 0x1234_5678 => return Err(NO_DEX),
            b"cdex001\0" => (true, 0, word(FILE_SIZE).max(word(DATA) + word(DATA + 4))),
            b"dex\n041\0" => (false, word(CONTAINER + 4), word(CONTAINER)),
            [b'd', b'e', b'x', b'\n', version @ ..] if version < b"041".as_slice() => {
                (false, 0, word(FILE_SIZE))
            }
            _ => return Err(Error::Unsupported("this version of dex")),
        };
        let start = start.checked_sub(skipped).ok_or(CORRUPT)?;
        let bytes = &file.read_vec(table.text.heap(), start, len, WHAT)?;
        allowance.spend(len)?;
        let data = if is_compact { word(DATA + 4) } else { 0 };
        let dex = Dex { header: &header, bytes, start, data, is_compact };
        for class in 0..word(CLASS_DEFS) {
            allowance.spend(8)?;
            dex.add_class(table, class, allowance)?;
        }
    }
    Ok(())
}

struct Dex<'a> {
    header: &'a [u8; HEADER_SIZE],
    bytes: &'a [u8],
    /// Where `bytes` are in the file.
    start: u64,
    /// Where in `bytes` the offsets of data count from.
    data: u64,
    is_compact: bool,
}

impl<'a> Dex<'a> {
    fn at(&self, offset: u64) -> Option<Bytes<'a>> {
        let mut bytes = Bytes::new(self.bytes, Endian::Little);
        bytes.take(offset).map(|_| bytes)
    }

    /// An entry of one of the header's tables.
    #[inline(never)]
    fn entry(&self, table: usize, size: u64, index: u64) -> Option<Bytes<'a>> {
        let [count, offset] = [table, table + 4].map(|at| &self.header[at..at + 4]);
        let index = Some(index).filter(|&index| index < Endian::Little.load(count))?;
        self.at(Endian::Little.load(offset) + index * size)
    }

    #[cold]
    fn string(&self, index: u32) -> Option<&'a [u8]> {
        let offset = self.entry(STRING_IDS, 4, index.into())?.u32()?;
        let mut text = self.at(self.data + u64::from(offset))?;
        // Its length in UTF-16 comes first.
        text.varint()?;
        Some(until_nul(&text.rest()[..text.rest().len().min(NAME_LIMIT)]))
    }

    /// The class, as in `java/lang/Integer`, and the method's own name.
    #[cold]
    fn method(&self, index: u64) -> Option<(&'a [u8], &'a [u8])> {
        let mut method = self.entry(METHOD_IDS, 8, index)?;
        let (class, _prototype, name) = (method.u16()?, method.u16()?, method.u32()?);
        let descriptor = self.string(self.entry(TYPE_IDS, 4, class.into())?.u32()?)?;
        Some((descriptor.strip_prefix(b"L")?.strip_suffix(b";")?, self.string(name)?))
    }

    /// The file offset and the size of the instructions of a code item.
    #[cold]
    fn bytecode(&self, item: u64) -> Option<(u64, u64)> {
        const HAS_LONG_COUNT: u16 = 1 << 4;
        let item = self.data.checked_add(item)?;
        let mut code = self.at(item)?;
        let units = if self.is_compact {
            let packed = code.u16().and_then(|_| code.u16())?;
            let mut units = u64::from(packed >> 5);
            // What does not fit in those 11 bits lies before the item, its high half first.
            if packed & HAS_LONG_COUNT != 0 {
                let mut before = self.at(item.checked_sub(4)?)?;
                units += u64::from(before.u16()?) << 16 | u64::from(before.u16()?);
            }
            units
        } else {
            code.take(12).and_then(|_| code.u32())?.into()
        };
        let offset = self.bytes.len() - code.rest().len();
        code.take(2 * units).map(|_| (self.start + offset as u64, 2 * units))
    }

    #[cold]
    fn add_class(
        &self,
        table: &mut SymbolIndex,
        class: u64,
        allowance: &mut Allowance,
    ) -> Result<()> {
        let mut definition = self.entry(CLASS_DEFS, 32, class).ok_or(CORRUPT)?;
        let offset = definition.take(24).and_then(|_| definition.u32()).ok_or(CORRUPT)?;
        if offset == 0 {
            return Ok(());
        }
        let mut members = self.at(self.data + u64::from(offset)).ok_or(CORRUPT)?;
        let mut next = || members.varint().filter(|it| it >> 32 == 0).ok_or(CORRUPT);
        let (fields, direct, overridable) = (next()? + next()?, next()?, next()?);
        allowance.spend(fields + direct + overridable)?;
        for _index_and_flags in 0..2 * fields {
            next()?;
        }
        let mut name = Vec::new(table.text.heap());
        for count in [direct, overridable] {
            let mut index = 0;
            for _ in 0..count {
                let (step, _flags, code) = (next()?, next()?, next()?);
                index += step;
                // Abstract and native methods have none.
                if code == 0 {
                    continue;
                }
                let (class, method) = self.method(index).ok_or(CORRUPT)?;
                let (offset, size) = self.bytecode(code).ok_or(CORRUPT)?;
                name.clear();
                for part in class.split(|&byte| byte == b'/') {
                    append(&mut name, &[part, b"."])?;
                }
                append(&mut name, &[method])?;
                allowance.spend(16 + name.len() as u64)?;
                table.add_sized(offset, size, &name)?;
            }
        }
        Ok(())
    }
}
