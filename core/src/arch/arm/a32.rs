//! The 32-bit ARM instructions that matter to a scan.

use super::{LR, PC, SP};
use crate::arch::effect::{Effect, bit, directed, field, signed_field};

pub fn decode(word: u32) -> Effect {
    let (base, target) = (field(word, 16, 4) as u8, field(word, 12, 4) as u8);
    let (before, is_up, is_load) = (bit(word, 24), bit(word, 23), bit(word, 20));
    let keep = bit(word, 21) || !before;
    let is = |mask: u32, pattern: u32| word & mask == pattern;
    match field(word, 25, 3) {
        // `blx` to a label. The rest of this space is vector code and hints.
        0b101 if word >> 28 == 0xf => Effect::Call,
        _ if word >> 28 == 0xf => Effect::Nothing,
        0b101 if bit(word, 24) => Effect::Call,
        0b101 => Effect::Jump(8 + 4 * signed_field(word, 0, 24)),
        _ if is(0x0fff_fff0, 0x012f_ff30) => Effect::Call,
        _ if is(0x0fff_fff0, 0x012f_ff10) && word as u8 & 0xf == LR => Effect::Return,
        _ if is(0x0fff_fff0, 0x012f_ff10) => Effect::JumpToRegister,
        _ if is(0x0ff0_00f0, 0x07f0_00f0) => Effect::DeadEnd,
        _ if is(0x0fff_0000, 0x092d_0000) || is(0x0fff_0000, 0x08bd_0000) => {
            Effect::push_or_pop(is_load, word)
        }
        0b100 if base == SP && bit(word, 21) || is_load && bit(word, PC) => Effect::DeadEnd,
        // `ldr` and `str`
        0b010 if base == SP && !bit(word, 22) => {
            Effect::indexed(is_load, &[target], directed(is_up, field(word, 0, 12)), before, keep)
        }
        // `ldrd` and `strd`
        _ if is(0x0e5f_10d0, 0x004d_00d0) => {
            let offset = directed(is_up, field(word, 8, 4) << 4 | field(word, 0, 4));
            Effect::indexed(!bit(word, 5), &[target, target + 1], offset, before, keep)
        }
        // `sub pc, REGISTER, #N` enters a helper of the kernel: that for thread-local storage as a
        // tail call, and those for atomics after `mov lr, pc`.
        _ if is(0x0ff0_ffff, 0x0240_f01f) => Effect::Return,
        _ if is(0x0ff0_ffff, 0x0240_f03f) || is(0x0ff0_ffff, 0x0240_f05f) => Effect::Call,
        // `add` and `sub` of a constant
        _ if is(0x0fe0_0000, 0x0280_0000) || is(0x0fe0_0000, 0x0240_0000) => {
            let amount = (word & 0xff).rotate_right(2 * field(word, 8, 4) as u32);
            Effect::Add { to: target, from: base, by: directed(is_up, amount as i32) }
        }
        // `add pc, pc, register` picks one of the instructions that follow.
        _ if is(0x0fff_f010, 0x008f_f000) => Effect::JumpInTable(8),
        // `mov`
        _ if is(0x0fef_0ff0, 0x01a0_0000) => {
            Effect::Add { to: target, from: word as u8 & 0xf, by: 0 }
        }
        0b110 => vector_push_or_pop(word),
        // Comparisons and hints have no target.
        0b000 | 0b001
            if target >= SP && !is(0x0180_0000, 0x0100_0000) && !is(0x0200_0090, 0x90) =>
        {
            Effect::Overwrite(target)
        }
        0b010 | 0b011 if is_load && target == PC && !is(0x0200_0010, 0x0200_0010) => {
            Effect::JumpToRegister
        }
        _ => Effect::Nothing,
    }
}

/// `vpush` and `vpop`, which Thumb writes in the same way.
pub fn vector_push_or_pop(word: u32) -> Effect {
    match word & 0x0fbf_0e00 {
        0x0d2d_0a00 | 0x0cbd_0a00 => {
            Effect::Add { to: SP, from: SP, by: directed(bit(word, 23), 4 * field(word, 0, 8)) }
        }
        _ => Effect::Nothing,
    }
}
