//! How long threads had to wait for a CPU.

use std::collections::BTreeMap;

use super::{Delays, Task};

/// One thread, or all that have one name.
#[derive(Debug, Default)]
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
pub fn latencies(tasks: &[Task], merges_by_name: bool) -> Vec<Latency<'_>> {
    let has_charges = tasks.iter().any(|task| task.charged != 0);
    let mut rows = BTreeMap::new();
    for (index, task) in tasks.iter().enumerate().filter(|(_, task)| task.tid != 0) {
        let (name, tid) = (task.name(), task.tid);
        let key = (name, if merges_by_name { 0 } else { index });
        let row = rows.entry(key).or_insert(Latency { name, tid, ..Latency::default() });
        let runtime = if has_charges { task.charged } else { task.runs.total };
        row.threads += 1;
        row.runtime = row.runtime.saturating_add(runtime);
        row.delays.merge(task.delays);
    }
    rows.into_values().filter(|row| row.delays.count != 0).collect()
}
