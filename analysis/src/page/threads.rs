//! The threads and the kinds of wait that a page's entries refer to by number.

use std::io;

use perfcore_core::collections::{Interner, Vec as HeapVec};
use perfcore_core::machine::{Machine, ThreadId};
use perfcore_core::profile::{View, Waited};
use perfcore_core::wait::{State, Waker};
use perfcore_core::{Heap, Result};

use crate::json::Json;

pub struct PageThreads {
    /// See [`Machine::timeline_threads`].
    standing_for: HeapVec<ThreadId>,
    threads: Vec<ThreadId>,
    /// By the index of a `ThreadId`, its place among those plus one.
    numbers: Vec<u32>,
    /// A state, and the tag of a waker.
    waits: Interner<(u8, Option<u64>)>,
}

/// The same as rows of JSON.
pub struct ThreadRows {
    threads: Vec<String>,
    waits: Vec<String>,
}

impl PageThreads {
    pub fn new(machine: &Machine) -> Result<Self> {
        let (standing_for, waits) = (machine.timeline_threads()?, Interner::new(&Heap::global()));
        Ok(PageThreads {
            threads: Vec::new(),
            numbers: vec![0; standing_for.len()],
            standing_for,
            waits,
        })
    }

    pub fn number(&mut self, thread: ThreadId) -> u32 {
        let thread = self.standing_for[thread.index()];
        if self.numbers[thread.index()] == 0 {
            self.threads.push(thread);
            self.numbers[thread.index()] = self.threads.len() as u32;
        }
        self.numbers[thread.index()] - 1
    }

    /// It is 0 for a sample that is no wait.
    pub fn number_of_wait(&mut self, wait: Option<Waited>) -> Result<u32> {
        wait.map_or(Ok(0), |wait| Ok(self.waits.intern((wait.state as u8, wait.waker))? + 1))
    }

    pub fn describe(&self, view: &mut View<'_>) -> Result<ThreadRows> {
        let machine = view.namer.machine;
        let name = |thread| Json::text(&machine.thread_label(thread));
        let threads = Vec::from_iter(self.threads.iter().map(|&id| {
            let (pid, tid) = (machine[id].pid, machine[id].tid);
            let process = name(machine.last_thread_beside(id, pid).unwrap_or(id));
            format!("[{},{},{},{process}]", pid.cast_signed(), tid.cast_signed(), name(id))
        }));
        let (mut waits, mut waker) = (Vec::new(), HeapVec::new(&Heap::global()));
        for &(state, tag) in self.waits.iter() {
            waker.clear();
            let mut thread = 0;
            if let Some(tag) = tag {
                match view.profile.tags.waker(tag) {
                    Ok(Waker::Unknown | Waker::NotNeeded | Waker::Never) => {}
                    Ok(_) => view.write_waker(tag, &mut waker)?,
                    Err(id) => {
                        view.write_waker(tag, &mut waker)?;
                        thread = self.numbers[self.standing_for[id.index()].index()];
                    }
                }
            }
            let (state, thread) = (State::from_number(state.into()).name(), i64::from(thread) - 1);
            waits.push(format!("[\"{state}\",{},{thread}]", Json::text(&waker)));
        }
        Ok(ThreadRows { threads, waits })
    }
}

impl ThreadRows {
    pub fn write(&self, json: &mut Json<'_>) -> io::Result<()> {
        json.key("threads")?.array(&self.threads, Json::literal)?;
        json.key("waits")?.array(&self.waits, Json::literal)
    }
}
