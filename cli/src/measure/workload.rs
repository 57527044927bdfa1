//! What is measured and for how long, which `stat` and `record` share.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use perfcore_linux::decimal::parse_decimal;
use perfcore_linux::measure::{Child, Exit, Notes, Orphans, Scope, Target};
use perfcore_linux::measure::{parse_cpu_list, wait_readable};
use perfcore_linux::output::stop_waiting_at;

use super::matching;
use super::signals::Signals;
use crate::failure::Result;
use crate::options::{Arguments, Flag};
use crate::output;

pub const TARGET_FLAGS: &[Flag] = &[
    Flag::new("pid", "Measure these running processes").short('p').ids("PID,..."),
    Flag::new("tid", "Measure these running threads").short('t').ids("TID,..."),
    Flag::new("all-cpus", "Measure everything that runs").short('a'),
    Flag::new("cpu", "Measure everything on these CPUs, such as 0-2,5").short('C').value("CPUS"),
    #[cfg(feature = "android")]
    Flag::new("app", "Measure the processes of this Android app, once it runs").value("PACKAGE"),
    #[cfg(not(feature = "android"))]
    Flag::ignored("app").value("PACKAGE"),
];

pub const RUN_FLAGS: &[Flag] = &[
    Flag::new("no-inherit", "Do not follow new threads and processes").short('i'),
    Flag::new(
        "duration",
        "Stop after this long. Until then, follow a daemon that the command leaves behind",
    )
    .value("SECONDS"),
];

/// How often processes that are not our children are looked for.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(100);
/// How long a command may take to end before the user is told what the wait is for.
const PATIENCE: Duration = Duration::from_secs(2);
/// A command that ignores SIGTERM for this much longer is killed, so that an unattended run ends.
const GRACE: Duration = Duration::from_secs(10);

/// A target, and the command whose life bounds the measurement if there is one.
pub struct Workload<'a> {
    pub target: Target,
    child: Option<Child>,
    /// Set if what the command leaves behind keeps the measurement going.
    orphans: Option<Orphans>,
    signals: &'a Signals,
    pub duration: Option<Duration>,
    pub started: Instant,
    /// The app whose processes were found by their name, unless warnings are not wanted.
    #[cfg(feature = "android")]
    app: Option<String>,
}

fn ids(arguments: &Arguments, flag: &str) -> Result<Option<Vec<u32>>> {
    let id = |text: &str| text.trim().parse().ok().filter(|id| (1..=i32::MAX as u32).contains(id));
    let mut all = None;
    for list in arguments.values(flag) {
        let text = list.to_string_lossy();
        // With nothing from `$(pidof NAME)`, the next flag is taken for the value.
        if text.trim().is_empty() || text.starts_with('-') && text.parse::<i32>().is_err() {
            return Err(arguments.wrong_call(format_args!(
                "--{flag} got no ID; if it came from pidof, no such process runs"
            )));
        }
        let words = text.split([',', ' ', '\n']).filter(|word| !word.is_empty());
        let listed = words.map(id).collect::<Option<Vec<u32>>>().filter(|ids| !ids.is_empty());
        let expected = "IDs separated by commas or spaces";
        let wrong = || arguments.bad_value(flag, list.as_encoded_bytes(), expected);
        all.get_or_insert_with(Vec::new).extend(listed.ok_or_else(wrong)?);
    }
    Ok(all)
}

/// What the flags choose, if anything, and on which CPUs.
pub fn chosen_scope(arguments: &Arguments) -> Result<(Option<Scope>, Option<Vec<u32>>)> {
    let cpus = arguments.converted("cpu", "a list such as 0-2,5", parse_cpu_list)?;
    let by_cpu = arguments.has("all-cpus") || cpus.is_some();
    if let Some(scope) = matching::chosen(arguments)? {
        return Ok((Some(scope), cpus));
    }
    let by_cpu = by_cpu || super::cgroups::are_chosen(arguments)?;
    if arguments.has("app") && (by_cpu || !cfg!(feature = "android")) {
        return Err(arguments.wrong_call(match cfg!(feature = "android") {
            true => "choose one of --app, and -a or -C",
            false => "--app needs a build with the feature `android`",
        }));
    }
    let scope = match (ids(arguments, "pid")?, ids(arguments, "tid")?, by_cpu) {
        (Some(pids), None, false) => Some(Scope::Processes(pids)),
        (None, Some(tids), false) => Some(Scope::Threads(tids)),
        (None, None, by_cpu) => by_cpu.then_some(Scope::Everything),
        _ => return Err(arguments.wrong_call("choose one of -p, -t, and -a or -C")),
    };
    Ok((scope, cpus))
}

impl<'a> Workload<'a> {
    /// Reads the flags, and forks the command without letting it run.
    pub fn prepare(
        arguments: &Arguments,
        signals: &'a Signals,
        divert_stdout: bool,
    ) -> Result<Self> {
        let seconds = |text: &str| {
            Duration::try_from_secs_f64(parse_decimal(text)?).ok().filter(|time| !time.is_zero())
        };
        let duration = arguments.converted("duration", "a number of seconds above 0", seconds)?;
        Workload::lasting(duration, arguments, signals, divert_stdout)
    }

    /// The same for a command in which `--duration` means something else.
    pub fn lasting(
        duration: Option<Duration>,
        arguments: &Arguments,
        signals: &'a Signals,
        divert_stdout: bool,
    ) -> Result<Self> {
        let (scope, cpus) = chosen_scope(arguments)?;
        // With -p or -t, `--app` only says as whom to measure.
        #[cfg(feature = "android")]
        let (scope, app) = match scope {
            Some(scope) => (Some(scope), None),
            None => {
                let app = arguments.parsed("app", "text")?.filter(|_| !arguments.has("quiet"));
                (super::app::await_processes(arguments, signals)?, app)
            }
        };
        let words = &arguments.operands;
        let orphans = duration.filter(|_| !words.is_empty()).map(|_| Orphans::adopt());
        let child =
            (!words.is_empty()).then(|| Child::prepare(words, divert_stdout)).transpose()?;
        let scope = scope
            .or(child.as_ref().map(|child| Scope::Command(child.pid())))
            .unwrap_or(Scope::Everything);
        // For the opening of a FIFO. It is set again at the start.
        stop_waiting_at(duration.and_then(|time| Instant::now().checked_add(time)));
        let target = Target { scope, cpus, inherit: !arguments.has("no-inherit") };
        Ok(Workload {
            target,
            child,
            orphans,
            signals,
            duration,
            started: Instant::now(),
            #[cfg(feature = "android")]
            app,
        })
    }

    /// Starts the clock and the command.
    pub fn start(&mut self) -> perfcore_linux::measure::Result<()> {
        self.started = Instant::now();
        stop_waiting_at(self.duration.and_then(|time| self.started.checked_add(time)));
        self.child.as_mut().map_or(Ok(()), Child::release)
    }

    /// Makes the duration count from `delay` after the start.
    pub fn add_delay(&mut self, delay: Duration) {
        self.duration = self.duration.map(|time| time.saturating_add(delay));
    }

    /// Waits until one of `also` is readable, for `timeout` at most. False once the measurement is over.
    pub fn wait(&mut self, also: &[Option<BorrowedFd<'_>>], timeout: Duration) -> bool {
        let is_attached = matches!(self.target.scope, Scope::Processes(_) | Scope::Threads(_));
        let interval = if is_attached { LIVENESS_INTERVAL } else { Duration::MAX };
        let timeout = timeout.min(self.time_left()).min(interval);
        let descriptors: Vec<_> =
            also.iter().flatten().copied().chain([self.signals.as_fd()]).collect();
        if !self.has_ended() {
            wait_readable(&descriptors, timeout);
        }
        !self.has_ended()
            && !self.time_left().is_zero()
            && (self.child.is_some() || !self.target.has_ended())
    }

    fn time_left(&self) -> Duration {
        self.duration.map_or(Duration::MAX, |time| time.saturating_sub(self.started.elapsed()))
    }

    fn has_ended(&mut self) -> bool {
        self.signals.stop_requests() > 0
            || self.child.as_mut().is_some_and(|child| match &self.orphans {
                Some(orphans) => orphans.have_ended_with(child),
                None => child.exit().is_some(),
            })
    }

    /// Ends the command if it still runs. That it then dies of our signal is no failure of its own.
    pub fn finish(&mut self) -> Option<Exit> {
        #[cfg(feature = "android")]
        if let (Some(package), Scope::Processes(pids)) = (&self.app, &self.target.scope) {
            super::app::warn_of_latecomers(package, pids);
        }
        let child = self.child.as_mut()?;
        let stops_before = self.signals.stop_requests();
        let was_stopped = child.exit().is_none() || stops_before > 0;
        // False if the command still runs after `time`, and nobody has asked again.
        let settles = |child: &mut Child, time: Duration| {
            let deadline = Instant::now() + time;
            while self.signals.stop_requests() == stops_before && child.exit().is_none() {
                let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                    return false;
                };
                wait_readable(&[self.signals.as_fd()], left);
            }
            true
        };
        // After Ctrl-C the command is probably cleaning up already.
        if !(self.signals.was_interrupted() && settles(child, PATIENCE)) {
            child.signal(libc::SIGTERM);
            if !settles(child, PATIENCE) {
                output::say("waiting for the command to end; Ctrl-C kills it");
                settles(child, GRACE);
            }
        }
        let exit = child.kill()?;
        let stopping = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGKILL];
        let is_expected =
            was_stopped && exit.signal.is_some_and(|signal| stopping.contains(&signal));
        Some(if is_expected { Exit { status: 0, signal: None, ..exit } } else { exit })
    }
}

/// The status to pass on. A command that a signal ended has not said so itself.
pub fn status_of(exit: Option<Exit>) -> u8 {
    if let Some(signal) =
        exit.and_then(|exit| exit.signal).filter(|&signal| signal != libc::SIGPIPE)
    {
        output::say(format_args!("the command was ended by signal {signal}"));
    }
    exit.map_or(0, |exit| exit.status)
}

pub fn say_notes(notes: &mut Notes, quiet: bool) {
    notes.take_new().iter().filter(|_| !quiet).for_each(output::warn);
}
