//! What well-known instructions reveal, where no table describes them.

use super::region::MachineCode;
use super::registers::Registers;
use super::rule::{Cfa, Rule, SavedAt};
use super::stack::StackMemory;
use crate::arch::{ArchInfo, CallStyle};

/// The rule for a signal trampoline or the end of a thread, if one starts at `address`.
pub(super) fn system_call_rule(code: MachineCode<'_>, address: u64) -> Option<Rule> {
    let arch = code.arch;
    let bytes = code.read::<12>(address)?;
    if arch.thread_exits.iter().any(|exit| bytes.starts_with(exit)) {
        return Some(Rule::outermost(arch));
    }
    let (_, context) = arch.signal_trampolines.iter().find(|(code, _)| bytes.starts_with(code))?;
    Some(signal_rule(arch, *context))
}

/// The rule for a return into a vDSO whose image is missing. The vDSO calls nothing outside itself,
/// so that can only be its signal trampoline.
pub(super) fn vdso_trampoline_rule(frame: &Registers, stack: &StackMemory<'_>) -> Option<Rule> {
    let has_info = (frame.arch.has_siginfo)(&|address| stack.word(address).ok(), frame.sp())?;
    Some(signal_rule(frame.arch, frame.arch.vdso_trampolines?[usize::from(has_info)]))
}

/// The interrupted registers are `context` bytes above the stack pointer.
fn signal_rule(arch: &ArchInfo, context: i32) -> Rule {
    let mut rule = Rule::new(Cfa::Register(arch.sp, context), arch.pc);
    rule.is_signal = true;
    for (slot, &register) in (0..).zip(arch.signal_context) {
        rule.set(register, SavedAt::AtCfa(slot * i32::from(arch.word_size)));
    }
    rule
}

/// The rule inside a PLT that starts at `plt`.
pub(super) fn stub_rule(code: MachineCode<'_>, plt: u64, address: u64) -> Option<Rule> {
    let arch = code.arch;
    // The first stub of a lazy PLT pushes things for the dynamic linker. It runs too seldom to
    // deserve rules.
    let first = code.read::<4>(plt)?;
    let header = arch.plt_headers.iter().find(|(start, _)| first.starts_with(start));
    if header.is_some_and(|&(_, len)| address - plt < len) {
        return None;
    }
    let bytes = code.read(address)?;
    Some(match arch.calls {
        CallStyle::Push { in_stub, .. } => pushed_rule(arch, in_stub(bytes)),
        CallStyle::Link => entry_rule(arch),
    })
}

/// The rule at the first instruction of any function.
pub(super) fn entry_rule(arch: &ArchInfo) -> Rule {
    match arch.calls {
        CallStyle::Push { .. } => pushed_rule(arch, 0),
        CallStyle::Link => Rule::new(Cfa::Register(arch.sp, 0), arch.link),
    }
}

/// Whether an address is that of the call with which a program's start-up code ends.
pub(super) fn ends_start_up(arch: &ArchInfo, entry: u64, inside: u64) -> bool {
    entry != 0 && inside.wrapping_sub(entry) < arch.entry_code_len
}

/// Whether the stack pointer is where the kernel left it for a new program: at `argc`, as many
/// pointers to arguments, those to the environment, and an auxiliary vector with the size of a page.
pub(super) fn is_at_arguments(frame: &Registers, stack: &StackMemory<'_>) -> bool {
    const AT_PAGESZ: u64 = 6;
    const POINTER_LIMIT: u64 = 4096;
    let (sp, size) = (frame.sp(), u64::from(frame.arch.word_size));
    let word = |index: u64| stack.word(sp.wrapping_add(index * size)).ok();
    // The index of the zero that ends a list of pointers to further up the stack.
    let end_of_list = |first| {
        let end = (first..POINTER_LIMIT).find(|&index| word(index).is_none_or(|it| it <= sp));
        end.filter(|&index| word(index) == Some(0))
    };
    let Some(count @ 1..POINTER_LIMIT) = word(0) else { return false };
    end_of_list(1) == Some(count + 1)
        && end_of_list(count + 2).is_some_and(|end| {
            (end + 1..end + 64).step_by(2).any(|index| {
                word(index) == Some(AT_PAGESZ)
                    && word(index + 1).is_some_and(|page| page >= 4096 && page.is_power_of_two())
            })
        })
}

/// The rule for a function that has pushed so many words after its return address, and changed
/// nothing else.
pub(super) fn pushed_rule(arch: &ArchInfo, pushed: i32) -> Rule {
    let word = i32::from(arch.word_size);
    let mut rule = Rule::new(Cfa::Register(arch.sp, (pushed + 1) * word), arch.link);
    rule.set(arch.link, SavedAt::AtCfa(-word));
    rule
}
