//! Events that are counted rather than sampled.

use perfcore_core::counter::Reading;
use perfcore_core::format::{Attr, AttrFlags, ReadFormat};

use super::event::NEEDS_KERNEL;
use super::open::{self, OpenEvent};
use super::{Error, Event, Notes, Place, Result, System, Target, sys};

/// A counter for each event at each place of a target.
#[derive(Debug)]
pub struct Counters {
    events: Vec<OpenEvent>,
    places: Vec<Place>,
    /// Each takes the time that threads spend on some kinds of core.
    clocks: Vec<OpenEvent>,
    /// By event, the clock that stands for its enabled time.
    clock_of: Vec<Option<usize>>,
}

impl Counters {
    /// Opens the counters, stopped. An event that this machine lacks is marked, and is no error.
    pub fn open(
        system: &System,
        events: &[Event],
        target: &Target,
        notes: &mut Notes,
    ) -> Result<Self> {
        let mut events = events.to_vec();
        for event in &mut events {
            event.attr.read_format =
                ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
            event.attr.period_or_frequency = 0;
        }
        let places = target.places(system, false)?;
        let follows_threads = places.iter().all(|place| place.cpu.is_none());
        let needs_cpus = |event: &Event| follows_threads && is_aimed_only_by_cpu(system, event);
        let are_alike = !events.iter().any(needs_cpus);
        let mut opened = Vec::new();
        for group in events.chunk_by(|_, next| are_alike || next.is_group_member) {
            let bound = group.iter().find(|event| !are_alike && needs_cpus(event));
            let cpus = bound.and_then(|event| event.cpus.as_deref());
            opened.append(&mut open::open_all(group, target, &on_cpus(&places, cpus), notes)?);
        }
        // These stay open, since one may lead a group.
        for open in opened.iter_mut().filter(|open| open.event.can_never_fire()) {
            let message = format!("cannot count {}: {NEEDS_KERNEL}", open.event.name);
            open.unsupported = Some(Error::Unsupported(message));
            notes.add(NEEDS_KERNEL);
        }
        let mut counters =
            Counters { events: opened, places, clocks: Vec::new(), clock_of: Vec::new() };
        for index in 0..events.len() {
            let clock =
                if follows_threads { counters.add_clock(index, system, target) } else { None };
            counters.clock_of.push(clock);
        }
        Ok(counters)
    }

    /// The events, in the order given.
    pub fn events(&self) -> &[OpenEvent] {
        &self.events
    }

    /// The threads or CPUs.
    pub fn places(&self) -> &[Place] {
        &self.places
    }

    /// Starts or stops counting. A command's counters start by themselves, when it does.
    pub fn set_enabled(&self, enabled: bool) -> Result<()> {
        // The clocks run within the events' time, so that no event seems to have missed any.
        let order =
            if enabled { [&self.events, &self.clocks] } else { [&self.clocks, &self.events] };
        order.into_iter().try_for_each(|events| open::set_enabled(events, enabled))
    }

    /// The count so far, by the indices of an event and a place. `None` if it has no counter there.
    pub fn read(&self, event: usize, place: usize) -> Option<Reading> {
        let open = self.events.get(event).filter(|open| open.unsupported.is_none())?;
        let mut reading = self.joined(open, place)?;
        let clock = self.clock_of[event].and_then(|at| self.joined(&self.clocks[at], place));
        if let Some(clock) = clock {
            reading.enabled = clock.running.max(reading.running);
        }
        Some(reading)
    }

    /// A place has one descriptor, or one for each of several CPUs.
    fn joined(&self, open: &OpenEvent, place: usize) -> Option<Reading> {
        let each = open.files.len().checked_div(self.places.len())?;
        let files = open.files.get(place * each..)?.iter().take(each).flatten();
        files.map(|file| open.state(file, 0).unwrap_or_default().reading).reduce(Reading::join)
    }

    /// Gives the index of a clock for an event that some kinds of core do not count, as in
    /// `big/cycles/`. To the kernel, a thread's time on those is time that the counter missed, and
    /// scaling would make up a count for it.
    fn add_clock(&mut self, index: usize, system: &System, target: &Target) -> Option<usize> {
        let id = |open: &OpenEvent| open.event.whole.as_ref().map(|whole| whole.id);
        let own = Some(&self.events[index])
            .filter(|open| open.event.is_of_core_kind && open.unsupported.is_none())?;
        let is_counted_on = |cpu| {
            let parts = self.events.iter().filter(|open| id(own).is_some() && id(open) == id(own));
            let place = Place { tid: None, cpu: Some(cpu) };
            parts
                .chain([own])
                .any(|open| open.unsupported.is_none() && open.event.is_served_at(place))
        };
        if system.online_cpus().into_iter().all(is_counted_on) {
            return None;
        }
        let mut cpus: Vec<u32> = (0..system.cpu_count()).collect();
        cpus.retain(|&cpu| is_counted_on(cpu));
        let mut clock = Event { cpus: Some(cpus), ..Event::default() };
        if let known @ Some(_) = self.clocks.iter().position(|open| open.event.cpus == clock.cpus) {
            return known;
        }
        // task-clock
        (clock.attr.kind, clock.attr.config) = (Attr::KIND_SOFTWARE, 1);
        clock.attr.flags = AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
        clock.attr.read_format = own.event.attr.read_format;
        let places = on_cpus(&self.places, clock.cpus.as_deref());
        self.clocks
            .append(&mut open::open_all(&[clock], target, &places, &mut Notes::default()).ok()?);
        Some(self.clocks.len() - 1)
    }
}

/// Each place on each of `cpus`, or else as it is.
fn on_cpus(places: &[Place], cpus: Option<&[u32]>) -> Vec<Place> {
    let Some(cpus) = cpus else { return places.to_vec() };
    let mut spread = Vec::new();
    for &place in places {
        cpus.iter().for_each(|&cpu| spread.push(Place { cpu: Some(cpu), ..place }));
    }
    spread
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
    let foreign = cpus.find(|&cpu| !event.is_served_at(Place { tid: None, cpu: Some(cpu) }));
    !opens(None) || foreign.is_some() && opens(foreign)
}
