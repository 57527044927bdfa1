//! Adds hits that have no callers in batches.
//!
//! Such a hit costs little but a few cache misses, one after the other. Looked up side by side, the
//! misses of a batch overlap.

use core::hint::black_box;

use super::rounding::{Needs, Rounding};
use super::steps::{Step, Target};
use super::{Bucket, NO_PATH, Profile, Weight};
use crate::Result;
use crate::format::Metadata;
use crate::module::Frame;
use crate::resolve::{Hit, Namer, Observer, PlainHit, StackEntry};

pub(super) const BATCH_SIZE: usize = 128;

/// An observer for a [`Profile`] that nobody looks at before [`Batch::flush`].
pub struct Batch<'a> {
    profile: &'a mut Profile,
    rounding: Option<Rounding<'a>>,
    /// The sampled frame of each hit that waits.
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

    /// Lets the frame of a hit with no callers be any other in the same function. Symbols are then
    /// read along with the samples, so the recording must have told its build IDs and names before.
    pub fn round_to_functions(&mut self, needs: &'a dyn Needs) {
        self.rounding = Some(Rounding::new(self.profile.frames.heap(), needs));
    }

    /// Adds the hits that are waiting.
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
        let (mut slots, mut targets) = ([0; BATCH_SIZE], [Target::NONE; BATCH_SIZE]);
        for (slot, &frame) in slots.iter_mut().zip(frames) {
            *slot = profile.steps.first_slot(Step::new(NO_PATH, frame));
        }
        black_box(slots.iter().fold(0, |sum, &slot| sum ^ profile.steps.touch(slot)));
        for ((target, &slot), &frame) in targets.iter_mut().zip(&slots).zip(frames) {
            *target = profile.steps.search(slot, Step::new(NO_PATH, frame));
        }
        if let Some(newest) = profile.buckets.len().checked_sub(1) {
            let bucket =
                |target: &Target| &profile.buckets[newest.min(target.last_bucket as usize)];
            black_box(targets.iter().fold(0, |sum, target| sum ^ bucket(target).0.event));
        }
        for ((&(bucket, period), &frame), target) in self.waiting.iter().zip(frames).zip(&targets) {
            let weight = Weight { period, samples: 1 };
            match profile.buckets.get_mut(target.last_bucket as usize) {
                Some((last, sum)) if *last == (Bucket { path: target.path, ..bucket }) => {
                    *sum += weight
                }
                _ => _ = profile.add_to_callee(bucket, frame, weight)?,
            }
        }
        Ok(())
    }
}

impl Observer for Batch<'_> {
    fn hit(&mut self, _: &Metadata, namer: &mut Namer<'_>, hit: &Hit<'_>) -> Result<()> {
        match hit.stack.is_empty() && self.profile.may_grow() {
            true => self.plain_hit(namer, &hit.into()),
            false => self.profile.add(namer, hit).map(drop),
        }
    }

    /// Only where no detail will have to be shed.
    fn takes_plain_hits(&self) -> bool {
        self.profile.budget.is_none()
    }

    fn plain_hit(&mut self, namer: &mut Namer<'_>, hit: &PlainHit) -> Result<()> {
        let profile = &mut *self.profile;
        let StackEntry { address, level, role } = hit.top;
        // A full batch is flushed at once, so there is always room.
        let _ = self.waiting.push((profile.bucket_of(namer, hit, NO_PATH)?, hit.period));
        let _ = self.frames.push(namer.machine.frame(hit.thread, level, address, role));
        if self.waiting.is_full() { self.flush(namer) } else { Ok(()) }
    }
}
