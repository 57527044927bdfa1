//! The file that an export goes to.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use perfcore_core::Error;
use perfcore_linux::output::{OutputFile, Replace};

use crate::failure::{Failure, Result, unless_closed};
use crate::output::file::{self, unwritable};

/// A buffered output for the core's exporters, which cannot pass on why a write failed.
pub struct ExportFile {
    writer: BufWriter<OutputFile>,
    path: PathBuf,
    failure: Option<Failure>,
}

/// Starts the file at `path`. A refusal names the flags of `export` that get past it.
pub fn create_for_export(path: &Path, replace: Replace) -> Result<OutputFile> {
    file::create(path, replace).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => Failure::about(
            path,
            format_args!(
                "{error}; choose another name. `export --overwrite` replaces any file, and \
                 `export --format sqlite --append` adds to a database"
            ),
        ),
        _ => unwritable(path)(error),
    })
}

/// Lets `load` fill the SQLite file at `path`, given its absolute path. With `new`, which says what
/// it may replace, that is a hidden file until it is whole.
#[cfg(feature = "sqlite")]
pub fn write_database(
    path: &Path,
    new: Option<Replace>,
    load: impl FnOnce(&Path) -> perfcore::Result<()>,
) -> Result<()> {
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(Failure::about(path, "not a regular file; use --format sqlite-sql"));
    }
    let pending = new.map(|replace| create_for_export(path, replace)).transpose()?;
    let (hidden, target) = pending.as_ref().and_then(OutputFile::names).unzip();
    load(&perfcore_linux::output::real_path(hidden.unwrap_or(path)).map_err(unwritable(path))?)?;
    if let Some((target, mut pending)) = target.map(Path::to_owned).zip(pending) {
        pending.commit().map_err(unwritable(path))?;
        // SQLite would apply what an older database left behind to this one.
        for suffix in ["-journal", "-wal", "-shm"] {
            let _ = std::fs::remove_file(perfcore_linux::file::with_suffix(&target, suffix));
        }
    }
    Ok(())
}

impl ExportFile {
    /// The path `-` stands for standard output.
    pub fn create(path: &Path, replace: Replace) -> Result<ExportFile> {
        Ok(Self::new(file::create(path, replace).map_err(unwritable(path))?, path))
    }

    pub fn new(file: OutputFile, path: &Path) -> ExportFile {
        let writer = BufWriter::with_capacity(64 << 10, file);
        ExportFile { writer, path: path.to_owned(), failure: None }
    }

    pub fn is_terminal(&self) -> bool {
        self.writer.get_ref().file().is_terminal()
    }

    /// The cause of a failure is kept for [`ExportFile::finish`].
    pub fn put(&mut self, bytes: &[u8]) -> perfcore_core::Result<()> {
        if self.failure.is_none() {
            self.failure = self.writer.write_all(bytes).err().map(unwritable(&self.path));
        }
        match self.failure {
            // The work goes on to its warnings.
            None | Some(Failure::OutputClosed) => Ok(()),
            Some(_) => Err(Error::Stopped),
        }
    }

    /// Keeps the file if the `work` that wrote it went well.
    pub fn finish<T>(mut self, work: std::result::Result<T, impl Into<Failure>>) -> Result<T> {
        if self.failure.is_none() && work.is_ok() {
            let kept = self.writer.flush().and_then(|()| self.writer.get_mut().commit());
            self.failure = kept.err().map(unwritable(&self.path));
        }
        unless_closed(self.failure.map_or(Ok(()), Err)).and(work.map_err(Into::into))
    }
}
