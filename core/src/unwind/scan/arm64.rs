//! The arm64 instructions that matter to a scan.

use super::effect::{Effect, bit, directed, field, signed_field};

const LR: u8 = 30;
/// As the operand of a load or a store, this number means zero instead.
const SP: u8 = 31;

pub fn decode(word: u32) -> Effect {
    let is = |mask: u32, pattern: u32| word & mask == pattern;
    let [target, base, second] = [0, 5, 10].map(|low| field(word, low, 5) as u8);
    let operand = |register| if register == SP { 0 } else { register };
    let is_load = bit(word, 22);
    match word >> 24 {
        // `udf` and `brk`
        0x00 => Effect::DeadEnd,
        0xd4 if bit(word, 21) => Effect::DeadEnd,
        0x94..0x98 => Effect::Call,
        0x14..0x18 => Effect::Jump(4 * signed_field(word, 0, 26)),
        // `b.cond`, `cbz` and `cbnz`; `tbz` and `tbnz`
        0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => Effect::MayJump(4 * signed_field(word, 5, 19)),
        0x36 | 0x37 | 0xb6 | 0xb7 => Effect::MayJump(4 * signed_field(word, 5, 14)),
        0xd6 | 0xd7 => match field(word, 21, 3) {
            1 => Effect::Call,
            // With authentication, the register is implied.
            2 if base == LR || bit(word, 11) => Effect::Return,
            _ => Effect::DeadEnd,
        },
        // `add` and `sub` of a constant
        0x91 | 0xd1 if !bit(word, 23) => {
            let amount = field(word, 10, 12) << (12 * field(word, 22, 1));
            Effect::Add { to: target, from: base, by: directed(!bit(word, 30), amount) }
        }
        // `and` with a constant; `add` and `sub` of a register
        0x92 if target == SP && !bit(word, 23) => Effect::Overwrite(SP),
        0x8b | 0xcb if target == SP && bit(word, 21) => Effect::Overwrite(SP),
        _ if base != SP => Effect::Nothing,
        // `ldp` and `stp`
        0xa8 | 0xa9 => {
            let (pair, offset) = ([target, second].map(operand), 8 * signed_field(word, 15, 7));
            Effect::indexed(is_load, &pair, offset, bit(word, 24), bit(word, 23))
        }
        // The same for other registers, where only the step matters.
        _ if is(0x3a80_0000, 0x2880_0000) => {
            let size = if bit(word, 26) { 4 << field(word, 30, 2) } else { 4 };
            Effect::Add { to: SP, from: SP, by: size * signed_field(word, 15, 7) }
        }
        // `ldr` and `str`
        0xf9 if !bit(word, 23) => {
            Effect::transfer(is_load, &[operand(target)], 8 * field(word, 10, 12), 0)
        }
        _ if is(0x3b20_0400, 0x3800_0400) => {
            let register = if word >> 24 == 0xf8 { operand(target) } else { 0 };
            Effect::indexed(is_load, &[register], signed_field(word, 12, 9), bit(word, 11), true)
        }
        _ => Effect::Nothing,
    }
}
