//! Finite state entropy tables.

use super::bits::{BackwardBits, bits_at};

const STATE_LIMIT: usize = 512;
pub const SYMBOL_LIMIT: usize = 53;

/// A state yields `symbol`, and the next state is `base` plus a number of `bits` bits.
#[derive(Clone, Copy, Debug, Default)]
pub struct FseState {
    pub symbol: u8,
    pub bits: u8,
    pub base: u16,
}

#[derive(Debug)]
pub struct FseTable {
    states: [FseState; STATE_LIMIT],
    /// The table has `1 << log` states.
    pub log: u8,
}

impl FseTable {
    /// A table that yields symbol 0 for ever.
    pub fn new() -> Self {
        FseTable { states: [FseState::default(); STATE_LIMIT], log: 0 }
    }

    pub fn states(&self) -> &[FseState] {
        &self.states[..1 << self.log]
    }

    #[inline]
    pub fn first(&self, bits: &mut BackwardBits<'_>) -> FseState {
        self.next(FseState { symbol: 0, bits: self.log, base: 0 }, bits)
    }

    #[inline]
    pub fn next(&self, state: FseState, bits: &mut BackwardBits<'_>) -> FseState {
        self.states[(usize::from(state.base) + bits.read(state.bits) as usize) % STATE_LIMIT]
    }

    pub fn set_single(&mut self, symbol: u8) {
        self.log = 0;
        self.states[0] = FseState { symbol, bits: 0, base: 0 };
    }

    /// Gives each symbol its share of the states. The shares add up to `1 << log`, with -1 standing
    /// for a rare symbol that has one state.
    pub fn set_shares(&mut self, log: u8, shares: &[i16]) {
        let size = 1usize << log;
        self.log = log;
        let mut rare_start = size;
        let mut ranks = [0; SYMBOL_LIMIT];
        for (symbol, &share) in shares.iter().enumerate() {
            ranks[symbol] = share.unsigned_abs();
            if share < 0 {
                rare_start -= 1;
                self.states[rare_start].symbol = symbol as u8;
            }
        }
        let stride = size / 2 + size / 8 + 3;
        let mut places = (0..size).map(|step| (step * stride) & (size - 1));
        for (symbol, &share) in shares.iter().enumerate() {
            let common = places.by_ref().filter(|&place| place < rare_start);
            for place in common.take(share.max(0) as usize) {
                self.states[place].symbol = symbol as u8;
            }
        }
        for state in &mut self.states[..size] {
            let rank = &mut ranks[usize::from(state.symbol)];
            state.bits = log - rank.ilog2() as u8;
            state.base = (*rank << state.bits) - size as u16;
            *rank += 1;
        }
    }

    /// Reads a table's description, and returns the bytes that follow it.
    pub fn read<'a>(&mut self, input: &'a [u8], max_log: u8, symbols: usize) -> Option<&'a [u8]> {
        let log = Some(bits_at(input, 0, 4) as u8 + 5).filter(|&log| log <= max_log)?;
        let mut shares = [0; SYMBOL_LIMIT];
        let mut position = 4;
        let mut symbol = 0;
        let mut unshared = 1u32 << log;
        while unshared > 0 {
            // A value from 0 to `unshared + 1`. The smallest ones take one bit fewer.
            let width = (unshared + 1).ilog2() as u8;
            let short_values = (2 << width) - 2 - unshared;
            let mut value = bits_at(input, position, width);
            position += usize::from(width);
            if value >= short_values {
                value += bits_at(input, position, 1) * ((1 << width) - short_values);
                position += 1;
            }
            let share = value as i16 - 1;
            *shares[..symbols].get_mut(symbol)? = share;
            symbol += 1;
            unshared -= u32::from(share.unsigned_abs());
            let mut more_absent = share == 0;
            while more_absent {
                let absent = bits_at(input, position, 2);
                position += 2;
                symbol += absent as usize;
                more_absent = absent == 3;
            }
        }
        self.set_shares(log, &shares[..symbols]);
        input.get(position.div_ceil(8)..)
    }
}
