//! One frame's registers, and how a [`Step`] leads to its caller's.

use super::step::{LOST, SAME, Step, WORD, kind};
use super::{CONTEXT_LEN, Stack};
use crate::AddressRole::{self, ProgramCounter, ReturnAddress};
use crate::arch::NATIVE;

/// A caller's frame is above its callee's, or else on another stack, which is further off than this.
pub(super) const OTHER_STACK_DISTANCE: usize = 1 << 20;

/// The registers that a [`Step`] can use. One that is not known is 0.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
    pub second_fp: usize,
    pub link: usize,
    pub role: AddressRole,
    /// A frame record on arm64 says only that the stack pointer is no lower than this.
    pub sp_is_exact: bool,
}

/// The place of a register in a signal's context.
const fn slot(register: u8) -> usize {
    let mut slot = 0;
    while slot < NATIVE.signal_context.len() && NATIVE.signal_context[slot] != register {
        slot += 1;
    }
    slot
}

impl Frame {
    /// `word` reads a signal's context.
    #[inline(always)]
    pub fn in_context(word: impl Fn(usize) -> Option<usize>, role: AddressRole) -> Option<Frame> {
        const THUMB_STATE: usize = 5;
        // It is the last word. A processor that is not supported has none.
        let status = CONTEXT_LEN.saturating_sub(1);
        let thumb = if NATIVE.thumb_bit == 0 { 0 } else { word(status)? >> THUMB_STATE & 1 };
        Some(Frame {
            pc: word(const { slot(NATIVE.pc) })? | thumb,
            sp: word(const { slot(NATIVE.sp) })?,
            fp: word(const { slot(NATIVE.fp) })?,
            second_fp: NATIVE.second_fp.map_or(Some(0), |register| word(slot(register)))?,
            link: if role == ProgramCounter { word(const { slot(NATIVE.link) })? } else { 0 },
            role,
            sp_is_exact: true,
        })
    }

    /// The caller, if the return address is saved at `at`.
    #[inline(always)]
    fn caller(
        &self,
        step: Step,
        at: usize,
        word: impl Fn(usize) -> Option<usize>,
    ) -> Option<Frame> {
        let saved = |slot: i8, same: usize| match slot {
            SAME => Some(same),
            LOST => Some(0),
            _ => word(at.wrapping_add_signed(isize::from(slot) * WORD as isize)),
        };
        Some(Frame {
            fp: saved(step.fp_slot(), self.fp)?,
            second_fp: NATIVE
                .second_fp
                .map_or(Some(0), |_| saved(step.second_fp_slot(), self.second_fp))?,
            ..self.returned(word(at)?, at.wrapping_add(step.bytes_above()))
        })
    }

    #[inline(always)]
    pub fn returned(&self, pc: usize, sp: usize) -> Frame {
        Frame { pc, sp, link: 0, role: ReturnAddress, sp_is_exact: true, ..*self }
    }

    /// Keeps a frame pointer that points back down from leading in a circle.
    #[inline(always)]
    fn is_above(&self, callee: &Frame) -> bool {
        callee.sp.wrapping_sub(self.sp) >= OTHER_STACK_DISTANCE
    }

    /// The caller of a frame that is left as nearly all are, or else `None`.
    #[inline(always)]
    pub fn usual_caller(&self, step: Step, word: impl Fn(usize) -> Option<usize>) -> Option<Frame> {
        let from = |base: usize| base.wrapping_add_signed(step.offset());
        let base = match step.kind() {
            kind::FROM_SP if self.sp_is_exact => return self.caller(step, from(self.sp), word),
            kind::FROM_FP => self.fp,
            kind::FROM_SECOND_FP if NATIVE.second_fp.is_some() => self.second_fp,
            _ => return None,
        };
        self.caller(step, from(base), word).filter(|caller| caller.is_above(self))
    }

    /// The caller of any frame that has a step.
    #[inline(always)]
    pub fn any_caller(&self, step: Step, stack: &impl Stack) -> Option<Frame> {
        let from = |base: usize| base.wrapping_add_signed(step.offset());
        let caller = match step.kind() {
            kind::IN_LINK => return Some(self.returned(self.link, from(self.sp))),
            // A function that saves a frame record points the frame pointer at it.
            kind::FROM_SP if !self.sp_is_exact && step.fp_slot() == -1 => {
                self.caller(step, self.fp.wrapping_add(WORD), |at| stack.word(at))?
            }
            kind::REALIGNED => {
                let sp = stack.word(from(self.fp))?;
                Frame {
                    fp: stack.word(self.fp)?,
                    ..self.returned(stack.word(sp.wrapping_sub(WORD))?, sp)
                }
            }
            kind::RECORD | kind::GENERATED
                if self.fp.wrapping_sub(self.sp) < OTHER_STACK_DISTANCE =>
            {
                let pc = stack.word(self.fp.wrapping_add(WORD))?;
                let caller = self.returned(pc, self.fp.wrapping_add(2 * WORD));
                Frame { fp: stack.word(self.fp)?, sp_is_exact: NATIVE.record_ends_frame, ..caller }
            }
            kind::SIGNAL => {
                let word = |slot: usize| stack.word(from(self.sp).wrapping_add(slot * WORD));
                return Frame::in_context(word, ProgramCounter).inspect(|it| stack.enter(it.sp));
            }
            _ => return self.usual_caller(step, |at| stack.word(at)),
        };
        caller.is_above(self).then_some(caller)
    }
}
