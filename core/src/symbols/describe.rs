//! All that is known of a frame, for a caller that keeps the strings in a place of its own.
//!
//! Each string is copied there once, and known by a number from then on. So a frame whose
//! functions were seen before takes no hashing, comparing or demangling of names.

use super::address_map::AddressMap;
use super::host_cache::Part;
use super::load::Names;
use super::location::{Depth, Site};
use super::miss::NO_ROOM;
use super::recent::{Key, Recalled, RecentAnswers};
use super::sampled::{SampledSymbol, SampledSymbols};
use super::spellings::Store;
use super::{Locator, Miss, Symbolizer};
use crate::Result;
use crate::module::{Frame, ModuleId, ModuleKind, Modules};

/// How many frames to [prefetch](Symbolizer::prefetch) at once. Their rows must stay in the cache.
pub const PREFETCHED: usize = 32;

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
    /// Says that the strings which a [`Store`] has made are gone, so that their numbers are not
    /// given out again.
    pub fn forget_stored_strings(&mut self) {
        self.sampled.names.forget_copies();
    }

    /// Makes [`describe`](Self::describe) faster for the next few frames, which are at these offsets
    /// of one module. In a large binary it mostly waits for memory, and here the waits overlap.
    #[inline(always)]
    pub fn prefetch(
        &self,
        module: ModuleId,
        offsets: impl Iterator<Item = u64> + Clone,
        details: Details,
    ) {
        if !self.sampled.recent.is_resting() {
            return;
        }
        if let Some(Ok(names)) = self.loaded.get(&(module, 0))
            && let Some(parts) = &names.table.hosts.parts
        {
            let addresses = offsets.clone().filter_map(|offset| names.placement.address(offset));
            addresses.for_each(|address| parts.prefetch(address.0));
        }
        if details.lines || details.inlines {
            self.debug_info.prefetch(module, offsets);
        }
    }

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
        mut visit: impl FnMut(Site<usize>, u64) -> Result<()>,
    ) -> Result<Option<&Miss>> {
        let (mut repeat, mut cached) = (None, None);
        if let Some((names, recent)) = self.cached_names(modules, frame) {
            let bits = frame.role.call_adjustment() as u8
                | u8::from(details.lines) << 6
                | u8::from(details.inlines) << 7;
            let key = Key { offset: frame.offset, table: names.table.hosts.serial, bits };
            match recent.recall(key) {
                Recalled::Answer(sites) => {
                    return sites.iter().try_for_each(|&(site, at)| visit(site, at)).map(|()| None);
                }
                Recalled::Repeat => repeat = Some(key),
                Recalled::New => {}
            }
            if let Some((parts, address, shift)) = parts_at(names, frame)
                && let Part::Known(host) = parts.get(address)
            {
                cached = Some(Host { start: host.start.wrapping_add(shift), ..host });
            }
        }
        let host = match cached {
            Some(host) => host,
            None => self.find_and_cache_host(locator, modules, frame, store)?,
        };
        if matches!(modules[frame.module].kind, ModuleKind::Generated(_)) {
            self.describe_generated((locator, modules), (frame, host), details, store, &mut visit)?;
        } else {
            let repeat = repeat.filter(|_| host.is_named);
            let SampledSymbols { names, recent, .. } = &mut self.sampled;
            let visit = |site, offset| {
                if repeat.is_some() {
                    recent.push(site, offset);
                }
                visit(site, offset)
            };
            host.visit_sites(frame.offset, details, visit, |depth, visitor| {
                let files = &mut self.recorded.files(locator);
                let visit = |site| visitor.visit(site);
                self.debug_info.sites((files, modules), (names, store), frame, depth, visit)
            })?;
            repeat.into_iter().for_each(|key| recent.finish(key));
        }
        Ok(if host.is_named { None } else { self.misses.get(&frame.module) })
    }

    #[inline(never)]
    fn describe_generated(
        &mut self,
        (locator, modules): (&mut dyn Locator, &Modules),
        (frame, host): (Frame, Host),
        details: Details,
        store: &mut Store<'_>,
        visit: &mut dyn FnMut(Site<usize>, u64) -> Result<()>,
    ) -> Result<()> {
        host.visit_sites(frame.offset, details, visit, |_, visitor| {
            self.generated_location(locator, modules, frame, &mut |location| {
                let (file, line) = (store(location.file)?, location.line);
                visitor.visit(Site { file, line, ..Site::default() })
            })
        })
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

    /// The table of a frame's module, if nothing else names it and it has a cache by now.
    #[inline(always)]
    fn cached_names(
        &mut self,
        modules: &Modules,
        frame: Frame,
    ) -> Option<(&mut Names, &mut RecentAnswers)> {
        let is_plain = matches!(modules[frame.module].kind, ModuleKind::File(_))
            && self.recorded.has_no_symbols()
            && self.archives.get(&frame.module).is_none();
        let names = self.loaded.get_mut(&(frame.module, 0)).filter(|_| is_plain)?.as_mut().ok()?;
        names.has_host_cache(self.sampled.names.serial).then_some((names, &mut self.sampled.recent))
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
            && let Some((names, _)) = self.cached_names(modules, frame)
            && let Some((parts, address, shift)) = parts_at(names, frame)
        {
            parts.replace(
                address,
                Part::Known(Host { start: host.start.wrapping_sub(shift), ..host }),
            );
        }
        Ok(host)
    }
}

/// A table's cache, the address of a frame in it, and how much greater offsets are there.
#[inline(always)]
fn parts_at(names: &mut Names, frame: Frame) -> Option<(&mut AddressMap<Part>, u64, u64)> {
    let offset = frame.offset.wrapping_sub(frame.role.call_adjustment());
    let address = names.placement.address(offset)?.0;
    Some((names.table.hosts.parts.as_mut()?, address, offset.wrapping_sub(address)))
}
