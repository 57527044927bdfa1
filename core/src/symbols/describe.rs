//! All that is known of a frame, for a caller that keeps the strings in a place of its own.
//!
//! Each string is copied there once, and known by a number from then on. So a frame whose
//! functions were seen before takes no hashing, comparing or demangling of names.

use super::location::{Depth, Site};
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
#[derive(Clone, Copy, Debug, Default)]
pub struct Host {
    /// Its name, as a number from a [`Store`]. It is 0 if not even its range is known.
    pub name: usize,
    /// How far into it the address is.
    pub offset: u64,
    /// Why it has no name, or only one that was made from its address.
    pub miss: Option<Miss>,
}

impl Host {
    /// For an offset that is in no segment of its file.
    pub(super) const OUTSIDE: Host = Host { name: 0, offset: 0, miss: Some(Miss::NoSymbol) };

    /// Visits the sites that `find` gives, with only the wanted details. The last is always this
    /// function's, even if there are none.
    #[inline]
    pub(super) fn visit_sites<V: FnMut(&Host, Site<usize>) -> Result<()>>(
        &self,
        details: Details,
        visit: V,
        find: impl FnOnce(Depth, &mut SiteVisitor<'_, V>) -> Result<()>,
    ) -> Result<()> {
        let mut visitor = SiteVisitor { host: self, details, visit, is_done: false };
        if self.name != 0 && (details.lines || details.inlines) {
            // Without inlines the line is still the innermost, where the time was spent.
            find(if details.inlines { Depth::Inlined } else { Depth::Line }, &mut visitor)?;
        }
        if visitor.is_done { Ok(()) } else { visitor.visit(Site::default()) }
    }
}

pub(super) struct SiteVisitor<'a, V> {
    host: &'a Host,
    details: Details,
    visit: V,
    is_done: bool,
}

impl<V: FnMut(&Host, Site<usize>) -> Result<()>> SiteVisitor<'_, V> {
    #[inline]
    pub fn visit(&mut self, site: Site<usize>) -> Result<()> {
        self.is_done = !site.is_inlined;
        let function = if site.is_inlined { site.function } else { self.host.name };
        let (file, line) = if self.details.lines { (site.file, site.line) } else { (0, 0) };
        (self.visit)(self.host, Site { function, file, line, ..site })
    }
}

impl Symbolizer {
    /// The function of a frame. `store` must be the same in every call.
    #[inline]
    pub(super) fn host(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        frame: Frame,
        store: &mut Store<'_>,
    ) -> Result<Host> {
        let lookup = self.lookup(locator, modules, frame)?;
        let Some(id) = lookup.symbol else {
            return Ok(Host { miss: lookup.miss, ..Host::default() });
        };
        let symbol = &self.sampled.symbols[id.index()];
        let name = self.sampled.names.copy_stable(symbol.raw_name, store)?;
        // A range is no name, and the miss is what tells a caller to fetch a debug file.
        let miss = if symbol.is_range { self.miss_reason(frame.module) } else { None };
        Ok(Host { name, offset: lookup.offset, miss })
    }

    /// Visits the functions at a frame, innermost first. The last is the host, and is always
    /// visited and returned. `store` must be the same in every call.
    #[inline]
    pub fn describe(
        &mut self,
        (locator, modules): (&mut dyn Locator, &Modules),
        frame: Frame,
        details: Details,
        store: &mut Store<'_>,
        visit: impl FnMut(&Host, Site<usize>) -> Result<()>,
    ) -> Result<Host> {
        let host = self.host(locator, modules, frame, store)?;
        host.visit_sites(details, visit, |depth, visitor| {
            if matches!(modules[frame.module].kind, ModuleKind::Generated(_)) {
                return self.generated_location(locator, modules, frame, &mut |location| {
                    let file = store(location.file)?;
                    visitor.visit(Site { file, line: location.line, ..Site::default() })
                });
            }
            let (files, names) = (&mut self.recorded.files(locator), &mut self.sampled.names);
            self.debug_info.visit((files, modules), names, frame, depth, |names, site| {
                let function = names.copy_stable(site.function, store)?;
                let file = names.copy(site.file, store)?;
                visitor.visit(Site { function, file, line: site.line, is_inlined: site.is_inlined })
            })
        })?;
        Ok(host)
    }
}
