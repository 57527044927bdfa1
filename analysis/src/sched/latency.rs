//! How long threads had to wait for a CPU.

use perfcore_core::collections::CompactSort;

use super::{Delays, Task};

/// One thread, or all that have one name.
#[derive(Debug)]
pub struct Latency<'a> {
    #[allow(missing_docs)]
    pub name: &'a [u8],
    /// That of the first thread.
    pub tid: u32,
    /// How many threads it stands for.
    pub threads: usize,
    /// Nanoseconds on a CPU.
    pub runtime: u64,
    #[allow(missing_docs)]
    pub delays: Delays,
}

/// The threads that got a CPU, in order of their names.
pub fn latencies<'a>(tasks: &'a [Task], merges_by_name: bool) -> Vec<Latency<'a>> {
    let has_charges = tasks.iter().any(|task| task.charged != 0);
    let row = |task: &'a Task| {
        let runtime = if has_charges { task.charged } else { task.runs.total };
        Latency { name: task.name(), tid: task.tid, threads: 1, runtime, delays: task.delays }
    };
    let mut rows = Vec::from_iter(tasks.iter().filter(|task| task.tid != 0).map(row));
    rows.sort_compactly_by_key(|row| (row.name, row.tid));
    rows.dedup_by(|next, row| {
        let is_merged = merges_by_name && next.name == row.name;
        if is_merged {
            row.threads += 1;
            row.runtime = row.runtime.saturating_add(next.runtime);
            row.delays.merge(next.delays);
        }
        is_merged
    });
    rows.retain(|row| row.delays.count != 0);
    rows
}
