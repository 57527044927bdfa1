//! The events that waits are put together from.

use perfcore_core::format::{Attr, AttrFlags, OFF_CPU_TIME, SampleType as S};

use super::diagnose::Permissions;
use super::{Error, Event, Result, System, Target, parse_events};

/// Deep enough to reach the handler of most interrupts from the wake-up.
const WAKER_FRAMES: u16 = 32;

/// What an event does for `offcpu-time`. Those that have a role come after all others, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WaitRole {
    /// `context-switches`: the stack of each thread that leaves a CPU.
    Stacks,
    /// `sched:sched_switch`: how the thread sleeps, and its ID outside any container.
    States,
    /// `sched:sched_waking`. It fires in the waker, so it is sampled on every CPU whatever runs.
    Wakeups,
}

/// How much is recorded of the time off the CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Waits {
    /// Nothing.
    #[default]
    None,
    /// Each wait with its stack, which needs no tracefs.
    Stacks,
    /// Its waker too, where that is allowed.
    StacksAndWakers,
}

impl Waits {
    /// Appends a clock for `wall-time`, if there is none.
    pub(super) fn add_clock(self, system: &System, events: &mut Vec<Event>) -> Result<()> {
        if self == Waits::None || events.iter().any(|event| event.attr.is_clock()) {
            return Ok(());
        }
        parse_events(system, "cpu-clock", events)
    }

    /// Appends the events that have a role.
    pub(super) fn add_events(
        self,
        system: &System,
        target: &Target,
        events: &mut Vec<Event>,
    ) -> Result<()> {
        if self != Waits::None && target.cpus.is_some() {
            let problem = "a thread on another CPU would seem to wait; leave out -C";
            return Err(Error::Invalid(format!(
                "cannot record waits on some CPUs only: {problem}"
            )));
        }
        let all = [
            (WaitRole::Stacks, "context-switches/period=1/"),
            (WaitRole::States, "sched:sched_switch/period=1/"),
            (WaitRole::Wakeups, "sched:sched_waking/period=1/"),
        ];
        for (role, name) in all.into_iter().take([0, 1, 3][self as usize]) {
            let index = events.len();
            parse_events(system, name, events)?;
            events[index].wait_role = Some(role);
            if role == WaitRole::Stacks {
                events[index].name = OFF_CPU_TIME.into();
            }
        }
        Ok(())
    }
}

impl WaitRole {
    /// Gives the tracepoints the little that they need of a stack. False if the event has the usual.
    pub(super) fn choose_stack(self, attr: &mut Attr) -> bool {
        if self == WaitRole::Wakeups {
            attr.sample_type |= S::CALLCHAIN;
            attr.flags |= AttrFlags::EXCLUDE_CALLCHAIN_USER;
            attr.sample_max_stack = WAKER_FRAMES;
        }
        self != WaitRole::Stacks
    }
}

/// What to say where the kernel allows only user space.
pub(super) fn lack_of_stacks() -> String {
    let cause = Permissions::current().explain(1);
    format!("waits will have their times but no stacks, which are taken in the kernel: {cause}")
}
