//! Sums up system calls by thread.

use std::collections::HashMap;

use perfcore_core::collections::CompactSort;

use super::{Call, Syscall};
use crate::durations::Durations;

/// The calls of one kind.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct CallSums {
    pub calls: u64,
    pub errors: u64,
    /// Of those whose start was seen.
    pub durations: Durations,
}

/// The calls of one thread.
#[derive(Debug, Default)]
#[allow(missing_docs)]
pub struct ThreadSums {
    pub tid: u32,
    /// The last name that it had.
    pub comm: Vec<u8>,
    /// Entries and exits.
    pub events: u64,
    pub calls: HashMap<Syscall, CallSums>,
}

/// The calls of all threads.
#[derive(Debug, Default)]
pub struct Summary {
    running: HashMap<u32, ThreadSums>,
    ended: Vec<ThreadSums>,
}

impl Summary {
    /// Takes a call that has returned, or that has lasted for `duration` when the trace ends.
    pub fn add(&mut self, call: &Call, duration: Option<u64>) {
        let thread = self.running.entry(call.tid).or_default();
        thread.tid = call.tid;
        thread.comm.clone_from(&call.comm);
        thread.events += u64::from(call.entry.is_some()) + u64::from(call.exit.is_some());
        // A thread that starts a program for another ABI keeps one row for each name.
        let key = match call.syscall.name {
            "" => call.syscall,
            name => Syscall { name, entry: "", number: 0, is_64_bit: false },
        };
        let sums = thread.calls.entry(key).or_default();
        sums.calls += 1;
        sums.errors += u64::from(call.error().is_some());
        duration.into_iter().for_each(|duration| sums.durations.add(duration));
    }

    /// Another thread may get this ID.
    pub fn end_thread(&mut self, tid: u32) {
        self.ended.extend(self.running.remove(&tid));
    }

    /// The busiest comes last, next to the prompt.
    pub fn into_threads(mut self) -> Vec<ThreadSums> {
        self.ended.extend(self.running.into_values());
        self.ended.sort_compactly_by_key(|thread| (thread.events, thread.tid));
        self.ended
    }
}
