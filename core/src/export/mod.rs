//! A profile in the formats of other viewers.
//!
//! [`pprof`] and [`firefox`] are written straight from a [`Subject`]. [`folded`] and [`flamegraph`] are written from
//! a [`NameTree`] of one of its events.

pub mod firefox;
pub mod flamegraph;
pub mod folded;
pub mod pprof;
mod tree;

use crate::format::{self, Attr};
use crate::profile::{Bucket, Filter, FrameId, Profile, Site, Sites, Weight};
use crate::resolve::Namer;
use crate::{Heap, Result};
pub use tree::{Kind, Label, NameTree, Node, Shape, Visit};

/// A profile, the part of it that is wanted, and what it takes to name it.
pub struct Subject<'a> {
    /// Where the working memory comes from.
    pub heap: &'a Heap,
    /// The samples.
    pub profile: &'a Profile,
    /// The samples that are wanted. Their stacks stay whole.
    pub filter: &'a Filter,
    /// Its detail decides whether inlined functions and lines are written.
    pub sites: &'a mut Sites,
    /// The threads, modules and symbols.
    pub namer: Namer<'a>,
}

impl Subject<'_> {
    /// Whether a report with this filter would count the bucket as some row's own.
    pub fn keeps(&mut self, bucket: &Bucket) -> Result<bool> {
        if !self.filter.keeps_thread(self.namer.machine, bucket.thread) {
            return Ok(false);
        }
        match self.load(self.profile.split(bucket.path).0)?.last().copied() {
            Some(site) => self.filter.keeps_function(self.sites, &mut self.namer, site.function),
            None => Ok(false),
        }
    }

    /// A frame's sites, innermost first.
    pub fn load(&mut self, frame: FrameId) -> Result<&[Site]> {
        self.sites.load(self.profile, &mut self.namer, frame)
    }
}

/// What a profile's periods count.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    /// The name, such as `cycles`.
    pub name: &'a [u8],
    /// Whether its periods are nanoseconds.
    pub is_time: bool,
}

impl<'a> From<&'a format::Event> for Event<'a> {
    fn from(event: &'a format::Event) -> Self {
        const TASK_CLOCK: u64 = 1;
        let attr = event.attr();
        let is_time = attr.kind == Attr::KIND_SOFTWARE && attr.config <= TASK_CLOCK;
        Event { name: event.name(), is_time }
    }
}

/// The number that stands for a weight, in formats that have room for one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Measure {
    /// The events that the samples stand for, which a report's percentages also come from.
    #[default]
    Period,
    /// The number of samples.
    Samples,
}

impl Measure {
    /// The number.
    pub fn of(self, weight: Weight) -> u64 {
        match self {
            Measure::Period => weight.period,
            Measure::Samples => weight.samples,
        }
    }
}
