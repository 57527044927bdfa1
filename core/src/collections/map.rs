//! A hash map.

use core::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;
use hashbrown::hash_table::Entry;
use hashbrown::{Equivalent, HashTable};

use super::Rehash;
use crate::heap::HeapAllocator;
use crate::{Error, Heap, Result};

/// A hash map whose growth returns an error where the standard one aborts.
#[derive(Debug)]
pub struct HashMap<K, V> {
    table: HashTable<(K, V), HeapAllocator>,
    hasher: RandomState,
}

impl<K: Hash + Eq, V> HashMap<K, V> {
    /// An empty map. Allocates nothing.
    pub fn new(heap: &Heap) -> Self {
        let table = HashTable::new_in(HeapAllocator(heap.clone()));
        HashMap { table, hasher: RandomState::default() }
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Whether there is no key.
    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    /// Makes room, so that adding `additional` keys cannot fail.
    #[inline]
    pub fn reserve(&mut self, additional: usize) -> Result<()> {
        let rehash: Rehash<'_, (K, V)> = &|entry| self.hasher.hash_one(&entry.0);
        self.table.try_reserve(additional, rehash).map_err(|_| Error::OutOfMemory)
    }

    /// The value of `key`.
    #[inline]
    pub fn get<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> Option<&V> {
        let found = self.table.find(self.hasher.hash_one(key), |entry| key.equivalent(&entry.0));
        found.map(|entry| &entry.1)
    }

    /// The value of `key`, to change.
    #[inline]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let found = self.table.find_mut(self.hasher.hash_one(key), |entry| entry.0 == *key);
        found.map(|entry| &mut entry.1)
    }

    /// Sets the value of `key`, and returns the one that it had.
    pub fn insert(&mut self, key: K, value: V) -> Result<Option<V>> {
        Ok(match self.entry(&key)? {
            Entry::Occupied(mut old) => Some(core::mem::replace(&mut old.get_mut().1, value)),
            Entry::Vacant(slot) => {
                slot.insert((key, value));
                None
            }
        })
    }

    /// The value of `key`, which is first set to `initial` if there is none.
    #[inline]
    pub fn get_or_insert(&mut self, key: K, initial: V) -> Result<&mut V> {
        Ok(&mut self.entry(&key)?.or_insert((key, initial)).into_mut().1)
    }

    #[inline]
    fn entry(&mut self, key: &K) -> Result<Entry<'_, (K, V), HeapAllocator>> {
        self.reserve(1)?;
        let rehash: Rehash<'_, (K, V)> = &|entry| self.hasher.hash_one(&entry.0);
        Ok(self.table.entry(self.hasher.hash_one(key), |entry| entry.0 == *key, rehash))
    }

    /// The values. Their order differs from run to run, so no result may depend on it.
    pub fn unordered_values(&self) -> impl Iterator<Item = &V> {
        self.table.iter().map(|entry| &entry.1)
    }

    /// Takes the value of `key`.
    pub fn remove(&mut self, key: &K) -> Option<V> {
        let found = self.table.find_entry(self.hasher.hash_one(key), |entry| entry.0 == *key);
        Some(found.ok()?.remove().0.1)
    }

    /// Drops the keys whose values `keep` refuses.
    pub fn retain(&mut self, mut keep: impl FnMut(&mut V) -> bool) {
        self.table.retain(|entry| keep(&mut entry.1));
    }

    /// Drops the keys that `is_dropped` picks.
    pub fn remove_if(&mut self, is_dropped: impl Fn(&K) -> bool) {
        self.table.retain(|entry| !is_dropped(&entry.0));
    }

    /// Drops all keys, and keeps their room.
    pub fn clear(&mut self) {
        self.table.clear();
    }
}
