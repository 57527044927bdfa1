//! Makes a rule for code that has no tables, by following its instructions.
//!
//! Most 32-bit ARM code has none, the tables that there are hold only at calls, and neither musl nor
//! the arm64 vDSO has any. A scan tracks the few registers that matter, either from an address on to a
//! return or from a prologue to the address.

mod state;

use super::ehabi::ExceptionIndex;
use super::region::MachineCode;
use super::rule::{Cfa, Rule};
use crate::AddressRole;
use crate::arch::CallStyle;
use crate::arch::effect::{Effect, Instruction};
use state::ScanState;

const INSTRUCTION_LIMIT: usize = 4096;
/// How far back a prologue is looked for.
const PROLOGUE_REACH: u64 = 8192;

/// Where a scan is to end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    /// At a return, or at a call that the tables describe. No other call is passed.
    NearReturn,
    /// The same, but past calls, one of which may in truth never return.
    AnyReturn,
    Address(u64),
}

/// The working memory of a scan, which is too large for the stack of a signal handler.
#[derive(Debug)]
pub struct ScanSpace {
    /// The branches that are still to be followed. Those that pass a call come last.
    paths: heapless::Deque<(u64, ScanState), 48>,
    /// Where branches have led.
    targets: heapless::Vec<u32, 512>,
    window: CodeWindow,
}

impl ScanSpace {
    /// Unused memory.
    #[expect(clippy::new_without_default, reason = "it is large, and made in two places")]
    pub fn new() -> Self {
        let window = CodeWindow { start: None, bytes: [0; 256] };
        ScanSpace { paths: heapless::Deque::new(), targets: heapless::Vec::new(), window }
    }
}

/// The code to scan, and what else is known of it.
pub(super) struct Scan<'a> {
    pub code: MachineCode<'a>,
    pub tables: Option<ExceptionIndex<'a>>,
    /// Whether an address is in the PLT.
    pub is_stub: &'a dyn Fn(u64) -> bool,
}

impl Scan<'_> {
    /// The rule at `address`, which has the Thumb bit if it is a return address.
    pub fn rule(&self, space: &mut ScanSpace, address: u64, role: AddressRole) -> Option<Rule> {
        let arch = self.code.arch;
        let is_sampled = role == AddressRole::ProgramCounter;
        let is_thumb =
            arch.thumb_bit != 0 && (address & 3 != 0 || is_sampled && self.seems_thumb(address));
        let address = address & !arch.thumb_bit;
        let goals = [Goal::NearReturn, Goal::AnyReturn, Goal::Address(address), Goal::NearReturn];
        space.window.start = None;
        // The stack is aligned to eight bytes at a function's start and at its calls. The division
        // routines of libgcc call each other without that care, and so get the last try.
        for &goal in if is_sampled { &goals[..3] } else { &goals[1..] } {
            let start = match goal {
                Goal::Address(_) => self
                    .prologue_before(&mut space.window, address, is_thumb)
                    .map(|start| (start, AddressRole::ProgramCounter)),
                _ => Some((address, role)),
            };
            let Some((start, role)) = start else { continue };
            let rule = self.search(space, start, role, is_thumb, goal);
            match rule {
                Some(Rule { cfa: Cfa::Register(base, size), .. })
                    if base == arch.sp
                        && size % 8 != 0
                        && !is_sampled
                        && goal != Goal::NearReturn => {}
                Some(_) => return rule,
                None => {}
            }
        }
        None
    }

    #[inline(never)]
    fn search(
        &self,
        ScanSpace { paths, targets, window }: &mut ScanSpace,
        start: u64,
        role: AddressRole,
        is_thumb: bool,
        goal: Goal,
    ) -> Option<Rule> {
        let arch = self.code.arch;
        paths.clear();
        targets.clear();
        paths.push_back((start, ScanState::new(arch, role))).ok()?;
        let mut is_new =
            |to: u64| !targets.contains(&(to as u32)) && targets.push(to as u32).is_ok();
        let mut budget = 0..INSTRUCTION_LIMIT;
        while let Some((mut at, mut state)) = paths.pop_front() {
            let mut conditional = 0u8;
            let found = loop {
                budget.next()?;
                if goal == Goal::Address(at) {
                    break state.undone();
                }
                let Some(code) = window.instruction(self.code, at) else { break None };
                let (effect, len, has_condition) = (arch.decode)(code, is_thumb);
                let is_conditional = conditional > 0 || has_condition;
                conditional = conditional.saturating_sub(1);
                let target = |distance: i32| at.wrapping_add_signed(distance.into());
                let mut next = target(len);
                match effect {
                    Effect::Jump(to) | Effect::MayJump(to)
                        if is_conditional || effect != Effect::Jump(to) =>
                    {
                        if !paths.is_full() && is_new(target(to)) {
                            paths.push_front((target(to), state.clone())).ok()?;
                        }
                    }
                    // A conditional change to the stack is part of a return. It is taken where a
                    // return is the goal, and is otherwise passed by.
                    _ if is_conditional && matches!(goal, Goal::Address(_)) => {}
                    // A call did not return, and this is the next function.
                    _ if effect.pushes(arch.link) && state.has_lost_link() => break None,
                    Effect::Nothing => {}
                    Effect::Condition(count) => conditional = count,
                    Effect::Add { to, from, by } => state.add(to, from, by),
                    Effect::Overwrite(register) => state.overwrite(register),
                    Effect::Transfer { is_load, registers, at, step } => {
                        state.transfer(is_load, &registers, at, step);
                    }
                    Effect::Leave => {
                        state.add(arch.sp, arch.fp, 0);
                        state.pop(arch.fp);
                    }
                    Effect::Jump(to) if (self.is_stub)(target(to)) => state.return_to_link(),
                    Effect::Jump(to) if is_new(target(to)) => next = target(to),
                    Effect::Return => state.return_to_link(),
                    Effect::Call if matches!(goal, Goal::Address(_)) => state.pass_call(),
                    Effect::Call => {
                        if self.tables.is_some_and(|tables| state.follow_tables(tables, at)) {
                            break state.rule();
                        }
                        if goal == Goal::AnyReturn && !paths.is_full() {
                            state.pass_call();
                            paths.push_back((next, state)).ok()?;
                        }
                        break None;
                    }
                    Effect::Jump(_) | Effect::MayJump(_) | Effect::DeadEnd => break None,
                }
                if state.has_left() {
                    break if matches!(goal, Goal::Address(_)) { None } else { state.rule() };
                }
                at = next;
            };
            if found.is_some() {
                return found;
            }
        }
        None
    }

    /// The last push of the link register before `address`, or what makes room for arguments just
    /// before that.
    #[inline(never)]
    fn prologue_before(
        &self,
        window: &mut CodeWindow,
        address: u64,
        is_thumb: bool,
    ) -> Option<u64> {
        let arch = self.code.arch;
        if arch.callers_keep_records || matches!(arch.calls, CallStyle::Push { .. }) {
            return None;
        }
        let step = if is_thumb { 2 } else { 4 };
        let mut before = (step..PROLOGUE_REACH).step_by(step as usize).map_while(|back| {
            let at = address.checked_sub(back)?;
            Some((at, (arch.decode)(window.instruction(self.code, at)?, is_thumb).0))
        });
        let (push, _) = before.find(|(_, effect)| effect.pushes(arch.link))?;
        let room = before.take(4).find(|(_, effect)| effect.makes_room(arch.sp, arch.link));
        Some(room.map_or(push, |(at, _)| at))
    }

    /// A sample does not hold the processor's mode. Most ARM words are unconditional arithmetic,
    /// loads or stores, whose top byte is rare in Thumb code.
    fn seems_thumb(&self, address: u64) -> bool {
        let nearby = self.code.read::<64>(address.wrapping_sub(24)).unwrap_or([0; 64]);
        let is_arm = |word: &&[u8; 4]| match word[3] {
            0xe0..=0xe5 => true,
            // Vector loads and stores, which is all that `memcpy` has for long stretches.
            top => top == 0xf4 && word[2] & 0xd0 == 0,
        };
        nearby.as_chunks::<4>().0.iter().filter(is_arm).count() < 4
    }
}

/// Saves a read of the file for each instruction.
#[derive(Debug)]
struct CodeWindow {
    start: Option<u64>,
    bytes: [u8; 256],
}

impl CodeWindow {
    fn instruction(&mut self, code: MachineCode<'_>, address: u64) -> Option<&Instruction> {
        let last = (self.bytes.len() - size_of::<Instruction>()) as u64;
        if self.start.is_none_or(|start| address.wrapping_sub(start) > last) {
            self.bytes.fill(0);
            // Scans go both ways, but the code may begin just before the address.
            let starts = [address.wrapping_sub(128), address];
            self.start = starts.into_iter().find(|&start| code.fill(start, &mut self.bytes));
        }
        self.bytes[address.wrapping_sub(self.start?) as usize..].first_chunk()
    }
}
