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
//! # Ok::<(), perfcore_core::Error>(())
//! ```
//!
//! One release gives the same bytes for a seed on every machine. A later one may give others.

mod damage;
mod events;
mod random;
mod records;

use crate::collections::Vec;
use crate::format::{Feature, RecordKind};
use crate::write::{Builder, Encoder};
use crate::{Endian, Heap, Result};
use random::Random;

/// What a parser must find for one event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// The number of samples.
    pub samples: u64,
    /// The sum of their periods.
    pub period: u64,
}

/// A recording that was made up.
#[derive(Debug)]
pub struct Generated {
    bytes: Vec<u8>,
    totals: Option<Vec<Totals>>,
    damage: Option<&'static str>,
}

impl Generated {
    /// The contents of the file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// For a valid recording, the totals of each event in the file's order. The events are named
    /// `event0`, `event1` and so on.
    pub fn totals(&self) -> Option<&[Totals]> {
        self.totals.as_deref()
    }

    /// For a nearly valid one, what was done to it, in a few words.
    pub fn damage(&self) -> Option<&'static str> {
        self.damage
    }
}

/// A recording of a few kilobytes that follows the format. Seeds vary the form, the byte order,
/// compression, the events and their fields, and the threads, mappings and order of the records.
pub fn valid(heap: &Heap, seed: u64) -> Result<Generated> {
    let (bytes, totals, _) = build(heap, &mut Random::new(seed))?;
    Ok(Generated { bytes, totals: Some(totals), damage: None })
}

/// The valid recording of this seed, with one length, count, offset or record made wrong.
pub fn nearly_valid(heap: &Heap, seed: u64) -> Result<Generated> {
    let mut random = Random::new(seed);
    let (mut bytes, _, endian) = build(heap, &mut random)?;
    let damage = damage::apply(&mut bytes, endian, &mut random)?;
    Ok(Generated { bytes, totals: None, damage: Some(damage) })
}

fn build(heap: &Heap, random: &mut Random) -> Result<(Vec<u8>, Vec<Totals>, Endian)> {
    let endian = if random.one_in(4) { Endian::Big } else { Endian::Little };
    let mut builder = Builder::new(heap, endian);
    builder.metadata.set_text(Feature::HOSTNAME, b"generated")?;
    builder
        .metadata
        .set_text(Feature::ARCH, if random.one_in(2) { b"x86_64" } else { b"aarch64" })?;
    events::add(&mut builder, random);
    let totals = records::add(&mut builder, random)?;
    // Linux perf swaps neither the records inside compressed blocks nor the features of a pipe.
    if endian == Endian::Little && random.one_in(5) {
        compress(&mut builder, random)?;
    }
    let bytes = if endian == Endian::Little && random.one_in(3) {
        builder.pipe()?
    } else {
        builder.file()?
    };
    Ok((bytes, totals, endian))
}

/// Packs the records as the stored blocks of one endless zstd frame, which they straddle.
fn compress(builder: &mut Builder, random: &mut Random) -> Result<()> {
    const FRAME_HEADER: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd, 0, 0x38];
    const VERSION_CODEC_LEVEL_RATIO_AND_RING_SIZE: [u32; 5] = [0, 1, 1, 1, 1 << 19];
    builder.metadata.encode_feature(Feature::COMPRESSED, &mut |_, out| {
        VERSION_CODEC_LEVEL_RATIO_AND_RING_SIZE.into_iter().try_for_each(|number| out.u32(number))
    })?;
    let plain = builder.records.take();
    let mut out = Encoder::new(&mut builder.records, Endian::Little);
    for (index, block) in plain.chunks(100 + random.below(2000) as usize).enumerate() {
        out.record(RecordKind::COMPRESSED, 0, &mut |out| {
            out.bytes(if index == 0 { FRAME_HEADER } else { &[] })?;
            out.bytes(&((block.len() as u32) << 3).to_le_bytes()[..3])?;
            out.bytes(block)
        })?;
    }
    Ok(())
}
