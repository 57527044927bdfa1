//! A quick compressor for recordings: greedy matches, plain literals and the predefined tables.

use super::bits::{BitWriter, little_endian};
use super::fse::{FseTable, SYMBOL_LIMIT};
use super::sequences::{ALPHABETS, Alphabet, LITERALS, MATCH, OFFSET, RecentDistances};
use super::{COMPRESSED_BLOCK, MAGIC, RAW_BLOCK};
use crate::collections::{Box, Vec};
use crate::decompress::{ByteSink, ZSTD_PIECE_LIMIT};
use crate::{Heap, Result};

const WINDOW_LOG: u8 = 19;
const WINDOW: usize = 1 << WINDOW_LOG;
const HASH_BITS: u32 = 15;
/// Leaves room in a piece for the headers of the frame and the block.
const BLOCK_INPUT: usize = ZSTD_PIECE_LIMIT - 9;
const SHORTEST_MATCH: usize = 4;

/// Writes one zstd frame that never ends, as `perf record -z` does.
#[derive(Debug)]
pub struct ZstdCompressor {
    /// Recent input, with the block in hand at its end.
    history: Vec<u8>,
    /// For each hash, where in `history` it was last seen.
    seen: Vec<u32>,
    recent: RecentDistances,
    /// The block's sequences, each indexed like [`ALPHABETS`].
    sequences: Vec<[u32; 3]>,
    encoders: Box<[FseEncoder; 3]>,
    piece: Vec<u8>,
}

impl ZstdCompressor {
    /// A compressor at the start of its frame. It uses about 1 MiB.
    pub fn new(heap: &Heap) -> Result<Self> {
        let mut piece = Vec::with_capacity(heap, 2 * ZSTD_PIECE_LIMIT)?;
        piece.extend_from_slice(&MAGIC.to_le_bytes())?;
        piece.extend_from_slice(&[0, (WINDOW_LOG - 10) << 3])?;
        Ok(ZstdCompressor {
            history: Vec::with_capacity(heap, WINDOW)?,
            seen: Vec::filled(heap, 1 << HASH_BITS, 0)?,
            recent: RecentDistances::INITIAL,
            sequences: Vec::with_capacity(heap, BLOCK_INPUT / SHORTEST_MATCH)?,
            encoders: Box::new(heap, ALPHABETS.each_ref().map(FseEncoder::new))?,
            piece,
        })
    }

    /// Compresses all of `input`, and holds nothing back. Each piece for `output` is one whole
    /// block, within [`ZSTD_PIECE_LIMIT`] both before and after. After an error the frame is broken.
    pub fn compress(&mut self, input: &[u8], output: &mut ByteSink<'_>) -> Result<()> {
        for block in input.chunks(BLOCK_INPUT) {
            self.remember(block)?;
            let header = self.piece.len();
            let recent = self.recent;
            let body = header + 3;
            self.piece.resize(body, 0)?;
            self.write_literals(self.history.len() - block.len())?;
            self.write_sequences()?;
            let mut kind = COMPRESSED_BLOCK;
            if self.piece.len() - body >= block.len() {
                (kind, self.recent) = (RAW_BLOCK, recent);
                self.piece.truncate(body);
                self.piece.extend_from_slice(block)?;
            }
            let fields = ((self.piece.len() - body) as u32) << 3 | kind << 1;
            self.piece[header..body].copy_from_slice(&fields.to_le_bytes()[..3]);
            output(&self.piece)?;
            self.piece.clear();
        }
        Ok(())
    }

    fn remember(&mut self, block: &[u8]) -> Result<()> {
        if self.history.len() + block.len() > WINDOW {
            const DROPPED: usize = WINDOW / 2;
            self.history.remove_range(0..DROPPED);
            self.seen.iter_mut().for_each(|at| *at = at.saturating_sub(DROPPED as u32));
        }
        self.history.extend_from_slice(block)
    }

    /// Splits the history from `start` on into sequences, and writes the literals between them.
    fn write_literals(&mut self, start: usize) -> Result<()> {
        let history = &self.history[..];
        let header = self.piece.len();
        self.piece.resize(header + 3, 0)?;
        self.sequences.clear();
        let (mut written, mut at) = (start, start);
        while at + 8 <= history.len() {
            let six_bytes = little_endian(&history[at..]) << 16;
            let hash = six_bytes.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - HASH_BITS);
            let last_seen = core::mem::replace(&mut self.seen[hash as usize], at as u32) as usize;
            let len_from = |from| if from < at { common_len(history, from, at) } else { 0 };
            // Records of one size repeat their distance, which then costs almost nothing to state.
            let repeat = at.wrapping_sub(self.recent.newest() as usize);
            let (mut from, mut len) = match (len_from(repeat), len_from(last_seen)) {
                (len, other) if len >= SHORTEST_MATCH && len + 3 >= other => (repeat, len),
                (_, len @ 6..) => (last_seen, len),
                _ => {
                    at += 1 + (at - written) / 64;
                    continue;
                }
            };
            while at > written && from > 0 && history[from - 1] == history[at - 1] {
                (from, at, len) = (from - 1, at - 1, len + 1);
            }
            let offset = self.recent.offset_of((at - from) as u32, at > written);
            self.recent.resolve(offset, at > written);
            self.sequences.push([(at - written) as u32, offset, len as u32])?;
            self.piece.extend_from_slice(&history[written..at])?;
            at += len;
            written = at;
        }
        self.piece.extend_from_slice(&history[written..])?;
        const PLAIN_WITH_20_BIT_LENGTH: u32 = 0b1100;
        let fields = ((self.piece.len() - header - 3) as u32) << 4 | PLAIN_WITH_20_BIT_LENGTH;
        self.piece[header..][..3].copy_from_slice(&fields.to_le_bytes()[..3]);
        Ok(())
    }

    /// Writes all that the decoder reads, in the opposite order.
    fn write_sequences(&mut self) -> Result<()> {
        const PREDEFINED_TABLES: u8 = 0;
        match self.sequences.len() as u16 {
            0 => return self.piece.push(0),
            count @ ..128 => self.piece.push(count as u8)?,
            count => self.piece.extend_from_slice(&(count | 0x8000).to_be_bytes())?,
        }
        self.piece.push(PREDEFINED_TABLES)?;
        let mut bits = BitWriter::new(&mut self.piece);
        let mut states = [0; 3];
        for (index, numbers) in self.sequences.iter().rev().enumerate() {
            let symbols = [LITERALS, OFFSET, MATCH]
                .map(|kind| ALPHABETS[kind].bases.partition_point(|&b| b <= numbers[kind]) - 1);
            for kind in [OFFSET, MATCH, LITERALS] {
                let (encoder, next) = (&self.encoders[kind], states[kind]);
                states[kind] = encoder.before[symbols[kind]][usize::from(next)];
                if index > 0 {
                    let state = encoder.table.states()[usize::from(states[kind])];
                    bits.write(u32::from(next) - u32::from(state.base), state.bits)?;
                }
            }
            for kind in [LITERALS, MATCH, OFFSET] {
                let (alphabet, symbol) = (&ALPHABETS[kind], symbols[kind]);
                bits.write(numbers[kind] - alphabet.bases[symbol], alphabet.extra_bits[symbol])?;
            }
        }
        for kind in [MATCH, OFFSET, LITERALS] {
            bits.write(states[kind].into(), self.encoders[kind].table.log)?;
        }
        bits.finish()
    }
}

/// How many bytes from `at` on repeat those from the earlier place `from`.
#[inline]
fn common_len(history: &[u8], from: usize, at: usize) -> usize {
    let (earlier, later) = (&history[from..], &history[at..]);
    let mut len = 0;
    while len < later.len() {
        match little_endian(&earlier[len..]) ^ little_endian(&later[len..]) {
            0 => len += 8,
            difference => return later.len().min(len + difference.trailing_zeros() as usize / 8),
        }
    }
    later.len()
}

/// A predefined table and its inverse.
#[derive(Debug)]
struct FseEncoder {
    table: FseTable,
    /// `before[symbol][next]` is the state that yields `symbol` and can lead to state `next`.
    before: [[u8; 64]; SYMBOL_LIMIT],
}

impl FseEncoder {
    fn new(alphabet: &Alphabet) -> Self {
        let mut table = FseTable::new();
        table.set_shares(alphabet.default_log, alphabet.default_shares);
        let mut before = [[0; 64]; SYMBOL_LIMIT];
        for (index, state) in table.states().iter().enumerate() {
            let row = &mut before[usize::from(state.symbol)];
            row[state.base.into()..][..1 << state.bits].fill(index as u8);
        }
        FseEncoder { table, before }
    }
}
