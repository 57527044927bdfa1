//! The one error type.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use perfcore_linux::file::{cause, shown};

/// The result of anything in this crate that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// Why there is no result. It displays as one line that names the file, the cause and what to do.
///
/// `{:#}` leaves out the advice, which may name the flags of the `perfcore` command.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    cause: Option<perfcore_core::Error>,
    message: String,
    advice: Option<&'static str>,
}

impl Error {
    /// The kind of failure, where it is one that the core knows: damage, a limit, a lack of memory,
    /// or a file that cannot be read.
    pub fn cause(&self) -> Option<perfcore_core::Error> {
        self.cause
    }

    #[doc(hidden)]
    pub fn new(message: impl Display) -> Error {
        Error { cause: None, message: message.to_string(), advice: None }
    }

    /// Something about one file.
    #[doc(hidden)]
    pub fn about(path: &Path, problem: impl Display) -> Error {
        Error::new(format_args!("{}: {problem}", shown(path)))
    }

    /// The same error, said of one file.
    pub(crate) fn in_file(self, path: &Path) -> Error {
        Error { message: Error::about(path, &self.message).message, ..self }
    }

    /// The same error, with more about its cause.
    #[cfg(feature = "java")]
    pub(crate) fn because(self, reason: &str) -> Error {
        Error { message: format!("{}: {reason}", self.message), ..self }
    }

    /// The same error, with what to do about it.
    pub(crate) fn advising(self, advice: &'static str) -> Error {
        Error { advice: Some(advice), ..self }
    }
}

impl From<perfcore_core::Error> for Error {
    fn from(cause: perfcore_core::Error) -> Self {
        let error = Error { cause: Some(cause), ..Error::new(cause) };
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
        Error::from(&error)
    }
}

impl From<&io::Error> for Error {
    fn from(error: &io::Error) -> Self {
        Error { cause: Some(perfcore_core::Error::Io), ..Error::new(cause(error)) }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.advice.filter(|_| !f.alternate()).map_or(Ok(()), |advice| write!(f, "; {advice}"))
    }
}

/// The same line, since that is what a `main` which returns the error prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
