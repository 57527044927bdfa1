//! Symbols in order of their addresses.

use core::ops::Range;

use super::host_cache::HostCache;
use super::{KeptFile, Locator};
use crate::bytes::until_nul;
use crate::collections::{Vec, next_index};
use crate::{Heap, Result, Source};

/// Longer names are cut, so that symbols which share one long name cannot multiply it.
pub(super) const NAME_LIMIT: usize = 16 << 10;
/// How many symbols may lie between an address and the start of a symbol that encloses them.
const NESTING_LIMIT: usize = 32;
/// How many entries a search looks back over. Folding identical code makes hundreds of aliases.
pub(super) const ALIAS_LIMIT: usize = 1024;

/// How widely a symbol is seen. Among aliases, the greatest is preferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Binding {
    Weak,
    Local,
    Global,
}

/// A symbol in 16 bytes, since a large library has a quarter of a million.
#[derive(Clone, Copy, Debug)]
pub(super) struct SymbolRow {
    pub address: u64,
    /// Where the name starts in the table's text, or in its file.
    pub name: u32,
    /// The size, above the flags and the binding.
    bits: u32,
}

impl SymbolRow {
    /// The size was stated. Otherwise it is an upper bound, and the next symbol ends this one.
    pub const SIZED: u32 = 1 << 2;
    /// A bare label, which may be a place inside a function.
    pub const LABEL: u32 = 1 << 3;
    /// The name was left in the file.
    pub const DEFERRED: u32 = 1 << 4;
    const SIZE_SHIFT: u32 = 5;

    pub fn new(address: u64, size: u64, name: u32, binding: Binding, flags: u32) -> Self {
        let mut entry = SymbolRow { address, name, bits: flags | binding as u32 };
        entry.set_size(size);
        entry
    }

    /// The same symbol, for other code.
    pub fn moved(mut self, address: u64, size: u64) -> Self {
        self.address = address;
        self.set_size(size);
        self
    }

    fn set_size(&mut self, size: u64) {
        let size = size.min((u32::MAX >> Self::SIZE_SHIFT).into()) as u32;
        self.bits = size << Self::SIZE_SHIFT | self.bits & ((1 << Self::SIZE_SHIFT) - 1);
    }

    pub fn size(&self) -> u64 {
        (self.bits >> Self::SIZE_SHIFT).into()
    }

    pub fn has(&self, flag: u32) -> bool {
        self.bits & flag != 0
    }

    /// Greater for the alias that is preferred, before names are compared.
    pub fn rank(&self) -> u32 {
        self.bits & (Self::SIZED | 3)
    }

    /// Where the symbol ends, or 0 if its size was not stated.
    fn stated_end(&self) -> u64 {
        if self.has(Self::SIZED) { self.address.saturating_add(self.size()) } else { 0 }
    }

    pub fn covers(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.size()
    }
}

/// A string table that was left in a file which the locator keeps open.
#[derive(Clone, Copy, Debug)]
pub(super) struct DeferredNames {
    pub file: KeptFile,
    pub offset: u64,
}

/// One module's symbols, sorted for look-up by address. An ELF symbol table, kallsyms, a JIT map
/// and the names stored in a recording all become one of these.
#[derive(Debug)]
pub(super) struct SymbolIndex {
    pub entries: Vec<SymbolRow>,
    /// Names, each ended by a zero.
    pub text: Vec<u8>,
    pub deferred: Option<DeferredNames>,
    /// Whether a symbol replaces those added before it, as a JIT compiler's do.
    pub latest_wins: bool,
    /// Whether the last of equally good aliases is the usual name, as in kallsyms.
    pub prefers_last_alias: bool,
    pub hosts: HostCache,
    /// How many entries there were when they were last put in order.
    sorted: usize,
}

impl SymbolIndex {
    pub fn new(heap: &Heap) -> Self {
        let (entries, text) = (Vec::new(heap), Vec::new(heap));
        SymbolIndex {
            entries,
            text,
            deferred: None,
            latest_wins: false,
            prefers_last_alias: false,
            hosts: HostCache::default(),
            sorted: 0,
        }
    }

    pub fn add(
        &mut self,
        address: u64,
        size: u64,
        name: &[u8],
        binding: Binding,
        flags: u32,
    ) -> Result<()> {
        let at = next_index(self.text.len())?;
        self.text.reserve(name.len() + 1)?;
        self.entries.push(SymbolRow::new(address, size, at, binding, flags))?;
        self.text.extend_from_slice(name)?;
        self.text.push(0)
    }

    /// Adds a symbol whose size is known.
    pub fn add_sized(&mut self, address: u64, size: u64, name: &[u8]) -> Result<()> {
        self.add(address, size, name, Binding::Global, SymbolRow::SIZED)
    }

    /// Marks an address that no symbol of unknown size reaches.
    pub fn add_boundary(&mut self, address: u64) -> Result<()> {
        self.entries.push(SymbolRow::new(address, 0, 0, Binding::Weak, 0))
    }

    /// Sorts the entries, and drops the labels that lie inside a symbol with a size.
    pub fn sort(&mut self) {
        self.entries.sort_unstable_by_key(|entry| entry.address);
        let entries = &mut self.entries[..];
        let mut at = 0;
        let mut end = 0;
        while let Some(entry) = entries.get(at) {
            if !entry.has(SymbolRow::LABEL) {
                (at, end) = (at + 1, end.max(entry.stated_end()));
                continue;
            }
            let group = aliases_around(entries, at);
            at = group.end;
            end = entries[group.clone()].iter().map(SymbolRow::stated_end).fold(end, u64::max);
            let labels = entries[group].iter_mut().filter(|entry| entry.has(SymbolRow::LABEL));
            labels.filter(|label| label.address < end).for_each(|label| label.set_size(0));
        }
        self.entries.retain(|entry| !entry.has(SymbolRow::LABEL) || entry.size() != 0);
    }

    /// Makes the table ready for [`find`](Self::find). Costs nothing if it already is.
    pub fn finish(&mut self) {
        if self.sorted == self.entries.len() {
            return;
        }
        self.sort();
        let entries = &mut self.entries[..];
        let mut at = 0;
        while let Some(skipped) =
            entries[at..].iter().position(|entry| !entry.has(SymbolRow::SIZED))
        {
            let group = aliases_around(entries, at + skipped);
            at = group.end;
            let next = entries.get(at).map_or(u64::MAX, |next| next.address);
            let group = &mut entries[group];
            // An alias with a size knows better where the code ends.
            let stated =
                group.iter().filter(|entry| entry.has(SymbolRow::SIZED)).map(SymbolRow::size).max();
            let room = stated.unwrap_or(next - group[0].address);
            for entry in group.iter_mut().filter(|entry| !entry.has(SymbolRow::SIZED)) {
                entry.set_size(entry.size().min(room));
            }
        }
        self.entries.retain(|entry| entry.size() != 0);
        self.sorted = self.entries.len();
    }

    /// The aliases that start the innermost symbol around `address`.
    pub fn find(&self, address: u64) -> Option<&[SymbolRow]> {
        self.find_range(address).map(|(aliases, _)| aliases)
    }

    /// The same, and addresses around `address` for which the answer is no other.
    pub fn find_range(&self, address: u64) -> Option<(&[SymbolRow], Range<u64>)> {
        let end = self.entries.partition_point(|entry| entry.address <= address);
        let before = &self.entries[end.saturating_sub(ALIAS_LIMIT)..end];
        let aliases = if self.latest_wins {
            let covering =
                before.iter().rev().take(NESTING_LIMIT).filter(|entry| entry.covers(address));
            covering.max_by_key(|entry| entry.name).map(core::slice::from_ref)
        } else {
            let groups = before.chunk_by(|a, b| a.address == b.address).rev();
            groups.take(NESTING_LIMIT).find(|group| group.iter().any(|entry| entry.covers(address)))
        }?;
        let reach = aliases.iter().map(|entry| entry.address.saturating_add(entry.size())).max()?;
        let is_nearest = !self.latest_wins && aliases[0].address == before.last()?.address;
        let start = if is_nearest { aliases[0].address } else { address };
        Some((aliases, start..self.entries.get(end).map_or(reach, |next| next.address.min(reach))))
    }

    /// For an address that no symbol covers, from the end of those before it to the next. A symbol
    /// of unknown size marks no end.
    pub fn gap(&self, address: u64) -> Range<u64> {
        let (before, after) =
            self.entries.split_at(self.entries.partition_point(|entry| entry.address <= address));
        let ends = before.iter().rev().take(ALIAS_LIMIT).map(SymbolRow::stated_end);
        ends.max().unwrap_or(0)..after.first().map_or(u64::MAX, |next| next.address)
    }

    /// Replaces the contents of `name` with an entry's name.
    pub fn read_name(
        &self,
        locator: &dyn Locator,
        entry: &SymbolRow,
        name: &mut Vec<u8>,
    ) -> Result<()> {
        name.clear();
        if !entry.has(SymbolRow::DEFERRED) {
            return name.extend_from_slice(self.stored_name(entry));
        }
        match self.deferred.and_then(|names| Some((locator.kept(names.file)?, names.offset))) {
            Some((file, offset)) => {
                read_string(file, offset.saturating_add(entry.name.into()), name)
            }
            None => Ok(()),
        }
    }

    /// The name of an entry that is not deferred.
    #[inline(never)]
    pub fn stored_name(&self, entry: &SymbolRow) -> &[u8] {
        let rest = self.text.get(entry.name as usize..).unwrap_or_default();
        until_nul(&rest[..rest.len().min(NAME_LIMIT)])
    }
}

/// The sorted entries that have the address of the one at `at`.
#[inline]
fn aliases_around(entries: &[SymbolRow], at: usize) -> Range<usize> {
    let is_alias = |entry: &&SymbolRow| entry.address == entries[at].address;
    let before = entries[..at].iter().rev().take_while(is_alias).count();
    at - before..at + entries[at..].iter().take_while(is_alias).count()
}

/// Appends the string at `offset`, without the zero that ends it.
pub(super) fn read_string(file: &dyn Source, offset: u64, string: &mut Vec<u8>) -> Result<()> {
    let mut piece = [0; 256];
    for at in (0..NAME_LIMIT as u64).step_by(piece.len()) {
        let len = file.read_at(offset.saturating_add(at), &mut piece)?;
        let text = until_nul(&piece[..len]);
        string.extend_from_slice(text)?;
        if text.len() < piece.len() {
            break;
        }
    }
    Ok(())
}

/// Whether a symbol only tells tools what kind of bytes follow, as `$t` and `$x.1` do, or is one of
/// an assembler's own labels.
pub(super) fn is_marker(name: &[u8]) -> bool {
    matches!(
        name,
        [] | [b'$', b'a' | b'd' | b't' | b'x']
            | [b'$', b'a' | b'd' | b't' | b'x', b'.', ..]
            | [b'$', b'x', b'r', b'v', ..]
            | [b'.', b'L', ..]
    )
}
