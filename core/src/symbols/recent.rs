//! The whole answers for frames that come again and again, as those of a profile do.

use super::location::Site;
use crate::Heap;
use crate::collections::Vec;

const MOST_SLOTS: usize = 8 << 10;
/// How many sites there is room for, on average.
const SITES_PER_SLOT: usize = 2;

/// After so many questions for each slot, it is decided whether the cache has helped.
const TRIAL: usize = 8;
/// If not, it is left alone for so many.
const REST: usize = 56;

/// A question.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Key {
    pub offset: u64,
    /// Stands for the module's table, and never for another. So no answer outlives its table.
    pub table: usize,
    /// The frame's role, and the wanted details.
    pub bits: u8,
}

#[derive(Clone, Copy, Debug, Default)]
struct Slot {
    key: Key,
    /// Where its sites are. It is empty if the question was asked only once.
    sites: [u16; 2],
}

pub(super) enum Recalled<'a> {
    /// The sites, each with the frame's offset in its function.
    Answer(&'a [(Site<usize>, u64)]),
    /// It was asked before, so its answer is worth [adding](RecentAnswers::push).
    Repeat,
    New,
}

/// A cache of fixed size. An answer enters it only when it is asked for again, so that frames which
/// never repeat cost little, and then stays until the cache as a whole stops helping.
#[derive(Debug)]
pub(super) struct RecentAnswers {
    slots: Vec<Slot>,
    sites: Vec<(Site<usize>, u64)>,
    /// Where the answer starts that is being added. `None` if it did not fit.
    pending: Option<usize>,
    /// How many questions are left of a trial or a rest.
    left: usize,
    /// How many of a trial's had an answer. `None` during a rest.
    hits: Option<usize>,
}

impl RecentAnswers {
    pub fn new(heap: &Heap) -> Self {
        let (slots, sites) = (Vec::new(heap), Vec::new(heap));
        RecentAnswers { slots, sites, pending: None, left: 0, hits: None }
    }

    #[inline(always)]
    fn index(&self, key: Key) -> usize {
        let hash = (key.offset as usize).wrapping_add(key.table.wrapping_mul(4099));
        hash & self.slots.len().wrapping_sub(1)
    }

    #[inline(always)]
    pub fn recall(&mut self, key: Key) -> Recalled<'_> {
        match self.left.checked_sub(1) {
            Some(left) => self.left = left,
            None => self.decide(),
        }
        let (index, room) = (self.index(key), self.slots.len() * SITES_PER_SLOT);
        let (Some(hits), Some(slot)) = (&mut self.hits, self.slots.get_mut(index)) else {
            return Recalled::New;
        };
        let [start, end] = slot.sites.map(usize::from);
        match (slot.key == key, end != 0) {
            (true, true) => {
                *hits += 1;
                return Recalled::Answer(&self.sites[start..end]);
            }
            (true, false) if self.sites.len() < room => {
                self.pending = Some(self.sites.len());
                return Recalled::Repeat;
            }
            (false, false) => slot.key = key,
            _ => {}
        }
        Recalled::New
    }

    /// Whether frames have lately not repeated.
    pub fn is_resting(&self) -> bool {
        self.hits.is_none()
    }

    /// Ends a trial or a rest.
    #[cold]
    fn decide(&mut self) {
        if self.slots.is_empty() {
            let size = size_of::<Slot>() + SITES_PER_SLOT * size_of::<(Site<usize>, u64)>();
            let most = (self.slots.heap().cache_size() / size).clamp(1, MOST_SLOTS);
            // It only saves time, so it is no loss if there is no memory for it.
            let _ = self.slots.resize(1 << most.ilog2(), Slot::default());
        }
        let trial = self.slots.len() * TRIAL;
        if self.hits.is_some_and(|hits| hits < trial / 8) {
            self.slots.fill(Slot::default());
            self.sites.clear();
            (self.left, self.hits) = (self.slots.len() * REST, None);
        } else {
            (self.left, self.hits) = (trial, Some(0));
        }
    }

    /// Adds a site to the answer for the question that was a repeat.
    pub fn push(&mut self, site: Site<usize>, offset: u64) {
        self.pending.take_if(|_| self.sites.push((site, offset)).is_err());
    }

    /// Ends that answer.
    pub fn finish(&mut self, key: Key) {
        let index = self.index(key);
        if let Some(start) = self.pending.take() {
            self.slots[index] = Slot { key, sites: [start as u16, self.sites.len() as u16] };
        }
    }
}
