//! Adds samples that have no callers in batches.
//!
//! Such a sample costs little but a few cache misses, one after the other. Looked up side by side, the
//! misses of a batch overlap.

use core::hint::black_box;

use super::path_table::{Child, Edge};
use super::rounding::{Needs, Rounding};
use super::{Bucket, NO_PATH, Profile, Weight};
use crate::Result;
use crate::format::Metadata;
use crate::module::Frame;
use crate::resolve::{FlatSample, Namer, Observer, ResolvedSample, StackEntry};

pub(super) const BATCH_SIZE: usize = 128;

/// An observer for a [`Profile`] that nobody looks at before [`Batch::flush`].
pub struct Batch<'a> {
    profile: &'a mut Profile,
    rounding: Option<Rounding<'a>>,
    /// The sampled frame of each sample that waits.
    frames: heapless::Vec<Frame, BATCH_SIZE>,
    /// Its bucket, with no path, and its period.
    waiting: heapless::Vec<(Bucket, u64), BATCH_SIZE>,
}

impl<'a> Batch<'a> {
    /// An empty batch.
    pub fn new(profile: &'a mut Profile) -> Self {
        Batch {
            profile,
            rounding: None,
            frames: heapless::Vec::new(),
            waiting: heapless::Vec::new(),
        }
    }

    /// Lets the frame of a sample with no callers be any other in the same function. Symbols are then
    /// read along with the samples, so the recording must have told its build IDs and names before.
    pub fn round_to_functions(&mut self, needs: &'a dyn Needs) {
        self.rounding = Some(Rounding::new(self.profile.frames.heap(), needs));
    }

    /// Adds the samples that are waiting.
    pub fn flush(&mut self, namer: &mut Namer<'_>) -> Result<()> {
        let rounding = self.rounding.as_mut();
        let rounded = rounding.map_or(Ok(()), |rounding| rounding.round(namer, &mut self.frames));
        let added = rounded.and_then(|()| self.add_waiting());
        self.frames.clear();
        self.waiting.clear();
        added
    }

    fn add_waiting(&mut self) -> Result<()> {
        let (profile, frames) = (&mut *self.profile, &self.frames[..]);
        let (mut slots, mut children) = ([0; BATCH_SIZE], [Child::NONE; BATCH_SIZE]);
        for (slot, &frame) in slots.iter_mut().zip(frames) {
            *slot = profile.path_table.first_slot(Edge::new(NO_PATH, frame));
        }
        black_box(slots.iter().fold(0, |sum, &slot| sum ^ profile.path_table.touch(slot)));
        for ((child, &slot), &frame) in children.iter_mut().zip(&slots).zip(frames) {
            *child = profile.path_table.search(slot, Edge::new(NO_PATH, frame));
        }
        if let Some(newest) = profile.buckets.len().checked_sub(1) {
            let bucket = |child: &Child| &profile.buckets[newest.min(child.last_bucket as usize)];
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

impl Observer for Batch<'_> {
    fn sample(
        &mut self,
        _: &Metadata,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
    ) -> Result<()> {
        match resolved.stack.is_empty() && self.profile.may_grow() {
            true => self.flat_sample(namer, &resolved.into()),
            false => self.profile.add(namer, resolved).map(drop),
        }
    }

    /// Only where no detail will have to be shed.
    fn takes_flat_samples(&self) -> bool {
        self.profile.budget.is_none()
    }

    fn flat_sample(&mut self, namer: &mut Namer<'_>, resolved: &FlatSample) -> Result<()> {
        let profile = &mut *self.profile;
        let StackEntry { address, level, role } = resolved.top;
        // A full batch is flushed at once, so there is always room.
        let _ = self.waiting.push((profile.bucket_of(namer, resolved, NO_PATH)?, resolved.period));
        let _ = self.frames.push(namer.machine.frame(resolved.thread, level, address, role));
        if self.waiting.is_full() { self.flush(namer) } else { Ok(()) }
    }
}
