//! Runs the counters.

use std::ffi::OsStr;
use std::io::Write;
use std::num::NonZeroU64;
use std::path::Path;
use std::time::Duration;

use perfcore::stat::{
    Aggregation, CountTable, CounterSite, Snapshot, StatConfig, StatWriter, assign_domains,
};
use perfcore_core::counter::Reading;
use perfcore_core::format::Metadata;
use perfcore_core::{Endian, Heap};
use perfcore_linux::live::ROUND_INTERVAL;
use perfcore_linux::measure::event::Tool;
use perfcore_linux::measure::{
    Counters, CpuThread, Event, Exit, Notes, Pausing, Scope, System, Target, describe_domains,
    parse_events, thread_name,
};
use perfcore_linux::output::OutputFile;

use super::super::record::destination;
use super::print::{CountFormat, CountPrinter};
use super::{flags, hooks};
use crate::failure::{Failure, Result, unless_closed};
use crate::measure::control::{Control, Switchable};
use crate::measure::events::chosen_events;
use crate::measure::signals::Signals;
use crate::measure::workload::{Workload, say_notes, status_of};
use crate::measure::{cgroups, matching};
use crate::options::Arguments;
use crate::output;

const USUAL_EVENTS: &str =
    "context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses";
const DETAILED_EVENTS: [&str; 3] = [
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
];

/// How often processes are looked for, and so how much of their start may be missed.
const SCAN_INTERVAL: Duration = Duration::from_millis(5);

impl Switchable for Counters {
    fn switch(&mut self, enabled: bool, name: Option<&str>) -> Result<bool> {
        Ok(self.set_paused(!enabled, name)? || name.is_none())
    }

    fn all_events(&mut self) -> Vec<&Event> {
        self.events().iter().map(|open| &open.event).collect()
    }
}

/// One call of `stat`: joins the command, its counters and the outputs, over all runs of `-r`.
struct StatCommand<'a> {
    arguments: &'a Arguments,
    system: System,
    signals: &'a Signals,
    printer: CountPrinter,
    notes: Notes,
    config: StatConfig,
    /// Where `stat record` writes.
    store_path: Option<&'a Path>,
    /// What writes there, once the counters are open.
    store: Option<StatWriter>,
    /// The file of `-o`, until the command has started.
    output: Option<OutputFile>,
    /// Made in the first run.
    table: Option<CountTable>,
    /// Where the rows need to know where each CPU sits: those that were online at the start.
    cpus: Vec<u32>,
    /// The others, until they come online.
    left_out: Vec<u32>,
    title: Vec<u8>,
    /// Whether the counts are those of the command, so that its times belong with them.
    is_of_command: bool,
    /// Whether a warning would land among lines that a program reads.
    is_terse: bool,
}

pub fn run(arguments: &Arguments, stores: bool) -> Result<u8> {
    let runs: u64 = arguments.parsed("repeat", "a number")?.unwrap_or(1);
    let interval = milliseconds(arguments, "interval-print")?;
    if runs != 1 && (interval.is_some() || arguments.operands.is_empty()) {
        return Err(arguments.wrong_call("-r needs a command, and cannot be used with -I"));
    }
    if arguments.has("interval-count") && interval.is_none() {
        return Err(arguments.wrong_call("--interval-count needs -I"));
    }
    if arguments.has("table") && runs < 2 {
        return Err(arguments.wrong_call("--table needs -r with at least 2 runs"));
    }
    if !stores && arguments.has("output") && arguments.value("log-fd").is_some_and(|it| it != "0") {
        return Err(arguments.wrong_call("choose one of -o and --log-fd"));
    }
    let path = arguments.path("output").unwrap_or_else(|| "perf.data".into());
    let listed = arguments.has("table").then(Vec::new);
    let printer =
        CountPrinter { shows_error: runs > 1, runs: listed, ..flags::printer(arguments)? };
    let aggregation = flags::aggregation(arguments)?.unwrap_or(Aggregation::All);
    let scale = arguments.switch("scale") != Some(false);
    #[cfg(feature = "android")]
    if let Some(status) = crate::measure::app::delegate(arguments, &|| match stores {
        true => super::super::record::create_recording(&path).map(Some),
        false => flags::open_output(arguments),
    })? {
        return Ok(status);
    }
    let mut stat = StatCommand {
        arguments,
        system: crate::measure::system(),
        signals: &Signals::catch()?,
        is_terse: !matches!(printer.layout, CountFormat::Text { .. }),
        printer,
        notes: Notes::default(),
        config: StatConfig { aggregation, interval, scale, hides_zeros: false },
        store_path: stores.then_some(&path),
        store: None,
        output: None,
        table: None,
        cpus: Vec::new(),
        left_out: Vec::new(),
        title: Vec::new(),
        is_of_command: false,
    };
    let (mut finished, mut status) = (0, 0);
    loop {
        hooks::before(arguments)?;
        let exit = stat.run_once(finished > 0 && runs > 1)?;
        // The counts so far are still printed.
        let ended = hooks::after(arguments);
        finished += 1;
        if status == 0 {
            status = status_of(exit);
        }
        let is_last = finished == runs || stat.signals.stop_requests() > 0 || ended.is_err();
        let has_total = interval.is_none() || arguments.has("summary");
        if let Some(table) = stat.table.as_mut().filter(|_| has_total && (is_last || runs == 0)) {
            let exit = exit.filter(|_| stat.is_of_command);
            let printed = stat.printer.total(table, &stat.title, exit).map_err(Failure::from);
            // Runs with no end stop when nobody reads them. Otherwise the status is the command's.
            if is_last { unless_closed(printed) } else { printed }?;
            table.clear();
        }
        if is_last {
            return ended.map(|()| status);
        }
    }
}

fn milliseconds(arguments: &Arguments, flag: &str) -> Result<Option<Duration>> {
    let count = arguments.parsed::<NonZeroU64>(flag, "a number of milliseconds above 0")?;
    Ok(count.map(|count| Duration::from_millis(count.get())))
}

impl StatCommand<'_> {
    fn run_once(&mut self, has_whole_runs: bool) -> Result<Option<Exit>> {
        let arguments = self.arguments;
        let diverts = self.store_path.is_some_and(output::file::is_stdout);
        let mut control = Control::open(arguments, false)?;
        let mut workload = Workload::prepare(arguments, self.signals, diverts)?;
        workload.duration = milliseconds(arguments, "timeout")?.or(workload.duration);
        workload.add_delay(control.delay());
        let most_intervals =
            arguments.parsed::<NonZeroU64>("interval-count", "a number above 0")?;
        let mut events = self.events(&workload.target)?;
        cgroups::assign(arguments, &mut events)?;
        events.iter_mut().for_each(|it| it.starts_paused = control.pausing() == Pausing::AtFirst);
        self.title = title(arguments, &workload.target);
        self.is_of_command = matches!(workload.target.scope, Scope::Command(_));
        self.fit_target(&mut workload.target)?;
        let needs_topology = self.store_path.is_some()
            || !matches!(self.config.aggregation, Aggregation::All | Aggregation::Cpu);
        if workload.target.scope == Scope::Everything && needs_topology {
            // The rows are made in the first run, so later ones must have the same CPUs.
            if self.cpus.is_empty() {
                (self.cpus, self.left_out) = workload.target.online_and_offline(&self.system);
            }
            if self.table.is_some() || !self.left_out.is_empty() {
                workload.target.cpus = Some(self.cpus.clone()).filter(|cpus| !cpus.is_empty());
            }
        }
        let mut counters =
            Counters::open(&self.system, &events, &workload.target, &mut self.notes)?;

        let mut table = match self.table.take() {
            Some(mut table) => {
                table.take_threads(counters.places());
                table
            }
            None => self.begin(&counters)?,
        };
        matching::say_at_start(&workload.target.scope, self.is_terse);
        control.announce();
        counters.start()?;
        workload.start()?;
        if let Some(file) = self.output.take() {
            flags::redirect(arguments, file, &mut self.printer)?;
        }
        self.store.iter_mut().try_for_each(StatWriter::start)?;
        // As in perf, the time and the intervals count from the end of the delay.
        let (launched, delay) = (workload.started, control.delay());
        let elapsed = || launched.elapsed().saturating_sub(delay);
        let mut earlier = Snapshot::default();
        let mut due = self.config.interval.unwrap_or(Duration::MAX);
        let tick = match workload.target.scope {
            Scope::Everything => ROUND_INTERVAL,
            Scope::Matching(_) => SCAN_INTERVAL,
            _ => Duration::MAX,
        };
        while workload.wait(
            &[counters.hotplug_descriptor(), control.descriptor()],
            due.saturating_sub(elapsed()).min(tick).min(control.timeout(launched)),
        ) && control.obey(launched, &mut counters)?
        {
            self.tell_of_gaps(&mut counters)?;
            let Some(interval) = self.config.interval.filter(|_| elapsed() >= due) else {
                continue;
            };
            if most_intervals.is_some_and(|most| self.printer.intervals_printed + 1 == most.get()) {
                break;
            }
            let now = snapshot(&counters, elapsed(), None);
            let taken = self.take(&mut table, &earlier, &now);
            // A command runs on to its status, even if nobody reads the counts.
            if arguments.operands.is_empty() { taken } else { unless_closed(taken) }?;
            // Intervals that were missed, as while the program was stopped, are not made up for.
            due = interval.saturating_mul(
                u32::try_from(u128::from(now.time) / interval.as_nanos() + 1).unwrap_or(u32::MAX),
            );
            earlier = now;
        }
        counters.set_enabled(false)?;
        self.tell_of_gaps(&mut counters)?;
        let (elapsed, exit) = (elapsed(), workload.finish());
        matching::warn_at_end(&workload.target.scope, if self.is_terse { "# " } else { "" });
        let now = snapshot(&counters, elapsed, exit.filter(|_| self.is_of_command));
        // A run that was cut short would spoil the mean of whole ones.
        if !(has_whole_runs && self.signals.stop_requests() > 0) {
            unless_closed(self.take(&mut table, &earlier, &now))?;
            self.printer.runs.iter_mut().for_each(|runs| runs.push(now.time));
        }
        if self.config.interval.is_some() {
            // For --summary.
            table.clear();
            table.add(&Snapshot::default(), &now);
        }
        self.store.take().map(StatWriter::finish).transpose()?;
        if arguments.has("verbose") {
            unless_closed(self.print_readings(&counters, &now))?;
        }
        self.table = Some(table);
        Ok(exit)
    }

    /// Follows CPUs that come online, and says what the counts lack.
    fn tell_of_gaps(&mut self, counters: &mut Counters) -> Result<()> {
        let mut gaps = counters.follow_cpus()?.take_new().to_vec();
        let online = if self.left_out.is_empty() { Vec::new() } else { self.system.online_cpus() };
        for cpu in self.left_out.extract_if(.., |cpu| online.contains(cpu)) {
            gaps.push(format!(
                "CPU {cpu} came online, and is not counted; bring it online first, or use plain `stat -a`"
            ));
        }
        // Nothing in the rows shows this, so it is said even among lines that a program reads.
        let comment = if self.is_terse { "# " } else { "" };
        for gap in gaps {
            output::to_stderr(&format!("{comment}perfcore: warning: {gap}\n"));
        }
        Ok(())
    }

    fn events(&self, target: &Target) -> Result<Vec<Event>> {
        let mut events = chosen_events(self.arguments, &self.system)?;
        if self.arguments.has("null") {
            return Ok(Vec::new());
        }
        let clock = if target.scope == Scope::Everything { "cpu-clock" } else { "task-clock" };
        let usual = if events.is_empty() { &[clock, USUAL_EVENTS][..] } else { &[] };
        for list in
            usual.iter().chain(DETAILED_EVENTS.iter().take(self.arguments.count("detailed")))
        {
            parse_events(&self.system, list, &mut events)?;
        }
        Ok(events)
    }

    /// Checks that the target has the CPUs or threads that the rows need.
    fn fit_target(&mut self, target: &mut Target) -> Result<()> {
        let problem = match (self.config.aggregation, &target.scope) {
            (Aggregation::Thread, Scope::Everything) => {
                (target.scope, self.printer.hides_zeros) = (Scope::EachThread, true);
                return Ok(());
            }
            (Aggregation::Thread, Scope::Command(_) | Scope::Matching(_)) => {
                "--per-thread needs -p, -t or -a"
            }
            (Aggregation::All | Aggregation::Thread, _) | (_, Scope::Everything) => return Ok(()),
            _ => "rows for each CPU, core, cache or the like need -a or -C",
        };
        Err(self.arguments.wrong_call(problem))
    }

    /// Opens the outputs, once the counters are known to work.
    fn begin(&mut self, counters: &Counters) -> Result<CountTable> {
        let events: Vec<Event> = counters.events().iter().map(|open| open.event.clone()).collect();
        let has_cpus = counters.places().iter().any(|place| place.cpu.is_some());
        let topology = if has_cpus { self.system.topology() } else { Vec::new() };
        let topology_of = |cpu: u32| topology.get(cpu as usize).copied();
        let site = |place: &CpuThread| CounterSite {
            cpu: place.cpu,
            topology: place.cpu.and_then(topology_of).unwrap_or_default(),
            domain: (0, 0),
            tid: place.tid,
            thread_name: place.tid.and_then(thread_name).unwrap_or_default(),
        };
        let mut sites: Vec<CounterSite> = counters.places().iter().map(site).collect();
        if cfg!(feature = "drop-in") && self.config.aggregation.needs_domains() {
            let mut machine = Metadata::new(&Heap::global(), Endian::NATIVE);
            describe_domains(&self.system, &mut machine)?;
            let placed = assign_domains(&mut sites, self.config.aggregation, &machine);
            placed.map_err(|lack| Failure::NoResult(lack.into()))?;
        }
        if let Some(path) = self.store_path {
            let config = StatConfig { hides_zeros: self.printer.hides_zeros, ..self.config };
            self.store =
                Some(StatWriter::new(&self.system, destination(path)?, &events, &sites, config)?);
        } else {
            self.output = flags::open_output(self.arguments)?;
            self.is_terse &= self.output.is_none();
        }
        if self.arguments.has("quiet") {
            *self.printer.out.get_mut() = Box::new(std::io::sink());
        }
        let verbose = self.arguments.has("verbose");
        say_notes(&mut self.notes, self.is_terse && !verbose);
        // A note has spoken for those that never fire.
        let unsaid =
            counters.events().iter().filter(|open| verbose || !open.event.can_never_fire());
        let reasons = unsaid.filter_map(|open| open.unsupported.as_ref());
        reasons
            .take(if verbose { usize::MAX } else { usize::from(!self.is_terse) })
            .for_each(output::warn);
        Ok(CountTable::new(&events, &sites, self.config.aggregation, self.config.scale))
    }

    fn take(&mut self, table: &mut CountTable, earlier: &Snapshot, now: &Snapshot) -> Result<()> {
        self.store.iter_mut().try_for_each(|store| store.add(now))?;
        table.add(earlier, now);
        if self.config.interval.is_some() {
            self.printer.interval(table, now.time)?;
            table.clear();
        }
        Ok(())
    }

    fn print_readings(&mut self, counters: &Counters, snapshot: &Snapshot) -> Result<()> {
        for (open, readings) in counters.events().iter().zip(&snapshot.readings) {
            for (place, reading) in counters.places().iter().zip(readings) {
                let Some(reading) = *reading else { continue };
                self.printer.reading(&open.event.name, place.cpu, reading)?;
            }
        }
        Ok(self.printer.out.flush()?)
    }
}

fn snapshot(counters: &Counters, elapsed: Duration, exit: Option<Exit>) -> Snapshot {
    let time = elapsed.as_nanos() as u64;
    let read = |event: usize, place| {
        let Some(tool) = counters.events()[event].event.tool else {
            return counters.read(event, place);
        };
        let taken = match tool {
            Tool::Duration => Some(elapsed),
            Tool::UserTime => exit.map(|exit| exit.user_time),
            Tool::SystemTime => exit.map(|exit| exit.system_time),
        };
        let reading = taken.map(|taken| Reading {
            value: taken.as_nanos() as u64,
            enabled: time,
            running: time,
        });
        (place == 0).then(|| reading.unwrap_or_default())
    };
    let of_event = |event| (0..counters.places().len()).map(|place| read(event, place)).collect();
    Snapshot { readings: (0..counters.events().len()).map(of_event).collect(), time }
}

fn title(arguments: &Arguments, target: &Target) -> Vec<u8> {
    let given = |flag| arguments.values(flag).collect::<Vec<_>>().join(OsStr::new(","));
    let (before, subject) = match &target.scope {
        #[cfg(feature = "android")]
        Scope::Processes(_) if !arguments.has("pid") => ("app '", given("app")),
        #[cfg(feature = "always-on")]
        Scope::Matching(matcher) => return format!("processes {matcher}").into(),
        Scope::Processes(_) => ("process id '", given("pid")),
        Scope::Threads(_) => ("thread id '", given("tid")),
        Scope::Command(_) => ("'", arguments.operands.join(OsStr::new(" "))),
        _ if target.cpus.is_some() => ("'CPU(s) ", given("cpu")),
        _ => ("'", "system wide".into()),
    };
    [before.as_bytes(), subject.as_encoded_bytes(), b"'"].concat()
}
