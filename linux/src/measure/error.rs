//! Why a measurement could not be made.

use std::fmt::{self, Display};

use perfcore_core::escape::Text;

/// The result of anything in this module that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// Each message is one line that gives the cause and, where there is one, the remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// This machine has no event of this name.
    UnknownEvent(String),
    /// The request is wrong in itself.
    Invalid(String),
    /// The request is sound, but the machine refused it.
    Refused(String),
    /// This machine cannot count or sample an event that was asked for.
    Unsupported(String),
    /// The core failed, or was told to stop.
    Core(perfcore_core::Error),
}

impl Error {
    pub(crate) fn cannot(action: impl Display, cause: impl Display) -> Error {
        let mut message = format!("cannot {action}: {cause}");
        // The number that `io::Error` adds tells the user nothing more.
        if let Some(start) = message.find(" (os error ")
            && let Some(len) = message[start..].find(')')
        {
            message.replace_range(start..=start + len, "");
        }
        Error::Refused(message)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::UnknownEvent(name) => write!(f, "unknown event '{}'", Text(name.as_bytes())),
            Error::Invalid(message) | Error::Refused(message) | Error::Unsupported(message) => {
                Text(message.as_bytes()).fmt(f)
            }
            Error::Core(error) => write!(f, "{error}"),
        }
    }
}

impl std::error::Error for Error {}

impl From<perfcore_core::Error> for Error {
    fn from(error: perfcore_core::Error) -> Self {
        Error::Core(error)
    }
}

/// The ways in which a measurement is less than was asked for, each said once.
#[derive(Debug, Default)]
pub struct Notes {
    messages: Vec<String>,
    taken: usize,
}

impl Notes {
    /// Adds a note, unless it is there.
    pub fn add(&mut self, message: impl Into<String>) {
        let message = message.into();
        if !self.messages.contains(&message) {
            self.messages.push(message);
        }
    }

    /// The notes that were added since the last call.
    pub fn take_new(&mut self) -> &[String] {
        &self.messages[std::mem::replace(&mut self.taken, self.messages.len())..]
    }

    /// Every note so far.
    pub fn all(&self) -> &[String] {
        &self.messages
    }
}
