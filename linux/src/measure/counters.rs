//! Events that are counted rather than sampled.

use std::os::fd::BorrowedFd;

use perfcore_core::counter::Reading;
use perfcore_core::format::ReadFormat;

use super::hotplug::Hotplug;
use super::open::{OpenEvent, Opened};
use super::target::{Measurement, Purpose};
use super::{Event, Notes, Place, Result, System, Target};

/// A counter for each event at each place of a target.
#[derive(Debug)]
pub struct Counters {
    opened: Opened,
    hotplug: Hotplug,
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
        let Measurement { opened, hotplug, .. } =
            target.open(system, &events, Purpose::Counting, notes)?;
        Ok(Counters { opened, hotplug })
    }

    /// The events, in the order given.
    pub fn events(&self) -> &[OpenEvent] {
        &self.opened.events
    }

    /// The threads or CPUs.
    pub fn places(&self) -> &[Place] {
        &self.opened.places
    }

    /// Starts or stops counting. A command's counters start by themselves, when it does.
    pub fn set_enabled(&self, enabled: bool) -> Result<()> {
        self.opened.set_enabled(enabled)
    }

    /// Counts on the CPUs that have come online. Call it several times a second, and whenever
    /// [`Counters::hotplug_descriptor`] is readable.
    pub fn follow_cpus(&mut self) -> Result<()> {
        let places = self.hotplug.follow(&mut self.opened);
        places.into_iter().try_for_each(|index| self.opened.switch_place(index))
    }

    /// Becomes readable when a CPU may have come online.
    pub fn hotplug_descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.hotplug.descriptor()
    }

    /// What [`Counters::follow_cpus`] found.
    pub fn late_notes(&mut self) -> &mut Notes {
        &mut self.hotplug.notes
    }

    /// The count so far, by the indices of an event and a place. `None` if it has no counter there.
    pub fn read(&self, event: usize, place: usize) -> Option<Reading> {
        Some(self.opened.events.get(event)?.state(place)?.reading)
    }
}
