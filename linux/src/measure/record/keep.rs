//! Keeps copies of the binaries that were sampled, which may be rebuilt before they are reported.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;

use perfcore_core::module::{ModuleId, ModuleKind, Modules};
use perfcore_core::{BuildId, Source};

use super::identity::locations;
use crate::file::FileSource;
use crate::locate::{Build, Cache, Role, Unsized, build_id_of, vdso_image};

/// Copying more would hold up the end of a recording for seconds.
const SIZE_LIMIT: u64 = 256 << 20;

/// Adds a module to the cache, unless it is there. The recording is whole without this, and a
/// device often has nowhere to write, so a failure is not reported.
pub(super) fn keep(cache: &Cache, modules: &Modules, module: ModuleId, id: BuildId) -> Option<()> {
    let path = modules.path(module);
    let build = Build { id, path: OsStr::from_bytes(path).into() };
    let is_new = |role| cache.find(id, role).is_none();
    let stored = match modules[module].kind {
        ModuleKind::File(_) if is_new(Role::Binary) => {
            let found = locations(modules.user(module)?, path)
                .into_iter()
                .find(|path| build_id_of(path) == Some(id))?;
            let file = FileSource::open(&found).ok().filter(|file| file.size() <= SIZE_LIMIT)?;
            cache.store(&build, Role::Binary, &file)
        }
        ModuleKind::Vdso { .. } if is_new(Role::Vdso) => {
            cache.store(&build, Role::Vdso, &vdso_image()?)
        }
        // Without the right to see addresses, the list is all zeros.
        ModuleKind::Kernel { anchor_address: 1.., .. } if is_new(Role::Kallsyms) => {
            cache.store(&build, Role::Kallsyms, &Unsized(File::open("/proc/kallsyms").ok()?))
        }
        _ => return None,
    };
    stored.ok()
}
