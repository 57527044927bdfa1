//! When a binary was written, to compare with its sources.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use perfcore_core::module::{ModuleId, Modules};
use perfcore_linux::locate::{Cache, Role, build_id_of};

use crate::options::Arguments;

pub struct BuildTimes {
    symfs: Option<PathBuf>,
    cache: Option<Cache>,
}

impl BuildTimes {
    pub fn new(arguments: &Arguments) -> Self {
        let cache = Cache::new(arguments.path("buildid-dir"));
        BuildTimes { symfs: arguments.path("symfs"), cache }
    }

    /// The time of the recorded build's file. The cache comes last, since its copy was made later.
    pub fn of(&self, modules: &Modules, module: ModuleId) -> Option<SystemTime> {
        let (path, id) =
            (Path::new(OsStr::from_bytes(modules.path(module))), modules.build_id(module));
        let placed = match &self.symfs {
            Some(root) => root.join(path.strip_prefix("/").unwrap_or(path)),
            None => path.to_owned(),
        };
        let cached =
            self.cache.as_ref().zip(id).and_then(|(cache, id)| cache.find(id, Role::Binary));
        let is_that_build =
            |path: &PathBuf| path.is_file() && (id.is_none() || build_id_of(path) == id);
        [placed].into_iter().chain(cached).find(is_that_build)?.metadata().ok()?.modified().ok()
    }
}
