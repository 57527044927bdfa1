//! The ways in which a command ends early.

use std::fmt::Display;
use std::io;
use std::path::Path;

use perfcore_linux::file::{cause, shown};

pub type Result<T> = std::result::Result<T, Failure>;

/// A message is one line that names the file, the cause and what to do.
#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    /// Exit status 1.
    NoResult(String),
    /// Exit status 2.
    WrongCall(String),
    /// Whoever read standard output has gone, as `head` does. That ends the writing, but a command
    /// with warnings or a verdict to give goes on with [`unless_closed`].
    OutputClosed,
}

impl Failure {
    /// No result, because of something about one file.
    pub fn about(path: &Path, cause: impl Display) -> Failure {
        Failure::NoResult(format!("{}: {cause}", shown(path)))
    }

    /// Turns what the system said about one file into a failure.
    pub fn io(path: &Path) -> impl Fn(io::Error) -> Failure + Copy {
        move |error| Failure::about(path, cause(&error))
    }
}

/// Takes a closed output for success, so that the warnings and the exit status still come.
pub fn unless_closed(result: std::result::Result<(), impl Into<Failure>>) -> Result<()> {
    let result = result.map_err(Into::into);
    if result == Err(Failure::OutputClosed) { Ok(()) } else { result }
}

/// For errors in writing the output. An error about any other file goes through [`Failure::about`].
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Failure::OutputClosed,
            _ => Failure::NoResult(format!("cannot write the output: {error}")),
        }
    }
}

/// Reading is stopped only for an output that was closed.
impl From<perfcore::Error> for Failure {
    fn from(error: perfcore::Error) -> Self {
        match error.cause() {
            Some(perfcore_core::Error::Stopped) => Failure::OutputClosed,
            _ => Failure::NoResult(error.to_string()),
        }
    }
}

/// For errors that concern no file, which in practice is running out of memory.
impl From<perfcore_core::Error> for Failure {
    fn from(error: perfcore_core::Error) -> Self {
        perfcore::Error::from(error).into()
    }
}
