//! The choices that are made before a recording is opened.

use std::path::{Path, PathBuf};

use perfcore_core::{Heap, Session};
use perfcore_linux::locate::{self, DiskLocator};

use super::input::InputForm;
use super::{Input, Recording};
use crate::{Error, Result};

/// Says where the names for a [`Recording`] come from, and how much memory it may take.
#[derive(Clone, Debug, Default)]
pub struct RecordingBuilder {
    files: locate::Options,
    max_memory: Option<usize>,
    keeps_mangled: bool,
    #[cfg(feature = "java")]
    pub(super) java: super::java::JavaChoices,
    /// A pointer, so that a program which never asks for downloads has no code for them.
    allow_downloads: Option<fn(&mut DiskLocator)>,
}

impl RecordingBuilder {
    /// Looks for binaries under this folder, which stands for the root of the recorded system.
    /// One with a build ID may be at any depth. Each call adds a folder, to be searched in order.
    pub fn symfs(mut self, folder: impl Into<PathBuf>) -> Self {
        match self.files.symfs {
            None => self.files.symfs = Some(folder.into()),
            Some(_) => self.files.more_symfs.push(folder.into()),
        }
        self
    }

    /// Whether `debuginfod-find` is run for missing files if `DEBUGINFOD_URLS` is set. That sends
    /// build IDs to those servers, so by default it is not.
    pub fn debuginfod(self, downloads: bool) -> Self {
        RecordingBuilder {
            allow_downloads: downloads.then_some(DiskLocator::allow_downloads),
            ..self
        }
    }

    /// Names the recorded kernel's image.
    pub fn vmlinux(mut self, file: impl Into<PathBuf>) -> Self {
        self.files.vmlinux = Some(file.into());
        self
    }

    /// Names a copy of the recorded system's `/proc/kallsyms`.
    pub fn kallsyms(mut self, file: impl Into<PathBuf>) -> Self {
        self.files.kallsyms = Some(file.into());
        self
    }

    /// Names the cache of binaries, if it is not `$PERF_BUILDID_DIR` or `~/.debug`.
    pub fn buildid_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.files.buildid_dir = Some(folder.into());
        self
    }

    /// Uses at most this much for the recording and its names. Detail is dropped to fit, with a
    /// warning, and totals stay exact.
    pub fn max_memory(self, bytes: usize) -> Self {
        RecordingBuilder { max_memory: Some(bytes), ..self }
    }

    /// Whether C++ and Rust names are shown as in the source, which they are by default.
    pub fn demangle(self, demangles: bool) -> Self {
        RecordingBuilder { keeps_mangled: !demangles, ..self }
    }

    /// Opens a file, a pipe, a folder of recordings, or the folder of `perf record --threads`. `-`
    /// is standard input.
    pub fn open(self, path: impl AsRef<Path>) -> Result<Recording> {
        self.open_all([path])
    }

    /// Opens several files or folders as one recording, whose reports are the sums of theirs. They
    /// are read one after the other, in the order of their first samples.
    pub fn open_all(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Recording> {
        let paths = Vec::from_iter(paths);
        let input = Input::open_all(&Vec::from_iter(paths.iter().map(AsRef::as_ref)))?;
        let mut recording = self.with_input(input)?;
        recording.input.read_file_metadata(&mut recording.session.reader)?;
        Ok(recording)
    }

    /// The same for an input that is open already. Nothing is read from it yet.
    #[doc(hidden)]
    pub fn with_input(self, mut input: Input) -> Result<Recording> {
        let several = match &input.form {
            InputForm::Several(files) => Some(files),
            _ => None,
        };
        let recording =
            several.map_or_else(|| input.file_path().map(Path::to_owned), |it| it.oldest());
        let parts = input.files().unwrap_or_default().to_vec();
        let files = locate::Options { recording, parts, ..self.files };
        for folder in files.symfs_folders() {
            expect(Some(folder), true, "check --symfs")?;
        }
        expect(files.vmlinux.as_deref(), false, "check --vmlinux")?;
        expect(files.kallsyms.as_deref(), false, "check --kallsyms")?;
        let heap = self.max_memory.map_or(Ok(Heap::global()), Heap::with_limit)?;
        input.reads_ahead &= self.max_memory.is_none();
        let mut locator = DiskLocator::new(files.clone());
        self.allow_downloads.inspect(|allow| allow(&mut locator));
        let mut session = Session::with_locator(&heap, Some(locator))?;
        several.inspect(|files| files.prepare(&mut session));
        #[cfg(feature = "threads")]
        if input.reads_ahead {
            session.use_cores(super::jobs::run_all);
        }
        session.set_demangling(!self.keeps_mangled);
        #[cfg(feature = "java")]
        self.java.apply(&mut session)?;
        Ok(Recording { input, session, files, was_read: false })
    }
}

/// A mistyped path would otherwise only show as names that are missing.
fn expect(path: Option<&Path>, is_folder: bool, advice: &'static str) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    let error = match path.metadata() {
        Ok(found) if found.is_dir() == is_folder => return Ok(()),
        Ok(_) => Error::new(if is_folder { "not a folder" } else { "a folder, not a file" }),
        Err(error) => error.into(),
    };
    Err(error.advising(advice).in_file(path))
}
