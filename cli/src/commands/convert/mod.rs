//! Commands that compare recordings, or write them for other programs.

mod diff;
mod export;
pub mod file;
mod sql;
pub mod viewers;

use crate::options::Command;

pub const COMMANDS: &[&Command] = &[&diff::COMMAND, &export::COMMAND];
