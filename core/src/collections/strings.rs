//! A set of byte strings that numbers them.

use core::hash::BuildHasher;
use core::ops::Index;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{Vec, next_index};
use crate::heap::HeapAllocator;
use crate::{Error, Heap, Result};

/// A string's number in one [`Strings`]. The default is the empty string.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StringId(u32);

impl StringId {
    /// The empty string, in every set.
    pub const EMPTY: StringId = StringId(0);

    /// Counts up from 0 in order of first appearance.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Stores each distinct string once. Names from a recording need not be UTF-8, so they are bytes.
#[derive(Debug)]
pub struct Strings {
    text: Vec<u8>,
    /// Where the string numbered `index + 1` ends in `text`.
    ends: Vec<u32>,
    ids: HashTable<StringId, HeapAllocator>,
    hasher: RandomState,
}

impl Strings {
    /// An empty set. Allocates nothing.
    pub fn new(heap: &Heap) -> Self {
        Strings {
            text: Vec::new(heap),
            ends: Vec::new(heap),
            ids: HashTable::new_in(HeapAllocator(heap.clone())),
            hasher: RandomState::default(),
        }
    }

    /// The heap that holds the strings.
    pub fn heap(&self) -> &Heap {
        self.text.heap()
    }

    /// Whether there is no string but the empty one.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The one string besides the empty one, if there is exactly one.
    pub fn only(&self) -> Option<&[u8]> {
        (self.ends.len() == 1).then_some(&self.text)
    }

    /// The number of `string`, if it has one.
    pub fn find(&self, string: &[u8]) -> Option<StringId> {
        if string.is_empty() {
            return Some(StringId::EMPTY);
        }
        self.ids.find(self.hasher.hash_one(string), |&id| self[id] == *string).copied()
    }

    /// The number of `string`.
    pub fn intern(&mut self, string: &[u8]) -> Result<StringId> {
        if let Some(id) = self.find(string) {
            return Ok(id);
        }
        let id = StringId(next_index(self.ends.len() + 1)?);
        let end = next_index(self.text.len().saturating_add(string.len()))?;
        self.text.reserve(string.len())?;
        self.ends.reserve(1)?;
        let rehash: super::Rehash<'_, StringId> =
            &|&id| self.hasher.hash_one(slice(&self.text, &self.ends, id));
        self.ids.try_reserve(1, rehash).map_err(|_| Error::OutOfMemory)?;
        self.ids.insert_unique(self.hasher.hash_one(string), id, rehash);
        self.text.extend_from_slice(string)?;
        self.ends.push(end)?;
        Ok(id)
    }

    /// The same strings with the same numbers, on `heap`.
    pub fn copy_to(&self, heap: &Heap) -> Result<Strings> {
        let mut copy = Strings::new(heap);
        self.iter().try_for_each(|string| copy.intern(string).map(drop)).map(|()| copy)
    }

    /// The string whose [index](StringId::index) this is.
    pub fn at(&self, index: u32) -> &[u8] {
        &self[StringId(index)]
    }

    /// Every string, the empty one first, in order of its number.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..=self.ends.len() as u32).map(|index| &self[StringId(index)])
    }
}

fn slice<'a>(text: &'a [u8], ends: &[u32], id: StringId) -> &'a [u8] {
    let end_of = |index: usize| index.checked_sub(1).map_or(0, |index| ends[index] as usize);
    &text[end_of(id.index().saturating_sub(1))..end_of(id.index())]
}

impl Index<StringId> for Strings {
    type Output = [u8];

    fn index(&self, id: StringId) -> &[u8] {
        slice(&self.text, &self.ends, id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_strings_get_one_number() {
        let mut strings = Strings::new(&Heap::global());
        let ids = [&b"main"[..], b"", b"\xff", b"main"].map(|text| strings.intern(text).unwrap());
        assert_eq!(ids.map(StringId::index), [1, 0, 2, 1]);
        assert!(strings.iter().eq([&b""[..], b"main", b"\xff"]));
    }
}
