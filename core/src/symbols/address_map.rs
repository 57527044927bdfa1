//! A value for every address, found in about two reads of memory.

use crate::collections::{Vec, next_index};
use crate::{Heap, Result};

/// A value, and the first address that has it. A large binary has millions, so it is not padded.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Row<T> {
    start: u64,
    value: T,
}

/// Values that each hold from one address up to the next value's. Before the first, it is the default.
///
/// A binary search over all rows would miss the cache at each step. So the addresses are cut into
/// buckets of equal size, with a row or two each, and only one bucket is searched.
pub(super) struct AddressMap<T> {
    rows: Vec<Row<T>>,
    /// For each bucket, and for the end of the last, the number of rows that start before it.
    buckets: Vec<u32>,
    /// Where the first bucket starts. It also takes what is below, as the last takes what is above.
    first: u64,
    /// The logarithm of a bucket's size.
    shift: u32,
}

impl<T: Copy + Default + PartialEq> AddressMap<T> {
    pub fn with_capacity(heap: &Heap, rows: usize) -> Result<Self> {
        let rows = Vec::with_capacity(heap, rows)?;
        Ok(AddressMap { rows, buckets: Vec::new(heap), first: 0, shift: 0 })
    }

    /// Sets the value from `start` on. That may not be less than in the call before.
    #[inline]
    pub fn push(&mut self, start: u64, value: T) -> Result<()> {
        if self.rows.last().is_some_and(|&last| { last.start } == start) {
            self.rows.pop();
        }
        if self.rows.last().map(|&last| last.value).unwrap_or_default() == value {
            return Ok(());
        }
        self.rows.push(Row { start, value })
    }

    /// Makes the map ready for [`get`](Self::get).
    pub fn finish(mut self) -> Result<Self> {
        let count = next_index(self.rows.len())?;
        let Some(last) = self.rows.len().checked_sub(1) else { return Ok(self) };
        let start = |index: usize| self.rows[index].start;
        // A few rows often lie far from the others, as cold code does. They join the outer buckets.
        let (low, high) = (start(last / 8), start(last - last / 8));
        let first = low.saturating_sub((high - low) / 3).max(start(0));
        let span = high.saturating_add((high - low) / 3).min(start(last)) - first;
        // A small map can afford buckets that are mostly empty.
        let wanted = (count / 2).max(count.min(64) * 4);
        (self.first, self.shift) = (first, (span / u64::from(wanted)).max(1).ilog2());
        let last_bucket = (span >> self.shift) as usize;
        self.buckets = Vec::with_capacity(self.rows.heap(), last_bucket + 2)?;
        for (index, &row) in (0..).zip(&self.rows) {
            let bucket = self.bucket(row.start, last_bucket);
            while self.buckets.len() <= bucket {
                self.buckets.push(index)?;
            }
        }
        self.buckets.resize(last_bucket + 2, count)?;
        Ok(self)
    }

    #[inline(always)]
    fn bucket(&self, address: u64, last: usize) -> usize {
        (address.saturating_sub(self.first) >> self.shift).min(last as u64) as usize
    }

    #[cfg(feature = "dwarf")]
    pub fn values(&self) -> impl Iterator<Item = T> {
        self.rows.iter().map(|&row| row.value)
    }

    #[inline(always)]
    pub fn get(&self, address: u64) -> T {
        let row = self.rows.get(self.rows_up_to(address).wrapping_sub(1));
        row.map(|&row| row.value).unwrap_or_default()
    }

    /// Reads the memory that [`get`](Self::get) will. Nothing waits for the result, so the cache
    /// misses of several calls overlap.
    #[inline(always)]
    pub fn prefetch(&self, address: u64) {
        let Some(last) = self.buckets.len().checked_sub(2) else { return };
        let from = self.buckets[self.bucket(address, last)] as usize;
        for at in [from.wrapping_sub(1), from + 1, from + 3] {
            core::hint::black_box(self.rows.get(at).map(|&row| row.start));
        }
    }

    /// Changes the value that holds at `address`, unless that is before the first.
    pub fn replace(&mut self, address: u64, value: T) {
        if let Some(at) = self.rows_up_to(address).checked_sub(1) {
            self.rows[at].value = value;
        }
    }

    /// How many rows start at or before `address`.
    #[inline(always)]
    fn rows_up_to(&self, address: u64) -> usize {
        let Some(last) = self.buckets.len().checked_sub(2) else { return 0 };
        let bucket = self.bucket(address, last);
        let (from, to) = (self.buckets[bucket] as usize, self.buckets[bucket + 1] as usize);
        let is_passed = |&row: &Row<T>| { row.start } <= address;
        // A fixed number of steps has no branch that the processor could mispredict.
        match self.rows[from..].first_chunk::<4>() {
            Some(rows) if to - from <= rows.len() => {
                from + rows.iter().map(|row| usize::from(is_passed(row))).sum::<usize>()
            }
            _ => from + self.rows[from..to].partition_point(is_passed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_plain_search() {
        let mut random = fastrand::Rng::with_seed(17);
        for len in 0..200 {
            // Some maps are dense, and some have clusters that are far apart.
            let far = [0, 1 << 20, u64::MAX - 300][len % 3];
            let mut rows: std::vec::Vec<(u64, u8)> = (0..len)
                .map(|_| (random.u64(..=300) + far * random.u64(..2), random.u8(..4)))
                .collect();
            rows.sort_by_key(|row| row.0);
            let mut map = AddressMap::with_capacity(&Heap::global(), 0).unwrap();
            rows.iter().for_each(|&(start, value)| map.push(start, value).unwrap());
            let map = map.finish().unwrap();
            for address in (0..=300).flat_map(|near| [near, far / 2 + near, far + near]) {
                let expected = rows.iter().rfind(|row| row.0 <= address).map_or(0, |row| row.1);
                assert_eq!(map.get(address), expected, "{address} in {rows:?}");
            }
        }
    }
}
