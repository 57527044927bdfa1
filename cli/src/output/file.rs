//! The files that a user names as output, and what is said when they cannot be written.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use perfcore_linux::output::{OutputFile, Replace, is_link_to, remove_unfinished_on_signal};

use crate::failure::Failure;

/// Starts the file at `path`, where `-` stands for standard output.
pub fn create(path: &Path, replace: Replace) -> io::Result<OutputFile> {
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
