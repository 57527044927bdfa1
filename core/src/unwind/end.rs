//! Why a stack ended, and a count of the reasons.

/// Why unwinding stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The last frame is where its thread began.
    Whole,
    /// The next frame lies beyond the part of the stack that was copied.
    ShortCopy,
    /// The last frame is in generated code, or in a binary that was not found.
    NoBinary,
    /// The last frame's binary does not say how to leave it.
    NoRule,
    /// The rule led to an address that is not code, or down the stack.
    BadStack,
    /// There were [`FRAME_LIMIT`](super::FRAME_LIMIT) frames.
    TooDeep,
    /// The next frame lies on another stack, as above a handler on an alternate signal stack.
    OtherStack,
}

/// For each [`End`], its key and its explanation.
const WORDS: [(&str, &str); End::ALL.len()] = [
    ("whole", "reach their thread's entry"),
    ("short_copy", "outrun the stack copy"),
    ("no_binary", "end in generated code or a missing binary"),
    ("no_rule", "end in code with no unwind table; use -fasynchronous-unwind-tables"),
    ("bad_stack", "end where the stack contradicts its unwind table"),
    ("too_deep", "have too many frames"),
    ("other_stack", "go on in another stack, which no copy holds"),
];

impl End {
    /// Every reason.
    pub const ALL: [End; 7] = {
        use End::*;
        [Whole, ShortCopy, NoBinary, NoRule, BadStack, TooDeep, OtherStack]
    };

    /// A name for programs to read.
    pub fn key(self) -> &'static str {
        WORDS[self as usize].0
    }

    /// What happened to such stacks, as words that follow their count.
    pub fn explanation(self) -> &'static str {
        WORDS[self as usize].1
    }
}

/// How many stacks ended for each reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    ends: [u64; End::ALL.len()],
    /// The whole stacks whose outer frames lay beyond their copy, and came from a known stack.
    pub continued: u64,
    /// The stacks that outran a copy which could have been larger.
    pub(super) could_copy_more: u64,
}

impl Tally {
    /// Counts one stack.
    pub fn add(&mut self, end: End) {
        self.ends[end as usize] += 1;
    }

    /// How many stacks ended for this reason.
    pub fn count(&self, end: End) -> u64 {
        self.ends[end as usize]
    }

    /// What would make more of those stacks whole, as words that follow the explanation.
    pub fn advice(&self, end: End) -> &'static str {
        let helps = end == End::ShortCopy && 2 * self.could_copy_more > self.count(end);
        if helps { "; record with --call-graph dwarf,65528" } else { "" }
    }

    /// How many stacks there were.
    pub fn total(&self) -> u64 {
        self.ends.iter().sum()
    }

    /// The part of all stacks, from 0 to 1, that ended for this reason.
    pub fn share(&self, end: End) -> f64 {
        self.count(end) as f64 / self.total().max(1) as f64
    }
}
