//! Drops the symbols that were hit in tables which are out of date.

use super::{ModuleOffset, SampledSymbol, SampledSymbols, SymbolId};
use crate::Result;
use crate::module::ModuleId;
use crate::symbols::table::SymbolIndex;
use crate::symbols::{Locator, alias};

impl SampledSymbols {
    /// Looks in a perf map, which may have given the same addresses another name since they were hit.
    pub fn find_latest(
        &mut self,
        table: &SymbolIndex,
        locator: &dyn Locator,
        place: ModuleOffset,
    ) -> Result<Option<SymbolId>> {
        let Some(id) = self.find(table, locator, place, place.offset)? else { return Ok(None) };
        let known = &self.symbols[id.index()];
        match alias::choose(table, locator, table.find(place.offset).unwrap_or_default())? {
            Some((_, name)) if *name != self.names.strings[known.raw_name] => {
                self.by_start.remove(&(known.module, known.start, known.size));
                self.find(table, locator, place, place.offset)
            }
            _ => Ok(Some(id)),
        }
    }

    /// Their symbols are never found again, but a view may still hold their numbers.
    pub fn forget_modules(&mut self, is_forgotten: &dyn Fn(ModuleId) -> bool) {
        self.by_start.remove_if(|&(module, ..)| is_forgotten(module));
        self.last = None;
    }

    /// Keeps only some symbols, which are numbered anew in their order.
    pub fn retain(&mut self, is_kept: &dyn Fn(SymbolId) -> bool) -> Result<()> {
        let mut kept = SampledSymbols::new(self.symbols.heap());
        for (symbol, _) in self.symbols.iter().zip(0..).filter(|&(_, id)| is_kept(SymbolId(id))) {
            let raw_name = kept.names.strings.intern(&self.names.strings[symbol.raw_name])?;
            let id = SymbolId(kept.symbols.len() as u32);
            kept.by_start.insert((symbol.module, symbol.start, symbol.size), id)?;
            kept.symbols.push(SampledSymbol { raw_name, ..*symbol })?;
        }
        *self = kept;
        Ok(())
    }

    /// Starts afresh if most symbols have been forgotten.
    pub fn sweep(&mut self) {
        if self.symbols.len() > 2 * self.by_start.len() {
            let demangles = self.names.demangles;
            *self = SampledSymbols::new(self.symbols.heap());
            self.names.demangles = demangles;
        }
    }
}
