//! Address spaces: sets of mappings that do not overlap.
//!
//! A fork copies all of a process's mappings, and a process may have a million. So a space is a
//! treap whose nodes are shared and counted: a copy is one count, and a change copies one path.

use core::hash::BuildHasher;

use foldhash::quality::SeedableRandomState;

use crate::collections::{Vec, next_index};
use crate::module::ModuleId;
use crate::{Heap, Result};

/// A range of addresses that holds part of a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// The first address.
    pub start: u64,
    /// The address after the last.
    pub end: u64,
    /// The offset in the module that `start` stands for.
    pub offset: u64,
    /// The module.
    pub module: ModuleId,
    /// Whether code may run there. Recordings with stack copies also list mappings of data.
    pub is_executable: bool,
}

impl Mapping {
    /// Whether `address` lies in the range.
    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }

    /// The offset in the module that `address` stands for.
    #[inline]
    pub fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.offset)
    }
}

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
pub(super) struct MappingNode {
    mapping: Mapping,
    /// A free node links to the next one through `children[0]`.
    children: [u32; 2],
    priority: u32,
    owners: u32,
}

/// One address space in a [`Spaces`]. It owns a count on its root, so it is not `Copy`.
#[derive(Debug)]
pub(super) struct Space(u32);

impl Space {
    pub const EMPTY: Space = Space(NONE);

    pub fn is_empty(&self) -> bool {
        self.0 == NONE
    }
}

/// The mappings of all processes, as trees that share their nodes, so that a fork copies nothing.
#[derive(Debug)]
pub(super) struct Spaces {
    pub nodes: Vec<MappingNode>,
    first_free: u32,
    /// Random, so that no recording can make a tree deep. The `fast` hash will not do: with some
    /// seeds it keeps evenly spaced addresses in order.
    priorities: SeedableRandomState,
}

impl Spaces {
    pub fn new(heap: &Heap) -> Self {
        Spaces {
            nodes: Vec::new(heap),
            first_free: NONE,
            priorities: SeedableRandomState::random(),
        }
    }

    /// The nodes that a search for `address` passes.
    #[inline]
    fn path(&self, root: u32, address: u64) -> impl Iterator<Item = &MappingNode> {
        core::iter::successors(self.nodes.get(root as usize), move |node| {
            self.nodes.get(node.children[usize::from(node.mapping.start < address)] as usize)
        })
    }

    pub fn find(&self, space: &Space, address: u64) -> Option<Mapping> {
        self.find_or_gap(space, address).ok()
    }

    /// The same, or else the first and the last address of the gap that `address` lies in.
    #[inline]
    pub fn find_or_gap(
        &self,
        space: &Space,
        address: u64,
    ) -> core::result::Result<Mapping, [u64; 2]> {
        let mut gap = [0, u64::MAX];
        for &MappingNode { mapping, .. } in self.path(space.0, address) {
            match address {
                _ if address < mapping.start => gap[1] = mapping.start - 1,
                _ if address >= mapping.end => gap[0] = mapping.end,
                _ => return Ok(mapping),
            }
        }
        Err(gap)
    }

    /// Whether any address in `start..end` is executable.
    pub fn has_code(&self, space: &Space, mut start: u64, end: u64) -> bool {
        while start < end {
            start = match self.find_or_gap(space, start) {
                Ok(Mapping { is_executable: true, .. }) => return true,
                Ok(mapping) => mapping.end,
                Err([_, last]) => last.saturating_add(1),
            };
        }
        false
    }

    /// The lowest mapping that `is_wanted`. It looks at all until then.
    pub fn scan(
        &self,
        space: &Space,
        is_wanted: &mut dyn FnMut(&Mapping) -> bool,
    ) -> Option<Mapping> {
        let &MappingNode { mapping, children: [low, high], .. } =
            self.nodes.get(space.0 as usize)?;
        (self.scan(&Space(low), is_wanted))
            .or_else(|| is_wanted(&mapping).then_some(mapping))
            .or_else(|| self.scan(&Space(high), is_wanted))
    }

    /// The module of each mapping in any space.
    pub fn modules(&self) -> impl Iterator<Item = ModuleId> {
        self.nodes.iter().filter(|node| node.owners != 0).map(|node| node.mapping.module)
    }

    pub fn copy(&mut self, space: &Space) -> Space {
        self.retain(space.0);
        Space(space.0)
    }

    pub fn free(&mut self, space: Space) {
        self.release(space.0);
    }

    /// Makes `start..end` hold `new`, or nothing. What it overlaps is cut or removed.
    pub fn replace(
        &mut self,
        space: &mut Space,
        start: u64,
        end: u64,
        new: Option<Mapping>,
    ) -> Result<()> {
        let before = self.find(space, start).filter(|old| old.start < start);
        let before = before.map(|old| Mapping { end: start, ..old });
        let after = self.find(space, end).filter(|old| old.start < end);
        let after = after.map(|old| Mapping { start: end, offset: old.offset_of(end), ..old });
        let from = before.map_or(start, |before| before.start);

        // Only nodes on the two paths are copied, so with this room nothing below can fail.
        let room = self.path(space.0, from).count() + self.path(space.0, end).count() + 3;
        next_index(self.nodes.len() + room)?;
        self.nodes.reserve(room)?;

        let [mut low, rest] = self.split(space.0, from)?;
        let [covered, high] = self.split(rest, end)?;
        self.release(covered);
        for mapping in [before, new, after].into_iter().flatten() {
            let priority = self.priorities.hash_one(mapping.start) as u32;
            let node =
                self.allocate(MappingNode { mapping, children: [NONE; 2], priority, owners: 1 })?;
            low = self.join(low, node);
        }
        space.0 = self.join(low, high);
        Ok(())
    }

    /// Splits a tree into the mappings that start before `address` and the rest. The nodes along
    /// the cut have one owner afterwards.
    fn split(&mut self, root: u32, address: u64) -> Result<[u32; 2]> {
        let Some(&node) = self.nodes.get(root as usize) else { return Ok([NONE; 2]) };
        let mut own = root;
        if node.owners > 1 {
            own = self.allocate(MappingNode { owners: 1, ..node })?;
            self.nodes[root as usize].owners -= 1;
            node.children.into_iter().for_each(|child| self.retain(child));
        }
        let side = usize::from(node.mapping.start < address);
        let mut halves = self.split(node.children[side], address)?;
        self.nodes[own as usize].children[side] = core::mem::replace(&mut halves[1 - side], own);
        Ok(halves)
    }

    /// Joins two trees along edges that `split` made, and that so have one owner.
    fn join(&mut self, low: u32, high: u32) -> u32 {
        match (self.nodes.get(low as usize), self.nodes.get(high as usize)) {
            (None, _) => high,
            (_, None) => low,
            (Some(left), Some(right)) if left.priority >= right.priority => {
                self.nodes[low as usize].children[1] = self.join(left.children[1], high);
                low
            }
            (_, Some(right)) => {
                self.nodes[high as usize].children[0] = self.join(low, right.children[0]);
                high
            }
        }
    }

    fn allocate(&mut self, node: MappingNode) -> Result<u32> {
        let index = self.first_free;
        if let Some(free) = self.nodes.get_mut(index as usize) {
            self.first_free = core::mem::replace(free, node).children[0];
            return Ok(index);
        }
        self.nodes.push(node)?;
        Ok(self.nodes.len() as u32 - 1)
    }

    fn retain(&mut self, index: u32) {
        if let Some(node) = self.nodes.get_mut(index as usize) {
            node.owners += 1;
        }
    }

    fn release(&mut self, index: u32) {
        let Some(node) = self.nodes.get_mut(index as usize) else { return };
        node.owners -= 1;
        if node.owners == 0 {
            let children = core::mem::replace(&mut node.children, [self.first_free, NONE]);
            self.first_free = index;
            children.into_iter().for_each(|child| self.release(child));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::module::{ModuleKind, Modules};

    fn module() -> ModuleId {
        Modules::new(&Heap::global()).add(ModuleKind::KernelFunction, b"", b"", None).unwrap()
    }

    #[test]
    fn spaces_agree_with_a_table_of_every_address() {
        let (mut random, module) = (fastrand::Rng::with_seed(3), module());
        let mut spaces = Spaces::new(&Heap::global());
        let mut all: [_; 4] = core::array::from_fn(|_| (Space::EMPTY, [None; 80]));
        for _ in 0..3000 {
            let (changed, other) = (random.usize(..4), random.usize(..4));
            if random.u8(..8) == 0 {
                let copy = (spaces.copy(&all[other].0), all[other].1);
                spaces.free(core::mem::replace(&mut all[changed], copy).0);
            } else {
                let (start, offset) = (random.u64(..70), random.u64(..1000));
                let end = start + random.u64(1..10);
                let new = (random.u8(..5) != 0).then_some(Mapping {
                    start,
                    end,
                    offset,
                    module,
                    is_executable: true,
                });
                spaces.replace(&mut all[changed].0, start, end, new).unwrap();
                (start..end)
                    .for_each(|at| all[changed].1[at as usize] = new.map(|new| new.offset_of(at)));
            }
            for (space, table) in &all {
                let found =
                    (0..80).map(|at| spaces.find(space, at).map(|found| found.offset_of(at)));
                assert!(found.eq(table.iter().copied()));
                let at = random.u64(..80);
                if let Err([first, last]) = spaces.find_or_gap(space, at) {
                    let is_mapped = |at: &u64| table[*at as usize].is_some();
                    assert_eq!(first, (0..at).rfind(is_mapped).map_or(0, |it| it + 1));
                    assert_eq!(last, (at..80).find(is_mapped).map_or(u64::MAX, |it| it - 1));
                }
            }
        }
        all.into_iter().for_each(|(space, _)| spaces.free(space));
        assert!(spaces.nodes.iter().all(|node| node.owners == 0));
    }

    #[test]
    fn no_seed_makes_a_tree_of_evenly_spaced_mappings_deep() {
        let (mut random, module) = (fastrand::Rng::with_seed(4), module());
        for _ in 0..200 {
            let shared = foldhash::SharedSeed::from_u64(random.u64(..));
            let shared = std::boxed::Box::leak(shared.into());
            let priorities = SeedableRandomState::with_seed(random.u64(..), shared);
            let mut spaces = Spaces { priorities, ..Spaces::new(&Heap::global()) };
            let (mut space, mut pages) = (Space::EMPTY, (0..1000).map(|page| page << 12));
            for start in pages.clone() {
                let page =
                    Mapping { start, end: start + 1, offset: 0, module, is_executable: true };
                spaces.replace(&mut space, start, page.end, Some(page)).unwrap();
            }
            assert!(pages.all(|start| spaces.path(space.0, start).count() < 35));
        }
    }

    #[test]
    fn a_changed_copy_shares_nearly_all_nodes() {
        let (mut spaces, mut parent, module) =
            (Spaces::new(&Heap::global()), Space::EMPTY, module());
        let page = |start: u64| {
            Some(Mapping { start, end: start + 1, offset: 0, module, is_executable: true })
        };
        (0..10_000).for_each(|at| spaces.replace(&mut parent, at, at + 1, page(at)).unwrap());
        let mut child = spaces.copy(&parent);
        spaces.replace(&mut child, 5000, 5001, None).unwrap();
        assert!(spaces.nodes.len() < 10_200);
        assert_eq!((spaces.find(&parent, 5000), spaces.find(&child, 5000)), (page(5000), None));
    }
}
