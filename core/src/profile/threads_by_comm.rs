//! Lets one thread stand for all that have its name.

use crate::collections::{Strings, Vec};
use crate::machine::{Machine, ThreadId, ThreadLabel};
use crate::{Heap, Result};

/// Maps each thread to the first one that had its name, so that they share their buckets.
#[derive(Debug)]
pub(super) struct ThreadsByComm {
    names: Strings,
    by_name: Vec<Option<ThreadId>>,
    by_thread: Vec<Option<ThreadId>>,
}

impl ThreadsByComm {
    pub fn new(heap: &Heap) -> Self {
        ThreadsByComm {
            names: Strings::new(heap),
            by_name: Vec::new(heap),
            by_thread: Vec::new(heap),
        }
    }

    /// The first thread that was asked for with the name of this one.
    #[inline]
    pub fn first(&mut self, machine: &Machine, thread: ThreadId) -> Result<ThreadId> {
        match self.by_thread.get(thread.index()) {
            Some(&Some(first)) => Ok(first),
            _ => self.add(machine, thread),
        }
    }

    #[cold]
    fn add(&mut self, machine: &Machine, thread: ThreadId) -> Result<ThreadId> {
        self.by_thread.resize(machine.threads().len(), None)?;
        let first = match machine.thread_label(thread) {
            // It may get any name later.
            ThreadLabel::Number(_) => thread,
            ThreadLabel::Name(name) => {
                let name = self.names.intern(name)?.index();
                self.by_name.resize(self.by_name.len().max(name + 1), None)?;
                *self.by_name[name].get_or_insert(thread)
            }
        };
        Ok(*self.by_thread[thread.index()].insert(first))
    }
}
