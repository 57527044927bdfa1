//! The choice among several names for one address.

use core::cmp::Reverse;

use super::Locator;
use super::demangle::demangle;
use super::table::{SymbolIndex, SymbolRow};
use crate::Result;
use crate::collections::Vec;

/// The best of `aliases`, and its name as stored.
///
/// The order is the one that users of perf know: a symbol with a size, a global one, one that is
/// not weak, the fewest leading underscores, and then the last in kallsyms, or else the longest as shown.
pub(super) fn choose(
    table: &SymbolIndex,
    locator: &dyn Locator,
    aliases: &[SymbolRow],
) -> Result<Option<(SymbolRow, Vec<u8>)>> {
    let heap = table.text.heap();
    let top = aliases.iter().map(SymbolRow::rank).max();
    let contenders = aliases.iter().filter(|entry| Some(entry.rank()) == top);
    let is_contested = contenders.clone().count() > 1;
    let (mut name, mut demangled) = (Vec::new(heap), Vec::new(heap));
    let mut best = None;
    for entry in contenders {
        table.read_name(locator, entry, &mut name)?;
        let shown =
            if is_contested && demangle(&name, &mut demangled)? { &demangled } else { &name };
        let underscores = shown.iter().take_while(|&&byte| byte == b'_').count();
        // The kernel gives its early boot code a second name for many functions.
        let is_usual = !shown.starts_with(b"__pi_");
        let lateness = if table.prefers_last_alias { entry.name } else { 0 };
        let merit = (is_usual, Reverse(underscores), lateness, shown.len(), Reverse(entry.name));
        if !name.is_empty() && best.as_ref().is_none_or(|(best, _, _)| merit > *best) {
            best = Some((merit, *entry, name.take()));
        }
    }
    Ok(best.map(|(_, entry, name)| (entry, name)))
}
