//! Statuses, and what this build is.

use core::ffi::c_char;
use core::fmt;

use perfcore_core::Error;
pub(crate) use perfcore_status::*;

/// How a call went. `perfcore_context_message` says more about a failure.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum perfcore_status {
    /// Success.
    PERFCORE_OK = 0,
    /// A null pointer, a struct's `size` or a value that is out of range.
    PERFCORE_INVALID_ARGUMENT = 1,
    /// The handle is in a callback, or past the point at which this call is possible.
    PERFCORE_INVALID_STATE = 2,
    /// The context's limit was reached, or its allocator had no more.
    PERFCORE_OUT_OF_MEMORY = 3,
    /// A callback returned nonzero.
    PERFCORE_STOPPED = 4,
    /// The index is past the last item.
    PERFCORE_END = 5,
    /// The caller's buffer cannot hold the result.
    PERFCORE_BUFFER_TOO_SMALL = 6,
    /// The input is some other kind of file.
    PERFCORE_WRONG_FORMAT = 7,
    /// The input ends too early to be of use.
    PERFCORE_TRUNCATED = 8,
    /// The input contradicts its format.
    PERFCORE_CORRUPT = 9,
    /// The input or request may be valid, but this version or this machine cannot serve it.
    PERFCORE_UNSUPPORTED = 10,
    /// This build lacks a feature that is needed. See `perfcore_features`.
    PERFCORE_NOT_BUILT = 11,
    /// The operating system refused.
    PERFCORE_SYSTEM_ERROR = 12,
    /// No counter ever ran, which is not the same as a count of zero.
    PERFCORE_NOT_COUNTED = 13,
}

/// A few words for a `perfcore_status`. The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn perfcore_status_message(status: u32) -> *const c_char {
    let messages = [
        c"success",
        c"invalid argument",
        c"the call is not possible now",
        c"out of memory",
        c"stopped by the caller",
        c"no more items",
        c"the buffer is too small",
        c"wrong format",
        c"truncated input",
        c"corrupt input",
        c"not supported",
        c"left out of this build",
        c"the operating system refused",
        c"not counted",
    ];
    messages.get(status as usize).unwrap_or(&c"unknown status").as_ptr()
}

/// The version of the library, such as "1.2.3". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn perfcore_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// A feature: the functions marked "Linux only", and the search of the disk.
pub const PERFCORE_FEATURE_LINUX: u32 = 1;
/// A feature: gzip files and zlib sections.
pub const PERFCORE_FEATURE_GZIP: u32 = 2;
/// A feature: xz files and MiniDebugInfo.
pub const PERFCORE_FEATURE_XZ: u32 = 4;
/// A feature: zstd files and compressed recordings.
pub const PERFCORE_FEATURE_ZSTD: u32 = 8;
/// A feature: source lines and inlined functions.
pub const PERFCORE_FEATURE_DWARF: u32 = 16;
/// A feature: demangling of C++. Rust's names are demangled in every build.
pub const PERFCORE_FEATURE_CPP_DEMANGLE: u32 = 32;
/// A feature: dex files, and hiding the frames of Android's runtime.
pub const PERFCORE_FEATURE_JAVA: u32 = 64;

/// The `PERFCORE_FEATURE_` bits of this build.
#[unsafe(no_mangle)]
pub extern "C" fn perfcore_features() -> u32 {
    let features = [
        (cfg!(feature = "linux"), PERFCORE_FEATURE_LINUX),
        (cfg!(feature = "gzip"), PERFCORE_FEATURE_GZIP),
        (cfg!(feature = "xz"), PERFCORE_FEATURE_XZ),
        (cfg!(feature = "zstd"), PERFCORE_FEATURE_ZSTD),
        (cfg!(feature = "dwarf"), PERFCORE_FEATURE_DWARF),
        (cfg!(feature = "cpp-demangle"), PERFCORE_FEATURE_CPP_DEMANGLE),
        (cfg!(feature = "java"), PERFCORE_FEATURE_JAVA),
    ];
    features.iter().filter(|(is_built, _)| *is_built).map(|(_, bit)| bit).sum()
}

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

/// A status with its message.
#[derive(Debug)]
pub(crate) enum Failure {
    Core(Error),
    Fixed(perfcore_status, &'static str),
    Null(&'static str),
    #[cfg(feature = "linux")]
    Described(perfcore_status, std::string::String),
}

impl Failure {
    pub(crate) const fn invalid(message: &'static str) -> Self {
        Failure::Fixed(PERFCORE_INVALID_ARGUMENT, message)
    }

    pub(crate) const fn untimely(message: &'static str) -> Self {
        Failure::Fixed(PERFCORE_INVALID_STATE, message)
    }

    pub(crate) fn status(&self) -> perfcore_status {
        match self {
            Failure::Core(Error::OutOfMemory) => PERFCORE_OUT_OF_MEMORY,
            Failure::Core(Error::Io) => PERFCORE_SYSTEM_ERROR,
            Failure::Core(Error::Stopped) => PERFCORE_STOPPED,
            Failure::Core(Error::NotThisFormat(_)) => PERFCORE_WRONG_FORMAT,
            Failure::Core(Error::Truncated(_)) => PERFCORE_TRUNCATED,
            Failure::Core(Error::Corrupt(_)) => PERFCORE_CORRUPT,
            Failure::Core(Error::NotBuilt(_)) => PERFCORE_NOT_BUILT,
            Failure::Core(_) => PERFCORE_UNSUPPORTED,
            Failure::Fixed(status, _) => *status,
            Failure::Null(_) => PERFCORE_INVALID_ARGUMENT,
            #[cfg(feature = "linux")]
            Failure::Described(status, _) => *status,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Failure::Core(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failure::Core(error) => error.fmt(f),
            Failure::Fixed(_, message) => f.write_str(message),
            Failure::Null(name) => write!(f, "`{name}` is null, misaligned or impossibly long"),
            #[cfg(feature = "linux")]
            Failure::Described(_, message) => f.write_str(message),
        }
    }
}

/// The status of a call that has no context to hold a message.
pub(crate) fn status_of(call: impl FnOnce() -> Outcome) -> perfcore_status {
    call().map_or_else(|failure| failure.status(), |()| PERFCORE_OK)
}
