//! Finds the rule for an address in what the process has mapped.

use object::elf::{PT_ARM_EXIDX, PT_GNU_EH_FRAME};

use super::super::ehabi::ExceptionIndex;
use super::super::region::MachineCode;
use super::super::rule::{Cfa, Rule, SavedAt};
use super::super::scan::Scan;
use super::super::{cfi, idioms};
use super::step::WORD;
use super::{Image, Mapped, Process};
use crate::AddressRole::{self, ReturnAddress};
use crate::arch::effect::Effect;
use crate::arch::plt::StubReader;
use crate::arch::{CallStyle, NATIVE};

/// How far back the x86 prologue that sets up a frame pointer is looked for.
const PROLOGUE_REACH: u64 = 4096;

/// What is known of an address.
#[derive(Clone, Copy)]
pub(super) enum Found<'a> {
    /// There is a rule, whose expressions are in these bytes.
    Rule(&'a [u8]),
    /// There is none, and the rule for a frame record stands in.
    Record,
    /// There is none.
    Nothing,
    /// No call returns there.
    NoCaller,
    /// There may be a rule, but other threads had all the memory for a scan.
    Busy,
}

fn machine_code(mapped: Mapped<'_>) -> MachineCode<'_> {
    MachineCode { arch: NATIVE, regions: &[], file: None, mapped }
}

/// Sets `rule` from the most exact source that covers `pc`, which has its Thumb bit.
///
/// Each source is a function of its own, so that only one of them is on the stack at a time.
pub(super) fn in_image<'a>(
    process: &impl Process,
    image: &'a impl Image,
    pc: u64,
    role: AddressRole,
    rule: &mut Rule,
) -> Found<'a> {
    let address = pc & !NATIVE.thumb_bit;
    let inside = address.wrapping_sub(role.call_adjustment());
    // Code may be mapped for execution only.
    let mapped = image.segment(inside);
    let code = machine_code(mapped.unwrap_or_default());
    if is_system_call(code, address, rule) {
        return Found::Rule(&[]);
    }
    if role == ReturnAddress && mapped.is_some() && !follows_call(code, pc) {
        // `makecontext` and its like have a coroutine return to the start of a function.
        let is_start = frame_entry(image, address).is_some_and(|it| it.function == address);
        return if is_start { Found::Nothing } else { Found::NoCaller };
    }
    if let Some(entry) = frame_entry(image, inside)
        && from_frame_entry(&entry, inside, rule)
    {
        return Found::Rule(entry.section.bytes);
    }
    if role == ReturnAddress
        && idioms::ends_start_up(NATIVE, image.entry() & !NATIVE.thumb_bit, inside)
    {
        return Found::Nothing;
    }
    let tables = exception_index(image);
    if from_stub_or_tables(code, tables, inside, role, rule) {
        return Found::Rule(&[]);
    }
    let scan = Scan { code, tables, function: None, is_stub: &|address| is_stub(code, address) };
    let mut is_found = false;
    let has_scanned = process.lend_scan_space(&mut |space| {
        if let Some(scanned) = scan.rule(space, pc, role) {
            rule.clone_from(scanned);
            is_found = true;
        }
    });
    match has_scanned {
        false => Found::Busy,
        true if is_found || from_stub_or_tables(code, tables, inside, ReturnAddress, rule) => {
            Found::Rule(&[])
        }
        true if keeps_record(code, inside, role) => record(rule),
        true => Found::Nothing,
    }
}

/// The same for an address that is in no image: generated code, a kernel's trampoline, or garbage.
#[inline(never)]
pub(super) fn elsewhere(
    process: &impl Process,
    pc: u64,
    role: AddressRole,
    rule: &mut Rule,
) -> Found<'static> {
    let address = pc & !NATIVE.thumb_bit;
    let mut bytes = [0; 8 + 12];
    process.copy(address.wrapping_sub(8) as usize, &mut bytes);
    let code = machine_code(Mapped { address: address.wrapping_sub(8), bytes: &bytes });
    if is_system_call(code, address, rule) {
        Found::Rule(&[])
    } else if role == ReturnAddress && !follows_call(code, pc) {
        Found::NoCaller
    } else if role == ReturnAddress {
        record(rule)
    } else if process.copy(address as usize, &mut [0]) {
        at_edge(code, address, rule).unwrap_or_else(|| record(rule))
    } else {
        // A call through a bad pointer has just faulted.
        *rule = idioms::entry_rule(NATIVE);
        Found::Rule(&[])
    }
}

/// As a function starts and ends, the frame pointer is its caller's. `None` at other instructions.
fn at_edge(code: MachineCode<'_>, address: u64, rule: &mut Rule) -> Option<Found<'static>> {
    *rule = match NATIVE.calls {
        CallStyle::Push { at_edge, .. } => {
            idioms::pushed_rule(NATIVE, at_edge(code.read(address.wrapping_sub(1))?)?)
        }
        CallStyle::Link if !NATIVE.callers_keep_records => return None,
        CallStyle::Link => match (NATIVE.decode)(&code.read(address)?, false).0 {
            Effect::Add { to, .. } if to == NATIVE.fp => return Some(Found::Nothing),
            effect if effect == Effect::Return || effect.pushes(NATIVE.link) => {
                idioms::entry_rule(NATIVE)
            }
            _ => return None,
        },
    };
    Some(Found::Rule(&[]))
}

/// Whether the frame record that holds the return address `pc` was made by a function of the image.
/// That is known if the call before `pc` is direct, and its target sets up a frame pointer.
#[inline(never)]
pub(super) fn made_record(image: &impl Image, pc: u64) -> bool {
    let start = pc.wrapping_sub(if matches!(NATIVE.calls, CallStyle::Link) { 4 } else { 5 });
    let code = machine_code(image.segment(start).unwrap_or_default());
    let call = code.mapped.from(start).and_then(|it| it.get(..pc.wrapping_sub(start) as usize));
    let mut is_made = false;
    if let Some((call, find_references)) = call.zip(NATIVE.find_references) {
        find_references(call, start, &mut |target, end| {
            is_made |= end == Some(pc) && sets_frame_pointer(code, target);
        });
    }
    is_made
}

fn sets_frame_pointer(code: MachineCode<'_>, mut address: u64) -> bool {
    const PROLOGUE_LEN: usize = 16;
    for _ in 0..PROLOGUE_LEN {
        match code.read(address).map(|bytes| (NATIVE.decode)(&bytes, false)) {
            Some((Effect::Add { to, from, .. }, ..)) if [to, from] == [NATIVE.fp, NATIVE.sp] => {
                return true;
            }
            None
            | Some((Effect::Jump(_) | Effect::Call | Effect::Return | Effect::DeadEnd, ..)) => {
                break;
            }
            Some((_, len, _)) => address = address.wrapping_add_signed(len.into()),
        }
    }
    false
}

#[inline(never)]
fn is_system_call(code: MachineCode<'_>, address: u64, rule: &mut Rule) -> bool {
    idioms::system_call_rule(code, address).map(|found| *rule = found).is_some()
}

fn follows_call(code: MachineCode<'_>, pc: u64) -> bool {
    (NATIVE.follows_call)(&|at| code.word(at), pc)
}

/// Where an entry of `.eh_frame` is.
struct FrameEntry<'a> {
    /// Where the last function starts that does so at or before the address.
    function: u64,
    section: Mapped<'a>,
    offset: usize,
    /// What is added to the addresses in the entry.
    bias: u64,
}

fn frame_entry(image: &impl Image, address: u64) -> Option<FrameEntry<'_>> {
    if let Some((table, bias)) = image.unlisted_frames() {
        let (function, offset) = table.find(address.wrapping_sub(bias))?;
        let function = function.wrapping_add(bias);
        return Some(FrameEntry { function, section: table.section()?, offset, bias });
    }
    let (function, entry) =
        cfi::search_header(image.table(PT_GNU_EH_FRAME.0)?, NATIVE.endian, address)?;
    let section = image.segment(entry)?;
    Some(FrameEntry { function, section, offset: (entry - section.address) as usize, bias: 0 })
}

#[inline(never)]
fn from_frame_entry(entry: &FrameEntry<'_>, address: u64, rule: &mut Rule) -> bool {
    let address = address.wrapping_sub(entry.bias);
    cfi::entry_rule(NATIVE, (false, WORD as u8), entry.section, entry.offset, address, rule)
        .is_some()
}

fn exception_index(image: &impl Image) -> Option<ExceptionIndex<'_>> {
    let index = NATIVE.has_exidx.then(|| image.table(PT_ARM_EXIDX.0))??;
    let tables = ExceptionIndex { index, extra: Mapped::default() };
    let extra = tables.extra_addresses().next().and_then(|first| image.segment(first));
    Some(ExceptionIndex { index, extra: extra.unwrap_or_default() })
}

/// ARM's tables hold only at calls.
#[inline(never)]
fn from_stub_or_tables(
    code: MachineCode<'_>,
    tables: Option<ExceptionIndex<'_>>,
    inside: u64,
    role: AddressRole,
    rule: &mut Rule,
) -> bool {
    let found = match role {
        ReturnAddress => tables.and_then(|tables| tables.rule(inside)),
        _ => is_stub(code, inside).then(|| idioms::entry_rule(NATIVE)),
    };
    found.map(|found| *rule = found).is_some()
}

/// Section headers are not mapped, so the PLT is known by its instructions. A scan follows x86's.
fn is_stub(code: MachineCode<'_>, address: u64) -> bool {
    let starts_stub = |start: u64| {
        let starts_with = |at: u64, it| code.mapped.from(at).is_some_and(|at| at.starts_with(it));
        let rest = code.mapped.from(start).unwrap_or_default();
        (NATIVE.plt_stub)(&mut StubReader { rest, address: start, got: 0 }).is_some()
            // The resolver's stub has a push before that.
            && !NATIVE.plt_headers.iter().any(|(push, _)| starts_with(start.wrapping_sub(4), push))
    };
    matches!(NATIVE.calls, CallStyle::Link)
        && [0, 4, 8, 12].into_iter().any(|back| starts_stub((address & !3).wrapping_sub(back)))
}

/// Whether a function that a scan cannot leave, as it never returns, seems to keep a frame record.
/// If it does not, the frame pointer is that of a caller, and following it would hide that caller.
fn keeps_record(code: MachineCode<'_>, inside: u64, role: AddressRole) -> bool {
    const PUSH_AND_SET_FP: [u8; 4] = [0x55, 0x48, 0x89, 0xe5];
    if NATIVE.callers_keep_records {
        return role == ReturnAddress;
    }
    let start = inside.saturating_sub(PROLOGUE_REACH).max(code.mapped.address);
    let before =
        code.mapped.from(start).and_then(|it| it.get(..inside.checked_sub(start)? as usize));
    before.is_some_and(|before| before.windows(4).any(|bytes| bytes == PUSH_AND_SET_FP))
}

fn record(rule: &mut Rule) -> Found<'static> {
    // 32-bit ARM has several layouts, and nothing tells which is in use.
    if NATIVE.frame_records.len() != 1 {
        return Found::Nothing;
    }
    let word = WORD as i32;
    *rule = Rule::new(Cfa::Register(NATIVE.fp, 2 * word), NATIVE.link);
    rule.set(NATIVE.link, SavedAt::AtCfa(-word));
    rule.set(NATIVE.fp, SavedAt::AtCfa(-2 * word));
    Found::Record
}
