//! Where a session looks for files on Linux.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{format, io};

use perfcore_linux::file::shown;
use perfcore_linux::locate::{DiskLocator, Options};

use super::{State, perfcore_session};
use crate::status::{Failure, Outcome, PERFCORE_SYSTEM_ERROR, perfcore_status};

pub(crate) fn about(
    path: &Path,
    status: perfcore_status,
    cause: &dyn core::fmt::Display,
) -> Failure {
    Failure::Described(status, format!("{}: {cause}", shown(path)))
}

pub(crate) fn unopened(path: &Path, error: &io::Error) -> Failure {
    about(path, PERFCORE_SYSTEM_ERROR, error)
}

pub(crate) fn search_options(paths: [Option<&[u8]>; 4]) -> Outcome<Options> {
    let [symfs, vmlinux, kallsyms, buildid_dir] =
        paths.map(|path| path.map(|path| PathBuf::from(OsStr::from_bytes(path))));
    for path in [&symfs, &vmlinux, &kallsyms].into_iter().flatten() {
        path.metadata().map_err(|error| unopened(path, &error))?;
    }
    Ok(Options { symfs, vmlinux, kallsyms, buildid_dir, ..Options::default() })
}

impl perfcore_session {
    pub(crate) fn search_disk(&self, state: &mut State, recording: Option<&Path>) {
        if !state.core.has_locator() || recording.is_some() {
            let options =
                Options { recording: recording.map(Path::to_path_buf), ..self.search.clone() };
            state.core.set_locator(DiskLocator::new(options));
        }
    }
}
