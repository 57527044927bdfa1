//! Counts of one region of code after another.

use perfcore_core::counter::{Count, Reading};

use crate::measure::{Counters, Error, Event, Notes, Result, System, Target};

/// One event as the user named it, which may have a part on each kind of core.
#[derive(Debug)]
struct Named {
    name: String,
    parts: Vec<usize>,
}

/// Counters that start from zero each time.
#[derive(Debug)]
pub struct RegionCounters {
    counters: Counters,
    named: Vec<Named>,
    /// For each event, its reading at each place when the region began.
    baseline: Vec<Vec<Reading>>,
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
            let id_of = |it: &Named| Some(events[it.parts[0]].whole.as_ref()?.id);
            match named.iter_mut().find(|it| whole.is_some_and(|whole| id_of(it) == Some(whole.id)))
            {
                Some(known) => known.parts.push(index),
                None => {
                    let name = whole.map_or(&open.event.name, |whole| &whole.name).clone();
                    named.push(Named { name, parts: vec![index] });
                }
            }
        }
        let baseline = vec![vec![Reading::default(); counters.places().len()]; events.len()];
        Ok(RegionCounters { counters, named, baseline })
    }

    /// The names of the events, in order of their indexes.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.named.iter().map(|named| named.name.as_str())
    }

    /// Begins a region.
    pub fn start(&mut self) -> Result<()> {
        for (event, readings) in self.baseline.iter_mut().enumerate() {
            for (place, reading) in readings.iter_mut().enumerate() {
                *reading = self.counters.read(event, place).unwrap_or_default();
            }
        }
        self.counters.set_enabled(true)
    }

    /// Ends it.
    pub fn stop(&self) -> Result<()> {
        self.counters.set_enabled(false)
    }

    /// An event's count since the region began, or why this machine cannot count it.
    pub fn read(&self, index: usize) -> Result<Count> {
        let parts = &self.named[index].parts;
        let unsupported = |&part: &usize| self.counters.events()[part].unsupported.as_ref();
        if let Some(error) = unsupported(&parts[0])
            && parts.iter().all(|part| unsupported(part).is_some())
        {
            return Err(error.clone());
        }
        let mut count = Count::default();
        for place in 0..self.counters.places().len() {
            let since = |&part: &usize| {
                Some(self.counters.read(part, place)?.since(self.baseline[part][place]))
            };
            count.add(parts.iter().filter_map(since).fold(Reading::default(), Reading::join));
        }
        Ok(count)
    }
}
