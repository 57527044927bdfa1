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
        Ok(ExportFile { writer, path: path.to_owned(), failure: None })
    }

    pub fn is_terminal(&self) -> bool {
        self.writer.get_ref().file().is_terminal()
    }

    /// The cause of a failure is kept for [`ExportFile::finish`].
    pub fn put(&mut self, bytes: &[u8]) -> perfcore_core::Result<()> {
        self.writer.write_all(bytes).map_err(|error| {
            self.failure = Some(error);
            Error::Stopped
        })
    }

    /// Keeps the file if the `work` that wrote it went well.
    pub fn finish<T>(mut self, work: Result<T>) -> Result<T> {
        let failed = unwritable(&self.path);
        if let Some(error) = self.failure.take() {
            return Err(failed(error));
        }
        let result = work?;
        self.writer.flush().and_then(|()| self.writer.get_mut().commit()).map_err(failed)?;
        Ok(result)
    }
}

impl fmt::Write for ExportFile {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.put(text.as_bytes()).map_err(|_| fmt::Error)
    }
}
