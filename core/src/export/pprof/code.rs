//! The locations, functions and mappings that samples refer to.

use super::ProfileWriter;
use super::fields::{function, line, location, mapping, profile};
use crate::Result;
use crate::collections::{Interner, StringId, Vec};
use crate::module::{ModuleId, ModuleKind};
use crate::profile::{FrameId, FunctionId, View};

/// What the locations in one module have shown of it.
struct ModuleExtent {
    module: ModuleId,
    lowest: u64,
    highest: u64,
    has_names: bool,
    has_lines: bool,
}

/// Joins a profile's frames with pprof's locations, functions and mappings. IDs count from 1,
/// in the order of these lists.
pub(super) struct Locations {
    /// For each frame of the profile, the ID of its location, or 0.
    ids: Vec<u32>,
    frames: Vec<FrameId>,
    /// pprof's function has one file, but the lines of a real one may come from several.
    functions: Interner<(FunctionId, StringId)>,
    modules: Interner<ModuleId>,
    extents: Vec<ModuleExtent>,
}

impl Locations {
    pub fn new(view: &View<'_>) -> Result<Self> {
        let heap = view.heap();
        Ok(Locations {
            ids: Vec::filled(heap, view.profile.frames().len(), 0)?,
            frames: Vec::new(heap),
            functions: Interner::new(heap),
            modules: Interner::new(heap),
            extents: Vec::new(heap),
        })
    }

    #[inline]
    pub fn location(&mut self, frame: FrameId) -> Result<u64> {
        if self.ids[frame.index()] == 0 {
            self.frames.push(frame)?;
            self.ids[frame.index()] = self.frames.len() as u32;
        }
        Ok(self.ids[frame.index()].into())
    }

    pub fn write(mut self, view: &mut View<'_>, writer: &mut ProfileWriter<'_>) -> Result<()> {
        self.add_program(view)?;
        for (frame, id) in self.frames.take().into_iter().zip(1..) {
            writer.item.numbers(&[(location::ID, id)])?;
            self.add_location(view, writer, frame)?;
            writer.end_item(profile::LOCATION)?;
        }
        self.functions.iter().try_for_each(|&(function, _)| view.name(function).map(drop))?;
        for (&(function, file), id) in self.functions.iter().zip(1..) {
            let name = view.name(function)?;
            let name = writer.string(&[name.unwrap_or_default()])?;
            let function = view.sites.function(function);
            let system_name = match function.symbol.filter(|_| !function.is_inlined) {
                Some(symbol) => writer.string(&[view.namer.symbolizer.raw_name(symbol)])?,
                None => 0,
            };
            let file = writer.string(&[view.sites.text(file)])?;
            writer.item.numbers(&[
                (function::ID, id),
                (function::NAME, name),
                (function::SYSTEM_NAME, system_name),
                (function::FILENAME, file),
            ])?;
            writer.end_item(profile::FUNCTION)?;
        }
        let mut extents = self.extents.iter().zip(1..);
        extents.try_for_each(|(extent, id)| extent.write(view, writer, id))
    }

    /// pprof names a profile after its first mapping, so that goes to the program with most
    /// locations.
    fn add_program(&mut self, view: &View<'_>) -> Result<()> {
        let modules = view.namer.machine.modules();
        let mut counts = Vec::filled(view.heap(), modules.ids().len(), 0u32)?;
        for frame in &self.frames {
            counts[view.profile.frames()[frame.index()].module.index()] += 1;
        }
        let programs = modules.ids().filter(|&id| {
            counts[id.index()] != 0
                && matches!(modules[id].kind, ModuleKind::File(_))
                && !modules.name(id).windows(3).any(|part| part == b".so")
        });
        programs
            .max_by_key(|id| counts[id.index()])
            .map_or(Ok(()), |id| self.add_module(id).map(drop))
    }

    fn add_module(&mut self, module: ModuleId) -> Result<usize> {
        let index = self.modules.intern(module)? as usize;
        if index == self.extents.len() {
            let (lowest, highest) = (u64::MAX, 0);
            let extent =
                ModuleExtent { module, lowest, highest, has_names: false, has_lines: false };
            self.extents.push(extent)?;
        }
        Ok(index)
    }

    fn add_location(
        &mut self,
        view: &mut View<'_>,
        writer: &mut ProfileWriter<'_>,
        id: FrameId,
    ) -> Result<()> {
        let frame = view.profile.frames()[id.index()];
        let base = match view.namer.machine.modules()[frame.module].kind {
            ModuleKind::KernelModule { start } => start,
            _ => 0,
        };
        // pprof wants an address inside the call, not the one after it.
        let address = base.wrapping_add(frame.offset).saturating_sub(frame.role.call_adjustment());
        let index = self.add_module(frame.module)?;
        let extent = &mut self.extents[index];
        (extent.lowest, extent.highest) = (extent.lowest.min(address), extent.highest.max(address));
        writer
            .item
            .numbers(&[(location::MAPPING_ID, index as u64 + 1), (location::ADDRESS, address)])?;
        view.load(id)?;
        for site in view.sites.of(id) {
            if view.sites.function(site.function).symbol.is_some() {
                extent.has_names = true;
                extent.has_lines |= site.line != 0;
                let function = u64::from(self.functions.intern((site.function, site.file))?) + 1;
                let fields = [(line::FUNCTION_ID, function), (line::LINE, site.line.into())];
                writer.item.nested(location::LINE, &fields)?;
            }
        }
        Ok(())
    }
}

impl ModuleExtent {
    /// A file's addresses are its offsets, so one mapping serves every process that loaded it.
    fn write(&self, view: &View<'_>, writer: &mut ProfileWriter<'_>, id: u64) -> Result<()> {
        const PAGE_MASK: u64 = 4095;
        let modules = view.namer.machine.modules();
        let (start, limit) =
            (self.lowest & !PAGE_MASK, (self.highest | PAGE_MASK).saturating_add(1));
        let offset = match modules[self.module].kind {
            ModuleKind::File(_) | ModuleKind::Vdso { .. } => start,
            ModuleKind::KernelModule { start: base } => start.saturating_sub(base),
            _ => 0,
        };
        let path = writer.string(&[modules.path(self.module)])?;
        let build_id = modules.build_id(self.module).map_or(Ok(0), |id| writer.displayed(&id))?;
        // pprof names the rest from the file at that path, which only a build ID makes safe.
        let is_named = self.has_names || build_id == 0;
        writer.item.numbers(&[
            (mapping::ID, id),
            (mapping::MEMORY_START, start),
            (mapping::MEMORY_LIMIT, limit),
            (mapping::FILE_OFFSET, offset),
            (mapping::FILENAME, path),
            (mapping::BUILD_ID, build_id),
            (mapping::HAS_FUNCTIONS, is_named.into()),
            (mapping::HAS_FILENAMES, self.has_lines.into()),
            (mapping::HAS_LINE_NUMBERS, self.has_lines.into()),
            (mapping::HAS_INLINE_FRAMES, self.has_lines.into()),
        ])?;
        writer.end_item(profile::MAPPING)
    }
}
