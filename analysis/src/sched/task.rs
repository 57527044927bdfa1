//! What is known of one thread of a scheduler's recording.

use perfcore_core::bytes::until_nul;

use crate::durations::Durations;

/// The times from being able to run until having a CPU, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Delays {
    pub count: u64,
    pub total: u64,
    pub longest: u64,
    /// When the longest one ended.
    pub longest_end: u64,
}

impl Delays {
    pub(super) fn merge(&mut self, other: Delays) {
        if other.longest > self.longest {
            (self.longest, self.longest_end) = (other.longest, other.longest_end);
        }
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
    }

    /// 0 if there are none.
    pub fn mean(&self) -> u64 {
        self.total.checked_div(self.count).unwrap_or(0)
    }
}

/// A thread, or the idle task of one CPU.
#[derive(Clone, Copy, Debug, Default)]
pub struct Task {
    /// 0 for an idle task.
    pub tid: u32,
    /// Its process.
    pub pid: Option<u32>,
    /// The thread that started it.
    pub parent: Option<u32>,
    /// Its times on a CPU, from switch to switch.
    pub runs: Durations,
    /// How often it left a CPU, which it may have had since before the recording.
    pub switches: u64,
    /// The time that the scheduler charged it, if that was recorded.
    pub charged: u64,
    #[allow(missing_docs)]
    pub delays: Delays,
    /// How often it was moved to another CPU.
    pub migrations: u64,
    pub(super) name: [u8; 16],
    pub(super) now: Whereabouts,
    /// The losses of records that `now` has taken into account.
    pub(super) losses: u64,
}

/// How far a thread has come on its way from one CPU to the next. Times are nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Whereabouts {
    pub left_at: Option<u64>,
    /// When it was woken or preempted.
    pub ready_at: Option<u64>,
    /// The CPU that it has, and since when.
    pub running: Option<(u32, u64)>,
}

impl Task {
    /// The last name that it had.
    pub fn name(&self) -> &[u8] {
        until_nul(&self.name)
    }

    pub(super) fn rename(&mut self, name: &[u8]) {
        let name = &name[..name.len().min(self.name.len())];
        self.name.fill(0);
        self.name[..name.len()].copy_from_slice(name);
    }
}
