//! Decoding one compressed block.

use super::bits::BackwardBits;
use super::fse::FseTable;
use super::literals::Huffman;
use super::sequences::{ALPHABETS, LITERALS, MATCH, OFFSET, RecentDistances};
use crate::Endian;
use crate::bytes::Bytes;

/// Short copies move this many bytes at once where there is room, which is faster than `memcpy`.
const STRIDE: usize = 16;

/// What a block inherits from earlier blocks of its frame, apart from their output.
#[derive(Debug)]
pub struct BlockDecoder {
    huffman: Huffman,
    tables: [FseTable; 3],
    has_tables: bool,
    recent: RecentDistances,
}

impl BlockDecoder {
    pub fn new() -> Self {
        BlockDecoder {
            huffman: Huffman::new(),
            tables: core::array::from_fn(|_| FseTable::new()),
            has_tables: false,
            recent: RecentDistances::INITIAL,
        }
    }

    pub fn start_frame(&mut self) {
        self.huffman.forget();
        self.has_tables = false;
        self.recent = RecentDistances::INITIAL;
    }

    /// Decodes into `history` from `end` on, and returns the new end. `None` means corrupt.
    pub fn decode(
        &mut self,
        block: &[u8],
        scratch: &mut [u8],
        history: &mut [u8],
        mut end: usize,
    ) -> Option<usize> {
        let (mut literals, rest) = self.huffman.read_literals(block, scratch)?;
        let mut rest = Bytes::new(rest, Endian::Little);
        let count = match usize::from(rest.u8()?) {
            count @ ..128 => count,
            255 => usize::from(rest.u16()?) + 0x7f00,
            high => (high - 128) << 8 | usize::from(rest.u8()?),
        };
        if count > 0 {
            let mut bits = BackwardBits::new(self.read_tables(rest.rest())?)?;
            let mut states = self.tables.each_ref().map(|table| table.first(&mut bits));
            for left in (0..count).rev() {
                let mut number = |kind: usize| {
                    let (alphabet, symbol) = (&ALPHABETS[kind], usize::from(states[kind].symbol));
                    alphabet.bases[symbol] + bits.read(alphabet.extra_bits[symbol])
                };
                let (offset, len) = (number(OFFSET), number(MATCH) as usize);
                let literals_len = number(LITERALS) as usize;
                if left > 0 {
                    for kind in [LITERALS, MATCH, OFFSET] {
                        states[kind] = self.tables[kind].next(states[kind], &mut bits);
                    }
                }
                copy_literals(literals, &mut history[end..], literals_len)?;
                literals = &literals[literals_len..];
                end += literals_len;
                let distance = self.recent.resolve(offset, literals_len > 0);
                copy_match(history, end, distance as usize, len)?;
                end += len;
            }
            (bits.left() == 0).then_some(())?;
        } else if !rest.is_empty() {
            return None;
        }
        copy_literals(literals, &mut history[end..], literals.len())?;
        Some(end + literals.len())
    }

    fn read_tables<'a>(&mut self, input: &'a [u8]) -> Option<&'a [u8]> {
        let (&modes, mut input) = input.split_first().filter(|(modes, _)| *modes & 3 == 0)?;
        for ((table, alphabet), shift) in self.tables.iter_mut().zip(&ALPHABETS).zip([6, 4, 2]) {
            let symbols = alphabet.bases.len();
            match (modes >> shift) & 3 {
                0 => table.set_shares(alphabet.default_log, alphabet.default_shares),
                1 => table.set_single(*input.split_off_first().filter(|s| **s < symbols as u8)?),
                2 => input = table.read(input, alphabet.max_log, symbols)?,
                _ => self.has_tables.then_some(())?,
            }
        }
        self.has_tables = true;
        Some(input)
    }
}

#[inline]
fn copy_literals(literals: &[u8], output: &mut [u8], len: usize) -> Option<()> {
    match (literals.first_chunk::<STRIDE>(), output.first_chunk_mut()) {
        (Some(from), Some(to)) if len <= STRIDE => *to = *from,
        _ => output.get_mut(..len)?.copy_from_slice(literals.get(..len)?),
    }
    Some(())
}

#[inline]
fn copy_match(history: &mut [u8], end: usize, distance: usize, len: usize) -> Option<()> {
    let room = history.len() - end;
    let start = end.checked_sub(distance).filter(|_| distance > 0 && len <= room)?;
    if len <= STRIDE.min(distance) && STRIDE <= room {
        history.copy_within(start..start + STRIDE, end);
        return Some(());
    }
    // A match may overlap its own output. Each pass doubles what there is to copy.
    let mut copied = 0;
    while copied < len {
        let part = (distance + copied).min(len - copied);
        history.copy_within(start..start + part, end + copied);
        copied += part;
    }
    Some(())
}
