//! The units of one file's `.debug_info`, and the code that each is about.

use alloc::sync::Arc;
use core::cmp::Reverse;

use gimli::{Abbreviations, DebugAbbrev, DebugAbbrevOffset, DebugInfoOffset, DebugStrOffsetsBase};
use gimli::{Reader as _, Section, UnitType};

use super::allowance::{Allowance, Parsed, Unread, unless_damaged};
use super::entry::Entry;
use super::sections::{Dwarf, Unit};
use super::spans::{Span, sweep};
use crate::collections::{CompactSort, Vec, next_index};
use crate::symbols::address_map::AddressMap;
use crate::{Charge, Heap, Result};

/// `gimli` parses abbreviations onto the global heap, at about this much for each of their bytes.
const ABBREVIATION_GROWTH: usize = 16;

struct Listed {
    offset: usize,
    /// Set once another unit has referred to this one.
    string_offsets: Option<DebugStrOffsetsBase>,
}

/// A table in `.debug_abbrev`.
struct Table {
    offset: usize,
    /// Parsed tables are large, and there is usually one for each unit. So only those are kept that
    /// are sure to be needed again.
    is_kept: bool,
    parsed: Option<(Arc<Abbreviations>, Charge)>,
}

/// Where each unit starts. Its place in this list is its number.
pub(super) struct Units {
    listed: Vec<Listed>,
    tables: Vec<Table>,
}

impl Units {
    /// Reads only the headers. Type units are left out, as are those after a damaged header.
    pub fn list(heap: &Heap, dwarf: &Dwarf<'_>) -> Result<Self> {
        let (mut listed, mut tables) = (Vec::new(heap), Vec::new(heap));
        let mut headers = dwarf.units();
        while let Ok(Some(header)) = headers.next() {
            if !matches!(header.type_(), UnitType::Type { .. } | UnitType::SplitType { .. }) {
                listed.push(Listed { offset: header.offset().0, string_offsets: None })?;
                let offset = header.debug_abbrev_offset().0;
                tables.push(Table { offset, is_kept: false, parsed: None })?;
            }
        }
        next_index(listed.len())?;
        if !tables.is_sorted_by_key(|table| table.offset) {
            tables.sort_compactly_by_key(|table| table.offset);
        }
        tables.dedup_by(|table, previous| {
            previous.is_kept |= table.offset == previous.offset;
            table.offset == previous.offset
        });
        Ok(Units { listed, tables })
    }

    pub fn len(&self) -> usize {
        self.listed.len()
    }

    /// A unit with the header of its line program, and a charge for the memory that they take.
    pub fn open<'a>(
        &mut self,
        dwarf: &Dwarf<'a>,
        number: usize,
        allowance: &Allowance,
    ) -> Parsed<(Unit<'a>, Option<Charge>)> {
        let header = dwarf.unit_header(DebugInfoOffset(self.listed[number].offset))?;
        let (abbreviations, charge) =
            self.abbreviations(dwarf, header.debug_abbrev_offset(), false)?;
        allowance.spend(1)?;
        let unit = Unit::new_with_abbreviations(dwarf, header, abbreviations)?;
        allowance.spend(unit.line_program.as_ref().map_or(0, |it| it.header().header_length()))?;
        Ok((unit, charge))
    }

    /// The unit that holds `offset`, with only what it takes to read names. After `-flto` or `dwz`
    /// most names are in other units than their code, so this is quick from the second time on.
    pub fn open_for_names<'a>(
        &mut self,
        dwarf: &Dwarf<'a>,
        offset: DebugInfoOffset,
        allowance: &Allowance,
    ) -> Parsed<Unit<'a>> {
        let after = self.listed.partition_point(|unit| unit.offset <= offset.0);
        let number = after.checked_sub(1).ok_or(Unread::Damaged)?;
        let header = dwarf.unit_header(DebugInfoOffset(self.listed[number].offset))?;
        let (abbreviations, _) = self.abbreviations(dwarf, header.debug_abbrev_offset(), true)?;
        let Some(str_offsets_base) = self.listed[number].string_offsets else {
            let (unit, _) = self.open(dwarf, number, allowance)?;
            self.listed[number].string_offsets = Some(unit.str_offsets_base);
            return Ok(unit);
        };
        Ok(Unit {
            header,
            abbreviations,
            str_offsets_base,
            name: None,
            comp_dir: None,
            low_pc: 0,
            addr_base: gimli::DebugAddrBase(0),
            loclists_base: gimli::DebugLocListsBase(0),
            rnglists_base: gimli::DebugRngListsBase(0),
            line_program: None,
            dwo_id: None,
        })
    }

    fn abbreviations(
        &mut self,
        dwarf: &Dwarf<'_>,
        DebugAbbrevOffset(offset): DebugAbbrevOffset,
        keeps: bool,
    ) -> Parsed<(Arc<Abbreviations>, Option<Charge>)> {
        let at = self.tables.partition_point(|table| table.offset < offset);
        if let Some((parsed, _)) = &self.tables.get(at).ok_or(Unread::Damaged)?.parsed {
            return Ok((parsed.clone(), None));
        }
        // A table ends where the next one starts, at the latest.
        let mut bytes = *dwarf.debug_abbrev.reader();
        bytes.truncate(self.tables.get(at + 1).map_or(bytes.len(), |next| next.offset))?;
        bytes.skip(offset)?;
        let charge = self.tables.heap().charge(bytes.len().saturating_mul(ABBREVIATION_GROWTH))?;
        let table = &mut self.tables[at];
        // A damaged table counts as an empty one, so that it is not parsed again and again.
        let parsed = DebugAbbrev::from(bytes).abbreviations(DebugAbbrevOffset(0));
        let parsed = Arc::new(parsed.unwrap_or_default());
        if !keeps && !table.is_kept {
            return Ok((parsed, Some(charge)));
        }
        table.parsed = Some((parsed.clone(), charge));
        Ok((parsed, None))
    }

    /// For each address, the number of its unit plus one, or 0. There is no code below `floor`.
    pub fn map(
        &mut self,
        dwarf: &Dwarf<'_>,
        floor: u64,
        allowance: &Allowance,
    ) -> Result<AddressMap<u32>> {
        let heap = self.listed.heap().clone();
        let mut spans = Vec::new(&heap);
        let mut is_known = Vec::filled(&heap, self.len(), false)?;
        // `.debug_aranges` saves opening the units, but may lack some.
        let mut sets = dwarf.debug_aranges.headers();
        while let Ok(Some(set)) = sets.next() {
            let offset = set.debug_info_offset().0;
            let Ok(number) = self.listed.binary_search_by_key(&offset, |unit| unit.offset) else {
                continue;
            };
            let mut entries = set.entries();
            // rustc has written entries that overflow. Those after them are sound.
            while let Some(entry) = entries.next().transpose() {
                if let Ok(gimli::Range { begin, end }) = entry.map(|entry| entry.range()) {
                    is_known[number] = true;
                    spans.push(Span { start: begin, end, owner: number as u32 })?;
                }
            }
        }
        for number in (0..self.len()).filter(|&number| !is_known[number]) {
            unless_damaged(self.add_spans(dwarf, number, allowance, &mut spans))?;
        }
        spans.retain(|span| floor <= span.start && span.start < span.end);
        let mut map = AddressMap::with_capacity(&heap, 0)?;
        sweep(spans, &mut |address, open| {
            // A unit may claim the gaps between its functions, and several the one copy that the
            // linker kept of a function. That copy is the first unit's.
            let inner = open.iter().min_by_key(|span| Reverse(span.start));
            map.push(address, inner.map_or(0, |span| span.owner + 1))
        })?;
        map.finish()
    }

    /// Adds the ranges that a unit states, or else those of its line program.
    fn add_spans(
        &mut self,
        dwarf: &Dwarf<'_>,
        number: usize,
        allowance: &Allowance,
        spans: &mut Vec<Span>,
    ) -> Parsed<()> {
        let (unit, _charge) = self.open(dwarf, number, allowance)?;
        let (owner, before) = (number as u32, spans.len());
        let mut entries = unit.entries_raw(None)?;
        let root = entries.read_abbreviation()?.ok_or(Unread::Damaged)?;
        if root.tag() == gimli::DW_TAG_partial_unit {
            return Ok(());
        }
        let root = Entry::read(&mut entries, root)?;
        root.add_spans(unit.unit_ref(dwarf), owner, allowance, spans)?;
        if let Some(program) = unit.line_program.filter(|_| spans.len() == before) {
            allowance.spend(program.header().unit_length())?;
            let (mut rows, mut first) = (program.rows(), None);
            while let Some((_, row)) = rows.next_row()? {
                let start = *first.get_or_insert(row.address());
                if row.end_sequence() {
                    spans.push(Span { start, end: row.address(), owner })?;
                    first = None;
                }
            }
        }
        Ok(())
    }
}
