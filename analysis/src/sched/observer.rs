//! Turns samples into the steps of a [`Timeline`].

use perfcore_core::collections::HashMap;
use perfcore_core::format::{self, Metadata, RecordKind, SampleId};
use perfcore_core::machine::ThreadId;
use perfcore_core::read::Entry;
use perfcore_core::resolve::{Namer, Observer, ResolvedSample};
use perfcore_core::tracepoint::{FieldReader, FieldValue};
use perfcore_core::wait::{SchedSwitch, TaskState};
use perfcore_core::{Heap, Query, Result};

use super::{Moment, Slice, Task, Timeline};

pub(super) const SWITCH: &str = "sched:sched_switch";
const WAKING: &str = "sched:sched_waking";
const WAKEUP: &str = "sched:sched_wakeup";
const WAKEUP_NEW: &str = "sched:sched_wakeup_new";
const RUNTIME: &str = "sched:sched_stat_runtime";
const FORK: &str = "sched:sched_process_fork";
const MIGRATION: &str = "sched:sched_migrate_task";

/// What is recorded. A machine needs one tracepoint of each list, and the first is best.
pub const TRACEPOINTS: [&[&str]; 6] =
    [&[SWITCH], &[RUNTIME], &[FORK], &[WAKEUP_NEW], &[MIGRATION], &[WAKING, WAKEUP]];

/// What the running thread did to another.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Action {
    /// It gave it the CPU.
    Switch(TaskState, Slice),
    Wake,
    Migrate {
        from: u64,
        to: u64,
    },
}

/// One line of the history.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Step<'a> {
    pub at: Moment,
    pub running: &'a Task,
    pub action: Action,
    pub other: &'a Task,
    pub sample: &'a ResolvedSample<'a>,
}

/// Takes each step that is selected.
pub type Visit<'a> = dyn FnMut(&Step<'_>, &mut Namer<'_>) -> Result<()> + 'a;

/// A timeline, and what joins its threads with those of the records.
pub(super) struct Threads {
    pub timeline: Timeline,
    /// By the IDs that records have.
    parents: HashMap<u32, u32>,
    /// Whether those are not the kernel's own, which tracepoints have.
    is_in_container: bool,
}

impl Threads {
    /// The index of a thread that a tracepoint names.
    fn named(&mut self, namer: &Namer<'_>, id: u32, name: &[u8], cpu: u32) -> Result<usize> {
        let index = self.timeline.find(id, cpu)?;
        let task = &mut self.timeline.tasks[index];
        task.rename(name);
        if task.pid.is_none() && !self.is_in_container {
            let pid = namer.machine.last_thread(id).map(|thread| namer.machine[thread].pid);
            task.pid = pid.filter(|&pid| pid != u32::MAX);
            task.parent = self.parents.get(&id).copied();
        }
        Ok(index)
    }

    /// The index of the thread that a sample was taken in, which the kernel knows as `id`.
    fn running(
        &mut self,
        namer: &Namer<'_>,
        id: u32,
        sample: &ResolvedSample<'_>,
    ) -> Result<usize> {
        let SampleId { pid, tid, cpu, .. } = sample.fields.origin;
        let index = self.timeline.find(id, cpu.unwrap_or(0))?;
        let task = &mut self.timeline.tasks[index];
        // A thread that has exited has the ID -1, and one outside the container has 0.
        self.is_in_container |= tid != id && tid != u32::MAX;
        if tid.cast_signed() > 0 {
            (task.pid, task.tid, task.parent) = (Some(pid), tid, self.parents.get(&tid).copied());
        }
        if tid.cast_signed() > 0 || id == 0 {
            task.rename(&namer.machine.thread_label(sample.thread));
        }
        Ok(index)
    }
}

/// The fields that the tracepoints other than `sched_switch` have between them.
#[derive(Default)]
struct Fields<'a> {
    running: u32,
    comm: &'a [u8],
    pid: u32,
    runtime: u64,
    from: u64,
    to: u64,
}

impl<'a> Fields<'a> {
    fn parse(values: &mut dyn Iterator<Item = FieldValue<'a>>) -> Option<Self> {
        let mut fields = Fields::default();
        for value in values {
            match value.name {
                b"common_pid" => fields.running = value.number() as u32,
                b"comm" | b"child_comm" => fields.comm = value.text(),
                b"pid" | b"child_pid" => fields.pid = value.number() as u32,
                b"runtime" => fields.runtime = value.number(),
                b"orig_cpu" => fields.from = value.number(),
                b"dest_cpu" => fields.to = value.number(),
                _ => {}
            }
        }
        (fields.pid != 0).then_some(fields)
    }
}

pub(super) struct Scheduler<'a, 'b> {
    pub threads: Threads,
    query: &'a Query,
    visit: &'a mut Visit<'b>,
    fields: FieldReader,
    /// Which of several files is being read, and its run.
    file: (Option<u16>, Option<u32>),
}

impl<'a, 'b> Scheduler<'a, 'b> {
    pub fn new(heap: &Heap, query: &'a Query, visit: &'a mut Visit<'b>) -> Self {
        let (timeline, parents) = (Timeline::new(heap), HashMap::new(heap));
        let threads = Threads { timeline, parents, is_in_container: false };
        Scheduler { threads, query, visit, fields: FieldReader::new(heap), file: (None, None) }
    }

    /// Measures no time from one of several files to the next, unless they are parts with no gap.
    fn follow_files(&mut self, metadata: &Metadata) {
        let (file, run) = std::mem::replace(&mut self.file, (metadata.file(), metadata.run()));
        if file != metadata.file() && !metadata.continues() {
            self.threads.timeline.enter_file(run == metadata.run());
            self.threads.parents.clear();
            self.threads.is_in_container = false;
        }
    }
}

/// Which of the [`TRACEPOINTS`] an event is, unless the recording has a better one.
fn tracepoint_of(metadata: &Metadata, event: usize) -> Option<&'static str> {
    let events = metadata.events();
    let name = TRACEPOINTS.iter().copied().flatten().find(|it| events[event].is_tracepoint(it))?;
    (*name != WAKEUP || !events.iter().any(|it| it.is_tracepoint(WAKING) && !it.is_absent()))
        .then_some(name)
}

impl Observer for Scheduler<'_, '_> {
    fn sample(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        sample: &ResolvedSample<'_>,
    ) -> Result<()> {
        self.follow_files(metadata);
        let (origin, threads) = (&sample.fields.origin, &mut self.threads);
        let (Some(time), Some(cpu), Some(tracepoint)) =
            (origin.time, origin.cpu, tracepoint_of(metadata, sample.event))
        else {
            return Ok(());
        };
        let at = Moment { time, cpu, is_selected: self.query.selects(origin) };
        let values = &mut self.fields.read(metadata, sample.event, sample.fields.raw)?;
        let (running, action, other) = if tracepoint == SWITCH {
            let Some(switch) = SchedSwitch::parse(values) else { return Ok(()) };
            // A CPU that is never idle is listed too.
            threads.timeline.find(0, cpu)?;
            threads.running(namer, switch.prev_pid, sample)?;
            let from = threads.named(namer, switch.prev_pid, switch.prev_comm, cpu)?;
            let to = threads.named(namer, switch.next_pid, switch.next_comm, cpu)?;
            let slice = threads.timeline.switch(at, switch.prev_state, [from, to]);
            (from, Action::Switch(switch.prev_state, slice), to)
        } else {
            let Some(fields) = Fields::parse(values) else { return Ok(()) };
            if tracepoint == FORK {
                threads.timeline.fork(fields.pid);
            }
            let running = threads.running(namer, fields.running, sample)?;
            let other = threads.named(namer, fields.pid, fields.comm, cpu)?;
            let task = &mut threads.timeline.tasks[other];
            let action = match tracepoint {
                FORK => return Ok(()),
                RUNTIME => {
                    let runtime = if at.is_selected { fields.runtime } else { 0 };
                    task.charged = task.charged.saturating_add(runtime);
                    return Ok(());
                }
                MIGRATION => {
                    task.migrations += u64::from(at.is_selected);
                    Action::Migrate { from: fields.from, to: fields.to }
                }
                _ => {
                    threads.timeline.wake(other, time);
                    Action::Wake
                }
            };
            (running, action, other)
        };
        let (running, other) = (&threads.timeline.tasks[running], &threads.timeline.tasks[other]);
        let step = &Step { at, running, action, other, sample };
        if at.is_selected { (self.visit)(step, namer) } else { Ok(()) }
    }

    fn other(
        &mut self,
        metadata: &Metadata,
        _: &mut Namer<'_>,
        entry: &Entry<'_>,
        _: Option<(SampleId, ThreadId)>,
    ) -> Result<()> {
        self.follow_files(metadata);
        match (entry.record.kind, format::Task::parse(&entry.record)) {
            (RecordKind::LOST, _) => self.threads.timeline.lose_records(),
            (RecordKind::FORK, Some(task)) => {
                _ = self.threads.parents.insert(task.tid, task.parent_tid)?
            }
            _ => {}
        }
        Ok(())
    }
}
