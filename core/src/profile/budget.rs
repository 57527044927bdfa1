//! Keeps a profile within a budget, by giving up detail instead of samples.
//!
//! A profile that outgrows its budget is rebuilt, heaviest stacks first. Those that find no room
//! lose their callers, and then their addresses. A stack that gets hot late still gets in, as the
//! rebuilt profile leaves room. Where threads alone take much of the budget, only modules are kept
//! from then on, which takes the same memory whatever the limit. A timeline may take half of the
//! room, and is dropped whole beyond that.

use core::cmp::Reverse;

use super::path_table::PathTable;
use super::{ANYWHERE, Bucket, NO_PATH, Needs, Profile, VALUES, Weight, has_address};
use crate::collections::{CompactSort, HashMap, Vec};
use crate::module::Frame;
use crate::{Error, Result};

/// The bytes that each item costs here and with its names, with room for tables to double.
const FRAME_SIZE: usize = 128;
const PATH_SIZE: usize = 64;
const BUCKET_SIZE: usize = 112;

/// Shrinking a profile below this frees too little to matter, unless the limit itself is tiny.
const LEAST_BUDGET: usize = 16 << 10;

/// Set in the tags of a bucket that has lost detail.
pub(super) const SHRUNK: u32 = 1 << 31;

/// How far a profile has given way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Budget {
    Unlimited,
    Bytes(usize),
    /// A rebuild failed, and has left the profile without its lookup tables.
    Overdrawn,
    /// Each sample keeps only its module.
    Spent,
}

/// The samples that were counted with less detail than they had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dropped {
    /// Those that lost their callers.
    pub callers: u64,
    /// Those that lost their address, and kept only their module.
    pub addresses: u64,
    /// Those that lost the text of their tracepoint, of one of its fields, or of their waker.
    pub texts: u64,
    /// Those that lost their time, and kept only the name of their thread.
    pub times: u64,
}

impl Profile {
    /// Makes the profile, and a view of it, stay near `bytes`. Totals stay exact, but adding a
    /// sample may then renumber all frames, paths and buckets.
    pub fn set_budget(&mut self, bytes: usize) {
        self.budget = Budget::Bytes(bytes);
    }

    /// What was given up for that.
    pub fn dropped(&self) -> Dropped {
        let mut dropped = Dropped { texts: self.tags.dropped, ..Dropped::default() };
        if self.timeline.is_dropped {
            dropped.times = self.buckets().map(|(_, weight)| weight.samples).sum();
        }
        for (bucket, weight) in self.buckets().filter(|(bucket, _)| bucket.tags & SHRUNK != 0) {
            match has_address(&self.top(&bucket)) || !self.resolution.needs.has(Needs::FUNCTIONS) {
                true => dropped.callers += weight.samples,
                false => dropped.addresses += weight.samples,
            }
        }
        dropped
    }

    /// Whether there is nothing left to give up.
    pub(crate) fn has_only_modules(&self) -> bool {
        self.budget == Budget::Spent
    }

    #[inline]
    pub(crate) fn estimated_size(&self) -> usize {
        self.frames.len() * FRAME_SIZE
            + self.paths.len() * PATH_SIZE
            + self.buckets.len() * BUCKET_SIZE
            + self.values.estimated_size
            + self.timeline.estimated_size()
    }

    /// Runs `add`, which changes nothing if it fails. The profile is shrunk first if it is over its
    /// budget or if other things need its memory, and again if one of its tables cannot double.
    #[inline]
    pub(super) fn within_budget(
        &mut self,
        add: &mut dyn FnMut(&mut Self) -> Result<u32>,
    ) -> Result<u32> {
        while let Budget::Bytes(budget) = self.budget {
            let size = self.estimated_size();
            let least = LEAST_BUDGET.min(self.heap().limit() / 16);
            let budget = if budget > least && self.heap().is_crowded() {
                least.max(budget.min(size) / 2)
            } else if size > budget {
                budget
            } else {
                match add(self) {
                    Err(Error::OutOfMemory) => size / 2,
                    added => return added,
                }
            };
            self.budget = Budget::Bytes(budget);
            self.shrink(budget / 3 * 2)?;
            // A rebuild holds these twice, so the last one must come while they are few.
            let is_bare =
                |(it, _): &(Bucket, _)| it.tags & SHRUNK != 0 && !has_address(&self.top(it));
            if self.buckets().filter(is_bare).count() * BUCKET_SIZE > budget / 5
                || self.estimated_size() > budget / 8 * 7
            {
                self.shrink(0)?;
            }
        }
        if self.budget == Budget::Overdrawn {
            self.shrink(0)?;
        }
        add(self)
    }

    /// Rebuilds the profile in about `size` bytes. With 0, each sample keeps only its module.
    #[cold]
    pub(crate) fn shrink(&mut self, size: usize) -> Result<()> {
        if self.budget == Budget::Spent {
            return Ok(());
        }
        let budget = core::mem::replace(&mut self.budget, Budget::Overdrawn);
        // The new profile must fit beside the old.
        for size in [size, size / 4, 0] {
            if self.rebuild(size).is_ok() {
                self.budget = if size == 0 { Budget::Spent } else { budget };
                return Ok(());
            }
        }
        Err(Error::OutOfMemory)
    }

    fn rebuild(&mut self, size: usize) -> Result<()> {
        if self.timeline.estimated_size() > size / 2 {
            self.timeline.give_up();
        }
        let size = size - self.timeline.estimated_size();
        let heap = &self.heap().clone();
        let mut small = Profile::new(heap, self.resolution)?;
        // The old profile is only walked from here on, and its lookup tables make room for the new.
        self.path_table = PathTable::new(heap)?;
        self.earlier_buckets = HashMap::new(heap);
        let (keeps_address, room_for_stacks) = self.hottest_frames(size)?;
        let mut order = Vec::collect(heap, 0..self.buckets.len() as u32)?;
        order.sort_compactly_by_key(|&at| (Reverse(self.buckets[at as usize].1.samples), at));

        let mut new_indexes = Vec::filled(heap, order.len(), 0)?;
        let mut callers = Vec::new(heap);
        for index in order {
            let (mut bucket, weight) = self.buckets[index as usize];
            let (id, caller) = self.split(bucket.path);
            let mut top = self.frames[id.index()];
            callers.clear();
            if small.estimated_size() < room_for_stacks {
                let stack = self.stack(bucket.path).skip(1);
                callers.extend(stack.map(|id| self.frames[id.index()]))?;
            } else {
                let has_room = keeps_address[id.index()] && small.estimated_size() < size;
                if has_address(&top) && !has_room {
                    top.offset = ANYWHERE;
                    bucket.tags |= SHRUNK;
                } else if caller.is_some() || self.labels(&bucket).next().is_some() {
                    bucket.tags |= SHRUNK;
                }
            }
            new_indexes[index as usize] = match bucket.event {
                VALUES => small.move_sums((self, index as usize), bucket, (top, &callers))?,
                _ => small.add_frames(bucket, top, &callers, weight)?,
            };
        }
        self.timeline.renumber(&new_indexes);
        Profile {
            frames: self.frames,
            paths: self.paths,
            path_table: self.path_table,
            buckets: self.buckets,
            earlier_buckets: self.earlier_buckets,
            ..
        } = small;
        self.values.replace_sums(small.values);
        Ok(())
    }

    /// For each frame, whether there is room for it as a sampled address. And the room that this
    /// leaves for whole stacks, which is at least an eighth of `size`.
    fn hottest_frames(&self, size: usize) -> Result<(Vec<bool>, usize)> {
        const FLAT_SIZE: usize = FRAME_SIZE + PATH_SIZE + BUCKET_SIZE;
        let frames = (0..self.frames.len() as u32).map(|id| (Reverse(0), id));
        let mut ranked = Vec::collect(self.heap(), frames)?;
        for (bucket, weight) in self.buckets() {
            ranked[self.split(bucket.path).0.index()].0.0 += weight.samples;
        }
        ranked.retain(|(samples, _)| samples.0 != 0);
        ranked.sort_compactly();
        ranked.truncate(size / 8 * 7 / FLAT_SIZE);
        let mut is_hot = Vec::filled(self.heap(), self.frames.len(), false)?;
        ranked.iter().for_each(|&(_, id)| is_hot[id as usize] = true);
        Ok((is_hot, size - ranked.len() * FLAT_SIZE))
    }

    /// Adds to the bucket that is like `bucket`, but has only the module of `top`.
    pub(super) fn add_to_module(
        &mut self,
        bucket: Bucket,
        top: Frame,
        has_callers: bool,
        weight: Weight,
    ) -> Result<u32> {
        let tags = bucket.tags | if has_callers || has_address(&top) { SHRUNK } else { 0 };
        self.add_to_callee(
            Bucket { tags, path: NO_PATH, ..bucket },
            Frame { offset: ANYWHERE, ..top },
            weight,
        )
    }

    /// Adds to the bucket that is like `bucket`, but has this stack. Returns its index.
    pub(super) fn add_frames(
        &mut self,
        bucket: Bucket,
        top: Frame,
        callers: &[Frame],
        weight: Weight,
    ) -> Result<u32> {
        if self.budget == Budget::Spent {
            return self.add_to_module(bucket, top, !callers.is_empty(), weight);
        }
        let path = callers.iter().try_rfold(NO_PATH, |path, &frame| self.callee(path, frame))?;
        self.add_to_callee(Bucket { path, ..bucket }, top, weight)
    }
}
