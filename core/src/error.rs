//! The one error type.

use core::fmt;

/// The result of anything in this crate that can fail.
pub type Result<T> = core::result::Result<T, Error>;

/// Why something failed. The text in a variant names the thing at fault, such as "the xz index".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The heap's limit was reached, or its allocator had no more to give.
    OutOfMemory,
    /// A [`Source`](crate::Source) or an output failed. Its owner knows the cause.
    Io,
    /// The caller's own callback asked to stop.
    Stopped,
    /// The input is not what was expected. Holds the expected thing, such as "an ELF file".
    NotThisFormat(&'static str),
    /// The input ends inside this thing.
    Truncated(&'static str),
    /// This thing contradicts its format.
    Corrupt(&'static str),
    /// This thing may be valid, but perfcore does not know it.
    Unsupported(&'static str),
    /// This thing is larger than perfcore accepts.
    OverLimit(&'static str),
    /// The input needs this cargo feature, which the build left out.
    NotBuilt(&'static str),
    /// An event's `sample_type` has this bit, which changes the layout of samples in an unknown way.
    UnknownSampleField(u8),
    /// The recording was not read, or with a query that kept less than this one needs.
    FinerQuery,
    /// The filters leave no sample to draw.
    NothingKept,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Error::OutOfMemory => f.write_str("out of memory"),
            Error::Io => f.write_str("input or output failed"),
            Error::FinerQuery => {
                f.write_str("the recording was not read as finely as this query needs")
            }
            Error::NothingKept => f.write_str("no sample passes the filters"),
            Error::Stopped => f.write_str("stopped by the caller"),
            Error::NotThisFormat(expected) => write!(f, "not {expected}"),
            Error::Truncated(what) => write!(f, "{what} is truncated"),
            Error::Corrupt(what) => write!(f, "{what} is corrupt"),
            Error::Unsupported(what) => write!(f, "{what} is not supported"),
            Error::OverLimit(what) => write!(f, "{what} is over the limit"),
            Error::NotBuilt(feature) => {
                write!(f, "this build lacks the `{feature}` feature; use a build that has it")
            }
            Error::UnknownSampleField(bit) => {
                write!(f, "samples have the unknown field sample_type bit {bit}")
            }
        }
    }
}

impl core::error::Error for Error {}

/// Formatting fails only when its destination does.
impl From<fmt::Error> for Error {
    fn from(_: fmt::Error) -> Self {
        Error::Io
    }
}
