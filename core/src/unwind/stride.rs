//! The quick way through ordinary frames that were met before.
//!
//! Nearly every caller is found by adding to the stack or the frame pointer, and reading a return
//! address there. A stride follows only those two registers, through a small table of return
//! addresses. It fetches the other saved registers once, where it ends, so that the walk goes on
//! exactly as if it had taken each step itself.

use super::known::Step;
use super::rule::{Cfa, Rule, SavedAt};
use super::walk::{LocatedFrame, StackWalk};
use super::{FRAME_LIMIT, VisitFrame};
use crate::arch::ArchInfo;
use crate::collections::Vec;
use crate::module::{Frame, ModuleId};
use crate::{AddressRole, Heap, Result, RuntimeAddress};

const MOST_SLOTS: usize = 16 << 10;
/// Where return addresses are signed, the bits above these hold no address of ordinary code.
const UNSIGNED_BITS: u64 = (1 << 48) - 1;

/// What is known of one return address in one address space.
#[derive(Clone, Copy, Debug)]
struct Return {
    /// With its Thumb bit.
    address: u64,
    space: u64,
    offset: u64,
    module: ModuleId,
    rule: u32,
    /// One bit for each saved register.
    saved: u32,
    frame_size: i32,
    is_from_fp: bool,
    /// How far below the canonical frame address these are saved. 0 if the frame pointer is not.
    link: u16,
    fp: u16,
    lowest: u16,
}

impl Return {
    /// `None` unless the frame is left by an exact rule that only reads saved registers.
    fn new(space: u64, position: &LocatedFrame, (id, rule): (u32, &Rule)) -> Option<Return> {
        let arch = position.registers.arch;
        let Cfa::Register(base, frame_size) = rule.cfa else { return None };
        let is_exact = !(rule.is_signal || rule.is_guess || rule.is_debug_frame);
        let depth = |register| match rule.place(register)? {
            SavedAt::AtCfa(offset) if register != arch.sp => {
                u16::try_from(-i64::from(offset)).ok().filter(|&it| it >= arch.word_size.into())
            }
            _ => None,
        };
        let (mut saved, mut lowest) = (0, 0);
        for register in rule.changed_registers() {
            saved |= 1u32.checked_shl(register.into())?;
            lowest = depth(register)?.max(lowest);
        }
        (is_exact && rule.link == arch.link && [arch.sp, arch.fp].contains(&base)).then_some(
            Return {
                address: position.registers.get(arch.pc)?,
                space,
                offset: position.frame.offset,
                module: position.frame.module,
                rule: id,
                saved,
                frame_size,
                is_from_fp: base == arch.fp,
                link: depth(arch.link)?,
                fp: depth(arch.fp).unwrap_or(0),
                lowest,
            },
        )
    }

    #[inline]
    fn frame(&self) -> Frame {
        Frame { module: self.module, offset: self.offset, role: AddressRole::ReturnAddress }
    }
}

/// The return addresses that were met lately. They lie in the order in which they came, so that those
/// of one stack share few pages of memory.
#[derive(Debug)]
pub(super) struct Returns {
    /// By a hash, the index of the latest that had it.
    slots: Vec<u16>,
    known: Vec<Return>,
}

impl Returns {
    pub fn new(heap: &Heap) -> Self {
        Returns { slots: Vec::new(heap), known: Vec::new(heap) }
    }

    #[inline(always)]
    fn slot(&self, space: u64, address: u64) -> usize {
        let hash = (address ^ space << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        hash as usize & self.slots.len().wrapping_sub(1)
    }

    #[inline(always)]
    fn get(&self, space: u64, address: u64) -> Option<&Return> {
        let known = self.known.get(usize::from(*self.slots.get(self.slot(space, address))?));
        known.filter(|it| it.address == address && it.space == space)
    }

    /// Without room, only time is lost.
    fn add(&mut self, new: Return) {
        if self.slots.is_empty() {
            let room = self.slots.heap().cache_size() / 32 / size_of::<Return>();
            _ = self.slots.resize(room.checked_ilog2().map_or(0, |it| MOST_SLOTS.min(1 << it)), 0);
        }
        if self.known.len() >= self.slots.len() / 2 {
            self.known.clear();
        }
        let (slot, index) = (self.slot(new.space, new.address), self.known.len() as u16);
        if let Some(slot) = self.slots.get_mut(slot)
            && self.known.push(new).is_ok()
        {
            *slot = index;
        }
    }
}

/// Tells the address spaces apart in which one address may have two meanings.
pub(super) fn space_of(version: u64, arch: &ArchInfo) -> u64 {
    version << 8 | arch.id as u64
}

impl StackWalk<'_> {
    /// Visits the callers of `position` as long as they are known and ordinary, and makes it the last.
    #[inline(never)]
    pub fn stride(
        &mut self,
        position: &mut LocatedFrame,
        visit: &mut VisitFrame<'_>,
    ) -> Result<()> {
        let (registers, arch) = (&position.registers, position.registers.arch);
        let is_sure = !self.has_guessed && registers.sp_is_exact;
        let is_return = position.frame.role == AddressRole::ReturnAddress;
        let (Some(space), Ok(rule), Some(address), true) =
            (self.space, position.rule, registers.get(arch.pc), is_sure && is_return)
        else {
            return Ok(());
        };
        let (returns, rules) = (&mut self.cache.returns, &self.cache.rules);
        if returns.get(space, address).is_none() {
            let new = Return::new(space, position, (rule, &rules[rule as usize]));
            new.into_iter().for_each(|new| returns.add(new));
        }
        let Some(first) = returns.get(space, address) else { return Ok(()) };
        let unsigned = if arch.address_bits.is_empty() { u64::MAX } else { UNSIGNED_BITS };
        let (mut sp, mut fp) = (registers.sp(), registers.get(arch.fp));
        let (mut last, mut saved, start) = (first, 0, self.trail.len());
        while self.trail.len() < FRAME_LIMIT
            && let Some(base) = if last.is_from_fp { fp } else { Some(sp) }
            && let cfa = arch.wrap(base.wrapping_add_signed(last.frame_size.into()))
            && cfa > sp
            && let Some(frame) = self.stack.below(cfa, last.lowest)
            && let Some(caller) =
                returns.get(space, self.stack.word_in(frame, last.link) & unsigned)
        {
            if last.fp != 0 {
                fp = Some(self.stack.word_in(frame, last.fp));
            }
            (sp, saved, last) = (cfa, saved | last.saved, caller);
            let pc = RuntimeAddress(caller.address & !arch.thumb_bit);
            self.trail.push(Step { sp, pc, frame: caller.frame() })?;
            visit(pc, AddressRole::ReturnAddress)?;
        }

        // Each register has the value that the outermost frame which saved it has saved. Nothing was
        // added to `returns` meanwhile, so it still knows every step.
        let (steps, registers) = (&self.trail[start..], &mut position.registers);
        if steps.is_empty() {
            return Ok(());
        }
        let known =
            |step: &Step| returns.get(space, step.pc.0 | step.frame.offset & arch.thumb_bit);
        let callees = steps.iter().rev().skip(1).map_while(known).chain([first]);
        for (callee, step) in callees.zip(steps.iter().rev()) {
            let mut wanted = saved & callee.saved;
            saved ^= wanted;
            while wanted != 0 {
                let register = wanted.trailing_zeros() as u8;
                wanted &= wanted - 1;
                if let Some(SavedAt::AtCfa(offset)) = rules[callee.rule as usize].place(register) {
                    let place = step.sp.wrapping_add_signed(offset.into());
                    registers.set(register, self.stack.word(place).ok());
                }
            }
            if saved == 0 {
                break;
            }
        }
        registers.set(arch.sp, Some(sp));
        registers.set(arch.link, None);
        registers.set(arch.pc, Some(last.address));
        (position.frame, position.rule) = (last.frame(), Ok(last.rule));
        Ok(())
    }
}
