//! Standard output for text that is produced while a recording is read.

use std::fmt;
use std::io::{self, Write};

use perfcore_core::Error;
use perfcore_core::escape::Text;

use crate::failure::Result;

const FLUSH_SIZE: usize = 64 << 10;

/// A buffer that is written out between records, so that adding to it cannot fail.
#[derive(Default)]
pub struct Lines {
    pub buffer: Vec<u8>,
    failure: Option<io::Error>,
    /// Set once nobody reads the output. The text is dropped then, and need not be made.
    pub is_unread: bool,
}

impl Lines {
    #[inline]
    pub fn raw(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes())
    }

    /// Text that is safe to show as it is.
    #[inline]
    pub fn bytes(&mut self, text: &[u8]) -> &mut Self {
        self.buffer.extend_from_slice(text);
        self
    }

    /// Lets `write!` work without a result to check.
    pub fn write_fmt(&mut self, arguments: fmt::Arguments<'_>) {
        let _ = fmt::write(self, arguments);
    }

    /// A name from a recording, right-aligned in `width`.
    #[inline]
    pub fn name(&mut self, name: &[u8], width: usize) -> &mut Self {
        match Text(name).is_plain() {
            true => self.padded(name, width),
            false => write!(self, "{:>1$}", Text(name), super::format_width(width)),
        }
        self
    }

    /// Numbers are most of `script`'s output, and `core::fmt` is several times slower at them.
    /// `width` is at most 20.
    #[inline]
    pub fn number<const RADIX: u64>(
        &mut self,
        mut value: u64,
        width: usize,
        fill: u8,
    ) -> &mut Self {
        let (mut digits, mut start) = ([fill; 20], 20);
        while start == digits.len() || value != 0 {
            start -= 1;
            digits[start] = b"0123456789abcdef"[(value % RADIX) as usize];
            value /= RADIX;
        }
        self.buffer.extend_from_slice(&digits[start.min(digits.len() - width)..]);
        self
    }

    /// `lead`, and then what `{:16x}` writes. It takes no branch, since addresses have all lengths.
    #[inline(always)]
    pub fn address(&mut self, lead: u8, value: u64) -> &mut Self {
        const ONES: u128 = u128::MAX / 0xff;
        // Moves each digit of a half to a byte of its own.
        let spread = |half: u64| {
            let quarters = (half | half << 16) & 0x0000_ffff_0000_ffff;
            let pairs = (quarters | quarters << 8) & 0x00ff_00ff_00ff_00ff;
            u128::from((pairs | pairs << 4) & 0x0f0f_0f0f_0f0f_0f0f)
        };
        let digits = spread(value >> 32) << 64 | spread(value & 0xffff_ffff);
        let letters = (digits + 6 * ONES) >> 4 & ONES;
        let shown = u128::MAX >> ((value | 1).leading_zeros() / 4 * 8);
        let text = ((digits + 0x10 * ONES + 0x27 * letters) & shown) + 0x20 * ONES;
        let mut line = [lead; 17];
        line[1..].copy_from_slice(&text.to_be_bytes());
        self.buffer.extend_from_slice(&line);
        self
    }

    #[inline]
    fn padded(&mut self, text: &[u8], width: usize) {
        if width > text.len() {
            self.buffer.resize(self.buffer.len() + width - text.len(), b' ');
        }
        self.buffer.extend_from_slice(text);
    }

    /// Writes the buffer out if it is full. A failure stops the reader.
    #[inline]
    pub fn end_record(&mut self) -> perfcore_core::Result<()> {
        if self.buffer.len() >= FLUSH_SIZE {
            self.failure = self.flush().err();
        }
        if self.failure.is_some() { Err(Error::Stopped) } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut out = io::stdout().lock();
        let written = out.write_all(&self.buffer).and_then(|()| out.flush());
        self.buffer.clear();
        self.is_unread |= written.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::BrokenPipe);
        if self.is_unread { Ok(()) } else { written }
    }

    /// Writes the rest. Call it before looking at the result of reading, whose cause this may be.
    pub fn finish(mut self) -> Result<()> {
        Ok(self.failure.take().map_or_else(|| self.flush(), Err)?)
    }
}

impl fmt::Write for Lines {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.raw(text);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_written_as_the_standard_library_writes_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for value in (0..2000).map(|_| random.u64(..) >> random.u32(..64)).chain([0, u64::MAX]) {
            let mut lines = Lines::default();
            lines.address(b'>', value).number::<10>(value, 6, b'0').number::<16>(value, 0, b' ');
            assert_eq!(lines.buffer, format!(">{value:16x}{value:06}{value:x}").as_bytes());
        }
    }
}
