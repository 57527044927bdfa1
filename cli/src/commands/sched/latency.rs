//! `perfcore sched latency`.

use std::cmp::Reverse;

use perfcore::Query;
use perfcore::sched::{Latency, latencies};
use perfcore_core::collections::CompactSort;
use perfcore_core::escape::Text;

use super::Seconds;
use crate::failure::Result;
use crate::options::{Also, Arguments, Command, Flag};
use crate::output::Lines;
use crate::recording::{self, SELECTION_FLAGS};

pub const LATENCY: Command = Command {
    name: "sched latency",
    summary: "Show how long each thread had to wait for a CPU",
    operands: recording::OPERANDS,
    runs_program: false,
    flags: &[
        recording::INPUT_FLAGS,
        &[
            Flag::new("sort", "Order by these (default: avg,max,switch,runtime)")
                .short('s')
                .value("KEYS"),
            Flag::new("pids", "Give each thread a row, and not each name").short('p'),
            SELECTION_FLAGS[0].also(&Also::Alias("CPU")),
            SELECTION_FLAGS[1],
        ],
    ],
    run,
};

type SortKey = fn(&Latency<'_>) -> u64;

const KEYS: [(&str, SortKey); 4] = [
    ("avg", |row| row.delays.mean()),
    ("max", |row| row.delays.longest),
    ("switch", |row| row.delays.count),
    ("runtime", |row| row.runtime),
];

const HEADING: &str = "  Task                  |   Runtime ms  | Switches | Avg delay ms    | \
    Max delay ms    | Max delay start           | Max delay end          |";

fn run(arguments: &Arguments) -> Result<u8> {
    let key = |name: &str| KEYS.into_iter().find(|key| key.0 == name.trim());
    let parse = |list: &str| list.split(',').map(key).collect();
    let keys: Option<Vec<_>> = arguments.converted("sort", "avg, max, switch or runtime", parse)?;
    let keys = keys.unwrap_or(KEYS.into());

    let mut recording = recording::open(arguments)?;
    let query = recording::narrow(arguments, &mut recording, Query::default())?;
    let timeline = recording.follow_scheduler(&query, 0, &mut |_, _| Ok(()))?;
    let mut rows = latencies(&timeline.tasks, !arguments.has("pids"));
    rows.sort_compactly_by_key(|row| {
        (Reverse(Vec::from_iter(keys.iter().map(|key| key.1(row)))), row.tid)
    });

    let (mut out, rule) = (Lines::default(), "-".repeat(139));
    writeln!(out, "\n {rule}\n{HEADING}\n {rule}");
    let milliseconds = |nanoseconds: u64| nanoseconds as f64 / 1e6;
    for Latency { name, tid, threads, runtime, delays } in &rows {
        let task = match threads {
            1 => format!("{}:{tid} ", Text(name)),
            _ => format!("{}:({threads}) ", Text(name)),
        };
        writeln!(
            out,
            "  {task:22}|{:11.3} ms |{:9} | avg:{:8.3} ms | max:{:8.3} ms | max start: {:12} s | max end: {:12} s",
            milliseconds(*runtime),
            delays.count,
            milliseconds(delays.mean()),
            milliseconds(delays.longest),
            Seconds(delays.longest_end - delays.longest),
            Seconds(delays.longest_end),
        );
    }
    let runtime: f64 = rows.iter().map(|row| milliseconds(row.runtime)).fold(0.0, |a, b| a + b);
    let count: u64 = rows.iter().map(|row| row.delays.count).sum();
    writeln!(out, " {rule:.113}\n  {:22}|{runtime:11.3} ms |{count:9} |\n {rule:.51}\n", "TOTAL:");
    out.finish()?;
    super::warn(&recording, &timeline);
    Ok(0)
}
