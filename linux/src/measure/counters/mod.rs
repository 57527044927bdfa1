//! Events that are counted rather than sampled.

mod direct;
mod following;
mod snapshot;

use std::os::fd::BorrowedFd;

use perfcore_core::counter::Reading;
use perfcore_core::format::{Attr, AttrFlags, ReadFormat};

use super::event::{CpuBinding, NEEDS_KERNEL};
use super::hotplug::Hotplug;
use super::open::{OpenEvent, Opened};
use super::target::Purpose;
use super::{CpuThread, Error, Event, Notes, Result, Scope, System, Target, sys};
pub(super) use following::open_matching;
pub(crate) use snapshot::Snapshot;

/// A counter for each event at each place of a target.
#[derive(Debug)]
pub struct Counters {
    /// The events that were asked for, and then the clocks.
    opened: Opened,
    hotplug: Hotplug,
    places: Vec<CpuThread>,
    /// For each of `places`, its indices in `opened`. A thread may have one more for each CPU.
    spread: Vec<Vec<usize>>,
    /// By event, the clock that stands for its enabled time.
    clock_of: Vec<Option<usize>>,
    /// By event and place, what had been counted at the last reset.
    baseline: Vec<Option<Reading>>,
    direct: Option<snapshot::Direct>,
    follower: Option<Box<dyn following::Follower>>,
}

impl Counters {
    /// Opens the counters, stopped. An event that this machine lacks is marked, and is no error.
    pub fn open(
        system: &System,
        events: &[Event],
        target: &Target,
        notes: &mut Notes,
    ) -> Result<Self> {
        match &target.scope {
            Scope::Matching(it) => (it.open_counters)(it, system, events, target, notes),
            _ => Counters::open_own(system, events, target, notes),
        }
    }

    /// Opens them on the target's own threads or CPUs.
    fn open_own(
        system: &System,
        events: &[Event],
        target: &Target,
        notes: &mut Notes,
    ) -> Result<Self> {
        let (mut events, mut clock_of) = (events.to_vec(), vec![None; events.len()]);
        let follows_threads = target.cpus.is_none() && target.scope != Scope::Everything;
        if follows_threads {
            for (index, clock) in clock_of.iter_mut().enumerate() {
                *clock = add_clock(system, &mut events, index);
            }
            for group in events[..clock_of.len()].chunk_by_mut(|_, next| next.is_group_member) {
                place_group(system, group);
            }
        }
        for event in &mut events {
            event.attr.read_format |=
                ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
            event.attr.period_or_frequency = 0;
        }
        let is_spread = events.iter().any(|event| event.binding == CpuBinding::OnEachCpu);
        let purpose = if is_spread { Purpose::CountingOnEachCpuToo } else { Purpose::Counting };
        let (mut opened, hotplug) = target.open(system, &events, purpose, notes)?;
        // These stay open, since one may lead a group.
        for open in opened.events.iter_mut().filter(|open| open.event.can_never_fire()) {
            let message = format!("cannot count {}: {NEEDS_KERNEL}", open.event.name);
            open.unsupported = Some(Error::Unsupported(message));
            notes.add(NEEDS_KERNEL);
        }
        let (mut places, mut spread) = (Vec::new(), Vec::new());
        for (index, &place) in opened.places.iter().enumerate() {
            if !is_spread || place.cpu.is_none() {
                places.push(place);
                spread.push(vec![index]);
            } else if let Some(at) = places.iter().rposition(|it| it.tid == place.tid) {
                spread[at].push(index);
            }
        }
        Ok(Counters {
            opened,
            hotplug,
            places,
            spread,
            clock_of,
            baseline: Vec::new(),
            direct: None,
            follower: None,
        })
    }

    /// The events, in the order given.
    pub fn events(&self) -> &[OpenEvent] {
        &self.opened.events[..self.clock_of.len()]
    }

    /// The threads or CPUs.
    pub fn places(&self) -> &[CpuThread] {
        &self.places
    }

    /// Starts or stops counting. A command's counters start by themselves, when it does.
    pub fn set_enabled(&self, enabled: bool) -> Result<()> {
        self.opened.set_enabled(enabled)
    }

    /// Pauses the events of one name, or all of them, or lets them go on. False if none has the name.
    pub fn set_paused(&self, paused: bool, name: Option<&str>) -> Result<bool> {
        let is_chosen = |event: &Event| name.is_none_or(|name| event.is_named(name));
        // A clock runs as long as the events that it stands for.
        let chosen = self.events().iter().zip(&self.clock_of).filter(|it| is_chosen(&it.0.event));
        let clocks = chosen.filter_map(|(_, clock)| Some(&self.opened.events[(*clock)?].event));
        let is_its_clock = |event: &Event| clocks.clone().any(|clock| std::ptr::eq(clock, event));
        self.opened.set_paused(paused, &|event| is_chosen(event) || is_its_clock(event))
    }

    /// Starts counting for the first time. It is slower than [`Counters::set_enabled`], and misses no
    /// thread that is being born.
    pub fn start(&mut self) -> Result<()> {
        // What was counted while that was still at work does not belong to the measurement.
        if self.opened.start()? {
            self.reset();
        }
        Ok(())
    }

    /// Makes every count start from zero again.
    fn reset(&mut self) {
        self.baseline.clear();
        let width = self.places.len();
        let all = 0..self.clock_of.len() * width;
        self.baseline = all.map(|at| self.read(at / width, at % width)).collect();
    }

    /// Counts on the CPUs that have come online and the processes that have come to match, and gives
    /// what there is to say. Call it several times a second, and whenever
    /// [`Counters::hotplug_descriptor`] is readable.
    pub fn follow_cpus(&mut self) -> Result<&mut Notes> {
        self.follower.iter_mut().for_each(|it| it.follow(&mut self.opened));
        let places = self.hotplug.follow(&mut self.opened);
        places.into_iter().try_for_each(|index| self.opened.switch_place(index))?;
        Ok(&mut self.hotplug.notes)
    }

    /// Becomes readable when a CPU may have come online.
    pub fn hotplug_descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.hotplug.descriptor()
    }

    /// The count so far, by the indices of an event and a place. `None` if it has no counter there.
    pub fn read(&self, event: usize, place: usize) -> Option<Reading> {
        let now = |event: usize, place| {
            let state = match &self.follower {
                Some(follower) => follower.total(&self.opened, event, place),
                None => self.opened.events[event].state(place),
            };
            Some(state?.reading)
        };
        let baseline = self.baseline.get(event * self.places.len() + place).copied().flatten();
        Some(self.joined(event, place, &now)?.since(baseline.unwrap_or_default()))
    }

    /// Joins the descriptors of an event at a place. `read` takes an event and a place of `opened`.
    fn joined(
        &self,
        event: usize,
        place: usize,
        read: &dyn Fn(usize, usize) -> Option<Reading>,
    ) -> Option<Reading> {
        let joined = |event: usize| {
            self.opened.events.get(event).filter(|open| open.unsupported.is_none())?;
            self.spread
                .get(place)?
                .iter()
                .filter_map(|&index| read(event, index))
                .reduce(Reading::join)
        };
        let mut reading = joined(event)?;
        if let Some(clock) = self.clock_of[event].and_then(joined) {
            reading.enabled = clock.running.max(reading.running);
        }
        Some(reading)
    }
}

/// Gives the index of a clock for an event that some kinds of core do not count, as in
/// `big/cycles/`. To the kernel, a thread's time on those is time that the counter missed, and
/// scaling would make up a count for it.
fn add_clock(system: &System, events: &mut Vec<Event>, index: usize) -> Option<usize> {
    let id = |event: &Event| event.whole.as_ref().map(|whole| whole.id);
    let own = Some(&events[index]).filter(|event| event.is_of_core_kind)?;
    let is_counted_on = |cpu| {
        let parts = events.iter().filter(|event| id(own).is_some() && id(event) == id(own));
        parts.chain([own]).any(|event| event.is_served_at(CpuThread { tid: None, cpu: Some(cpu) }))
    };
    if system.online_cpus().into_iter().all(is_counted_on) {
        return None;
    }
    let mut cpus: Vec<u32> = (0..system.cpu_count()).collect();
    cpus.retain(|&cpu| is_counted_on(cpu));
    let mut clock = Event { cpus: Some(cpus), binding: CpuBinding::OnEachCpu, ..Event::default() };
    clock.name = "task-clock".into();
    clock.starts_paused = own.starts_paused;
    (clock.attr.kind, clock.attr.config) = (Attr::KIND_SOFTWARE, 1);
    clock.attr.flags = AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
    events.iter().position(|known| *known == clock).or_else(|| {
        events.push(clock);
        Some(events.len() - 1)
    })
}

/// Lets a group follow its thread, unless that would take it to the wrong PMU.
fn place_group(system: &System, group: &mut [Event]) {
    let bound = group.iter().find(|event| is_aimed_only_by_cpu(system, event));
    let cpus = bound.and_then(|event| event.cpus.clone());
    for event in group {
        event.binding = CpuBinding::WithThread;
        if cpus.is_some() {
            (event.binding, event.cpus) = (CpuBinding::OnEachCpu, cpus.clone());
        }
    }
}

/// Whether only opening it on each CPU of its PMU gets a generic event to that PMU.
///
/// Before Linux 5.13 the ARM driver ignores the high half of a cache event's `config`, so a counter
/// that follows a thread goes to the first PMU, whichever was meant. Until 6.6 it is then refused.
/// Both refuse a hardware event with a high half, so `cycles` shows what the kernel does.
fn is_aimed_only_by_cpu(system: &System, event: &Event) -> bool {
    if !event.has_extended_type() || event.native_encoding.is_some() {
        return false;
    }
    let mut cycles = Attr::default();
    (cycles.kind, cycles.config) = (Attr::KIND_HARDWARE, event.attr.config >> 32 << 32);
    cycles.flags = AttrFlags::DISABLED | AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
    let opens = |cpu| sys::perf_event_open(&cycles, Some(0), cpu, None).is_ok();
    let mut cpus = system.online_cpus().into_iter();
    let foreign = cpus.find(|&cpu| !event.is_served_at(CpuThread { tid: None, cpu: Some(cpu) }));
    !opens(None) || foreign.is_some() && opens(foreign)
}
