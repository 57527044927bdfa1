//! Commands that read a recording.

mod buildid_list;
#[cfg(feature = "upkeep")]
mod check;
mod evlist;
#[cfg(feature = "upkeep")]
mod generate;
#[cfg(feature = "upkeep")]
mod repair;
mod report;
mod script;

use crate::options::Command;

pub const COMMANDS: &[&Command] = &[
    &report::COMMAND,
    &script::COMMAND,
    &buildid_list::COMMAND,
    &evlist::COMMAND,
    #[cfg(feature = "upkeep")]
    &check::COMMAND,
    #[cfg(feature = "upkeep")]
    &repair::COMMAND,
    #[cfg(feature = "upkeep")]
    &generate::COMMAND,
];
