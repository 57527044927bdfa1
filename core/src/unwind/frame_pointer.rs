//! Frame records, which stand in where there is no rule.

use super::stack::StackMemory;
use super::{End, Registers};

/// No frame is taken to be larger than this.
const FRAME_SIZE_LIMIT: u64 = 1 << 20;

/// Follows the record that `register` points `points_at` bytes into. Returns the caller, and
/// whether the saved frame pointer could be that of another record, or the end of the chain.
pub(super) fn guess(
    frame: &Registers,
    stack: &StackMemory<'_>,
    (register, points_at): (u8, u64),
) -> Result<(Registers, bool), End> {
    let word = u64::from(frame.arch.word_size);
    let record_above = |floor: u64, pointer: u64| {
        let record = pointer.checked_sub(points_at)?;
        (record.checked_sub(floor)? < FRAME_SIZE_LIMIT && record % word == 0).then_some(record)
    };
    let record = frame.get(register).and_then(|fp| record_above(frame.sp(), fp));
    let record = record.ok_or(End::BadStack)?;
    let fp = stack.word(record)?;
    let pc = stack.word(record.wrapping_add(word))?;
    let sp = record.wrapping_add(2 * word);
    let is_chained = fp == 0 || record_above(sp, fp).is_some();
    Ok((frame.guessed(pc, sp, register, Some(fp)), is_chained))
}
