//! The fields of the scheduler's tracepoints.

use super::State;
use crate::tracepoint::FieldValue;

const TRACE_FLAG_HARDIRQ: u64 = 0x08;
const TRACE_FLAG_SOFTIRQ: u64 = 0x10;

/// The state in which a thread left a CPU, as the kernel's bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TaskState(pub u64);

impl TaskState {
    /// The bits above these mark a preemption, and have moved from kernel to kernel.
    const SLEEPS: u64 = 0xff;
    const UNINTERRUPTIBLE: u64 = 2;
    /// Dead or a zombie. Before Linux 4.14 the highest bit is "dead" too, and since then "parked".
    const GONE: u64 = 0x70;

    /// `None` for a thread that will not come back.
    pub fn state(self) -> Option<State> {
        match self.0 & Self::SLEEPS {
            0 => Some(State::Runnable),
            bits if bits & Self::GONE != 0 => None,
            bits if bits & Self::UNINTERRUPTIBLE != 0 => Some(State::Uninterruptible),
            _ => Some(State::Sleeping),
        }
    }

    /// The letter that `ps` has for it.
    pub fn letter(self) -> char {
        let lowest = (self.0 & Self::SLEEPS).trailing_zeros() as usize;
        b"SDTtXZPI".get(lowest).map_or('R', |&letter| letter.into())
    }
}

/// A sample of `sched:sched_switch`. Its IDs are the kernel's own, which differ from those in the
/// other records if the recorder ran in a container.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct SchedSwitch<'a> {
    pub prev_comm: &'a [u8],
    pub prev_pid: u32,
    pub prev_state: TaskState,
    pub next_comm: &'a [u8],
    pub next_pid: u32,
}

impl<'a> SchedSwitch<'a> {
    /// `None` if a field is missing.
    pub fn parse(fields: &mut dyn Iterator<Item = FieldValue<'a>>) -> Option<Self> {
        let (mut switch, mut found) = (SchedSwitch::default(), 0);
        for field in fields {
            match field.name {
                b"prev_comm" => switch.prev_comm = field.text(),
                b"prev_pid" => switch.prev_pid = field.number() as u32,
                b"prev_state" => switch.prev_state = TaskState(field.number()),
                b"next_comm" => switch.next_comm = field.text(),
                b"next_pid" => switch.next_pid = field.number() as u32,
                _ => continue,
            }
            found += 1;
        }
        (found == 5).then_some(switch)
    }
}

/// A sample of `sched:sched_waking`, `sched:sched_wakeup` or `sched:sched_wakeup_new`.
#[derive(Clone, Copy, Debug, Default)]
pub struct SchedWakeup {
    /// The kernel's own ID of the thread that is woken.
    pub pid: u32,
    /// Whether an interrupt's handler did the waking. The sample's thread then only happened to run.
    pub is_from_hardirq: bool,
    /// The same for the work that interrupts put off.
    pub is_from_softirq: bool,
}

impl SchedWakeup {
    /// `None` if it does not name a thread.
    pub fn parse(fields: &mut dyn Iterator<Item = FieldValue<'_>>) -> Option<Self> {
        let (mut wakeup, mut pid) = (SchedWakeup::default(), None);
        for field in fields {
            match field.name {
                b"pid" => pid = Some(field.number() as u32),
                b"common_flags" => {
                    wakeup.is_from_hardirq = field.number() & TRACE_FLAG_HARDIRQ != 0;
                    wakeup.is_from_softirq = field.number() & TRACE_FLAG_SOFTIRQ != 0;
                }
                _ => {}
            }
        }
        Some(SchedWakeup { pid: pid?, ..wakeup })
    }
}
