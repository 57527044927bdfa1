//! The files that a user names as output, and what is said when they cannot be written.

use std::io;
use std::os::fd::AsFd;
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
#[cfg(any(feature = "upkeep", feature = "html"))]
pub fn write_whole(
    path: &Path,
    replace: Replace,
    write: &mut dyn FnMut(&mut OutputFile) -> crate::failure::Result<()>,
) -> crate::failure::Result<()> {
    let mut file = create(path, replace).map_err(unwritable(path))?;
    write(&mut file)?;
    file.commit().map_err(unwritable(path))
}
