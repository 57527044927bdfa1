//! The one error type.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use perfcore_linux::file::{cause, shown};

/// The result of anything in this crate that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// Why there is no result. It displays as one line that names the file, the cause and what to do.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    cause: Option<perfcore_core::Error>,
    message: String,
}

impl Error {
    /// What went wrong in the core, if anything did: damage, a limit, or a lack of memory.
    pub fn cause(&self) -> Option<perfcore_core::Error> {
        self.cause
    }

    #[doc(hidden)]
    pub fn new(message: impl Display) -> Error {
        Error { cause: None, message: message.to_string() }
    }

    /// Something about one file.
    #[doc(hidden)]
    pub fn about(path: &Path, problem: impl Display) -> Error {
        Error::new(format_args!("{}: {problem}", shown(path)))
    }

    /// The same error, said of one file.
    pub(crate) fn in_file(self, path: &Path) -> Error {
        Error { cause: self.cause, ..Error::about(path, self.message) }
    }

    /// The same error, with what to do about it.
    pub(crate) fn advising(self, advice: &str) -> Error {
        Error { message: format!("{}; {advice}", self.message), ..self }
    }
}

impl From<perfcore_core::Error> for Error {
    fn from(cause: perfcore_core::Error) -> Self {
        let error = Error { cause: Some(cause), message: cause.to_string() };
        match cause {
            perfcore_core::Error::OutOfMemory => {
                error.advising("raise --max-memory, or read less with --time or --max-stack")
            }
            _ => error,
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Error { cause: Some(perfcore_core::Error::Io), message: cause(&error) }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The same line, since that is what a `main` which returns the error prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
