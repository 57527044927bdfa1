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
}

/// For each [`End`], its key and its explanation.
const WORDS: [(&str, &str); End::ALL.len()] = [
    ("whole", "reach their thread's entry"),
    ("short_copy", "outrun the stack copy; record with --call-graph dwarf,65528"),
    ("no_binary", "end in generated code or a missing binary; try --symfs"),
    ("no_rule", "end in code with no unwind table; use -fasynchronous-unwind-tables"),
    ("bad_stack", "end where the stack contradicts its unwind table"),
    ("too_deep", "have too many frames"),
];

impl End {
    /// Every reason.
    pub const ALL: [End; 6] =
        [End::Whole, End::ShortCopy, End::NoBinary, End::NoRule, End::BadStack, End::TooDeep];

    /// A name for programs to read.
    pub fn key(self) -> &'static str {
        WORDS[self as usize].0
    }

    /// What happened to such stacks and what to do, as words that follow their count.
    pub fn explanation(self) -> &'static str {
        WORDS[self as usize].1
    }
}

/// How many stacks ended for each reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally([u64; End::ALL.len()]);

impl Tally {
    /// Counts one stack.
    pub fn add(&mut self, end: End) {
        self.0[end as usize] += 1;
    }

    /// How many stacks ended for this reason.
    pub fn count(&self, end: End) -> u64 {
        self.0[end as usize]
    }

    /// How many stacks there were.
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    /// The part of all stacks, from 0 to 1, that ended for this reason.
    pub fn share(&self, end: End) -> f64 {
        self.count(end) as f64 / self.total().max(1) as f64
    }
}
