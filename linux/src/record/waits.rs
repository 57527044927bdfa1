//! Turns the recorder's context switches and wake-ups into the samples of `offcpu-time`.

use std::collections::HashMap;

use perfcore_core::collections::Vec;
use perfcore_core::format::{Attr, AttrFlags, Comm, Metadata, SampleId, SampleLayout, SampleType};
use perfcore_core::format::{Record, RecordKind, SwitchEvents, SwitchIn, Task};
use perfcore_core::machine::{Machine, ThreadLabel};
use perfcore_core::wait::WaitTracker;
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Result};

use crate::measure::{self, Sampler, System, WaitRole, is_in_pid_namespace, thread_name};
use crate::measure::{describe_machine, describe_tracepoints};

/// How long the name of a thread that is not followed is believed, in nanoseconds.
const NAME_LIFE: u64 = 1_000_000_000;

/// What the attribute of `context-switches` would be if the kernel had made the waits.
pub(super) fn as_stored(mut attr: Attr) -> Attr {
    attr.sample_type |= SampleType::PERIOD | SampleType::RAW;
    attr
}

/// Joins a [`WaitTracker`] to the events of a sampler.
pub(super) struct RecordedWaits {
    pub tracker: WaitTracker,
    /// The index of `offcpu-time`. The events from here on are only for the tracker.
    pub event: usize,
    /// The threads whose switches are recorded, or `None` for all that there are.
    pub threads: Option<std::vec::Vec<u32>>,
    /// Whether a new thread gets the events of its parent.
    inherits: bool,
    /// Whether the switch records were asked for, and so are stored too.
    pub keeps_switches: bool,
    /// The wakers that are not followed, with when their names were last read.
    outsiders: HashMap<u32, u64>,
}

impl RecordedWaits {
    /// `None` if the sampler takes no waits.
    pub fn new(
        system: &System,
        sampler: &Sampler,
        live: &mut Metadata,
        stored: &Metadata,
    ) -> measure::Result<Option<Self>> {
        let index = |role| sampler.events().position(|event| event.wait_role == Some(role));
        let Some(event) = index(WaitRole::Stacks) else { return Ok(None) };
        // The tracker needs the kernel's version, and the formats of tracepoints that are not stored.
        describe_machine(system, live)?;
        describe_tracepoints(sampler, live)?;
        let events = SwitchEvents {
            stacks: event,
            sched_switch: index(WaitRole::States),
            wakeups: index(WaitRole::Wakeups),
            switch_in: SwitchIn::Record,
        };
        let off_cpu = &stored.events()[event];
        let mut tracker =
            WaitTracker::new(live, events, (*off_cpu.layout(), off_cpu.ids().first().copied()));
        tracker.is_in_container = is_in_pid_namespace();
        let keeps_switches = stored.has_switch_records();
        let threads = sampler.attached_threads();
        Ok(Some(RecordedWaits {
            tracker,
            event,
            threads,
            inherits: off_cpu.attr().flags.has(AttrFlags::INHERIT),
            keeps_switches,
            outsiders: HashMap::new(),
        }))
    }

    /// Keeps [`threads`](Self::threads) up to date, for when the recording goes on after a pause.
    pub fn follow_threads(&mut self, record: &Record<'_>) {
        let Some(threads) = &mut self.threads else { return };
        let (tid, is_followed) = match (Task::parse(record), Comm::parse(record)) {
            (Some(task), _) if !task.is_synthesized => {
                (task.tid, record.kind == RecordKind::FORK && self.inherits)
            }
            // A command's events start with its program.
            (_, Some(comm)) if comm.is_exec => (comm.tid, true),
            _ => return,
        };
        threads.retain(|&known| known != tid);
        threads.extend(is_followed.then_some(tid));
    }

    /// Makes a `COMM` record for a waker whose name no record of the kernel's will tell.
    pub fn name_waker(
        &mut self,
        machine: &mut Machine,
        origin: &SampleId,
        layout: &SampleLayout,
    ) -> Result<Vec<u8>> {
        let mut record = Vec::new(self.tracker.made.heap());
        let (thread, now) =
            (machine.find_thread(origin.pid, origin.tid)?, origin.time.unwrap_or(0));
        let label = machine.thread_label(thread);
        let is_due = match self.outsiders.get(&origin.tid) {
            Some(&read_at) => now.saturating_sub(read_at) > NAME_LIFE,
            None => matches!(label, ThreadLabel::Number(_)) || !self.tracker.follows(origin.tid),
        };
        if is_due {
            if self.outsiders.len() == self.outsiders.capacity() {
                self.outsiders.retain(|_, read_at| now.saturating_sub(*read_at) <= NAME_LIFE);
            }
            self.outsiders.insert(origin.tid, now);
            if let Some(name) = thread_name(origin.tid).filter(|name| **name != *label) {
                let mut comm = Comm::default();
                (comm.pid, comm.tid, comm.name) = (origin.pid, origin.tid, &name);
                Encoder::new(&mut record, Endian::NATIVE).comm(&comm, layout, origin)?;
            }
        }
        Ok(record)
    }
}
