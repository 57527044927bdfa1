//! The codes of a sequence's three numbers: how many literals to copy, then how far back a match
//! lies, and how long it is.

/// The symbols for one of the numbers. Each stands for a base, to which extra bits are added.
pub struct Alphabet {
    pub extra_bits: &'static [u8],
    pub bases: &'static [u32],
    pub max_log: u8,
    pub default_log: u8,
    pub default_shares: &'static [i16],
}

/// In the order in which a block describes their tables.
pub static ALPHABETS: [Alphabet; 3] = [
    Alphabet {
        extra_bits: &LITERALS_BITS,
        bases: &bases(0, LITERALS_BITS),
        max_log: 9,
        default_log: 6,
        default_shares: &[
            4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1,
            1, 1, 1, -1, -1, -1, -1,
        ],
    },
    Alphabet {
        extra_bits: &OFFSET_BITS,
        bases: &bases(1, OFFSET_BITS),
        max_log: 8,
        default_log: 5,
        default_shares: &[
            1, 1, 1, 1, 1, 1, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1,
            -1,
        ],
    },
    Alphabet {
        extra_bits: &MATCH_BITS,
        bases: &bases(3, MATCH_BITS),
        max_log: 9,
        default_log: 6,
        default_shares: &[
            1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
            1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1,
        ],
    },
];

pub const LITERALS: usize = 0;
pub const OFFSET: usize = 1;
pub const MATCH: usize = 2;

const LITERALS_BITS: [u8; 36] = [
    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11,
    12, 13, 14, 15, 16,
];
const OFFSET_BITS: [u8; 32] = [
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,
    26, 27, 28, 29, 30, 31,
];
const MATCH_BITS: [u8; 53] = [
    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
    1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16,
];

/// Each symbol's range starts where the one before it ends.
const fn bases<const N: usize>(first: u32, extra_bits: [u8; N]) -> [u32; N] {
    let mut bases = [first; N];
    let mut symbol = 1;
    while symbol < N {
        bases[symbol] = bases[symbol - 1] + (1 << extra_bits[symbol - 1]);
        symbol += 1;
    }
    bases
}

/// The last three distances, newest first, which the offsets 1 to 3 stand for.
#[derive(Clone, Copy, Debug)]
pub struct RecentDistances([u32; 3]);

impl RecentDistances {
    pub const INITIAL: Self = RecentDistances([1, 4, 8]);

    pub fn newest(&self) -> u32 {
        self.0[0]
    }

    /// The distance that `offset` stands for, which becomes the newest. Zero is never valid.
    #[inline]
    pub fn resolve(&mut self, offset: u32, has_literals: bool) -> u32 {
        let [first, second, third] = self.0;
        self.0 = match (offset, has_literals) {
            (1, true) => self.0,
            (2, true) | (1, false) => [second, first, third],
            (3, true) | (2, false) => [third, first, second],
            (3, false) => [first.saturating_sub(1), first, second],
            _ => [offset - 3, first, second],
        };
        self.0[0]
    }

    /// The shortest offset that stands for `distance`.
    #[inline]
    pub fn offset_of(&self, distance: u32, has_literals: bool) -> u32 {
        let named = &self.0[usize::from(!has_literals)..];
        named.iter().position(|&recent| recent == distance).map_or(distance + 3, |at| at as u32 + 1)
    }
}
