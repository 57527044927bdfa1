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
use crate::collections::Vec;
use crate::{Error, LinkAddress, Result};

/// What a [`Binary`] answers for every address. Asking it changes nothing, allocates nothing and
/// reads no file, so any number of threads may do that at once.
pub struct NameTable {
    placement: Placement,
    details: Details,
    functions: AddressMap<Host>,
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
        self.host(u64::MAX)?;
        let gap = self.symbolizer.miss_reason(self.id).unwrap_or(Miss::NoSymbol);
        let bounds = match self.symbolizer.loaded.get(&(self.id, 0)) {
            Some(Ok(names)) => names.bounds()?,
            _ => Vec::new(heap),
        };
        // Between two bounds the answer stays the same.
        let mut functions = AddressMap::with_capacity(heap, bounds.len())?;
        for bound in bounds {
            functions.push(bound, self.host(bound)?)?;
        }
        let functions = functions.finish()?;
        let Binary { symbolizer, modules, id, files, text, placement } = self;
        symbolizer.free_tables();
        let (names, store) = (&mut symbolizer.sampled.names, &mut |it: &[u8]| append(text, it));
        let sources = match details.lines || details.inlines {
            true => symbolizer.debug_info.take_whole((files, modules), (names, store), *id)?,
            false => None,
        };
        let placement = core::mem::replace(placement, Placement::Shifted(0));
        let text = core::mem::replace(text, Vec::new(heap));
        Ok(NameTable { placement, details, functions, gap, sources, text })
    }

    fn host(&mut self, address: u64) -> Result<Host> {
        let frame = self.frame(LinkAddress(address));
        let store = &mut |string: &[u8]| append(&mut self.text, string);
        let host = self.symbolizer.find_host(&mut self.files, &self.modules, frame, store)?;
        if self.symbolizer.miss_reason(self.id) == Some(NO_ROOM) {
            Err(Error::OutOfMemory)
        } else {
            Ok(host)
        }
    }
}

impl NameTable {
    /// As [`Binary::describe`], with the details that the table was made with.
    #[inline(always)]
    pub fn describe(
        &self,
        address: u64,
        mut visit: impl FnMut(Site<usize>, u64) -> Result<()>,
    ) -> Result<Option<&Miss>> {
        let Some(LinkAddress(address)) = self.placement.address(address) else {
            return visit(Site::default(), 0).map(|()| Some(&Miss::NoSymbol));
        };
        let host = self.functions.get(address);
        host.visit_sites(address, self.details, visit, |depth, visitor| {
            let Some(sources) = &self.sources else { return Ok(()) };
            sources.visit(address, depth, |site| visitor.visit(site))
        })?;
        Ok((!host.is_named).then_some(&self.gap))
    }

    /// The strings, each ended by a zero.
    pub fn text(&self) -> &[u8] {
        &self.text
    }
}
