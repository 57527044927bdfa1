//! A hash map.

use core::hash::Hash;

use foldhash::fast::RandomState;
use hashbrown::Equivalent;

use crate::heap::HeapAllocator;
use crate::{Error, Heap, Result};

/// A hash map whose growth returns an error where the standard one aborts.
#[derive(Debug)]
pub struct HashMap<K, V>(hashbrown::HashMap<K, V, RandomState, HeapAllocator>);

impl<K: Hash + Eq, V> HashMap<K, V> {
    /// An empty map. Allocates nothing.
    pub fn new(heap: &Heap) -> Self {
        let allocator = HeapAllocator(heap.clone());
        HashMap(hashbrown::HashMap::with_hasher_in(RandomState::default(), allocator))
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there is no key.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Makes room, so that adding `additional` keys cannot fail.
    #[inline]
    pub fn reserve(&mut self, additional: usize) -> Result<()> {
        self.0.try_reserve(additional).map_err(|_| Error::OutOfMemory)
    }

    /// The value of `key`.
    #[inline]
    pub fn get<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> Option<&V> {
        self.0.get(key)
    }

    /// The value of `key`, to change.
    #[inline]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.0.get_mut(key)
    }

    /// Sets the value of `key`, and returns the one that it had.
    pub fn insert(&mut self, key: K, value: V) -> Result<Option<V>> {
        self.reserve(1)?;
        Ok(self.0.insert(key, value))
    }

    /// The value of `key`, which is first set to `initial` if there is none.
    #[inline]
    pub fn get_or_insert(&mut self, key: K, initial: V) -> Result<&mut V> {
        self.reserve(1)?;
        Ok(self.0.entry(key).or_insert(initial))
    }

    /// The values. Their order differs from run to run, so no result may depend on it.
    pub fn unordered_values(&self) -> impl Iterator<Item = &V> {
        self.0.values()
    }

    /// Takes the value of `key`.
    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.0.remove(key)
    }

    /// Drops the keys whose values `keep` refuses.
    pub fn retain(&mut self, mut keep: impl FnMut(&mut V) -> bool) {
        self.0.retain(|_, value| keep(value));
    }

    /// Drops the keys that `is_dropped` picks.
    pub fn remove_if(&mut self, is_dropped: impl Fn(&K) -> bool) {
        self.0.retain(|key, _| !is_dropped(key));
    }

    /// Drops all keys, and keeps their room.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}
