//! What is read from the running system, which is ahead of the records in a sampler's rings.
//!
//! The caller must see it at once, but older samples must not. So each change keeps what it
//! replaced. A drain first undoes the changes, and does each again when the records reach its time.

use super::threads::{Life, Process};
use super::{Machine, ThreadId};
use crate::Result;
use crate::format::{Comm, Record, RecordKind, Task};
use crate::module::ModuleId;

/// Beyond so many changes, a process that is read over and over keeps only its latest state.
const MANY_CHANGES: usize = 64;

/// Holds whichever of the earlier and the later state is not in force.
#[derive(Debug)]
pub(super) struct Change {
    /// By the sampler's clock.
    time: u64,
    other: State,
}

#[derive(Debug)]
enum State {
    Mappings(u32, Process),
    Name(ThreadId),
}

impl Machine {
    /// Takes in a synthesized `FORK` or `COMM` that was true at `time`, and returns false for any
    /// other record. There is a time only beside a sampler.
    pub(crate) fn apply_present(&mut self, record: &Record<'_>, time: Option<u64>) -> Result<bool> {
        self.changes.reserve(2)?;
        if let Some(task) = Task::parse(record).filter(|_| record.kind == RecordKind::FORK) {
            let known = self.last_thread(task.tid).map(|id| self[id]);
            if !known.is_some_and(|it| it.pid == task.pid && it.life == Life::Running) {
                self.keeping_name(task.tid, time, &mut |machine| {
                    machine.threads.add(task.pid, task.tid, None).map(drop)
                })?;
            }
            if task.pid == task.tid {
                self.start_afresh(task.pid, time)?;
            }
        } else if let Some(comm) = Comm::parse(record).filter(|_| record.kind == RecordKind::COMM) {
            // The caller's name for a thread counts for more than the system's.
            if !self.last_thread(comm.tid).is_some_and(|id| self[id].is_named_by_caller) {
                self.keeping_name(comm.tid, time, &mut |it| it.apply(record).map(drop))?;
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn keeping_name(
        &mut self,
        tid: u32,
        time: Option<u64>,
        change: &mut dyn FnMut(&mut Machine) -> Result<()>,
    ) -> Result<()> {
        let before = self.last_thread(tid);
        change(self)?;
        match time.zip(before).filter(|_| self.last_thread(tid) != before) {
            Some((time, thread)) => self.changes.push(Change { time, other: State::Name(thread) }),
            None => Ok(()),
        }
    }

    /// Empties a process for the mappings that follow.
    fn start_afresh(&mut self, pid: u32, time: Option<u64>) -> Result<()> {
        let (index, is_crowded) = (self.threads.process(pid)?, self.changes.len() > MANY_CHANGES);
        match (time, self.changes.last_mut()) {
            (None, _) => {}
            (Some(now), Some(Change { time, other: State::Mappings(last, _) }))
                if is_crowded && *last == pid =>
            {
                *time = now;
            }
            (Some(time), _) => {
                let process = &mut self.threads.processes[index as usize];
                let other = State::Mappings(pid, core::mem::replace(process, Process::new(0)));
                return self.changes.push(Change { time, other });
            }
        }
        self.threads.set_mappings(index, Process::new(0), &mut self.spaces);
        Ok(())
    }

    fn swap(&mut self, change: usize) {
        let threads = &mut self.threads;
        match &mut self.changes[change].other {
            State::Mappings(pid, other) => {
                if let Some(&index) = threads.by_pid.get(pid) {
                    core::mem::swap(&mut threads.processes[index as usize], other);
                }
            }
            State::Name(other) => {
                if let Some(current) = threads.by_tid.get_mut(&threads.all[other.index()].tid) {
                    core::mem::swap(current, other);
                }
                threads.forget_recent();
            }
        }
    }

    /// Goes back to the time of a sampler's last record, before more of them are taken in. Call
    /// [`catch_up`](Self::catch_up) after those.
    pub fn rewind(&mut self) {
        (0..self.changes.len()).rev().for_each(|change| self.swap(change));
        self.is_rewound = !self.changes.is_empty();
    }

    /// Whether records must be given to [`catch_up`](Self::catch_up) by their times.
    #[inline]
    pub(crate) fn is_rewound(&self) -> bool {
        self.is_rewound
    }

    /// Does again what [`rewind`](Self::rewind) undid, as far as it was true by `time`.
    #[cold]
    pub fn catch_up(&mut self, time: u64) {
        let is_due = |change: &&Change| self.is_rewound && change.time <= time;
        let due = self.changes.iter().take_while(is_due).count();
        if due == 0 {
            return;
        }
        for change in 0..due {
            self.swap(change);
            if let State::Mappings(_, old) = &mut self.changes[change].other {
                core::mem::replace(old, Process::new(0)).free(&mut self.spaces);
            }
        }
        self.changes.remove_range(0..due);
        self.is_rewound = !self.changes.is_empty();
    }

    /// The threads that older records may still need.
    pub(super) fn replaced_threads(&self) -> impl Iterator<Item = ThreadId> {
        self.changes.iter().filter_map(|change| match change.other {
            State::Name(thread) => Some(thread),
            State::Mappings(..) => None,
        })
    }

    /// The same for the modules of generated code.
    pub(super) fn replaced_jit_modules(&self) -> impl Iterator<Item = ModuleId> {
        self.changes.iter().filter_map(|change| match &change.other {
            State::Mappings(_, process) => process.jit,
            State::Name(_) => None,
        })
    }
}
