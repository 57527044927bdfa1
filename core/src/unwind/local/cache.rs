//! A cache that all threads read and write at once, with no lock.
//!
//! An entry is a value, and beside it the value mixed with its key. If two writers tear an entry,
//! or a signal interrupts one, the two words fit no key, and the entry is as good as empty.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::collections::Vec;
use crate::{Heap, Result};

/// The entries in which one key may be.
const WAYS: usize = 4;

/// 64 bits, also where no atomic is that wide.
#[derive(Debug, Default)]
struct Word([AtomicUsize; 8 / size_of::<usize>()]);

impl Word {
    #[inline(always)]
    fn load(&self) -> u64 {
        let parts = self.0.iter().rev().map(|part| part.load(Relaxed) as u64);
        parts.fold(0, |word, part| word.unbounded_shl(usize::BITS) | part)
    }

    fn store(&self, mut word: u64) {
        for part in &self.0 {
            // Helgrind takes a plain store for a race, and a swap for what it is.
            part.swap(word as usize, Relaxed);
            word = word.unbounded_shr(usize::BITS);
        }
    }
}

#[derive(Debug, Default)]
struct Entry {
    value: Word,
    check: Word,
}

/// A map of fixed size from an address and a tag to a word. Any entry may be dropped for another.
#[derive(Debug)]
pub struct SharedCache {
    /// Their number is a power of two.
    entries: Vec<Entry>,
}

impl SharedCache {
    /// A cache of at most `bytes`, or of a few entries if that is less.
    pub fn new(heap: &Heap, bytes: usize) -> Result<Self> {
        let len = 1 << (bytes / size_of::<Entry>()).max(WAYS).ilog2();
        let mut entries = Vec::with_capacity(heap, len)?;
        entries.extend((0..len).map(|_| Entry::default()))?;
        Ok(SharedCache { entries })
    }

    /// Each frame waits for this, so it is kept to a few cycles.
    #[inline(always)]
    fn entry(&self, address: usize, way: usize) -> &Entry {
        &self.entries[(address ^ address >> 7 ^ way) & (self.entries.len() - 1)]
    }

    /// The value of an address. That of address 0 with tag 0 may be 0 though none was set.
    #[inline(always)]
    pub fn get(&self, address: usize, tag: u64) -> Option<u64> {
        (0..WAYS).find_map(|way| {
            let entry = self.entry(address, way);
            let value = entry.value.load();
            (entry.check.load() ^ value == key(address, tag)).then_some(value)
        })
    }

    /// Sets it.
    pub fn set(&self, address: usize, tag: u64, value: u64) {
        let key = key(address, tag);
        let held = |way| {
            let entry = self.entry(address, way);
            entry.check.load() ^ entry.value.load()
        };
        let free = (0..WAYS).find(|&way| held(way) == key || held(way) == 0);
        // The victim depends on what is there, so that two keys do not push each other out for ever.
        let victim = || ((0..WAYS).map(held).fold(key, u64::wrapping_add) >> 32) as usize % WAYS;
        let entry = self.entry(address, free.unwrap_or_else(victim));
        entry.value.store(value);
        entry.check.store(key ^ value);
    }
}

/// Spreads the bits, so that no two keys differ just as two values do.
#[inline(always)]
fn key(address: usize, tag: u64) -> u64 {
    let key = (address as u64 ^ tag).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    // Where a word has two halves, an entry can be torn between them. Each must then depend on all bits.
    if usize::BITS < 64 { key ^ key >> 32 } else { key }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_fight_over_entries_never_read_another_keys_value() {
        let cache = SharedCache::new(&Heap::global(), 256).unwrap();
        let value = |address: usize, tag: u64| address as u64 * 8 + (tag >> 60);
        let fight = |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut hits = 0;
            for _ in 0..200_000 {
                let (address, tag) = (random.usize(1..40), random.u64(..2) << 60);
                match cache.get(address, tag) {
                    Some(found) => {
                        assert_eq!(found, value(address, tag));
                        hits += 1;
                    }
                    None => cache.set(address, tag, value(address, tag)),
                }
            }
            hits
        };
        let hits = std::thread::scope(|scope| {
            [1, 2, 3, 4].map(|seed| scope.spawn(move || fight(seed))).map(|it| it.join().unwrap())
        });
        assert!(hits.iter().all(|&hits| hits > 1000), "{hits:?}");
    }
}
