//! The three generations of symbol tables in simpleperf's recordings. All are little-endian.

use super::Recorded;
use crate::bytes::{Bytes, until_nul};
use crate::collections::Vec;
use crate::format::{Record, RecordKind};
use crate::module::KERNEL_NAME;
#[cfg(feature = "java")]
use crate::module::{ModuleId, Modules};
use crate::symbols::table::SymbolIndex;
use crate::{Endian, Result};

/// The types of file whose symbols are not simply at the offsets of frames.
const KERNEL_MODULE: u64 = 1;
const ELF_FILE: u64 = 2;
#[cfg(feature = "java")]
const DEX_FILE: u64 = 3;
const PERF_MAP: u64 = 4;

/// The address, size and name of a function.
type Symbol<'a> = (u64, u64, &'a [u8]);

impl Recorded {
    /// The oldest: a record for each file and each symbol, and one with all of kallsyms.
    pub(super) fn add_simpleperf_record(&mut self, record: &Record<'_>) -> Result<()> {
        let mut bytes = record.bytes();
        match record.kind {
            RecordKind::SIMPLEPERF_KERNEL_SYMBOL => {
                let kallsyms = self.image_mut(KERNEL_NAME)?;
                kallsyms.clear();
                kallsyms.extend_from_slice(bytes.counted_string().unwrap_or_default())?;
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
            _ => {}
        }
        Ok(())
    }

    #[cold]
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
            PERF_MAP => {
                let mut whole = Vec::from_slice(self.strings.heap(), b"/tmp/")?;
                whole.extend_from_slice(path)?;
                self.list(&whole, 0, 0, Some(0))
            }
            _ => self.list(path, 0, 0, Some(0)),
        }
    }

    /// Adds a file's table.
    #[cold]
    fn add_file<'a>(
        &mut self,
        (path, kind): (&[u8], u64),
        (address, offset): (u64, Option<u64>),
        next_symbol: &mut dyn FnMut() -> Option<Symbol<'a>>,
    ) -> Result<()> {
        let pid = process_of_map(path).filter(|_| kind == PERF_MAP);
        let (key, _) = self.list_file(path, kind, address, offset)?;
        let Some(listed) = self.listed.get_mut(&key) else { return Ok(()) };
        while let Some((address, size, name)) = next_symbol() {
            add(&mut listed.table, address, size, name)?;
            if let Some(pid) = pid {
                self.listed_code.push((pid, address, address.saturating_add(size)))?;
            }
        }
        Ok(())
    }

    /// The second: a feature with a structure for each file.
    pub(super) fn read_simpleperf_files(&mut self, section: &[u8], from: usize) -> Result<usize> {
        for mut file in counted(&section[from..]) {
            let (Some(path), Some(kind), Some(address), Some(count)) =
                (file.c_string(), file.u32(), file.u64(), file.u32())
            else {
                continue;
            };
            fn symbol<'a>(bytes: &mut Bytes<'a>) -> Option<Symbol<'a>> {
                Some((bytes.u64()?, bytes.u32()?.into(), bytes.c_string()?))
            }
            let mut symbols = file;
            let whole = (0..count).map_while(|_| symbol(&mut file)).count();
            let is_whole = whole == count as usize;
            let offset = { file }.u64().filter(|_| is_whole);
            #[cfg(feature = "java")]
            {
                let count = file.u32().filter(|_| is_whole).unwrap_or(0);
                let starts = &mut (0..count).map_while(|_| file.u64());
                self.note_java((path, kind.into()), &mut || starts.next())?;
            }
            let symbols = &mut (0..count).map_while(|_| symbol(&mut symbols));
            self.add_file((path, kind.into()), (address, offset), &mut || symbols.next())?;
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
            let symbols = &mut file.fields().filter(|field| field.tag == 4).map(|symbol| {
                let [address, size, name] =
                    [1, 2, 3].map(|tag| ProtoMessage(symbol.bytes).field(tag));
                (address.number, size.number, name.bytes)
            });
            let path = file.field(1).bytes;
            self.add_file((path, kind), (address, Some(offset)), &mut || symbols.next())?;
            #[cfg(feature = "java")]
            {
                // The numbers are packed, as the third version of protocol buffers has them.
                let packed = ProtoMessage(file.field(5).bytes).field(1).bytes;
                let mut starts = Bytes::new(packed, Endian::Little);
                self.note_java((path, kind), &mut || starts.varint())?;
            }
        }
        Ok(section.len())
    }
}

#[cfg(feature = "java")]
impl Recorded {
    /// Notes whether a file has Java, and where the dex files start in one that is interpreted.
    #[cold]
    fn note_java(
        &mut self,
        (path, kind): (&[u8], u64),
        next_start: &mut dyn FnMut() -> Option<u64>,
    ) -> Result<()> {
        self.has_java |= kind == DEX_FILE || crate::module::jit_cache_name(path).is_some();
        if kind == DEX_FILE {
            let key = (self.strings.intern(path)?, self.scope(path, true).salt());
            let none = Vec::new(self.strings.heap());
            self.dex_starts.get_or_insert(key, none)?.extend(core::iter::from_fn(next_start))?;
        }
        Ok(())
    }

    /// Where the dex files start in a module's file, and the methods that are stored for it.
    pub fn dex_file(&self, modules: &Modules, id: ModuleId) -> Option<(&[u64], &SymbolIndex)> {
        let key = (self.strings.find(modules.path(id))?, modules.salt(id));
        Some((self.dex_starts.get(&key)?, &self.listed.get(&key)?.table))
    }
}

/// The number in `perf-PID.map`.
fn process_of_map(path: &[u8]) -> Option<u32> {
    str::from_utf8(path.strip_prefix(b"perf-")?.strip_suffix(b".map")?).ok()?.parse().ok()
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
            let (key, number) = (input.varint()?, input.varint()?);
            let bytes = match key & 7 {
                0 => &[],
                2 => input.take(number)?,
                _ => return None,
            };
            Some(ProtoField { tag: key >> 3, number, bytes })
        })
    }

    /// A field that is missing is zero and empty.
    #[inline(never)]
    fn field(self, tag: u64) -> ProtoField<'a> {
        self.fields().find(|field| field.tag == tag).unwrap_or_default()
    }
}
