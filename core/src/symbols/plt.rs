//! The stubs through which a binary calls functions that are chosen at run time.
//!
//! Linkers lay them out in many ways, so nothing is counted. Each stub is decoded as far as the
//! slot that it jumps through, and the relocation of that slot names it.

use super::table::read_string;
use super::window::Buffered;
use crate::arch::plt::{self, StubReader};
use crate::bytes::{Bytes, until_nul};
use crate::collections::{CompactSort, HashMap, Vec, next_index};
use crate::elf::{Elf, Relocation, Section};
use crate::{Arch, Heap, LinkAddress, Result, Source};

const SECTIONS: [&str; 6] = [".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt", ".MIPS.stubs"];
/// A file has two or three. A hostile one may list the same relocations many times.
const RELOCATION_SECTION_LIMIT: usize = 8;

/// What a stub calls.
#[derive(Clone, Copy, Debug)]
pub(super) enum Callee {
    /// The function whose name starts here in [`Stubs::names`].
    Named(u32),
    /// Whatever the function at this address picks, which has the callee's name.
    PickedBy(u64),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Stub {
    pub address: u64,
    pub size: u64,
    callee: Option<Callee>,
}

/// The stubs of one binary, in order of their addresses.
#[derive(Debug)]
pub(super) struct Stubs {
    stubs: Vec<Stub>,
    /// Each ends with a zero.
    names: Vec<u8>,
}

impl Stubs {
    pub fn new(heap: &Heap) -> Self {
        Stubs { stubs: Vec::new(heap), names: Vec::new(heap) }
    }

    pub fn find(&self, address: u64) -> Option<(Stub, Callee)> {
        let before = self.stubs.partition_point(|stub| stub.address <= address);
        let stub =
            *self.stubs[..before].last().filter(|stub| address - stub.address < stub.size)?;
        Some((stub, stub.callee?))
    }

    /// The address and the size of each.
    pub fn extents(&self) -> impl Iterator<Item = (u64, u64)> {
        self.stubs.iter().map(|stub| (stub.address, stub.size))
    }

    pub fn name_at(&self, start: u32) -> &[u8] {
        until_nul(&self.names[start as usize..])
    }

    /// From the end of the last stub that starts at or before `address`, to the start of the next.
    pub fn gap(&self, address: u64) -> core::ops::Range<u64> {
        let (before, after) =
            self.stubs.split_at(self.stubs.partition_point(|stub| stub.address <= address));
        before.last().map_or(0, |stub| stub.address.saturating_add(stub.size))
            ..after.first().map_or(u64::MAX, |stub| stub.address)
    }

    fn callee(&mut self, imports: &Imports<'_>, relocation: Relocation) -> Result<Option<Callee>> {
        let binary = imports.binary;
        if relocation.symbol == 0 {
            let stored = binary.read_loaded(LinkAddress(relocation.place), 8)?;
            let stored = binary.read_word(&mut Bytes::new(&stored, binary.header().endian));
            return Ok(relocation.addend.or(stored).map(Callee::PickedBy));
        }
        self.named(imports, relocation.symbol)
    }

    fn named(&mut self, imports: &Imports<'_>, symbol: u32) -> Result<Option<Callee>> {
        let Imports { binary, table: Some([entries, strings]) } = imports else { return Ok(None) };
        // An entry of either size starts with the offset of its name.
        let (size, mut name) = (if binary.header().word_size == 8 { 24 } else { 16 }, [0; 4]);
        // Real names are each in the file once, which bounds what hostile ones can cost.
        let has_room = self.names.len() as u64 <= binary.source().size();
        if !has_room || entries.read_at(u64::from(symbol) * size, &mut name)? != name.len() {
            return Ok(None);
        }
        let start = next_index(self.names.len())?;
        read_string(strings, binary.header().endian.u32(name).into(), &mut self.names)?;
        self.names.push(0).map(|()| Some(Callee::Named(start)))
    }
}

/// A binary, with the entries and the strings of its dynamic symbols.
struct Imports<'a> {
    binary: &'a Elf<'a>,
    table: Option<[Buffered<'a>; 2]>,
}

/// The address from which the stubs of 32-bit x86 count. mold differs from the other linkers.
fn offset_table(binary: &Elf<'_>) -> Result<u64> {
    let comment = binary.section(".comment").filter(|_| binary.header().arch == Arch::X86);
    let comment = comment.map(|section| binary.section_bytes(section)).transpose()?;
    let is_molds = comment.is_some_and(|text| text.windows(5).any(|word| word == b"mold "));
    let table = binary.section(".got.plt").filter(|_| !is_molds).or(binary.section(".got"));
    Ok(table.map_or(0, |table| table.address.0))
}

pub(super) fn read(binary: &Elf<'_>) -> Result<Stubs> {
    let heap = binary.heap();
    let mut found = Stubs::new(heap);
    if binary.is_relocatable() {
        return Ok(found);
    }
    let got = offset_table(binary)?;
    let decode = binary.header().arch.info().plt_stub;
    let buffered = |part: Section| Buffered::new(heap, binary.source(), part.offset.0, part.size);
    let table = binary.dynamic_symbols().map(|table| [table.entries, table.strings].map(buffered));
    let imports = &Imports { binary, table };
    let (mut by_slot, mut slots) = (HashMap::new(heap), [u64::MAX, 0]);
    for section in SECTIONS.iter().filter_map(|name| binary.section(name)) {
        let code = binary.section_bytes(section)?;
        let mut at = 0;
        while at < code.len() {
            let address = section.address.0.wrapping_add(at as u64);
            let mut reader = StubReader { rest: &code[at..], address, got };
            let Some(jump) = decode(&mut reader) else {
                at += 4;
                continue;
            };
            if let Some(previous) = found.stubs.last_mut().filter(|stub| stub.address < address) {
                previous.size = previous.size.min(address - previous.address);
            }
            let callee = match jump.callee {
                plt::Callee::InSlot(slot) => {
                    slots = [slot.min(slots[0]), slot.max(slots[1])];
                    by_slot.insert(slot, found.stubs.len()).map(|_| None)?
                }
                plt::Callee::Symbol(symbol) => found.named(imports, symbol)?,
            };
            let size = jump.size_limit.min(code.len() - at) as u64;
            found.stubs.push(Stub { address, size, callee })?;
            at = (code.len() - reader.rest.len()).next_multiple_of(4);
        }
    }
    // The last list is the stubs' own. The long one before it is needed only by some linkers'.
    let lists =
        binary.sections().iter().rev().filter(|list| list.holds_relocations() && list.is_loaded());
    for list in lists.take(RELOCATION_SECTION_LIMIT) {
        if by_slot.is_empty() {
            break;
        }
        binary.visit_relocations(list, &mut |relocation| {
            if (slots[0]..=slots[1]).contains(&relocation.place)
                && let Some(index) = by_slot.remove(&relocation.place)
            {
                found.stubs[index].callee = found.callee(imports, relocation)?;
            }
            Ok(())
        })?;
    }
    found.stubs.sort_compactly_by_key(|stub| stub.address);
    Ok(found)
}
