//! A unit's functions, and the calls that were inlined into them.

use gimli::{AttributeValue, DebugInfoOffset, UnitOffset};

use super::allowance::{Allowance, Parsed, Unread, unless_damaged};
use super::entry::{Entry, Value};
use super::lines::Files;
use super::sections::{Dwarf, UnitRef};
use super::spans::Span;
use super::units::Units;
use crate::collections::{HashMap, StringId, Strings, Vec, next_index};
use crate::symbols::location::MOST_LOCATIONS;
use crate::symbols::table::NAME_LIMIT;

/// How many references may lead to a name. Real ones take two or three.
const REFERENCE_LIMIT: u32 = 16;
/// `DW_LANG_C_plus_plus`, and its versions of 2003, 2011, 2014, 2017 and 2020.
const CPP: [u32; 6] = [0x04, 0x19, 0x1a, 0x21, 0x2a, 0x2b];

/// A function, or a copy of one that was inlined. Scopes count from 1, in the order of their
/// entries, so a caller has a smaller number than what was inlined into it.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    /// See [`split_name`].
    pub name: StringId,
    /// The scope that this one was inlined into, or 0.
    pub caller: u32,
    pub call_file: StringId,
    pub call_line: u32,
}

/// All of a unit's scopes.
pub(super) struct Functions {
    pub scopes: Vec<Scope>,
    pub spans: Vec<Span>,
    /// The scopes that are nested too deeply, in order. Nothing is said of their code.
    pub too_deep: Vec<u32>,
}

/// A scope's name as stored, and the line and column that declare it if it is an inlined C++
/// function with no linkage name. GCC gives none to what is local to a file, so nothing else tells
/// such overloads apart. The numbers are kept after a zero, which no name has.
pub(super) fn split_name(text: &[u8]) -> (&[u8], Option<[u32; 2]>) {
    match text.split_last_chunk() {
        Some((name, &[0, a, b, c, d, e, f, g, h])) => {
            (name, Some([[a, b, c, d], [e, f, g, h]].map(u32::from_le_bytes)))
        }
        _ => (text, None),
    }
}

/// Finds the names of one unit's entries, which are often in other entries.
pub(super) struct NameReader<'r, 'a> {
    pub unit: UnitRef<'r, 'a>,
    /// The units of the unit's own file and of its supplement. A split unit refers to neither.
    pub others: [Option<(&'r Dwarf<'a>, &'r mut Units)>; 2],
    pub names: &'r mut Strings,
    pub allowance: &'r Allowance,
}

impl<'a> NameReader<'_, 'a> {
    /// The linkage name of an entry of `unit`, or else its plain one. `file` is an index of `others`.
    fn name(
        &mut self,
        (unit, file): (UnitRef<'_, 'a>, usize),
        entry: &Entry<'a>,
        references: u32,
    ) -> Parsed<&'a [u8]> {
        let mut own = [entry.linkage_name, entry.name].into_iter().flatten();
        if let Some(name) = own.find_map(|name| unit.attr_string(name).ok()) {
            self.allowance.spend(name.len())?;
            return Ok(&name.slice()[..name.len().min(NAME_LIMIT)]);
        }
        let (file, offset) = match entry.origin.filter(|_| references < REFERENCE_LIMIT) {
            Some(AttributeValue::UnitRef(offset)) => {
                return self.name((unit, file), &self.entry_at(unit, offset)?, references + 1);
            }
            Some(AttributeValue::DebugInfoRef(offset)) => (file, offset),
            Some(AttributeValue::DebugInfoRefSup(offset)) => (1, offset),
            _ => return Ok(b""),
        };
        let Some((dwarf, units)) = &mut self.others[file] else { return Ok(b"") };
        let dwarf = *dwarf;
        let other = units.open_for_names(dwarf, offset, self.allowance)?;
        let offset = DebugInfoOffset::to_unit_offset(&offset, &other).ok_or(Unread::Damaged)?;
        let other = other.unit_ref(dwarf);
        self.name((other, file), &self.entry_at(other, offset)?, references + 1)
    }

    fn entry_at(&self, unit: UnitRef<'_, 'a>, offset: UnitOffset) -> Parsed<Entry<'a>> {
        let mut entries = unit.entries_raw(Some(offset))?;
        let form = entries.read_abbreviation()?.ok_or(Unread::Damaged)?;
        let entry = Entry::read(&mut entries, form)?;
        self.allowance.spend(entries.next_offset().0 - offset.0 + form.attributes().len())?;
        Ok(entry)
    }

    /// Where the function is declared that `call` is a copy of.
    fn declaration(&self, call: &Entry<'a>) -> Option<[u32; 2]> {
        let follow = |link: Option<Value<'a>>| match link? {
            AttributeValue::UnitRef(offset) => self.entry_at(self.unit, offset).ok(),
            _ => None,
        };
        let origin = follow(call.origin)?;
        let specification = follow(origin.origin.filter(|_| origin.has_specification));
        Some(specification.unwrap_or(origin).declared).filter(|&[line, _]| line != 0)
    }

    /// A name that cannot be read is empty.
    fn intern(&mut self, entry: &Entry<'a>, is_cpp_call: bool) -> crate::Result<StringId> {
        let name = unless_damaged(self.name((self.unit, 0), entry, 0))?.unwrap_or_default();
        let is_plain = is_cpp_call && !matches!(name, [] | [b'_', b'Z' | b'R', ..]);
        let Some(place) = is_plain.then(|| self.declaration(entry)).flatten() else {
            return self.names.intern(name);
        };
        let mut text = Vec::from_slice(self.names.heap(), name)?;
        text.push(0)?;
        text.extend_from_slice(place.map(u32::to_le_bytes).as_flattened())?;
        self.names.intern(&text)
    }
}

impl Functions {
    /// Leaves out the functions below `floor` and at 0, which is where linkers put the DWARF of
    /// discarded code. From there a long function would cover real ones.
    pub fn read(
        reader: &mut NameReader<'_, '_>,
        files: &mut Files<'_, '_>,
        floor: u64,
    ) -> Parsed<Self> {
        let (unit, allowance, heap) = (reader.unit, reader.allowance, reader.names.heap().clone());
        let (mut scopes, mut spans, mut too_deep) =
            (Vec::new(&heap), Vec::new(&heap), Vec::new(&heap));
        // The names of the functions that were inlined, by the offset of their entries.
        let mut inlined = HashMap::new(&heap);
        // For each function and call around the entry: its depth in the tree, and its scope with
        // the number of its callers. One that has no code has no scope.
        let mut around = Vec::<(isize, Option<(u32, usize)>)>::new(&heap);
        let mut entries = unit.entries_raw(None)?;
        let root = entries.read_abbreviation()?.ok_or(Unread::Damaged)?;
        let is_cpp = CPP.contains(&Entry::read(&mut entries, root)?.language);
        while !entries.is_empty() {
            let depth = entries.next_depth();
            let Some(form) = entries.read_abbreviation()? else { continue };
            allowance.spend(form.attributes().len())?;
            while around.last().is_some_and(|outer| outer.0 >= depth) {
                around.pop();
            }
            let place = match form.tag() {
                gimli::DW_TAG_subprogram => Some((0, 0)),
                gimli::DW_TAG_inlined_subroutine => {
                    around.last().and_then(|outer| outer.1).map(|(scope, level)| (scope, level + 1))
                }
                _ => {
                    entries.skip_attributes(form.attributes())?;
                    continue;
                }
            };
            let place =
                place.filter(|&(_, level)| level <= MOST_LOCATIONS && Entry::has_code(form));
            let Some((caller, level)) = place else {
                entries.skip_attributes(form.attributes())?;
                around.push((depth, None))?;
                continue;
            };
            let entry = Entry::read(&mut entries, form)?;
            let (number, before) = (next_index(scopes.len() + 1)?, spans.len());
            entry.add_spans(unit, number, allowance, &mut spans)?;
            if caller == 0 && spans[before..].iter().any(|span| span.start < floor.max(1)) {
                spans.truncate(before);
            }
            if spans.len() == before {
                around.push((depth, None))?;
                continue;
            }
            around.push((depth, Some((number, level))))?;
            if level == MOST_LOCATIONS {
                too_deep.push(number)?;
            }
            let origin = match entry.origin.filter(|_| caller != 0) {
                _ if entry.name.is_some() || entry.linkage_name.is_some() => None,
                Some(AttributeValue::UnitRef(offset)) => Some((0u8, offset.0)),
                Some(AttributeValue::DebugInfoRef(offset)) => Some((1, offset.0)),
                Some(AttributeValue::DebugInfoRefSup(offset)) => Some((2, offset.0)),
                _ => None,
            };
            let name = match origin.and_then(|origin| inlined.get(&origin)) {
                Some(&known) => known,
                None => {
                    let name = reader.intern(&entry, is_cpp && caller != 0)?;
                    origin.map(|origin| inlined.insert(origin, name)).transpose()?;
                    name
                }
            };
            let call_file = entry.call_file.map_or(Ok(StringId::EMPTY), |file| files.get(file))?;
            scopes.push(Scope { name, caller, call_file, call_line: entry.call_line })?;
        }
        Ok(Functions { scopes, spans, too_deep })
    }
}
