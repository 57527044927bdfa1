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
            profile,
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
        if self.waiting.len() == BATCH_SIZE { self.add_batch(namer) } else { Ok(()) }
    }

    /// Adds the samples that are waiting.
    pub fn flush(&mut self, namer: &mut Namer<'_>) -> Result<()> {
        if self.waiting.is_empty() { Ok(()) } else { self.add_batch(namer) }
    }

    /// Its arrays would take much of a small stack, so it is kept out of its callers.
    #[inline(never)]
    fn add_batch(&mut self, namer: &mut Namer<'_>) -> Result<()> {
        let rounding = self.rounding.as_mut();
        let rounded = rounding.map_or(Ok(()), |rounding| rounding.round(namer, &mut self.frames));
        let added = rounded.and_then(|()| self.add_waiting());
        self.frames.clear();
        self.waiting.clear();
        added
    }

    fn add_waiting(&mut self) -> Result<()> {
        let (profile, frames) = (&mut *self.profile, &self.frames[..]);
        let (mut slots, mut children) = ([0; BATCH_SIZE], [PathChild::NONE; BATCH_SIZE]);
        let edges = || self.waiting.iter().zip(frames).map(|(it, &top)| Edge::new(it.0.path, top));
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
        for ((&(bucket, period), &frame), child) in self.waiting.iter().zip(frames).zip(&children) {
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
