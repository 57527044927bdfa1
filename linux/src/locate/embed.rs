//! The names that a recorder stores, because only this machine has them, and only until it reboots.

use std::fs::File;

use perfcore_core::collections::Vec;
use perfcore_core::module::{Frame, ModuleId, ModuleKind, Modules};
use perfcore_core::symbols::encode_names;
use perfcore_core::{Heap, Result};

use super::running::WithStubs;
use super::vdso_image;

/// The contents of [`EMBEDDED_NAMES_FEATURE`](perfcore_core::symbols::EMBEDDED_NAMES_FEATURE) for
/// the frames of a recording that was just made. Empty if they need none.
///
/// Frames may repeat and come in any order. Those outside the kernel and the vDSO are ignored.
pub fn embedded_names(heap: &Heap, modules: &Modules, frames: &[Frame]) -> Result<Vec<u8>> {
    let Ok(kallsyms) = File::open("/proc/kallsyms") else {
        return encode_names(heap, modules, frames, &&[][..], vdso_image());
    };
    let is_module = |&id: &ModuleId| matches!(modules[id].kind, ModuleKind::KernelModule { .. });
    let is_hit = |&id: &ModuleId| frames.iter().any(|frame| frame.module == id);
    let hit = modules.ids().filter(is_module).filter(is_hit).map(|id| modules.name(id));
    encode_names(heap, modules, frames, &WithStubs::new(kallsyms, hit), vdso_image())
}
