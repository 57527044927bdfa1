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
    pub(super) life: Life,
    /// Its ID may then be the caller's own, as a fiber's is, and mean nothing to the system.
    pub(super) is_named_by_caller: bool,
}

/// How near a thread is to being swept away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Life {
    Running,
    /// A record told of its end.
    Exited,
    /// A sweep found it gone, but its last records may still be on their way.
    Missed,
    /// Those have come too.
    Over,
    /// It was swept away, and the next new thread gets its number.
    Vacant,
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
    /// The same for its executable mappings. An allocator maps data all the time.
    pub code_version: u64,
    /// When it began to run its program. 0 if that was before the recording.
    pub born: u64,
    /// The module of the code that it has generated.
    pub jit: Option<ModuleId>,
    /// Where it has put new code in place of old.
    pub reused: Space,
    /// Whether it was read from the running system, which can be asked whether it has ended.
    pub is_live: bool,
    /// Whether the caller made it, and so is the one to end it.
    pub is_described: bool,
}

impl Process {
    pub fn new(born: u64) -> Self {
        let (space, reused) = (Space::EMPTY, Space::EMPTY);
        let (version, code_version, is_live, is_described) = (0, 0, false, false);
        Process { space, version, code_version, born, jit: None, reused, is_live, is_described }
    }

    pub fn free(self, spaces: &mut Spaces) {
        spaces.free(self.space);
        spaces.free(self.reused);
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
    pub by_pid: HashMap<u32, u32>,
    /// The places in `all` and in `processes` that a sweep has emptied.
    pub vacant_threads: Vec<u32>,
    pub vacant_processes: Vec<u32>,
    /// The threads that are over and have been spared, in the order of their end.
    pub spared: Vec<ThreadId>,
}

const UNKNOWN: u32 = u32::MAX;
const RECENT: usize = 64;

/// Puts `item` in a vacant place or else at the end, and returns its index.
fn place<T>(items: &mut Vec<T>, vacant: &mut Vec<u32>, item: T) -> Result<u32> {
    if let Some(index) = vacant.pop() {
        items[index as usize] = item;
        return Ok(index);
    }
    let index = next_index(items.len())?;
    items.push(item).map(|()| index)
}

impl Threads {
    pub fn new(heap: &Heap) -> Self {
        Threads {
            names: Strings::new(heap),
            all: Vec::new(heap),
            processes: Vec::new(heap),
            by_tid: HashMap::new(heap),
            recent: [ThreadId(u32::MAX); RECENT],
            by_pid: HashMap::new(heap),
            vacant_threads: Vec::new(heap),
            vacant_processes: Vec::new(heap),
            spared: Vec::new(heap),
        }
    }

    /// The process with this ID, which is added if it is new.
    pub fn process(&mut self, pid: u32) -> Result<u32> {
        if let Some(&process) = self.by_pid.get(&pid) {
            return Ok(process);
        }
        self.by_pid.reserve(1)?;
        let process = place(&mut self.processes, &mut self.vacant_processes, Process::new(0))?;
        self.by_pid.insert(pid, process).map(|_| process)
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

    pub fn add(&mut self, pid: u32, tid: u32, name: Option<StringId>) -> Result<ThreadId> {
        let (process, life) = (self.process(pid)?, Life::Running);
        let thread = Thread { pid, tid, name, process, life, is_named_by_caller: false };
        self.by_tid.reserve(1)?;
        let id = ThreadId(place(&mut self.all, &mut self.vacant_threads, thread)?);
        self.by_tid.insert(tid, id)?;
        self.recent[tid as usize % RECENT] = id;
        Ok(id)
    }

    pub fn note_exit(&mut self, tid: u32) {
        if let Some(id) = self.by_tid.get(&tid)
            && let life @ Life::Running = &mut self.all[id.index()].life
        {
            *life = Life::Exited;
        }
    }

    pub fn forget_recent(&mut self) {
        self.recent = [ThreadId(u32::MAX); RECENT];
    }

    pub fn rename(&mut self, comm: &Comm<'_>, time: u64, spaces: &mut Spaces) -> Result<()> {
        let id = self.find(comm.pid, comm.tid)?;
        let name = self.names.intern(comm.name)?;
        let thread = &mut self.all[id.index()];
        let process = thread.process;
        if comm.is_exec {
            // A thread that calls exec takes the ID of the first one, which has exited for that.
            thread.life = Life::Running;
        }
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
        let Process { space, version, code_version, jit, reused, .. } =
            &self.processes[parent.process as usize];
        // A synthesized fork has a time only if a recorder saw the real one. See `describe`.
        let inherited = jit.filter(|_| !task.is_synthesized || task.time != 0);
        let mappings = match task.is_synthesized {
            true => Process::new(task.time),
            false => Process {
                space: spaces.copy(space),
                version: *version,
                code_version: *code_version,
                reused: spaces.copy(reused),
                ..Process::new(time)
            },
        };
        self.set_mappings(self.all[child.index()].process, mappings, spaces);
        Ok(inherited)
    }

    pub fn set_mappings(&mut self, process: u32, mappings: Process, spaces: &mut Spaces) {
        core::mem::replace(&mut self.processes[process as usize], mappings).free(spaces);
    }
}
