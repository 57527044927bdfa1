//! The names of the registers in a sample.

use perfcore_core::Arch;
use perfcore_core::format::RegisterDump;

fn name(arch: Arch, number: u32) -> String {
    let (first, names) = arch.info().register_names;
    let name = number.checked_sub(first).and_then(|at| names.split_whitespace().nth(at as usize));
    name.map_or_else(|| format!("{}{number}", arch.info().register_prefix), str::to_owned)
}

/// The name and value of each register that `mask` selects.
pub fn named(arch: Arch, mask: u64, dump: RegisterDump<'_>) -> impl Iterator<Item = (String, u64)> {
    let numbers = (0..u64::BITS).filter(move |number| mask >> number & 1 != 0);
    numbers.map(move |number| name(arch, number)).zip(dump.values.iter())
}
