//! The flags that put more in each sample, or choose its clock.

use perfcore_core::Arch;
use perfcore_core::format::{BranchSampleType as B, SampleType as S};
use perfcore_linux::measure::{Clock, Extras};

use crate::describe::registers;
use crate::failure::Result;
use crate::options::{Arguments, Flag};

pub const FLAGS: &[Flag] = &[
    Flag::new(
        "clockid",
        "The clock of times: monotonic (default), monotonic_raw, realtime, boottime or tai",
    )
    .short('k')
    .value("CLOCK"),
    Flag::new("data", "Record the data's address and source, and the mappings of data")
        .short('d')
        .drop_in(),
    Flag::new("weight", "Record the cost of each sample, such as a load's latency")
        .short('W')
        .drop_in(),
    Flag::new("sample-mem-info", "Record only the data's source").drop_in(),
    Flag::new("data-mmap", "Record the mappings of data (default with -d, and with --no-unwind)")
        .drop_in(),
    Flag::new("phys-data", "Record the data's physical address").drop_in(),
    Flag::new("data-page-size", "Record the size of the data's page").drop_in(),
    Flag::new("code-page-size", "Record the size of the instruction's page").drop_in(),
    Flag::new("transaction", "Record why a memory transaction aborted").drop_in(),
    Flag::new("raw-samples", "Record the raw data of every event").short('R').drop_in(),
    Flag::new("sample-identifier", "Record the ID of each sample's counter").drop_in(),
    Flag::new("intr-regs", "Record the registers at the interrupt, or those listed; ? names them")
        .short('I')
        .joined_value("LIST")
        .drop_in(),
    Flag::new("user-regs", "The same for the registers of the process")
        .joined_value("LIST")
        .drop_in(),
    Flag::new("branch-any", "Record the last branches taken, if the processor keeps them")
        .short('b')
        .drop_in(),
    Flag::new("branch-filter", "The same for some branches, such as any_call,u")
        .short('j')
        .value("LIST")
        .drop_in(),
    Flag::new("stat", "Record each thread's counts when it ends").short('s').drop_in(),
];

const FIELDS: [(&str, S); 9] = [
    ("data", S(S::ADDR.0 | S::DATA_SRC.0)),
    ("weight", S::WEIGHT),
    ("sample-mem-info", S::DATA_SRC),
    ("phys-data", S::PHYS_ADDR),
    ("data-page-size", S::DATA_PAGE_SIZE),
    ("code-page-size", S::CODE_PAGE_SIZE),
    ("transaction", S::TRANSACTION),
    ("raw-samples", S(S::RAW.0 | S::CPU.0)),
    ("sample-identifier", S::IDENTIFIER),
];

/// Each clock has a long name, a short one, and its number.
const CLOCKS: [(&str, &str, Clock); 5] = [
    ("monotonic", "mono", Clock::Monotonic),
    ("monotonic_raw", "raw", Clock::MonotonicRaw),
    ("realtime", "real", Clock::Real),
    ("boottime", "boot", Clock::Boot),
    ("tai", "tai", Clock::Tai),
];

/// perf's word for each bit of a [`BranchSampleType`](B), from the lowest.
const BRANCH_FILTERS: &str = "u, k, hv, any, any_call, any_ret, ind_call, abort_tx, in_tx, no_tx, cond, \
    stack, ind_jmp, call, no_flags, no_cycles, save_type, hw_index, priv, counter";

pub fn clock(arguments: &Arguments) -> Result<Clock> {
    let find = |text: &str| {
        let text = text.to_ascii_lowercase();
        let name = text.strip_prefix("clock_").unwrap_or(&text);
        let is_it = |it: &&(&str, &str, Clock)| {
            [it.0, it.1].contains(&name) || name.parse() == Ok(it.2 as i32)
        };
        CLOCKS.iter().find(is_it).map(|clock| clock.2)
    };
    let expected = "monotonic, monotonic_raw, realtime, boottime or tai";
    Ok(arguments.converted("clockid", expected, find)?.unwrap_or_default())
}

pub fn extras(arguments: &Arguments, arch: Arch) -> Result<Extras> {
    let mut extras = Extras::default();
    if !cfg!(feature = "drop-in") {
        return Ok(extras);
    }
    FIELDS.iter().filter(|row| arguments.has(row.0)).for_each(|row| extras.fields |= row.1);
    extras.thread_counts = arguments.has("stat");
    extras.interrupt_registers = register_mask(arguments, "intr-regs", arch)?;
    extras.user_registers = register_mask(arguments, "user-regs", arch)?;
    extras.branches = branches(arguments)?;
    Ok(extras)
}

fn branches(arguments: &Arguments) -> Result<B> {
    let bit = |word: &str| BRANCH_FILTERS.split(", ").position(|it| it.eq_ignore_ascii_case(word));
    let parse = |list: &str| list.split(',').try_fold(0, |bits, word| Some(bits | 1 << bit(word)?));
    let listed = arguments.converted("branch-filter", BRANCH_FILTERS, parse)?;
    let mut kinds = B(listed.unwrap_or(0));
    let says_only_whose = kinds.0 & !(B::USER | B::KERNEL | B::HV).0 == 0;
    if arguments.has("branch-any") || listed.is_some() && says_only_whose {
        kinds |= B::ANY;
    }
    Ok(kinds)
}

fn register_mask(arguments: &Arguments, flag: &str, arch: Arch) -> Result<u64> {
    // CS and SS are of no use to the unwinder, and are the only others that every kernel gives.
    let segments = if matches!(arch, Arch::X86 | Arch::X86_64) { 0xe00 } else { 0 };
    let all = arch.info().register_mask.unwrap_or(0) | segments;
    if !arguments.has(flag) {
        return Ok(0);
    } else if all == 0 {
        return Err(arguments
            .wrong_call(format_args!("--{flag}: this processor's registers are not known")));
    }
    let known: Vec<_> = registers::selected(arch, all).collect();
    let names = known.iter().map(|it| &*it.1).collect::<Vec<_>>().join(" ");
    if arguments.value(flag).is_some_and(|list| list == "?" || list == "=?") {
        return Err(arguments.wrong_call(format_args!("available registers: {names}")));
    }
    let bit = |word: &str| known.iter().find(|it| it.1.eq_ignore_ascii_case(word)).map(|it| it.0);
    let parse = |list: &str| {
        list.trim_start_matches('=')
            .split(',')
            .try_fold(0, |bits, word| Some(bits | 1 << bit(word)?))
    };
    Ok(arguments.converted(flag, &format!("some of {names}"), parse)?.unwrap_or(all))
}
