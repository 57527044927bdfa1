//! Remembers the functions that were found in a table which is asked about again and again.
//!
//! Finding a function takes several searches, among symbols, stubs and ranges. Once that has cost
//! about as much as listing where all of these start and end, the list is made. The answer is the
//! same between two of its bounds, so each part is searched for once.

use super::address_map::AddressMap;
use super::describe::Host;
use super::load::Names;
use super::spellings::next_serial;
use crate::Result;
use crate::collections::Vec;

/// About how much memory a symbol takes here.
const BYTES_PER_SYMBOL: usize = 96;

/// What is known of the addresses between two bounds.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Part {
    /// They lie before the first bound, and are not remembered.
    #[default]
    Outside,
    /// They were not searched for yet. The value alternates, which keeps neighbours apart.
    Unknown(bool),
    /// The start of their function is an address.
    Known(Host),
}

/// It is part of a table, and so is dropped whenever that is.
#[derive(Default)]
pub(super) struct HostCache {
    /// How often it was asked while it had no parts.
    asked: usize,
    pub parts: Option<AddressMap<Part>>,
    /// No other cache has this number.
    pub serial: usize,
    /// The [serial number](super::spellings::Spellings::serial) of its names, and whether the
    /// ranges had been read.
    made_with: (usize, bool),
}

impl core::fmt::Debug for HostCache {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("HostCache").finish_non_exhaustive()
    }
}

impl Names {
    /// Every address at which a symbol, a stub or a range starts or ends, in order.
    pub(super) fn bounds(&self) -> Result<Vec<u64>> {
        let rows = self.ranges.iter().chain([&self.table]).flat_map(|table| &table.entries);
        let extents = rows.map(|row| (row.address, row.size())).chain(self.stubs.extents());
        let bounds = extents.flat_map(|(start, size)| [start, start.saturating_add(size)]);
        let mut bounds = Vec::collect(self.table.text.heap(), bounds)?;
        bounds.sort_unstable();
        bounds.dedup_by(|bound, previous| bound == previous);
        Ok(bounds)
    }

    /// Whether the cache has parts, which it gets once it is worth having. `serial` is that of the
    /// names in it.
    #[inline(always)]
    pub(super) fn has_host_cache(&mut self, serial: usize) -> bool {
        let wanted = (serial, self.ranges.is_some());
        if self.table.hosts.made_with != wanted || self.table.hosts.parts.is_none() {
            self.renew_host_cache(wanted);
        }
        self.table.hosts.parts.is_some()
    }

    #[inline(never)]
    fn renew_host_cache(&mut self, made_with: (usize, bool)) {
        let ranges = self.ranges.as_ref().map_or(0, |ranges| ranges.entries.len());
        let (count, heap) = (self.table.entries.len() + ranges, self.table.text.heap());
        let asked = self.table.hosts.asked + 1;
        let fits = || !heap.is_limited() || count <= heap.cache_size() / BYTES_PER_SYMBOL;
        let list = || {
            let bounds = self.bounds()?;
            let mut parts = AddressMap::with_capacity(heap, bounds.len())?;
            for (index, &start) in bounds.iter().enumerate() {
                parts.push(start, Part::Unknown(index % 2 == 0))?;
            }
            parts.finish()
        };
        // It only saves time, so it is no loss if there is no memory for it.
        self.table.hosts = match asked > 512 + count / 4 && fits() {
            true => HostCache { asked: 0, parts: list().ok(), serial: next_serial(), made_with },
            false => HostCache { asked, parts: None, serial: 0, made_with },
        };
    }
}
