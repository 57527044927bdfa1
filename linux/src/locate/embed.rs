//! The names that a recorder stores, because only this machine has them, and only until it reboots.

use std::fs::File;

use perfcore_core::collections::Vec;
use perfcore_core::module::{Frame, ModuleId, ModuleKind, Modules};
use perfcore_core::symbols::encode_names;
use perfcore_core::{Heap, Result, Source};

use super::running::WithStubs;
use super::vdso_image;

/// The contents of [`EMBEDDED_NAMES_FEATURE`](perfcore_core::symbols::EMBEDDED_NAMES_FEATURE) for
/// the frames of a recording that was just made. Empty if they need none.
///
/// Frames may repeat and come in any order. Those outside the kernel and the vDSO are ignored.
pub fn embedded_names(
    heap: &Heap,
    modules: &Modules,
    frames: impl IntoIterator<Item = Frame>,
) -> Result<Vec<u8>> {
    let is_local = |frame: &Frame| {
        use ModuleKind::{Kernel, KernelModule, Vdso};
        matches!(modules[frame.module].kind, Kernel { .. } | KernelModule { .. } | Vdso { .. })
    };
    let frames = Vec::collect(heap, frames.into_iter().filter(is_local))?;
    let encode = |kallsyms: &dyn Source| {
        encode_names(heap, modules, &mut frames.iter().copied(), kallsyms, vdso_image())
    };
    match File::open("/proc/kallsyms").ok() {
        Some(file) => {
            let is_module =
                |&id: &ModuleId| matches!(modules[id].kind, ModuleKind::KernelModule { .. });
            let is_hit = |&id: &ModuleId| frames.iter().any(|frame| frame.module == id);
            let hit = modules.ids().filter(is_module).filter(is_hit).map(|id| modules.name(id));
            encode(&WithStubs::new(file, &Vec::collect(heap, hit)?))
        }
        None => encode(&&[][..]),
    }
}
