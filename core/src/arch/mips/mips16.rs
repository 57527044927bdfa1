//! MIPS16e, the short instructions in which most of OpenWrt is built.

use super::{FP, RA, S1, SP};
use crate::arch::effect::{Effect, Timing, bit, field, signed_field};

/// The registers that three bits can name.
const REGISTERS: [u8; 8] = [16, S1, 2, 3, 4, 5, 6, 7];

/// Takes the first two halfwords.
pub fn decode(first: u32, second: u32) -> (Effect, i32, Timing) {
    match first >> 11 {
        // `jal` and `jalx`
        0x03 => (Effect::Call, 4, Timing::Delayed),
        // `jr` and `jalr`. Their compact forms have no delay slot.
        0x1d if first & 31 == 0 => {
            let effect = match (bit(first, 6), bit(first, 5)) {
                (true, _) => Effect::Call,
                (_, true) => Effect::Return,
                _ => Effect::JumpToRegister,
            };
            (effect, 2, if bit(first, 7) { Timing::Always } else { Timing::Delayed })
        }
        // A prefix that widens the next instruction's constant.
        0x1e => (other(second, Some(first)), 4, Timing::Always),
        _ => (other(first, None), 2, Timing::Always),
    }
}

fn other(half: u32, prefix: Option<u32>) -> Effect {
    let [rx, ry, rz] = [8, 5, 2].map(|low| REGISTERS[field(half, low, 3) as usize]);
    let wide = prefix.map(|it| signed_field(it, 0, 5) << 11 | (it & 0x7e0 | half & 31) as i32);
    // Only a short constant is scaled.
    let words = wide.unwrap_or(4 * field(half, 0, 8));
    let distance = |width| wide.map_or(2 + 2 * signed_field(half, 0, width), |wide| 4 + 2 * wide);
    let add = |to, from, by| Effect::Add { to, from, by };
    match (half >> 11, field(half, 8, 3)) {
        (0x00, _) => add(rx, SP, words),
        (0x02, _) => Effect::Jump(distance(11)),
        (0x04 | 0x05, _) | (0x0c, 0 | 1) => Effect::MayJump(distance(8)),
        (0x09, _) => add(rx, rx, wide.unwrap_or(signed_field(half, 0, 8))),
        (0x0c, 2) => Effect::transfer(false, &[RA], words, 0),
        (0x0c, 3) => add(SP, SP, wide.unwrap_or(8 * signed_field(half, 0, 8))),
        (0x0c, 4) => save_or_restore(half, prefix),
        // Moves to and from any of the 32 registers
        (0x0c, 5) => {
            add((field(half, 3, 2) << 3 | field(half, 5, 3)) as u8, REGISTERS[half as usize & 7], 0)
        }
        (0x0c, 7) => add(ry, field(half, 0, 5) as u8, 0),
        (0x12, _) => Effect::transfer(true, &[rx], words, 0),
        (0x1a, _) => Effect::transfer(false, &[rx], words, 0),
        // `sdbbp` and `break`
        (0x1d, _) if matches!(half & 31, 1 | 5) => Effect::DeadEnd,
        // Shifts by a register
        (0x1d, _) if matches!(half & 31, 4 | 6 | 7) => Effect::Overwrite(ry),
        (0x1d, _) if matches!(half & 31, 11..=18) => Effect::Overwrite(rx),
        (0x01 | 0x06 | 0x0d | 0x16, _) => Effect::Overwrite(rx),
        (0x08 | 0x10 | 0x11 | 0x13..=0x15, _) => Effect::Overwrite(ry),
        (0x1c, _) => Effect::Overwrite(rz),
        // These belong to 64-bit code, so this is data.
        (0x03 | 0x07 | 0x0f | 0x17 | 0x1e | 0x1f, _) => Effect::DeadEnd,
        _ => Effect::Nothing,
    }
}

/// One instruction makes or drops a whole frame, with the saved registers at its top.
fn save_or_restore(half: u32, prefix: Option<u32>) -> Effect {
    let size = 8 * match (prefix, field(half, 0, 4)) {
        (Some(prefix), low) => field(prefix, 4, 4) << 4 | low,
        (None, 0) => 16,
        (None, low) => low,
    };
    let more = prefix.map_or(0, |prefix| field(prefix, 8, 3) as usize);
    let mut registers = heapless::Vec::new();
    registers.extend([(5, 16), (4, S1)].iter().filter(|it| bit(half, it.0)).map(|it| it.1));
    registers.extend([18, 19, 20, 21, 22, 23, FP].into_iter().take(more));
    registers.extend(bit(half, 6).then_some(RA));
    let saved = 4 * registers.len() as i32;
    let is_load = !bit(half, 7);
    let (at, step) = if is_load { (size - saved, size) } else { (-saved, -size) };
    Effect::Transfer { is_load, registers, at, step }
}
