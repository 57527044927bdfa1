//! The ELF files at any depth in the `--symfs` folders, such as an NDK's `obj/`.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use perfcore_core::elf::Elf;
use perfcore_core::module::ModuleKind;
use perfcore_core::symbols::{Request, Want};
use perfcore_core::{BuildId, Heap};

use super::running::module_key;
use super::{as_path, knowledge, name_of, recorded_path, uncompressed};
use crate::file::FileSource;

/// The most files and folders that are looked at in one `--symfs`. They take a few seconds.
const ENTRY_LIMIT: usize = 500_000;
/// More than the headers of any real file take.
const HEADERS_LIMIT: usize = 64 << 20;
/// Most of a tree of builds. None of these has a build ID, so they are not opened.
const OTHER_EXTENSIONS: &str =
    "a c cc class cpp d h hpp html java js json o png py pyc rlib rmeta rs txt xml";

#[derive(Debug)]
struct Entry {
    path: PathBuf,
    /// `None` also for a compressed file, which would take too long to open.
    build_id: Option<BuildId>,
    has_code: bool,
    knowledge: u8,
}

/// An index of the folders, made in one walk.
#[derive(Debug, Default)]
pub(super) struct SymfsIndex {
    entries: Vec<Entry>,
    /// A folder that was not searched to its end.
    pub too_large: Option<PathBuf>,
}

impl SymfsIndex {
    /// Adds what is in `root`, the shallowest first.
    ///
    /// It follows no link to a folder and stays on one file system, so it meets no loop, no `/proc`
    /// and no network mount.
    pub fn add(&mut self, root: &Path, mut entries_left: usize) {
        let Ok(device) = root.metadata().map(|about| about.dev()) else { return };
        // This machine's own root is searched in the usual places only.
        if root.canonicalize().is_ok_and(|root| root == Path::new("/")) {
            return;
        }
        let (mut folders, mut next) = (vec![root.to_owned()], 0);
        while let Some(folder) = folders.get(next) {
            next += 1;
            for child in folder.read_dir().into_iter().flatten().map_while(Result::ok) {
                let Some(left) = entries_left.checked_sub(1) else {
                    self.too_large = Some(root.to_owned());
                    return;
                };
                entries_left = left;
                if !child.file_type().is_ok_and(|kind| kind.is_dir()) {
                    self.entries.extend(Entry::read(child.path()));
                } else if child.metadata().is_ok_and(|about| about.dev() == device) {
                    folders.push(child.path());
                }
            }
        }
    }

    pub fn of(roots: &[&Path]) -> Self {
        let mut index = SymfsIndex::default();
        roots.iter().for_each(|root| index.add(root, ENTRY_LIMIT));
        index
    }

    /// Whether the core can prove a file right that comes from anywhere. A binary with no build ID
    /// and no digest must be at its path.
    pub fn can_serve(request: &Request<'_>) -> bool {
        match request.want {
            Want::Binary => request.build_id.is_some() || request.digest().is_some(),
            Want::DebugFile | Want::Supplement | Want::SplitDwarf | Want::DwarfPackage => true,
            _ => false,
        }
    }

    /// The files that may be the wanted one. Those with code and with most symbols come first.
    pub fn paths(&self, request: &Request<'_>) -> Vec<PathBuf> {
        let is_module = matches!(request.kind, ModuleKind::KernelModule { .. });
        let binary = name_of(recorded_path(request));
        let has_name = |entry: &Entry| {
            let name = name_of(uncompressed(&entry.path));
            match request.want {
                Want::Binary if is_module => module_key(name) == module_key(request.name),
                Want::Binary => name == binary,
                Want::DwarfPackage => name.strip_suffix(b".dwp") == Some(binary),
                _ => name == name_of(as_path(request.link)),
            }
        };
        let (mut paths, mut ranks) = (Vec::new(), Vec::new());
        for entry in &self.entries {
            if entry.build_id.map_or_else(|| has_name(entry), |id| request.build_id == Some(id)) {
                let rank = (entry.has_code && request.want == Want::Binary, entry.knowledge);
                let at = ranks.partition_point(|&other| other >= rank);
                ranks.insert(at, rank);
                paths.insert(at, entry.path.clone());
            }
        }
        paths
    }
}

impl Entry {
    fn read(path: PathBuf) -> Option<Entry> {
        let extension = path.extension().unwrap_or_default().as_bytes();
        if OTHER_EXTENSIONS.split(' ').any(|other| other.as_bytes() == extension) {
            return None;
        }
        if extension == b"apk" || uncompressed(&path) != path {
            return Some(Entry { path, build_id: None, has_code: true, knowledge: 0 });
        }
        let file = FileSource::open(&path).ok()?;
        let elf = Elf::parse(&Heap::with_limit(HEADERS_LIMIT).ok()?, &file).ok()?;
        let build_id = elf.build_id().ok()?;
        Some(Entry { path, build_id, has_code: !elf.lacks_code(), knowledge: knowledge(&elf) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_walk_ends_at_its_limit_and_says_so() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(folder.path().join("a/b")).unwrap();
        std::fs::write(folder.path().join("a/b/module.ko.xz"), "").unwrap();
        for (limit, found) in [(2, 0), (3, 1)] {
            let mut index = SymfsIndex::default();
            index.add(folder.path(), limit);
            assert_eq!((index.entries.len(), index.too_large.is_some()), (found, found == 0));
        }
    }
}
