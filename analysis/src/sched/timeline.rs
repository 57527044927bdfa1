//! Follows every thread through wake-ups and switches. Threads go by the kernel's own IDs here.

use perfcore_core::collections::{CompactSort, HashMap, Vec};
use perfcore_core::wait::{State, TaskState};
use perfcore_core::{Heap, Result};

use super::task::{Delays, Task, Whereabouts};

/// When and where something happened.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// Nanoseconds.
    pub time: u64,
    #[allow(missing_docs)]
    pub cpu: u32,
    /// Whether it counts. Other moments only show where the threads are.
    pub is_selected: bool,
}

/// The nanoseconds that led up to a thread's leaving a CPU. Each is 0 if it is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slice {
    /// Off the CPU.
    pub wait: u64,
    /// The end of that, in which it was able to run.
    pub delay: u64,
    /// On the CPU.
    pub run: u64,
}

/// All threads of a recording.
#[derive(Debug)]
pub struct Timeline {
    /// In the order in which they were met. An ID that is used again has a new one.
    pub tasks: Vec<Task>,
    /// How often a thread left a CPU that it was not seen to get, or the like.
    pub gaps: u64,
    /// The first and the last switch that were selected, in the file that is being read.
    span: Option<(u64, u64)>,
    /// The time between those in the files before it.
    earlier: Option<u64>,
    by_id: HashMap<u32, usize>,
    /// For each CPU, its number again and the index of its idle task.
    idle: HashMap<u32, (u32, usize)>,
    losses: u64,
}

impl Timeline {
    /// Allocates nothing.
    pub fn new(heap: &Heap) -> Self {
        let (tasks, by_id, idle) = (Vec::new(heap), HashMap::new(heap), HashMap::new(heap));
        Timeline { tasks, gaps: 0, span: None, earlier: None, by_id, idle, losses: 0 }
    }

    /// The index of the thread that has `id` now, which is added if it is new.
    pub fn find(&mut self, id: u32, cpu: u32) -> Result<usize> {
        let index = match id {
            0 => self.idle.get_or_insert(cpu, (cpu, self.tasks.len()))?.1,
            _ => *self.by_id.get_or_insert(id, self.tasks.len())?,
        };
        if index == self.tasks.len() {
            self.tasks.push(Task { tid: id, losses: self.losses, ..Task::default() })?;
        }
        let task = &mut self.tasks[index];
        if std::mem::replace(&mut task.losses, self.losses) != self.losses {
            task.now = Whereabouts::default();
        }
        Ok(index)
    }

    /// Each CPU that has had a switch, in order, with its idle task.
    pub fn cpus(&self) -> impl Iterator<Item = (u32, &Task)> {
        let mut cpus = std::vec::Vec::from_iter(self.idle.unordered_values().copied());
        cpus.sort_compactly();
        cpus.into_iter().map(|(cpu, index)| (cpu, &self.tasks[index]))
    }

    /// Any thread may have run unseen, so no time is measured across a loss.
    pub fn lose_records(&mut self) {
        self.losses += 1;
    }

    /// The time from the first to the last switch that was selected, summed over the files.
    pub fn elapsed(&self) -> Option<u64> {
        let own = self.span.map(|(first, last)| last.saturating_sub(first));
        own.into_iter().chain(self.earlier).reduce(u64::saturating_add)
    }

    /// Starts on one of several files. In another run, an ID may be that of another thread.
    pub fn enter_file(&mut self, is_same_run: bool) {
        (self.earlier, self.span) = (self.elapsed(), None);
        self.losses = 0;
        for task in self.tasks.iter_mut() {
            (task.now, task.losses) = (Whereabouts::default(), 0);
        }
        if !is_same_run {
            self.by_id.clear();
        }
    }

    /// A new thread has this ID.
    pub fn fork(&mut self, id: u32) {
        self.by_id.remove(&id);
    }

    /// Takes the wake-up of the thread with this index.
    pub fn wake(&mut self, index: usize, time: u64) {
        let now = &mut self.tasks[index].now;
        let was_preempted = now.ready_at.is_some() && now.ready_at == now.left_at;
        // A thread that is woken twice has run in between, and the first wake-up is over.
        if now.running.is_none() && !was_preempted {
            now.left_at = now.left_at.filter(|_| now.ready_at.is_none());
            now.ready_at = Some(time);
        }
    }

    /// Takes a switch between the threads with these indexes.
    pub fn switch(&mut self, at: Moment, state: TaskState, [from, to]: [usize; 2]) -> Slice {
        if at.is_selected {
            self.span = Some((self.span.map_or(at.time, |(first, _)| first), at.time));
        }
        let is_runnable = state.state() == Some(State::Runnable);
        let slice = self.switch_out(at, from, is_runnable);
        self.switch_in(at, to);
        slice
    }

    fn switch_out(&mut self, at: Moment, index: usize, is_runnable: bool) -> Slice {
        let task = &mut self.tasks[index];
        let ready_at = is_runnable.then_some(at.time);
        let left = Whereabouts { left_at: Some(at.time), ready_at, running: None };
        let was = std::mem::replace(&mut task.now, left);
        task.switches += u64::from(at.is_selected);
        let Some((_, since)) = was.running.filter(|&(cpu, _)| cpu == at.cpu) else {
            self.gaps += u64::from(was.left_at.is_some() || was.running.is_some());
            return Slice::default();
        };
        let run = at.time.saturating_sub(since);
        if at.is_selected {
            task.runs.add(run);
        }
        let until_then = |time: Option<u64>| time.map_or(0, |time| since.saturating_sub(time));
        Slice { wait: until_then(was.left_at), delay: until_then(was.ready_at), run }
    }

    fn switch_in(&mut self, at: Moment, index: usize) {
        let task = &mut self.tasks[index];
        if task.now.running.is_some() {
            task.now = Whereabouts::default();
            self.gaps += 1;
        } else if at.is_selected {
            // As in perf, a thread that is first met here counts once, with no delay.
            let is_new = task.now.left_at.is_none() && task.losses == 0;
            if let Some(since) = task.now.ready_at.or(is_new.then_some(at.time)) {
                let delay = at.time.saturating_sub(since);
                let one = Delays { count: 1, total: delay, longest: delay, longest_end: at.time };
                task.delays.merge(one);
            }
        }
        task.now.running = Some((at.cpu, at.time));
    }
}
