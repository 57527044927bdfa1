//! Events and their rings, which give a stream of records.

mod duplicates;
mod following;
mod ring;
mod rings;
mod successors;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use perfcore_core::collections::CompactSort;
use perfcore_core::format::{Attr, AttrFlags, Metadata, Record, SampleLayout};
use perfcore_core::{Endian, Heap};

use super::diagnose::too_few_descriptors;
use super::event::NEEDS_KERNEL;
use super::hotplug::Hotplug;
use super::open::{OpenEvent, Opened};
use super::processes::{processes_of, synthesize_process};
use super::target::Purpose;
use super::{Error, Event, Notes, Result, Sampling, Scope, System, Target, WaitRole, Waits};
use super::{Pausing, fallback, parse_events, sys};
use crate::memory::Memory;
use duplicates::Duplicates;
use following::Follower;
pub(super) use following::open_matching;
use rings::Rings;
use successors::Successors;

/// Samples a target. Its descriptor becomes readable when a ring is half full or a CPU has come.
#[derive(Debug)]
pub struct Sampler {
    rings: Rings,
    opened: Opened,
    hotplug: Hotplug,
    /// That of the first event. All have their ID, thread and time in the same places.
    layout: SampleLayout,
    duplicates: Option<Duplicates>,
    successors: Option<Successors>,
    /// The latest time in any record so far.
    latest: u64,
    /// These become readable when the target's processes end.
    endings: Vec<OwnedFd>,
    drain_rings: DrainRings,
    /// Samples the wake-ups of the whole machine, whatever the target is.
    wakeups: Option<Box<Sampler>>,
    /// Whether switch records were asked for, and are not only there for the waits.
    pub(crate) keeps_switches: bool,
    /// Whether an event of its own follows threads and mappings, so that the others can pause.
    can_pause: bool,
    follower: Option<Box<dyn Follower>>,
    /// Whose records are kept, if not all that the events give.
    narrower_scope: Option<Scope>,
}

/// A way to empty the rings. It is a pointer so that a program links only those that it uses.
type DrainRings = fn(&mut Rings, &SampleLayout, &mut dyn FnMut(u32, &[u8]));

/// What it takes besides the events, to wait for them and to read `/proc` and binaries.
const SPARE_DESCRIPTORS: usize = 6;
/// Room for about 4,000 wake-ups on each CPU.
const WAKEUP_RING_BYTES: usize = 1 << 20;

/// With none to spare, samples would have no mappings and no names.
fn check_spare_descriptors(opened: &Opened) -> Result<()> {
    let mut files = opened.events.iter().flat_map(|open| open.files());
    let Some(file) = files.next() else { return Ok(()) };
    let has_spare = || {
        let copies = [(); SPARE_DESCRIPTORS].map(|()| file.try_clone());
        copies.iter().all(|copy| copy.is_ok())
    };
    match has_spare() || sys::raise_descriptor_limit() {
        true => Ok(()),
        false => Err(Error::cannot("sample", too_few_descriptors(1 + files.count()))),
    }
}

/// In a sampler that can pause, whether it is not the event that follows threads and mappings.
fn takes_samples(event: &Event) -> bool {
    !event.attr.flags.has(AttrFlags::MMAP)
}

impl Sampler {
    /// Opens the events, stopped. With none it samples `cycles`, or failing that `cpu-clock`.
    pub fn open(
        system: &System,
        events: &[Event],
        target: &Target,
        sampling: &Sampling,
        notes: &mut Notes,
    ) -> Result<Self> {
        match &target.scope {
            Scope::Matching(it) => (it.open_sampler)(it, system, events, target, sampling, notes),
            _ => Sampler::open_own(system, events, target, sampling, notes),
        }
    }

    /// Opens them on the target's own threads or CPUs.
    fn open_own(
        system: &System,
        events: &[Event],
        target: &Target,
        sampling: &Sampling,
        notes: &mut Notes,
    ) -> Result<Self> {
        let mut wakeups = None;
        if sampling.waits == Waits::StacksAndWakers {
            match Sampler::open_wakeups(system, events, target, sampling) {
                Ok(sampler) => wakeups = Some(Box::new(sampler)),
                Err(error) => {
                    let sampling = &Sampling { waits: Waits::Stacks, ..sampling.clone() };
                    let sampler = Sampler::open_own(system, events, target, sampling, notes)?;
                    notes.add(format!("waits will not name their wakers: {error}"));
                    return Ok(sampler);
                }
            }
        }
        let open = |events: &[Event], notes: &mut Notes| {
            let mut events = sampling.configure(system, events, target, notes)?;
            events.retain(|event| event.wait_role != Some(WaitRole::Wakeups));
            target.open(system, &events, Purpose::Sampling, notes)
        };
        let unsupported = |it: &Opened| it.events.iter().find_map(|open| open.unsupported.clone());
        let mut chosen = events.to_vec();
        let is_default = events.is_empty() && sampling.waits == Waits::None;
        if is_default {
            parse_events(system, "cycles/name=cycles/P", &mut chosen)?;
        }
        let (mut opened, mut hotplug) = open(&chosen, notes)?;
        let wants_branches = sampling.extras.branches.0 != 0;
        let lacks_cycles =
            opened.events.iter().any(|it| it.unsupported.is_some() && it.event.is_cycles());
        // A PMU that refuses only a modifier or a field is no reason to measure something else.
        if lacks_cycles
            && !wants_branches
            && (is_default || sampling.replaces_cycles && !fallback::can_sample_cycles())
        {
            notes.add(
                "this machine has no PMU that samples cycles, so cpu-clock is sampled instead",
            );
            if is_default {
                chosen.clear();
                parse_events(system, "cpu-clock", &mut chosen)?;
            }
            chosen.iter_mut().filter(|event| event.is_cycles()).for_each(Event::become_clock);
            (opened, hotplug) = open(&chosen, notes)?;
        }
        if let Some(error) = unsupported(&opened) {
            return Err(error);
        }
        if wants_branches && opened.events.iter().all(|it| it.event.attr.branch_sample_type.0 == 0)
        {
            return Err(Error::cannot(
                "record branches",
                "only the processor's events have them; add -e cycles",
            ));
        }

        let has_switches = |it: &Opened| {
            it.events.iter().any(|open| open.event.attr.flags.has(AttrFlags::CONTEXT_SWITCH))
        };
        if sampling.waits != Waits::None && !has_switches(&opened) {
            return Err(Error::cannot("record waits", "that takes Linux 4.3 or later"));
        }
        if opened
            .events
            .iter()
            .any(|open| open.event.can_never_fire() && open.event.wait_role.is_none())
        {
            notes.add(NEEDS_KERNEL);
        }
        if target.scope == Scope::Everything {
            successors::reserve_ids(&mut opened);
        }
        check_spare_descriptors(&opened)?;
        let rings = Rings::map(&opened, sampling, system.online_cpus().len(), notes)?;
        // Only the kernel knows how much locked memory is left.
        let sampled: Vec<_> = opened.events.iter().map(|open| &open.event).collect();
        if let Some(fitted) = sampling.fitted_to(rings.ring_bytes(), &sampled) {
            drop((rings, opened, hotplug, wakeups));
            return Sampler::open_own(system, events, target, &fitted, notes);
        }
        if let Some(wakeups) = &wakeups {
            let watched = rings.wakeups.watch(wakeups.as_fd());
            watched.map_err(|error| Error::cannot("watch the ring buffers", error))?;
        }
        let keeps_switches = sampling.switch_events || sampling.waits == Waits::None;
        Ok(Sampler { wakeups, keeps_switches, ..Sampler::new(rings, opened, hotplug, sampling)? })
    }

    /// Opens only the event for wake-ups, whose records have the same form as those of the others.
    fn open_wakeups(
        system: &System,
        events: &[Event],
        target: &Target,
        sampling: &Sampling,
    ) -> Result<Self> {
        let notes = &mut Notes::default();
        let mut events = sampling.configure(system, events, target, notes)?;
        events.retain(|event| event.wait_role == Some(WaitRole::Wakeups));
        let everything = Target { scope: Scope::Everything, cpus: None, inherit: false };
        let (mut opened, hotplug) = everything.open(system, &events, Purpose::Sampling, notes)?;
        opened.events.iter().find_map(|open| open.unsupported.clone()).map_or(Ok(()), Err)?;
        successors::reserve_ids(&mut opened);
        let sizes = Sampling {
            ring_pages: Some(WAKEUP_RING_BYTES / sys::page_size()),
            ..Sampling::default()
        };
        Sampler::new(
            Rings::map(&opened, &sizes, system.online_cpus().len(), notes)?,
            opened,
            hotplug,
            sampling,
        )
    }

    fn new(rings: Rings, opened: Opened, hotplug: Hotplug, sampling: &Sampling) -> Result<Self> {
        // Without it, a CPU is noticed in the next round.
        _ = hotplug.descriptor().map(|uevents| rings.wakeups.watch(uevents));
        Ok(Sampler {
            rings,
            layout: SampleLayout::new(&opened.events[0].event.attr)?,
            duplicates: opened.has_duplicates.then(|| Duplicates::new(&opened)),
            opened,
            hotplug,
            successors: None,
            latest: 0,
            endings: Vec::new(),
            drain_rings: |rings, _, visit| rings.drain(visit),
            wakeups: None,
            keeps_switches: true,
            can_pause: sampling.pausing != Pausing::Never,
            follower: None,
            narrower_scope: None,
        })
    }

    /// Makes each round nearly sorted by time, for a reader that has little room to sort it in.
    pub fn merge_rings(&mut self) {
        self.drain_rings = |rings, layout, visit| {
            let time = |bytes: &[u8]| layout.time(&Record::parse(bytes, Endian::NATIVE)?);
            rings.drain_merged(&|bytes| time(bytes).unwrap_or(0), visit)
        };
    }

    /// Makes its descriptor readable when a process of the target ends, even if its children live.
    /// The events themselves do that only when the last thread that has them ends.
    pub fn wake_at_end(&mut self) {
        if let Scope::Processes(pids) = self.scope() {
            self.endings = pids.iter().filter_map(|&pid| sys::process_descriptor(pid)).collect();
            self.endings.retain(|ending| self.rings.wakeups.watch(ending.as_fd()).is_ok());
        }
    }

    /// Whether the processes or threads that were named have ended, or the cgroup has been removed.
    pub fn has_ended(&self) -> bool {
        let cgroup = self.events().find_map(|event| event.cgroup.as_ref());
        let has_ended = |ending: &OwnedFd| sys::wait_readable(&[ending.as_fd()], Duration::ZERO);
        match (cgroup, self.scope()) {
            (Some(cgroup), _) => !cgroup.exists(),
            // These are not fooled by a new process that gets the same ID.
            (_, Scope::Processes(pids)) if pids.len() == self.endings.len() => {
                self.endings.iter().all(has_ended)
            }
            _ => self.opened.target.is_ending(),
        }
    }

    /// Lets the kernel finish the records that it began before the latest one so far. It takes a
    /// record's time first, and shows the record some microseconds later.
    pub(crate) fn let_writers_finish(&self) {
        const WRITING_TIME: Duration = Duration::from_micros(200);
        let age = sys::clock(self.clock()).saturating_sub(Duration::from_nanos(self.latest));
        std::thread::sleep(WRITING_TIME.saturating_sub(age));
    }

    /// The events as the kernel took them.
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.open_events().map(|open| &open.event)
    }

    fn open_events(&self) -> impl Iterator<Item = &OpenEvent> {
        self.opened.events.iter().chain(self.wakeups.iter().flat_map(|it| &it.opened.events))
    }

    /// The running threads that events were opened on. `None` if the target is whatever runs.
    pub(crate) fn attached_threads(&self) -> Option<Vec<u32>> {
        let places = self.opened.places.iter().filter(|&&it| !self.opened.target.is_stand_in(it));
        let mut tids = Vec::from_iter(places.filter_map(|place| place.tid));
        tids.sort_compactly();
        tids.dedup();
        tids.retain(|&tid| *self.scope() != Scope::Command(tid));
        (*self.scope() != Scope::Everything).then_some(tids)
    }

    /// The clock of the times in records.
    pub(crate) fn clock(&self) -> libc::clockid_t {
        self.opened.events[0].event.attr.clock_id
    }

    /// Whether samples have copies of stacks.
    pub fn copies_stacks(&self) -> bool {
        self.events().any(|event| event.attr.sample_stack_user != 0)
    }

    /// Whether mappings that hold no code are recorded.
    pub(crate) fn maps_data(&self) -> bool {
        self.events().any(|event| event.attr.flags.has(AttrFlags::MMAP_DATA))
    }

    /// The threads that are sampled.
    pub(crate) fn scope(&self) -> &Scope {
        self.narrower_scope.as_ref().unwrap_or(&self.opened.target.scope)
    }

    /// Whether a process is sampled only once [`Sampler::drain`] has found it.
    pub(crate) fn looks_for_processes(&self) -> bool {
        matches!(self.opened.target.scope, Scope::Matching(_))
    }

    /// What is needed to parse the records.
    pub fn metadata(&self, heap: &Heap) -> Result<Metadata> {
        self.metadata_with(heap, &|event| Some(event.attr))
    }

    /// The same for records that will be rewritten to fit the attributes that `change` gives. An
    /// event that it gives none is left out, and its counters go to the event before it.
    pub(crate) fn metadata_with(
        &self,
        heap: &Heap,
        change: &dyn Fn(&Event) -> Option<Attr>,
    ) -> Result<Metadata> {
        let mut metadata = Metadata::new(heap, Endian::NATIVE);
        let (mut leader, mut index) = (0, 0);
        for open in self.open_events() {
            let event = &open.event;
            if let Some(attr) = change(event) {
                index = metadata.add_event(attr)?;
                leader = if event.is_group_member { leader } else { index };
                metadata.set_name(index, event.name.as_bytes())?;
                metadata.set_leader(index, leader);
            }
            open.states().try_for_each(|state| metadata.add_id(index, state.id))?;
        }
        Ok(metadata)
    }

    /// Starts the events, but for those that start paused. What runs by now is for the caller to describe.
    pub(crate) fn start(&mut self) -> Result<()> {
        self.wakeups.iter_mut().try_for_each(|it| it.start())?;
        self.opened.start()?;
        self.follower.iter_mut().for_each(|it| it.look(&self.opened));
        self.update_follower();
        Ok(())
    }

    /// Starts or stops sampling. A command's events start by themselves, when it does. With
    /// [`Pausing`], this pauses a sampler that has started, or lets it go on.
    pub fn set_enabled(&self, enabled: bool) -> Result<()> {
        self.wakeups.iter().try_for_each(|it| it.set_enabled(enabled))?;
        match (self.can_pause, enabled) {
            (true, _) => self.opened.set_paused(!enabled, &takes_samples).map(drop),
            (false, true) => self.opened.start().map(drop),
            (false, false) => self.opened.set_enabled(false),
        }
    }

    /// With [`Pausing`], pauses the events of one name or lets them go on. False if there is none.
    pub fn set_paused(&self, paused: bool, name: &str) -> Result<bool> {
        if self.events().any(|event| event.wait_role.is_some()) {
            return Err(Error::cannot("switch one event", "waits need them all; name none"));
        }
        self.opened.set_paused(paused, &|event| takes_samples(event) && event.is_named(name))
    }

    /// Whether every event that takes samples is paused, or will start so.
    pub fn is_paused(&self) -> bool {
        let mut leaders = self.opened.events.iter().filter(|open| !open.event.is_group_member);
        self.can_pause && leaders.all(|open| open.is_paused.get() || !takes_samples(&open.event))
    }

    /// Hands over the waiting records of each CPU in turn. This is one round: a record that is
    /// still to come is no older than any of the round before this one.
    pub fn drain(&mut self, visit: &mut dyn FnMut(&Record<'_>)) {
        self.rings.wakeups.clear();
        self.wakeups.iter_mut().for_each(|it| it.drain(visit));
        let reopened = self.hotplug.follow(&mut self.opened);
        let Sampler { rings, opened, layout, duplicates, successors, latest, follower, .. } = self;
        follower.iter_mut().for_each(|it| it.look(opened));
        (self.drain_rings)(rings, layout, &mut |cpu, bytes| {
            let Some(record) = Record::parse(bytes, Endian::NATIVE) else { return };
            *latest = layout.time(&record).unwrap_or(0).max(*latest);
            if duplicates.as_mut().is_some_and(|it| it.is_duplicate(&record, layout, cpu))
                || follower.as_mut().is_some_and(|it| !it.admits(&record, layout))
            {
                return;
            }
            match successors {
                None => visit(&record),
                Some(successors) => {
                    let bytes = successors.rewrite(opened, (&record, bytes), layout);
                    Record::parse(bytes, Endian::NATIVE).iter().for_each(&mut *visit)
                }
            }
        });
        duplicates.iter_mut().for_each(Duplicates::end_round);
        if !reopened.is_empty()
            && let Err(error) = self.resume(&reopened, visit)
        {
            self.hotplug.notes.add(format!("a CPU came online, and is not sampled: {error}"));
        }
        for (pid, time) in self.update_follower() {
            if let Err(error) = self.describe(pid, time, visit) {
                self.hotplug.notes.add(format!("a process that came later has no names: {error}"));
            }
        }
    }

    /// Returns the processes that have come, each with the time to describe it as of.
    fn update_follower(&mut self) -> Vec<(u32, u64)> {
        let Some(mut follower) = self.follower.take() else { return Vec::new() };
        let newcomers = follower.update(self);
        self.follower = Some(follower);
        newcomers
    }

    fn describe(&self, pid: u32, time: u64, visit: &mut dyn FnMut(&Record<'_>)) -> Result<()> {
        let bytes =
            synthesize_process(&Heap::global(), pid, Some(time), (&self.layout, self.maps_data()))?;
        Record::all(&bytes, Endian::NATIVE).for_each(|record| visit(&record));
        Ok(())
    }

    /// Starts the new events of CPUs that have come online.
    fn resume(&mut self, places: &[usize], visit: &mut dyn FnMut(&Record<'_>)) -> Result<()> {
        for &place in places {
            let cpu = self.opened.places[place].cpu.unwrap_or(0);
            let connected = self.rings.connect(&self.opened, cpu);
            connected.map_err(|error| Error::cannot("give it a ring buffer", error))?;
            self.successors.get_or_insert_default().add(&self.opened, place, cpu);
            self.opened.switch_place(place)?;
        }
        // A program that started there in the meantime would otherwise keep its parent's names.
        let follows_threads = self.events().any(|event| event.attr.flags.has(AttrFlags::COMM));
        let mut pids = processes_of(self.scope()).into_iter().filter(|_| follows_threads);
        pids.try_for_each(|pid| self.describe(pid, self.latest, visit))
    }

    /// The most bytes of records that should wait to be processed, on this machine and in this
    /// cgroup. Unwinding and the measured program need most of the memory.
    pub fn backlog_limit(&self) -> usize {
        let free = Memory::now().free;
        // One round can bring all that the rings hold.
        let wanted = (free / 8).min(if self.copies_stacks() { 256 << 20 } else { 64 << 20 })
            + self.rings.bytes();
        usize::try_from(wanted.min(free / 3).max(1 << 20)).unwrap_or(usize::MAX)
    }

    /// The latest time in any record so far.
    pub(crate) fn latest(&self) -> u64 {
        self.latest
    }

    /// The ways in which the sampling has turned out to be less than was asked for.
    pub fn late_notes(&self) -> &[String] {
        self.hotplug.notes.all()
    }

    /// The records that found a ring full, or 0 before Linux 6.0. The `LOST` records fall short
    /// of this, since each is written only when a later record fits.
    pub fn lost(&self) -> u64 {
        self.open_events().flat_map(|open| open.states()).map(|it| it.lost).sum()
    }
}

impl AsFd for Sampler {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.rings.wakeups.0.as_fd()
    }
}
