//! The Thumb instructions that matter to a scan.

use super::{LR, PC, SP, a32};
use crate::arch::effect::{Effect, bit, directed, field, signed_field};

pub fn decode_short(half: u32) -> Effect {
    let (low, middle, byte) = (field(half, 0, 3) as u8, field(half, 8, 3) as u8, field(half, 0, 8));
    let (any_target, any_source) = (u8::from(bit(half, 7)) << 3 | low, field(half, 3, 4) as u8);
    match half >> 8 {
        // `adds` and `subs` of a constant
        0x1c..0x20 => {
            let by = directed(!bit(half, 9), field(half, 6, 3));
            Effect::Add { to: low, from: field(half, 3, 3) as u8, by }
        }
        0x30..0x40 => Effect::Add { to: middle, from: middle, by: directed(!bit(half, 11), byte) },
        // `add` and `mov` between any registers
        0x44 => Effect::Overwrite(any_target),
        0x46 => Effect::Add { to: any_target, from: any_source, by: 0 },
        0x47 if bit(half, 7) => Effect::Call,
        0x47 if any_source == LR => Effect::Return,
        0x47 => Effect::JumpToRegister,
        0xde => Effect::DeadEnd,
        0x90..0xa0 => Effect::transfer(bit(half, 11), &[middle], 4 * byte, 0),
        0xa8..0xb0 => Effect::Add { to: middle, from: SP, by: 4 * byte },
        0xb0 => {
            Effect::Add { to: SP, from: SP, by: directed(!bit(half, 7), 4 * field(half, 0, 7)) }
        }
        // `cbz` and `cbnz`
        0xb1 | 0xb3 | 0xb9 | 0xbb => {
            Effect::MayJump(4 + 64 * field(half, 9, 1) + 2 * field(half, 3, 5))
        }
        0xb4 | 0xb5 => Effect::push_or_pop(false, half & 0xff | u32::from(bit(half, 8)) << LR),
        0xbc | 0xbd => Effect::push_or_pop(true, half & 0xff | u32::from(bit(half, 8)) << PC),
        0xbf if half & 0xf != 0 => Effect::Condition(4 - half.trailing_zeros() as u8),
        0xd0..0xde => Effect::MayJump(4 + 2 * signed_field(half, 0, 8)),
        0xe0.. => Effect::Jump(4 + 2 * signed_field(half, 0, 11)),
        _ => Effect::Nothing,
    }
}

pub fn decode_long(word: u32) -> Effect {
    let is = |mask: u32, pattern: u32| word & mask == pattern;
    let [base, loaded, target] = [16, 12, 8].map(|low| field(word, low, 4) as u8);
    let is_load = bit(word, 20);
    let twelve_bits = field(word, 26, 1) << 11 | field(word, 12, 3) << 8 | field(word, 0, 8);
    let add = |amount| Effect::Add { to: target, from: base, by: directed(!bit(word, 23), amount) };
    match word >> 16 {
        0xe92d | 0xe8bd => Effect::push_or_pop(is_load, word),
        // `tbb` and `tbh`
        _ if is(0xfff0_ffe0, 0xe8d0_f000) => Effect::JumpToRegister,
        // `ldrd` and `strd`
        _ if is(0xfe4f_0000, 0xe84d_0000) && !is(0x0120_0000, 0) => {
            let offset = directed(bit(word, 23), 4 * field(word, 0, 8));
            Effect::indexed(is_load, &[loaded, target], offset, bit(word, 24), bit(word, 21))
        }
        // `ldr` and `str`
        0xf8cd | 0xf8dd => Effect::transfer(is_load, &[loaded], field(word, 0, 12), 0),
        0xf84d | 0xf85d if bit(word, 11) => {
            let offset = directed(bit(word, 9), field(word, 0, 8));
            Effect::indexed(is_load, &[loaded], offset, bit(word, 10), bit(word, 8))
        }
        _ if is(0xff70_f000, 0xf850_f000) => Effect::JumpToRegister,
        0xec00..0xee00 => a32::vector_push_or_pop(word),
        0xf000..0xf800 if bit(word, 15) => decode_branch(word),
        // From here on, the program counter as a target marks a comparison.
        _ if target == PC => Effect::Nothing,
        // `add`, `sub`, `addw` and `subw`
        _ if is(0xfbe0_0000, 0xf100_0000) || is(0xfbe0_0000, 0xf1a0_0000) => {
            add(expand(twelve_bits))
        }
        _ if is(0xfbf0_0000, 0xf200_0000) || is(0xfbf0_0000, 0xf2a0_0000) => add(twelve_bits),
        0xea00..0xec00 | 0xf000..0xf800 if target >= SP => Effect::Overwrite(target),
        _ => Effect::Nothing,
    }
}

fn decode_branch(word: u32) -> Effect {
    let (sign, low) = (signed_field(word, 26, 1), field(word, 0, 11));
    let (j1, j2) = (field(word, 13, 1), field(word, 11, 1));
    match (bit(word, 14), bit(word, 12)) {
        (true, _) => Effect::Call,
        (false, true) => {
            let high = (j1 << 1 | j2) ^ (!sign & 3);
            Effect::Jump(4 + 2 * (sign << 23 | high << 21 | field(word, 16, 10) << 11 | low))
        }
        _ if word >> 20 == 0xf7f => Effect::DeadEnd,
        // Barriers and hints take the conditions that would mean "always".
        _ if field(word, 23, 3) == 7 => Effect::Nothing,
        _ => Effect::MayJump(
            4 + 2 * (sign << 19 | j2 << 18 | j1 << 17 | field(word, 16, 6) << 11 | low),
        ),
    }
}

/// The constant that twelve bits stand for: a byte that is repeated or rotated.
fn expand(bits: i32) -> i32 {
    match bits >> 8 {
        pattern @ ..4 => {
            (bits & 0xff).wrapping_mul([1, 0x1_0001, 0x100_0100, 0x101_0101][pattern as usize])
        }
        _ => (bits & 0x7f | 0x80).rotate_right(bits as u32 >> 7),
    }
}
