//! Finds the recordings among some files and folders.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use perfcore_core::Source;
use perfcore_core::collections::CompactSort;
use perfcore_core::format::MAGICS;
use perfcore_linux::file::FileSource;

use super::input::{PassedOver, unopened};
use crate::{Error, Result};

/// A file, or a folder from `perf record --threads`.
pub(super) struct Listed {
    pub path: PathBuf,
    /// Its device and inode.
    id: (u64, u64),
    pub written: Option<SystemTime>,
}

impl Listed {
    /// Whether its name is still that of the same file. A running recorder renames its files.
    pub fn is_in_place(&self) -> bool {
        self.path.metadata().is_ok_and(|now| (now.dev(), now.ino()) == self.id)
    }
}

#[derive(Default)]
pub(super) struct Listing {
    /// In order of their paths, and each once.
    pub files: Vec<Listed>,
    pub passed_over: Vec<PassedOver>,
}

/// Whether `path` is a folder of recordings, and not one from `perf record --threads`.
pub(super) fn holds_recordings(path: &Path) -> bool {
    path.is_dir() && !path.join("data").exists()
}

/// Whether `path` is a folder, or a file that starts as a recording does. One that cannot be
/// opened may be a recording too.
pub fn may_be_recording(path: &Path) -> bool {
    let mut start = [0; 8];
    match FileSource::open(path).map(|file| file.read_at(0, &mut start)) {
        Ok(Ok(_)) => MAGICS.iter().any(|magic| start == magic[..]),
        _ => path.is_file() || path.is_dir(),
    }
}

/// Why something in a folder is not read.
fn reason_to_pass_over(path: &Path) -> Option<&'static str> {
    let name = path.file_name()?.as_encoded_bytes();
    Some(match () {
        () if name.starts_with(b".") => "it is hidden",
        () if path.is_dir() => "it is a folder; name it to read it",
        () if !may_be_recording(path) => "it is no recording",
        () if name.ends_with(b".old") => "a later recording has replaced it; name it to read it",
        () if name.ends_with(b".repaired") && path.with_extension("").exists() => {
            "its original has the same samples"
        }
        () => return None,
    })
}

impl Listing {
    pub fn of(paths: &[&Path]) -> Result<Listing> {
        let mut listing = Listing::default();
        for &path in paths {
            let about = (path != Path::new("-")).then(|| path.metadata()).transpose();
            match about.map_err(|error| unopened(path, &error))? {
                Some(_) if holds_recordings(path) => listing.add_folder(path)?,
                Some(about) if about.is_file() || about.is_dir() => listing.add(path, &about),
                _ => {
                    let problem = "a pipe cannot be one of several recordings";
                    return Err(Error::about(path, problem).advising("save it to a file first"));
                }
            }
        }
        listing.files.sort_compactly_by_key(|file| (file.id, file.path.clone()));
        listing.files.dedup_by_key(|file| file.id);
        listing.files.sort_compactly_by_key(|file| file.path.clone());
        Ok(listing)
    }

    fn add(&mut self, path: &Path, about: &Metadata) {
        let (id, written) = ((about.dev(), about.ino()), about.modified().ok());
        self.files.push(Listed { path: path.to_owned(), id, written });
    }

    fn add_folder(&mut self, folder: &Path) -> Result<()> {
        for entry in folder.read_dir().map_err(|error| unopened(folder, &error))? {
            let path = entry.map_err(|error| unopened(folder, &error))?.path();
            match (reason_to_pass_over(&path), path.metadata()) {
                (None, Ok(about)) => self.add(&path, &about),
                (reason, _) => self.pass_over(path, reason.unwrap_or("it is gone")),
            }
        }
        Ok(())
    }

    fn pass_over(&mut self, path: PathBuf, reason: &'static str) {
        let at = self.passed_over.partition_point(|others| others.reason < reason);
        match self.passed_over.get_mut(at).filter(|others| others.reason == reason) {
            Some(others) => {
                others.count += 1;
                if path < others.first {
                    others.first = path;
                }
            }
            None => self.passed_over.insert(at, PassedOver { reason, first: path, count: 1 }),
        }
    }
}
