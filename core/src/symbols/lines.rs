//! Text files, read a line at a time.

use crate::collections::Vec;
use crate::{Error, Heap, Result, Source};

/// Also the longest line. Longer ones are skipped.
const BUFFER_SIZE: usize = 32 << 10;
const SIZE_LIMIT: u64 = 1 << 30;
pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Visits each line, without its ending, until `visit` returns false. CR and LF each end one.
pub(super) fn visit_lines(
    heap: &Heap,
    source: &dyn Source,
    visit: &mut dyn FnMut(&[u8]) -> Result<bool>,
) -> Result<()> {
    // A file of /proc does not know its size.
    if (SIZE_LIMIT + 1..u64::MAX).contains(&source.size()) {
        return Err(Error::OverLimit("the size of a list of symbols"));
    }
    let mut buffer = Vec::filled(heap, BUFFER_SIZE, 0)?;
    let (mut offset, mut carried, mut is_overlong) = (0, 0, false);
    loop {
        let len = source.read_at(offset, &mut buffer[carried..])?;
        offset += len as u64;
        let filled = carried + len;
        let is_last = filled < BUFFER_SIZE;
        let mut rest = &buffer[..filled];
        rest = rest.strip_prefix(BYTE_ORDER_MARK).unwrap_or(rest);
        while let Some(end) =
            find_newline(rest).or((is_last && !rest.is_empty()).then_some(rest.len()))
        {
            if !core::mem::take(&mut is_overlong) && !visit(rest[..end].trim_ascii())? {
                return Ok(());
            }
            rest = rest.get(end + 1..).unwrap_or_default();
        }
        if is_last {
            return Ok(());
        }
        is_overlong |= rest.len() == BUFFER_SIZE;
        carried = if is_overlong { 0 } else { rest.len() };
        buffer.copy_within(filled - carried..filled, 0);
    }
}

/// Looks at eight bytes at a time, since kallsyms has five million.
fn find_newline(text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let (words, tail) = text.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        // The lowest bit that this sets is in the first byte that matches.
        let matches = |byte: u8| {
            let differences = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
            differences.wrapping_sub(ONES) & !differences & ONES << 7
        };
        if let found @ 1.. = matches(b'\n') | matches(b'\r') {
            return Some(8 * index + found.trailing_zeros() as usize / 8);
        }
    }
    tail.iter().position(|&byte| matches!(byte, b'\n' | b'\r')).map(|at| 8 * words.len() + at)
}

/// Splits off a hexadecimal number and the blanks after it.
pub(super) fn hexadecimal(text: &[u8]) -> Option<(u64, &[u8])> {
    const DIGITS: [u8; 256] = {
        let mut digits = [u8::MAX; 256];
        let mut value = 0;
        while value < 16 {
            digits[b"0123456789abcdef"[value] as usize] = value as u8;
            digits[b"0123456789ABCDEF"[value] as usize] = value as u8;
            value += 1;
        }
        digits
    };
    let text = text.strip_prefix(b"0x").or(text.strip_prefix(b"0X")).unwrap_or(text);
    let (mut number, mut len) = (0u64, 0);
    for digit in text.iter().map(|&byte| DIGITS[usize::from(byte)]).take_while(|&digit| digit < 16)
    {
        (number, len) = (number << 4 | u64::from(digit), len + 1);
    }
    let is_whole = (1..=16).contains(&len) && text.get(len)?.is_ascii_whitespace();
    is_whole.then(|| (number, text[len..].trim_ascii_start()))
}
