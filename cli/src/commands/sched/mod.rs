//! `perfcore sched`.

mod latency;
mod summary;
mod timehist;

use std::fmt;

use perfcore::Recording;
use perfcore::sched::{TRACEPOINTS, Task, Timeline};
use perfcore_core::escape::Text;
use perfcore_linux::measure::{Error, Event, parse_events};

use super::record::{self, Purpose};
use crate::failure::Result;
use crate::measure::events::add_events;
use crate::measure::system;
use crate::options::{Arguments, Command};
use crate::{output, recording};
pub use latency::LATENCY;
pub use timehist::TIMEHIST;

pub const COMMAND: Command = Command {
    name: "sched",
    summary: "Record the scheduler, and show who ran and who waited for a CPU",
    operands: "record | latency | timehist",
    runs_program: true,
    flags: &[recording::INPUT_FLAGS],
    run: |arguments| Err(arguments.wrong_call("say record, latency or timehist")),
};

pub const RECORD: Command = Command {
    name: "sched record",
    summary: "Record every switch and wake-up of the machine, while a command runs",
    run: record,
    ..record::COMMAND
};

fn record(arguments: &Arguments) -> Result<u8> {
    if ["pid", "tid", "app"].iter().any(|flag| arguments.has(flag)) {
        let problem =
            "delays show only if all threads are recorded; give -p or -t to `sched timehist`";
        return Err(arguments.wrong_call(problem));
    }
    let (system, mut events) = (system(), Vec::<Event>::new());
    add_events(&system, TRACEPOINTS[0][0], &mut events)?;
    // Only the switches are indispensable.
    for choices in &TRACEPOINTS[1..] {
        let mut tries = choices.iter().map(|name| parse_events(&system, name, &mut events));
        tries.find(|tried| !matches!(tried, Err(Error::UnknownEvent(_)))).transpose()?;
    }
    events.iter_mut().for_each(|event| event.attr.period_or_frequency = 1);
    record::record_to_output(arguments, Purpose::Scheduler(events))
}

fn warn(recording: &Recording, timeline: &Timeline) {
    recording.warnings().for_each(output::warn);
    if timeline.elapsed().is_none() {
        output::warn(format_args!(
            "{}: no switch is within --cpu and --time",
            recording.input.name()
        ));
    }
    if let gaps @ 1.. = timeline.gaps {
        output::warn(format_args!(
            "{}: left out {gaps} of the times, next to switches that were not recorded; \
            if no record was lost and all CPUs were recorded, the kernel hides some threads",
            recording.input.name()
        ));
    }
}

/// Nanoseconds as seconds, in a width.
struct Seconds(u64);

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = f.width().unwrap_or(0).saturating_sub(7);
        write!(f, "{:width$}.{:06}", self.0 / 1_000_000_000, self.0 % 1_000_000_000 / 1000)
    }
}

/// Nanoseconds as milliseconds, cut off as in perf's history.
struct Milliseconds(u64);

impl fmt::Display for Milliseconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = f.width().unwrap_or(0).saturating_sub(4);
        write!(f, "{:width$}.{:03}", self.0 / 1_000_000, self.0 % 1_000_000 / 1000)
    }
}

/// Such as `holder[12/10]`.
fn label(task: &Task) -> String {
    let (name, tid) = (Text(task.name()), task.tid);
    match task.pid.filter(|&pid| pid != tid) {
        _ if tid == 0 => "<idle>".into(),
        Some(pid) => format!("{name}[{tid}/{pid}]"),
        None => format!("{name}[{tid}]"),
    }
}
