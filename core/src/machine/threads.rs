//! Threads, their names, and the processes that they belong to.

use core::ops::Deref;

use super::spaces::{Space, Spaces};
use crate::collections::{HashMap, StringId, Strings, Vec, index_type, next_index};
use crate::format::{Comm, Task};
use crate::module::ModuleId;
use crate::{Heap, Result};

index_type! {
    /// One thread under one name. A rename, an exec or a reused thread ID gives a new one.
    ThreadId
}

/// What is known of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    /// The process, or `u32::MAX` if that is not known.
    pub pid: u32,
    /// The thread, or `u32::MAX` if that is not known.
    pub tid: u32,
    /// `None` until a record names the thread. Earlier samples then get that name too.
    pub(super) name: Option<StringId>,
    pub(super) process: u32,
}

/// What a thread is called. Derefs to the text.
#[derive(Clone, Debug)]
pub enum ThreadLabel<'a> {
    /// Its name.
    Name(&'a [u8]),
    /// A colon and its ID.
    Number(heapless::String<12>),
}

impl Deref for ThreadLabel<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            ThreadLabel::Name(name) => name,
            ThreadLabel::Number(text) => text.as_bytes(),
        }
    }
}

#[derive(Debug)]
pub(super) struct Process {
    pub space: Space,
    /// Changes with the mappings, and is never the same in two processes that differ in them.
    pub version: u64,
    /// When it began to run its program. 0 if that was before the recording.
    pub born: u64,
    /// The module of the code that it has generated.
    pub jit: Option<ModuleId>,
    /// Where it has put new code in place of old.
    pub reused: Space,
}

impl Process {
    fn new(born: u64) -> Self {
        Process { space: Space::EMPTY, version: 0, born, jit: None, reused: Space::EMPTY }
    }
}

/// Every thread and process that was seen, found by TID and PID.
#[derive(Debug)]
pub(super) struct Threads {
    pub names: Strings,
    pub all: Vec<Thread>,
    pub processes: Vec<Process>,
    pub by_tid: HashMap<u32, ThreadId>,
    /// Some of `by_tid`, by the low bits of their IDs.
    recent: [ThreadId; RECENT],
    by_pid: HashMap<u32, u32>,
}

const UNKNOWN: u32 = u32::MAX;
const RECENT: usize = 64;

impl Threads {
    pub fn new(heap: &Heap) -> Self {
        Threads {
            names: Strings::new(heap),
            all: Vec::new(heap),
            processes: Vec::new(heap),
            by_tid: HashMap::new(heap),
            recent: [ThreadId(u32::MAX); RECENT],
            by_pid: HashMap::new(heap),
        }
    }

    /// The process with this ID, which is added if it is new.
    pub fn process(&mut self, pid: u32) -> Result<u32> {
        if let Some(&process) = self.by_pid.get(&pid) {
            return Ok(process);
        }
        let process = next_index(self.processes.len())?;
        self.processes.reserve(1)?;
        self.by_pid.insert(pid, process)?;
        self.processes.push(Process::new(0))?;
        Ok(process)
    }

    /// The thread that has these IDs now, which is added if it is new.
    #[inline(always)]
    pub fn find(&mut self, pid: u32, tid: u32) -> Result<ThreadId> {
        let recent = self.recent[tid as usize % RECENT];
        match self.all.get(recent.index()) {
            Some(thread) if (thread.pid, thread.tid) == (pid, tid) => Ok(recent),
            _ => self.search(pid, tid),
        }
    }

    #[inline(never)]
    fn search(&mut self, pid: u32, tid: u32) -> Result<ThreadId> {
        match self.by_tid.get(&tid) {
            Some(&id) if self.all[id.index()].pid == pid || pid == UNKNOWN => {
                self.recent[tid as usize % RECENT] = id;
                Ok(id)
            }
            _ => self.add_unannounced(pid, tid),
        }
    }

    /// A thread with no fork on record. Exiting threads of all processes have the ID -1.
    #[cold]
    fn add_unannounced(&mut self, pid: u32, tid: u32) -> Result<ThreadId> {
        let is_idle = tid == 0;
        let name = if is_idle { Some(self.names.intern(b"swapper")?) } else { None };
        self.add(pid, tid, name)
    }

    fn add(&mut self, pid: u32, tid: u32, name: Option<StringId>) -> Result<ThreadId> {
        let id = ThreadId(next_index(self.all.len())?);
        let process = self.process(pid)?;
        self.all.reserve(1)?;
        self.by_tid.insert(tid, id)?;
        self.recent[tid as usize % RECENT] = id;
        self.all.push(Thread { pid, tid, name, process })?;
        Ok(id)
    }

    pub fn rename(&mut self, comm: &Comm<'_>, time: u64, spaces: &mut Spaces) -> Result<()> {
        let id = self.find(comm.pid, comm.tid)?;
        let name = self.names.intern(comm.name)?;
        let thread = &mut self.all[id.index()];
        let process = thread.process;
        if *thread.name.get_or_insert(name) != name {
            self.add(comm.pid, comm.tid, Some(name))?;
        }
        if comm.is_exec {
            self.set_mappings(process, Process::new(time), spaces);
        }
        Ok(())
    }

    /// Returns the module of the generated code that a new process inherits.
    pub fn fork(
        &mut self,
        task: &Task,
        time: u64,
        spaces: &mut Spaces,
    ) -> Result<Option<ModuleId>> {
        let parent = self.find(task.parent_pid, task.parent_tid)?;
        let parent = self.all[parent.index()];
        // The parent of a thread that was already running is not what it was copied from.
        let name = parent.name.filter(|_| !task.is_synthesized || task.pid == task.parent_pid);
        let child = self.add(task.pid, task.tid, name)?;
        if task.pid == task.parent_pid || task.pid != task.tid {
            return Ok(None);
        }
        let Process { space, version, jit, reused, .. } = &self.processes[parent.process as usize];
        let inherited = jit.filter(|_| !task.is_synthesized);
        let mappings = match task.is_synthesized {
            true => Process::new(0),
            false => Process {
                space: spaces.copy(space),
                version: *version,
                reused: spaces.copy(reused),
                ..Process::new(time)
            },
        };
        self.set_mappings(self.all[child.index()].process, mappings, spaces);
        Ok(inherited)
    }

    fn set_mappings(&mut self, process: u32, mappings: Process, spaces: &mut Spaces) {
        let old = core::mem::replace(&mut self.processes[process as usize], mappings);
        spaces.free(old.space);
        spaces.free(old.reused);
    }
}
