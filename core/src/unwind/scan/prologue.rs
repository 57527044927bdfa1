//! Reads a function's instructions in the order in which they lie, without following branches.

use super::{CodeWindow, Scan};
use crate::arch::effect::Effect;

/// How far back a prologue is looked for. An interpreter's loop is about that long.
const PROLOGUE_REACH: u64 = 64 << 10;
/// How many instructions may lie between the one that makes a frame and the one that saves the link
/// register in it.
const SAVE_REACH: usize = 64;

impl Scan<'_> {
    /// The last instruction before `address` that saves the link register, or what makes room for
    /// that. ARM pushes it, and may have made room for arguments just before.
    #[inline(never)]
    pub(super) fn prologue_before(
        &self,
        window: &mut CodeWindow,
        address: u64,
        is_thumb: bool,
    ) -> Option<u64> {
        let arch = self.code.arch;
        if !arch.has_prologue_scan() {
            return None;
        }
        let step = if is_thumb { 2 } else { arch.instruction_alignment.into() };
        let before = (step..PROLOGUE_REACH).step_by(step as usize).map_while(|back| {
            let at = address.checked_sub(back).filter(|&at| Some(at) >= self.function)?;
            Some((at, (arch.decode)(window.instruction(self.code, at)?, is_thumb).0))
        });
        // A save with no room before it is a spill of the register, or the middle of an instruction.
        let (mut push, mut reach) = (None, 0usize);
        for (at, effect) in before {
            if reach > 0 && effect.makes_room(arch.sp, arch.link) {
                return Some(at);
            }
            match (push, reach) {
                (Some(_), 0) => break,
                (None, _) if effect.pushes(arch.link) => (push, reach) = (Some(at), 4),
                (None, _) if effect.saves(arch.link) => reach = SAVE_REACH,
                _ => reach = reach.saturating_sub(1),
            }
        }
        push
    }

    /// Whether the function around `address` may move its stack pointer by more than its prologue does,
    /// as `alloca` does. It is taken to end where the next one saves the link register.
    pub(super) fn may_grow(&self, window: &mut CodeWindow, address: u64, is_thumb: bool) -> bool {
        let arch = self.code.arch;
        let Some(start) = self.prologue_before(window, address, is_thumb) else { return true };
        let (mut at, mut has_saved, mut has_grown) = (start, false, false);
        while at.wrapping_sub(start) < 2 * PROLOGUE_REACH {
            let Some(code) = window.instruction(self.code, at) else { return has_grown };
            let (effect, len, _) = (arch.decode)(code, is_thumb);
            match effect {
                Effect::AddSize { .. } => return true,
                Effect::Overwrite(register) if register == arch.sp => return true,
                // An epilogue takes it from a frame pointer.
                Effect::Add { to, from, .. } if to == arch.sp && from != to && from != arch.fp => {
                    return true;
                }
                _ if effect.saves(arch.link)
                    && at > address
                    && (has_grown || effect.pushes(arch.link)) =>
                {
                    return false;
                }
                _ if effect.saves(arch.link) => has_saved = true,
                _ if effect.makes_room(arch.sp, arch.link) && has_saved => {
                    if at < address {
                        return true;
                    }
                    has_grown = true;
                }
                _ => {}
            }
            at = at.wrapping_add(len as u64);
        }
        true
    }
}
