//! Counts the processes that a [`Matcher`] takes, as they come and go.

use std::fmt;

use super::Counters;
use crate::measure::matching::Attachments;
use crate::measure::open::{CounterState, Opened};
use crate::measure::{Event, Matcher, Notes, Result, System, Target};

/// [`Attachments`], of which a program that makes no matcher links nothing.
pub(super) trait Follower: Send {
    fn follow(&mut self, opened: &mut Opened);
    fn total(&self, opened: &Opened, event: usize, place: usize) -> Option<CounterState>;
}

impl fmt::Debug for dyn Follower {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Attachments")
    }
}

impl Follower for Attachments {
    fn follow(&mut self, opened: &mut Opened) {
        self.look(opened);
        self.update(opened, &mut |_, _| Ok(()));
    }

    fn total(&self, opened: &Opened, event: usize, place: usize) -> Option<CounterState> {
        self.total(opened, event, place)
    }
}

/// The counters have one place, which stands for all the processes.
pub fn open_matching(
    matcher: &Matcher,
    system: &System,
    events: &[Event],
    target: &Target,
    notes: &mut Notes,
) -> Result<Counters> {
    let mut counters = Counters::open_own(system, events, &Attachments::target(target), notes)?;
    let attachments = Attachments::new(matcher, system, &mut counters.opened, &mut |_, _| Ok(()));
    counters.follower = Some(Box::new(attachments?));
    counters.places.iter_mut().for_each(|place| place.tid = None);
    Ok(counters)
}
