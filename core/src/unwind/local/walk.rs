//! The walk up the calling thread's stack.

use core::mem::MaybeUninit;

use super::super::Registers;
use super::super::rule::Rule;
use super::super::stack::StackMemory;
use super::rules::{self, Found};
use super::step::{LOST, SAME, Step, WORD, kind};
use super::{CONTEXT_LEN, Context, Image, Process, SharedCache, Stack};
use crate::AddressRole::{self, ProgramCounter, ReturnAddress};
use crate::arch::NATIVE;

/// A caller's frame is above its callee's, or else on another stack, which is further off than this.
const OTHER_STACK_DISTANCE: usize = 1 << 20;
/// In the cache, this tells an interrupted address from the same one as a return address.
const INTERRUPTED: u64 = 1 << 63;

/// Where a walk begins.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    /// The registers there.
    pub context: &'a Context,
    /// Whether a signal stopped the code there, or it made a call.
    pub role: AddressRole,
}

/// The registers that a [`Step`] can use. One that is not known is 0.
#[derive(Clone, Copy)]
struct Frame {
    pc: usize,
    sp: usize,
    fp: usize,
    second_fp: usize,
    link: usize,
    role: AddressRole,
    /// A frame record on arm64 says only that the stack pointer is no lower than this.
    sp_is_exact: bool,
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
    fn in_context(word: impl Fn(usize) -> Option<usize>, role: AddressRole) -> Option<Frame> {
        const THUMB_STATE: usize = 5;
        let thumb =
            if NATIVE.thumb_bit == 0 { 0 } else { word(CONTEXT_LEN - 1)? >> THUMB_STATE & 1 };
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
    fn caller(&self, step: Step, at: usize, stack: &impl Stack) -> Option<Frame> {
        let saved = |slot: i8, same: usize| match slot {
            SAME => Some(same),
            LOST => Some(0),
            _ => stack.word(at.wrapping_add_signed(isize::from(slot) * WORD as isize)),
        };
        Some(Frame {
            fp: saved(step.fp_slot(), self.fp)?,
            second_fp: NATIVE
                .second_fp
                .map_or(Some(0), |_| saved(step.second_fp_slot(), self.second_fp))?,
            ..self.returned(stack.word(at)?, at.wrapping_add(step.bytes_above()))
        })
    }

    #[inline(always)]
    fn returned(&self, pc: usize, sp: usize) -> Frame {
        Frame { pc, sp, link: 0, role: ReturnAddress, sp_is_exact: true, ..*self }
    }

    /// Keeps a frame pointer that points back down from leading in a circle.
    #[inline(always)]
    fn is_above(&self, callee: &Frame) -> bool {
        callee.sp.wrapping_sub(self.sp) >= OTHER_STACK_DISTANCE
    }

    /// The ways to the caller that few frames take.
    #[inline(never)]
    fn rare_caller(self, step: Step, stack: &impl Stack) -> Option<Frame> {
        let from = |base: usize| base.wrapping_add_signed(step.offset());
        let caller = match step.kind() {
            // A function that saves a frame record points the frame pointer at it.
            kind::FROM_SP if step.fp_slot() == -1 => {
                self.caller(step, self.fp.wrapping_add(WORD), stack)?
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
            _ => return None,
        };
        caller.is_above(&self).then_some(caller)
    }
}

/// Finds the step for each address.
struct Steps<'a, P> {
    process: &'a P,
    cache: &'a SharedCache,
    /// The code of the last image that may be unloaded, and its identity. It stays loaded while it is
    /// on this stack.
    start: usize,
    len: usize,
    identity: u64,
}

impl<P: Process> Steps<'_, P> {
    #[inline(always)]
    fn get(&mut self, pc: usize, role: AddressRole) -> Step {
        let identity = if pc.wrapping_sub(self.start) < self.len { self.identity } else { 0 };
        self.cache.get(pc, tag(identity, role)).map_or_else(|| self.find(pc, role), Step)
    }

    #[inline(never)]
    fn find(&mut self, pc: usize, role: AddressRole) -> Step {
        let image = self.process.image(inside(pc, role));
        let identity = image.as_ref().and_then(Image::identity);
        if let Some((image, identity @ 1..)) = image.as_ref().zip(identity) {
            (self.start, self.len, self.identity) =
                (image.code().start, image.code().len(), identity);
            if let Some(step) = self.cache.get(pc, tag(identity, role)) {
                return Step(step);
            }
        }
        let Some(step) = self.make(image.as_ref(), pc, role) else { return Step::of(kind::LAST) };
        identity.inspect(|&identity| self.cache.set(pc, tag(identity, role), step.0));
        step
    }

    /// `None` if another try may give more.
    #[inline(never)]
    fn make(&self, image: Option<&P::Image<'_>>, pc: usize, role: AddressRole) -> Option<Step> {
        let rule = &mut Rule::outermost(NATIVE);
        Some(match self.rule(image, pc, role, rule) {
            Found::Rule(expressions) => Step::new(rule, expressions),
            Found::Record if image.is_none() => Step::of(kind::GENERATED),
            Found::Record => Step::of(kind::RECORD),
            Found::Nothing if image.is_some() => Step::of(kind::LAST),
            Found::Nothing | Found::NoCaller => Step::of(kind::NO_FRAME),
            Found::Busy => return None,
        })
    }

    fn rule<'a>(
        &self,
        image: Option<&'a P::Image<'_>>,
        pc: usize,
        role: AddressRole,
        rule: &mut Rule,
    ) -> Found<'a> {
        match image {
            Some(image) => rules::in_image(self.process, image, pc as u64, role, rule),
            None => rules::elsewhere(self.process, pc as u64, role, rule),
        }
    }
}

#[inline(always)]
fn tag(identity: u64, role: AddressRole) -> u64 {
    identity ^ if role == ProgramCounter { INTERRUPTED } else { 0 }
}

fn inside(pc: usize, role: AddressRole) -> usize {
    (pc & !(NATIVE.thumb_bit as usize)).wrapping_sub(role.call_adjustment() as usize)
}

/// A second, slow walk that recovers every register. It catches up only where a frame needs that.
struct Retrace {
    registers: Registers,
    role: AddressRole,
    /// The number of the frame that it is at.
    depth: usize,
}

impl Retrace {
    /// Goes on to the frame with the number `depth`.
    #[inline(never)]
    fn go_to(
        retrace: &mut Option<Retrace>,
        start: Start<'_>,
        depth: usize,
        steps: &Steps<'_, impl Process>,
        stack: &impl Stack,
    ) -> Option<Frame> {
        let it = Retrace::started(retrace, start)?;
        stack.enter(it.registers.sp() as usize);
        let rule = &mut Rule::outermost(NATIVE);
        while it.depth < depth {
            let pc = it.registers.get(NATIVE.pc)? as usize & steps.process.address_mask();
            let image = steps.process.image(inside(pc, it.role));
            match steps.rule(image.as_ref(), pc, it.role, rule) {
                Found::Rule(expressions) => it.apply(rule, expressions, stack)?,
                Found::Record => {
                    it.apply(rule, &[], stack)?;
                    it.registers.sp_is_exact = NATIVE.record_ends_frame;
                }
                _ => return None,
            }
        }
        let value = |register: u8| it.registers.get(register).unwrap_or(0) as usize;
        Some(Frame {
            pc: value(NATIVE.pc),
            sp: value(NATIVE.sp),
            fp: value(NATIVE.fp),
            second_fp: NATIVE.second_fp.map_or(0, value),
            link: value(NATIVE.link),
            role: it.role,
            sp_is_exact: true,
        })
    }

    #[inline(never)]
    fn started<'a>(retrace: &'a mut Option<Retrace>, start: Start<'_>) -> Option<&'a mut Retrace> {
        let first = Frame::in_context(|slot| start.context.get(slot).copied(), start.role)?;
        Some(retrace.get_or_insert_with(|| {
            let mut registers = Registers::from_context(NATIVE, start.context);
            registers.set(NATIVE.pc, Some(first.pc as u64));
            Retrace { registers, role: start.role, depth: 0 }
        }))
    }

    #[inline(never)]
    fn apply(&mut self, rule: &Rule, expressions: &[u8], stack: &impl Stack) -> Option<()> {
        let callee = self.registers;
        let mut memory = StackMemory::new(&callee, &[]);
        let word = |address: u64| Some(stack.word(address as usize)? as u64);
        memory.beyond = Some(&word);
        rule.apply(&callee, &memory, expressions, &mut self.registers).ok()?;
        let (sp, is_leaf) = (self.registers.sp(), self.role == ProgramCounter);
        self.depth += 1;
        self.role = if rule.is_signal { ProgramCounter } else { ReturnAddress };
        if rule.is_signal {
            stack.enter(sp as usize);
        }
        let is_above = callee.sp().wrapping_sub(sp) >= OTHER_STACK_DISTANCE as u64;
        (rule.is_signal || is_above || is_leaf && sp == callee.sp()).then_some(())
    }
}

/// Fills `addresses` from `start` outwards, and returns how many there are.
///
/// After the first, each is in code and follows a call, unless a signal's handler comes before it.
#[inline(always)]
pub fn backtrace(
    process: &impl Process,
    cache: &SharedCache,
    stack: &impl Stack,
    start: Start<'_>,
    addresses: &mut [MaybeUninit<u64>],
) -> usize {
    let first = Frame::in_context(|slot| start.context.get(slot).copied(), start.role);
    let Some(mut frame) = first else { return 0 };
    stack.enter(frame.sp);
    let steps = &mut Steps { process, cache, start: 0, len: 0, identity: 0 };
    let mut retrace = None;
    // The frames that stand even if no more follow.
    let mut believed = 1;
    for (depth, address) in addresses.iter_mut().enumerate() {
        frame.pc &= process.address_mask();
        address.write(frame.pc as u64 & !NATIVE.thumb_bit);
        let step = steps.get(frame.pc, frame.role);
        let from = |base: usize| base.wrapping_add_signed(step.offset());
        let above =
            |base: usize| frame.caller(step, from(base), stack).filter(|it| it.is_above(&frame));
        let caller = match step.kind() {
            kind::FROM_SP if NATIVE.record_ends_frame || frame.sp_is_exact => {
                frame.caller(step, from(frame.sp), stack)
            }
            kind::FROM_FP => above(frame.fp),
            other => {
                // Comparisons are quicker than the table of jumps that one `match` would become.
                match core::hint::black_box(other) {
                    kind::FROM_SECOND_FP => above(frame.second_fp),
                    kind::IN_LINK => Some(frame.returned(frame.link, from(frame.sp))),
                    kind::LAST => return depth + 1,
                    kind::NO_FRAME => return believed,
                    kind::WHOLE_RULE => {
                        Retrace::go_to(&mut retrace, start, depth + 1, steps, stack)
                    }
                    kind::GENERATED => {
                        let Some(caller) = frame.rare_caller(step, stack) else { return believed };
                        frame = caller;
                        continue;
                    }
                    _ => frame.rare_caller(step, stack),
                }
            }
        };
        believed = depth + 1;
        let Some(caller) = caller else { return believed };
        frame = caller;
    }
    addresses.len()
}
