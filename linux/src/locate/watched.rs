//! Notices when a JIT compiler has written more to its perf map or its jitdump.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use perfcore_core::module::ModuleId;

/// A map of more bytes than this is not read again at once, lest a compiler that never rests leave
/// no time for anything else.
const LARGE_MAP: u64 = 1 << 20;
/// The pause after such a read, as a multiple of its length.
const PAUSE_FACTOR: u32 = 4;

/// The inode, the size, and the time of the last change. `None` for a file that is not there.
type State = Option<[u64; 4]>;

fn state(path: &Path) -> State {
    let about = path.metadata().ok()?;
    Some([about.ino(), about.size(), about.ctime() as u64, about.ctime_nsec() as u64])
}

/// One search for a module's map or dump.
#[derive(Debug)]
pub(super) struct Search {
    module: ModuleId,
    /// Each path that was tried, as it was before it was read.
    paths: Vec<(PathBuf, State)>,
    began: Instant,
    pause_ends: Option<Instant>,
}

impl Search {
    pub fn new(module: ModuleId) -> Self {
        Search { module, paths: Vec::new(), began: Instant::now(), pause_ends: None }
    }

    /// Call it before the file is opened, so that no later write goes unnoticed.
    pub fn add(&mut self, path: &Path) {
        self.paths.push((path.into(), state(path)));
    }
}

/// The last search for each module, in the order of the modules.
#[derive(Debug, Default)]
pub(super) struct Watched(Vec<Search>);

impl Watched {
    fn place(&self, module: ModuleId) -> Result<usize, usize> {
        self.0.binary_search_by_key(&module, |search| search.module)
    }

    pub fn add(&mut self, mut search: Search) {
        let took = search.began.elapsed();
        let is_large =
            search.paths.iter().any(|it| it.1.is_some_and(|[_, size, ..]| size > LARGE_MAP));
        search.pause_ends = is_large.then(|| Instant::now() + took * PAUSE_FACTOR);
        match self.place(search.module) {
            Ok(at) => self.0[at] = search,
            Err(at) => self.0.insert(at, search),
        }
    }

    /// A file that has gone is no change: what was read from it is still right.
    pub fn has_changed(&self, module: ModuleId) -> bool {
        let Ok(search) = self.place(module).map(|at| &self.0[at]) else { return false };
        search.pause_ends.is_none_or(|end| end <= Instant::now())
            && search
                .paths
                .iter()
                .any(|(path, then)| state(path).is_some_and(|now| Some(now) != *then))
    }

    pub fn end_pauses(&mut self) {
        self.0.iter_mut().for_each(|search| search.pause_ends = None);
    }

    pub fn release(&mut self, is_forgotten: &dyn Fn(ModuleId) -> bool) {
        self.0.retain(|search| !is_forgotten(search.module));
    }
}
