//! What samples hold, and how often they are taken.

use perfcore_core::Arch;
use perfcore_core::format::{Attr, AttrFlags as F, ReadFormat, SampleType as S};

use super::system::sysctl;
use super::{Cgroup, Error, Event, Extras, Notes, Result, Scope, System, Target, WaitRole, Waits};
use super::{parse_events, sys};
use crate::advice::set_sysctl;

const DEFAULT_FREQUENCY: u64 = 4000;
/// The default is lowered as far as this before copies of stacks are made smaller.
const LOWEST_FREQUENCY: u64 = 1000;
/// A record's size has 16 bits.
pub const LARGEST_COPY: u16 = 65528;
/// Linux perf's default.
pub(super) const SMALLEST_COPY: u16 = 8192;
/// A ring must hold the copies of 1/32 s. Its reader is woken at half of that, which a busy machine
/// can take to run it.
const RINGFULS_A_SECOND: u64 = 32;
/// The event that only follows threads and mappings.
const TRACKER_NAME: &str = "dummy:u";

/// How often an event is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// So many times a second, or as often as the kernel allows if that is less.
    Frequency(u64),
    /// As often as the kernel allows.
    Highest,
    /// Once in so many events.
    Period(u64),
}

/// How the callers of a sample are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CallGraph {
    /// They are not.
    #[default]
    None,
    /// The kernel follows frame pointers.
    FramePointers {
        /// The most frames, or 0 for the kernel's limit.
        max_frames: u16,
    },
    /// The kernel copies the registers and the top of the stack, to be unwound.
    StackCopy {
        /// A multiple of 8, or 0 for as many as the rings have room for.
        bytes: u16,
    },
}

/// The clock of the times in records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(i32)]
pub enum Clock {
    /// JIT compilers date their code by this one.
    #[default]
    Monotonic = libc::CLOCK_MONOTONIC,
    /// The same, but never slewed.
    MonotonicRaw = libc::CLOCK_MONOTONIC_RAW,
    /// It goes on while the machine sleeps.
    Boot = libc::CLOCK_BOOTTIME,
    /// Since 1970.
    Real = libc::CLOCK_REALTIME,
    /// The same, with no leap seconds.
    Tai = libc::CLOCK_TAI,
}

impl Clock {
    /// Nanoseconds.
    pub fn now(self) -> u64 {
        sys::nanoseconds(self as libc::clockid_t)
    }
}

/// Whether a sampler is paused at times. Threads and mappings are followed all the while.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pausing {
    /// It only starts and stops.
    #[default]
    Never,
    /// It starts as usual.
    Later,
    /// It starts paused.
    AtFirst,
}

/// The settings of a [`Sampler`](super::Sampler).
#[derive(Clone, Debug, Default)]
pub struct Sampling {
    /// By default 4,000 samples a second, and every hit of a tracepoint.
    pub rate: Option<Rate>,
    /// How callers are found.
    pub call_graph: CallGraph,
    /// Whether copies of stacks are stored, and not unwound at once.
    pub stores_copies: bool,
    /// Whether the thread that unwinds has other work too, and so keeps up with fewer copies.
    pub has_busy_reader: bool,
    /// The pages in each CPU's ring, which are rounded up to a power of two.
    pub ring_pages: Option<usize>,
    /// Whether samples say their CPU even when threads are measured.
    pub sample_cpu: bool,
    /// Whether context switches are recorded.
    pub switch_events: bool,
    /// How much is recorded of the time off the CPU.
    pub waits: Waits,
    /// Whether the readings of `S` events have their enabled and running times.
    pub running_time: bool,
    /// Whether the kernel puts build IDs in the records of mappings.
    pub build_ids_in_mappings: bool,
    /// Whether `cpu-clock` stands in for a `cycles` that was asked for, where there is no PMU.
    pub replaces_cycles: bool,
    /// What else samples hold.
    pub extras: Extras,
    /// The clock of their times.
    pub clock: Clock,
    /// If the target is whatever runs: the cgroup whose threads alone are sampled.
    pub cgroup: Option<Cgroup>,
    /// Further events, of which every hit is sampled and makes a recorder switch its output.
    pub triggers: Vec<Event>,
    /// Whether it is paused at times.
    pub pausing: Pausing,
    /// Whether the clocks take no samples of a CPU that is idle.
    pub excludes_idle: bool,
}

impl Sampling {
    /// The size of the copies of stacks, and whether it may yet be lowered. 0 if there are none.
    pub(super) fn copy_size(&self) -> (u16, bool) {
        match self.call_graph {
            // A file has all of each copy, used or not.
            CallGraph::StackCopy { bytes: 0 } if self.stores_copies => (SMALLEST_COPY, false),
            CallGraph::StackCopy { bytes: 0 } => (LARGEST_COPY, true),
            CallGraph::StackCopy { bytes } => (bytes, false),
            _ => (0, false),
        }
    }

    /// Settings that ask for less, if rings of `ring_bytes` would overflow with these `events`.
    pub(super) fn fitted_to(&self, ring_bytes: usize, events: &[&Event]) -> Option<Sampling> {
        let frequency = |event: &&Event| match event.attr.flags.has(F::FREQ) {
            true => event.attr.period_or_frequency,
            // Nobody knows how often threads will switch, and fewer samples would not help those.
            false if event.name == TRACKER_NAME || event.wait_role.is_some() => 0,
            false if event.is_trigger => 0,
            false => DEFAULT_FREQUENCY,
        };
        let mut samples = events.iter().map(frequency).fold(0, u64::saturating_add).max(1);
        let room = ring_bytes as u64 * RINGFULS_A_SECOND;
        let fits = |samples: u64| room / samples >= LARGEST_COPY.into();
        if !self.copy_size().1 || fits(samples) && ring_bytes > 2 * usize::from(LARGEST_COPY) {
            return None;
        }
        // Fewer stacks that are whole tell more than many that are cut.
        let mut rate = self.rate;
        let is_default =
            |it: &&Event| it.attr.flags.has(F::FREQ) && frequency(it) == DEFAULT_FREQUENCY;
        if rate.is_none() && events.iter().all(|it| is_default(it) || frequency(it) == 0) {
            let mut lowered = DEFAULT_FREQUENCY;
            while lowered > LOWEST_FREQUENCY && !fits(samples) {
                (lowered, samples) = (lowered / 2, samples.div_ceil(2));
            }
            rate = Some(Rate::Frequency(lowered));
        }
        let bytes = (room / samples).min(ring_bytes as u64 / 4) & !7;
        let bytes = bytes.clamp(SMALLEST_COPY.into(), LARGEST_COPY.into()) as u16;
        let ring_pages = Some(ring_bytes / sys::page_size());
        Some(Sampling {
            rate,
            call_graph: CallGraph::StackCopy { bytes },
            ring_pages,
            ..self.clone()
        })
    }

    /// The events with all that this asks for.
    pub(super) fn configure(
        &self,
        system: &System,
        events: &[Event],
        target: &Target,
        notes: &mut Notes,
    ) -> Result<Vec<Event>> {
        if let Some(event) = events.iter().chain(&self.triggers).find(|it| it.tool.is_some()) {
            return Err(Error::Invalid(format!(
                "{} cannot be sampled; count it with `perfcore stat`",
                event.name
            )));
        }
        let mut events = events.to_vec();
        self.waits.add_clock(system, &mut events)?;
        events.extend(self.triggers.iter().map(|it| Event { is_trigger: true, ..it.clone() }));
        let has_sched_switch = events.iter().any(Event::is_sched_switch);
        for event in events.iter_mut().filter(|event| event.cgroup.is_none()) {
            event.cgroup.clone_from(&self.cgroup);
        }
        let has_cgroup = events.iter().any(|event| event.cgroup.is_some());
        // Threads and mappings must be followed on every CPU. That holds outside a cgroup too, since
        // a process may map its code before it is moved in.
        let everywhere =
            events.iter().position(|event| event.cpus.is_none() && !event.is_group_member);
        // A reader tells by the counters of `sched_switch` whether it has the switches of every CPU.
        let tracker = everywhere
            .filter(|_| !(has_cgroup || has_sched_switch && target.cpus.is_some()))
            .filter(|_| self.pausing == Pausing::Never);
        let sampled = events.len();
        if tracker.is_none() {
            parse_events(system, "dummy/period=1,name=dummy:u/u", &mut events)?;
        }
        self.waits.add_events(system, target, &mut events)?;
        let mut common = S::IP | S::TID | S::TIME;
        // A thread that is born while perfcore attaches may get an event twice, under two IDs.
        let attaches = target.inherit && matches!(target.scope, Scope::Processes(_));
        let has_ids = events.len() > 1 || attaches || self.extras.fields.has(S::IDENTIFIER);
        common.set(S::IDENTIFIER, has_ids);
        let has_tracepoint = events.iter().any(|event| event.tracepoint.is_some());
        let by_cpu = target.scope == Scope::Everything || target.cpus.is_some();
        // Without these records, nothing would say when a thread of the target gets a CPU back.
        let has_switches =
            self.switch_events || self.waits != Waits::None || has_sched_switch && !by_cpu;
        let wants_cpu = self.sample_cpu || self.extras.fields.has(S::CPU);
        common.set(S::CPU, wants_cpu || has_switches || by_cpu || has_tracepoint);
        for group in events.chunk_by_mut(|_, next| next.is_group_member) {
            let is_read_by_leader = group.len() > 1 && group[0].attr.sample_type.has(S::READ);
            for event in group {
                event.attr.flags |= F::SAMPLE_ID_ALL | F::USE_CLOCKID;
                event.attr.clock_id = self.clock as libc::clockid_t;
                event.attr.sample_type |= common;
                event.starts_paused = self.pausing == Pausing::AtFirst;
                if self.excludes_idle && event.attr.is_clock() {
                    event.attr.flags |= F::EXCLUDE_IDLE;
                }
                self.choose_rate(event, notes);
                self.choose_fields(event)?;
                if event.wait_role.is_none() && event.name != TRACKER_NAME {
                    self.extras.add_to(&mut event.attr);
                }
                if is_read_by_leader {
                    event.attr.read_format |= ReadFormat::GROUP;
                    event.attr.sample_type |= S::READ;
                }
                if is_read_by_leader && event.is_group_member {
                    event.attr.period_or_frequency = 0;
                    event.attr.flags.set(F::FREQ, false);
                }
            }
        }
        let Event { attr, starts_paused, .. } = &mut events[tracker.unwrap_or(sampled)];
        *starts_paused = false;
        let flags = &mut attr.flags;
        *flags |= F::MMAP | F::MMAP2 | F::COMM | F::COMM_EXEC | F::TASK | F::KSYMBOL;
        flags.set(F::MMAP_DATA, self.extras.data_mappings);
        flags.set(F::BUILD_ID, self.build_ids_in_mappings);
        let switcher = everywhere.unwrap_or(if has_cgroup { 0 } else { sampled });
        events[switcher].attr.flags.set(F::CONTEXT_SWITCH, has_switches);
        Ok(events)
    }

    fn choose_rate(&self, event: &mut Event, notes: &mut Notes) {
        let attr = &mut event.attr;
        let asked = match attr.period_or_frequency {
            0 if event.is_trigger => Some(Rate::Period(1)),
            0 => self.rate,
            own if attr.flags.has(F::FREQ) => Some(Rate::Frequency(own)),
            own => Some(Rate::Period(own)),
        };
        let usual = if event.tracepoint.is_some() || attr.kind == Attr::KIND_BREAKPOINT {
            Rate::Period(1)
        } else if self.has_busy_reader && self.copy_size().0 > SMALLEST_COPY {
            Rate::Frequency(LOWEST_FREQUENCY)
        } else {
            Rate::Frequency(DEFAULT_FREQUENCY)
        };
        let highest = || sysctl("perf_event_max_sample_rate").map_or(100_000, i64::unsigned_abs);
        let (is_frequency, value) = match asked.unwrap_or(usual) {
            Rate::Period(period) => (false, period),
            Rate::Highest => (true, highest()),
            Rate::Frequency(wanted) => {
                let allowed = wanted.min(highest());
                if allowed < wanted {
                    notes.add(format!(
                        "sampling at {allowed} Hz, not {wanted} Hz; raise the limit with {}",
                        set_sysctl("kernel.perf_event_max_sample_rate", &wanted)
                    ));
                }
                (true, allowed)
            }
        };
        attr.period_or_frequency = value;
        attr.flags.set(F::FREQ, is_frequency);
        // With this field, the kernel samples a software event every time, whatever its period.
        attr.sample_type.set(S::PERIOD, is_frequency || event.tracepoint.is_some() && value == 1);
    }

    fn choose_fields(&self, event: &mut Event) -> Result<()> {
        let attr = &mut event.attr;
        attr.sample_type.set(S::RAW, event.tracepoint.is_some());
        attr.read_format = ReadFormat::ID | ReadFormat::LOST;
        attr.read_format.set(
            ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING,
            self.running_time,
        );
        if event.wait_role.is_some_and(|role: WaitRole| role.choose_stack(attr)) {
            return Ok(());
        }
        let arch = || Arch::from_uname(&sys::uname().machine).info();
        // An event's own `max-stack` asks for callers by itself.
        let call_graph = match (self.call_graph, attr.sample_max_stack) {
            (CallGraph::None | CallGraph::FramePointers { .. }, max_frames @ 1..) => {
                CallGraph::FramePointers { max_frames }
            }
            (CallGraph::StackCopy { .. }, 1..) => {
                let problem = "max-stack is for frame pointers; use -g, or `report --max-stack`";
                return Err(Error::Invalid(format!("in the event '{}', {problem}", event.name)));
            }
            (call_graph, _) => call_graph,
        };
        match call_graph {
            CallGraph::None => {}
            CallGraph::FramePointers { max_frames } => {
                attr.sample_type |= S::CALLCHAIN;
                attr.sample_max_stack = max_frames;
                // A reader cannot ask this kernel for its limit.
                let limit = sysctl("perf_event_max_stack").and_then(|it| it.try_into().ok());
                if let Some(limit) = limit.filter(|&it| max_frames == 0 && it != attr.frame_limit())
                {
                    attr.sample_max_stack = limit;
                }
                attr.sample_regs_user = arch().link_mask;
                attr.sample_type.set(S::REGS_USER, attr.sample_regs_user != 0);
            }
            CallGraph::StackCopy { .. } => {
                attr.sample_type |= S::CALLCHAIN | S::REGS_USER | S::STACK_USER;
                // Frame pointers lead on where a copy cannot, but Linux perf would show both.
                let follows = !self.stores_copies && arch().has_user_callchains;
                attr.flags.set(F::EXCLUDE_CALLCHAIN_USER, !follows);
                attr.sample_stack_user = self.copy_size().0.into();
                attr.sample_regs_user = arch().register_mask.ok_or_else(|| {
                    Error::cannot("unwind on this processor", "its registers are not known; use -g")
                })?;
            }
        }
        Ok(())
    }
}
