//! What is known beside a module's missing names, which decides what can be done about them.

use super::{Level, ModuleId, ModuleKind, Modules};

/// What decides which advice can help.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Circumstances {
    /// Whether `--symfs` was given, or cannot be.
    pub has_symfs: bool,
    /// Whether `-k` was given.
    pub has_vmlinux: bool,
    /// Whether `--kallsyms` was given.
    pub has_kallsyms: bool,
    /// Whether `--prefix` was given.
    pub has_prefix: bool,
    /// Whether no `--max-memory` was given.
    pub is_unlimited: bool,
    /// Whether the module has no recorded build ID, so that a cache cannot be asked for it.
    pub lacks_build_id: bool,
    /// Whether the module is one that no file stands behind, such as `[vsyscall]` or a memfd.
    pub is_fileless: bool,
    /// Whether the record of a mapping may be among those that the kernel lost.
    pub may_have_lost_mapping: bool,
}

impl Circumstances {
    /// The same, for one module.
    pub fn of_module(self, modules: &Modules, id: ModuleId) -> Self {
        let (module, path) = (&modules[id], modules.path(id));
        Circumstances {
            lacks_build_id: modules.build_id(id).is_none(),
            is_fileless: matches!(module.kind, ModuleKind::File(_))
                && (path.starts_with(b"[") || path.starts_with(b"/memfd:")),
            // The host records no mappings of a guest, and that of the kernel comes from no ring.
            may_have_lost_mapping: self.may_have_lost_mapping && module.level() == Level::User,
            ..self
        }
    }
}
