//! `perf-PID.map`, in which a JIT compiler lists `START SIZE name` for the code that it makes.

use super::lines::{hexadecimal, visit_lines};
use super::table::SymbolIndex;
use crate::{Heap, Result, Source};

pub(super) fn read(heap: &Heap, source: &dyn Source) -> Result<SymbolIndex> {
    let mut table = SymbolIndex::new(heap);
    table.latest_wins = true;
    visit_lines(heap, source, &mut |line| {
        if let Some((start, rest)) = hexadecimal(line)
            && let Some((size, name)) = hexadecimal(rest)
        {
            table.add_sized(start, size, name)?;
        }
        Ok(true)
    })?;
    table.finish();
    // A lookup passes only so many symbols, so those that later code replaced must go.
    let mut widest = (0, 0);
    table.entries.retain(|entry| {
        let end = entry.address.saturating_add(entry.size());
        let order = entry.name;
        let is_replaced = widest.0 >= end && widest.1 > order;
        widest = widest.max((end, order));
        !is_replaced
    });
    table.finish();
    Ok(table)
}
