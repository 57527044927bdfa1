//! Adds samples in batches.
//!
//! Callers come again and again, but the sampled instruction costs a few cache misses, one after the
//! other. Looked up side by side, the misses of a batch overlap.

use core::hint::black_box;

use super::budget::Budget;
use super::path_table::{Edge, PathChild};
use super::rounding::Rounding;
use super::{Bucket, Counted, Filter, NO_PATH, NO_TAGS, Needs, PathId, Profile, Weight};
use crate::Result;
use crate::collections::Vec;
use crate::format::Metadata;
use crate::module::Frame;
use crate::read::Entry;
use crate::resolve::{FlatSample, Namer, Observer, ResolvedSample, StackEntry};

pub(super) const BATCH_SIZE: usize = 128;
/// So many samples wait at first, to show which modules' symbols can be read side by side.
const FIRST_SAMPLES: usize = 16 << 10;

/// An observer for a [`Profile`] that nobody looks at before [`Batch::flush`].
pub(crate) struct Batch<'a, 'o> {
    /// Another observer, which sees each sample too.
    other: Option<&'a mut (dyn Observer + 'o)>,
    profile: &'a mut Profile,
    rounding: Option<Rounding<'a>>,
    /// The sampled frame of each sample that waits.
    frames: Vec<Frame>,
    /// Its bucket, with the path of its callers, and its period.
    waiting: Vec<(Bucket, u64)>,
    most_waiting: usize,
    /// How many of the profile's frames have been named, if that is done along with the samples.
    named: Option<usize>,
}

impl<'a, 'o> Batch<'a, 'o> {
    /// With `filter`, a sampled frame may become any other that the profile's resolution does not
    /// tell from it. Symbols are then read along with the samples.
    pub fn new(
        profile: &'a mut Profile,
        filter: Option<&'a Filter>,
        other: Option<&'a mut (dyn Observer + 'o)>,
    ) -> Self {
        Batch {
            other,
            rounding: filter.and_then(|it| Rounding::new(profile.heap(), &profile.resolution, it)),
            frames: Vec::new(profile.heap()),
            waiting: Vec::new(profile.heap()),
            most_waiting: BATCH_SIZE,
            named: None,
            profile,
        }
    }

    /// Lets other cores read symbols. With `names_early` it also names each frame as it comes, in
    /// time that it would spend waiting for an unwinder.
    pub fn use_cores(&mut self, names_early: bool) {
        match (self.rounding.is_some(), names_early) {
            (false, _) => {}
            (true, true) => self.named = Some(0),
            (true, false) => self.most_waiting = FIRST_SAMPLES,
        }
    }

    /// Whether samples may wait. A profile with a budget renumbers its buckets at any time.
    fn may_wait(&self) -> bool {
        let Profile { budget, resolution, .. } = &*self.profile;
        *budget == Budget::Unlimited
            && !resolution.needs.has(Needs::TIMELINE)
            && self.other.is_none()
    }

    #[inline]
    fn wait(
        &mut self,
        namer: &mut Namer<'_>,
        sample: &FlatSample,
        (tags, path): (u32, PathId),
    ) -> Result<()> {
        let StackEntry { address, level, role } = sample.top;
        let bucket = Bucket { path, ..self.profile.bucket_of(namer, sample, tags)? };
        let frame = namer.machine.frame(sample.thread, level, address, role);
        self.frames.push(self.profile.coarse(frame))?;
        self.waiting.push((bucket, sample.period)).inspect_err(|_| _ = self.frames.pop())?;
        if self.waiting.len() == self.most_waiting { self.add_batch(namer) } else { Ok(()) }
    }

    /// Adds the samples that are waiting.
    pub fn flush(&mut self, namer: &mut Namer<'_>) -> Result<()> {
        if self.waiting.is_empty() { Ok(()) } else { self.add_batch(namer) }
    }

    /// Its arrays would take much of a small stack, so it is kept out of its callers.
    #[inline(never)]
    fn add_batch(&mut self, namer: &mut Namer<'_>) -> Result<()> {
        let added = self.load_symbols(namer).and_then(|()| {
            let mut batches =
                self.frames.chunks_mut(BATCH_SIZE).zip(self.waiting.chunks(BATCH_SIZE));
            batches.try_for_each(|(frames, waiting)| {
                self.rounding.as_mut().map_or(Ok(()), |rounding| rounding.round(namer, frames))?;
                Self::add_waiting(self.profile, frames, waiting)
            })
        });
        self.frames.clear();
        self.waiting.clear();
        if let (Ok(()), Some(named), true) = (added, &mut self.named, namer.symbolizer.has_cores())
        {
            let (frames, modules) = (self.profile.frames(), namer.machine.modules());
            let mut new = frames[core::mem::replace(named, frames.len())..].iter();
            return new
                .try_for_each(|&frame| namer.symbolizer.name_early(namer.locator, modules, frame));
        }
        added
    }

    fn load_symbols(&mut self, namer: &mut Namer<'_>) -> Result<()> {
        let is_first = core::mem::replace(&mut self.most_waiting, BATCH_SIZE) != BATCH_SIZE;
        let Some(rounding) = self.rounding.as_ref().filter(|_| is_first) else { return Ok(()) };
        let modules = namer.machine.modules();
        let hit = self.frames.iter().map(|frame| frame.module);
        namer.symbolizer.load_ahead(
            namer.locator,
            modules,
            &mut hit.filter(|&id| rounding.needs(modules, id)),
        )
    }

    fn add_waiting(
        profile: &mut Profile,
        frames: &[Frame],
        waiting: &[(Bucket, u64)],
    ) -> Result<()> {
        let (mut slots, mut children) = ([0; BATCH_SIZE], [PathChild::NONE; BATCH_SIZE]);
        let edges = || waiting.iter().zip(frames).map(|(it, &top)| Edge::new(it.0.path, top));
        for (slot, edge) in slots.iter_mut().zip(edges()) {
            *slot = profile.path_table.first_slot(edge);
        }
        black_box(slots.iter().fold(0, |sum, &slot| sum ^ profile.path_table.touch(slot)));
        for ((child, &slot), edge) in children.iter_mut().zip(&slots).zip(edges()) {
            *child = profile.path_table.search(slot, edge);
        }
        if let Some(newest) = profile.buckets.len().checked_sub(1) {
            let bucket =
                |child: &PathChild| &profile.buckets[newest.min(child.last_bucket as usize)];
            black_box(children.iter().fold(0, |sum, child| sum ^ bucket(child).0.event));
        }
        for ((&(bucket, period), &frame), child) in waiting.iter().zip(frames).zip(&children) {
            let weight = Weight { period, samples: 1 };
            match profile.buckets.get_mut(child.last_bucket as usize) {
                Some((last, sum)) if *last == (Bucket { path: child.path, ..bucket }) => {
                    *sum += weight
                }
                _ => _ = profile.add_to_callee(bucket, frame, weight)?,
            }
        }
        Ok(())
    }
}

impl Observer for Batch<'_, '_> {
    fn sample(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
    ) -> Result<()> {
        if cfg!(feature = "drop-in") && self.profile.resolution.counted != Counted::Periods {
            return self.profile.add_counted(metadata, namer, resolved);
        }
        // Code that a filter rejects still shows among the callees of code that it keeps.
        let may_round = resolved.stack.is_empty() || self.profile.resolution.focus.is_none();
        if may_round && resolved.wait.is_none() && self.may_wait() {
            let tags = self.profile.tags_of(metadata, namer, resolved)?;
            let path = self.profile.path_of_callers(namer, resolved)?;
            return self.wait(namer, &resolved.into(), (tags, path));
        }
        self.profile.add(metadata, namer, resolved)?;
        self.other.as_mut().map_or(Ok(()), |other| other.sample(metadata, namer, resolved))
    }

    fn record(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        entry: &Entry<'_>,
    ) -> Result<()> {
        if let Some(running) =
            self.profile.tags.running.as_mut().filter(|_| cfg!(feature = "drop-in"))
        {
            running.follow(metadata, entry)?;
        }
        self.other.as_mut().map_or(Ok(()), |other| other.record(metadata, namer, entry))
    }

    fn takes_flat_samples(&self) -> bool {
        let is_plain = self.profile.resolution.counted == Counted::Periods;
        self.may_wait() && is_plain && self.profile.has_only_text_tag()
    }

    fn flat_sample(&mut self, namer: &mut Namer<'_>, sample: &FlatSample) -> Result<()> {
        self.wait(namer, sample, (NO_TAGS, NO_PATH))
    }
}
