//! The file that an export goes to.

use std::fmt;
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
    pub fn finish<T>(mut self, work: Result<T>) -> Result<T> {
        if self.failure.is_none() && work.is_ok() {
            let kept = self.writer.flush().and_then(|()| self.writer.get_mut().commit());
            self.failure = kept.err().map(unwritable(&self.path));
        }
        unless_closed(self.failure.map_or(Ok(()), Err)).and(work)
    }
}

impl fmt::Write for ExportFile {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.put(text.as_bytes()).map_err(|_| fmt::Error)
    }
}
