//! The file that a recording goes to.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::file::{shown, with_suffix};
use crate::measure::{Error, Result};

/// An open output. A named file is written under another name until [`Destination::commit`], so
/// that a start that fails destroys nothing.
#[derive(Debug)]
pub struct Destination {
    pub(super) file: File,
    /// For messages.
    name: String,
    /// Whether the recording takes the form that needs no seeking.
    pub(super) is_pipe: bool,
    /// The temporary name and the final one.
    pending: Option<(PathBuf, PathBuf)>,
}

impl Destination {
    /// Makes a file that only its owner can read, or opens a device or FIFO that is there.
    pub fn create(path: &Path) -> Result<Self> {
        let name = shown(path).to_string();
        let refused = |error| {
            Error::cannot(
                format_args!("write {name}"),
                format_args!("{error}; choose another place with -o"),
            )
        };
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Ok(Self::from_file(
                OpenOptions::new().write(true).open(path).map_err(refused)?,
                &name,
            ));
        }
        // A link stays a link, which matters most for /dev/stdout.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let mut attempt = std::process::id();
        loop {
            let temporary = path.with_file_name(format!(".perfcore-{attempt}"));
            match OpenOptions::new().write(true).create_new(true).mode(0o600).open(&temporary) {
                Ok(file) => {
                    return Ok(Destination {
                        file,
                        name,
                        is_pipe: false,
                        pending: Some((temporary, path)),
                    });
                }
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
                Err(error) => return Err(refused(error)),
            }
        }
    }

    /// An empty file that is already open. If it cannot seek, it gets the pipe form.
    pub fn from_file(mut file: File, name: &str) -> Self {
        Destination {
            is_pipe: file.stream_position().is_err(),
            file,
            name: name.to_owned(),
            pending: None,
        }
    }

    /// A file that gets the pipe form whatever it is.
    pub fn pipe(file: File, name: &str) -> Self {
        Destination { file, name: name.to_owned(), is_pipe: true, pending: None }
    }

    /// Gives the file its name. One that had that name gets `.old` added.
    pub(super) fn commit(&mut self) -> Result<()> {
        let Some((temporary, path)) = &self.pending else { return Ok(()) };
        if path.metadata().is_ok_and(|old| old.len() > 0) {
            fs::rename(path, with_suffix(path, ".old")).map_err(|error| {
                Error::cannot(format_args!("rename {0} to {0}.old", self.name), error)
            })?;
        }
        fs::rename(temporary, path).map_err(|error| self.failure(&error))?;
        self.pending = None;
        Ok(())
    }

    pub(super) fn failure(&self, error: &io::Error) -> Error {
        let advice = match error.kind() {
            io::ErrorKind::BrokenPipe => return Error::OutputClosed,
            io::ErrorKind::StorageFull
            | io::ErrorKind::QuotaExceeded
            | io::ErrorKind::FileTooLarge => {
                "; what was written can be read. Make room, or record less with -z or a lower -F"
            }
            _ => "",
        };
        Error::cannot(format_args!("write {}", self.name), format_args!("{error}{advice}"))
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        if let Some((temporary, _)) = &self.pending {
            let _ = fs::remove_file(temporary);
        }
    }
}
