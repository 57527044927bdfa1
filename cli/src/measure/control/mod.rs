//! `-D` and `--control`, which switch the events on and off. The messages are those of perf.

mod channel;

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use perfcore_core::escape::Text;
use perfcore_core::format::AttrFlags;
use perfcore_linux::measure::{Event, Pausing};

use crate::describe::attr;
use crate::failure::{Failure, Result};
use crate::options::{Arguments, Flag};
use crate::output;
use channel::Channel;

pub const DELAY_FLAG: Flag = Flag::new(
    "delay",
    "Start the events this much later, or with -1 only by --control; `record` also takes ranges, such as 10-20,50-60",
)
.short('D')
.value("MS")
.always_on();

pub const CONTROL_FLAG: Flag = Flag::new(
    "control",
    "Take commands such as `enable`, `disable` and `stop` from fifo:CTL[,ACK] or fd:CTL[,ACK]",
)
.value("CHANNEL")
.always_on();

/// Each method tests this, so that a build without the feature drops their code.
const IS_BUILT: bool = cfg!(feature = "always-on");
/// How often a channel with no writer is tried.
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// Counters or a recorder.
pub trait Switchable {
    /// Switches the events of one name, or all. False if none has the name.
    fn switch(&mut self, enabled: bool, name: Option<&str>) -> Result<bool>;

    fn all_events(&mut self) -> Vec<&Event>;

    /// Writes out what is held so far, if anything is.
    fn snapshot(&mut self) -> Result<()> {
        Ok(())
    }
}

/// When the events are switched: at set times, and on command.
#[derive(Default)]
pub struct Control {
    starts_paused: bool,
    /// The times since the start. The events go on at the first, off at the second, and so on.
    switches: Vec<Duration>,
    /// How many of those have passed.
    passed: usize,
    channel: Option<Channel>,
    quiet: bool,
}

/// The times of `-D`. There are none for a negative number, and a lone 0 stands for no delay.
fn parse_delay(text: &str, takes_ranges: bool) -> Option<Vec<Duration>> {
    if let Ok(delay) = text.parse::<i32>() {
        return Some(Vec::from_iter(u64::try_from(delay).map(Duration::from_millis)));
    }
    let mut times = Vec::new();
    for range in text.split(',') {
        let (start, end) = range.split_once('-').filter(|_| takes_ranges)?;
        for time in [start, end] {
            times.push(Duration::from_millis(time.parse::<u32>().ok()?.into()));
        }
    }
    times.is_sorted_by(|earlier, later| earlier < later).then_some(times)
}

impl Control {
    pub fn open(arguments: &Arguments, takes_ranges: bool) -> Result<Self> {
        if !IS_BUILT {
            return Ok(Control::default());
        }
        let expected = match takes_ranges {
            true => "milliseconds, -1, or rising ranges such as 10-20,50-60",
            false => "milliseconds, or -1",
        };
        let times = arguments.converted("delay", expected, |it| parse_delay(it, takes_ranges))?;
        let switches = times.unwrap_or(vec![Duration::ZERO]);
        let starts_paused = switches.first() != Some(&Duration::ZERO);
        Ok(Control {
            starts_paused,
            switches,
            passed: usize::from(!starts_paused),
            channel: Channel::open(arguments)?,
            quiet: arguments.has("quiet"),
        })
    }

    pub fn pausing(&self) -> Pausing {
        match IS_BUILT {
            true if self.starts_paused => Pausing::AtFirst,
            true if self.channel.is_some() || self.switches.len() > 1 => Pausing::Later,
            _ => Pausing::Never,
        }
    }

    /// How long it is until the events start by themselves.
    pub fn delay(&self) -> Duration {
        self.switches.first().filter(|_| IS_BUILT).copied().unwrap_or_default()
    }

    /// Says so if the events start paused.
    pub fn announce(&self) {
        if IS_BUILT && self.starts_paused {
            self.say("Events disabled");
        }
    }

    /// Becomes readable when there is a command.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.channel.as_ref().filter(|_| IS_BUILT)?.descriptor()
    }

    /// The longest that the next [`Control::obey`] should wait.
    pub fn timeout(&self, started: Instant) -> Duration {
        if !IS_BUILT {
            return Duration::MAX;
        }
        let next = self.switches.get(self.passed);
        let left = next.map_or(Duration::MAX, |time| time.saturating_sub(started.elapsed()));
        if self.channel.as_ref().is_some_and(|it| it.is_at_end) {
            left.min(RETRY_INTERVAL)
        } else {
            left
        }
    }

    /// Does what is due, and the next command. False if the measurement is to stop.
    #[inline(always)]
    pub fn obey(&mut self, started: Instant, events: &mut dyn Switchable) -> Result<bool> {
        if IS_BUILT { self.take_turn(started, events) } else { Ok(true) }
    }

    fn take_turn(&mut self, started: Instant, events: &mut dyn Switchable) -> Result<bool> {
        while self.switches.get(self.passed).is_some_and(|&time| time <= started.elapsed()) {
            self.switch(events, self.passed.is_multiple_of(2), None)?;
            self.passed += 1;
        }
        // As in perf, the last range ends the measurement.
        if self.passed > 1 && self.passed == self.switches.len() {
            return Ok(false);
        }
        let Some(line) = self.channel.as_mut().and_then(Channel::receive) else { return Ok(true) };
        let (command, argument) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        let name = Some(argument).filter(|name| !name.is_empty());
        match command {
            "enable" | "disable" => self.switch(events, command == "enable", name)?,
            "evlist" => self.list(&events.all_events(), argument),
            "snapshot" => events.snapshot()?,
            "ping" | "stop" => {}
            // As in perf, it gets no ack.
            _ => {
                self.say(&format!("failed: unknown command '{}'", Text(command.as_bytes())));
                return Ok(true);
            }
        }
        self.channel.iter_mut().for_each(Channel::acknowledge);
        Ok(command != "stop")
    }

    fn switch(&self, events: &mut dyn Switchable, enabled: bool, name: Option<&str>) -> Result<()> {
        let state = if enabled { "enabled" } else { "disabled" };
        self.say(&match (events.switch(enabled, name), name.map(|name| Text(name.as_bytes()))) {
            (outcome, None) => outcome.map(|_| format!("Events {state}"))?,
            (Ok(true), Some(name)) => format!("Event {name} {state}"),
            (Ok(false), Some(name)) => format!("failed: can't find '{name}' event"),
            (Err(Failure::NoResult(cause)), _) => format!("failed: {cause}"),
            (Err(failure), _) => return Err(failure),
        });
        Ok(())
    }

    fn list(&self, events: &[&Event], option: &str) {
        for group in events.chunk_by(|_, next| option == "-g" && next.is_group_member) {
            let names = Vec::from_iter(group.iter().map(|event| &*event.name)).join(",");
            let (names, attr) = (Text(names.as_bytes()), &group[0].attr);
            let rate = if attr.flags.has(AttrFlags::FREQ) { "freq" } else { "period" };
            output::to_stderr(&match option {
                "-g" if group.len() > 1 => format!("{{{names}}}\n"),
                "" | "-g" => format!("{names}\n"),
                "-F" => format!("{names}: sample_{rate}={}\n", attr.period_or_frequency),
                "-v" => format!("{names}: {}\n", attr::line(attr, ": ")),
                _ => return self.say("failed: wrong command"),
            });
        }
    }

    fn say(&self, line: &str) {
        if !self.quiet {
            output::to_stderr(&format!("{line}\n"));
        }
    }
}
