//! `--tasks`: every thread of a recording, below the one that started it.

use std::collections::BTreeMap;
use std::io::Write;

use perfcore::{Recording, Text};
use perfcore_core::collections::CompactSort;
use perfcore_core::format::{Comm, Metadata, RecordKind, SampleId, Task};
use perfcore_core::read::Entry;

use crate::failure::Result;

/// Deeper threads are indented no further.
const MOST_LEVELS: usize = 64;

#[derive(Default)]
struct Thread {
    pid: u32,
    tid: u32,
    name: Option<Vec<u8>>,
    parent: Option<usize>,
    has_ended: bool,
}

#[derive(Default)]
struct Threads {
    all: Vec<Thread>,
    by_tid: BTreeMap<u32, usize>,
}

impl Threads {
    /// The index of the last thread with this ID, which is added if there is none.
    fn find(&mut self, pid: u32, tid: u32) -> usize {
        *self.by_tid.entry(tid).or_insert_with(|| {
            let name = (tid == 0).then(|| b"swapper".into());
            self.all.push(Thread { pid, tid, name, ..Thread::default() });
            self.all.len() - 1
        })
    }

    fn follow(&mut self, metadata: &Metadata, entry: &Entry<'_>) {
        let record = &entry.record;
        if let Some(comm) = Comm::parse(record) {
            let index = self.find(comm.pid, comm.tid);
            self.all[index].name = Some(comm.name.into());
        } else if let Some(task) = Task::parse(record) {
            let mut index = self.find(task.pid, task.tid);
            if record.kind == RecordKind::EXIT {
                self.all[index].has_ended = true;
                return;
            }
            // The ID is used again.
            if self.all[index].has_ended || self.all[index].parent.is_some() {
                self.by_tid.remove(&task.tid);
                index = self.find(task.pid, task.tid);
            }
            let parent = self.find(task.parent_pid, task.parent_tid);
            self.all[index].name = self.all[index].name.clone().or(self.all[parent].name.clone());
            self.all[index].parent = Some(parent).filter(|&parent| parent != index);
        } else if let (RecordKind::SAMPLE, Some(event)) = (record.kind, entry.event) {
            let origin = SampleId::of(record, Some(metadata.events()[event].layout()));
            self.find(origin.pid, origin.tid);
        }
    }
}

pub fn write(out: &mut dyn Write, recording: &mut Recording) -> Result<()> {
    let mut threads = Threads::default();
    recording.read_records(&mut |metadata: &Metadata, entry: &Entry<'_>| {
        threads.follow(metadata, entry);
        Ok(())
    })?;
    let all = &threads.all;
    let mut order: Vec<_> =
        all.iter().zip(0..).map(|(it, index)| (it.parent, it.tid, index)).collect();
    order.sort_compactly();
    writeln!(out, "#      pid      tid     ppid  comm")?;
    // The roots come first. The others are met again here only if damage has made a circle of them.
    let mut to_do: Vec<(usize, usize)> = order.iter().rev().map(|it| (it.2, 0)).collect();
    let mut is_shown = vec![false; all.len()];
    while let Some((index, level)) = to_do.pop() {
        if std::mem::replace(&mut is_shown[index], true) {
            continue;
        }
        let Thread { pid, tid, ref name, parent, .. } = all[index];
        let [pid, tid, parent] =
            [pid, tid, parent.map_or(u32::MAX, |it| all[it].tid)].map(u32::cast_signed);
        let name = name.as_ref().map_or(format!(":{tid}"), |name| Text(name).to_string());
        writeln!(out, "  {pid:8} {tid:8} {parent:8} |{:1$}{name}", "", level.min(MOST_LEVELS))?;
        let [first, end] = [index, index + 1].map(|at| order.partition_point(|it| it.0 < Some(at)));
        to_do.extend(order[first..end].iter().rev().map(|child| (child.2, level + 1)));
    }
    Ok(())
}
