//! All names of one ELF file, read at once so that threads can share them.

use super::address_map::AddressMap;
use super::binary::{Binary, append};
use super::describe::{Details, Host};
#[cfg(feature = "dwarf")]
use super::dwarf::SourceMap;
use super::location::Site;
#[cfg(not(feature = "dwarf"))]
use super::location::SourceMap;
use super::miss::NO_ROOM;
use super::{Miss, Placement};
use crate::collections::{Vec, next_index};
use crate::{Error, LinkAddress, Result};

/// A [`Host`] in few bytes. The default is an address with no function.
#[derive(Clone, Copy, Default, PartialEq)]
struct Function {
    start: u64,
    name: u32,
    is_named: bool,
}

/// What a [`Binary`] answers for every address. Asking it changes nothing, allocates nothing and
/// reads no file, so any number of threads may do that at once.
pub struct NameTable {
    placement: Placement,
    details: Details,
    functions: AddressMap<Function>,
    /// Why an address has no name.
    gap: Miss,
    sources: Option<SourceMap>,
    text: Vec<u8>,
}

impl Binary<'_> {
    /// Reads all that is still unread, and hands the result over. Do not ask the binary afterwards.
    ///
    /// It fails if the symbols do not fit in memory. DWARF that does not fit is left out.
    pub fn take_table(&mut self, details: Details) -> Result<NameTable> {
        let heap = &self.text.heap().clone();
        // Nothing is at the last address, so the search for it reads every source of names.
        let gap = self.host(u64::MAX)?.miss.unwrap_or(Miss::NoSymbol);
        let mut bounds = Vec::new(heap);
        if let Some(Ok(names)) = self.symbolizer.loaded.get(&(self.id, 0)) {
            let rows = names.ranges.iter().chain([&names.table]).flat_map(|table| &table.entries);
            let extents = rows.map(|row| (row.address, row.size())).chain(names.stubs.extents());
            bounds.extend(extents.flat_map(|(start, size)| [start, start.saturating_add(size)]))?;
        }
        bounds.sort_unstable();
        bounds.dedup_by(|bound, previous| bound == previous);
        // Between two bounds the answer stays the same.
        let mut functions = AddressMap::with_capacity(heap, bounds.len())?;
        for bound in bounds {
            let Host { name, offset, miss } = self.host(bound)?;
            let (start, is_named) = (bound.wrapping_sub(offset), miss.is_none());
            let function = Function { start, name: next_index(name)?, is_named };
            functions.push(bound, if name == 0 { Function::default() } else { function })?;
        }
        let functions = functions.finish()?;
        let Binary { symbolizer, modules, id, files, text, placement } = self;
        symbolizer.free_tables();
        let (names, store) = (&mut symbolizer.sampled.names, &mut |it: &[u8]| append(text, it));
        let sources = match details.lines || details.inlines {
            true => symbolizer.debug_info.take_whole((files, modules), names, *id, store)?,
            false => None,
        };
        let placement = core::mem::replace(placement, Placement::Shifted(0));
        let text = core::mem::replace(text, Vec::new(heap));
        Ok(NameTable { placement, details, functions, gap, sources, text })
    }

    fn host(&mut self, address: u64) -> Result<Host> {
        let frame = self.frame(LinkAddress(address));
        let store = &mut |string: &[u8]| append(&mut self.text, string);
        let host = self.symbolizer.host(&mut self.files, &self.modules, frame, store)?;
        if host.miss == Some(NO_ROOM) { Err(Error::OutOfMemory) } else { Ok(host) }
    }
}

impl NameTable {
    /// As [`Binary::describe`], with the details that the table was made with.
    #[inline]
    pub fn describe(
        &self,
        address: u64,
        mut visit: impl FnMut(&Host, Site<usize>) -> Result<()>,
    ) -> Result<()> {
        let Some(LinkAddress(address)) = self.placement.address(address) else {
            return visit(&Host::OUTSIDE, Site::default());
        };
        let Function { start, name, is_named } = self.functions.get(address);
        let offset = if name == 0 { 0 } else { address.wrapping_sub(start) };
        let host = Host { name: name as usize, offset, miss: (!is_named).then_some(self.gap) };
        host.visit_sites(self.details, visit, |depth, visitor| {
            let Some(sources) = &self.sources else { return Ok(()) };
            sources.visit(address, depth, |site| visitor.visit(site))
        })
    }

    /// The strings, each ended by a zero.
    pub fn text(&self) -> &[u8] {
        &self.text
    }
}
