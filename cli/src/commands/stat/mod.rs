//! `perfcore stat`.

mod count;
mod flags;
mod print;
mod replay;

use std::io::Write;

use crate::failure::Result;
use crate::measure::events::FILTER_FLAGS;
use crate::measure::workload::TARGET_FLAGS;
use crate::options::{self, Arguments, Command};
use crate::output;
use flags::{COUNTING_FLAGS, LAYOUT_FLAGS};

pub const COMMAND: Command = Command {
    name: "stat",
    summary: "Count the events of a command, running processes or the whole machine",
    operands: "[record | report] [--] [COMMAND [ARGUMENTS]]",
    runs_program: true,
    flags: &[COUNTING_FLAGS, FILTER_FLAGS, TARGET_FLAGS, LAYOUT_FLAGS, flags::PLAIN_FLAGS],
    perf_only: flags::PERF_ONLY,
    run,
};

const RECORD: Command = Command {
    name: "stat record",
    summary: "Count events, and store the counts in perf.data",
    operands: "[--] [COMMAND [ARGUMENTS]]",
    flags: &[COUNTING_FLAGS, FILTER_FLAGS, TARGET_FLAGS, LAYOUT_FLAGS, flags::RECORD_FLAGS],
    run: |arguments| count::run(arguments, true),
    ..COMMAND
};

const REPORT: Command = Command {
    name: "stat report",
    summary: "Print the counts that `stat record` stored",
    operands: "",
    runs_program: false,
    flags: &[flags::REPORT_FLAGS, LAYOUT_FLAGS],
    perf_only: "--per-node",
    run: replay::run,
};

fn run(arguments: &Arguments) -> Result<u8> {
    let command = match arguments.operands.first().and_then(|word| word.to_str()) {
        Some("record") => &RECORD,
        Some("report") => &REPORT,
        _ => return count::run(arguments, false),
    };
    // Flags may stand on both sides of the word, so the line is read again without it.
    let mut words = arguments.words.clone();
    let at = words.len() - arguments.operands.len();
    if words[..at].last().is_some_and(|word| word == "--") {
        return count::run(arguments, false);
    }
    words.remove(at);
    if let Some(arguments) = options::parse(command, words)? {
        return (command.run)(&arguments);
    }
    let mut out = output::stdout();
    options::write_help(&mut out, command)?;
    out.flush()?;
    Ok(0)
}
