//! Output that appears whole or not at all.

use std::ffi::CString;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};
use std::{fmt, ptr};

use libc::{c_char, c_int};
use perfcore_core::Error;
use perfcore_core::format::MAGICS;

use crate::failure::{Failure, Result};
use crate::output;

/// What may be lost to a new file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replace {
    #[cfg(feature = "sqlite")]
    Nothing,
    /// Any file but a database or a recording, which cannot be made again.
    Exports,
    Anything,
}

fn unwritable(path: &Path, error: &io::Error) -> Failure {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::OutputClosed,
        _ => Failure::about(path, format_args!("{}; write somewhere else", output::cause(error))),
    }
}

/// A file that has a hidden name until it is whole. There may be only one at a time.
pub struct Pending {
    pub temporary: PathBuf,
    path: PathBuf,
    replace: Replace,
}

impl Pending {
    pub fn create(path: &Path, replace: Replace) -> Result<(Pending, File)> {
        check_replaceable(path, replace)?;
        // A link stays a link.
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        // An export tells as much as its recording, which only its owner may read.
        let mode = target.metadata().map_or(0o600, |replaced| replaced.mode() & 0o777);
        let mut attempt = std::process::id();
        loop {
            let temporary = target.with_file_name(format!(".perfcore-export-{attempt}"));
            match OpenOptions::new()
                .read(true)
                .write(true)
                .create_new(true)
                .mode(mode)
                .open(&temporary)
            {
                Ok(file) => {
                    remove_on_signal(&temporary);
                    return Ok((Pending { temporary, path: target, replace }, file));
                }
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
                Err(error) => return Err(unwritable(path, &error)),
            }
        }
    }

    /// Gives the file its name.
    pub fn commit(self) -> Result<()> {
        let failed = |error| unwritable(&self.path, &error);
        File::open(&self.temporary).and_then(|file| file.sync_data()).map_err(failed)?;
        // Unlike a rename, this cannot replace a file that has come meanwhile.
        if fs::hard_link(&self.temporary, &self.path).is_ok() {
            return Ok(());
        }
        check_replaceable(&self.path, self.replace)?;
        fs::rename(&self.temporary, &self.path).map_err(failed)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.temporary);
        DOOMED.store(ptr::null_mut(), SeqCst);
    }
}

fn check_replaceable(path: &Path, replace: Replace) -> Result<()> {
    let mut start = Vec::new();
    if replace != Replace::Anything && path.is_file() {
        let read = File::open(path).and_then(|file| file.take(16).read_to_end(&mut start));
        read.map_err(|error| unwritable(path, &error))?;
    }
    let problem = match &start[..] {
        b"SQLite format 3\0" => {
            "it is a database; add to it with `export --format sqlite --append`"
        }
        _ if MAGICS.iter().any(|magic| start.starts_with(*magic)) => {
            "it is a recording; choose another name"
        }
        [_, ..] if replace != Replace::Exports => "it exists; choose another name",
        _ => return Ok(()),
    };
    Err(Failure::about(path, format_args!("{problem}, or replace it with `export --overwrite`")))
}

/// The path that a fatal signal removes, or null.
static DOOMED: AtomicPtr<c_char> = AtomicPtr::new(ptr::null_mut());

fn remove_on_signal(path: &Path) {
    extern "C" fn on_signal(signal: c_int) {
        let path = DOOMED.load(SeqCst);
        // SAFETY: all three may be called in a handler, and a path in `DOOMED` is never freed.
        unsafe {
            if !path.is_null() {
                libc::unlink(path);
            }
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return };
    DOOMED.store(path.into_raw(), SeqCst);
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGXFSZ] {
        // SAFETY: the handler is `on_signal`, or the one that was there.
        unsafe {
            let old = libc::signal(signal, on_signal as extern "C" fn(c_int) as libc::sighandler_t);
            // A signal that is ignored, as under `nohup`, or caught ends nothing.
            if old != libc::SIG_DFL {
                libc::signal(signal, old);
            }
        }
    }
}

/// A file, a device or standard output.
pub struct OutputFile {
    writer: BufWriter<File>,
    name: PathBuf,
    pending: Option<Pending>,
    failure: Option<io::Error>,
}

impl OutputFile {
    /// The path `-` stands for standard output.
    pub fn create(path: &Path, replace: Replace) -> Result<OutputFile> {
        let (name, pending, opened) = if path == Path::new("-") {
            let stdout = io::stdout().as_fd().try_clone_to_owned();
            (Path::new("standard output"), None, stdout.map(File::from))
        } else if path.metadata().is_ok_and(|found| !found.is_file()) {
            (path, None, OpenOptions::new().write(true).open(path))
        } else {
            let (pending, file) = Pending::create(path, replace)?;
            (path, Some(pending), Ok(file))
        };
        let file = opened.map_err(|error| unwritable(name, &error))?;
        let writer = BufWriter::with_capacity(64 << 10, file);
        Ok(OutputFile { writer, name: name.to_owned(), pending, failure: None })
    }

    pub fn is_terminal(&self) -> bool {
        self.writer.get_ref().is_terminal()
    }

    /// The cause of a failure is kept for [`OutputFile::finish`].
    pub fn put(&mut self, bytes: &[u8]) -> perfcore_core::Result<()> {
        self.writer.write_all(bytes).map_err(|error| {
            self.failure = Some(error);
            Error::Stopped
        })
    }

    /// Keeps the file if the `work` that wrote it went well.
    pub fn finish<T>(mut self, work: Result<T>) -> Result<T> {
        if let Some(error) = &self.failure {
            return Err(unwritable(&self.name, error));
        }
        let result = work?;
        self.writer.flush().map_err(|error| unwritable(&self.name, &error))?;
        self.pending.map_or(Ok(()), Pending::commit)?;
        Ok(result)
    }
}

impl fmt::Write for OutputFile {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.put(text.as_bytes()).map_err(|_| fmt::Error)
    }
}
