//! A rule in one word. It recovers only the registers through which frames are usually found.

use super::super::rule::{Cfa, Rule, SavedAt};
use crate::arch::NATIVE;

pub(super) const WORD: usize = size_of::<usize>();

/// The ways to leave a frame.
pub(super) mod kind {
    /// No call returns to this address, so the stack is corrupt.
    pub const NO_FRAME: u8 = 0;
    /// The thread began here, or nothing tells where it came from.
    pub const LAST: u8 = 1;
    /// The return address is at an offset from the stack pointer,
    pub const FROM_SP: u8 = 2;
    /// from the frame pointer,
    pub const FROM_FP: u8 = 3;
    /// or from the second frame pointer of Thumb code.
    pub const FROM_SECOND_FP: u8 = 4;
    /// It is in the link register, and the offset is the size of the frame.
    pub const IN_LINK: u8 = 5;
    /// GCC has realigned the stack. The caller's stack pointer is saved at an offset from the frame
    /// pointer.
    pub const REALIGNED: u8 = 6;
    /// All registers are in a signal's context, at an offset from the stack pointer.
    pub const SIGNAL: u8 = 7;
    /// There is no rule, but the frame pointer is taken to point to a frame record.
    pub const RECORD: u8 = 8;
    /// The same in code that belongs to no file, which is believed only if it leads to one.
    pub const GENERATED: u8 = 9;
    /// The rule does not fit in a step, or needs other registers.
    pub const WHOLE_RULE: u8 = 10;
}

/// In place of a frame pointer's slot: the caller has the same value,
pub(super) const SAME: i8 = 0;
/// or one that is not known.
pub(super) const LOST: i8 = i8::MIN;

/// ```text
/// 63       40 39        24 23       16 15       8 7    0
/// | offset   | words above | second fp | fp slot | kind |
/// ```
///
/// The words above the return address end the frame. Slots count in words from the return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Step(pub u64);

impl Step {
    pub const fn of(kind: u8) -> Step {
        Step(kind as u64)
    }

    fn with_offset(kind: u8, offset: i32) -> Option<Step> {
        let step = Step((i64::from(offset) << 40) as u64 | u64::from(kind));
        (step.offset() == offset as isize).then_some(step)
    }

    /// `expressions` holds those of the rule.
    pub fn new(rule: &Rule, expressions: &[u8]) -> Step {
        Step::pack(rule, expressions).unwrap_or(Step::of(kind::WHOLE_RULE))
    }

    fn pack(rule: &Rule, expressions: &[u8]) -> Option<Step> {
        let arch = NATIVE;
        if rule.is_outermost() {
            return Some(Step::of(kind::LAST));
        }
        let Cfa::Register(base, size) = rule.cfa else { return Step::realigned(rule, expressions) };
        if rule.is_signal {
            let is_context = rule.place(arch.signal_context[0]) == Some(SavedAt::AtCfa(0));
            return Step::with_offset(kind::SIGNAL, size).filter(|_| is_context && base == arch.sp);
        }
        if rule.place(arch.sp).is_some() {
            return None;
        }
        let in_words = |bytes: i32| (bytes % WORD as i32 == 0).then_some(bytes / WORD as i32);
        let return_at = match rule.place(rule.link).unwrap_or(SavedAt::Register(rule.link)) {
            SavedAt::AtCfa(offset) => Some(offset),
            SavedAt::Register(link) if link == arch.link && link != arch.pc => None,
            _ => return None,
        };
        let slot = |register: Option<u8>| match register.and_then(|it| rule.place(it)) {
            None => Some(SAME),
            Some(SavedAt::Register(same)) if Some(same) == register => Some(SAME),
            Some(SavedAt::Lost) => Some(LOST),
            // Compilers seldom note that an epilogue has popped a register.
            Some(SavedAt::AtCfa(offset)) if base == arch.sp && size.checked_add(offset)? < 0 => {
                Some(SAME)
            }
            Some(SavedAt::AtCfa(offset)) => {
                i8::try_from(in_words(offset.checked_sub(return_at?)?)?)
                    .ok()
                    .filter(|&slot| slot != SAME && slot != LOST)
            }
            Some(_) => None,
        };
        let slots = [slot(Some(arch.fp))?, slot(arch.second_fp)?];
        let Some(return_at) = return_at else {
            let is_plain = base == arch.sp && size >= 0 && slots == [SAME; 2];
            return Step::with_offset(kind::IN_LINK, size).filter(|_| is_plain);
        };
        let offset = size.checked_add(return_at)?;
        let kind = match base {
            _ if base == arch.sp && offset >= 0 => kind::FROM_SP,
            _ if base == arch.fp => kind::FROM_FP,
            _ if Some(base) == arch.second_fp => kind::FROM_SECOND_FP,
            _ => return None,
        };
        let above = u16::try_from(in_words(return_at.checked_neg()?)?).ok().filter(|&it| it > 0)?;
        let [fp, second_fp] = slots.map(|slot| u64::from(slot as u8));
        let rest = u64::from(above) << 24 | second_fp << 16 | fp << 8;
        Some(Step(Step::with_offset(kind, offset)?.0 | rest))
    }

    fn realigned(rule: &Rule, expressions: &[u8]) -> Option<Step> {
        use gimli::constants::{DW_OP_breg0, DW_OP_deref};
        let (Cfa::Expression(cfa), Some(SavedAt::AtExpression(fp))) =
            (rule.cfa, rule.place(NATIVE.fp))
        else {
            return None;
        };
        let from_fp = DW_OP_breg0.0 + NATIVE.fp;
        let &[base, offset @ 0x40..0x80, read] = cfa.code(expressions) else { return None };
        let is_gcc = [base, read] == [from_fp, DW_OP_deref.0]
            && fp.code(expressions) == [from_fp, 0]
            && rule.place(rule.link) == Some(SavedAt::AtCfa(-(WORD as i32)));
        Step::with_offset(kind::REALIGNED, i32::from(offset) - 0x80).filter(|_| is_gcc)
    }

    #[inline(always)]
    pub fn kind(self) -> u8 {
        self.0 as u8
    }

    #[inline(always)]
    pub fn offset(self) -> isize {
        (self.0 as i64 >> 40) as isize
    }

    #[inline(always)]
    pub fn bytes_above(self) -> usize {
        usize::from((self.0 >> 24) as u16) * WORD
    }

    #[inline(always)]
    pub fn fp_slot(self) -> i8 {
        (self.0 >> 8) as i8
    }

    #[inline(always)]
    pub fn second_fp_slot(self) -> i8 {
        (self.0 >> 16) as i8
    }
}
