//! A set that numbers its items.

use core::hash::{BuildHasher, Hash};
use core::ops::Deref;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{Rehash, Vec, next_index};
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
        self.list(&item, index)?;
        self.items.push(item)?;
        Ok(index)
    }

    #[inline(always)]
    fn list(&mut self, item: &T, index: u32) -> Result<()> {
        let rehash: Rehash<'_, u32> = &|&index| self.hasher.hash_one(&self.items[index as usize]);
        self.indexes.try_reserve(1, rehash).map_err(|_| Error::OutOfMemory)?;
        self.indexes.insert_unique(self.hasher.hash_one(item), index, rehash);
        Ok(())
    }

    /// Lets `update` change each item, and unlists those that it refuses. All keep their numbers.
    /// It must refuse those that are unlisted already, so that nothing need be allocated.
    pub fn relist(&mut self, mut update: impl FnMut(usize, &mut T) -> bool) {
        self.indexes.clear();
        for index in 0..self.items.len() {
            if update(index, &mut self.items[index]) {
                let rehash: Rehash<'_, u32> =
                    &|&index| self.hasher.hash_one(&self.items[index as usize]);
                self.indexes.insert_unique(rehash(&(index as u32)), index as u32, rehash);
            }
        }
    }

    /// Gives a new `item` the number of one that is unlisted.
    pub fn replace_unlisted(&mut self, index: u32, item: T) -> Result<()> {
        self.list(&item, index).map(|()| self.items[index as usize] = item)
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
