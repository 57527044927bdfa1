//! simpleperf's names for flags, where Linux perf has no other use for them. docs/android.md lists them.

use lexopt::Arg;

use super::Command;

/// The commands, simpleperf's flag, and our long flag, with its value after `=` if that is fixed.
/// Where ours is empty, simpleperf's asks for what perfcore does anyway.
const SPELLINGS: &[(&[&str], &str, &str)] = &[
    (&["record", "profile"], "-f", "freq"),
    (&["record"], "--trace-offcpu", "off-cpu"),
    (&["record"], "--no-dump-build-id", "no-buildid"),
    (&["record"], "--use-cmd-exit-code", ""),
    (&["record", "stat"], "--tp-filter", "filter"),
    (&["stat"], "--interval", "interval-print"),
    (&["stat"], "--interval-only-values", ""),
    (&["stat", "report"], "--csv", "field-separator=,"),
    (&["report"], "--csv-separator", "field-separator"),
    (&["report"], "--pids", "pid"),
    (&["report"], "--tids", "tid"),
    (&["report"], "--symdir", "symfs"),
    (&["report"], "--raw-period", "show-total-period"),
    (&["report"], "--print-event-count", "show-total-period"),
    (&["report"], "--full-callgraph", ""),
];

/// What a flag stands for. Only the whole name counts, so that perf's abbreviations keep their meaning.
pub(super) fn meaning(command: &Command, argument: &Arg<'_>) -> Option<&'static str> {
    let given = match argument {
        Arg::Short(short) => format!("-{short}"),
        Arg::Long(long) => format!("--{long}"),
        Arg::Value(_) => return None,
    };
    let found = SPELLINGS.iter().find(|row| row.1 == given && row.0.contains(&command.name));
    found.map(|row| row.2)
}
