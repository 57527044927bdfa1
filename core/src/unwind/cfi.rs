//! DWARF call frame information: `.eh_frame`, with or without its header, and `.debug_frame`.

use core::ops::Range;

use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame, UnwindSection, Vendor};
use object::elf::PT_GNU_EH_FRAME;

use super::cfi_program;
use super::region::{Mapped, Region};
use super::rule::Rule;
use crate::arch::ArchInfo;
use crate::collections::{HashMap, Vec, sort_pairs};
use crate::elf::Elf;
use crate::{Endian, Result, Source};

/// The longest entry that is interpreted, which bounds the time spent on one address.
const ENTRY_LIMIT: usize = 1 << 20;
/// Version 1, a relative pointer to `.eh_frame`, a count, and a table of 32-bit relative pairs.
const USUAL_HEADER: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const HEADER_LEN: usize = 12;

/// Gives the file that a section stayed in. That can take a system call, so it is asked late.
pub(super) type OpenFile<'a> = dyn Fn() -> Option<&'a dyn Source> + 'a;

#[derive(Debug)]
enum Index {
    /// The linker's own `.eh_frame_hdr`.
    Header { address: u64, bytes: Vec<u8> },
    /// Where each function starts, and the offset of its entry, in order.
    Built(Vec<(u64, usize)>),
}

/// One section of call frame information.
#[derive(Debug)]
pub struct FrameTable {
    section: Region,
    index: Index,
    is_debug_frame: bool,
    address_size: u8,
    endian: Endian,
    /// Entries that were read from the file, back to back, and by their addresses where each starts.
    /// A function is sampled at many places, and nearly all share a few common entries.
    fetched: (Vec<u8>, HashMap<u32, u32>),
}

/// Evaluates `$body` with `$name` as gimli's view of `$bytes`, which has two types.
macro_rules! with_section {
    ($is_debug_frame:expr, $size:expr, $endian:expr, $bytes:expr, |$name:ident| $body:expr) => {
        if $is_debug_frame {
            with_section!(DebugFrame as $name, $size, $endian, $bytes, $body)
        } else {
            with_section!(EhFrame as $name, $size, $endian, $bytes, $body)
        }
    };
    ($type:ident as $name:ident, $size:expr, $endian:expr, $bytes:expr, $body:expr) => {{
        let mut $name = $type::new($bytes, $endian.for_gimli());
        $name.set_address_size($size);
        // This only adds the instruction that marks signed return addresses.
        $name.set_vendor(Vendor::AArch64);
        $body
    }};
}

impl FrameTable {
    /// With `may_stay`, a large one is not copied out of its file.
    pub fn eh_frame(elf: &Elf<'_>, may_stay: bool) -> Result<Option<Self>> {
        let (section, endian) = (elf.section(".eh_frame"), elf.header().endian);
        if let Some(header) = elf.segments().iter().find(|it| it.kind == PT_GNU_EH_FRAME) {
            let (address, bytes) =
                (header.address.0, elf.read_loaded(header.address, header.file_size)?);
            if let Some([USUAL_HEADER, pointer, _]) = bytes.as_chunks().0.first_chunk() {
                let start = endian.relative(address.wrapping_add(4), *pointer);
                let len = section.map_or(u64::MAX, |section| section.size);
                return Ok(Some(FrameTable {
                    section: Region::loaded(elf, start, len, may_stay)?,
                    index: Index::Header { address, bytes },
                    is_debug_frame: false,
                    address_size: elf.header().word_size,
                    endian,
                    fetched: (Vec::new(elf.heap()), HashMap::new(elf.heap())),
                }));
            }
        }
        Self::scan(elf, ".eh_frame", false)
    }

    pub(super) fn debug_frame(elf: &Elf<'_>) -> Result<Option<Self>> {
        Self::scan(elf, ".debug_frame", true)
    }

    fn scan(elf: &Elf<'_>, name: &str, is_debug_frame: bool) -> Result<Option<Self>> {
        let Some(section) = elf.section(name) else { return Ok(None) };
        let mut table = FrameTable {
            section: Region::copied(section.address.0, elf.section_bytes(section)?),
            index: Index::Built(Vec::new(elf.heap())),
            is_debug_frame,
            address_size: elf.header().word_size,
            endian: elf.header().endian,
            fetched: (Vec::new(elf.heap()), HashMap::new(elf.heap())),
        };
        let bases = BaseAddresses::default().set_eh_frame(section.address.0);
        let mut starts = Vec::new(elf.heap());
        with_section!(
            is_debug_frame,
            table.address_size,
            table.endian,
            table.section.bytes().unwrap_or_default(),
            |section| {
                let mut entries = section.entries(&bases);
                while let Ok(Some(entry)) = entries.next() {
                    // Linkers leave the entries of discarded functions at address 0.
                    if let CieOrFde::Fde(partial) = entry
                        && let Ok(entry) = partial.parse(UnwindSection::cie_from_offset)
                        && entry.initial_address() != 0
                        && entry.len() != 0
                    {
                        starts.push((entry.initial_address(), entry.offset()))?;
                    }
                }
            }
        );
        sort_pairs(&mut starts);
        table.index = Index::Built(starts);
        Ok(Some(table))
    }

    pub(super) fn stays_in_file(&self) -> bool {
        self.section.bytes().is_none()
    }

    /// Where the last function starts that does so at or before `address`, and its entry's offset.
    pub(super) fn find(&self, address: u64) -> Option<(u64, usize)> {
        match &self.index {
            Index::Built(starts) => {
                starts[..starts.partition_point(|entry| entry.0 <= address)].last().copied()
            }
            Index::Header { address: base, bytes } => {
                let (start, entry) =
                    search_header(Mapped { address: *base, bytes }, self.endian, address)?;
                Some((start, entry.checked_sub(self.section.address)?.try_into().ok()?))
            }
        }
    }

    /// The section, unless it stayed in the file.
    pub(super) fn section(&self) -> Option<Mapped<'_>> {
        Some(Mapped { address: self.section.address, bytes: self.section.bytes()? })
    }

    /// The rule, and addresses around `address` that share it. Its expressions are added to
    /// `expressions`.
    pub(super) fn rule(
        &mut self,
        arch: &ArchInfo,
        address: u64,
        file: &OpenFile<'_>,
        expressions: &mut Vec<u8>,
    ) -> Result<Option<(Rule, Range<u64>)>> {
        let mut entries = Vec::new(expressions.heap());
        let found = self.find(address);
        let Some((start, mut offset)) = found else { return Ok(None) };
        let mut base = self.section.address;
        if self.stays_in_file() {
            let entry = base.wrapping_add(offset as u64);
            if !self.fetch(file, entry, &mut entries, &mut offset)? {
                return Ok(None);
            }
            base = entry.wrapping_sub(offset as u64);
        }
        let bytes = self.section.bytes().unwrap_or(&entries);
        let section = Mapped { address: base, bytes };
        let mut rule = Rule::outermost(arch);
        let format = (self.is_debug_frame, self.address_size);
        let Some(row) = entry_rule(arch, format, section, offset, address, &mut rule) else {
            return Ok(None);
        };
        for expression in rule.expressions() {
            if !expression.keep(bytes, expressions)? {
                return Ok(None);
            }
        }
        // Another function's entry may start inside this one.
        let end = if self.find(row.end.wrapping_sub(1)) == found { row.end } else { address };
        Ok(Some((rule, row.start.max(start)..end)))
    }

    /// Makes `output` a section of only the entry at `entry` and, before it, its common entry. Sets
    /// `offset` to where the entry now is.
    fn fetch(
        &mut self,
        file: &OpenFile<'_>,
        entry: u64,
        output: &mut Vec<u8>,
        offset: &mut usize,
    ) -> Result<bool> {
        output.clear();
        let Some(back) = self.append_entry(file, entry, output)? else { return Ok(false) };
        let entry_len = output.len();
        let common = entry.wrapping_add(4).wrapping_sub(back.into());
        if self.append_entry(file, common, output)?.is_none() {
            return Ok(false);
        }
        output.rotate_left(entry_len);
        *offset = output.len() - entry_len;
        self.endian.store(*offset as u64 + 4, &mut output[*offset + 4..][..4]);
        Ok(true)
    }

    /// Returns the entry's second word, which says how far back its common entry is.
    fn append_entry(
        &mut self,
        file: &OpenFile<'_>,
        address: u64,
        output: &mut Vec<u8>,
    ) -> Result<Option<u32>> {
        let (fetched, starts) = &mut self.fetched;
        // Nearly every entry fits, and so takes one read.
        let mut buffer = [0; 256];
        let offset = u32::try_from(address.wrapping_sub(self.section.address)).ok();
        let known = offset.and_then(|offset| starts.get(&offset));
        let start = match known {
            Some(&start) => &fetched[start as usize..],
            None => {
                let read = self.section.read(file(), address, &mut buffer);
                &buffer[..read]
            }
        };
        let Some(&[len, back]) = start.as_chunks().0.first_chunk() else { return Ok(None) };
        let len @ 8..ENTRY_LIMIT = (self.endian.u32(len) as usize).saturating_add(4) else {
            return Ok(None);
        };
        let at = output.len();
        output.extend_from_slice(&start[..start.len().min(len)])?;
        output.resize(at + len, 0)?;
        if len > start.len() && self.section.read(file(), address, &mut output[at..]) != len {
            return Ok(None);
        }
        if let (None, Some(offset)) = (known, offset) {
            let start = fetched.len();
            let is_kept = start < fetched.heap().cache_size() / 32
                && fetched.extend_from_slice(&output[at..]).is_ok()
                && starts.insert(offset, start as u32).is_ok();
            if !is_kept {
                fetched.clear();
                starts.clear();
            }
        }
        Ok(Some(self.endian.u32(back)))
    }
}

/// From `.eh_frame_hdr`: where the last function starts that does so at or before `address`, and the
/// address of its entry.
pub(super) fn search_header(
    header: Mapped<'_>,
    endian: Endian,
    address: u64,
) -> Option<(u64, u64)> {
    let table = header.bytes.get(HEADER_LEN..).filter(|_| header.bytes[..4] == USUAL_HEADER)?;
    let (pairs, _) = table.as_chunks().0.as_chunks::<2>();
    let before = pairs.partition_point(|pair| endian.relative(header.address, pair[0]) <= address);
    Some(pairs[..before].last()?.map(|it| endian.relative(header.address, it)).into())
}

/// Makes `rule` that of `address`, from the entry at `offset`, and returns all the addresses that
/// have it. `None` if the entry has none for it.
#[inline(always)]
pub(super) fn entry_rule(
    arch: &ArchInfo,
    (is_debug_frame, address_size): (bool, u8),
    section: Mapped<'_>,
    offset: usize,
    address: u64,
    rule: &mut Rule,
) -> Option<Range<u64>> {
    let bases = BaseAddresses::default().set_eh_frame(section.address);
    with_section!(is_debug_frame, address_size, arch.endian, section.bytes, |section| {
        let entry = section.fde_from_offset(&bases, offset.into(), UnwindSection::cie_from_offset);
        let entry = entry.as_ref().ok().filter(|entry| {
            entry.contains(address) && entry.entry_len() + entry.cie().entry_len() < ENTRY_LIMIT
        })?;
        cfi_program::run(arch, (&section, &bases), entry, address, rule)
    })
}
