//! `perfcore top`.

mod flags;
mod live;

use std::io::Write;
use std::time::Instant;

use perfcore::annotate::Annotator;
use perfcore::live::LiveSession;
use perfcore_core::Heap;
use perfcore_core::profile::{History, Sites};
use perfcore_linux::live::ROUND_INTERVAL;
use perfcore_linux::locate;
use perfcore_linux::measure::{CallGraph, Notes, Sampler};

use super::record;
use crate::describe::header;
use crate::failure::{Failure, Result};
use crate::options::{Arguments, Command};
use crate::output;
use crate::table::TableSettings;
use crate::ui::{self, BrowserOptions, SampleSource, SourceChange};
use crate::{listing, measure, recording, viewers};
use live::{Live, Plan};

pub static COMMAND: Command = Command {
    name: "top",
    summary: "Show where the time goes right now",
    operands: "",
    runs_program: false,
    flags: &[record::SAMPLING_FLAGS, flags::FLAGS, listing::CODE_FLAGS],
    run,
};

fn run(arguments: &Arguments) -> Result<u8> {
    let (heap, system) = (Heap::global(), measure::system());
    let is_browsed = viewers::choose(arguments, &[])?.is_some();
    let entries = flags::positive(arguments, "entries")?;
    let vmlinux = arguments.path("vmlinux");
    if let Some((path, Err(error))) = vmlinux.as_ref().map(|path| (path, path.metadata())) {
        return Err(Failure::about(path, output::cause(&error)));
    }
    let plan = Plan {
        target: flags::target(arguments)?,
        delay: flags::delay(arguments)?,
        forgets: arguments.has("zero"),
    };
    let mut events = measure::events::chosen_events(arguments, &system)?;
    let mut sampling = record::sampling(arguments, &plan.target.scope, false)?;
    sampling.has_busy_reader = true;
    sampling.cgroup = measure::cgroups::assign(arguments, &mut events)?;

    let mut notes = Notes::default();
    let sampler = Sampler::open(&system, &events, &plan.target, &sampling, &mut notes)?;
    let files = locate::Options { vmlinux, ..Default::default() };
    let started = Instant::now();
    let session = LiveSession::start(&system, sampler, plan.target.scope.clone(), files, notes)?;
    let has_stacks = sampling.call_graph != CallGraph::None;
    let mut settings = TableSettings::parse(arguments, None)?;
    let mut query =
        recording::filter(arguments, settings.query(arguments, "dso,sym", None)?.inlines(false))?;
    // Here these flags say what is sampled, which includes the children of a process.
    query.filter.pids.clear();
    query.filter.tids.clear();
    let sites = Sites::new(&heap, query.detail(has_stacks));
    crate::table::check_fields(arguments, &query, session.metadata(), false)?;
    let options = BrowserOptions::new(query, settings, session.metadata(), has_stacks)?;
    if let Some(key) = options.query.keys().iter().find(|key| key.is_of_sample()) {
        return Err(arguments.wrong_call(format_args!(
            "top cannot sort by {}; record, and use `perfcore report`",
            if matches!(key, perfcore::Key::TraceField(_)) { "a field" } else { key.name() }
        )));
    }
    let mut history = History::new(&heap)?;
    history.hides_kernel = arguments.has("hide_kernel_symbols");
    history.hides_user = arguments.has("hide_user_symbols");
    let mut live = Live::new(plan, session, (history, sites), started);
    if is_browsed {
        live.next_refresh = live.next_refresh.min(Instant::now() + 2 * ROUND_INTERVAL);
        let annotator = Annotator::new(&listing::options(arguments)?, &Default::default());
        ui::browse(&mut live, arguments, options, annotator, None)?;
    } else {
        write_tables(&mut live, &options, entries)?;
    }
    Ok(0)
}

/// Goes on until the target ends, or a signal ends the program.
fn write_tables(live: &mut Live, options: &BrowserOptions, entries: Option<usize>) -> Result<()> {
    live.session.notes.take_new().iter().for_each(output::warn);
    let (mut out, mut was_throttled) = (output::stdout_until_closed(), false);
    while !live.has_ended {
        if live.step(None)? != SourceChange::Profile {
            continue;
        }
        // Nothing may be left to the end, which is usually a signal.
        if !was_throttled && let Some(warning) = live.session.pauses() {
            output::warn(warning);
            was_throttled = true;
        }
        live.session.notes.take_new().iter().for_each(output::warn);
        let size = output::terminal_size();
        let (columns, rows) = size.unwrap_or((80, 24));
        if size.is_some() && ui::Terminal::is_there() {
            write!(out, "\x1b[H\x1b[2J")?;
        }
        writeln!(out, "\n{}\n{}", live.heading(), "-".repeat(columns - 1))?;
        let (view, count) = (&mut live.view(&options.query.filter)?, options.tables.len());
        let fitting = (rows.saturating_sub(5) / count).saturating_sub(count.min(2)).max(1);
        for events in &options.tables {
            writeln!(out)?;
            if count > 1 {
                let names = header::names(&view.metadata.events()[events.clone()], ", ");
                writeln!(out, "# {names}")?;
            }
            ui::write_rows(&mut out, view, options, events, entries.unwrap_or(fitting))?;
        }
        out.flush()?;
    }
    Ok(())
}
