//! The symbols that frames were found in, which are few among those of the tables.

mod forget;

use core::fmt::Write;
use core::ops::Range;

use super::image::tolerate;
use super::load::Names;
use super::plt::Callee;
use super::recent::RecentAnswers;
use super::spellings::Spellings;
use super::table::{SymbolIndex, SymbolRow};
use super::{Locator, alias};
use crate::bytes::file_name;
use crate::collections::{HashMap, StringId, Vec, index_type, next_index};
use crate::module::ModuleId;
use crate::{Error, Heap, Result};

index_type! {
    /// A symbol's number in one [`Symbolizer`](super::Symbolizer). Two functions of one name have
    /// two numbers.
    SymbolId
}

#[derive(Debug)]
pub(super) struct SampledSymbol {
    pub module: ModuleId,
    /// The offset of a frame at its first instruction.
    pub start: u64,
    pub address: u64,
    pub size: u64,
    pub raw_name: StringId,
    /// Whether it is only a range of an unwinding table, with a name made from its address.
    pub is_range: bool,
    #[cfg(feature = "java")]
    pub retraced: super::java::Retraced,
}

/// The symbols that were hit.
#[derive(Debug)]
pub(super) struct SampledSymbols {
    pub symbols: Vec<SampledSymbol>,
    by_start: HashMap<(ModuleId, u64, u64), SymbolId>,
    pub names: Spellings,
    pub recent: RecentAnswers,
    last: Option<SymbolRange>,
}

/// Addresses of a loaded table that all lie in one symbol. The next frame is often among them.
#[derive(Debug)]
struct SymbolRange {
    /// The modules of the frame and of the table, where the binary starts, and how much greater offsets
    /// are than addresses.
    table: ([ModuleId; 2], u64, u64),
    addresses: Range<u64>,
    symbol: SymbolId,
}

/// An offset that lies inside the instruction which a frame stands for.
#[derive(Clone, Copy)]
pub(super) struct ModuleOffset {
    pub module: ModuleId,
    pub offset: u64,
}

impl ModuleOffset {
    /// Given that this place has `address`, the key of the symbol at `start`. A JIT compiler may
    /// put shorter code at the start of older code, so the size is part of it.
    fn key(self, address: u64, (start, size): (u64, u64)) -> (ModuleId, u64, u64) {
        (self.module, self.offset.wrapping_sub(address.wrapping_sub(start)), size)
    }
}

impl SampledSymbols {
    pub fn new(heap: &Heap) -> Self {
        let (symbols, by_start) = (Vec::new(heap), HashMap::new(heap));
        let (names, recent) = (Spellings::new(heap), RecentAnswers::new(heap));
        SampledSymbols { symbols, by_start, names, recent, last: None }
    }

    /// `owner` is the module that has these names, and `start` is where their binary starts in it.
    pub fn find_in(
        &mut self,
        (names, owner, start): (&Names, ModuleId, u64),
        locator: &dyn Locator,
        place: ModuleOffset,
        address: u64,
    ) -> Result<Option<SymbolId>> {
        let table = ([place.module, owner], start, place.offset.wrapping_sub(address));
        if let Some(last) = &self.last
            && last.table == table
            && last.addresses.contains(&address)
        {
            return Ok(Some(last.symbol));
        }
        let Some((stub, callee)) = names.stubs.find(address) else {
            let found = names.table.find_range(address);
            let Some((aliases, range)) = found else { return Ok(None) };
            let symbol = self.add_best(&names.table, aliases, locator, place, address)?;
            let addresses = address..range.end.min(names.stubs.gap(address).end);
            self.last = symbol.map(|symbol| SymbolRange { table, addresses, symbol });
            return Ok(symbol);
        };
        let heap = self.symbols.heap();
        let name = match callee {
            Callee::Named(at) => Some(Vec::from_slice(heap, names.stubs.name_at(at))?),
            Callee::PickedBy(picker) => {
                let aliases =
                    names.table.find(picker).filter(|found| picker - found[0].address <= 1);
                alias::choose(&names.table, locator, aliases.unwrap_or_default())?
                    .map(|(_, name)| name)
            }
        };
        let Some(mut name) = name else { return Ok(None) };
        // The version of a symbol means nothing for its stub.
        name.truncate(name.iter().position(|&byte| byte == b'@').unwrap_or(name.len()));
        name.extend_from_slice(b"@plt")?;
        self.add(place, address, (stub.address, stub.size), &name).map(Some)
    }

    /// The function without a name that holds `place`, in the binary at `path`.
    pub fn find_range(
        &mut self,
        (names, path): (&Names, &[u8]),
        place: ModuleOffset,
        address: u64,
    ) -> Result<Option<SymbolId>> {
        let Some(Range { start, end }) = names.nameless_range(address) else { return Ok(None) };
        let mut name = Vec::from_slice(self.symbols.heap(), file_name(path))?;
        write!(name, "+{start:#x}").map_err(|_| Error::OutOfMemory)?;
        let id = self.add(place, address, (start, end - start), &name)?;
        self.symbols[id.index()].is_range = true;
        Ok(Some(id))
    }

    pub fn find(
        &mut self,
        table: &SymbolIndex,
        locator: &dyn Locator,
        place: ModuleOffset,
        address: u64,
    ) -> Result<Option<SymbolId>> {
        let Some(aliases) = table.find(address) else { return Ok(None) };
        self.add_best(table, aliases, locator, place, address)
    }

    fn add_best(
        &mut self,
        table: &SymbolIndex,
        aliases: &[SymbolRow],
        locator: &dyn Locator,
        place: ModuleOffset,
        address: u64,
    ) -> Result<Option<SymbolId>> {
        let size = aliases.iter().fold(0, |size, alias| alias.size().max(size));
        if let Some(&id) = self.by_start.get(&place.key(address, (aliases[0].address, size))) {
            return Ok(Some(id));
        }
        let chosen = tolerate(alias::choose(table, locator, aliases))?;
        let Ok(Some((entry, name))) = chosen else { return Ok(None) };
        self.add(place, address, (entry.address, size), &name).map(Some)
    }

    /// The symbol with this start and size, which holds `place` at `address`.
    pub fn add(
        &mut self,
        place: ModuleOffset,
        address: u64,
        (start, size): (u64, u64),
        name: &[u8],
    ) -> Result<SymbolId> {
        let key = place.key(address, (start, size));
        if let Some(&id) = self.by_start.get(&key) {
            return Ok(id);
        }
        if self.symbols.heap().is_crowded() {
            return Err(Error::OutOfMemory);
        }
        let id = SymbolId(next_index(self.symbols.len())?);
        let raw_name = self.names.strings.intern(name)?;
        self.by_start.reserve(1)?;
        self.symbols.push(SampledSymbol {
            module: key.0,
            start: key.1,
            address: start,
            size,
            raw_name,
            is_range: false,
            #[cfg(feature = "java")]
            retraced: super::java::Retraced::NotYet,
        })?;
        self.by_start.insert(key, id)?;
        Ok(id)
    }
}
