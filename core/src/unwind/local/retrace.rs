//! Walks a stack by whole rules, for the rare frame that a step cannot describe.

use super::super::Registers;
use super::super::rule::Rule;
use super::super::stack::StackMemory;
use super::frame::{Frame, OTHER_STACK_DISTANCE};
use super::rules::Found;
use super::steps::{Steps, inside};
use super::{Process, Stack, Start};
use crate::AddressRole::{self, ProgramCounter, ReturnAddress};
use crate::arch::NATIVE;

/// A second, slow walk that recovers every register. It catches up only where a frame needs that.
pub(super) struct Retrace {
    registers: Registers,
    role: AddressRole,
    /// The number of the frame that it is at.
    depth: usize,
}

impl Retrace {
    /// Goes on to the frame with the number `depth`.
    #[inline(never)]
    pub fn go_to(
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
