//! Source lines and inlined functions.

use super::{Locator, Symbolizer};
use crate::Result;
use crate::module::{Frame, ModuleKind, Modules};
#[cfg(not(feature = "dwarf"))]
use {
    super::spellings::{Spellings, Store},
    crate::module::ModuleId,
};

/// A place in the source code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location<'a> {
    /// The function, demangled as symbols are. Empty if DWARF does not name it.
    pub function: &'a [u8],
    /// Whether the function was inlined into that of the next location.
    pub is_inlined: bool,
    /// The path of the source file. Empty if it is not known.
    pub file: &'a [u8],
    /// Counts from 1. It is 0 if it is not known.
    pub line: u32,
}

/// The most locations that one address has. An address in deeper inlining has none.
pub const MOST_LOCATIONS: usize = if cfg!(feature = "dwarf") { 192 } else { 1 };

/// A [`Location`] whose strings are numbers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Site<T> {
    /// The function.
    pub function: T,
    /// The path of the source file.
    pub file: T,
    /// Counts from 1. It is 0 if it is not known.
    pub line: u32,
    /// Whether the function was inlined into that of the next site.
    pub is_inlined: bool,
}

/// Which of the functions at an address are wanted from DWARF.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// None: only the innermost line.
    Line,
    /// The inlined ones that have a name. The outermost gets none, since it has a symbol.
    Inlined,
    /// All, with the names that DWARF gives them.
    #[cfg(feature = "dwarf")]
    All,
}

impl Symbolizer {
    /// Visits the source locations of a frame, innermost first: one for each inlined function, and
    /// then one for the function that holds them. Each after the first is the place of a call.
    ///
    /// Visits none if the module has no usable DWARF, or the build lacks the `dwarf` feature.
    /// A module's DWARF is read in the first call for it.
    pub fn locations(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        frame: Frame,
        visit: &mut dyn FnMut(&Location<'_>) -> Result<()>,
    ) -> Result<()> {
        if matches!(modules[frame.module].kind, ModuleKind::Generated(_)) {
            return self.generated_location(locator, modules, frame, visit);
        }
        let locator = &mut self.recorded.files(locator);
        let names = &mut self.sampled.names;
        self.debug_info.locations((locator, modules), names, frame, visit)
    }
}

/// Stands in for the reader of DWARF in a build without one.
#[cfg(not(feature = "dwarf"))]
#[derive(Debug)]
pub(super) struct DebugInfo {
    pub dropped: u64,
}

#[cfg(not(feature = "dwarf"))]
impl DebugInfo {
    pub fn new(_: &crate::Heap) -> Self {
        DebugInfo { dropped: 0 }
    }

    pub fn forget_modules(&mut self, _: &dyn Fn(crate::module::ModuleId) -> bool) {}

    pub fn free(&mut self, _: bool) -> bool {
        false
    }

    fn locations(
        &mut self,
        _: (&mut dyn Locator, &Modules),
        _: &mut Spellings,
        _: Frame,
        _: &mut dyn FnMut(&Location<'_>) -> Result<()>,
    ) -> Result<()> {
        Ok(())
    }

    pub fn prefetch(&self, _: crate::module::ModuleId, _: impl Iterator<Item = u64>) {}

    pub fn sites(
        &mut self,
        _: (&mut dyn Locator, &Modules),
        _: (&mut Spellings, &mut Store<'_>),
        _: Frame,
        _: Depth,
        _: impl FnMut(Site<usize>) -> Result<()>,
    ) -> Result<()> {
        Ok(())
    }

    pub fn take_whole(
        &mut self,
        _: (&mut dyn Locator, &Modules),
        _: (&mut Spellings, &mut Store<'_>),
        _: ModuleId,
    ) -> Result<Option<SourceMap>> {
        Ok(None)
    }
}

#[cfg(not(feature = "dwarf"))]
pub(super) enum SourceMap {}

#[cfg(not(feature = "dwarf"))]
impl SourceMap {
    pub fn visit(&self, _: u64, _: Depth, _: impl FnMut(Site<usize>) -> Result<()>) -> Result<()> {
        match *self {}
    }
}
