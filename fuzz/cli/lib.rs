//! The `perfcore` program as a library, so that a fuzz target can run its commands in one process.

// The program's other features, and what only they or its `main` use.
#![allow(unexpected_cfgs, dead_code, unused_imports)]

#[path = "../../cli/src/binaries.rs"]
mod binaries;
#[path = "../../cli/src/commands/mod.rs"]
mod commands;
#[path = "../../cli/src/describe/mod.rs"]
mod describe;
#[path = "../../cli/src/failure.rs"]
mod failure;
#[path = "../../cli/src/listing.rs"]
mod listing;
#[path = "../../cli/src/measure/mod.rs"]
mod measure;
#[path = "../../cli/src/options/mod.rs"]
mod options;
#[path = "../../cli/src/output/mod.rs"]
mod output;
#[path = "../../cli/src/recording/mod.rs"]
mod recording;
#[path = "../../cli/src/table/mod.rs"]
mod table;
#[path = "../../cli/src/viewers/mod.rs"]
mod viewers;
// Without the program's allocator, so that libFuzzer sees every allocation.
#[path = "../../cli/src/runtime/low_memory.rs"]
mod runtime;

/// Runs a command line, and returns whether it succeeded. A wrong call is the caller's mistake.
pub fn run(line: &str) -> bool {
    match commands::run(line.split(' ').map(Into::into).collect()) {
        Ok(status) => status == 0,
        Err(failure::Failure::NoResult(message) | failure::Failure::WrongCall(message)) => {
            assert!(!message.contains("unknown option"), "{line}: {message}");
            output::say(message);
            false
        }
        Err(failure::Failure::OutputClosed) => true,
    }
}
