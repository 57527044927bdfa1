//! Makes a rule for code that has no tables, by following its instructions.
//!
//! Most 32-bit ARM and MIPS code has none, ARM's own tables hold only at calls, and neither musl nor
//! the arm64 vDSO has any. A scan tracks the few registers that matter, either from an address on to a
//! return or from a prologue to the address.

mod prologue;
mod state;

use super::ehabi::ExceptionIndex;
use super::region::MachineCode;
use super::rule::{Cfa, Rule};
use crate::arch::ArchInfo;
use crate::arch::effect::{Effect, Instruction, Timing};
use crate::{AddressRole, Arch};
use state::ScanState;

const INSTRUCTION_LIMIT: usize = 4096;

/// Where a scan is to end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    /// At a return, or at a call that the tables describe. No other call is passed.
    NearReturn,
    /// The same, but past calls, one of which may in truth never return.
    AnyReturn,
    Address(u64),
    /// At a `switch` in the body of a function, whose cases cannot be followed. They have its frame.
    Switch,
    /// The same in a function that never saves the link register.
    SwitchOfLeaf,
}

/// Where a scan is to begin.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Start {
    /// At the address whose rule is wanted.
    Here,
    /// At the symbol of its function.
    Symbol,
    /// At what looks like the prologue of its function.
    Prologue,
}

/// The working memory of a scan, which is too large for the stack of a signal handler.
#[derive(Debug)]
pub struct ScanSpace {
    /// The branches that are still to be followed. Those that pass a call come last.
    paths: heapless::Deque<(u64, ScanState), 48>,
    /// Where branches have led.
    targets: heapless::Vec<u32, 512>,
    window: CodeWindow,
    /// The branch at hand.
    state: ScanState,
    rule: Rule,
    /// Whether the function at hand is known to call, with its link register saved.
    calls: bool,
}

impl ScanSpace {
    /// Unused memory.
    #[expect(clippy::new_without_default, reason = "it is large, and made in two places")]
    pub fn new() -> Self {
        let arch = Arch::Unknown.info();
        ScanSpace {
            paths: heapless::Deque::new(),
            targets: heapless::Vec::new(),
            window: CodeWindow { start: None, bytes: [0; 256] },
            state: ScanState::new(arch),
            rule: Rule::outermost(arch),
            calls: false,
        }
    }

    // These copy a large state, and so keep their frames out of the scan's.

    #[inline(never)]
    fn begin(&mut self, arch: &'static ArchInfo, start: u64, role: AddressRole) {
        self.paths.clear();
        self.targets.clear();
        self.state = ScanState::new(arch);
        if role == AddressRole::ReturnAddress {
            self.state.pass_call();
        }
        self.put_off(start, true);
    }

    /// Follows a copy of the branch at hand from `at`, next or last, if there is room.
    #[inline(never)]
    fn put_off(&mut self, at: u64, is_next: bool) {
        let path = (at, self.state.clone());
        let _ = if is_next { self.paths.push_front(path) } else { self.paths.push_back(path) };
    }

    #[inline(never)]
    fn resume(&mut self) -> Option<u64> {
        let at;
        (at, self.state) = self.paths.pop_front()?;
        Some(at)
    }

    fn is_new(&mut self, target: u64) -> bool {
        !self.targets.contains(&(target as u32)) && self.targets.push(target as u32).is_ok()
    }
}

/// The code to scan, and what else is known of it.
pub(super) struct Scan<'a> {
    pub code: MachineCode<'a>,
    pub tables: Option<ExceptionIndex<'a>>,
    /// Where the function starts that holds the address, if a symbol tells.
    pub function: Option<u64>,
    /// Whether an address is in the PLT.
    pub is_stub: &'a dyn Fn(u64) -> bool,
}

impl Scan<'_> {
    /// The rule at `address`, which has the Thumb bit if it is a return address.
    pub fn rule<'a>(
        &self,
        space: &'a mut ScanSpace,
        address: u64,
        role: AddressRole,
    ) -> Option<&'a Rule> {
        let plain = address & !self.code.arch.thumb_bit;
        let tries = [
            (Start::Here, Goal::NearReturn),
            (Start::Here, Goal::AnyReturn),
            (Start::Symbol, Goal::Address(plain)),
            (Start::Prologue, Goal::Address(plain)),
            (Start::Prologue, Goal::Switch),
            (Start::Symbol, Goal::SwitchOfLeaf),
            (Start::Here, Goal::NearReturn),
        ];
        let tries = if role == AddressRole::ProgramCounter { &tries[..6] } else { &tries[1..] };
        self.first_rule(space, address, role, tries).then_some(&space.rule)
    }

    /// A rule that counts from the stack pointer, if the function's frame has one size throughout.
    pub fn rule_from_sp<'a>(
        &self,
        space: &'a mut ScanSpace,
        address: u64,
        role: AddressRole,
    ) -> Option<&'a Rule> {
        let (arch, is_thumb) = (self.code.arch, self.is_thumb(address, role));
        let plain = address & !arch.thumb_bit;
        let tries = [(Start::Prologue, Goal::Address(plain)), (Start::Prologue, Goal::Switch)];
        let is_found = self.first_rule(space, address, role, &tries)
            && matches!(space.rule.cfa, Cfa::Register(base, _) if base == arch.sp)
            && !self.may_grow(&mut space.window, plain, is_thumb);
        is_found.then_some(&space.rule)
    }

    fn is_thumb(&self, address: u64, role: AddressRole) -> bool {
        let arch = self.code.arch;
        let nearby = || self.code.read(address.wrapping_sub(24)).unwrap_or([0; 64]);
        arch.thumb_bit != 0
            && (address & 3 != 0
                || role == AddressRole::ProgramCounter && (arch.seems_thumb)(&nearby()))
    }

    /// Whether the nearest prologue must be that of the function at hand. Otherwise that may be a leaf,
    /// which follows another function's call that never returns.
    fn owns_prologue(&self, space: &ScanSpace) -> bool {
        space.calls || self.function.is_some()
    }

    /// Whether one of `tries` leaves a rule in `space`.
    fn first_rule(
        &self,
        space: &mut ScanSpace,
        address: u64,
        role: AddressRole,
        tries: &[(Start, Goal)],
    ) -> bool {
        let (arch, is_thumb) = (self.code.arch, self.is_thumb(address, role));
        let is_sampled = role == AddressRole::ProgramCounter;
        let address = address & !arch.thumb_bit;
        space.window.start = None;
        space.calls = !is_sampled;
        let mut prologue = None;
        tries.iter().any(|&(start, goal)| {
            let at = match start {
                _ if goal == Goal::Switch && !self.owns_prologue(space) => None,
                _ if goal == Goal::SwitchOfLeaf && (space.calls || prologue != Some(None)) => None,
                Start::Here => Some(address),
                Start::Symbol => self.function,
                Start::Prologue => *prologue.get_or_insert_with(|| {
                    self.prologue_before(&mut space.window, address, is_thumb)
                }),
            };
            let Some(at) = at else { return false };
            let role = if start == Start::Here { role } else { AddressRole::ProgramCounter };
            space.begin(arch, at, role);
            self.search(space, is_thumb, goal).is_some() && {
                // The stack is aligned to eight bytes at a function's start and at its calls. The
                // division routines of libgcc call each other without that care, and get the last try.
                let is_odd = matches!(space.rule.cfa, Cfa::Register(base, size) if base == arch.sp && size % 8 != 0);
                !is_odd || is_sampled || goal == Goal::NearReturn
            }
        })
    }

    /// Leaves the rule in `space`.
    #[inline(never)]
    fn search(&self, space: &mut ScanSpace, is_thumb: bool, goal: Goal) -> Option<()> {
        let arch = self.code.arch;
        let mut budget = 0..INSTRUCTION_LIMIT;
        let owns_prologue = self.owns_prologue(space);
        let seeks_return = matches!(goal, Goal::NearReturn | Goal::AnyReturn);
        while let Some(mut at) = space.resume() {
            let mut conditional = 0u8;
            let found = loop {
                budget.next()?;
                let ScanSpace { state, rule, window, .. } = space;
                if goal == Goal::Address(at) {
                    break state.undone(rule);
                }
                let Some(code) = window.instruction(self.code, at) else { break None };
                let (mut effect, len, timing) = (arch.decode)(code, is_thumb);
                let is_conditional = conditional > 0 || timing == Timing::Conditional;
                conditional = conditional.saturating_sub(1);
                let target = |distance: i32| at.wrapping_add_signed(distance.into());
                let mut next = target(len);
                if timing == Timing::Delayed {
                    let Some(code) = window.instruction(self.code, next) else { break None };
                    let (in_slot, len, _) = (arch.decode)(code, is_thumb);
                    next = next.wrapping_add(len as u64);
                    if !state.apply(&in_slot) {
                        break None;
                    }
                }
                match effect {
                    Effect::JumpToRegister | Effect::JumpInTable(_)
                        if goal == Goal::Switch && state.has_saved_link() =>
                    {
                        state.pass_call();
                        break state.undone(rule);
                    }
                    Effect::JumpToRegister | Effect::JumpInTable(_)
                        if goal == Goal::SwitchOfLeaf =>
                    {
                        break state.undone(rule).filter(|()| !state.has_saved_link());
                    }
                    Effect::JumpInTable(to) => effect = Effect::Jump(to),
                    Effect::JumpInRegion(offset) => {
                        effect = Effect::Jump(offset as i32 - (at & 0x0fff_ffff) as i32);
                    }
                    _ => {}
                }
                match effect {
                    Effect::Jump(to) | Effect::MayJump(to)
                        if is_conditional || effect != Effect::Jump(to) =>
                    {
                        if !space.paths.is_full() && space.is_new(target(to)) {
                            space.put_off(target(to), true);
                        }
                    }
                    // A conditional change to the stack is part of a return. It is taken where a
                    // return is the goal, and is otherwise passed by.
                    _ if is_conditional && !seeks_return => {}
                    // A call did not return, and this is the next function.
                    _ if state.is_next_prologue(&effect) => break None,
                    Effect::Condition(count) => conditional = count,
                    Effect::Jump(to) if (self.is_stub)(target(to)) => state.return_to_link(),
                    Effect::Jump(to) => match space.is_new(target(to)) {
                        true => next = target(to),
                        false => break None,
                    },
                    Effect::Return => state.return_to_link(),
                    Effect::JumpToRegister if state.has_dropped_frame() => state.return_to_link(),
                    Effect::JumpToRegister if is_conditional => {}
                    Effect::Call if !seeks_return && owns_prologue => state.pass_call(),
                    Effect::Call if !seeks_return => break None,
                    Effect::Call => {
                        space.calls |= goal == Goal::NearReturn && !state.has_saved_link();
                        if self.tables.is_some_and(|tables| state.follow_tables(tables, at)) {
                            break state.rule(rule);
                        }
                        if goal == Goal::AnyReturn {
                            state.pass_call();
                            space.put_off(next, false);
                        }
                        break None;
                    }
                    _ if state.apply(&effect) => {}
                    _ => break None,
                }
                if space.state.has_left() {
                    break space.state.rule(&mut space.rule).filter(|()| seeks_return);
                }
                at = next;
            };
            if found.is_some() {
                return found;
            }
        }
        None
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
