//! Sums the parts of an event that opened on several PMUs.

use perfcore_core::counter::{Count, Reading};

use super::Event;

/// The counters of one row: an event, one of its parts, or all its parts together.
#[derive(Clone, Debug)]
pub struct Sum {
    /// The indices of the events that are shown and that count side by side.
    separate: Vec<usize>,
    /// The same for those that take turns, as a thread moves between kinds of core.
    by_core_kind: Vec<usize>,
    /// All that take turns with those, whether shown or not.
    all_core_kinds: Vec<usize>,
}

impl Sum {
    /// The event at `index` alone, or with `is_whole` all the parts that it is one of.
    pub fn of(events: &[Event], index: usize, is_whole: bool) -> Sum {
        let id = |at: usize| events[at].whole.as_ref().map(|whole| whole.id);
        let mut sum =
            Sum { separate: Vec::new(), by_core_kind: Vec::new(), all_core_kinds: Vec::new() };
        let candidates = if id(index).is_some() { 0..events.len() } else { index..index + 1 };
        for part in candidates.filter(|&at| id(at) == id(index)) {
            let takes_turns = events[part].is_of_core_kind;
            if takes_turns {
                sum.all_core_kinds.push(part);
            }
            if is_whole || part == index {
                if takes_turns { &mut sum.by_core_kind } else { &mut sum.separate }.push(part);
            }
        }
        sum
    }

    /// The indices of the events that are shown.
    pub fn parts(&self) -> impl Iterator<Item = usize> {
        self.separate.iter().chain(&self.by_core_kind).copied()
    }

    /// Adds the readings at one place, which `read` gives by event. False if there are none.
    pub fn add_to(&self, count: &mut Count, read: &dyn Fn(usize) -> Option<Reading>) -> bool {
        let joined =
            |parts: &[usize]| parts.iter().filter_map(|&part| read(part)).reduce(Reading::join);
        let mut has_counter = false;
        if let Some(shown) = joined(&self.by_core_kind) {
            let is_all = self.by_core_kind.len() == self.all_core_kinds.len();
            let whole = if is_all { None } else { joined(&self.all_core_kinds) };
            count.add_part(shown, whole.unwrap_or(shown));
            has_counter = true;
        }
        for reading in self.separate.iter().filter_map(|&part| read(part)) {
            count.add(reading);
            has_counter = true;
        }
        has_counter
    }

    /// Whether a part is missing at a place, so that the others would pass for the whole.
    /// `is_here` and `is_anywhere` say where an event has a counter.
    pub fn lacks_part(
        &self,
        is_cpu: bool,
        is_here: &dyn Fn(usize) -> bool,
        is_anywhere: &dyn Fn(usize) -> bool,
    ) -> bool {
        let kinds_here = self.by_core_kind.iter().filter(|&&part| is_here(part)).count();
        let kinds = self.by_core_kind.len();
        // A CPU is of one kind. A thread needs all, unless it ended before any could open.
        let lacks_kind =
            if is_cpu { kinds > 1 && kinds_here == 0 } else { (1..kinds).contains(&kinds_here) };
        lacks_kind || !self.separate.iter().all(|&part| is_anywhere(part))
    }
}
