//! The user stack of a sample, from its registers, its copy and the kernel's callchain.

use core::cell::RefCell;

use super::callchain::OuterChain;
use super::stride::space_of;
use super::{End, Registers, Unwinder, VisitFrame};
use crate::collections::Vec;
use crate::format::{Attr, Sample, Words};
use crate::machine::{Machine, ThreadId};
use crate::symbols::Locator;
use crate::{AddressRole, Arch, Result, RuntimeAddress};

const KNOWN_THREADS: usize = 16;
/// The bytes that may be searched for calls, at about a gigabyte a second. A file's stacks
/// are seldom continued in large programs, since only earlier samples can serve.
const FILE_SEARCH_LIMIT: u64 = 32 << 20;
const LIVE_SEARCH_LIMIT: u64 = 512 << 20;
/// The kernel takes a sample's other fields, which are less than this, off the largest copy.
const OTHER_FIELDS: usize = 4096;
/// One deep stack in so many is read again, lest a read at a bad moment stand for good.
const READ_AGAIN: u64 = 61;
/// How much of a live stack is read at once. It divides a page.
const WINDOW: usize = 512;

/// What a sample holds of its thread's user state.
#[derive(Clone, Copy)]
pub struct UserState<'a> {
    /// The kernel's architecture, which a pipe may tell only at its end.
    pub arch: Arch,
    /// The sample's event.
    pub attr: &'a Attr,
    /// The sample.
    pub sample: &'a Sample<'a>,
    /// Its thread.
    pub thread: ThreadId,
    /// The user part of the kernel's callchain. May be empty.
    pub callchain: Words<'a>,
}

impl UserState<'_> {
    fn registers(&self, arch: Arch) -> Option<Registers> {
        let (dump, mask) = (self.sample.user_registers?, self.attr.sample_regs_user);
        let mut registers = Registers::from_any(arch, dump.abi, mask, &mut dump.values.iter())?;
        if registers.get(registers.arch.pc).is_none() {
            registers.set(registers.arch.pc, Some(self.callchain.get(0)?));
        }
        Some(registers)
    }
}

impl Unwinder {
    /// Shows `visit` a sample's user frames, innermost first. Returns false, with nothing shown, if
    /// the callchain is all that is known.
    pub fn unwind_sample(
        &mut self,
        locator: &mut dyn Locator,
        machine: &Machine,
        state: &UserState<'_>,
        visit: &mut VisitFrame<'_>,
    ) -> Result<bool> {
        let registers = match state.arch {
            Arch::Unknown => self.registers_by_binaries(locator, machine, state)?,
            arch => state.registers(arch),
        };
        let Some(registers) = registers else { return Ok(false) };
        if registers.is_frame() && !state.sample.user_stack.bytes.is_empty() {
            return self.unwind_copy(locator, machine, state, &registers, visit).map(|()| true);
        }
        let chain = state.callchain;
        if chain.is_empty() || registers.arch.link_mask == 0 {
            return Ok(false);
        }
        let locate = &mut |address| machine.file_offset(state.thread, address);
        let mut walk = self.walk(locator, machine.modules(), locate, &registers, &[]);
        let Some(caller) = walk.leaf_caller(&registers, chain.get(1))? else { return Ok(false) };
        visit(registers.pc(), AddressRole::ProgramCounter)?;
        visit(caller.registers.pc(), AddressRole::ReturnAddress)?;
        for address in chain.skip(1).iter() {
            visit(RuntimeAddress(address), AddressRole::ReturnAddress)?;
        }
        Ok(true)
    }

    /// Each architecture reads the mask in its own way. The right one finds the program counter in
    /// one of its own binaries, or failing those at the sampled address, or at least in code.
    fn registers_by_binaries(
        &mut self,
        locator: &mut dyn Locator,
        machine: &Machine,
        state: &UserState<'_>,
    ) -> Result<Option<Registers>> {
        let (mut best, mut most) = (None, 0);
        for arch in [Arch::Mips, Arch::MipsEl, Arch::RiscV64, Arch::X86_64, Arch::Arm64] {
            let Some(registers) = state.registers(arch) else { continue };
            let locate = &mut |address| machine.file_offset(state.thread, address);
            let mut walk = self.walk(locator, machine.modules(), locate, &registers, &[]);
            let position = walk.position(registers, AddressRole::ProgramCounter)?;
            let has_binary = position.as_ref().is_some_and(|it| it.rule != Err(End::NoBinary));
            let is_sampled = state.sample.ip == Some(registers.pc().0);
            let fit =
                4 * u8::from(has_binary) + 2 * u8::from(is_sampled) + u8::from(position.is_some());
            // arm64 comes last, since a link register alone can only be its own.
            if fit >= most.max(1) {
                (best, most) = (Some(registers), fit);
            }
        }
        Ok(best)
    }

    fn unwind_copy(
        &mut self,
        locator: &mut dyn Locator,
        machine: &Machine,
        state: &UserState<'_>,
        registers: &Registers,
        visit: &mut VisitFrame<'_>,
    ) -> Result<()> {
        let (thread, copy) = (state.thread, state.sample.user_stack.bytes);
        let place = thread.index() % KNOWN_THREADS;
        while self.known.len() <= place {
            self.known.push((None, Vec::new(&self.heap)))?;
        }
        let mut known = self.known[place].1.take();
        if self.known[place].0.replace(thread) != Some(thread) {
            known.clear();
        }
        let window = RefCell::new((None, [0; WINDOW]));
        let read_live = |address: u64| {
            let (start, bytes) = &mut *window.borrow_mut();
            let at = address as usize % WINDOW;
            let wanted = address - at as u64;
            if *start != Some(wanted) {
                *start = machine.read_memory?(machine[thread].tid, wanted, bytes).then_some(wanted);
            }
            let word = bytes.get(at..at + usize::from(registers.arch.word_size))?;
            start.map(|_| registers.arch.endian.load(word))
        };
        let is_live = machine.read_memory.is_some();
        let limit = if is_live { LIVE_SEARCH_LIMIT } else { FILE_SEARCH_LIMIT };
        let is_old = self.tally.total().is_multiple_of(READ_AGAIN);
        let mut budget = limit.saturating_sub(self.searched);

        let locate = &mut |address| machine.file_offset(thread, address);
        let mut walk = self.walk(locator, machine.modules(), locate, registers, copy);
        // Above the outermost frame lie the program's arguments, or another stack.
        walk.stack.touch(known.last().map_or(u64::MAX, |outermost| outermost.sp));
        walk.space = Some(space_of(machine.code_version(thread), registers.arch));
        walk.live = is_live.then_some(&read_live);
        walk.outer_chain = OuterChain::find(registers, &walk.stack, state.callchain);
        let (mut end, last) = walk.run(registers, visit)?;
        let len = walk.trail.len();
        let mut is_continued = false;
        if let (End::ShortCopy, Some(last)) = (end, &last) {
            is_continued =
                walk.continue_from(&mut known, is_old, &mut last.clone(), &mut budget)?;
        }
        if is_continued || end == End::Whole {
            end = End::Whole;
            walk.trail[len..].iter().try_for_each(|step| visit(step.pc, step.frame.role))?;
            if !walk.has_guessed {
                core::mem::swap(&mut known, walk.trail);
            }
        } else if let Some(last) = &last {
            end = walk.follow_outer_chain(last, end, visit)?;
        }
        self.known[place].1 = known;
        self.searched = limit - budget;
        self.tally.add(end);
        self.tally.continued += u64::from(is_continued);
        // A copy also ends at a page that was never touched.
        let asked = state.attr.sample_stack_user as usize;
        let could_copy_more = copy.len() >= asked && asked + OTHER_FIELDS < 1 << 16;
        self.tally.could_copy_more += u64::from(end == End::ShortCopy && could_copy_more);
        Ok(())
    }
}
