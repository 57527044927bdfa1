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
            let mut own_places = Vec::new();
            let cpus = group
                .iter()
                .find(|event| !are_alike && needs_cpus(event))
                .and_then(|event| event.cpus.as_ref());
            for &place in &places {
                match cpus {
                    Some(cpus) => {
                        own_places.extend(cpus.iter().map(|&cpu| Place { cpu: Some(cpu), ..place }))
                    }
                    None => own_places.push(place),
                }
            }
            opened.append(&mut open::open_all(group, target, &own_places, notes)?);
        }
        // These stay open, since one may lead a group.
        for open in opened.iter_mut().filter(|open| open.event.can_never_fire()) {
            let message = format!("cannot count {}: {NEEDS_KERNEL}", open.event.name);
            open.unsupported = Some(Error::Unsupported(message));
            notes.add(NEEDS_KERNEL);
        }
        Ok(Counters { events: opened, places })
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
        open::set_enabled(&self.events, enabled)
    }

    /// The count so far, by the indices of an event and a place. `None` if it has no counter there.
    pub fn read(&self, event: usize, place: usize) -> Option<Reading> {
        let open = self.events.get(event).filter(|open| open.unsupported.is_none())?;
        // One descriptor, or one for each CPU of the event's PMU.
        let each = open.files.len().checked_div(self.places.len())?;
        let files = open.files.get(place * each..)?.iter().take(each).flatten();
        files.map(|file| open.state(file, 0).unwrap_or_default().reading).reduce(Reading::join)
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
    let foreign = cpus.find(|&cpu| !event.is_served_at(Place { tid: None, cpu: Some(cpu) }));
    !opens(None) || foreign.is_some() && opens(foreign)
}
