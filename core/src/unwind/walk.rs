//! The walk up one stack.

use super::binary::Files;
use super::cache::{RuleCache, RuleOrEnd};
use super::callchain::OuterChain;
use super::known::Step;
use super::rule::Cfa;
use super::stack::{ReadWord, StackMemory};
use super::{End, FRAME_LIMIT, Locate, Registers, VisitFrame, frame_pointer, idioms};
use crate::collections::Vec;
use crate::module::{Frame, ModuleId, ModuleKind};
use crate::{AddressRole, Result, RuntimeAddress};

/// What a handler interrupted is no further above it than this, unless it has a stack of its own.
const SIGNAL_FRAME_LIMIT: u64 = 32 << 10;

/// The unwinding of one sample. It joins the process's mappings, the cached rules and the stack
/// copy, and goes from the program counter outwards.
pub(super) struct StackWalk<'a> {
    pub cache: &'a mut RuleCache,
    pub files: Files<'a>,
    pub locate: &'a mut Locate<'a>,
    pub stack: StackMemory<'a>,
    /// After one guess, even an exact rule may start from a wrong stack pointer.
    pub has_guessed: bool,
    /// The frames so far.
    pub trail: &'a mut Vec<Step>,
    /// The thread's memory as it is now, if it is running here.
    pub live: Option<&'a ReadWord<'a>>,
    pub outer_chain: Option<OuterChain<'a>>,
    /// Stands for the mappings that `locate` finds, and never for others.
    pub space: Option<u64>,
}

/// A frame that has been found in a module.
#[derive(Clone)]
pub(super) struct LocatedFrame {
    pub registers: Registers,
    /// Its offset keeps the Thumb bit.
    pub frame: Frame,
    pub rule: RuleOrEnd,
}

/// Whether there is a next frame, or why there is none. Registers are too large to pass around, so
/// each step fills in a position that it is given.
type StepResult = core::result::Result<(), End>;

impl StackWalk<'_> {
    /// Visits the frames that the copy holds. Returns the last, unless there was none in a module.
    pub fn run(
        &mut self,
        registers: &Registers,
        visit: &mut VisitFrame<'_>,
    ) -> Result<(End, Option<LocatedFrame>)> {
        visit(registers.pc(), AddressRole::ProgramCounter)?;
        let [helpers, their_end] = registers.arch.kernel_helpers;
        let first = match (helpers..their_end).contains(&registers.pc().0) {
            true => self.caller_of_helper(registers, visit)?,
            false => self.position(*registers, AddressRole::ProgramCounter)?,
        };
        let Some(mut first) = first else { return Ok((End::NoBinary, None)) };
        if let Some((_, stale)) = registers.arch.stale_registers
            && first.rule.is_ok_and(|rule| self.cache.rules[rule as usize].has_stale_registers)
        {
            first.registers.forget(stale);
        }
        self.trail.push(Step {
            sp: registers.sp(),
            pc: first.registers.pc(),
            frame: first.frame,
        })?;
        Ok((self.climb(&mut first, visit)?, Some(first)))
    }

    /// Visits the frame that the link register leads to.
    #[cold]
    fn caller_of_helper(
        &mut self,
        registers: &Registers,
        visit: &mut VisitFrame<'_>,
    ) -> Result<Option<LocatedFrame>> {
        let (arch, mut caller) = (registers.arch, *registers);
        caller.set(arch.pc, registers.get(arch.link));
        caller.set(arch.link, None);
        let caller = self.position(caller, AddressRole::ReturnAddress)?;
        if let Some(caller) = &caller {
            visit(caller.registers.pc(), AddressRole::ReturnAddress)?;
        }
        Ok(caller)
    }

    /// Visits the callers of `last`, which becomes the last of them.
    pub fn climb(&mut self, last: &mut LocatedFrame, visit: &mut VisitFrame<'_>) -> Result<End> {
        let (mut spare, mut is_swapped) = (last.clone(), false);
        let (mut position, mut caller) = (&mut *last, &mut spare);
        let (mut in_chain, mut has_left_stack) = (false, false);
        let end = loop {
            self.stride(position, visit)?;
            if self.trail.len() >= FRAME_LIMIT {
                break End::TooDeep;
            }
            let mut step = match position.rule {
                Ok(rule)
                    if self.cache.rules[rule as usize].is_debug_frame
                        && self.switches_stacks(position)? =>
                {
                    Err(End::OtherStack)
                }
                Ok(rule) => self.follow_rule(position, rule, caller)?,
                Err(reason) => Err(reason),
            };
            if step == Err(End::BadStack) && self.lacks_frame_pointer(position) {
                step = match self.cache.rule_from_sp(&mut self.files, position.frame)? {
                    Ok(rule) => self.follow_rule(position, rule, caller)?,
                    Err(reason) => Err(reason),
                };
            }
            let was_in_chain = core::mem::replace(&mut in_chain, step.is_err());
            if let Err(reason @ (End::NoRule | End::NoBinary)) = step {
                self.has_guessed = true;
                let guessed = self.follow_frame_pointer(position, reason, was_in_chain)?;
                step = guessed.map(|guessed| *caller = guessed);
            }
            match step {
                Err(End::ShortCopy | End::BadStack) if has_left_stack => break End::OtherStack,
                Err(end) => break end,
                Ok(()) => {}
            }
            if caller.frame.role == AddressRole::ProgramCounter {
                let size = caller.registers.sp().wrapping_sub(position.registers.sp());
                has_left_stack |= size > SIGNAL_FRAME_LIMIT;
            }
            if caller.rule == Err(End::NoBinary) && caller.frame.module != position.frame.module {
                self.assume_trampoline(caller)?;
            }
            core::mem::swap(&mut position, &mut caller);
            is_swapped = !is_swapped;
            // A handler returns to the first instruction of a trampoline, which made no call.
            let role = match self.is_signal(position) {
                true => AddressRole::ProgramCounter,
                false => position.frame.role,
            };
            let (sp, pc) = (position.registers.sp(), position.registers.pc());
            self.trail.push(Step { sp, pc, frame: Frame { role, ..position.frame } })?;
            visit(pc, role)?;
        };
        if is_swapped {
            *last = spare;
        }
        Ok(end)
    }

    fn assume_trampoline(&mut self, position: &mut LocatedFrame) -> Result<()> {
        if let ModuleKind::Vdso { .. } = self.files.modules[position.frame.module].kind
            && position.frame.role == AddressRole::ReturnAddress
            && let Some(rule) = idioms::vdso_trampoline_rule(&position.registers, &self.stack)
        {
            position.rule = Ok(self.cache.rules.intern(rule)?);
        }
        Ok(())
    }

    /// Whether the rule counts from a register whose value is not known, and the code may tell another.
    fn lacks_frame_pointer(&self, position: &LocatedFrame) -> bool {
        let frame = &position.registers;
        let cfa = position.rule.map(|rule| self.cache.rules[rule as usize].cfa);
        frame.arch.has_prologue_scan()
            && matches!(cfa, Ok(Cfa::Register(base, _)) if frame.get(base).is_none())
    }

    fn is_signal(&self, position: &LocatedFrame) -> bool {
        position.rule.is_ok_and(|rule| self.cache.rules[rule as usize].is_signal)
    }

    /// Finds the module and the rule for the program counter of `registers`, if it is mapped.
    #[inline(always)]
    fn enter(
        &mut self,
        registers: &mut Registers,
        role: AddressRole,
    ) -> Result<Option<(Frame, RuleOrEnd)>> {
        let Some((module, offset)) = self.locate_pc(registers, role) else { return Ok(None) };
        let thumb = registers.get(registers.arch.pc).unwrap_or(0) ^ registers.pc().0;
        let frame = Frame { module, offset: offset | thumb, role };
        Ok(Some((frame, self.cache.rule(&mut self.files, frame)?)))
    }

    pub fn position(
        &mut self,
        mut registers: Registers,
        role: AddressRole,
    ) -> Result<Option<LocatedFrame>> {
        let entered = self.enter(&mut registers, role)?;
        Ok(entered.map(|(frame, rule)| LocatedFrame { registers, frame, rule }))
    }

    /// Also takes the signature off the program counter.
    #[inline]
    fn locate_pc(
        &mut self,
        registers: &mut Registers,
        role: AddressRole,
    ) -> Option<(ModuleId, u64)> {
        let pc = registers.pc().0;
        let modules = self.files.modules;
        let mut locate = |pc: u64| {
            let (module, offset) =
                (self.locate)(RuntimeAddress(pc.checked_sub(role.call_adjustment())?))?;
            let is_mapped = !matches!(modules[module].kind, ModuleKind::Unmapped(_));
            is_mapped.then_some((module, offset.0.wrapping_add(role.call_adjustment())))
        };
        let arch = registers.arch;
        if arch.address_bits.is_empty() {
            return locate(pc);
        }
        // A recording does not say how large the address space is, but the stack lies within it.
        let sp = registers.sp();
        arch.address_bits.iter().take_while(|&&bits| bits >= 48 || sp >> bits == 0).find_map(
            |bits| {
                let plain = pc & ((1 << bits) - 1);
                locate(plain).inspect(|_| registers.set(arch.pc, Some(plain)))
            },
        )
    }

    #[inline]
    fn follow_rule(
        &mut self,
        position: &LocatedFrame,
        rule: u32,
        caller: &mut LocatedFrame,
    ) -> Result<StepResult> {
        let rule = &self.cache.rules[rule as usize];
        let frame = &position.registers;
        let registers = &mut caller.registers;
        if let Err(end) = rule.apply(frame, &self.stack, &self.cache.expressions, registers) {
            return Ok(Err(end));
        }
        // A signal's handler may have had a stack of its own, so its caller is not checked.
        let is_call = !rule.is_signal;
        self.has_guessed |= is_call && rule.is_guess;
        let is_guess = is_call && self.has_guessed;
        let wrong = Ok(Err(if is_guess { End::NoRule } else { End::BadStack }));
        // Only a function that has made no call can do without a frame.
        if is_call
            && registers.sp() < frame.sp().saturating_add(position.frame.role.call_adjustment())
        {
            return wrong;
        }
        if is_call && registers.pc().0 == 0 && !is_guess {
            return Ok(Err(End::Whole));
        }
        let role = if is_call { AddressRole::ReturnAddress } else { AddressRole::ProgramCounter };
        let entered = self.enter(registers, role)?;
        // musl's start-up code only jumps on RISC-V and arm64, so its link register is no caller.
        if is_guess && idioms::is_at_arguments(registers, &self.stack) {
            let rule = entered.and_then(|(_, rule)| rule.ok());
            if !rule.is_some_and(|rule| self.cache.rules[rule as usize].is_outermost()) {
                return Ok(Err(End::Whole));
            }
        }
        let Some(entered) = entered else { return wrong };
        (caller.frame, caller.rule) = entered;
        if is_guess && !self.was_called(caller)?.unwrap_or_else(|| self.may_be_code(caller)) {
            return wrong;
        }
        Ok(Ok(()))
    }

    /// `in_chain` says that a frame record led here, so that the frame pointer is known to be one.
    #[inline(never)]
    fn follow_frame_pointer(
        &mut self,
        position: &LocatedFrame,
        mut end: End,
        in_chain: bool,
    ) -> Result<core::result::Result<LocatedFrame, End>> {
        let frame = &position.registers;
        // Frame pointers are rare on these machines. A sampled function whose code gave no rule
        // has most likely made no record, and another's would skip its caller.
        let is_sampled = position.frame.role == AddressRole::ProgramCounter;
        if is_sampled && end == End::NoRule && frame.arch.has_prologue_scan() {
            return Ok(Err(end));
        }
        let mut recorded = None;
        for &record in frame.arch.frame_records {
            match frame_pointer::guess(frame, &self.stack, record) {
                Ok((registers, is_chained)) => {
                    if let Some(caller) = self.position(registers, AddressRole::ReturnAddress)?
                        && self
                            .was_called(&caller)?
                            .unwrap_or_else(|| is_chained && self.may_be_code(&caller))
                    {
                        recorded = Some(caller);
                        break;
                    }
                }
                Err(End::ShortCopy) if in_chain => end = End::ShortCopy,
                Err(_) => {}
            }
        }
        let linked = self.follow_link_register(position)?;
        Ok(match (recorded, linked) {
            (Some(recorded), Some(linked)) if recorded.frame != linked.frame => Ok(linked),
            (recorded, linked) => recorded.or(linked).ok_or(end),
        })
    }

    /// A function that makes no call needs no frame record. After a call, the link register
    /// would point into the function itself, so one that points to another module is its caller.
    pub fn follow_link_register(
        &mut self,
        position: &LocatedFrame,
    ) -> Result<Option<LocatedFrame>> {
        let frame = &position.registers;
        let arch = frame.arch;
        let Some(link) = frame.get(arch.link).filter(|_| arch.callers_keep_records) else {
            return Ok(None);
        };
        let caller = frame.guessed(link, frame.sp(), arch.fp, frame.get(arch.fp));
        let Some(caller) = self.position(caller, AddressRole::ReturnAddress)? else {
            return Ok(None);
        };
        let is_elsewhere = caller.frame.module != position.frame.module;
        Ok((is_elsewhere && self.was_called(&caller)? == Some(true)).then_some(caller))
    }

    /// Whether a guessed address is one that a function could return to. `None` without its code.
    pub fn was_called(&mut self, caller: &LocatedFrame) -> Result<Option<bool>> {
        if self.is_signal(caller) {
            return Ok(Some(true));
        }
        self.cache.follows_call(&mut self.files, caller.frame.module, caller.frame.offset)
    }

    /// Stacks and the heap can be executable too.
    pub fn may_be_code(&self, position: &LocatedFrame) -> bool {
        let (modules, id) = (self.files.modules, position.frame.module);
        let near_stack = position.registers.pc().0.abs_diff(position.registers.sp()) < 1 << 20;
        let is_stack = near_stack
            && matches!(modules[id].kind, ModuleKind::Anonymous { .. } | ModuleKind::Generated(_));
        !is_stack && !modules.path(id).starts_with(b"[stack") && modules.path(id) != b"[heap]"
    }
}
