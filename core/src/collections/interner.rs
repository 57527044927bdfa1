//! A set that numbers its items.

use core::hash::{BuildHasher, Hash};
use core::ops::Deref;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{Vec, next_index};
use crate::heap::HeapAllocator;
use crate::{Error, Heap, Result};

/// Gives each distinct item a number, in order of first appearance. Derefs to the items.
#[derive(Debug)]
pub struct Interner<T> {
    items: Vec<T>,
    indexes: HashTable<u32, HeapAllocator>,
    hasher: RandomState,
}

impl<T: Hash + Eq> Interner<T> {
    /// An empty set. Allocates nothing.
    pub fn new(heap: &Heap) -> Self {
        Interner {
            items: Vec::new(heap),
            indexes: HashTable::new_in(HeapAllocator(heap.clone())),
            hasher: RandomState::default(),
        }
    }

    /// The number of `item`, if it has one.
    #[inline]
    pub fn find(&self, item: &T) -> Option<u32> {
        let hash = self.hasher.hash_one(item);
        self.indexes.find(hash, |&index| self.items[index as usize] == *item).copied()
    }

    /// The number of `item`. A new item's number is the length that the set had before.
    #[inline]
    pub fn intern(&mut self, item: T) -> Result<u32> {
        match self.find(&item) {
            Some(index) => Ok(index),
            None => self.add(item),
        }
    }

    #[inline(never)]
    fn add(&mut self, item: T) -> Result<u32> {
        let index = next_index(self.items.len())?;
        self.items.reserve(1)?;
        let rehash = |&index: &u32| self.hasher.hash_one(&self.items[index as usize]);
        self.indexes.try_reserve(1, rehash).map_err(|_| Error::OutOfMemory)?;
        self.indexes.insert_unique(self.hasher.hash_one(&item), index, rehash);
        self.items.push(item)?;
        Ok(index)
    }

    /// Gives `item` the next number, for a caller that has its own way to find it. [`find`](Self::find)
    /// never will.
    #[inline]
    pub fn add_unlisted(&mut self, item: T) -> Result<u32> {
        let index = next_index(self.items.len())?;
        self.items.push(item).map(|()| index)
    }

    /// The heap that holds the items.
    pub fn heap(&self) -> &Heap {
        self.items.heap()
    }
}

impl<T> Deref for Interner<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.items
    }
}
