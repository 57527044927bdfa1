//! Finds the events that tell of waiting, and adds `offcpu-time` and `wall-time` where they follow
//! from those.

use super::{Event, Metadata};
use crate::Result;
use crate::format::{Attr, AttrFlags, Feature, SampleType as S, simpleperf};

/// The name of the event whose samples are waits, and whose periods are their nanoseconds.
pub const OFF_CPU_TIME: &str = "offcpu-time";
/// The name of the event that has those samples, and the time on a CPU too.
pub const WALL_TIME: &str = "wall-time";

const CONTEXT_SWITCHES: u64 = 3;
const BPF_OUTPUT: u64 = 10;

/// What says that a thread has got a CPU back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SwitchIn {
    /// A `SWITCH` or `SWITCH_CPU_WIDE` record.
    Record,
    /// The `next_pid` of `sched:sched_switch`, which is complete only if whole CPUs were recorded.
    NextPid,
    /// Its next sample of any event, as in simpleperf's first `--trace-offcpu`.
    NextSample,
}

/// The indexes of the events from which waits are put together.
#[derive(Clone, Copy, Debug)]
pub struct SwitchEvents {
    /// Has a sample, and so the stack, each time that a thread leaves a CPU.
    pub stacks: usize,
    /// `sched:sched_switch`, which may be the same event. It tells the kinds of sleep apart.
    pub sched_switch: Option<usize>,
    /// `sched:sched_waking`, or failing that `sched:sched_wakeup`.
    pub wakeups: Option<usize>,
    /// Where waits end.
    pub switch_in: SwitchIn,
}

/// Where the running part of `wall-time` comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnCpu {
    /// The samples of this event, whose periods are nanoseconds.
    Clock(usize),
    /// The samples of `cycles`, of which each kind of core may have its own.
    Cycles,
    /// The time between waits, with no stack.
    Switches,
}

/// The events of a recording that has waits.
#[derive(Clone, Copy, Debug)]
pub struct WaitEvents {
    /// The index of `offcpu-time`.
    pub off_cpu: usize,
    /// `None` if its samples are in the recording.
    pub switches: Option<SwitchEvents>,
    /// The index of `wall-time`, if that is derived, and its running part.
    pub wall_time: Option<(usize, OnCpu)>,
}

#[doc(hidden)]
impl Attr {
    /// Whether it is `cpu-clock` or `task-clock`.
    pub fn is_clock(&self) -> bool {
        const TASK_CLOCK: u64 = 1;
        self.kind == Attr::KIND_SOFTWARE && self.config <= TASK_CLOCK
    }
}

#[doc(hidden)]
impl Event {
    /// Whether it is the tracepoint with this name, whatever its modifiers.
    pub fn is_tracepoint(&self, name: &str) -> bool {
        let modifiers = self.name.strip_prefix(name.as_bytes());
        self.attr.kind == Attr::KIND_TRACEPOINT
            && modifiers.is_some_and(|rest| matches!(rest, [] | [b':' | b'/', ..]))
    }

    /// Whether it only follows threads and mappings.
    pub fn is_dummy(&self) -> bool {
        self.name.starts_with(b"dummy")
    }

    /// Whether its periods are nanoseconds on a CPU.
    pub fn is_clock(&self) -> bool {
        self.attr.is_clock()
    }

    /// Whether it is `offcpu-time` or `wall-time`.
    pub fn has_waits(&self) -> bool {
        self.is_off_cpu() || *self.name == *WALL_TIME.as_bytes()
    }

    /// Linux perf adds `:u` where it may not measure the kernel.
    fn is_off_cpu(&self) -> bool {
        matches!(self.name.strip_prefix(OFF_CPU_TIME.as_bytes()), Some([] | [b':', ..]))
    }

    pub(crate) fn is_cycles(&self) -> bool {
        self.attr.kind == Attr::KIND_HARDWARE && self.attr.config as u32 == 0
    }

    pub(crate) fn is_bpf_output(&self) -> bool {
        (self.attr.kind, self.attr.config) == (Attr::KIND_SOFTWARE, BPF_OUTPUT)
    }

    fn is_sampled(&self) -> bool {
        self.attr.period_or_frequency != 0
    }

    /// Whether it has a sample, with a thread and a time, each time that it happens.
    fn misses_nothing(&self) -> bool {
        let Attr { flags, period_or_frequency, sample_type, .. } = self.attr;
        period_or_frequency == 1
            && !flags.has(AttrFlags::FREQ)
            && sample_type.has(S::TID)
            && sample_type.has(S::TIME)
    }
}

#[doc(hidden)]
impl Metadata {
    /// `None` unless the recording has waits, and a session reads it.
    #[inline]
    pub fn waits(&self) -> Option<&WaitEvents> {
        self.waits.as_ref()
    }

    /// Adds the events that follow from those that are known by now. `is_final` says that samples
    /// come next, after which a new event would have only a part of its own.
    pub(crate) fn derive_events(&mut self, is_final: bool) -> Result<()> {
        let may_derive = self.may_derive && self.waits.is_none();
        self.may_derive &= !is_final;
        if !may_derive {
            return Ok(());
        }
        let stored = self.position(&Event::is_off_cpu);
        let switches = stored.is_none().then(|| self.switch_events()).flatten();
        let Some(source) = stored.or(switches.map(|it| it.stacks)) else { return Ok(()) };
        let on_cpu = self.on_cpu(switches.is_some());

        let recorded = self.events[source].attr;
        let mut attr =
            Attr { kind: Attr::KIND_SOFTWARE, config: CONTEXT_SWITCHES, ..Attr::default() };
        attr.period_or_frequency = 1;
        attr.sample_type = S::IP | S::TID | S::TIME | S::PERIOD | S::RAW;
        attr.sample_type.set(S::CPU, recorded.sample_type.has(S::CPU));
        attr.sample_type.set(S::CALLCHAIN, self.has_stacks());
        attr.sample_max_stack = Attr::UNWOUND;
        attr.flags.set(AttrFlags::EXCLUDE_KERNEL, recorded.flags.has(AttrFlags::EXCLUDE_KERNEL));
        let off_cpu = stored.map_or_else(|| self.add_derived(OFF_CPU_TIME, attr), Ok)?;
        let wall_time = on_cpu.map(|_| self.add_derived(WALL_TIME, attr)).transpose()?;
        self.waits = Some(WaitEvents { off_cpu, switches, wall_time: wall_time.zip(on_cpu) });
        Ok(())
    }

    fn position(&self, is_wanted: &dyn Fn(&Event) -> bool) -> Option<usize> {
        self.events.iter().position(is_wanted)
    }

    fn add_derived(&mut self, name: &str, attr: Attr) -> Result<usize> {
        let index = self.add_event(attr)?;
        self.events[index].is_derived = true;
        self.derived += 1;
        self.set_name(index, name.as_bytes()).map(|()| index)
    }

    fn switch_events(&self) -> Option<SwitchEvents> {
        let tracepoint = |name| self.position(&|it| it.is_tracepoint(name) && it.misses_nothing());
        let counts_switches = |it: &Event| {
            (it.attr.kind, it.attr.config) == (Attr::KIND_SOFTWARE, CONTEXT_SWITCHES)
                && it.misses_nothing()
        };
        let sched_switch = tracepoint("sched:sched_switch");
        let stacks = sched_switch.or_else(|| self.position(&counts_switches))?;
        let event = &self.events[stacks];
        let starts_with_command = event.attr.flags.has(AttrFlags::ENABLE_ON_EXEC);
        // A thread that runs on a CPU that was not recorded would seem to wait.
        let online = self.cpu_counts().map_or(0, |(_, online)| online as usize);
        if !starts_with_command
            && !self.is_from_simpleperf()
            && (1..online).contains(&event.ids.len())
        {
            return None;
        }
        let mut settings = simpleperf::meta_info(self.feature_bytes(Feature::SIMPLEPERF_META_INFO));
        let switch_in = if self.has_switch_records() {
            SwitchIn::Record
        } else if settings.any(|setting| setting == (b"trace_offcpu", b"true")) {
            SwitchIn::NextSample
        } else if sched_switch.is_some()
            && !starts_with_command
            && event.attr.sample_type.has(S::RAW)
        {
            SwitchIn::NextPid
        } else {
            return None;
        };
        let wakeups = tracepoint("sched:sched_waking").or_else(|| tracepoint("sched:sched_wakeup"));
        Some(SwitchEvents { stacks, sched_switch, wakeups, switch_in })
    }

    fn on_cpu(&self, has_switches: bool) -> Option<OnCpu> {
        if self.position(&|it| *it.name == *WALL_TIME.as_bytes()).is_some() {
            return None;
        }
        // Cycles become time by the switches around them, or else by their frequency.
        let is_timed = |it: &Event| has_switches || it.attr.flags.has(AttrFlags::FREQ);
        let cycles = self.position(&|it| it.is_cycles() && it.is_sampled() && is_timed(it));
        (self.position(&|it| it.is_clock() && it.is_sampled()).map(OnCpu::Clock))
            .or(cycles.map(|_| OnCpu::Cycles))
            .or(has_switches.then_some(OnCpu::Switches))
    }
}
