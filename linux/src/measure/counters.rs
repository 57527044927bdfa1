//! Events that are counted rather than sampled.

use perfcore_core::counter::Reading;
use perfcore_core::format::ReadFormat;

use super::open::{self, OpenEvent};
use super::{Event, Notes, Place, Result, System, Target};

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
        Ok(Counters { events: open::open_all(&events, target, &places, notes)?, places })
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
        let open = self.events.get(event)?;
        Some(open.state(open.files.get(place)?.as_ref()?, 0).unwrap_or_default().reading)
    }
}
