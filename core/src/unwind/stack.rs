//! The copy of a thread's stack, which is the only memory that a sample has.

use super::{End, Registers};
use crate::Endian;

const TOUCHED_LINES: u64 = 128;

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
        StackMemory {
            start: registers.sp(),
            bytes,
            word_size: registers.arch.word_size,
            endian: registers.arch.endian,
            beyond: None,
        }
    }

    /// Loads the copy as far as `top`. It has seldom stayed in a cache, and asked for at once, it
    /// comes in the time that a few of its frames would take one by one.
    pub fn touch(&self, top: u64) {
        let lines = (top.wrapping_sub(self.start) / 64).saturating_add(1).min(TOUCHED_LINES);
        let lines = self.bytes.as_chunks::<64>().0.iter().take(lines as usize);
        core::hint::black_box(lines.fold(0, |sum, line| sum ^ line[0]));
    }

    #[inline]
    pub fn word(&self, address: u64) -> Result<u64, End> {
        let at = address.checked_sub(self.start).ok_or(End::BadStack)?;
        let rest = usize::try_from(at).ok().and_then(|at| self.bytes.get(at..)).unwrap_or_default();
        self.first_word(rest).or_else(|| self.beyond?(address)).ok_or(End::ShortCopy)
    }

    /// The `len` bytes before `end`, if the copy has them all.
    #[inline(always)]
    pub fn below(&self, end: u64, len: u16) -> Option<&'a [u8]> {
        let end = usize::try_from(end.checked_sub(self.start)?).ok()?;
        self.bytes.get(end.checked_sub(len.into())?..end)
    }

    /// The word that starts `depth` bytes before the end of those.
    #[inline(always)]
    pub fn word_in(&self, bytes: &[u8], depth: u16) -> u64 {
        let rest = bytes.get(bytes.len().wrapping_sub(depth.into())..);
        rest.and_then(|rest| self.first_word(rest)).unwrap_or(0)
    }

    #[inline(always)]
    fn first_word(&self, bytes: &[u8]) -> Option<u64> {
        match (self.word_size, self.endian) {
            (4, endian) => bytes.first_chunk().map(|word| endian.u32(*word).into()),
            (_, Endian::Little) => bytes.first_chunk().map(|word| u64::from_le_bytes(*word)),
            (_, Endian::Big) => bytes.first_chunk().map(|word| u64::from_be_bytes(*word)),
        }
    }
}
