//! The exception tables of 32-bit ARM: `.ARM.exidx` and `.ARM.extab`.
//!
//! They describe a function's frame as it is at its calls, and not in its prologue or epilogue.

use gimli::{EndianSlice, LittleEndian, Reader};
use object::elf::PT_ARM_EXIDX;

use super::region::Mapped;
use super::rule::{Cfa, Rule, SavedAt};
use crate::arch::arm::{LR, PC, SP};
use crate::collections::Vec;
use crate::elf::Elf;
use crate::{LinkAddress, Result};

const CANNOT_UNWIND: u32 = 1;
const COMPACT: u32 = 1 << 31;
const FINISH: u8 = 0xb0;

/// One binary's `.ARM.exidx`, which is sorted by function, and the `.ARM.extab` that it points
/// into.
#[derive(Debug)]
pub(super) struct ExceptionTables {
    index_address: u64,
    index: Vec<u8>,
    extra_address: u64,
    extra: Vec<u8>,
}

/// The address that a 31-bit offset, stored at `place`, points to.
fn target(place: u32, word: u32) -> u32 {
    place.wrapping_add_signed((word << 1) as i32 >> 1)
}

impl ExceptionTables {
    pub fn load(elf: &Elf<'_>) -> Result<Option<Self>> {
        let Some(segment) = elf.segments().iter().find(|it| it.kind == PT_ARM_EXIDX) else {
            return Ok(None);
        };
        let mut tables = ExceptionTables {
            index_address: segment.address.0,
            index: elf.read_loaded(segment.address, segment.file_size)?,
            extra_address: 0,
            extra: Vec::new(elf.heap()),
        };
        // No segment marks `.ARM.extab`, and section headers may be gone.
        let extras = tables.view().extra_addresses();
        if let Some((first, last)) = extras.clone().min().zip(extras.max()) {
            const LONGEST_ENTRY: u64 = 4 * 257;
            let len = last - first + LONGEST_ENTRY;
            tables.extra = elf.read_loaded(LinkAddress(first), len)?;
            tables.extra_address = first;
        }
        Ok(Some(tables))
    }

    pub fn view(&self) -> ExceptionIndex<'_> {
        ExceptionIndex {
            index: Mapped { address: self.index_address, bytes: &self.index },
            extra: Mapped { address: self.extra_address, bytes: &self.extra },
        }
    }
}

/// The same two tables, wherever they are held.
#[derive(Clone, Copy)]
pub(super) struct ExceptionIndex<'a> {
    pub index: Mapped<'a>,
    pub extra: Mapped<'a>,
}

impl ExceptionIndex<'_> {
    /// The address and value of a word of the index.
    fn word(&self, number: usize) -> Option<(u32, u32)> {
        let word = u32::from_le_bytes(*self.index.bytes.as_chunks().0.get(number)?);
        Some(((self.index.address as u32).wrapping_add(4 * number as u32), word))
    }

    /// Where the index points into `.ARM.extab`.
    pub fn extra_addresses(self) -> impl Iterator<Item = u64> + Clone {
        (0..self.index.bytes.len() / 8).filter_map(move |entry| {
            let (place, word) = self.word(2 * entry + 1)?;
            (word != CANNOT_UNWIND && word & COMPACT == 0).then(|| target(place, word).into())
        })
    }

    pub fn rule(&self, address: u64) -> Option<Rule> {
        let (mut before, mut after) = (0, self.index.bytes.len() / 8);
        while before < after {
            let middle = before.midpoint(after);
            let (place, word) = self.word(2 * middle)?;
            if u64::from(target(place, word) & !1) <= address {
                before = middle + 1;
            } else {
                after = middle;
            }
        }
        let (place, word) = self.word((2 * before).checked_sub(1)?)?;
        let inline = word.to_le_bytes();
        let entry = match word {
            CANNOT_UNWIND => return None,
            COMPACT.. => &inline,
            _ => self.extra.from(target(place, word).into())?,
        };
        let (words, _) = entry.as_chunks::<4>();
        // The words that hold instructions, and how many bytes come before the first of those.
        let (words, skipped) = match *words.first()? {
            [.., 0x80] => (&words[..1], 1),
            [_, _, more, 0x81 | 0x82] => (words.get(..=usize::from(more))?, 2),
            // A personality routine. Those of GCC and LLVM are followed by the same instructions.
            [.., ..0x80] => (words.get(1..2 + usize::from(words.get(1)?[3]))?, 1),
            _ => return None,
        };
        let mut code = [FINISH; 64];
        let bytes = words.iter().flat_map(|word| word.iter().rev()).skip(skipped);
        code.get_mut(..4 * words.len())?.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
        interpret(&code)
    }
}

/// Runs the instructions on a virtual stack pointer, kept as a register and an offset.
fn interpret(code: &[u8]) -> Option<Rule> {
    let mut input = EndianSlice::new(code, LittleEndian);
    let mut rule = Rule::new(Cfa::Register(SP, 0), LR);
    let mut base = SP;
    let mut offset = 0i32;
    let mut popped = 0u16;
    loop {
        let first = input.read_u8().unwrap_or(FINISH);
        let low = |bits: u8| i32::from(first & ((1 << bits) - 1));
        let mut second = || input.read_u8().ok();
        // The registers to pop, and then how far to move.
        let (mask, step) = match first {
            0x00..0x40 => (0, 4 * low(6) + 4),
            0x40..0x80 => (0, -4 * low(6) - 4),
            0x80..0x90 => match u16::from_be_bytes([first, second()?]) << 4 {
                0 => return None,
                mask => (mask, 0),
            },
            0x90..=0x9c | 0x9e if popped == 0 => {
                (base, offset) = (first & 0xf, 0);
                continue;
            }
            0xa0..0xb0 => (((2 << low(3)) - 1) << 4 | u16::from(first & 8 != 0) << LR, 0),
            FINISH => break,
            0xb1 => (second().filter(|mask| (1..16).contains(mask))?.into(), 0),
            0xb2 => (
                0,
                i32::try_from(input.read_uleb128().ok()?)
                    .ok()?
                    .checked_mul(4)?
                    .checked_add(0x204)?,
            ),
            // Floating-point and vector registers only take up room.
            0xb3 => (0, 8 * i32::from(second()? & 0xf) + 12),
            0xb8..0xc0 => (0, 8 * low(3) + 12),
            0xc0..0xc6 | 0xd0..0xd8 => (0, 8 * low(3) + 8),
            0xc6 | 0xc8 | 0xc9 => (0, 8 * i32::from(second()? & 0xf) + 8),
            0xc7 => (0, 4 * second()?.count_ones() as i32),
            _ => return None,
        };
        for register in (0..16).filter(|register| mask >> register & 1 != 0) {
            rule.set(register, SavedAt::AtCfa(offset));
            offset = offset.checked_add(4)?;
        }
        popped |= mask;
        offset = offset.checked_add(step)?;
    }
    rule.cfa = Cfa::Register(base, offset);
    rule.shift_places(offset.checked_neg()?);
    if popped >> PC != 0 {
        rule.link = PC;
        // Only a signal frame holds all three.
        rule.is_signal = popped >> SP == 0b111;
    }
    Some(rule)
}
