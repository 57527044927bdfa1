//! Counts of one region of code after another.
//!
//! The counters run on between regions, and a region is the difference of two readings. Switching
//! them would take two more system calls for each group.

use std::cell::Cell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use perfcore_core::counter::Count;

use crate::fork::Owner;
use crate::measure::event::Sum;
use crate::measure::{Counters, Error, Event, Notes, Result, Snapshot, Target};

/// One event as the user named it, which may have a part on each of several PMUs.
#[derive(Debug)]
struct Named {
    name: String,
    sum: Sum,
}

thread_local! {
    /// The hardware counters that this thread used last. They are switched off when it turns
    /// to others, so that sets which take turns do not compete for the PMU.
    #[allow(clippy::missing_const_for_thread_local, reason = "it is const, but not seen so on Android")]
    static IDLE: Cell<Weak<Mutex<Switched>>> = const { Cell::new(Weak::new()) };
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Unused,
    Counting,
    /// The region has ended, but the kernel counts on.
    Idle,
    Off,
}

#[derive(Debug)]
struct Switched {
    counters: Counters,
    stage: Stage,
    owner: Owner,
}

/// Counters that start from zero each time.
#[derive(Debug)]
pub struct RegionCounters {
    switched: Arc<Mutex<Switched>>,
    use_a_pmu: bool,
    named: Vec<Named>,
    begin: Snapshot,
    end: Snapshot,
}

fn lock(switched: &Mutex<Switched>) -> MutexGuard<'_, Switched> {
    switched.lock().unwrap_or_else(PoisonError::into_inner)
}

impl RegionCounters {
    /// Opens the counters, stopped.
    pub fn open(events: &[Event], target: &Target, notes: &mut Notes) -> Result<Self> {
        if let Some(event) = events.iter().find(|event| event.tool.is_some()) {
            let name = &event.name;
            return Err(Error::Invalid(format!("{name} is no kernel event; use clock_gettime")));
        }
        let counters = Counters::open_for_snapshots(events, target, notes)?;
        let mut named: Vec<Named> = Vec::new();
        for (index, open) in counters.events().iter().enumerate() {
            let whole = open.event.whole.as_ref();
            let sum = Sum::of(events, index, true);
            if sum.parts().all(|part| part >= index) {
                let name = whole.map_or(&open.event.name, |whole| &whole.name).clone();
                named.push(Named { name, sum });
            }
        }
        Ok(RegionCounters {
            use_a_pmu: counters.use_a_pmu(),
            switched: Arc::new(
                Switched { counters, stage: Stage::Unused, owner: Owner::current() }.into(),
            ),
            named,
            begin: Snapshot::default(),
            end: Snapshot::default(),
        })
    }

    /// The names of the events, in order of their indexes.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.named.iter().map(|named| named.name.as_str())
    }

    /// Begins a region.
    pub fn start(&mut self) -> Result<()> {
        self.take_turn()?;
        let Switched { counters, stage, .. } = &mut *lock(&self.switched);
        counters.follow_cpus()?;
        match stage {
            Stage::Unused => counters.start()?,
            Stage::Off => counters.set_enabled(true)?,
            Stage::Counting | Stage::Idle => {}
        }
        if std::mem::replace(stage, Stage::Counting) == Stage::Unused {
            // Its memory is not to be first touched within a region.
            counters.take(&mut self.end);
        }
        counters.take(&mut self.begin);
        Ok(())
    }

    /// Ends it.
    pub fn stop(&mut self) -> Result<()> {
        let mut switched = lock(&self.switched);
        if switched.stage == Stage::Counting {
            switched.counters.take(&mut self.end);
            switched.stage = Stage::Idle;
        }
        drop(switched);
        self.take_turn()
    }

    /// Switches off the counters that this thread used before these, if they are idle.
    fn take_turn(&self) -> Result<()> {
        let swap = || IDLE.try_with(|idle| idle.replace(Arc::downgrade(&self.switched))).ok();
        let other = self.use_a_pmu.then(swap).flatten().and_then(|other| other.upgrade());
        // If another thread has them locked, it is using them.
        if let Some(other) = other.filter(|other| !Arc::ptr_eq(other, &self.switched))
            && let Ok(mut other) = other.try_lock()
            && other.stage == Stage::Idle
            && other.owner.is_current()
        {
            other.counters.set_enabled(false)?;
            other.stage = Stage::Off;
        }
        Ok(())
    }

    /// An event's count in the region, so far if it has not ended, or why this machine cannot count it.
    pub fn read(&mut self, index: usize) -> Result<Count> {
        let Switched { counters, stage, .. } = &*lock(&self.switched);
        let sum = &self.named[index].sum;
        // With one part missing, the others would pass for the whole.
        if let Some(error) =
            sum.parts().find_map(|part| counters.events()[part].unsupported.as_ref())
        {
            return Err(error.clone());
        }
        if *stage == Stage::Counting {
            counters.take(&mut self.end);
        }
        let mut count = Count::default();
        for place in 0..counters.places().len() {
            sum.add_to(&mut count, &|part| counters.between([&self.begin, &self.end], part, place));
        }
        Ok(count)
    }
}
