//! The order in which the sources of names are asked for a frame's function.

use core::ops::Range;

use super::load::{Found, Loader};
use super::miss::NO_ROOM;
use super::recorded::Stored;
use super::sampled::{ModuleOffset, SymbolId};
use super::zip::Libraries;
use super::{Form, Locator, Miss, Request, Symbolizer, Want};
use crate::module::{Frame, KERNEL_NAME, ModuleId, ModuleKind, Modules};
use crate::{Error, LinkAddress, Result};

impl Symbolizer {
    /// The symbol at an offset, and offsets around it that are sure to be in the same one.
    ///
    /// This is asked before the whole recording is read. A file that is not found may yet be found
    /// through a later process, so a failure leaves no trace.
    pub(crate) fn symbol_range(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        module: ModuleId,
        offset: u64,
    ) -> Result<Option<(SymbolId, Range<u64>)>> {
        if !self.has_one_table(modules, module) || self.unfound_early.get(&module).is_some() {
            return Ok(None);
        }
        let found = self.find(locator, modules, ModuleOffset { module, offset }, false)?;
        let Some(Ok(names)) = self.loaded.get(&(module, 0)) else {
            self.loaded.remove(&(module, 0));
            return self.unfound_early.insert(module, ()).map(|_| None);
        };
        // The recorder may have had a debug file, whose functions end elsewhere than ranges do.
        if !names.is_whole() && self.recorded.has_stored(modules, module, Stored::Symbols) {
            return Ok(None);
        }
        let range = || {
            let address = names.placement.address(offset)?.0;
            let (symbol, addresses) = (found.ok()?, names.symbol_range(address)?);
            let start = offset.checked_sub(address - addresses.start)?;
            let end = offset.checked_add(addresses.end - address)?;
            let is_placed =
                |offset, wanted| names.placement.address(offset) == Some(LinkAddress(wanted));
            (is_placed(start, addresses.start) && is_placed(end - 1, addresses.end - 1))
                .then_some((symbol, start..end))
        };
        Ok(range())
    }

    /// Reads and demangles the name of a frame under the same terms, so that it is at hand later.
    pub(crate) fn name_early(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        frame: Frame,
    ) -> Result<()> {
        let offset = frame.offset.wrapping_sub(frame.role.call_adjustment());
        match self.symbol_range(locator, modules, frame.module, offset)? {
            Some((symbol, _)) => self.name_as(symbol, Form::Short).map(drop),
            None => Ok(()),
        }
    }

    /// An archive has a table for each library, and a recording may carry a second one.
    pub(super) fn has_one_table(&self, modules: &Modules, module: ModuleId) -> bool {
        let is_generated = matches!(modules[module].kind, ModuleKind::Generated(_));
        !is_generated
            && !self.prefers_stored(modules, module)
            && !modules.path(module).ends_with(b".apk")
            && !self.recorded.lists(modules, module)
    }

    /// A place that was not hit may be padding, which is no reason to read more of a whole file.
    pub(super) fn find(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        place: ModuleOffset,
        is_hit: bool,
    ) -> Result<Found<SymbolId>> {
        let found = self.ask_sources(locator, modules, place, is_hit)?;
        #[cfg(feature = "java")]
        found.map_or(Ok(()), |symbol| self.retrace(modules, symbol))?;
        Ok(found)
    }

    #[inline(always)]
    fn ask_sources(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        place: ModuleOffset,
        is_hit: bool,
    ) -> Result<Found<SymbolId>> {
        let id = place.module;
        if modules[id].kind == ModuleKind::KernelFunction {
            return self.sampled.add(place, place.offset, (0, 0), modules.path(id)).map(Ok);
        }
        if let Some((table, address)) = self.recorded.find(modules, id, place.offset)
            && let Some(symbol) = self.sampled.find(table, locator, place, address)?
        {
            return Ok(Ok(symbol));
        }
        if matches!(modules[id].kind, ModuleKind::Generated(_)) {
            return self.find_generated(locator, modules, place);
        }
        if self.prefers_stored(modules, id)
            && let Some(symbol) = self.find_stored(locator, modules, place, Stored::Symbols)?
        {
            return Ok(Ok(symbol));
        }
        let miss = match self.find_in_file(locator, modules, id, place, is_hit)? {
            Ok(symbol) => return Ok(Ok(symbol)),
            Err(miss) => miss,
        };
        if let Some(symbol) = self.find_stored(locator, modules, place, Stored::Symbols)? {
            return Ok(Ok(symbol));
        }
        if let Some(range) = self.find_stored(locator, modules, place, Stored::Ranges)? {
            self.sampled.symbols[range.index()].is_range = true;
            // The file that ran is not missed, since it had no name either.
            let is_absent = matches!(miss, Miss::NotFound | Miss::Denied);
            self.misses.get_or_insert(id, if is_absent { Miss::Stripped } else { miss })?;
            return Ok(Ok(range));
        }
        Ok(Err(match miss {
            Miss::NotFound | Miss::OtherKernel if self.recorded.has_dropped_names => NO_ROOM,
            miss => miss,
        }))
    }

    /// Only a build ID proves that a file has the names of what ran: a digest misses a function that
    /// was renamed. With that proof the file comes first, since it knows where all its functions end.
    fn prefers_stored(&self, modules: &Modules, id: ModuleId) -> bool {
        modules.build_id(id).is_none() && self.recorded.has_stored(modules, id, Stored::Symbols)
    }

    /// Looks among the names that perfcore stored for user code.
    pub(super) fn find_stored(
        &mut self,
        locator: &dyn Locator,
        modules: &Modules,
        place: ModuleOffset,
        kind: Stored,
    ) -> Result<Option<SymbolId>> {
        let Some((table, address)) =
            self.recorded.find_stored(modules, place.module, place.offset, kind)
        else {
            return Ok(None);
        };
        self.sampled.find(table, locator, place, address)
    }

    /// Looks in the binary or the list of module `id`.
    pub(super) fn find_in_file(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        id: ModuleId,
        place: ModuleOffset,
        is_hit: bool,
    ) -> Result<Found<SymbolId>> {
        let (heap, recorded_kallsyms) =
            (&self.heap, self.recorded.image(KERNEL_NAME, modules.salt(id)));
        let files = &mut self.recorded.files(locator);
        if modules.path(id).ends_with(b".apk") && self.archives.get(&id).is_none() {
            let request = Request::new(modules, id, Want::Binary);
            self.archives.insert(id, Libraries::list(heap, files, &request)?)?;
        }
        let library = self.archives.get(&id).and_then(|libraries| libraries.at(place.offset));
        let (start, path) = library.unwrap_or((0, modules.path(id)));
        let names = loop {
            match self.loaded.get(&(id, start)) {
                Some(Ok(names)) => break names,
                Some(Err(miss)) => return Ok(Err(*miss)),
                None => self.loaded.reserve(1)?,
            }
            let used = heap.used();
            let loader = Loader { heap, locator: files, modules, id, path, recorded_kallsyms };
            let loaded = match () {
                #[cfg(feature = "java")]
                () if self.recorded.dex_file(modules, id).is_some() => {
                    loader.load_dex(&self.recorded)
                }
                () => loader.load(),
            };
            let names = match loaded {
                // One large table that does not fit is no reason to go without the others.
                Err(Error::OutOfMemory) => Err(NO_ROOM),
                Ok(Ok(_)) if heap.is_crowded() => Err(NO_ROOM),
                result => result?,
            };
            if names.is_ok() {
                self.tables.push((heap.used().saturating_sub(used), (id, start)))?;
            }
            self.loaded.insert((id, start), names)?;
        };
        let Some(address) = names.placement.address(place.offset - start) else {
            return Ok(Err(Miss::NoSymbol));
        };
        let found = match modules[id].kind {
            ModuleKind::Generated(_) => self.sampled.find_latest(&names.table, files, place)?,
            _ => self.sampled.find_in((names, id, start), files, place, address.0)?,
        };
        if let Some(symbol) = found {
            return Ok(Ok(symbol));
        }
        let gap = names.gap;
        // A name that the recorder knew is better than a range.
        if self.recorded.find_stored(modules, id, place.offset, Stored::Symbols).is_some() {
            return Ok(Err(gap));
        }
        let locator = &mut self.recorded.files(locator);
        let Some(Ok(names)) = self.loaded.get_mut(&(id, start)) else { return Ok(Err(gap)) };
        if names.ranges.is_none() && (is_hit || !names.is_whole()) {
            let loader = Loader { heap, locator, modules, id, path, recorded_kallsyms: &[] };
            names.ranges = Some(loader.load_ranges()?);
        }
        let range = self.sampled.find_range((names, path), place, address.0)?;
        if range.is_some() && is_hit {
            self.misses.get_or_insert(id, gap)?;
        }
        Ok(range.ok_or(gap))
    }
}
