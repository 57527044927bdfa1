//! `perfcore stat`.

mod count;
mod flags;
mod hooks;
mod print;
mod replay;

use crate::measure::events::FILTER_FLAGS;
use crate::measure::workload::{RUN_FLAGS, TARGET_FLAGS};
use crate::options::Command;
use flags::{COUNTING_FLAGS, LAYOUT_FLAGS};

pub const COMMAND: Command = Command {
    name: "stat",
    summary: "Count the events of a command, running processes or the whole machine",
    operands: "[record | report] [--] [COMMAND [ARGUMENTS]]",
    runs_program: true,
    flags: &[
        COUNTING_FLAGS,
        FILTER_FLAGS,
        TARGET_FLAGS,
        RUN_FLAGS,
        hooks::FLAGS,
        LAYOUT_FLAGS,
        flags::PLAIN_FLAGS,
    ],
    run: |arguments| count::run(arguments, false),
};

pub const RECORD: Command = Command {
    name: "stat record",
    summary: "Count events, and store the counts in perf.data",
    operands: "[--] [COMMAND [ARGUMENTS]]",
    flags: &[
        COUNTING_FLAGS,
        FILTER_FLAGS,
        TARGET_FLAGS,
        RUN_FLAGS,
        hooks::FLAGS,
        LAYOUT_FLAGS,
        flags::RECORD_FLAGS,
    ],
    run: |arguments| count::run(arguments, true),
    ..COMMAND
};

pub const REPORT: Command = Command {
    name: "stat report",
    summary: "Print the counts that `stat record` stored",
    operands: "",
    runs_program: false,
    flags: &[flags::REPORT_FLAGS, LAYOUT_FLAGS],
    run: replay::run,
};
