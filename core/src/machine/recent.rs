//! Remembers the mappings that addresses were last found in, to save searching for them.

use core::cell::Cell;

use super::Mapping;
use crate::module::ModuleId;

/// Large mappings are filed by coarse pieces of the address space, and the rest by fine ones.
const COARSE_BITS: u32 = 23;
const FINE_BITS: u32 = 16;
const SLOTS: usize = 32;
const GAPS: usize = 4;

/// A mapping, and the version of the address space that it was found in.
type RecentMapping = Cell<(u64, Mapping)>;

#[derive(Debug)]
pub(super) struct RecentMappings {
    large: [RecentMapping; SLOTS],
    small: [RecentMapping; SLOTS],
    /// The first and last addresses of gaps, the latest first. A walk of frame pointers through code
    /// that has none picks up data, most of which lies in a few gaps.
    gaps: [Cell<(u64, [u64; 2])>; GAPS],
}

#[inline]
fn slot(slots: &[RecentMapping; SLOTS], version: u64, piece: u64) -> &RecentMapping {
    &slots[(piece ^ version.wrapping_mul(11) >> 3) as usize % SLOTS]
}

impl RecentMappings {
    pub fn new() -> Self {
        let none =
            Mapping { start: 0, end: 0, offset: 0, module: ModuleId(0), is_executable: false };
        let empty = |_| Cell::new((0, none));
        let (large, small) = (core::array::from_fn(empty), core::array::from_fn(empty));
        RecentMappings { large, small, gaps: [const { Cell::new((0, [1, 0])) }; GAPS] }
    }

    #[inline(always)]
    pub fn get(&self, version: u64, address: u64) -> Option<Mapping> {
        let get = |slots, bits: u32| {
            let (known, mapping) = slot(slots, version, address >> bits).get();
            (known == version && mapping.contains(address)).then_some(mapping)
        };
        get(&self.large, COARSE_BITS).or_else(|| get(&self.small, FINE_BITS))
    }

    #[inline]
    pub fn is_gap(&self, version: u64, address: u64) -> bool {
        let holds = |(known, gap): (u64, [u64; 2])| {
            known == version && (gap[0]..=gap[1]).contains(&address)
        };
        self.gaps.iter().any(|gap| holds(gap.get()))
    }

    pub fn add_gap(&self, version: u64, gap: [u64; 2]) {
        self.gaps.iter().fold((version, gap), |later, slot| slot.replace(later));
    }

    pub fn add(&self, version: u64, address: u64, mapping: Mapping) {
        let slot = match mapping.end - mapping.start >= (SLOTS as u64 / 2) << FINE_BITS {
            true => slot(&self.large, version, address >> COARSE_BITS),
            false => slot(&self.small, version, address >> FINE_BITS),
        };
        slot.set((version, mapping));
    }
}
