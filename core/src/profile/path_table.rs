//! A hash map from a node of the call tree and a frame to the child node.
//!
//! Nearly every sample is looked up here, at random, so what counts is the memory that a lookup
//! waits for. A key lies beside its value, and [`PathTable::touch`] lets many lookups wait at once.

use core::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::{NO_PATH, PathId};
use crate::collections::Vec;
use crate::module::Frame;
use crate::{Heap, Result};

/// An edge of the call tree: a caller's path and a frame, packed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Edge(u64, u64);

impl Edge {
    #[inline]
    pub fn new(caller: PathId, frame: Frame) -> Edge {
        let module = (frame.module.index() as u64) << 1 | frame.role.call_adjustment();
        Edge(frame.offset, module << 32 | u64::from(caller.0))
    }
}

/// Where an [`Edge`] leads.
#[derive(Clone, Copy, Debug)]
pub(super) struct PathChild {
    pub path: PathId,
    /// The index of the path's bucket that was added to last, or `u32::MAX`. Most samples belong
    /// there, which saves them a second lookup.
    pub last_bucket: u32,
}

impl PathChild {
    pub const NONE: PathChild = PathChild { path: NO_PATH, last_bucket: u32::MAX };
}

const FREE: (Edge, PathChild) = (Edge(0, 0), PathChild::NONE);

/// Open addressing. A search starts at the top bits of the hash, so growing keeps the order.
#[derive(Debug)]
pub(super) struct PathTable {
    /// Their number is a power of two, and some are always free.
    slots: Vec<(Edge, PathChild)>,
    used: usize,
    hasher: RandomState,
}

impl PathTable {
    pub fn new(heap: &Heap) -> Result<Self> {
        Ok(PathTable {
            slots: Vec::filled(heap, 4, FREE)?,
            used: 0,
            hasher: RandomState::default(),
        })
    }

    /// Where the search for `edge` starts, until an edge is added.
    #[inline(always)]
    pub fn first_slot(&self, edge: Edge) -> usize {
        // One round of the hash leaves runs of nearby keys in runs of slots.
        let hash = self.hasher.hash_one((edge.0, edge.1)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (hash >> (64 - self.slots.len().trailing_zeros())) as usize
    }

    /// The slot of `edge`, or else the free one that it would get.
    #[inline(always)]
    fn slot(&self, edge: Edge) -> usize {
        self.slot_from(self.first_slot(edge), edge)
    }

    #[inline(always)]
    fn slot_from(&self, mut at: usize, edge: Edge) -> usize {
        while self.slots[at].0 != edge && self.slots[at].1.path != NO_PATH {
            at = (at + 1) & (self.slots.len() - 1);
        }
        at
    }

    /// Loads the memory that a search from `slot` is likely to need. No branch depends on it.
    #[inline(always)]
    pub fn touch(&self, slot: usize) -> u64 {
        self.slots[slot].0.0 ^ u64::from(self.slots[(slot + 1) & (self.slots.len() - 1)].1.path.0)
    }

    /// The child of an edge whose first slot is known, or [`PathChild::NONE`].
    #[inline(always)]
    pub fn search(&self, first_slot: usize, edge: Edge) -> PathChild {
        self.slots[self.slot_from(first_slot, edge)].1
    }

    #[inline]
    pub fn get(&self, edge: Edge) -> Option<PathId> {
        Some(self.slots[self.slot(edge)].1.path).filter(|&path| path != NO_PATH)
    }

    #[inline]
    pub fn get_mut(&mut self, edge: Edge) -> Option<&mut PathChild> {
        let at = self.slot(edge);
        Some(&mut self.slots[at].1).filter(|child| child.path != NO_PATH)
    }

    /// Adds an edge that is not there yet.
    #[inline]
    pub fn add(&mut self, edge: Edge, path: PathId) -> Result<()> {
        // Searches are shorter in an emptier table, which is worth its room while it is small.
        let is_small = self.slots.len() < self.slots.heap().cache_size() / 128;
        if self.used >= self.slots.len() / 4 * if is_small { 2 } else { 3 } {
            self.grow()?;
        }
        let at = self.slot(edge);
        self.slots[at] = (edge, PathChild { path, last_bucket: u32::MAX });
        self.used += 1;
        Ok(())
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        let larger = Vec::filled(self.slots.heap(), 2 * self.slots.len(), FREE)?;
        let old = core::mem::replace(&mut self.slots, larger);
        for &slot in old.iter().filter(|slot| slot.1.path != NO_PATH) {
            let at = self.slot(slot.0);
            self.slots[at] = slot;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_standard_map() {
        let (mut random, mut expected) =
            (fastrand::Rng::with_seed(4), std::collections::HashMap::new());
        let mut path_table = PathTable::new(&Heap::global()).unwrap();
        for path in (0..20_000).map(PathId) {
            let key = (random.u64(..2000) << 4, random.u64(..4));
            let edge = Edge(key.0, key.1);
            assert_eq!(path_table.get(edge), expected.get(&key).copied());
            expected
                .entry(key)
                .or_insert_with(|| path_table.add(edge, path).map(|()| path).unwrap());
        }
    }
}
