//! Where functions start and end, from the unwinding tables that stripping leaves in a binary.

use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame};
use gimli::{DW_EH_PE_datarel, DW_EH_PE_pcrel, DW_EH_PE_sdata4, Reader, UnwindSection};
use object::elf::{PT_ARM_EXIDX, PT_GNU_EH_FRAME};

use super::image::tolerate;
use super::table::{Binding, SymbolIndex, SymbolRow};
use crate::elf::Elf;
use crate::{LinkAddress, Result};

/// A table of symbols without names, one for each function that the binary can unwind.
pub(super) fn read(binary: &Elf<'_>) -> Result<SymbolIndex> {
    let mut table = SymbolIndex::new(binary.heap());
    // An object file's tables have no addresses yet.
    if !binary.is_relocatable() {
        for add in [add_eh_frame, add_debug_frame, add_exidx] {
            // One broken table does not cost the others.
            let _ = tolerate(add(&mut table, binary))?;
        }
    }
    table.finish();
    Ok(table)
}

/// Signed offsets of 32 bits, from their own place and from the start of `.eh_frame_hdr`.
const FROM_PLACE: u8 = DW_EH_PE_pcrel.0 | DW_EH_PE_sdata4.0;
const FROM_HEADER: u8 = DW_EH_PE_datarel.0 | DW_EH_PE_sdata4.0;

fn add_eh_frame(table: &mut SymbolIndex, binary: &Elf<'_>) -> Result<()> {
    let segment = binary.segments().iter().find(|it| it.kind == PT_GNU_EH_FRAME);
    let header = segment.map(|it| tolerate(binary.read_loaded(it.address, it.file_size)));
    let header = header.transpose()?.and_then(|read| read.ok());
    let (words, _) = header.as_deref().unwrap_or_default().as_chunks();
    let base = segment.map_or(0, |it| it.address.0);
    let endian = binary.header().endian;
    let (address, bytes) = match (binary.section(".eh_frame"), words) {
        (Some(section), _) => (section.address, binary.section_bytes(section)?),
        // `sstrip` removes the section table. The header's second word still points to the start.
        (None, &[[1, FROM_PLACE, _, _], pointer, ..]) => {
            let address = LinkAddress(endian.relative(base.wrapping_add(4), pointer));
            (address, binary.read_loaded(address, u64::MAX)?)
        }
        _ => return Ok(()),
    };
    let mut section = EhFrame::new(&bytes, endian.for_gimli());
    section.set_address_size(binary.header().word_size);
    // The header lists the entries in order. If all are in the usual encoding, that saves parsing
    // and sorting them.
    if let [[1, _, 0x03, FROM_HEADER], _, _, pairs @ ..] = words {
        let (pairs, before) = (pairs.as_chunks::<2>().0, table.entries.len());
        let (bases, mut usual) =
            (BaseAddresses::default().set_eh_frame(address.0), [usize::MAX; 8]);
        let listed = pairs.iter().map_while(|pair| {
            let [start, entry] = pair.map(|offset| endian.relative(base, offset));
            let at = usize::try_from(entry.checked_sub(address.0)?).ok()?;
            let &[_, back, offset, len] = bytes.get(at..)?.as_chunks().0.first_chunk()?;
            let common = (at + 4).checked_sub(endian.u32(back) as usize)?;
            if !usual.contains(&common) {
                let common_entry = section.cie_from_offset(&bases, common.into()).ok()?;
                common_entry.fde_address_encoding().filter(|it| it.0 == FROM_PLACE)?;
                usual.copy_within(..7, 1);
                usual[0] = common;
            }
            let agrees = endian.relative(entry.wrapping_add(8), offset) == start;
            agrees.then(|| range(start, endian.u32(len).into()))
        });
        table.entries.reserve(pairs.len())?;
        table.entries.extend(listed)?;
        if !pairs.is_empty() && table.entries.len() - before == pairs.len() {
            table.entries.retain(|entry| entry.address != 0);
            return Ok(());
        }
        table.entries.truncate(before);
    }
    add_entries(table, &section, address)
}

fn range(start: u64, len: u64) -> SymbolRow {
    SymbolRow::new(start, len, 0, Binding::Local, SymbolRow::SIZED)
}

fn add_debug_frame(table: &mut SymbolIndex, binary: &Elf<'_>) -> Result<()> {
    let Some(section) = binary.section(".debug_frame") else { return Ok(()) };
    let bytes = binary.section_bytes(section)?;
    let mut section = DebugFrame::new(&bytes, binary.header().endian.for_gimli());
    section.set_address_size(binary.header().word_size);
    add_entries(table, &section, LinkAddress(0))
}

fn add_entries<R: Reader>(
    table: &mut SymbolIndex,
    section: &impl UnwindSection<R>,
    address: LinkAddress,
) -> Result<()> {
    let bases = BaseAddresses::default().set_eh_frame(address.0);
    let mut entries = section.entries(&bases);
    while let Ok(Some(entry)) = entries.next() {
        // Linkers leave the entries of discarded functions at address 0.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(UnwindSection::cie_from_offset)
            && let start @ 1.. = entry.initial_address()
        {
            table.entries.push(range(start, entry.len()))?;
        }
    }
    Ok(())
}

/// An entry of `.ARM.exidx` reaches to the next. One that says "cannot unwind" stands for any
/// amount of code that was compiled without tables, and so is no function.
fn add_exidx(table: &mut SymbolIndex, binary: &Elf<'_>) -> Result<()> {
    const CANNOT_UNWIND: u32 = 1;
    let endian = binary.header().endian;
    let index = binary.segments().iter().find(|it| it.kind == PT_ARM_EXIDX);
    let Some(index) = index.filter(|_| binary.header().arch.info().has_exidx) else {
        return Ok(());
    };
    let mut place = index.address.0 as u32;
    for &[offset, rule] in
        binary.read_loaded(index.address, index.file_size)?.as_chunks().0.as_chunks().0
    {
        // The offset has 31 bits.
        let start = place.wrapping_add_signed((endian.u32(offset) as i32) << 1 >> 1) & !1;
        let size = if endian.u32(rule) == CANNOT_UNWIND { 0 } else { u64::MAX };
        table.entries.push(SymbolRow::new(start.into(), size, 0, Binding::Local, 0))?;
        place = place.wrapping_add(8);
    }
    Ok(())
}
