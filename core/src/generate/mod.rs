//! Synthesizes recordings from a seed, to test and fuzz any parser of perf.data.
//!
//! ```
//! use perfcore_core::{Heap, generate};
//!
//! let recording = generate::valid(&Heap::global(), 7)?;
//! assert!(!recording.bytes().is_empty());
//! for event in recording.totals().unwrap_or_default() {
//!     println!("{} samples, with a period of {}", event.samples, event.period);
//! }
//!
//! // A parser prints a line for each sample. This one has printed nothing.
//! let (expected, output) = (recording.expected().unwrap_or_default(), b"");
//! let mut differences = 0;
//! generate::compare(&Heap::global(), expected, output, &[], &mut |_| differences += 1)?;
//! assert!(differences > 0);
//! # Ok::<(), perfcore_core::Error>(())
//! ```
//!
//! One release gives the same bytes for a seed on every machine. A later one may give others.

mod compare;
mod damage;
mod framing;
mod plan;
mod random;
mod records;
mod sample;
mod tables;
mod template;
#[cfg(test)]
#[cfg(feature = "zstd")]
mod tests;

use crate::collections::Vec;
use crate::{Heap, Result};
pub use compare::{Difference, compare};
use plan::Generator;

/// Whose recordings to imitate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// Files and pipes of `perf record` that Linux perf 6.1 reads.
    Perf6,
    /// The same with the records and features that came up to version 7.2.
    Perf7,
    /// The directory of `perf record --threads`.
    Directory,
    /// The counts of `perf stat record`, with no samples.
    Stat,
    /// Files of Android's simpleperf.
    Simpleperf,
    /// Files and pipes with perfcore's own sections.
    Perfcore,
}

impl Dialect {
    /// Every dialect.
    pub const ALL: &[Dialect] =
        &[Self::Perf6, Self::Perf7, Self::Directory, Self::Stat, Self::Simpleperf, Self::Perfcore];

    /// The name that `perfcore generate --dialect` takes.
    pub fn name(self) -> &'static str {
        ["perf-6.1", "perf-7.2", "directory", "stat", "simpleperf", "perfcore"][self as usize]
    }

    /// A recording of a few kilobytes that follows the format. Seeds vary the form, the byte order,
    /// compression, the features, the events and their fields, and the kinds and order of the records.
    pub fn valid(self, heap: &Heap, seed: u64) -> Result<Generated> {
        self.build(heap, seed, false)
    }

    /// The valid recording of this seed, with one length, count, offset or record made wrong.
    pub fn nearly_valid(self, heap: &Heap, seed: u64) -> Result<Generated> {
        self.build(heap, seed, true)
    }

    fn build(self, heap: &Heap, seed: u64, is_damaged: bool) -> Result<Generated> {
        let mut generator = Generator::new(heap, self, seed)?;
        let (records, members) = generator.records()?;
        let mut bytes = generator.frame(&records)?;
        let Generator { totals, expected, endian, mut random, .. } = generator;
        let damage = is_damaged.then(|| damage::apply(&mut bytes, endian, &mut random));
        Ok(Generated { bytes, members, totals, expected, damage: damage.transpose()? })
    }
}

/// What a parser must find for one event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// The number of samples. One that reads counters counts for each that has changed.
    pub samples: u64,
    /// The sum of their periods.
    pub period: u64,
}

/// A recording that was made up.
#[derive(Debug)]
pub struct Generated {
    bytes: Vec<u8>,
    members: [Vec<u8>; 2],
    totals: Vec<Totals>,
    expected: Vec<u8>,
    damage: Option<&'static str>,
}

impl Generated {
    /// The contents of the file, or of a directory's file `data`.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The contents of a directory's files `data.0`, `data.1` and so on. Other forms have none.
    pub fn members(&self) -> impl Iterator<Item = &[u8]> {
        self.members.iter().map(|member| &member[..]).filter(|member| !member.is_empty())
    }

    /// For a valid recording, the totals of each event in the file's order. The events are named
    /// `event0`, `event1` and so on.
    pub fn totals(&self) -> Option<&[Totals]> {
        self.damage.is_none().then_some(&self.totals)
    }

    /// For a valid recording, a line with the fields of each sample, in the form of [`compare`].
    pub fn expected(&self) -> Option<&[u8]> {
        self.damage.is_none().then_some(&self.expected)
    }

    /// For a nearly valid one, what was done to it, in a few words.
    pub fn damage(&self) -> Option<&'static str> {
        self.damage
    }
}

/// [`Dialect::valid`] for [`Dialect::Perf6`].
pub fn valid(heap: &Heap, seed: u64) -> Result<Generated> {
    Dialect::Perf6.valid(heap, seed)
}

/// [`Dialect::nearly_valid`] for [`Dialect::Perf6`].
pub fn nearly_valid(heap: &Heap, seed: u64) -> Result<Generated> {
    Dialect::Perf6.nearly_valid(heap, seed)
}
