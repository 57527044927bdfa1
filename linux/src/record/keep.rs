//! Keeps the binaries that were sampled, which may be rebuilt before they are reported.
//!
//! The recording holds their names, but not their code and lines. The kernel's list of symbols is not
//! kept: it has megabytes, and only names.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perfcore_core::module::{ModuleId, ModuleKind, Modules};
use perfcore_core::{BuildId, Source};

use crate::file::FileSource;
use crate::locate::{
    Build, Cache, DiskLocator, Role, build_id_in, build_id_of, check_room, vdso_image,
};

/// Copying more would hold up the end of a recording for seconds.
const SIZE_LIMIT: u64 = 256 << 20;

/// What a recording did to the cache.
#[derive(Clone, Debug, Default)]
pub struct CacheSummary {
    /// The binaries that were added.
    pub added: u64,
    /// The room that they take. A link takes none.
    pub bytes: u64,
    /// The binaries that were not.
    pub left_out: u64,
    /// The first of those, and why.
    pub first_left_out: Option<(Build, String)>,
    /// Whether any of those is still there to be saved.
    pub can_be_saved: bool,
}

impl CacheSummary {
    /// Adds a module to the cache, unless it is there. The recording is whole without this.
    pub(super) fn keep(
        &mut self,
        cache: &Cache,
        locator: &mut DiskLocator,
        modules: &Modules,
        module: ModuleId,
        id: BuildId,
    ) {
        let path = modules.path(module);
        let build = Build { id, path: OsStr::from_bytes(path).into() };
        let role = match modules[module].kind {
            ModuleKind::File(_) => Role::Binary,
            ModuleKind::Vdso { .. } => Role::Vdso,
            _ => return,
        };
        // An entry that is a link holds another build once its file has been written over.
        let is_it = |path: &Path| build_id_of(path) == Some(id);
        let is_cached = match role {
            Role::Binary => cache.has_binary(modules, module),
            _ => cache.find(id, role).is_some_and(|cached| is_it(&cached)),
        };
        if is_cached {
            return;
        }
        let added = if role == Role::Vdso {
            copy(cache, &build, role, &vdso_image().unwrap_or_default())
        } else {
            match locator.open_binary(modules, module, &mut |file| build_id_in(file) == Some(id)) {
                Some(found) => link_or_copy(cache, &build, &found),
                None => Err(io::Error::new(io::ErrorKind::NotFound, "the file that ran is gone")),
            }
        };
        match added {
            Ok(bytes) => (self.added, self.bytes) = (self.added + 1, self.bytes + bytes),
            Err(error) => {
                self.left_out += 1;
                self.can_be_saved |= error.kind() != io::ErrorKind::NotFound;
                self.first_left_out.get_or_insert((build, crate::file::cause(&error)));
            }
        }
    }
}

/// Returns the room that was taken.
fn link_or_copy(cache: &Cache, build: &Build, file: &FileSource) -> io::Result<u64> {
    check_room(cache.root(), 0)?;
    match cache.link(build, file) {
        Ok(()) => Ok(0),
        Err(_) => copy(cache, build, Role::Binary, file),
    }
}

fn copy(cache: &Cache, build: &Build, role: Role, contents: &dyn Source) -> io::Result<u64> {
    if contents.size() > SIZE_LIMIT {
        return Err(io::Error::other("it is larger than 256 MiB"));
    }
    check_room(cache.root(), contents.size())?;
    cache.store(build, role, contents).map(|()| contents.size())
}
