//! The files that a user names as output, and what is said when they cannot be written.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsFd, FromRawFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use perfcore_linux::output::{OutputFile, Replace, is_link_to, remove_unfinished_on_signal};

use crate::failure::Failure;

#[cfg(feature = "android")]
static STAND_IN: std::sync::OnceLock<std::fs::File> = std::sync::OnceLock::new();

/// From now on `file` is the output, whatever its path. Another process has opened it for this one.
#[cfg(feature = "android")]
pub fn stand_in(file: std::fs::File) {
    _ = STAND_IN.set(file);
}

fn inherited() -> Option<io::Result<OutputFile>> {
    #[cfg(feature = "android")]
    if let Some(file) = STAND_IN.get() {
        return Some(file.try_clone().map(OutputFile::from_file));
    }
    None
}

/// Opens the file at `path`, to add text to its end.
pub fn append(path: &Path) -> io::Result<OutputFile> {
    inherited().unwrap_or_else(|| OutputFile::append(path))
}

/// Starts the file at `path`, where `-` stands for standard output.
pub fn create(path: &Path, replace: Replace) -> io::Result<OutputFile> {
    if let Some(file) = inherited() {
        return file;
    }
    if path == Path::new("-") {
        return Ok(OutputFile::from_file(io::stdout().as_fd().try_clone_to_owned()?.into()));
    }
    remove_unfinished_on_signal();
    OutputFile::create(path, replace)
}

/// Whether `path` is `-`, `/dev/stdout` or the like.
pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-") || is_link_to(path, &io::stdout())
}

/// Turns an error in writing `path` into a failure.
pub fn unwritable(path: &Path) -> impl Fn(io::Error) -> Failure + Copy {
    let name = if path == Path::new("-") { Path::new("standard output") } else { path };
    move |error| {
        let remedy = match error.kind() {
            io::ErrorKind::BrokenPipe if super::is_closed() => return Failure::OutputClosed,
            io::ErrorKind::BrokenPipe => "see why its reader ended",
            io::ErrorKind::AlreadyExists => "choose another name",
            _ => "write somewhere else",
        };
        Failure::about(name, format_args!("{}; {remedy}", super::cause(&error)))
    }
}

/// Makes the file at `path` from what `write` writes. If that fails, the old file stays.
#[cfg(any(feature = "upkeep", feature = "html", feature = "drop-in"))]
pub fn write_whole(
    path: &Path,
    replace: Replace,
    write: &mut dyn FnMut(&mut OutputFile) -> crate::failure::Result<()>,
) -> crate::failure::Result<()> {
    let mut file = create(path, replace).map_err(unwritable(path))?;
    write(&mut file)?;
    file.commit().map_err(unwritable(path))
}

/// A file with no name, which needs no `/tmp` and is gone however the program ends.
pub fn scratch_file() -> io::Result<File> {
    // SAFETY: the name is a C string, and the call has no other effect on memory.
    let descriptor =
        unsafe { libc::syscall(libc::SYS_memfd_create, c"perf.data".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor >= 0 {
        // SAFETY: the descriptor is new, and nothing else owns it.
        return Ok(unsafe { File::from_raw_fd(descriptor as RawFd) });
    }
    // Linux before 3.17.
    let path = format!(".perfcore-{}.data", std::process::id());
    let file =
        OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
    std::fs::remove_file(path).map(|()| file)
}
