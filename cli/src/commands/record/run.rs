//! Runs a recorder beside its workload, from the start to the end.

use std::os::fd::AsFd;

use perfcore_linux::measure::{CallGraph, Event, Notes, Sampler, Scope};
use perfcore_linux::record::{Destination, RecordOptions, RecordSummary, Recorder};

use super::flags::sampling;
use super::{outputs, summary};
use crate::describe::attr;
use crate::failure::{Failure, Result};
use crate::measure::control::{self, Control, Switchable};
use crate::measure::events::chosen_events;
use crate::measure::signals::Signals;
use crate::measure::workload::{Workload, say_notes, status_of};
use crate::measure::{cgroups, matching};
use crate::options::{Arguments, Flag};
use crate::output;

pub const FLAGS: &[Flag] = &[
    matching::NAME_FLAG,
    matching::USER_FLAG,
    cgroups::FLAG,
    control::DELAY_FLAG,
    control::CONTROL_FLAG,
];

impl Switchable for Recorder {
    fn switch(&mut self, enabled: bool, name: Option<&str>) -> Result<bool> {
        Ok(match name {
            Some(name) => self.sampler().set_paused(!enabled, name)?,
            None => self.set_enabled(enabled).map(|()| true)?,
        })
    }

    fn all_events(&mut self) -> Vec<&Event> {
        self.sampler().events().collect()
    }

    fn snapshot(&mut self) -> Result<()> {
        self.switch_output()?;
        Ok(self.wait_for_writer()?)
    }
}

/// What a command adds to the flags.
pub enum Purpose {
    AsFlagsSay,
    /// Callers are recorded even if no flag asks for them.
    Profile,
    /// These events too, on the whole machine.
    #[cfg_attr(not(feature = "tracing"), allow(dead_code))]
    Scheduler(Vec<Event>),
}

pub fn record(
    arguments: &Arguments,
    options: RecordOptions,
    open_output: &mut dyn FnMut() -> Result<Destination>,
    divert_stdout: bool,
    purpose: Purpose,
) -> Result<(RecordSummary, u8)> {
    let (system, quiet) = (crate::measure::system(), arguments.has("quiet"));
    let mut events = chosen_events(arguments, &system)?;
    let mut control = Control::open(arguments, true)?;
    let signals = Signals::catch()?;
    let mut workload = Workload::prepare(arguments, &signals, divert_stdout)?;
    workload.add_delay(control.delay());
    let target = &mut workload.target;
    // As in perf, threads that are named are not followed into new ones unless that is asked for.
    target.inherit &=
        !matches!(target.scope, Scope::Threads(_)) || arguments.switch("no-inherit").is_some();
    // perf's rings for single threads cannot be inherited.
    target.inherit &= !arguments.has("per-thread");

    if matches!(purpose, Purpose::Scheduler(_)) {
        target.scope = Scope::Everything;
    }
    let mut sampling = sampling(arguments, &target.scope, matches!(purpose, Purpose::Profile))?;
    sampling.cgroup = cgroups::assign(arguments, &mut events)?;
    sampling.pausing = control.pausing();
    if let Purpose::Scheduler(own) = purpose {
        events.splice(..0, own);
        if !matches!(sampling.call_graph, CallGraph::StackCopy { .. }) {
            sampling.ring_pages.get_or_insert(crate::measure::busy_ring_pages());
        }
    }
    sampling.triggers = outputs::triggers(arguments, &system)?;
    let mut notes = Notes::default();
    let sampler = Sampler::open(&system, &events, target, &sampling, &mut notes)?;
    if cfg!(feature = "drop-in") {
        if arguments.count("verbose") > 1 {
            sampler.events().for_each(|event| output::to_stderr(&attr::block(&event.attr)));
        }
        // The command has been forked, and so keeps its own priority.
        become_real_time(arguments)?;
    }
    matching::say_at_start(&target.scope, quiet);
    let destination = open_output()?;
    let start_command = &mut |notes: &mut Notes| {
        say_notes(notes, quiet);
        control.announce();
        workload.start()
    };
    let mut recorder =
        Recorder::start(&system, sampler, destination, options, &mut notes, start_command)?;
    let started = workload.started;
    while workload.wait(
        &[Some(recorder.as_fd()), control.descriptor()],
        control.timeout(started).min(recorder.interval()),
    ) && control.obey(started, &mut recorder)?
        && recorder.pump()?
    {
        if signals.take_switch_request() {
            recorder.switch_output()?;
        }
    }
    let mut status = 0;
    let summary = recorder.finish(&mut |is_late| {
        status = status_of(workload.finish());
        if is_late && !quiet {
            output::say("waiting for the reader of the recording; Ctrl-C gives up");
        }
    });
    let summary = summary?;
    matching::warn_at_end(&workload.target.scope, "");
    if !quiet {
        summary::warn_of_gaps(&summary);
    }
    Ok((summary, status))
}

/// Threads that are started later inherit the priority.
fn become_real_time(arguments: &Arguments) -> Result<()> {
    let parse = |text: &str| text.parse().ok().filter(|priority| (0..=99).contains(priority));
    let Some(priority @ 1..) = arguments.converted("realtime", "a priority from 1 to 99", parse)?
    else {
        return Ok(());
    };
    // SAFETY: the parameters may be all zeros, and live until the call returns.
    let error = unsafe {
        let mut parameters: libc::sched_param = std::mem::zeroed();
        parameters.sched_priority = priority;
        libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_FIFO, &raw const parameters)
    };
    let remedy = "run as root outside a container, raise `ulimit -r`, or leave out -r";
    let refused = || Failure::NoResult(format!("cannot get a real-time priority; {remedy}"));
    if error == 0 { Ok(()) } else { Err(refused()) }
}
