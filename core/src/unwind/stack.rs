//! The copy of a thread's stack, which is the only memory that a sample has.

use super::{End, Registers};
use crate::Endian;

const TOUCHED_LINES: usize = 128;

/// A sample's `PERF_SAMPLE_STACK_USER` bytes, read by the addresses that they had in the thread.
#[derive(Clone, Copy)]
pub(super) struct StackMemory<'a> {
    start: u64,
    bytes: &'a [u8],
    word_size: u8,
    endian: Endian,
    /// Stands in beyond the copy.
    pub beyond: Option<&'a ReadWord<'a>>,
}

/// Reads the word at an address.
pub(super) type ReadWord<'a> = dyn Fn(u64) -> Option<u64> + 'a;

impl<'a> StackMemory<'a> {
    /// The kernel copies from the stack pointer upwards.
    pub fn new(registers: &Registers, bytes: &'a [u8]) -> Self {
        // The copy has seldom stayed in a cache. Asked for at once, it comes in the time that a few
        // of its frames would take one by one.
        core::hint::black_box(
            bytes.as_chunks::<64>().0.iter().take(TOUCHED_LINES).fold(0, |sum, line| sum ^ line[0]),
        );
        StackMemory {
            start: registers.sp(),
            bytes,
            word_size: registers.arch.word_size,
            endian: registers.arch.endian,
            beyond: None,
        }
    }

    #[inline]
    pub fn word(&self, address: u64) -> Result<u64, End> {
        let at = address.checked_sub(self.start).ok_or(End::BadStack)?;
        let rest = usize::try_from(at).ok().and_then(|at| self.bytes.get(at..)).unwrap_or_default();
        match (self.word_size, self.endian) {
            (4, endian) => rest.first_chunk().map(|word| endian.u32(*word).into()),
            (_, Endian::Little) => rest.first_chunk().map(|word| u64::from_le_bytes(*word)),
            (_, Endian::Big) => rest.first_chunk().map(|word| u64::from_be_bytes(*word)),
        }
        .or_else(|| self.beyond?(address))
        .ok_or(End::ShortCopy)
    }
}
