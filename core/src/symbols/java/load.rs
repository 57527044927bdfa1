//! Finds the dex files that a recording points to.
//!
//! A dex file has no build ID, so it is looked for only at its path, and must agree with all that
//! the recording does know: the offset of each dex file in it, and each stored method.

use super::{SHARED, append, dex};
use crate::collections::{CompactSort, Vec, next_index};
use crate::symbols::image::tolerate;
use crate::symbols::load::{Found, Loader, Names};
use crate::symbols::recorded::Recorded;
use crate::symbols::table::{ALIAS_LIMIT, SymbolIndex};
use crate::symbols::{Miss, Request, Want, zip};
use crate::{Heap, Result, Source};

impl Loader<'_> {
    /// The methods of the dex files that the recording lists in this module.
    #[cold]
    pub fn load_dex(self, recorded: &Recorded) -> Result<Found<Names>> {
        let Some((starts @ [_, ..], stored)) = recorded.dex_file(self.modules, self.id) else {
            return Ok(Err(Miss::NoSymbol));
        };
        // ART unpacks a compressed dex file into memory, and simpleperf calls that `a.apk!/classes.dex`.
        let split = self.path.windows(2).position(|pair| pair == b"!/");
        let (path, member) = split.map(|at| (&self.path[..at], &self.path[at + 2..])).unzip();
        let request = Request::new(self.modules, self.id, Want::Binary);
        let request = Request { path: path.unwrap_or(self.path), ..request };
        let mut found = Err(Miss::NotFound);
        let held_back = self.locator.search(&request, &mut |file| {
            found = match tolerate(read(self.heap, file, member, starts))? {
                Ok(table) if has_all(&table, stored) => Ok(table),
                Ok(_) | Err(dex::NO_DEX) => Err(Miss::OtherCode),
                Err(error) => Err(Miss::Unreadable(error)),
            };
            Ok(found.is_ok())
        })?;
        let mut table = match found {
            Ok(table) => table,
            Err(Miss::NotFound) => return Ok(Err(held_back.unwrap_or(Miss::NotFound))),
            Err(miss) => return Ok(Err(miss)),
        };
        mark_shared_code(&mut table)?;
        let ranges = Some(SymbolIndex::new(self.heap));
        Ok(Ok(Names { ranges, ..Names::listed(table, 0) }))
    }
}

#[cold]
fn read(
    heap: &Heap,
    file: &dyn Source,
    member: Option<&[u8]>,
    starts: &[u64],
) -> Result<SymbolIndex> {
    let mut table = SymbolIndex::new(heap);
    match member {
        Some(name) => {
            let unpacked = zip::unpack(heap, file, name)?.ok_or(dex::NO_DEX)?;
            dex::add_methods(&mut table, &unpacked, starts)?;
        }
        None => dex::add_methods(&mut table, file, starts)?,
    }
    table.finish();
    Ok(table)
}

/// Whether each stored method is in the file, at the same offset and with the same size.
#[cold]
fn has_all(table: &SymbolIndex, stored: &SymbolIndex) -> bool {
    stored.entries.iter().filter(|wanted| wanted.size() != 0).all(|wanted| {
        let sharers = table.find(wanted.address).unwrap_or_default();
        // A search returns only so many, and the wanted one may be among the others.
        let is_crowd = sharers.len() == ALIAS_LIMIT;
        sharers.iter().any(|found| {
            (found.address, found.size()) == (wanted.address, wanted.size())
                && (is_crowd || table.stored_name(found) == stored.stored_name(wanted))
        })
    })
}

/// Methods with equal bytecode may share it, and nothing tells which of them ran. The first stands
/// for all, and its name says so.
#[cold]
fn mark_shared_code(table: &mut SymbolIndex) -> Result<()> {
    let mut entries = table.entries.take();
    for sharers in entries.chunk_by_mut(|one, other| one.address == other.address) {
        // Names are stored in the order of the file.
        sharers.sort_compactly_by_key(|it| it.name);
        let name = table.stored_name(&sharers[0]);
        if sharers.iter().any(|other| table.stored_name(other) != name) {
            let marked = &mut Vec::new(table.text.heap());
            append(marked, &[name, SHARED, &[0]])?;
            let at = next_index(table.text.len())?;
            append(&mut table.text, &[marked])?;
            sharers.iter_mut().for_each(|sharer| sharer.name = at);
        }
    }
    table.entries = entries;
    Ok(())
}
