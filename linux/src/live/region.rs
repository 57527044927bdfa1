//! Counts of one region of code after another.

use perfcore_core::counter::Count;

use crate::measure::event::Sum;
use crate::measure::{Counters, Error, Event, Notes, Result, System, Target};

/// One event as the user named it, which may have a part on each of several PMUs.
#[derive(Debug)]
struct Named {
    name: String,
    sum: Sum,
}

/// Counters that start from zero each time.
#[derive(Debug)]
pub struct RegionCounters {
    counters: Counters,
    named: Vec<Named>,
}

impl RegionCounters {
    /// Opens the counters, stopped.
    pub fn open(events: &[Event], target: &Target, notes: &mut Notes) -> Result<Self> {
        if let Some(event) = events.iter().find(|event| event.tool.is_some()) {
            let name = &event.name;
            return Err(Error::Invalid(format!("{name} is no kernel event; use clock_gettime")));
        }
        let counters = Counters::open(&System::default(), events, target, notes)?;
        let mut named: Vec<Named> = Vec::new();
        for (index, open) in counters.events().iter().enumerate() {
            let whole = open.event.whole.as_ref();
            let sum = Sum::of(events, index, true);
            if sum.parts().all(|part| part >= index) {
                let name = whole.map_or(&open.event.name, |whole| &whole.name).clone();
                named.push(Named { name, sum });
            }
        }
        Ok(RegionCounters { counters, named })
    }

    /// The names of the events, in order of their indexes.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.named.iter().map(|named| named.name.as_str())
    }

    /// Begins a region.
    pub fn start(&mut self) -> Result<()> {
        self.counters.follow_cpus()?;
        self.counters.reset();
        self.counters.set_enabled(true)
    }

    /// Ends it.
    pub fn stop(&self) -> Result<()> {
        self.counters.set_enabled(false)
    }

    /// An event's count since the region began, or why this machine cannot count it.
    pub fn read(&self, index: usize) -> Result<Count> {
        let sum = &self.named[index].sum;
        // With one part missing, the others would pass for the whole.
        if let Some(error) =
            sum.parts().find_map(|part| self.counters.events()[part].unsupported.as_ref())
        {
            return Err(error.clone());
        }
        let mut count = Count::default();
        for place in 0..self.counters.places().len() {
            sum.add_to(&mut count, &|part| self.counters.read(part, place));
        }
        Ok(count)
    }
}
