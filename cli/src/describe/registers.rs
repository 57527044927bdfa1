//! The names of the registers in a sample.

use perfcore_core::Arch;
use perfcore_core::format::RegisterDump;

fn name(arch: Arch, number: u32) -> String {
    let from = |names: &str, first: u32| {
        Some(names.split(' ').nth(number.checked_sub(first)? as usize)?.to_owned())
    };
    let special = match arch {
        Arch::X86 | Arch::X86_64 => from(
            "AX BX CX DX SI DI BP SP IP FLAGS CS SS DS ES FS GS R8 R9 R10 R11 R12 R13 R14 R15",
            0,
        ),
        Arch::Arm64 => from("lr sp pc", 30),
        Arch::Arm => from("fp ip sp lr pc", 11),
        _ => None,
    };
    special.unwrap_or_else(|| format!("{}{number}", if arch == Arch::Arm64 { 'x' } else { 'r' }))
}

/// The name and value of each register that `mask` selects.
pub fn named(arch: Arch, mask: u64, dump: RegisterDump<'_>) -> impl Iterator<Item = (String, u64)> {
    let numbers = (0..u64::BITS).filter(move |number| mask >> number & 1 != 0);
    numbers.map(move |number| name(arch, number)).zip(dump.values.iter())
}
