//! The three generations of symbol tables in simpleperf's recordings. All are little-endian.

use super::Recorded;
use crate::bytes::{Bytes, until_nul};
use crate::format::{Mmap, Record, RecordKind};
use crate::symbols::table::SymbolIndex;
use crate::{Endian, Result};

/// The types of file whose symbols are not simply at the offsets of frames.
const KERNEL_MODULE: u64 = 1;
const ELF_FILE: u64 = 2;

impl Recorded {
    /// The oldest: a record for each file and each symbol, and one with all of kallsyms.
    pub(super) fn add_simpleperf_record(&mut self, record: &Record<'_>) -> Result<()> {
        let mut bytes = record.bytes();
        match record.kind {
            RecordKind::SIMPLEPERF_KERNEL_SYMBOL => {
                self.kallsyms.clear();
                self.kallsyms.extend_from_slice(bytes.counted_string().unwrap_or_default())?;
            }
            RecordKind::SIMPLEPERF_DSO => {
                if let [Some(kind), Some(number), Some(address)] = [(); 3].map(|()| bytes.u64()) {
                    let (key, _) = self.list_file(until_nul(bytes.rest()), kind, address, None)?;
                    self.numbered.insert(number, key)?;
                }
            }
            RecordKind::SIMPLEPERF_SYMBOL => {
                if let [Some(address), Some(size), Some(number)] = [(); 3].map(|()| bytes.u64())
                    && let Some(listed) =
                        self.numbered.get(&number).and_then(|key| self.listed.get_mut(key))
                {
                    add(&mut listed.table, address, size, until_nul(bytes.rest()))?;
                }
            }
            RecordKind::MMAP | RecordKind::MMAP2 => {
                if let Some(mmap) = Mmap::parse(record).filter(Mmap::is_executable) {
                    self.code_offsets.insert(self.strings.intern(mmap.path)?, mmap.file_offset)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn list_file(
        &mut self,
        path: &[u8],
        kind: u64,
        address: u64,
        offset: Option<u64>,
    ) -> Result<(super::FileKey, &mut SymbolIndex)> {
        let offset = offset.filter(|&offset| offset != u64::MAX);
        match kind {
            ELF_FILE => self.list(path, 0, address, offset),
            KERNEL_MODULE => self.list(path, 0, address, offset.or(Some(0))),
            _ => self.list(path, 0, 0, Some(0)),
        }
    }

    /// The second: a feature with a structure for each file.
    pub(super) fn read_simpleperf_files(&mut self, section: &[u8], from: usize) -> Result<usize> {
        for mut file in counted(&section[from..]) {
            let (Some(path), Some(kind), Some(address), Some(count)) =
                (file.c_string(), file.u32(), file.u64(), file.u32())
            else {
                continue;
            };
            fn symbol<'a>(bytes: &mut Bytes<'a>) -> Option<(u64, u32, &'a [u8])> {
                Some((bytes.u64()?, bytes.u32()?, bytes.c_string()?))
            }
            let mut symbols = file;
            let whole = (0..count).map_while(|_| symbol(&mut file)).count();
            let offset = file.u64().filter(|_| whole == count as usize);
            let (_, table) = self.list_file(path, kind.into(), address, offset)?;
            for (address, size, name) in (0..count).map_while(|_| symbol(&mut symbols)) {
                add(table, address, size.into(), name)?;
            }
        }
        Ok(section.len())
    }

    /// The third: a feature with a protocol buffer for each file.
    pub(super) fn read_simpleperf_messages(
        &mut self,
        section: &[u8],
        from: usize,
    ) -> Result<usize> {
        for file in counted(&section[from..]).map(|file| ProtoMessage(file.rest())) {
            let (kind, address) = (file.field(2).number, file.field(3).number);
            let details = ProtoMessage(file.field(if kind == ELF_FILE { 6 } else { 7 }).bytes);
            let offset = details.field(1).number;
            let (_, table) = self.list_file(file.field(1).bytes, kind, address, Some(offset))?;
            for symbol in file.fields().filter(|field| field.tag == 4) {
                let [address, size, name] =
                    [1, 2, 3].map(|tag| ProtoMessage(symbol.bytes).field(tag));
                add(table, address.number, size.number, name.bytes)?;
            }
        }
        Ok(section.len())
    }
}

fn add(table: &mut SymbolIndex, address: u64, size: u64, name: &[u8]) -> Result<()> {
    // A module's symbol from kallsyms is `name [module]`.
    let is_kernels = address >> 63 == 1 && name.ends_with(b"]");
    let end = name.iter().position(|&byte| is_kernels && byte == b' ').unwrap_or(name.len());
    table.add_sized(address, size, &name[..end])
}

/// Items that each start with their length.
fn counted(section: &[u8]) -> impl Iterator<Item = Bytes<'_>> {
    let mut bytes = Bytes::new(section, Endian::Little);
    core::iter::from_fn(move || bytes.u32().and_then(|len| bytes.split(len)))
}

/// A protocol buffer that has only numbers of variable length and strings of bytes.
#[derive(Clone, Copy)]
struct ProtoMessage<'a>(&'a [u8]);

#[derive(Default)]
struct ProtoField<'a> {
    tag: u64,
    number: u64,
    bytes: &'a [u8],
}

impl<'a> ProtoMessage<'a> {
    fn fields(self) -> impl Iterator<Item = ProtoField<'a>> {
        let mut input = Bytes::new(self.0, Endian::Little);
        core::iter::from_fn(move || {
            let (key, number) = (varint(&mut input)?, varint(&mut input)?);
            let bytes = match key & 7 {
                0 => &[],
                2 => input.take(number)?,
                _ => return None,
            };
            Some(ProtoField { tag: key >> 3, number, bytes })
        })
    }

    /// A field that is missing is zero and empty.
    fn field(self, tag: u64) -> ProtoField<'a> {
        self.fields().find(|field| field.tag == tag).unwrap_or_default()
    }
}

fn varint(bytes: &mut Bytes<'_>) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = bytes.u8()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}
