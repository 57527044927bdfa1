//! The samples of a page, with their threads and times.
//!
//! Time is cut into slices of one `grain`. An entry is the sum of the samples of one slice that
//! agree in all else. A wait that reaches into another slice is an entry of its own, with its exact
//! end. A range on the page is made of whole slices, so its figures are exact at any grain.

use std::io;

use perfcore_core::collections::Interner;
use perfcore_core::profile::{Moment, View, Weight};
use perfcore_core::{Heap, Result};

use super::packed::pack;
use super::threads::PageThreads;
use crate::json::Json;

/// A browser sums this many in a few milliseconds. With more, the grain grows tenfold.
const MOST_ENTRIES: usize = 1_000_000;
/// It stops growing before the recording has fewer slices than this.
const FEWEST_SLICES: u64 = 100;
/// In nanoseconds.
const FINEST_GRAIN: u64 = 1000;
/// So many entries are summed and packed at a time, which bounds the memory that it takes.
const BLOCK_LEN: usize = 16_384;

/// What the samples of one entry have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct EntryKey {
    /// The first is 1, and 0 stands for no time.
    slice: u64,
    /// For a wait that reaches in from an earlier slice, the nanoseconds that it has of this one.
    reach: u64,
    event: u32,
    thread: u32,
    node: u32,
    instruction: u32,
    wait: u32,
}

/// The entries that are still being summed, each with its weight and its runnable time.
struct Block {
    keys: Interner<EntryKey>,
    sums: Vec<(Weight, u64)>,
}

impl Block {
    fn new() -> Self {
        Block { keys: Interner::new(&Heap::global()), sums: Vec::new() }
    }

    fn pack(&self) -> Result<String> {
        pack(self.sums.len(), 10, &|row, column| {
            let (key, (weight, runnable)) = (&self.keys[row], self.sums[row]);
            let last_slice = row.checked_sub(1).map_or(0, |last| self.keys[last].slice);
            let step = key.slice.wrapping_sub(last_slice).cast_signed();
            [
                // Zigzag encoding keeps a small step back small.
                (step << 1 ^ step >> 63).cast_unsigned(),
                key.reach,
                key.event.into(),
                key.thread.into(),
                key.node.into(),
                key.instruction.into(),
                key.wait.into(),
                weight.period,
                weight.samples,
                runnable,
            ][column]
        })
    }
}

pub struct Entries {
    /// The start of the first slice.
    origin: u64,
    grain: u64,
    len: usize,
    blocks: Vec<String>,
}

/// The first and the last nanosecond of a sample.
fn span(moment: &Moment) -> Option<(u64, u64)> {
    let length = moment.length();
    moment.time.map(|time| (time.saturating_sub(length), time.saturating_sub(length.min(1))))
}

impl Entries {
    /// `nodes` has the stack of each bucket, and `places` the instruction of each frame.
    pub fn new(
        view: &View<'_>,
        nodes: &[u32],
        places: &[u32],
        threads: &mut PageThreads,
    ) -> Result<Self> {
        let profile = view.profile;
        let wanted = || profile.moments().filter(|moment| nodes[moment.bucket as usize] != 0);
        let (mut first, mut last, mut count) = (u64::MAX, 0, 0);
        for moment in wanted() {
            let (start, end) = span(&moment).unwrap_or((u64::MAX, 0));
            (first, last, count) = (first.min(start), last.max(end), count + 1);
        }
        let first = first.min(last);
        let mut grain = FINEST_GRAIN;
        'grains: loop {
            let may_grow = count > MOST_ENTRIES && (last - first) / FEWEST_SLICES / grain >= 10;
            let origin = first - first % grain;
            let mut entries = Entries { origin, grain, len: 0, blocks: Vec::new() };
            let mut block = Block::new();
            for moment in wanted() {
                let (bucket, _) = profile.bucket(moment.bucket as usize);
                let (slice, reach) = span(&moment).map_or((0, 0), |(start, end)| {
                    let reach = if start / grain == end / grain { 0 } else { end % grain + 1 };
                    ((end - origin) / grain + 1, reach)
                });
                let key = EntryKey {
                    slice,
                    reach,
                    event: bucket.event,
                    thread: threads.number(moment.thread),
                    node: nodes[moment.bucket as usize],
                    instruction: places[profile.split(bucket.path).0.index()],
                    wait: threads.number_of_wait(moment.wait)?,
                };
                let index = block.keys.intern(key)? as usize;
                block.sums.resize(block.keys.len(), Default::default());
                let (weight, runnable) = &mut block.sums[index];
                *weight += moment.weight;
                *runnable = runnable.saturating_add(moment.wait.map_or(0, |wait| wait.runnable));
                if may_grow && entries.len + block.sums.len() > MOST_ENTRIES {
                    grain *= 10;
                    continue 'grains;
                } else if block.sums.len() == BLOCK_LEN {
                    entries.add(&std::mem::replace(&mut block, Block::new()))?;
                }
            }
            entries.add(&block)?;
            return Ok(entries);
        }
    }

    fn add(&mut self, block: &Block) -> Result<()> {
        self.len += block.sums.len();
        block.pack().map(|packed| self.blocks.push(packed))
    }

    pub fn write(&self, json: &mut Json<'_>) -> io::Result<()> {
        json.key("origin")?.string(self.origin.to_string())?;
        json.key("grain")?.literal(self.grain)?;
        json.key("entryCount")?.literal(self.len)?;
        json.key("entries")?.array(&self.blocks, Json::string)
    }
}
