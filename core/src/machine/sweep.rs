//! Drops the threads and processes that have ended, and then the modules that only they had.
//!
//! ```text
//!   Running --(a sweep finds it gone)--> Missed --(`settle`)--> Over --(a sweep)--> Vacant
//! ```
//!
//! The running system is asked whether a thread is gone, since its `EXIT` record may be lost, or
//! never be sent to a sampler of another thread. By then its last samples may still lie in a ring,
//! and need its mappings. So it stays until all that was in the rings has been taken in.
//!
//! The system knows nothing of the IDs that a caller makes up. So a process that the caller described
//! stays until the caller ends it, and a thread that the caller named stays as long as its process.

use super::threads::{Life, Process};
use super::{LEVELS, Machine, Thread, ThreadId};
use crate::Result;
use crate::collections::{Strings, Vec};
use crate::module::ModuleId;

/// Whether the running system has a thread with this ID.
pub type IsRunning = fn(u32) -> bool;

/// What is referred to from outside the machine, and so must stay.
pub(crate) struct Roots {
    /// By the number of each thread.
    pub threads: Vec<bool>,
    /// By the number of each module.
    pub modules: Vec<bool>,
}

impl Machine {
    /// How many threads and modules it has.
    pub(crate) fn population(&self) -> usize {
        self.threads.all.len() - self.threads.vacant_threads.len() + self.modules.in_use()
    }

    /// The ID of each of the system's processes that is not known to have ended.
    pub fn pids(&self) -> impl Iterator<Item = u32> {
        let is_current = |id: usize, tid| self.last_thread(tid).is_some_and(|it| it.index() == id);
        let threads = self.threads.all.iter().enumerate();
        threads
            .filter(move |&(id, it)| it.life == Life::Running && is_current(id, it.tid))
            .filter(|(_, it)| !self.threads.processes[it.process as usize].is_described)
            .filter_map(|(_, thread)| (thread.pid == thread.tid).then_some(thread.pid))
    }

    /// Drops a process's mappings, and lets its threads be swept away.
    pub fn end_process(&mut self, pid: u32) -> Result<()> {
        // A process goes with its last thread, so it must have one.
        let thread = self.find_thread(pid, pid)?;
        let process = self[thread].process;
        self.threads.set_mappings(process, Process::new(0), &mut self.spaces);
        for thread in self.threads.all.iter_mut().filter(|it| it.process == process) {
            thread.is_named_by_caller = false;
            if thread.life == Life::Running {
                thread.life = Life::Exited;
            }
        }
        Ok(())
    }

    /// Says that the caller has named a thread, which then stays as long as its process.
    pub fn keep_name(&mut self, thread: ThreadId) {
        let thread = &mut self.threads.all[thread.index()];
        (thread.is_named_by_caller, thread.life) = (true, Life::Running);
    }

    /// Undoes every [`keep_name`](Self::keep_name).
    pub fn release_names(&mut self) {
        self.threads.all.iter_mut().for_each(|thread| thread.is_named_by_caller = false);
    }

    /// Says that every record from before the last sweep has been taken in.
    pub(crate) fn settle(&mut self) {
        for thread in self.threads.all.iter_mut().filter(|it| it.life == Life::Missed) {
            thread.life = Life::Over;
        }
    }

    /// Roots that hold nothing yet.
    pub(crate) fn no_roots(&self) -> Result<Roots> {
        Ok(Roots {
            threads: Vec::filled(&self.heap, self.threads.all.len(), false)?,
            modules: Vec::filled(&self.heap, self.modules.ids().len(), false)?,
        })
    }

    /// A sweep for a recorder, which holds no threads and the modules that `is_held`. It goes by
    /// `EXIT` records, and each call must come well after the one before by their times.
    pub fn sweep_exited(&mut self, is_held: &dyn Fn(ModuleId) -> bool) -> Result<Vec<bool>> {
        let mut roots = self.no_roots()?;
        self.modules.ids().for_each(|id| roots.modules[id.index()] = is_held(id));
        self.settle();
        self.sweep(roots, 0)
    }

    /// The threads whose end no record has told of.
    pub fn running_threads(&self) -> impl Iterator<Item = &Thread> {
        let current = self.threads.by_tid.unordered_values().map(|&id| &self[id]);
        current.filter(|thread| thread.life == Life::Running)
    }

    /// Drops what is over, but for `roots` and the last `spared` threads to end. Returns for each
    /// module's number whether it is vacant now. After a failure, no module has been dropped.
    pub(crate) fn sweep(&mut self, mut roots: Roots, spared: usize) -> Result<Vec<bool>> {
        self.find_gone();
        self.replaced_threads().for_each(|thread| roots.threads[thread.index()] = true);
        self.spare(&mut roots.threads, spared)?;
        self.sweep_threads(&roots.threads)?;
        self.sweep_thread_names()?;
        let generated = self.threads.processes.iter().filter_map(|process| process.jit);
        let generated = generated.chain(self.replaced_jit_modules());
        let generated = generated.chain(self.listed_code.iter().map(|(_, it)| it.module));
        let fixed = LEVELS.map(|level| self.unmapped(level));
        let image = self.kernel_image.map(|image| image.module);
        for module in self.spaces.modules().chain(generated).chain(fixed).chain(image) {
            roots.modules[module.index()] = true;
        }
        self.modules.sweep(&roots.modules)
    }

    fn find_gone(&mut self) {
        let is_sampled = self.is_sampled();
        for thread in self.threads.all.iter_mut().filter(|it| it.life != Life::Vacant) {
            let process = &self.threads.processes[thread.process as usize];
            // One with no mappings is a thread of the kernel, or is known only as another's parent.
            let is_unmapped = process.space.is_empty();
            let is_live = match thread.is_named_by_caller {
                _ if process.is_described => false,
                true => process.is_live || is_sampled && !is_unmapped,
                false => process.is_live || is_sampled || is_unmapped,
            };
            let asked = if thread.is_named_by_caller { thread.pid } else { thread.tid };
            let is_gone = match self.is_running.filter(|_| is_live) {
                Some(is_running) => !is_running(asked),
                None => thread.life != Life::Running,
            };
            thread.life = match thread.life {
                _ if !is_gone => Life::Running,
                Life::Running | Life::Exited => Life::Missed,
                later => later,
            };
        }
    }

    /// Adds to `is_kept` the threads that are not over, and the last `count` that are.
    fn spare(&mut self, is_kept: &mut [bool], count: usize) -> Result<()> {
        let threads = &mut self.threads;
        // One that was renamed, or whose ID another has now, can get no more samples.
        let is_current =
            |id: ThreadId| threads.by_tid.get(&threads.all[id.index()].tid) == Some(&id);
        let is_over = |id: ThreadId| threads.all[id.index()].life == Life::Over;
        threads.spared.retain(|&mut id| is_current(id) && is_over(id));
        let earlier = threads.spared.len();
        for id in (0..threads.all.len() as u32).map(ThreadId).filter(|&id| is_current(id)) {
            if !is_over(id) {
                is_kept[id.index()] = true;
            } else if !is_kept[id.index()] && !threads.spared[..earlier].contains(&id) {
                threads.spared.push(id)?;
            }
        }
        threads.spared.remove_range(0..threads.spared.len().saturating_sub(count));
        threads.spared.iter().for_each(|id| is_kept[id.index()] = true);
        Ok(())
    }

    /// A process goes with its last thread, unless the caller described it.
    fn sweep_threads(&mut self, is_kept: &[bool]) -> Result<()> {
        let threads = &mut self.threads;
        let mut is_needed =
            Vec::collect(&self.heap, threads.processes.iter().map(|it| it.is_described))?;
        for (thread, &is_kept) in threads.all.iter().zip(is_kept) {
            is_needed[thread.process as usize] |= is_kept;
        }
        // With this room, it cannot fail between a process and the last of its threads.
        threads.vacant_threads.reserve(threads.all.len() - threads.vacant_threads.len())?;
        threads.vacant_processes.reserve(is_needed.len() - threads.vacant_processes.len())?;
        threads.forget_recent();
        for index in (0..threads.all.len()).filter(|&index| !is_kept[index]) {
            let thread = threads.all[index];
            if thread.life == Life::Vacant {
                continue;
            }
            threads.vacant_threads.push(index as u32)?;
            (threads.all[index].life, threads.all[index].name) = (Life::Vacant, None);
            if threads.by_tid.get(&thread.tid).is_some_and(|id| id.index() == index) {
                threads.by_tid.remove(&thread.tid);
            }
            if !is_needed[thread.process as usize] && threads.by_pid.remove(&thread.pid).is_some() {
                threads.set_mappings(thread.process, Process::new(0), &mut self.spaces);
                threads.vacant_processes.push(thread.process)?;
            }
        }
        Ok(())
    }

    fn sweep_thread_names(&mut self) -> Result<()> {
        let (threads, mut names) = (&mut self.threads, Strings::new(&self.heap));
        for name in threads.all.iter().filter_map(|thread| thread.name) {
            names.intern(&threads.names[name])?;
        }
        for thread in threads.all.iter_mut() {
            thread.name = thread.name.and_then(|name| names.find(&threads.names[name]));
        }
        threads.names = names;
        Ok(())
    }
}
