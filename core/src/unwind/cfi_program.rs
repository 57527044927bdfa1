//! Runs the instructions of one entry of call frame information, as far as one address.
//!
//! gimli does that too, but in ten kilobytes of rows. This keeps two, so that it fits on the stack
//! of a signal handler.

use core::ops::Range;

use gimli::{
    BaseAddresses, CallFrameInstruction as Instruction, CallFrameInstructionIter, EndianSlice,
    FrameDescriptionEntry, Register, RunTimeEndian, UnwindExpression, UnwindSection,
};

use super::expression::ExpressionId;
use super::rule::{Cfa, Rule, SavedAt};
use crate::arch::ArchInfo;

pub(super) type CfiReader<'a> = EndianSlice<'a, RunTimeEndian>;

/// The most states that are remembered at once. Each costs one more pass over the instructions.
const REMEMBERED_LIMIT: u32 = 8;
/// Stands for a register that unwinding has no use for.
const NO_REGISTER: u8 = u8::MAX;

/// The instructions that take effect at or before an address.
#[derive(Clone)]
struct Program<'a> {
    instructions: CallFrameInstructionIter<'a, CfiReader<'a>>,
    location: u64,
    /// The greatest location that has taken effect.
    row_start: u64,
    address: u64,
    code_factor: u64,
}

impl Program<'_> {
    /// The inner `None` is the end, and the outer one an error.
    #[inline(never)]
    fn next(&mut self) -> Option<Option<Instruction<usize>>> {
        while self.location <= self.address {
            self.row_start = self.row_start.max(self.location);
            self.location = match self.instructions.next().ok()? {
                Some(Instruction::SetLoc { address }) => address,
                Some(Instruction::AdvanceLoc { delta }) => {
                    self.location.checked_add(self.code_factor.checked_mul(delta.into())?)?
                }
                other => return Some(other),
            };
        }
        Some(None)
    }

    /// Called after `DW_CFA_remember_state`. If that state is restored in time, all that lies between
    /// has no effect, and is skipped. So no state is ever saved.
    fn skip_to_restore(&mut self) -> Option<bool> {
        let mut ahead = self.clone();
        let mut depth = 1u32;
        while depth > 0 {
            match ahead.next()? {
                Some(Instruction::RememberState) => depth += 1,
                Some(Instruction::RestoreState) => depth -= 1,
                Some(_) => {}
                None => return Some(false),
            }
        }
        *self = ahead;
        Some(true)
    }
}

/// Makes `rule` the row for `address`, and returns all the addresses of that row. Its expressions are
/// numbered by their place in the section.
#[inline(never)]
pub(super) fn run<'a>(
    arch: &ArchInfo,
    (section, bases): (&'a impl UnwindSection<CfiReader<'a>>, &'a BaseAddresses),
    entry: &FrameDescriptionEntry<CfiReader<'a>>,
    address: u64,
    rule: &mut Rule,
) -> Option<Range<u64>> {
    let common = entry.cie();
    let link = number(arch, common.return_address_register());
    *rule = Rule::new(Cfa::Register(NO_REGISTER, 0), link);
    rule.is_signal = common.is_signal_trampoline();
    let mut program = Program {
        instructions: common.instructions(section, bases),
        location: entry.initial_address(),
        row_start: 0,
        address,
        code_factor: common.code_alignment_factor(),
    };
    execute(arch, &mut program, common.data_alignment_factor(), None, rule)?;
    program.instructions = entry.instructions(section, bases);
    execute(arch, &mut program, common.data_alignment_factor(), Some(&rule.clone()), rule)?;
    let next = if program.location > address { program.location } else { u64::MAX };
    let is_usable = link != NO_REGISTER && !matches!(rule.cfa, Cfa::Register(NO_REGISTER, _));
    is_usable.then_some(program.row_start..next.min(entry.end_address()))
}

fn number(arch: &ArchInfo, register: Register) -> u8 {
    u8::try_from(register.0).ok().filter(|&it| it <= arch.pc).unwrap_or(NO_REGISTER)
}

/// `initial` is what the common entry left, to which `DW_CFA_restore` goes back.
#[inline(never)]
fn execute(
    arch: &ArchInfo,
    program: &mut Program<'_>,
    data_factor: i64,
    initial: Option<&Rule>,
    rule: &mut Rule,
) -> Option<()> {
    let scaled = |factored: i64| i32::try_from(factored.checked_mul(data_factor)?).ok();
    let expression = |it: UnwindExpression<usize>| ExpressionId::in_section(it.offset, it.length);
    let mut remembered = 0..REMEMBERED_LIMIT;
    while let Some(instruction) = program.next()? {
        let (base, offset) = match rule.cfa {
            Cfa::Register(base, offset) => (Some(base), Some(offset)),
            Cfa::Expression(_) => (None, None),
        };
        let (register, place) = match instruction {
            Instruction::Undefined { register } => (register, Some(SavedAt::Lost)),
            Instruction::Offset { register, factored_offset } => {
                (register, scaled(factored_offset as i64).map(SavedAt::AtCfa))
            }
            Instruction::OffsetExtendedSf { register, factored_offset } => {
                (register, scaled(factored_offset).map(SavedAt::AtCfa))
            }
            Instruction::ValOffset { register, factored_offset } => {
                (register, scaled(factored_offset as i64).map(SavedAt::CfaPlus))
            }
            Instruction::ValOffsetSf { register, factored_offset } => {
                (register, scaled(factored_offset).map(SavedAt::CfaPlus))
            }
            Instruction::Register { dest_register, src_register } => {
                (dest_register, Some(SavedAt::Register(number(arch, src_register))))
            }
            Instruction::Expression { register, expression: code } => {
                (register, expression(code).map(SavedAt::AtExpression))
            }
            Instruction::ValExpression { register, expression: code } => {
                (register, expression(code).map(SavedAt::Expression))
            }
            Instruction::SameValue { register } => {
                rule.restore(number(arch, register), None);
                continue;
            }
            Instruction::Restore { register } => {
                let register = number(arch, register);
                rule.restore(register, initial?.place(register));
                continue;
            }
            Instruction::RememberState => {
                if !program.skip_to_restore()? {
                    remembered.next()?;
                }
                continue;
            }
            Instruction::RestoreState => return None,
            other => {
                rule.cfa = match other {
                    Instruction::DefCfa { register, offset } => {
                        Cfa::Register(number(arch, register), (offset as i64).try_into().ok()?)
                    }
                    Instruction::DefCfaSf { register, factored_offset } => {
                        Cfa::Register(number(arch, register), scaled(factored_offset)?)
                    }
                    Instruction::DefCfaRegister { register } => {
                        Cfa::Register(number(arch, register), offset?)
                    }
                    Instruction::DefCfaOffset { offset } => {
                        Cfa::Register(base?, (offset as i64).try_into().ok()?)
                    }
                    Instruction::DefCfaOffsetSf { factored_offset } => {
                        Cfa::Register(base?, scaled(factored_offset)?)
                    }
                    Instruction::DefCfaExpression { expression: code } => {
                        Cfa::Expression(expression(code)?)
                    }
                    // The rest serve exceptions, or mark a signature, which is always taken off.
                    _ => continue,
                };
                continue;
            }
        };
        let register = number(arch, register);
        // A return address that is lost would pass for the end of the stack.
        rule.set(register, place.or((register != rule.link).then_some(SavedAt::Lost))?);
    }
    Some(())
}
