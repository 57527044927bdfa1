//! `perfcore sched timehist`.

use perfcore::Query;
use perfcore::sched::{Action, Step, Task};
use perfcore_core::escape::Text;
use perfcore_core::profile::Detail;
use perfcore_core::resolve::{Namer, ResolvedSample};

use super::{Milliseconds, Seconds, label, summary};
use crate::failure::{Result, unless_closed};
use crate::options::{Arguments, Command, Flag};
use crate::output::Lines;
use crate::recording;

pub const TIMEHIST: Command = Command {
    name: "sched timehist",
    summary: "Show each time that a thread left a CPU, with how long it had waited and run",
    operands: recording::OPERANDS,
    runs_program: false,
    flags: &[
        recording::INPUT_FLAGS,
        &[
            Flag::new("wakeups", "Also show who woke whom").short('w'),
            Flag::new("migrations", "Also show moves from CPU to CPU").short('M'),
            Flag::new("next", "Show who got the CPU").short('n'),
            Flag::new("state", "Show the state in which the thread left it"),
            Flag::new("summary", "Show only the sums for each thread and CPU").short('s'),
            Flag::new("with-summary", "Show those at the end").short('S'),
            Flag::new("pid", "Only these processes").short('p').value("LIST"),
            Flag::new("tid", "Only these threads").short('t').value("LIST"),
            Flag::new("call-graph", "Show recorded stacks (default; or --no-call-graph)")
                .short('g'),
            Flag::new("max-stack", "Show this many frames (default 5)").value("N"),
        ],
        recording::SELECTION_FLAGS,
        recording::SYMBOL_FLAGS,
    ],
    run,
};

const USUAL_FRAMES: usize = 5;
/// Every stack starts with at most this many frames that only say that there was a switch.
const SCHEDULER_FRAMES: usize = 4;

struct History<'a> {
    out: Lines,
    arguments: &'a Arguments,
    frames: usize,
    has_heading: bool,
}

fn run(arguments: &Arguments) -> Result<u8> {
    let mut recording = recording::open(arguments)?;
    let query = recording::narrow(arguments, &mut recording, Query::default())?;
    let has_lines = !arguments.has("summary") || arguments.has("with-summary");
    let has_stacks = has_lines && arguments.switch("call-graph") != Some(false);
    let frames = arguments.parsed("max-stack", "a number")?.unwrap_or(USUAL_FRAMES);
    let frames = if has_stacks { frames } else { 0 };
    let depth = if frames == 0 { 0 } else { frames.saturating_add(SCHEDULER_FRAMES) };
    let mut history = History { out: Lines::default(), arguments, frames, has_heading: false };
    let (has_wakeups, has_migrations) = (arguments.has("wakeups"), arguments.has("migrations"));
    let is_wanted = |task: &Task| query.filter.keeps_ids(task.pid, task.tid);

    recording::stream(&mut recording);
    let followed = recording.follow_scheduler(&query, depth, &mut |step, namer| {
        let is_shown = match step.action {
            Action::Switch(..) => is_wanted(step.running),
            Action::Wake if !has_wakeups => false,
            Action::Migrate { .. } if !has_migrations => false,
            _ => is_wanted(step.running) || is_wanted(step.other),
        };
        if has_lines && is_shown { history.write(step, namer) } else { Ok(()) }
    });
    let mut out = history.out;
    if let Ok(timeline) = &followed
        && (arguments.has("summary") || arguments.has("with-summary"))
    {
        summary::write(&mut out, timeline, &is_wanted);
    }
    out.finish()?;
    unless_closed(followed.map(|timeline| super::warn(&recording, &timeline)))?;
    Ok(0)
}

impl History<'_> {
    fn write_heading(&mut self) {
        let (title, rule) =
            if self.arguments.has("state") { ("  state", "  -----") } else { ("", "") };
        writeln!(
            self.out,
            "           time    cpu  task name                       wait time  sch delay   run time{title}\n\
            {:24}[tid/pid]                          (msec)     (msec)     (msec)\n\
            --------------- ------  ------------------------------  ---------  ---------  ---------{rule}",
            ""
        );
    }

    fn write(&mut self, step: &Step<'_>, namer: &mut Namer<'_>) -> perfcore_core::Result<()> {
        if !std::mem::replace(&mut self.has_heading, true) {
            self.write_heading();
        }
        let History { out, arguments, .. } = self;
        let (time, cpu) = (Seconds(step.at.time), step.at.cpu);
        let is_switch = matches!(step.action, Action::Switch(..));
        let running = if step.running.tid == 0 && !is_switch {
            "swapper".into()
        } else {
            label(step.running)
        };
        write!(out, "{time:15} [{cpu:04}]  {running:30} ");
        match step.action {
            Action::Wake => write!(out, "{:34}awakened: {}", "", label(step.other)),
            Action::Migrate { from, to } => {
                write!(out, "{:34}migrated: {} cpu {from} => {to}", "", label(step.other))
            }
            Action::Switch(state, slice) => {
                for time in [slice.wait, slice.delay, slice.run] {
                    write!(out, "{:10} ", Milliseconds(time));
                }
                if arguments.has("state") {
                    write!(
                        out,
                        " {:>5} ",
                        if step.running.tid == 0 { 'I' } else { state.letter() }
                    );
                }
                if arguments.has("next") {
                    let next = format!("next: {}[{}]", Text(step.other.name()), step.other.tid);
                    write!(out, " {next:32}");
                }
                if self.frames != 0 && step.running.tid != 0 && !step.sample.stack.is_empty() {
                    let is_indented = arguments.has("wakeups") && !arguments.has("next");
                    write!(out, "{:1$}", "", if is_indented { 35 } else { 3 });
                    write_stack(out, namer, step.sample, self.frames)?;
                }
            }
        }
        out.raw("\n").end_record()
    }
}

fn write_stack(
    out: &mut Lines,
    namer: &mut Namer<'_>,
    sample: &ResolvedSample<'_>,
    most: usize,
) -> perfcore_core::Result<()> {
    let (mut count, detail) = (0, Detail { inlines: true, ..Detail::default() });
    sample.stack.iter().try_for_each(|&entry| {
        let frame = namer.frame(sample.thread, entry);
        let symbol = namer.lookup(frame)?.symbol;
        let own = symbol.map_or(Ok(&b"[unknown]"[..]), |id| namer.symbolizer.name(id))?.to_vec();
        namer.visit_functions(frame, detail, &mut |location| {
            let name = if location.is_inlined { location.function } else { &own };
            let is_scheduler = matches!(name, b"schedule" | b"__schedule" | b"preempt_schedule")
                || name.starts_with(b"perf_trace_");
            if count < most && !(count == 0 && is_scheduler) {
                out.raw(if count == 0 { "" } else { " <- " });
                out.name(name, 0).raw(if location.is_inlined { " (inlined)" } else { "" });
                count += 1;
            }
            Ok(())
        })
    })
}
