//! Source lines and inlined functions.

use super::{Form, Locator, Symbolizer};
use crate::Result;
use crate::module::{Frame, ModuleKind, Modules};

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

/// Takes a location whose name is as stored. If that cannot tell overloads apart, it also takes the
/// line and column of the function's declaration.
pub(super) type VisitStored<'a> = dyn FnMut(&Location<'_>, Option<[u64; 2]>) -> Result<()> + 'a;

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
        self.debug_info.visit(locator, modules, frame, &mut |location, declared| {
            let name = names.strings.intern(location.function)?;
            let stored = declared.map_or(Ok(name), |place| names.declared_at(name, place))?;
            // Views name the outermost function by its symbol.
            let name = match location.is_inlined {
                true => names.stable(stored)?,
                false => names.spell(stored, Form::Short)?,
            };
            visit(&Location { function: &names.strings[name], ..*location })
        })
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

    fn visit(
        &mut self,
        _: &mut dyn Locator,
        _: &Modules,
        _: Frame,
        _: &mut VisitStored<'_>,
    ) -> Result<()> {
        Ok(())
    }
}
