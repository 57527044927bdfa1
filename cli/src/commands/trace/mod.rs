//! `perfcore trace`.

mod lines;
mod summary;

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use perfcore::live::LiveSession;
use perfcore::trace::{Calls, Choice, Signatures};
use perfcore_core::Heap;
use perfcore_linux::decimal::parse_decimal;
use perfcore_linux::locate;
use perfcore_linux::measure::{Clock, Event, Notes, Sampler, Sampling, Scope, System, Target};
use perfcore_linux::output::Replace;

use super::record::{RING_FLAG, ring_pages};
use crate::failure::{Failure, Result};
use crate::measure::events::add_events;
use crate::measure::signals::Signals;
use crate::measure::workload::{TARGET_FLAGS, Workload, say_notes, status_of};
use crate::options::{Also, Arguments, Command, Flag};
use crate::{measure, output};
use lines::Trace;

pub const COMMAND: Command = Command {
    name: "trace",
    summary: "Show the system calls of a command, running processes or the whole machine",
    operands: "[--] [COMMAND [ARGUMENTS]]",
    runs_program: true,
    flags: &[
        &[
            Flag::new("event", "Only these system calls, such as read,open*, or after ! all others; also tracepoints")
                .short('e')
                .also(&Also::Alias("expr"))
                .value("LIST"),
            Flag::new("duration", "Only calls that take at least this long").value("MS"),
            Flag::new("failure", "Only calls that fail"),
            Flag::new("summary", "Show only the sums for each thread").short('s'),
            Flag::new("with-summary", "Show those at the end").short('S'),
            Flag::new("time", "Count times from boot, and not from the start").short('T'),
            Flag::new("output", "Write to this file, and not to standard error").short('o').value("FILE"),
            Flag::new("no-inherit", "Do not follow new threads and processes"),
            RING_FLAG,
            Flag::ignored("syscalls"),
            Flag::ignored("sort-events"),
            Flag::ignored("comm"),
            Flag::ignored("force").short('f'),
            Flag::ignored("proc-map-timeout").value("MS"),
        ],
        TARGET_FLAGS,
    ],
    run,
};

/// How often the calls are fetched.
const INTERVAL: Duration = Duration::from_millis(20);
/// The events for paths are opened for each thread and CPU, and may take this many descriptors.
const MOST_PATH_DESCRIPTORS: usize = 16_384;

/// What `-e` asks for. The choice is `None` if that is only tracepoints.
fn chosen(arguments: &Arguments, system: &System) -> Result<(Option<Choice>, Vec<Event>)> {
    let (mut choice, mut tracepoints) = (Choice::default(), Vec::new());
    for list in arguments.values("event").map(|list| list.to_string_lossy()) {
        let names = list.strip_prefix('!');
        for name in names.unwrap_or(&list).split(',').map(str::trim) {
            match name.contains(':') && names.is_none() {
                true => add_events(system, name, &mut tracepoints)?,
                false => choice.add(name, names.is_none())?,
            }
        }
    }
    if let Some(event) = tracepoints.iter().find(|event| event.tracepoint.is_none()) {
        return Err(arguments.wrong_call(format_args!("{} is no tracepoint", event.name)));
    }
    Ok(((choice.is_narrowed() || tracepoints.is_empty()).then_some(choice), tracepoints))
}

/// Opens `events` and, as far as the machine lets it, the events for `paths` after them.
fn open(
    system: &System,
    (events, paths): (&[Event], &[Event]),
    target: &Target,
    sampling: &Sampling,
    notes: &mut Notes,
) -> Result<Sampler> {
    let mut all = [events, paths].concat();
    if target.scope == Scope::Everything {
        all.iter_mut().try_for_each(Event::exclude_self)?;
    }
    let descriptors = paths.len() * target.thread_count() * system.online_cpus().len();
    if !paths.is_empty()
        && descriptors <= MOST_PATH_DESCRIPTORS
        && let Ok(sampler) = Sampler::open(system, &all, target, sampling, notes)
    {
        return Ok(sampler);
    }
    let sampler = Sampler::open(system, &all[..events.len()], target, sampling, notes)?;
    if !paths.is_empty() {
        notes.add("paths would take too many descriptors; name fewer calls with -e to see them");
    }
    Ok(sampler)
}

fn run(arguments: &Arguments) -> Result<u8> {
    let (heap, system) = (Heap::global(), measure::system());
    let milliseconds = |text: &str| Duration::try_from_secs_f64(parse_decimal(text)? / 1e3).ok();
    let shortest = arguments.converted("duration", "a number of milliseconds", milliseconds)?;
    let ring_pages = ring_pages(arguments)?.or(Some(measure::busy_ring_pages()));
    let sampling = Sampling { ring_pages, ..Sampling::default() };
    let has_lines = !arguments.has("summary") || arguments.has("with-summary");

    let (choice, mut events) = chosen(arguments, &system)?;
    let tracepoints = events.len();
    if let Some(choice) = &choice {
        events.extend(choice.events(&system)?);
    }
    let tracefs = events.iter().find_map(|event| Some(&*event.tracepoint.as_ref()?.tracefs));
    let mut signatures = Signatures::new(tracefs.unwrap_or(Path::new("")));
    let paths =
        choice.as_ref().filter(|_| has_lines).map(|it| it.path_events(&system, &mut signatures));
    let paths = paths.transpose()?.unwrap_or_default();

    let signals = Signals::catch()?;
    let mut workload = Workload::lasting(None, arguments, &signals, false)?;
    let (target, mut notes) = (&workload.target, Notes::default());
    let sampler = open(&system, (&events, &paths), target, &sampling, &mut notes)?;
    let path = arguments.path("output");
    let create =
        |path| output::file::create(path, Replace::Outputs).map_err(output::file::unwritable(path));
    let mut file = path.as_deref().map(create).transpose()?;
    let files = locate::Options::default();
    let mut session = LiveSession::start(&system, sampler, target.scope.clone(), files, notes)?;
    say_notes(&mut session.notes, false);

    let calls = Calls::new(&heap, choice.unwrap_or_default());
    let mut trace = Trace::new(&heap, arguments, (calls, signatures), tracepoints, shortest);
    let mut write = |text: &mut String| {
        let text = std::mem::take(text);
        match file.as_mut().zip(path.as_deref()) {
            // The file gets its name at once, so that it can be followed.
            Some((file, path)) => (file.write_all(text.as_bytes()).and_then(|()| file.commit()))
                .map_err(output::file::unwritable(path)),
            None => output::Stderr.write_all(text.as_bytes()).map_err(Failure::from),
        }
    };
    if target.scope == Scope::Everything && !arguments.has("all-cpus") && !arguments.has("cpu") {
        output::say("tracing the whole machine until Ctrl-C; name a command, or give -p, for less");
    }
    workload.start()?;
    let mut follow = || -> Result<()> {
        loop {
            let is_last = !workload.wait(&[], INTERVAL);
            let now = Clock::default().now();
            session.update(is_last, &mut trace)?;
            if is_last {
                trace.finish(now);
                return write(&mut trace.text);
            } else if session.is_overgrown() {
                session.release_records(&mut trace)?;
                session.restart()?;
            }
            trace.tell_of_blocked(now);
            write(&mut trace.text)?;
        }
    };
    let followed = follow();
    let status = status_of(workload.finish());
    followed?;
    say_notes(&mut session.notes, false);
    if !trace.has_samples
        && matches!(workload.target.scope, Scope::Processes(_) | Scope::Threads(_))
    {
        output::warn(
            "no chosen call began or ended; `perfcore profile --wall -p` shows where a process waits",
        );
    }
    if let lost @ 1.. = session.lost {
        output::warn(format_args!(
            "{lost} records were lost, so calls are missing; name fewer with -e, or give the rings more room with -m"
        ));
    }
    Ok(status)
}
