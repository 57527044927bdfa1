//! What the commands that run or watch programs share.

#[cfg(feature = "android")]
pub mod app;
pub mod cgroups;
pub mod control;
pub mod events;
pub mod matching;
pub mod signals;
pub mod workload;

use perfcore_linux::measure::{Error, System, page_size};

use crate::failure::Failure;

/// This machine. As in perf, `SYSFS_PATH` says where sysfs is mounted.
pub fn system() -> System {
    std::env::var_os("SYSFS_PATH").map_or_else(System::default, System::with_sysfs)
}

/// The size of a ring for tracepoints, which come in bursts of thousands.
pub fn busy_ring_pages() -> usize {
    (4 << 20) / page_size()
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::UnknownEvent(_) | Error::Invalid(_) => Failure::WrongCall(error.to_string()),
            Error::Refused(_) | Error::Unsupported(_) | Error::Core(_) => {
                Failure::NoResult(error.to_string())
            }
        }
    }
}
