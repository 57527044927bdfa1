//! What samples hold, and how often they are taken.

use perfcore_core::Arch;
use perfcore_core::format::{AttrFlags as F, ReadFormat, SampleType as S};

use super::system::sysctl;
use super::{Error, Event, Notes, Result, Scope, System, Target, parse_events, sys};

const DEFAULT_FREQUENCY: u64 = 4000;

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
        /// A multiple of 8.
        bytes: u16,
    },
}

/// The settings of a [`Sampler`](super::Sampler).
#[derive(Clone, Debug, Default)]
pub struct Sampling {
    /// By default 4,000 samples a second, and every hit of a tracepoint.
    pub rate: Option<Rate>,
    /// How callers are found.
    pub call_graph: CallGraph,
    /// The pages in each CPU's ring, which are rounded up to a power of two.
    pub ring_pages: Option<usize>,
    /// Whether samples say their CPU even when threads are measured.
    pub sample_cpu: bool,
    /// Whether context switches are recorded.
    pub switch_events: bool,
    /// Whether the readings of `S` events have their enabled and running times.
    pub running_time: bool,
    /// Whether the kernel puts build IDs in the records of mappings.
    pub build_ids_in_mappings: bool,
}

impl Sampling {
    /// The events with all that this asks for.
    pub(super) fn configure(
        &self,
        system: &System,
        events: &[Event],
        target: &Target,
        notes: &mut Notes,
    ) -> Result<Vec<Event>> {
        if let Some(event) = events.iter().find(|event| event.tool.is_some()) {
            return Err(Error::Invalid(format!(
                "{} cannot be sampled; count it with `perfcore stat`",
                event.name
            )));
        }
        let mut events = events.to_vec();
        // Threads and mappings must be followed on every CPU.
        let tracker =
            events.iter().position(|event| event.cpus.is_none() && !event.is_group_member);
        let sampled = events.len();
        if tracker.is_none() {
            parse_events(system, "dummy/period=1,name=dummy:u/u", &mut events)?;
        }
        let mut common = S::IP | S::TID | S::TIME;
        // A thread that is born while perfcore attaches may get an event twice, under two IDs.
        let attaches = target.inherit && matches!(target.scope, Scope::Processes(_));
        common.set(S::IDENTIFIER, events.len() > 1 || attaches);
        let has_tracepoint = events.iter().any(|event| event.tracepoint.is_some());
        let by_cpu = target.scope == Scope::Everything || target.cpus.is_some();
        common.set(S::CPU, self.sample_cpu || self.switch_events || by_cpu || has_tracepoint);
        for group in events.chunk_by_mut(|_, next| next.is_group_member) {
            let is_read_by_leader = group.len() > 1 && group[0].attr.sample_type.has(S::READ);
            for event in group {
                // JIT compilers date their code by this clock.
                event.attr.flags |= F::SAMPLE_ID_ALL | F::USE_CLOCKID;
                event.attr.clock_id = libc::CLOCK_MONOTONIC;
                event.attr.sample_type |= common;
                self.choose_rate(event, notes);
                self.choose_fields(event)?;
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
        let flags = &mut events[tracker.unwrap_or(sampled)].attr.flags;
        *flags |= F::MMAP | F::MMAP2 | F::COMM | F::COMM_EXEC | F::TASK | F::KSYMBOL;
        flags.set(F::CONTEXT_SWITCH, self.switch_events);
        flags.set(F::BUILD_ID, self.build_ids_in_mappings);
        Ok(events)
    }

    fn choose_rate(&self, event: &mut Event, notes: &mut Notes) {
        let attr = &mut event.attr;
        let asked = match attr.period_or_frequency {
            0 => self.rate,
            own if attr.flags.has(F::FREQ) => Some(Rate::Frequency(own)),
            own => Some(Rate::Period(own)),
        };
        let usual = if event.tracepoint.is_some() {
            Rate::Period(1)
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
                        "sampling at {allowed} Hz, not {wanted} Hz; raise the limit with \
                         `sudo sysctl kernel.perf_event_max_sample_rate={wanted}`"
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
        match self.call_graph {
            CallGraph::None => {}
            CallGraph::FramePointers { max_frames } => {
                attr.sample_type |= S::CALLCHAIN;
                attr.sample_max_stack = max_frames;
            }
            CallGraph::StackCopy { bytes } => {
                attr.sample_type |= S::CALLCHAIN | S::REGS_USER | S::STACK_USER;
                attr.flags |= F::EXCLUDE_CALLCHAIN_USER;
                attr.sample_stack_user = bytes.into();
                let mask = Arch::from_uname(&sys::uname().machine).info().register_mask;
                attr.sample_regs_user = mask.ok_or_else(|| {
                    Error::cannot("unwind on this processor", "its registers are not known; use -g")
                })?;
            }
        }
        Ok(())
    }
}
