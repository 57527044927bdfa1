//! The strings, events and modules that C has seen, at addresses that never change.

use core::cell::Cell;
use core::ffi::c_char;

use perfcore_core::collections::{Box, HashMap, Vec};
use perfcore_core::module::{Frame, ModuleId, ModuleKind, Modules};
use perfcore_core::{AddressRole, Heap, Result};

use super::events::EventEntry;
use super::items::perfcore_module_kind::*;
use super::items::{PERFCORE_RETURN_ADDRESS, perfcore_frame, perfcore_module};
use crate::context::Line;
use crate::raw;
use crate::status::{Failure, Outcome};

type ModuleEntry = (ModuleId, Box<Cell<perfcore_module>>);

pub(crate) struct Catalog {
    pub(super) heap: Heap,
    /// Each key is the text of its value, without the zero.
    strings: HashMap<&'static [u8], Vec<u8>>,
    pub(super) events: Vec<EventEntry>,
    modules: Vec<Option<ModuleEntry>>,
}

impl Catalog {
    pub(crate) fn new(heap: &Heap) -> Self {
        let (events, modules) = (Vec::new(heap), Vec::new(heap));
        Catalog { heap: heap.clone(), strings: HashMap::new(heap), events, modules }
    }

    /// The one C string with this text.
    pub(crate) fn string(&mut self, text: &[u8]) -> Result<*const c_char> {
        if let Some(known) = self.strings.get(text) {
            return Ok(known.as_ptr().cast());
        }
        self.strings.reserve(1)?;
        let mut copy = Vec::filled(&self.heap, text.len() + 1, 0)?;
        copy[..text.len()].copy_from_slice(text);
        // SAFETY: the key lives as long as its value, whose bytes never move or change.
        let key = unsafe { core::slice::from_raw_parts(copy.as_ptr(), text.len()) };
        let string = copy.as_ptr().cast();
        self.strings.insert(key, copy).map(|_| string)
    }

    /// Renews the modules, whose build IDs may come after their samples.
    pub(crate) fn describe_modules(&mut self, modules: &Modules) -> Result<()> {
        for id in modules.ids() {
            if self.known_module(id).is_some() {
                let described = self.describe_module(modules, id)?;
                self.known_module(id).inspect(|known| known.set(described));
            }
        }
        Ok(())
    }

    /// Drops the modules, and all strings but those of the events.
    pub(crate) fn forget(&mut self) {
        self.modules = Vec::new(&self.heap);
        let is_events = |string| self.events.iter().any(|event| event.strings().contains(&string));
        self.strings.retain(|string| is_events(string.as_ptr().cast()));
    }

    /// Whether the caller has been given the module.
    pub(crate) fn has_module(&self, id: ModuleId) -> bool {
        self.known_module(id).is_some()
    }

    fn known_module(&self, id: ModuleId) -> Option<&Cell<perfcore_module>> {
        Some(&self.modules.get(id.index())?.as_ref()?.1)
    }

    fn describe_module(&mut self, modules: &Modules, id: ModuleId) -> Result<perfcore_module> {
        let build_id = modules.build_id(id).map(|build_id| Line::of(&build_id));
        Ok(perfcore_module {
            size: size_of::<perfcore_module>(),
            name: self.string(modules.name(id))?,
            path: self.string(modules.path(id))?,
            build_id: self.string(build_id.as_ref().map_or(&[], Line::as_bytes))?,
            index: id.index() as u32,
            kind: match modules[id].kind {
                ModuleKind::Unmapped(_) => PERFCORE_MODULE_UNKNOWN,
                ModuleKind::File(_) => PERFCORE_MODULE_FILE,
                ModuleKind::Vdso { .. } => PERFCORE_MODULE_VDSO,
                ModuleKind::Anonymous { .. } | ModuleKind::Generated(_) => {
                    PERFCORE_MODULE_ANONYMOUS
                }
                ModuleKind::Kernel { .. } => PERFCORE_MODULE_KERNEL,
                ModuleKind::KernelModule { .. } => PERFCORE_MODULE_KERNEL_MODULE,
                ModuleKind::KernelFunction => PERFCORE_MODULE_KERNEL_FUNCTION,
            },
        })
    }

    #[cold]
    fn add_module(&mut self, modules: &Modules, id: ModuleId) -> Result<*mut perfcore_module> {
        let missing = (id.index() + 1).saturating_sub(self.modules.len());
        self.modules.extend((0..missing).map(|_| None))?;
        let described = self.describe_module(modules, id)?;
        let entry = (id, Box::new(&self.heap, described.into())?);
        Ok(self.modules[id.index()].insert(entry).1.as_ptr())
    }

    pub(crate) fn frame(
        &mut self,
        modules: &Modules,
        address: u64,
        frame: Frame,
    ) -> Result<perfcore_frame> {
        let module = match self.known_module(frame.module) {
            Some(known) => known.as_ptr(),
            None => self.add_module(modules, frame.module)?,
        };
        let follows_call = frame.role == AddressRole::ReturnAddress;
        let flags = if follows_call { PERFCORE_RETURN_ADDRESS as usize } else { 0 };
        Ok(perfcore_frame { address, offset: frame.offset, module, flags })
    }

    /// The reverse of [`Catalog::frame`].
    ///
    /// # Safety
    ///
    /// The frame's module is null, or belongs to a session that still lives.
    pub(crate) unsafe fn recognise(&self, frame: &perfcore_frame) -> Outcome<Frame> {
        // SAFETY: see the function.
        let index = unsafe { raw::array(frame.module, 1, "module") }?[0].index;
        let entry = self.modules.get(index as usize).and_then(Option::as_ref);
        let (module, _) = entry
            .filter(|(_, known)| core::ptr::eq(known.as_ptr(), frame.module))
            .ok_or(Failure::invalid("a frame comes from another session"))?;
        let flags = u32::try_from(frame.flags).unwrap_or(u32::MAX);
        let role = match raw::known_flags(flags, PERFCORE_RETURN_ADDRESS)? {
            0 => AddressRole::ProgramCounter,
            _ => AddressRole::ReturnAddress,
        };
        Ok(Frame { module: *module, offset: frame.offset, role })
    }
}
