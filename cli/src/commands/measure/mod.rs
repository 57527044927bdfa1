//! Commands that run or watch programs.

mod events;
mod list;
mod record;
mod signals;
mod stat;
mod workload;

use perfcore_linux::measure::{Error, System};

use crate::failure::Failure;
use crate::options::Command;
pub use record::{SAMPLING_FLAGS, record_into};
#[cfg(feature = "tui")]
pub use {events::chosen_events, record::sampling, workload::chosen_scope};

pub const COMMANDS: &[&Command] = &[&record::COMMAND, &stat::COMMAND, &list::COMMAND];

/// This machine. As in perf, `SYSFS_PATH` says where sysfs is mounted.
pub fn system() -> System {
    std::env::var_os("SYSFS_PATH").map_or_else(System::default, System::with_sysfs)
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
