//! Keeps a profile within a budget, by giving up detail instead of samples.
//!
//! A profile that outgrows its budget is rebuilt, heaviest stacks first. Those that find no room
//! lose their callers, and then their addresses. A stack that gets hot late still gets in, as the
//! rebuilt profile leaves room.

use core::cmp::Reverse;

use super::path_table::PathTable;
use super::{ANYWHERE, Bucket, NO_PATH, Profile, has_address};
use crate::collections::{CompactSort, HashMap, Vec};
use crate::module::Frame;
use crate::{Error, Result};

/// The bytes that each item costs here and with its names, with room for tables to double.
const FRAME_SIZE: usize = 128;
const PATH_SIZE: usize = 64;
const BUCKET_SIZE: usize = 112;

/// Shrinking a profile below this frees too little to matter.
const LEAST_BUDGET: usize = 16 << 10;

/// The kind of tag that a bucket gets when it loses its callers. No sort key has this number.
const LOST_CALLERS: u8 = u8::MAX;

/// The samples that were counted with less detail than they had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dropped {
    /// Those that lost their callers.
    pub callers: u64,
    /// Those that lost their address, and kept only their module.
    pub addresses: u64,
}

impl Profile {
    /// Makes the profile, and a view of it, stay near `bytes`. Totals stay exact, but adding a
    /// sample may then renumber all frames, paths and buckets.
    pub fn set_budget(&mut self, bytes: usize) {
        self.budget = Some(bytes.max(LEAST_BUDGET));
    }

    /// What was given up for that.
    pub fn dropped(&self) -> Dropped {
        let mut dropped = Dropped::default();
        for (bucket, weight) in self.buckets().filter(|(bucket, _)| self.is_shrunk(bucket)) {
            match has_address(&self.top(&bucket)) {
                true => dropped.callers += weight.samples,
                false => dropped.addresses += weight.samples,
            }
        }
        dropped
    }

    fn is_shrunk(&self, bucket: &Bucket) -> bool {
        self.tag(bucket, LOST_CALLERS).is_some()
    }

    #[inline]
    pub(crate) fn estimated_size(&self) -> usize {
        self.frames.len() * FRAME_SIZE
            + self.paths.len() * PATH_SIZE
            + self.buckets.len() * BUCKET_SIZE
    }

    /// Shrinks the profile if it is over its budget, or if other things need its memory.
    #[inline]
    pub(super) fn keep_to_budget(&mut self) -> Result<()> {
        while let Some(mut budget) = self.budget {
            if budget > LEAST_BUDGET && self.heap().is_crowded() {
                budget = LEAST_BUDGET.max(budget.min(self.estimated_size()) / 2);
            } else if self.estimated_size() <= budget.max(self.size_when_shrunk / 2 * 3) {
                // Threads alone may fill the budget, and shrinking at each sample would not help.
                break;
            }
            self.budget = Some(budget);
            self.shrink(budget / 3 * 2)?;
        }
        Ok(())
    }

    /// Rebuilds the profile in about `size` bytes. With 0, each sample keeps only its module.
    #[cold]
    pub(crate) fn shrink(&mut self, size: usize) -> Result<()> {
        match self.rebuild(size) {
            // The new profile must fit beside the old.
            Err(Error::OutOfMemory) if size != 0 => self.shrink(size / 4),
            rebuilt => rebuilt,
        }
    }

    fn rebuild(&mut self, size: usize) -> Result<()> {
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
                let loses_address = has_address(&top)
                    && !keeps_address[id.index()]
                    && small.find_frame(top).is_none();
                if loses_address {
                    top.offset = ANYWHERE;
                }
                if (loses_address || caller.is_some()) && !self.is_shrunk(&bucket) {
                    bucket.tags = self.add_tag(bucket.tags, LOST_CALLERS, 0)?;
                }
            }
            new_indexes[index as usize] = small.add_frames(bucket, top, &callers, weight)?;
        }
        self.timeline.iter_mut().for_each(|(_, at)| *at = new_indexes[*at as usize]);
        self.size_when_shrunk = small.estimated_size();
        Profile {
            frames: self.frames,
            paths: self.paths,
            path_table: self.path_table,
            buckets: self.buckets,
            earlier_buckets: self.earlier_buckets,
            ..
        } = small;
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

    /// Adds to the bucket that is like `bucket`, but has this stack. Returns its index.
    pub(super) fn add_frames(
        &mut self,
        bucket: Bucket,
        top: Frame,
        callers: &[Frame],
        weight: super::Weight,
    ) -> Result<u32> {
        let path = callers.iter().try_rfold(NO_PATH, |path, &frame| self.callee(path, frame))?;
        self.add_to_callee(Bucket { path, ..bucket }, top, weight)
    }
}
