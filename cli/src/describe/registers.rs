//! The names of the registers in a sample.

use perfcore_core::Arch;
use perfcore_core::format::RegisterDump;

fn name(arch: Arch, number: u32) -> String {
    let (first, names) = arch.info().register_names;
    let name = number.checked_sub(first).and_then(|at| names.split_whitespace().nth(at as usize));
    name.map_or_else(|| format!("{}{number}", arch.info().register_prefix), str::to_owned)
}

/// The number and the name of each register that `mask` selects.
pub fn selected(arch: Arch, mask: u64) -> impl Iterator<Item = (u32, String)> {
    let numbers = (0..u64::BITS).filter(move |number| mask >> number & 1 != 0);
    numbers.map(move |number| (number, name(arch, number)))
}

/// The name and the value of each.
pub fn named(arch: Arch, mask: u64, dump: RegisterDump<'_>) -> impl Iterator<Item = (String, u64)> {
    selected(arch, mask).map(|(_, name)| name).zip(dump.values.iter())
}
