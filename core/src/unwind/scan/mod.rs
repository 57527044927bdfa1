//! Makes a rule for code that has a link register, by following its instructions.
//!
//! Most 32-bit ARM code has no tables, the tables that there are hold only at calls, and the arm64
//! vDSO has none. A scan tracks the few registers that matter, either from an address on to a return
//! or from a prologue to the address.

mod state;

use core::ops::Range;

use super::ehabi::ExceptionTables;
use super::region::MachineCode;
use super::rule::{Cfa, Rule};
use crate::AddressRole;
use crate::arch::effect::Effect;
use crate::arch::{ArchInfo, Decode};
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

/// The code to scan, and what else is known of it.
pub(super) struct Scan<'a> {
    pub arch: &'static ArchInfo,
    pub decode: Decode,
    pub code: MachineCode<'a>,
    pub tables: Option<&'a ExceptionTables>,
    pub stubs: &'a [Range<u64>],
}

impl Scan<'_> {
    /// The rule at `address`, which has the Thumb bit if it is a return address.
    pub fn rule(&self, address: u64, role: AddressRole) -> Option<Rule> {
        let is_sampled = role == AddressRole::ProgramCounter;
        let is_thumb = self.arch.thumb_bit != 0
            && (address & 3 != 0 || is_sampled && self.seems_thumb(address));
        let address = address & !1;
        let onwards = |goal| self.search(address, role, is_thumb, goal);
        let from_prologue = || {
            let start = self.prologue_before(address, is_thumb)?;
            self.search(start, AddressRole::ProgramCounter, is_thumb, Goal::Address(address))
        };
        // The stack is aligned to eight bytes at a function's start and at its calls.
        let is_aligned = |rule: &Rule| {
            is_sampled
                || !matches!(rule.cfa, Cfa::Register(base, size) if base == self.arch.sp && size % 8 != 0)
        };
        let near = if is_sampled { onwards(Goal::NearReturn) } else { None };
        near.or_else(|| onwards(Goal::AnyReturn).filter(is_aligned))
            .or_else(|| from_prologue().filter(is_aligned))
            // The division routines of libgcc call each other without that care.
            .or_else(|| if is_sampled { None } else { onwards(Goal::NearReturn) })
    }

    fn search(&self, start: u64, role: AddressRole, is_thumb: bool, goal: Goal) -> Option<Rule> {
        // The paths that pass a call are tried last.
        let mut paths = heapless::Deque::<(u64, ScanState), 48>::new();
        paths.push_back((start, ScanState::new(self.arch, role))).ok()?;
        let mut targets = heapless::Vec::<u32, 512>::new();
        let mut is_new =
            |to: u64| !targets.contains(&(to as u32)) && targets.push(to as u32).is_ok();
        let mut window = CodeWindow::new(self.code);
        let mut budget = 0..INSTRUCTION_LIMIT;
        while let Some((mut at, mut state)) = paths.pop_front() {
            let mut conditional = 0u8;
            let found = loop {
                budget.next()?;
                if goal == Goal::Address(at) {
                    break state.undone();
                }
                let Some(word) = window.word(at) else { break None };
                let (effect, len, has_condition) = (self.decode)(word, is_thumb);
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
                    _ if effect.pushes(self.arch.link) && state.has_lost_link() => break None,
                    Effect::Nothing => {}
                    Effect::Condition(count) => conditional = count,
                    Effect::Add { to, from, by } => state.add(to, from, by),
                    Effect::Overwrite(register) => state.overwrite(register),
                    Effect::Transfer { is_load, registers, at, step } => {
                        state.transfer(is_load, &registers, at, step);
                    }
                    Effect::Jump(to) if self.stubs.iter().any(|it| it.contains(&target(to))) => {
                        state.return_to_link();
                    }
                    Effect::Jump(to) if is_new(target(to)) => next = target(to),
                    Effect::Return => state.return_to_link(),
                    Effect::Call if matches!(goal, Goal::Address(_)) => {
                        state.overwrite(self.arch.link)
                    }
                    Effect::Call => {
                        if let Some(rule) = self.tables.and_then(|tables| tables.rule(at)) {
                            break state.followed_by(&rule);
                        }
                        if goal == Goal::AnyReturn && !paths.is_full() {
                            state.overwrite(self.arch.link);
                            paths.push_back((next, state)).ok()?;
                        }
                        break None;
                    }
                    Effect::Jump(_) | Effect::MayJump(_) | Effect::DeadEnd => break None,
                }
                if state.has_left() {
                    break state.rule().filter(|_| !matches!(goal, Goal::Address(_)));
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
    fn prologue_before(&self, address: u64, is_thumb: bool) -> Option<u64> {
        if self.arch.callers_keep_records {
            return None;
        }
        let step = if is_thumb { 2 } else { 4 };
        let mut window = CodeWindow::new(self.code);
        let mut before = (step..PROLOGUE_REACH).step_by(step as usize).map_while(|back| {
            let at = address.checked_sub(back)?;
            Some((at, (self.decode)(window.word(at)?, is_thumb).0))
        });
        let (push, _) = before.find(|(_, effect)| effect.pushes(self.arch.link))?;
        let room =
            before.take(4).find(|(_, effect)| effect.makes_room(self.arch.sp, self.arch.link));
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
struct CodeWindow<'a> {
    code: MachineCode<'a>,
    start: u64,
    bytes: Option<[u8; 256]>,
}

impl<'a> CodeWindow<'a> {
    fn new(code: MachineCode<'a>) -> Self {
        CodeWindow { code, start: 0, bytes: None }
    }

    fn word(&mut self, address: u64) -> Option<u32> {
        if self.bytes.is_none() || address.wrapping_sub(self.start) > 256 - 4 {
            // Scans go both ways, but the code may begin just before the address.
            (self.start, self.bytes) = [address.wrapping_sub(128), address]
                .into_iter()
                .find_map(|start| Some((start, Some(self.code.read(start)?))))?;
        }
        let rest = &self.bytes.as_ref()?[address.wrapping_sub(self.start) as usize..];
        rest.first_chunk().map(|word| u32::from_le_bytes(*word))
    }
}
