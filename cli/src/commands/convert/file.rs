//! The file that an export goes to.

use std::fmt;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use perfcore_core::Error;
use perfcore_linux::output::{OutputFile, Replace};

use crate::failure::{Failure, Result};
use crate::output::file::{self, unwritable};

/// A buffered output for the core's exporters, which cannot pass on why a write failed.
pub struct ExportFile {
    writer: BufWriter<OutputFile>,
    path: PathBuf,
    failure: Option<io::Error>,
    /// Whether the work stops once nobody reads the output. Otherwise it goes on to its warnings.
    pub stops_when_closed: bool,
}

/// Starts the file at `path`. A refusal names the flags of `export` that get past it.
pub fn create(path: &Path, replace: Replace) -> Result<OutputFile> {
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
        let writer = BufWriter::with_capacity(64 << 10, create(path, replace)?);
        Ok(ExportFile { writer, path: path.to_owned(), failure: None, stops_when_closed: false })
    }

    pub fn is_terminal(&self) -> bool {
        self.writer.get_ref().file().is_terminal()
    }

    /// The cause of a failure is kept for [`ExportFile::finish`].
    pub fn put(&mut self, bytes: &[u8]) -> perfcore_core::Result<()> {
        if self.failure.is_none() {
            self.failure = self.writer.write_all(bytes).err();
        }
        match &self.failure {
            Some(error) if self.matters(error) => Err(Error::Stopped),
            _ => Ok(()),
        }
    }

    fn matters(&self, error: &io::Error) -> bool {
        self.stops_when_closed || error.kind() != io::ErrorKind::BrokenPipe
    }

    /// Keeps the file if the `work` that wrote it went well.
    pub fn finish<T>(mut self, work: Result<T>) -> Result<T> {
        if self.failure.is_none() && work.is_ok() {
            self.failure = self.writer.flush().and_then(|()| self.writer.get_mut().commit()).err();
        }
        match self.failure.take() {
            Some(error) if self.matters(&error) => Err(unwritable(&self.path)(error)),
            _ => work,
        }
    }
}

impl fmt::Write for ExportFile {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.put(text.as_bytes()).map_err(|_| fmt::Error)
    }
}
