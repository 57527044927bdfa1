//! The `perfcore` program: arguments in, text out.

#[cfg(feature = "upkeep")]
mod binaries;
mod commands;
mod describe;
mod failure;
#[cfg(feature = "annotate")]
mod listing;
mod measure;
mod options;
mod output;
mod recording;
mod runtime;
mod table;
#[cfg(feature = "tui")]
mod ui;
mod viewers;

use std::process::ExitCode;

use failure::Failure;

fn main() -> ExitCode {
    runtime::assess_memory();
    perfcore_linux::measure::allow_raising_descriptor_limit();
    match commands::run(std::env::args_os().skip(1).collect()) {
        Ok(status) => ExitCode::from(status),
        Err(Failure::OutputClosed) => ExitCode::SUCCESS,
        Err(Failure::NoResult(message)) => {
            output::say(message);
            ExitCode::from(1)
        }
        Err(Failure::WrongCall(message)) => {
            output::say(message);
            ExitCode::from(2)
        }
    }
}
