//! Samples the processes that a [`Matcher`] takes, as they come and go.

use std::fmt;
use std::ops::Range;

use perfcore_core::format::{Record, SampleLayout, SampleType};

use super::rings::Rings;
use super::successors::Successors;
use super::{Sampler, check_spare_descriptors};
use crate::measure::matching::{Attachments, ProcessFilter};
use crate::measure::open::Opened;
use crate::measure::{
    Error, Event, Matcher, Notes, Result, Sampling, Scope, System, Target, Waits,
};

/// Does its part before, during and after each round.
pub(super) trait Follower: Send {
    fn look(&mut self, opened: &Opened);

    fn admits(&mut self, _: &Record<'_>, _: &SampleLayout) -> bool {
        true
    }

    /// Returns the processes to describe, each with the time to do it as of.
    fn update(&mut self, sampler: &mut Sampler) -> Vec<(u32, u64)>;
}

impl fmt::Debug for dyn Follower {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Follower")
    }
}

/// Samples whole CPUs where that is allowed, since only that misses nothing of a process's start.
pub fn open_matching(
    matcher: &Matcher,
    system: &System,
    events: &[Event],
    target: &Target,
    sampling: &Sampling,
    notes: &mut Notes,
) -> Result<Sampler> {
    if let Some(event) = events.iter().find(|it| it.attr.sample_type.has(SampleType::READ)) {
        let name = &event.name;
        return Err(Error::Invalid(format!(
            "the readings of {name} would mix processes; leave out the `S`, or use -p"
        )));
    }
    // A reader takes the switches of whole CPUs to be all there.
    let has_switches = sampling.switch_events
        || sampling.waits != Waits::None
        || events.iter().any(Event::is_sched_switch);
    let everything = Target { scope: Scope::Everything, ..target.clone() };
    let of_cpus =
        Sampling { build_ids_in_mappings: false, excludes_idle: true, ..sampling.clone() };
    let mut said = Notes::default();
    if !has_switches
        && let Ok(mut sampler) = Sampler::open_own(system, events, &everything, &of_cpus, &mut said)
    {
        said.all().iter().for_each(|note| notes.add(note));
        sampler.merge_rings();
        sampler.follower = Some(Box::new(ProcessFilter::new(matcher)));
        sampler.narrower_scope = Some(target.scope.clone());
        return Ok(sampler);
    }
    let target = &Attachments::target(target);
    let mut sampler = Sampler::open_own(system, events, target, sampling, notes)?;
    let Sampler { opened, rings, successors, .. } = &mut sampler;
    let attachments = Attachments::new(matcher, system, opened, &mut connector(rings, successors))?;
    sampler.follower = Some(Box::new(attachments));
    Ok(sampler)
}

/// Gives a process's new events the rings and the IDs of the first ones.
fn connector(
    rings: &Rings,
    successors: &mut Option<Successors>,
) -> impl FnMut(&Opened, Range<usize>) -> Result<()> {
    move |opened, places| {
        check_spare_descriptors(opened)?;
        let shared = places.clone().try_for_each(|place| rings.connect_thread(opened, place));
        shared.map_err(|error| Error::cannot("share a ring buffer", error))?;
        let successors = successors.get_or_insert_default();
        places.for_each(|place| successors.add_thread(opened, place));
        Ok(())
    }
}

impl Follower for Attachments {
    fn look(&mut self, opened: &Opened) {
        self.look(opened);
    }

    fn update(&mut self, sampler: &mut Sampler) -> Vec<(u32, u64)> {
        let Sampler { opened, rings, successors, latest, .. } = sampler;
        // The round since the last update had the last records of what that closed.
        successors.iter_mut().filter(|_| self.has_closed).for_each(|it| it.forget_closed(opened));
        self.update(opened, &mut connector(rings, successors));
        self.newcomers.iter().map(|&pid| (pid, *latest)).collect()
    }
}

impl Follower for ProcessFilter {
    fn look(&mut self, _: &Opened) {
        self.look();
    }

    fn admits(&mut self, record: &Record<'_>, layout: &SampleLayout) -> bool {
        self.admits(record, layout)
    }

    fn update(&mut self, sampler: &mut Sampler) -> Vec<(u32, u64)> {
        self.update(sampler.latest)
    }
}
