//! The literals of a block, and the Huffman code that they are written in.

use super::bits::{BackwardBits, bits_at};
use super::fse::FseTable;
use crate::Endian;
use crate::bytes::Bytes;

const CODE_BITS_LIMIT: u8 = 11;

#[derive(Clone, Copy, Debug, Default)]
struct HuffmanCode {
    byte: u8,
    bits: u8,
}

/// A Huffman code, which stays in force until a later block replaces it.
#[derive(Debug)]
pub struct Huffman {
    /// Indexed by the next `longest` bits.
    codes: [HuffmanCode; 1 << CODE_BITS_LIMIT],
    /// Zero while there is no code.
    longest: u8,
}

impl Huffman {
    pub fn new() -> Self {
        Huffman { codes: [HuffmanCode::default(); 1 << CODE_BITS_LIMIT], longest: 0 }
    }

    pub fn forget(&mut self) {
        self.longest = 0;
    }

    /// Reads a literals section, with `buffer` as room for them. Returns them and what follows.
    pub fn read_literals<'a>(
        &mut self,
        block: &'a [u8],
        buffer: &'a mut [u8],
    ) -> Option<(&'a [u8], &'a [u8])> {
        let (kind, format) = (block.first()? & 3, bits_at(block, 2, 2) as usize);
        if kind < 2 {
            let (start, width) = [(3, 5), (4, 12), (3, 5), (4, 20)][format];
            let len = bits_at(block, start, width) as usize;
            let body = block.get((start + usize::from(width)) / 8..)?;
            if kind == 0 {
                return body.split_at_checked(len);
            }
            let (&byte, rest) = body.split_first()?;
            buffer.get_mut(..len)?.fill(byte);
            return Some((&buffer[..len], rest));
        }
        let width = [10, 10, 14, 18][format];
        let literals = buffer.get_mut(..bits_at(block, 4, width) as usize)?;
        let coded_len = bits_at(block, 4 + usize::from(width), width) as usize;
        let body = block.get((4 + 2 * usize::from(width)) / 8..)?;
        let (mut coded, rest) = body.split_at_checked(coded_len)?;
        if kind == 2 {
            coded = self.read_code(coded)?;
        }
        match format {
            _ if self.longest == 0 => return None,
            0 => self.decode(coded, literals)?,
            _ => self.decode_four(coded, literals)?,
        }
        Some((literals, rest))
    }

    fn decode(&self, stream: &[u8], output: &mut [u8]) -> Option<()> {
        let mut bits = BackwardBits::new(stream)?;
        for byte in output {
            let code = self.codes[bits.peek(self.longest) as usize % self.codes.len()];
            bits.skip(code.bits);
            *byte = code.byte;
        }
        (bits.left() == 0).then_some(())
    }

    fn decode_four(&self, streams: &[u8], mut output: &mut [u8]) -> Option<()> {
        let mut streams = Bytes::new(streams, Endian::Little);
        let quarter = output.len().div_ceil(4);
        for len in [streams.u16()?, streams.u16()?, streams.u16()?] {
            let (part, rest) = output.split_at_mut_checked(quarter)?;
            self.decode(streams.take(len)?, part)?;
            output = rest;
        }
        self.decode(streams.rest(), output)
    }

    /// Reads the description of a code, and returns the bytes that follow it.
    fn read_code<'a>(&mut self, input: &'a [u8]) -> Option<&'a [u8]> {
        let mut input = Bytes::new(input, Endian::Little);
        let mut weights = [0; 256];
        let count = match input.u8()? {
            len @ ..128 => read_coded_weights(input.take(len)?, &mut weights[..255])?,
            header => {
                let count = usize::from(header - 127);
                let (pairs, _) = weights.as_chunks_mut();
                for (pair, byte) in pairs.iter_mut().zip(input.take(count.div_ceil(2))?) {
                    *pair = [byte >> 4, byte & 0xf];
                }
                count
            }
        };
        // The last weight is left out: it brings the total to a power of two.
        let total: u32 = weights[..count].iter().map(|weight| (1 << weight) / 2).sum();
        let longest = total.checked_ilog2()? as u8 + 1;
        let missing = (1 << longest) - total;
        if longest > CODE_BITS_LIMIT || !missing.is_power_of_two() {
            return None;
        }
        weights[count] = missing.ilog2() as u8 + 1;
        let mut start = 0;
        for weight in 1..=longest {
            for byte in (0..=count).filter(|&byte| weights[byte] == weight) {
                let code = HuffmanCode { byte: byte as u8, bits: longest + 1 - weight };
                self.codes[start..][..1 << (weight - 1)].fill(code);
                start += 1 << (weight - 1);
            }
        }
        self.longest = longest;
        Some(input.rest())
    }
}

/// Two states take turns until the bits run out. Returns the number of weights.
fn read_coded_weights(input: &[u8], weights: &mut [u8]) -> Option<usize> {
    let mut table = FseTable::new();
    let mut bits = BackwardBits::new(table.read(input, 6, usize::from(CODE_BITS_LIMIT) + 1)?)?;
    let (mut state, mut other) = (table.first(&mut bits), table.first(&mut bits));
    for count in 0..weights.len() {
        weights[count] = state.symbol;
        (state, other) = (other, table.next(state, &mut bits));
        if bits.left() < 0 {
            *weights.get_mut(count + 1)? = state.symbol;
            return Some(count + 2);
        }
    }
    None
}
