//! Frame records, which stand in where there is no rule.

use super::registers::Cpu;
use super::stack::Stack;
use super::{End, Registers};

/// No frame is taken to be larger than this.
const FRAME_SIZE_LIMIT: u64 = 1 << 20;

/// A way to keep a record of two words: the caller's frame pointer, then the return address.
#[derive(Clone, Copy, Debug)]
pub(super) struct Convention {
    register: u8,
    /// How many bytes into the record the register points.
    points_at: u64,
}

/// A caller that a frame record suggests.
pub(super) struct Guess {
    pub caller: Registers,
    /// Whether the saved frame pointer could be that of another record, or the end of the chain.
    pub is_chained: bool,
}

pub(super) fn conventions(cpu: Cpu) -> impl Iterator<Item = Convention> {
    // Clang uses r7 in Thumb code. GCC points at the return address.
    let more: &[_] = if cpu == Cpu::Arm { &[(7, 0), (11, 4)] } else { &[] };
    let all = [(cpu.fp(), 0)].into_iter().chain(more.iter().copied());
    all.map(|(register, points_at)| Convention { register, points_at })
}

impl Convention {
    pub fn guess(self, frame: &Registers, stack: &Stack<'_>) -> Result<Guess, End> {
        let word = u64::from(frame.cpu.word_size());
        let record_above = |floor: u64, pointer: u64| {
            let record = pointer.checked_sub(self.points_at)?;
            (record.checked_sub(floor)? < FRAME_SIZE_LIMIT && record % word == 0).then_some(record)
        };
        let record = frame.get(self.register).and_then(|fp| record_above(frame.sp(), fp));
        let record = record.ok_or(End::BadStack)?;
        let (fp, pc) = (stack.word(record)?, stack.word(record.wrapping_add(word))?);
        let sp = record.wrapping_add(2 * word);
        Ok(Guess {
            caller: frame.guessed(pc, sp, self.register, Some(fp)),
            is_chained: fp == 0 || record_above(sp, fp).is_some(),
        })
    }
}
