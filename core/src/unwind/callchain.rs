//! Joins the unwinder to the kernel's callchain, which follows frame pointers through all memory.

use super::rule::Cfa;
use super::stack::StackMemory;
use super::walk::{LocatedFrame, StackWalk};
use super::{End, FRAME_LIMIT, Registers, VisitFrame};
use crate::format::Words;
use crate::{AddressRole, Result};

/// A frame pointer that is further than this above the stack pointer is in another stack.
const STACK_REACH: u64 = 1 << 20;

/// The part of a callchain that the kernel read outside the copy.
#[derive(Clone, Copy)]
pub(super) struct OuterChain<'a> {
    /// The frame record that holds the first of the addresses.
    record: u64,
    return_addresses: Words<'a>,
}

impl<'a> OuterChain<'a> {
    /// Retraces the kernel's steps, as far as they lie in the copy.
    pub fn find(registers: &Registers, stack: &StackMemory<'_>, chain: Words<'a>) -> Option<Self> {
        // 32-bit ARM has several kinds of record, and the kernel follows one that is obsolete.
        // On RISC-V it also reads the link register, so its steps cannot be counted.
        let [(fp, 0)] = *registers.arch.frame_records else { return None };
        let mut record = registers.get(fp)?;
        for index in 1..chain.len() {
            let link = record.wrapping_add(registers.arch.word_size.into());
            match stack.word(link).and(stack.word(record)) {
                Ok(next) => record = next,
                Err(_) => return Some(OuterChain { record, return_addresses: chain.skip(index) }),
            }
        }
        None
    }
}

impl<'a> StackWalk<'a> {
    /// The outer chain, if it starts at this frame's frame pointer.
    fn chain_from(&self, position: &LocatedFrame) -> Option<OuterChain<'a>> {
        let (chain, frame) = (self.outer_chain?, &position.registers);
        let mut record = frame.get(frame.arch.fp)?;
        // Go's tables do not restore the frame pointer, so it may still be that of a callee.
        for _ in 0..FRAME_LIMIT {
            match self.stack.word(record) {
                Ok(next) if record < frame.sp() => record = next,
                _ => break,
            }
        }
        (record == chain.record).then_some(chain)
    }

    /// Whether this frame made its call on another stack than it was called on. Its rule would
    /// find stale return addresses there.
    pub fn switches_stacks(&mut self, position: &LocatedFrame) -> Result<bool> {
        let is_elsewhere = |chain: &OuterChain<'_>| {
            chain.record.wrapping_sub(position.registers.sp()) > STACK_REACH
        };
        let chain = self.chain_from(position).filter(is_elsewhere);
        let address = chain.and_then(|chain| chain.return_addresses.get(0));
        let Some(address) = address.filter(|_| position.frame.role == AddressRole::ReturnAddress)
        else {
            return Ok(false);
        };
        let Some(caller) = self.caller_at(&position.registers, address)? else { return Ok(false) };
        Ok(self.was_called(&caller)? == Some(true))
    }

    /// Goes on from `last`, where the stack would otherwise have this `end`.
    pub fn follow_outer_chain(
        &mut self,
        last: &LocatedFrame,
        mut end: End,
        visit: &mut VisitFrame<'_>,
    ) -> Result<End> {
        let arch = last.registers.arch;
        let Some(chain) = self.chain_from(last) else { return Ok(end) };
        // The record of a function further out would skip those in between.
        let record_end = chain.record.wrapping_add(2 * u64::from(arch.word_size));
        let owns_record = last.rule.ok().is_none_or(|rule| {
            arch.callers_keep_records && last.frame.role == AddressRole::ReturnAddress
                || match self.cache.rules[rule as usize].cfa {
                    // Go keeps records, but its tables count from the stack pointer.
                    Cfa::Register(base, size) if base == arch.sp => {
                        arch.record_ends_frame
                            && last.registers.sp().wrapping_add_signed(size.into()) == record_end
                    }
                    Cfa::Register(base, _) => base == arch.fp,
                    Cfa::Expression(_) => false,
                }
        });
        if !owns_record && !self.switches_stacks(last)? {
            return Ok(end);
        }
        for address in
            chain.return_addresses.iter().take(FRAME_LIMIT.saturating_sub(self.trail.len()))
        {
            let Some(caller) = self.caller_at(&last.registers, address)? else { break };
            if caller.rule.is_ok_and(|rule| self.cache.rules[rule as usize].is_outermost()) {
                end = End::Whole;
            } else if !self.was_called(&caller)?.unwrap_or_else(|| self.may_be_code(&caller)) {
                break;
            }
            visit(caller.registers.pc(), AddressRole::ReturnAddress)?;
            if end == End::Whole {
                break;
            }
        }
        Ok(end)
    }

    /// A leaf keeps no frame record, so a callchain skips its caller. Finds that in the link
    /// register, unless that is stale or `next`, the callchain's first caller, is it already.
    pub fn leaf_caller(
        &mut self,
        registers: &Registers,
        next: Option<u64>,
    ) -> Result<Option<LocatedFrame>> {
        let Some(leaf) = self.position(*registers, AddressRole::ProgramCounter)? else {
            return Ok(None);
        };
        let link = registers.arch.link;
        let caller = match leaf.rule.map(|rule| &self.cache.rules[rule as usize]) {
            Ok(rule) if rule.is_signal || rule.link != link || rule.place(link).is_some() => None,
            Ok(_) => match self.caller_at(registers, registers.get(link).unwrap_or(0))? {
                Some(caller) if self.was_called(&caller)? != Some(false) => Some(caller),
                _ => None,
            },
            Err(_) => self.follow_link_register(&leaf)?,
        };
        let next = next.map(|next| self.caller_at(registers, next)).transpose()?.flatten();
        Ok(caller.filter(|caller| next.is_none_or(|next| next.frame != caller.frame)))
    }

    fn caller_at(&mut self, callee: &Registers, address: u64) -> Result<Option<LocatedFrame>> {
        let registers = callee.guessed(address, callee.sp(), callee.arch.fp, None);
        self.position(registers, AddressRole::ReturnAddress)
    }
}
