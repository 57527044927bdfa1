//! The file header, and the tables of segments and sections.

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, elf};

use super::{Elf, Header, MAGIC, Section, Segment, items};
use crate::collections::Vec;
use crate::{Arch, Endian, Error, FileOffset, Heap, LinkAddress, Result, Source};

pub(super) fn parse<'a>(heap: &Heap, source: &'a dyn Source) -> Result<Elf<'a>> {
    let mut start = [0; size_of::<elf::FileHeader64<Endianness>>()];
    let len = source.read_at(0, &mut start)?;
    if !start.starts_with(&MAGIC) {
        return Err(Error::NotThisFormat("an ELF file"));
    }
    if elf::FileClass(start[MAGIC.len()]) == elf::ELFCLASS64 {
        parse_as::<elf::FileHeader64<Endianness>>(heap, source, &start[..len])
    } else {
        parse_as::<elf::FileHeader32<Endianness>>(heap, source, &start[..len])
    }
}

fn parse_as<'a, H: FileHeader<Endian = Endianness>>(
    heap: &Heap,
    source: &'a dyn Source,
    start: &[u8],
) -> Result<Elf<'a>> {
    const WHAT: &str = "the ELF header";
    if start.len() < size_of::<H>() {
        return Err(Error::Truncated(WHAT));
    }
    let raw = H::parse(start).map_err(|_| Error::Corrupt(WHAT))?;
    let endian = raw.endian().map_err(|_| Error::Corrupt(WHAT))?;
    let word_size = if raw.is_type_64() { 8 } else { 4 };
    let byte_order = if raw.is_big_endian() { Endian::Big } else { Endian::Little };
    let header = Header {
        arch: Arch::from_elf(raw.e_machine(endian), word_size, byte_order),
        endian: byte_order,
        word_size,
        kind: raw.e_type(endian),
        entry: LinkAddress(raw.e_entry(endian).into()),
    };
    let segments = read_segments(heap, source, raw, endian)?;
    // Code runs without its section table, so the segments are of use without it too.
    let read = read_sections(heap, source, raw, endian);
    let is_cut = matches!(read, Err(Error::Truncated(_))) && !segments.is_empty();
    let (sections, section_names) = if is_cut { (Vec::new(heap), Vec::new(heap)) } else { read? };
    Ok(Elf {
        heap: heap.clone(),
        source,
        header,
        segments,
        sections,
        section_names,
        exported: None,
        is_cut,
        has_unplaced_code: false,
        offset_in_file: None,
    })
}

fn read_segments<H: FileHeader<Endian = Endianness>>(
    heap: &Heap,
    source: &dyn Source,
    header: &H,
    endian: Endianness,
) -> Result<Vec<Segment>> {
    let len = u64::from(header.e_phnum(endian)) * size_of::<H::ProgramHeader>() as u64;
    let offset = header.e_phoff(endian).into();
    let table = source.read_vec(heap, offset, len, "the ELF program header table")?;
    let segment = |raw: &H::ProgramHeader| Segment {
        kind: raw.p_type(endian),
        executable: raw.p_flags(endian).contains(elf::PF_X),
        offset: FileOffset(raw.p_offset(endian).into()),
        address: LinkAddress(raw.p_vaddr(endian).into()),
        file_size: raw.p_filesz(endian).into(),
        align: raw.p_align(endian).into(),
    };
    Vec::collect(heap, items(&table).iter().map(segment))
}

/// The sections, and the strings that name them.
fn read_sections<H: FileHeader<Endian = Endianness>>(
    heap: &Heap,
    source: &dyn Source,
    header: &H,
    endian: Endianness,
) -> Result<(Vec<Section>, Vec<u8>)> {
    const WHAT: &str = "the ELF section table";
    let offset = header.e_shoff(endian).into();
    if offset == 0 {
        return Ok((Vec::new(heap), Vec::new(heap)));
    }
    let section = |raw: &H::SectionHeader| Section {
        name: raw.sh_name(endian),
        kind: raw.sh_type(endian),
        flags: raw.sh_flags(endian),
        address: LinkAddress(raw.sh_addr(endian).into()),
        offset: FileOffset(raw.sh_offset(endian).into()),
        size: raw.sh_size(endian).into(),
        link: raw.sh_link(endian),
        info: raw.sh_info(endian),
        align: raw.sh_addralign(endian).into(),
    };
    let read = |count: u64| {
        let len = count.saturating_mul(size_of::<H::SectionHeader>() as u64);
        Vec::collect(heap, items(&source.read_vec(heap, offset, len, WHAT)?).iter().map(section))
    };
    // Numbers that do not fit in the file header are kept in the first section's.
    let sections = match header.e_shnum(endian) {
        0 => read(read(1)?.first().map_or(0, |first| first.size))?,
        count => read(count.into())?,
    };
    let names_index = match header.e_shstrndx(endian) {
        elf::SHN_XINDEX => sections.first().map_or(0, |first| first.link),
        index => index.0.into(),
    };
    let names = match sections.get(names_index as usize) {
        Some(names) => source.read_vec(heap, names.offset.0, names.size, WHAT)?,
        None => Vec::new(heap),
    };
    Ok((sections, names))
}
