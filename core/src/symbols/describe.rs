//! All that is known of a frame, for a caller that keeps the strings in a place of its own.
//!
//! Each string is copied there once, and known by a number from then on. So a frame whose
//! functions were seen before takes no hashing, comparing or demangling of names.

use super::address_map::AddressMap;
use super::host_cache::Part;
use super::location::{Depth, Site};
use super::miss::NO_ROOM;
use super::sampled::SampledSymbol;
use super::spellings::Store;
use super::{Locator, Miss, Symbolizer};
use crate::Result;
use crate::module::{Frame, ModuleKind, Modules};

/// What is wanted besides a frame's symbol. Both come from DWARF.
#[derive(Clone, Copy, Debug, Default)]
pub struct Details {
    /// Source files and lines.
    pub lines: bool,
    /// Inlined functions.
    pub inlines: bool,
}

/// The function whose symbol holds an address, and that any others were inlined into.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Host {
    /// Its name, as a number from a [`Store`]. It is 0 if not even its range is known.
    pub name: usize,
    /// Where it starts, if it has a name.
    pub start: u64,
    /// A range has a name that was made from its address, which does not count.
    pub is_named: bool,
}

impl Host {
    /// Visits the sites that `find` gives, with only the wanted details, and with the distance of
    /// `address` from this function's start. The last is always this function's, even if there are none.
    #[inline(always)]
    pub fn visit_sites<V: FnMut(Site<usize>, u64) -> Result<()>>(
        self,
        address: u64,
        details: Details,
        visit: V,
        find: impl FnOnce(Depth, &mut SiteVisitor<V>) -> Result<()>,
    ) -> Result<()> {
        let offset = if self.name == 0 { 0 } else { address.wrapping_sub(self.start) };
        let mut visitor = SiteVisitor { name: self.name, offset, details, visit, is_done: false };
        if self.name != 0 && (details.lines || details.inlines) {
            // Without inlines the line is still the innermost, where the time was spent.
            find(if details.inlines { Depth::Inlined } else { Depth::Line }, &mut visitor)?;
        }
        if visitor.is_done { Ok(()) } else { visitor.visit(Site::default()) }
    }
}

pub(super) struct SiteVisitor<V> {
    name: usize,
    offset: u64,
    details: Details,
    visit: V,
    is_done: bool,
}

impl<V: FnMut(Site<usize>, u64) -> Result<()>> SiteVisitor<V> {
    #[inline(always)]
    pub fn visit(&mut self, site: Site<usize>) -> Result<()> {
        self.is_done = !site.is_inlined;
        let function = if site.is_inlined { site.function } else { self.name };
        let (file, line) = if self.details.lines { (site.file, site.line) } else { (0, 0) };
        (self.visit)(Site { function, file, line, ..site }, self.offset)
    }
}

impl Symbolizer {
    /// Visits the functions at a frame, innermost first, and gives each the frame's offset in the
    /// last. That one has a symbol's name, and is always visited. `store` must be the same in every call.
    ///
    /// Returns why there is no name, or only one that was made from an address.
    #[inline(always)]
    pub fn describe(
        &mut self,
        (locator, modules): (&mut dyn Locator, &Modules),
        frame: Frame,
        details: Details,
        store: &mut Store<'_>,
        visit: impl FnMut(Site<usize>, u64) -> Result<()>,
    ) -> Result<Option<&Miss>> {
        let cached = self.host_cache(modules, frame).and_then(|(parts, address, shift)| {
            let Part::Known(host) = parts.get(address) else { return None };
            Some(Host { start: host.start.wrapping_add(shift), ..host })
        });
        let host = match cached {
            Some(host) => host,
            None => self.find_and_cache_host(locator, modules, frame, store)?,
        };
        host.visit_sites(frame.offset, details, visit, |depth, visitor| {
            if matches!(modules[frame.module].kind, ModuleKind::Generated(_)) {
                let site = self.generated_site(locator, modules, frame, store)?;
                return visitor.visit(site);
            }
            let (files, names) = (&mut self.recorded.files(locator), &mut self.sampled.names);
            let visit = |site| visitor.visit(site);
            self.debug_info.sites((files, modules), (names, store), frame, depth, visit)
        })?;
        Ok(if host.is_named { None } else { self.misses.get(&frame.module) })
    }

    #[inline(never)]
    fn generated_site(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        frame: Frame,
        store: &mut Store<'_>,
    ) -> Result<Site<usize>> {
        let mut site = Site::default();
        self.generated_location(locator, modules, frame, &mut |location| {
            (site.file, site.line) = (store(location.file)?, location.line);
            Ok(())
        })?;
        Ok(site)
    }

    /// The function of a frame. Its start is an offset, as the frame's is.
    pub(super) fn find_host(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        frame: Frame,
        store: &mut Store<'_>,
    ) -> Result<Host> {
        let Some(id) = self.lookup(locator, modules, frame)?.symbol else {
            return Ok(Host::default());
        };
        let SampledSymbol { raw_name, start, is_range, .. } = self.sampled.symbols[id.index()];
        let name = self.sampled.names.copy_stable(raw_name, store)?;
        Ok(Host { name, start, is_named: !is_range })
    }

    /// If only its own file names a frame: that file's cache, the frame's address, and how much
    /// greater offsets are than addresses there.
    #[inline(always)]
    fn host_cache(
        &mut self,
        modules: &Modules,
        frame: Frame,
    ) -> Option<(&mut AddressMap<Part>, u64, u64)> {
        let is_plain = matches!(modules[frame.module].kind, ModuleKind::File(_))
            && self.recorded.has_no_symbols()
            && self.archives.get(&frame.module).is_none();
        let names = self.loaded.get_mut(&(frame.module, 0)).filter(|_| is_plain)?.as_mut().ok()?;
        let offset = frame.offset.wrapping_sub(frame.role.call_adjustment());
        let address = names.placement.address(offset)?.0;
        Some((names.host_cache(self.sampled.names.serial)?, address, offset.wrapping_sub(address)))
    }

    #[inline(never)]
    fn find_and_cache_host(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        frame: Frame,
        store: &mut Store<'_>,
    ) -> Result<Host> {
        let host = self.find_host(locator, modules, frame, store)?;
        if (host.is_named || self.miss_reason(frame.module) != Some(NO_ROOM))
            && let Some((parts, address, shift)) = self.host_cache(modules, frame)
        {
            parts.replace(address, Part::Known(Host { start: host.start.wrapping_sub(shift), ..host }));
        }
        Ok(host)
    }
}
