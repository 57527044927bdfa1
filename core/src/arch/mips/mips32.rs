//! The main instruction set of MIPS, up to release 5.

use super::{RA, SP, T9};
use crate::arch::effect::{Effect, Timing, field, signed_field};

pub fn decode(word: u32) -> (Effect, i32, Timing) {
    match branch(word) {
        Some(effect) => (effect, 4, Timing::Delayed),
        None => (other(word), 4, Timing::Always),
    }
}

/// The source, the second source or the target of a constant's operation, and the target.
fn registers(word: u32) -> [u8; 3] {
    [21, 16, 11].map(|low| field(word, low, 5) as u8)
}

fn branch(word: u32) -> Option<Effect> {
    let [rs, rt, rd] = registers(word);
    // Distances count from the delay slot.
    let distance = 4 + 4 * signed_field(word, 0, 16);
    Some(match (word >> 26, word & 0x3f) {
        (0, 9) if rd == RA => Effect::Call,
        (0, 8 | 9) if rd == 0 => match rs {
            // A callee expects its own address in `t9`, so that is a tail call.
            RA | T9 => Effect::Return,
            _ => Effect::JumpToRegister,
        },
        (0, 9) => Effect::DeadEnd,
        // `jal` and `jalx`; `bal` and its conditional forms
        (3 | 0x1d, _) => Effect::Call,
        (1, _) if (16..20).contains(&rt) => Effect::Call,
        (2, _) => Effect::JumpInRegion(4 * field(word, 0, 26) as u32),
        // `b` is `beq` or `bgez` on the zero register.
        (4, _) if rs == rt => Effect::Jump(distance),
        (1, _) if (rs, rt) == (0, 1) => Effect::Jump(distance),
        (1, _) if rt < 2 => Effect::MayJump(distance),
        (4 | 5, _) => Effect::MayJump(distance),
        (6 | 7, _) if rt == 0 => Effect::MayJump(distance),
        (0x11, _) if rs == 8 && rt & 2 == 0 => Effect::MayJump(distance),
        // A "likely" branch runs its delay slot only if it is taken, so only that way is followed.
        (1, _) if rt < 4 => Effect::Jump(distance),
        (0x11, _) if rs == 8 => Effect::Jump(distance),
        (0x14 | 0x15, _) => Effect::Jump(distance),
        (0x16 | 0x17, _) if rt == 0 => Effect::Jump(distance),
        _ => return None,
    })
}

fn other(word: u32) -> Effect {
    let [rs, rt, rd] = registers(word);
    let (constant, unsigned) = (signed_field(word, 0, 16), field(word, 0, 16));
    match (word >> 26, word & 0x3f) {
        // `break`, and the `teq` that always traps
        (0, 0x0d) => Effect::DeadEnd,
        (0, 0x34) if rs == rt => Effect::DeadEnd,
        // `move` is `addu` or `or` with the zero register.
        (0, 0x21 | 0x25) if rs == 0 || rt == 0 => Effect::Add { to: rd, from: rs | rt, by: 0 },
        (0, function @ (0x21 | 0x23)) if rd == SP && rs == SP => {
            Effect::AddSize { from: rt, is_up: function == 0x21 }
        }
        (0, 0x0c | 0x30..0x38) => Effect::Nothing,
        (0 | 0x1c, _) | (0x1f, 0x20) => Effect::Overwrite(rd),
        // `li`, as `addiu` or `ori`; `lui`
        (9, _) if rs == 0 => Effect::HoldSize(rt, constant),
        (0x0d, _) if rs == 0 => Effect::HoldSize(rt, unsigned),
        (0x0f, _) => Effect::HoldSize(rt, constant << 16),
        (9, _) => Effect::Add { to: rt, from: rs, by: constant },
        // After `lui`, `ori` is a sum.
        (0x0d, _) if rs == rt && rt < 16 => Effect::Add { to: rt, from: rs, by: unsigned },
        (0x23, _) if rs == SP => Effect::transfer(true, &[rt], constant, 0),
        (0x2b, _) if rs == SP => Effect::transfer(false, &[rt], constant, 0),
        (0x0a..0x0f | 0x1f | 0x20..0x27 | 0x30 | 0x38, _) => Effect::Overwrite(rt),
        // Moves from the floating-point unit
        (0x11, _) if rs < 4 => Effect::Overwrite(rt),
        // Release 6 has other branches here.
        (6..=8 | 0x16..=0x18 | 0x32 | 0x36 | 0x3a | 0x3e, _) => Effect::DeadEnd,
        _ => Effect::Nothing,
    }
}
