//! Follows each thread from switch to switch, and makes a sample of each wait.

use super::{SchedSwitch, SchedWakeup, State, Wait, Waker};
use crate::collections::{CompactSort, HashMap, Vec};
use crate::format::{
    AttrFlags, SampleLayout, Switch, SwitchEvents, SwitchIn, Task, Words, simpleperf,
};
use crate::format::{Context, CpuMode, Feature, Metadata, Record, RecordKind, Sample, SampleId};
use crate::machine::Machine;
use crate::tracepoint::FieldReader;
use crate::write::Encoder;
use crate::{Endian, Fault, FaultKind, Faults, Heap, Result};

/// What fits in a record beside the other fields.
const MOST_STACK_WORDS: usize = 8000;
const MOST_WAKER_WORDS: usize = 64;

/// The ways in which the kernel tells of one switch out, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Notice {
    Tracepoint,
    Stack,
    Record,
}

/// A thread that already slept when the recording began.
#[derive(Clone, Copy, Debug)]
pub struct Sleeper<'a> {
    /// The thread, and the start of the recording.
    pub origin: SampleId,
    /// How it slept. `Unknown` for one that was awake, which waited only if it later gets a CPU.
    pub state: State,
    /// Where it slept, which may be empty.
    pub callchain: Words<'a>,
    /// When those two were read. They are not those of a wait that has ended by then.
    pub seen_at: u64,
}

/// A wait that has not ended.
#[derive(Clone, Copy, Debug)]
struct OpenWait {
    /// The thread, and when and where it left the CPU.
    origin: SampleId,
    state: State,
    last_notice: Notice,
    ip: u64,
    mode: CpuMode,
    /// The losses of records before it.
    losses: u64,
    /// 0 unless it is a [`Sleeper`].
    seen_at: u64,
}

/// What is known of one thread.
#[derive(Debug)]
struct Track {
    open: Option<OpenWait>,
    /// The stack of that wait.
    callchain: Vec<[u8; 8]>,
    /// The last wake-up since it got a CPU. That may come just before it has left the CPU again.
    woken_at: Option<u64>,
    /// A [`Wait`] that has only the waker of that wake-up, encoded.
    waker: Vec<u8>,
    /// When it got the CPU that it has, or was last sampled there.
    running_since: Option<u64>,
    /// The time that it has run before that, and that no sample stands for yet.
    unsampled: u64,
    switched_in: u64,
    pid: u32,
    tid: u32,
    kernel_tid: Option<u32>,
}

/// Joins the samples and records around each context switch. Give it all of them in time order, and
/// take the samples that it makes from [`made`](Self::made).
#[derive(Debug)]
pub struct WaitTracker {
    /// Whole `SAMPLE` records, in this machine's byte order.
    pub made: Vec<u8>,
    /// Whether the times between waits become samples too, in the state `Running`.
    pub samples_running: bool,
    /// Whether the IDs in records are known to be those of a PID namespace.
    pub is_in_container: bool,
    events: SwitchEvents,
    layout: SampleLayout,
    id: Option<u64>,
    tracks: HashMap<u32, Track>,
    /// In a container, the IDs of threads by the kernel's own, which is what tracepoints have.
    tids: HashMap<u32, u32>,
    fields: FieldReader,
    raw: Vec<u8>,
    /// Whether every switch on the CPUs was recorded, and not only those of some threads.
    has_whole_cpus: bool,
    /// Before Linux 4.17, a switch record does not say whether the thread could still run.
    knows_preemption: bool,
    knows_wakers: bool,
    latest: u64,
    losses: u64,
    without_end: u64,
    in_doubt: u64,
}

fn is_older_than(metadata: &Metadata, version: [u32; 2]) -> bool {
    let release = metadata.os_release().and_then(|it| str::from_utf8(it).ok()).unwrap_or("");
    let mut numbers = release.split(['.', '-']).map(|number| number.parse::<u32>().ok());
    let mut next = || numbers.next().flatten();
    next().zip(next()).is_some_and(|(major, minor)| [major, minor] < version)
}

impl WaitTracker {
    /// It takes the records of `metadata`, and makes samples with this `layout` and `id`.
    pub fn new(
        metadata: &Metadata,
        events: SwitchEvents,
        (layout, id): (SampleLayout, Option<u64>),
    ) -> Self {
        let heap: &Heap = metadata.heap();
        let is_waking = |index: usize| metadata.events()[index].is_tracepoint("sched:sched_waking");
        let mut settings =
            simpleperf::meta_info(metadata.feature_bytes(Feature::SIMPLEPERF_META_INFO));
        WaitTracker {
            made: Vec::new(heap),
            samples_running: false,
            is_in_container: false,
            events,
            layout,
            id,
            tracks: HashMap::new(heap),
            tids: HashMap::new(heap),
            fields: FieldReader::new(heap),
            raw: Vec::new(heap),
            // Linux perf inherits these events too, and tells of its target in a record.
            has_whole_cpus: match metadata.is_from_simpleperf() {
                true => settings.any(|setting| setting == (b"system_wide_collection", b"true")),
                false => !metadata.events()[events.stacks].attr().flags.has(AttrFlags::INHERIT),
            },
            knows_preemption: !is_older_than(metadata, [4, 17]),
            // `sched_wakeup` may fire on the CPU of the thread that is woken.
            knows_wakers: events.wakeups.is_some_and(is_waking),
            latest: 0,
            losses: 0,
            without_end: 0,
            in_doubt: 0,
        }
    }

    /// Whether the samples of this event should come with their callchains.
    pub fn wants_stack(&self, event: usize) -> bool {
        event == self.events.stacks
    }

    /// Whether the switches of this thread are recorded.
    pub fn follows(&self, tid: u32) -> bool {
        self.tracks.get(&tid).is_some()
    }

    /// `None` for the idle thread, and for one that has exited and is only being cleared away.
    fn track(&mut self, machine: &Machine, pid: u32, tid: u32) -> Result<Option<&mut Track>> {
        if tid.cast_signed() <= 0 || machine.has_exited(tid) {
            return Ok(None);
        }
        let heap = self.made.heap();
        let new = Track {
            open: None,
            callchain: Vec::new(heap),
            woken_at: None,
            waker: Vec::new(heap),
            running_since: None,
            unsampled: 0,
            switched_in: 0,
            pid,
            tid,
            kernel_tid: None,
        };
        self.tracks.get_or_insert(tid, new).map(Some)
    }

    /// Begins the wait of a thread that has not been heard of. Call it before the first record.
    pub fn add_sleeper(&mut self, machine: &Machine, sleeper: &Sleeper<'_>) -> Result<()> {
        let Sleeper { origin, state, callchain, seen_at } = *sleeper;
        let Some(track) = self.track(machine, origin.pid, origin.tid)? else { return Ok(()) };
        let ip = callchain.iter().find(|&word| Context::from_word(word).is_none()).unwrap_or(0);
        let (mode, last_notice) = (CpuMode::User, Notice::Record);
        track.open = Some(OpenWait { origin, state, last_notice, ip, mode, losses: 0, seen_at });
        track.callchain.extend(callchain.iter().take(MOST_STACK_WORDS).map(u64::to_ne_bytes))
    }

    /// The ID that records have for the thread that a tracepoint names.
    fn tid_of(&self, kernel_tid: u32) -> Option<u32> {
        if self.is_in_container { self.tids.get(&kernel_tid).copied() } else { Some(kernel_tid) }
    }

    /// Takes a sample of any event. Its callchain must be whole if the stack is wanted.
    pub fn sample(
        &mut self,
        (metadata, machine): (&Metadata, &Machine),
        event: usize,
        (sample, mode): (&Sample<'_>, CpuMode),
    ) -> Result<()> {
        let origin @ SampleId { pid, tid, time: Some(time), .. } = sample.origin else {
            return Ok(());
        };
        self.latest = self.latest.max(time);
        let SwitchEvents { stacks, sched_switch, wakeups, switch_in } = self.events;
        match switch_in {
            SwitchIn::NextPid if !self.has_whole_cpus => return Ok(()),
            SwitchIn::NextSample => self.switch_in(machine, pid, tid, time)?,
            _ => {}
        }
        if Some(event) == wakeups {
            return self.wake(metadata, event, sample, time);
        }
        let mut switch = None;
        if Some(event) == sched_switch {
            let parsed = SchedSwitch::parse(&mut self.fields.read(metadata, event, sample.raw)?);
            switch = parsed.map(|it| (it.prev_pid, it.prev_state.state(), it.next_pid));
        } else if event != stacks {
            return Ok(());
        }
        let state = switch.map_or(Some(State::Unknown), |(_, state, _)| state);
        let notice = if event == stacks { Notice::Stack } else { Notice::Tracepoint };
        let kernel_tid = switch.map(|it| it.0).filter(|&id| id != tid && tid != u32::MAX);
        self.is_in_container |= kernel_tid.is_some();
        if let Some(track) = self.switch_out(machine, origin, notice, state)? {
            if let Some(open) = track.open.as_mut().filter(|_| event == stacks) {
                (open.ip, open.mode) = (sample.ip.unwrap_or(0), mode);
                let words = sample.callchain.iter().take(MOST_STACK_WORDS);
                track.callchain.extend(words.map(u64::to_ne_bytes))?;
            }
            if let Some(kernel_tid) = kernel_tid {
                track.kernel_tid = Some(kernel_tid);
                self.tids.insert(kernel_tid, tid)?;
            }
        }
        let next =
            switch.filter(|_| switch_in == SwitchIn::NextPid).and_then(|it| self.tid_of(it.2));
        match next.and_then(|tid| machine.last_thread(tid)) {
            Some(thread) => self.switch_in(machine, machine[thread].pid, machine[thread].tid, time),
            None => Ok(()),
        }
    }

    /// Takes a record that is no sample, with its trailer, after the machine has.
    pub fn other(
        &mut self,
        machine: &Machine,
        record: &Record<'_>,
        origin: Option<SampleId>,
    ) -> Result<()> {
        let time = origin.and_then(|origin| origin.time).unwrap_or(0);
        self.latest = self.latest.max(time);
        match record.kind {
            RecordKind::LOST => self.losses += 1,
            RecordKind::THREAD_MAP => {
                let mut bytes = record.bytes();
                let (count, first) = (bytes.u64(), bytes.u64());
                self.has_whole_cpus =
                    count == Some(1) && first.is_some_and(|it| it as u32 == u32::MAX);
            }
            RecordKind::FORK | RecordKind::EXIT => {
                let task = Task::parse(record).filter(|_| time != 0);
                if let Some(task) = task.filter(|task| !task.is_synthesized) {
                    self.forget(task.tid, (record.kind == RecordKind::EXIT).then_some(time))?;
                }
            }
            _ => {}
        }
        let switch = Switch::parse(record).filter(|_| self.events.switch_in == SwitchIn::Record);
        let Some((switch, origin)) = switch.zip(origin).filter(|_| time != 0) else {
            return Ok(());
        };
        if !switch.is_out {
            return self.switch_in(machine, origin.pid, origin.tid, time);
        }
        let state = match (switch.is_preempted, self.knows_preemption) {
            (true, _) => State::Runnable,
            (false, true) => State::Sleeping,
            (false, false) => State::Unknown,
        };
        self.switch_out(machine, origin, Notice::Record, Some(state)).map(drop)
    }

    /// Returns the thread's track if it now has an open wait. `state` is `None` if it has died.
    fn switch_out(
        &mut self,
        machine: &Machine,
        origin: SampleId,
        notice: Notice,
        state: Option<State>,
    ) -> Result<Option<&mut Track>> {
        let (time, losses) = (origin.time.unwrap_or(0), self.losses);
        let Some(track) = self.track(machine, origin.pid, origin.tid)? else { return Ok(None) };
        // A sample whose callchain was deferred comes after its wait is over.
        if time < track.switched_in {
            return Ok(None);
        }
        // A notice out of turn means a new wait, and that the last one's end was lost.
        let repeated = track.open.take_if(|open| open.last_notice >= notice);
        let ran = track.running_since.take().map_or(0, |since| time.saturating_sub(since));
        track.unsampled = track.unsampled.saturating_add(ran);
        if repeated.is_some() {
            track.woken_at = None;
        }
        if track.open.is_none() {
            track.callchain.clear();
        }
        let (ip, mode) = (0, CpuMode::User);
        let new = OpenWait {
            origin,
            state: State::Unknown,
            last_notice: notice,
            ip,
            mode,
            losses,
            seen_at: 0,
        };
        let open = track.open.get_or_insert(new);
        open.last_notice = notice;
        match state {
            // The tracepoint comes first, and knows more than the record.
            Some(state) if open.state == State::Unknown => open.state = state,
            Some(_) => {}
            None => track.open = None,
        }
        self.without_end += u64::from(repeated.is_some_and(|open| open.seen_at == 0));
        self.add_running(origin, ran)?;
        Ok(self.tracks.get_mut(&origin.tid))
    }

    fn switch_in(&mut self, machine: &Machine, pid: u32, tid: u32, time: u64) -> Result<()> {
        let Some(track) = self.track(machine, pid, tid)? else { return Ok(()) };
        let is_known_to_run = track.open.is_none() && track.running_since.is_some();
        if is_known_to_run && self.events.switch_in == SwitchIn::NextSample {
            return Ok(());
        }
        self.end_wait(tid, time, None)?;
        if let Some(track) = self.tracks.get_mut(&tid) {
            (track.running_since, track.switched_in, track.woken_at) = (Some(time), time, None);
        }
        Ok(())
    }

    fn wake(
        &mut self,
        metadata: &Metadata,
        event: usize,
        sample: &Sample<'_>,
        time: u64,
    ) -> Result<()> {
        let wakeup = SchedWakeup::parse(&mut self.fields.read(metadata, event, sample.raw)?);
        let Some(SchedWakeup { pid: woken, is_from_hardirq, is_from_softirq }) = wakeup else {
            return Ok(());
        };
        let track = self.tid_of(woken).and_then(|tid| self.tracks.get_mut(&tid));
        let Some(track) = track else { return Ok(()) };
        let SampleId { pid, tid, .. } = sample.origin;
        let waker = if !self.knows_wakers {
            Waker::Unknown
        } else if is_from_hardirq || is_from_softirq {
            let kernel = sample.callchain.iter().take_while(|&word| word != Context::USER).count();
            let callchain = sample.callchain.take(kernel.min(MOST_WAKER_WORDS));
            Waker::Interrupt { is_soft: !is_from_hardirq, callchain }
        } else if tid.cast_signed() > 0 {
            Waker::Thread { pid, tid }
        } else {
            // It is outside the recorder's container, or has lost its ID on the way out.
            Waker::Unknown
        };
        track.woken_at = Some(time);
        track.waker.clear();
        Wait { waker, ..Wait::default() }
            .encode(&mut Encoder::new(&mut track.waker, Endian::NATIVE))
    }

    /// Makes the sample of a thread's open wait. One that goes on has a waker for while it sleeps.
    fn end_wait(&mut self, tid: u32, time: u64, goes_on: Option<Waker<'_>>) -> Result<()> {
        let Some(track) = self.tracks.get_mut(&tid) else { return Ok(()) };
        let Some(mut open) = track.open.take() else { return Ok(()) };
        if time < open.seen_at {
            (open.ip, open.state) = (0, State::Unknown);
            track.callchain.clear();
        }
        let start = open.origin.time.unwrap_or(0);
        // A wake-up that came before the thread had left ends a sleep that did not begin yet.
        let woken_at = track.woken_at.filter(|&at| at >= start || goes_on.is_none());
        let woken = woken_at.zip(Wait::parse(&track.waker, Endian::NATIVE));
        let (runnable, waker) = match (open.state, woken) {
            (State::Runnable, _) => (0, Waker::NotNeeded),
            (_, Some((at, _))) if at < start && open.losses != self.losses => (0, Waker::Unknown),
            (_, Some((at, wait))) => (time.saturating_sub(at.max(start)), wait.waker),
            (_, None) => (0, goes_on.unwrap_or_default()),
        };
        self.in_doubt += u64::from(open.losses != self.losses);
        self.raw.clear();
        Wait { state: open.state, runnable, waker }
            .encode(&mut Encoder::new(&mut self.raw, Endian::NATIVE))?;
        let sample = Sample {
            origin: SampleId { time: Some(time), id: self.id, ..open.origin },
            ip: Some(open.ip),
            period: time.saturating_sub(start),
            callchain: Words::new(track.callchain.as_flattened(), Endian::NATIVE),
            raw: &self.raw,
            ..Sample::default()
        };
        if sample.period == 0 {
            return Ok(());
        }
        Encoder::new(&mut self.made, Endian::NATIVE).sample(open.mode as u16, &sample, &self.layout)
    }

    /// Makes the sample of a thread's `period` on a CPU, which has just ended, if those are wanted.
    fn add_running(&mut self, origin: SampleId, period: u64) -> Result<()> {
        if !self.samples_running || period == 0 {
            return Ok(());
        }
        self.raw.clear();
        Wait::RUNNING.encode(&mut Encoder::new(&mut self.raw, Endian::NATIVE))?;
        let sample = Sample { origin, period, raw: &self.raw, ..Sample::default() };
        Encoder::new(&mut self.made, Endian::NATIVE).sample(
            CpuMode::User as u16,
            &sample,
            &self.layout,
        )
    }

    /// The time that the thread of a sample has run since this was last asked.
    pub fn take_running_time(&mut self, origin: &SampleId) -> u64 {
        let (Some(track), Some(time)) = (self.tracks.get_mut(&origin.tid), origin.time) else {
            return 0;
        };
        let since =
            track.running_since.as_mut().map_or(time, |since| core::mem::replace(since, time));
        core::mem::take(&mut track.unsampled).saturating_add(time.saturating_sub(since))
    }

    /// Drops a thread that exits at this time, or whose ID a new thread has.
    fn forget(&mut self, tid: u32, exit: Option<u64>) -> Result<()> {
        let Some(track) = self.tracks.remove(&tid) else { return Ok(()) };
        track.kernel_tid.inspect(|id| _ = self.tids.remove(id));
        self.without_end += u64::from(track.open.is_some_and(|open| open.seen_at == 0));
        let ran = exit.zip(track.running_since).map_or(0, |(end, since)| end.saturating_sub(since));
        self.add_running(SampleId { pid: track.pid, tid, time: exit, ..SampleId::default() }, ran)
    }

    /// How many threads it follows.
    pub fn thread_count(&self) -> usize {
        self.tracks.len()
    }

    /// Makes a sample of each open wait as far as `time`. The rest of it will be another.
    pub fn split(&mut self, time: u64) -> Result<()> {
        self.cut_waits(time, Waker::Unknown).map(drop)
    }

    /// Ends the waits that are still open, at `end` or else at the last record.
    pub fn finish(&mut self, end: Option<u64>) -> Result<()> {
        let end = end.unwrap_or(0).max(self.latest);
        let tids = self.cut_waits(end, Waker::Never)?;
        tids.iter().try_for_each(|&tid| {
            self.tracks.get_mut(&tid).into_iter().for_each(|track| track.open = None);
            self.forget(tid, Some(end))
        })
    }

    /// Returns all threads, in order.
    fn cut_waits(&mut self, time: u64, unwoken: Waker<'_>) -> Result<Vec<u32>> {
        let mut tids =
            Vec::collect(self.made.heap(), self.tracks.unordered_values().map(|it| it.tid))?;
        tids.sort_compactly();
        // Where only a sample shows that a thread runs, having none proves nothing.
        let is_sure = self.events.switch_in != SwitchIn::NextSample;
        for &tid in tids.iter().filter(|_| is_sure) {
            let open = self.tracks.get(&tid).and_then(|track| track.open);
            let open = open.filter(|open| open.seen_at == 0 || open.state != State::Unknown);
            let Some(mut rest) = open else { continue };
            self.end_wait(tid, time, Some(unwoken))?;
            rest.origin.time = rest.origin.time.max(Some(time));
            rest.losses = self.losses;
            self.tracks.get_mut(&tid).into_iter().for_each(|track| track.open = Some(rest));
        }
        Ok(tids)
    }

    /// Adds to `faults` what was missing.
    pub fn conclude(&self, faults: &mut Faults) {
        let counts = [
            (FaultKind::WaitsWithoutEnd, self.without_end),
            (FaultKind::WaitsOverLoss, self.in_doubt),
        ];
        for (kind, count) in counts.into_iter().filter(|&(_, count)| count != 0) {
            faults.note(Fault { kind, file: 0, offset: 0, count });
        }
    }
}
