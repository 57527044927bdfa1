//! What a profile tells apart.

use core::ops::BitOr;

use super::{Counted, ReadTag};

/// A set of things that a view needs of a profile. Whatever it does not need is summed away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs(u8);

impl Needs {
    /// Threads by name, and code by module.
    pub const NOTHING: Needs = Needs(0);
    /// Threads of one name stay apart.
    pub const THREAD_IDS: Needs = Needs(1);
    /// The functions of a module stay apart.
    pub const FUNCTIONS: Needs = Needs(2);
    /// So do the addresses in a function.
    pub const ADDRESSES: Needs = Needs(2 | 4);
    /// Those addresses are named with their source lines.
    pub const LINES: Needs = Needs(2 | 4 | 8);
    /// The callers of each sample.
    pub const STACKS: Needs = Needs(16);
    /// Those, and their functions.
    pub const NAMED_STACKS: Needs = Needs(Self::FUNCTIONS.0 | Self::STACKS.0);
    /// The time and the thread of each single sample.
    pub const TIMELINE: Needs = Needs(32);
    /// Code that the filter rejects keeps its detail too, for a view that can move on to it.
    pub const ALL_CODE: Needs = Needs(64);

    /// Whether all of `other` is in the set.
    #[inline]
    pub fn has(self, other: Needs) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for Needs {
    type Output = Needs;

    fn bitor(self, other: Needs) -> Needs {
        Needs(self.0 | other.0)
    }
}

/// How finely a profile was summed. A query makes it, and the profile refuses a finer one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Resolution {
    /// What stays apart in threads and code.
    pub needs: Needs,
    /// What the weights count.
    pub counted: Counted,
    /// The most frames of a stack.
    pub max_stack: usize,
    /// For each sort key, its reader if it has one.
    pub tag_readers: &'static [Option<ReadTag>],
    /// One bit for each of those readers that is used, and then one for each field of a tracepoint.
    pub tags: u64,
    /// A hash of the names of those fields, and of whether tracepoints are grouped by their text.
    pub fields: u64,
    /// Whether a sleep is told apart from the wait for a CPU that follows it.
    pub splits_waits: bool,
    /// The nanoseconds in a slice of time.
    pub time_quantum: u64,
    /// A hash of the times and CPUs whose samples were taken.
    pub selection: u64,
    /// A hash of the filter outside of which code has lost its detail, if any has.
    pub focus: Option<u64>,
}

impl Resolution {
    /// Whether a profile of this resolution has all that one of `other` would.
    pub fn covers(&self, other: &Resolution) -> bool {
        // Lines are found from the addresses, afterwards.
        let lines = if self.needs.has(Needs::ADDRESSES) { Needs::LINES } else { Needs::NOTHING };
        (self.needs | lines).has(other.needs)
            && (!other.needs.has(Needs::STACKS) || self.max_stack == other.max_stack)
            && self.counted == other.counted
            && self.tags & other.tags == other.tags
            && (other.tags == 0 || self.time_quantum == other.time_quantum)
            && (other.fields == 0 || self.fields == other.fields)
            && self.selection == other.selection
            && self.focus.is_none_or(|focus| other.focus == Some(focus))
    }
}
