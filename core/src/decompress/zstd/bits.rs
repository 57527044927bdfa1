//! Bit streams. All are little-endian; entropy-coded ones are written forwards and read backwards.

use crate::collections::Vec;
use crate::{Endian, Result};

/// The first eight bytes as a number, with zeros for those that are missing.
#[inline]
pub fn little_endian(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => Endian::Little.load(bytes),
    }
}

/// The `count` bits, at most 32, that start at bit `start`. Those past the end are zeros.
#[inline]
pub fn bits_at(bytes: &[u8], start: usize, count: u8) -> u32 {
    let word = little_endian(bytes.get(start / 8..).unwrap_or_default());
    ((word >> (start % 8)) & ((1 << count) - 1)) as u32
}

/// Reads from the last bit to the first, and then yields zeros.
pub struct BackwardBits<'a> {
    bytes: &'a [u8],
    /// Negative once more has been read than there was.
    left: isize,
}

impl<'a> BackwardBits<'a> {
    /// Starts below the highest set bit, which marks the end.
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        let mark = bytes.last()?.checked_ilog2()?;
        Some(BackwardBits { bytes, left: (bytes.len() as isize - 1) * 8 + mark as isize })
    }

    pub fn left(&self) -> isize {
        self.left
    }

    #[inline]
    pub fn peek(&self, count: u8) -> u32 {
        match self.left - isize::from(count) {
            start @ 0.. => bits_at(self.bytes, start as usize, count),
            start if self.left > 0 => bits_at(self.bytes, 0, self.left as u8) << -start,
            _ => 0,
        }
    }

    #[inline]
    pub fn skip(&mut self, count: u8) {
        self.left -= isize::from(count);
    }

    #[inline]
    pub fn read(&mut self, count: u8) -> u32 {
        let value = self.peek(count);
        self.skip(count);
        value
    }
}

/// Writes what [`BackwardBits`] reads.
pub struct BitWriter<'a> {
    output: &'a mut Vec<u8>,
    pending: u64,
    count: u8,
}

impl<'a> BitWriter<'a> {
    pub fn new(output: &'a mut Vec<u8>) -> Self {
        BitWriter { output, pending: 0, count: 0 }
    }

    /// `value` must fit in `count` bits.
    #[inline]
    pub fn write(&mut self, value: u32, count: u8) -> Result<()> {
        self.pending |= u64::from(value) << self.count;
        self.count += count;
        if self.count >= 32 {
            self.output.extend_from_slice(&(self.pending as u32).to_le_bytes())?;
            self.pending >>= 32;
            self.count -= 32;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.write(1, 1)?;
        self.output.extend_from_slice(&self.pending.to_le_bytes()[..self.count.div_ceil(8).into()])
    }
}
