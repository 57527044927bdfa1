//! A unit's line program, as rows in order of their addresses.

use gimli::LineProgramHeader;

use super::allowance::{Allowance, Parsed};
use super::sections::{Slice, UnitRef};
use crate::collections::{CompactSort, StringId, Strings, Vec};

/// The paths of a unit's source files. A unit lists many headers that have no code, so each path is
/// put together when it is first needed.
pub(super) struct Files<'r, 'a> {
    unit: UnitRef<'r, 'a>,
    paths: &'r mut Strings,
    allowance: &'r Allowance,
    /// By the file's number in the unit.
    known: Vec<Option<StringId>>,
    path: Vec<u8>,
}

impl<'r, 'a> Files<'r, 'a> {
    pub fn new(
        unit: UnitRef<'r, 'a>,
        paths: &'r mut Strings,
        allowance: &'r Allowance,
    ) -> Parsed<Self> {
        let count = unit.line_program.as_ref().map_or(0, |it| it.header().file_names().len() + 1);
        let (known, path) = (Vec::filled(paths.heap(), count, None)?, Vec::new(paths.heap()));
        Ok(Files { unit, paths, allowance, known, path })
    }

    #[inline]
    pub fn get(&mut self, number: u64) -> Parsed<StringId> {
        match usize::try_from(number).ok().and_then(|at| self.known.get(at)) {
            Some(&Some(known)) => Ok(known),
            Some(None) => self.add(number),
            None => Ok(StringId::EMPTY),
        }
    }

    fn add(&mut self, number: u64) -> Parsed<StringId> {
        let unit = self.unit;
        self.path.clear();
        let header = unit.unit.line_program.as_ref().map(|program| program.header());
        // Before DWARF 5 the files count from 1, and 0 is none.
        let header = header.filter(|header| number != 0 || header.version() >= 5);
        let file = |header: &'r LineProgramHeader<Slice<'a>>| Some((header, header.file(number)?));
        if let Some((header, file)) = header.and_then(file) {
            // Folder 0 is the one in which the compiler ran.
            let folder = file.directory(header).filter(|_| file.directory_index() != 0);
            let folder = folder.map(|folder| unit.attr_string(folder)).transpose()?;
            let name = unit.attr_string(file.path_name())?;
            for part in [unit.comp_dir, folder, Some(name)].into_iter().flatten() {
                self.allowance.spend(part.len())?;
                join(&mut self.path, part.slice())?;
            }
        }
        let id = self.paths.intern(&self.path)?;
        self.known[number as usize] = Some(id);
        Ok(id)
    }
}

/// Appends to a path, or replaces it if `part` is absolute. The compiler may have run on Windows.
pub(super) fn join(path: &mut Vec<u8>, part: &[u8]) -> crate::Result<()> {
    let is_windows = |path: &[u8]| matches!(path, [b'\\', ..] | [_, b':', b'\\', ..]);
    if is_windows(part) || matches!(part, [b'/', ..] | [_, b':', b'/', ..]) {
        path.clear();
    }
    let separator = if is_windows(path) { b'\\' } else { b'/' };
    if path.last().is_some_and(|&last| last != separator) {
        path.push(separator)?;
    }
    path.extend_from_slice(part)
}

/// The line of the addresses from `start` to the next row's. It has no file where there is a gap.
#[derive(Clone, Copy, Default)]
pub(super) struct LineRow {
    pub start: u64,
    pub file: StringId,
    pub line: u32,
}

/// The rows of a unit, which are in order within each sequence of code.
pub(super) struct Lines {
    rows: Vec<LineRow>,
    /// Parts of `rows`, in order and without overlap, each with its first address.
    sequences: Vec<(u64, core::ops::Range<usize>)>,
}

impl Lines {
    /// Leaves out the sequences that start below `floor`, whose code the linker has discarded.
    pub fn read(files: &mut Files<'_, '_>, floor: u64) -> Parsed<Self> {
        let heap = files.known.heap();
        let (mut rows, mut sequences) = (Vec::<LineRow>::new(heap), Vec::new(heap));
        let Some(program) = files.unit.line_program.clone() else {
            return Ok(Lines { rows, sequences });
        };
        files.allowance.spend(program.header().unit_length())?;
        let (mut program, mut first, mut sequence_start) = (program.rows(), 0, None);
        while let Some((_, row)) = program.next_row()? {
            let address = row.address();
            let start = *sequence_start.get_or_insert(address);
            // Of several rows for one address, the last is about its instruction.
            while rows[first..].last().is_some_and(|last| last.start >= address) {
                rows.pop();
            }
            if row.end_sequence() {
                if rows.len() > first {
                    rows.push(LineRow { start: address, ..LineRow::default() })?;
                    sequences.push((rows[first].start, first..rows.len()))?;
                }
                (first, sequence_start) = (rows.len(), None);
            } else if start >= floor {
                let line = row.line().map_or(0, |line| line.get() as u32);
                let file = files.get(row.file_index())?;
                if rows[first..].last().is_none_or(|last| (last.file, last.line) != (file, line)) {
                    rows.push(LineRow { start: address, file, line })?;
                }
            }
        }
        if !sequences.is_sorted_by_key(|(start, _)| *start) {
            sequences.sort_compactly_by_key(|(start, rows)| (*start, rows.start));
        }
        // Functions that the linker folded have one address. The first one counts.
        sequences.dedup_by(|sequence, previous| sequence.0 == previous.0);
        for at in 1..sequences.len() {
            let (next, earlier) = (sequences[at].0, &mut sequences[at - 1].1);
            let own = rows[earlier.clone()].partition_point(|row| row.start < next);
            earlier.end = earlier.start + own;
        }
        Ok(Lines { rows, sequences })
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &LineRow> {
        self.sequences.iter().flat_map(|(_, rows)| &self.rows[rows.clone()])
    }
}
