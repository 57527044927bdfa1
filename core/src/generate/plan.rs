//! Chooses the form of a recording and its events.

use super::random::Random;
use super::{Dialect, Totals};
use crate::collections::Vec;
use crate::format::{Attr, AttrFlags, BranchSampleType, ReadFormat, SampleId, SampleType as S};
use crate::{Endian, Heap, Result};

/// What is true of a recording, as bits. A row of a table names those that it needs.
pub(super) mod traits {
    pub const ANY: u16 = 0;
    /// It is not simpleperf's.
    pub const PERF: u16 = 1;
    /// It has records and features that perf 6.1 does not know.
    pub const RECENT: u16 = 1 << 1;
    pub const DIRECTORY: u16 = 1 << 2;
    pub const STAT: u16 = 1 << 3;
    pub const SIMPLEPERF: u16 = 1 << 4;
    pub const PERFCORE: u16 = 1 << 5;
    pub const FILE: u16 = 1 << 6;
    pub const PIPE: u16 = 1 << 7;
    /// It is little-endian. Linux perf leaves some kinds of record in the byte order that they have.
    pub const LITTLE: u16 = 1 << 8;
    pub const COMPRESSED: u16 = 1 << 9;
    pub const HARDWARE_TRACE: u16 = 1 << 10;
    pub const BRANCHES: u16 = 1 << 11;
    pub const TRACEPOINT: u16 = 1 << 12;
    /// Some event's samples read counters.
    pub const READS: u16 = 1 << 13;
    /// Not a trait: marks a row that is never left out by chance.
    pub const ALWAYS: u16 = 1 << 15;
}
use traits::*;

pub(super) const KERNEL_START: u64 = 0xffff_ffff_8100_0000;
pub(super) const USER_START: u64 = 0x40_0000;
/// Addresses and mappings are packed into this many bytes, so that they meet and overlap.
pub(super) const SPAN: u64 = 0x8000;
pub(super) const TRACEPOINT_ID: u64 = 7;
pub(super) const MOST_EVENTS: usize = 4;
/// Each event has a counter for the even CPUs, and one for the odd ones.
pub(super) const COUNTERS: usize = 2;

/// All that was chosen so far for one recording.
pub(super) struct Generator {
    pub random: Random,
    pub endian: Endian,
    traits: u16,
    pub is_x86: bool,
    pub attrs: Vec<Attr>,
    /// The stored length of each attribute.
    pub attr_size: usize,
    /// The first events are a group of this size, unless it is 1.
    pub group_size: usize,
    /// The event that makes the next record.
    pub event: usize,
    /// Who makes it, and when.
    pub origin: SampleId,
    /// The process and thread IDs so far.
    pub threads: Vec<(u32, u32)>,
    /// The value of each counter.
    pub counts: [[u64; COUNTERS]; MOST_EVENTS],
    pub totals: Vec<Totals>,
    /// A line of text for each sample.
    pub expected: Vec<u8>,
}

pub(super) fn id_of(event: usize, counter: usize) -> u64 {
    (100 + COUNTERS * event + counter) as u64
}

impl Generator {
    pub fn new(heap: &Heap, dialect: Dialect, seed: u64) -> Result<Self> {
        let mut random = Random::new(seed ^ (dialect as u64) << 56);
        let mut traits = match dialect {
            Dialect::Perf6 if random.one_in(4) => PERF,
            Dialect::Perf6 => PERF | LITTLE,
            Dialect::Perf7 => PERF | LITTLE | RECENT,
            Dialect::Directory => PERF | LITTLE | DIRECTORY,
            Dialect::Stat => PERF | LITTLE | STAT,
            Dialect::Simpleperf => SIMPLEPERF | LITTLE,
            Dialect::Perfcore => PERF | LITTLE | PERFCORE,
        };
        // Linux perf swaps neither the records inside compressed blocks nor the features of a pipe.
        let has_choices = traits & (LITTLE | DIRECTORY | SIMPLEPERF) == LITTLE;
        traits |= if has_choices && random.one_in(3) { PIPE } else { FILE };
        if has_choices && traits & STAT == 0 {
            // It also loses its place after a hardware trace in a pipe that was saved to a file.
            let trace = if traits & FILE == 0 { 0 } else { HARDWARE_TRACE };
            traits |= random.pick(&[0, 0, 0, COMPRESSED, trace]);
        }
        let count = if random.one_in(3) { 1 } else { 2 + random.below(3) as usize };
        let mut generator = Generator {
            endian: if traits & LITTLE == 0 { Endian::Big } else { Endian::Little },
            traits: traits | ALWAYS,
            is_x86: random.one_in(2),
            attrs: Vec::new(heap),
            attr_size: random.pick(&[72, 96, 112, 128]),
            group_size: if traits & PERF == 0 {
                1
            } else {
                1 + random.below(count as u64) as usize
            },
            event: 0,
            origin: SampleId { pid: 1, tid: 1, ..SampleId::default() },
            threads: Vec::from_slice(heap, &[(1, 1)])?,
            counts: Default::default(),
            totals: Vec::filled(heap, count, Totals::default())?,
            expected: Vec::new(heap),
            random,
        };
        generator.choose_events(count)?;
        Ok(generator)
    }

    /// Whether the recording has all of these traits.
    pub fn is(&self, traits: u16) -> bool {
        self.traits & traits == traits
    }

    /// Whether a row that needs these traits is used this time.
    pub fn takes(&mut self, needs: u16) -> bool {
        self.is(needs) && (needs & ALWAYS != 0 || self.random.one_in(2))
    }

    pub fn buffer(&self) -> Vec<u8> {
        Vec::new(self.attrs.heap())
    }

    /// Which of its event's counters makes the next record.
    pub fn counter(&self) -> usize {
        self.origin.cpu.unwrap_or(0) as usize % COUNTERS
    }

    /// Makes the next records come from this event and CPU, at this time.
    pub fn move_to(&mut self, event: usize, cpu: u32, time: u64) {
        (self.event, self.origin.cpu, self.origin.time) = (event, Some(cpu), Some(time));
        self.origin.id = Some(id_of(event, self.counter()));
        self.origin.stream_id = self.origin.id.map(|id| id + 1000);
    }

    fn choose_events(&mut self, count: usize) -> Result<()> {
        let (is_recent, is_stat, random) = (self.is(RECENT), self.is(STAT), &mut self.random);
        // These decide where the ID of a record is, so all events share them.
        let mut shared =
            S::IP | S::TID | S::TIME | random.pick(&[S::IDENTIFIER, S::ID, S::ID | S::IDENTIFIER]);
        shared |= S(random.word() & (S::ADDR | S::STREAM_ID | S::CPU).0);
        let read_format = ReadFormat::ID | ReadFormat(random.word() & 0b11011);
        for event in 0..count {
            let mut attr = Attr {
                kind: random.pick(&[Attr::KIND_HARDWARE, Attr::KIND_SOFTWARE]),
                config: random.below(6),
                period_or_frequency: 1 + random.below(100_000),
                read_format,
                flags: AttrFlags::SAMPLE_ID_ALL | AttrFlags::MMAP | AttrFlags::COMM,
                ..Attr::default()
            };
            let mut fields = shared | S(random.word() & (S::PERIOD | S::CALLCHAIN).0);
            let rare = ((2 * S::WEIGHT_STRUCT.0 - S::RAW.0) | S::READ.0) & !S::IDENTIFIER.0;
            fields |= S(random.word() & random.word() & rare);
            // The kernel allows only one of the two.
            fields.set(S::WEIGHT, fields.has(S::WEIGHT) && !fields.has(S::WEIGHT_STRUCT));
            if (1..self.group_size).contains(&event) {
                fields.set(S::READ, self.attrs[0].sample_type.has(S::READ));
            }
            if is_stat {
                (fields, attr.flags) = (S::IDENTIFIER, AttrFlags::DISABLED);
                attr.read_format = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
            } else if random.one_in(5) {
                (attr.kind, attr.config) = (Attr::KIND_TRACEPOINT, TRACEPOINT_ID);
                fields |= S::RAW;
                self.traits |= TRACEPOINT;
            }
            if fields.has(S::BRANCH_STACK) {
                let mut extras = BranchSampleType::HW_INDEX;
                extras.set(BranchSampleType::COUNTERS, is_recent);
                attr.branch_sample_type =
                    BranchSampleType::ANY | BranchSampleType(random.word() & extras.0);
                self.traits |= BRANCHES;
            }
            self.traits |= if fields.has(S::READ) { READS } else { 0 };
            let mut mask_if = |field| u64::from(fields.has(field)) * (1 + random.below(0x1ff));
            attr.sample_regs_user = mask_if(S::REGS_USER);
            attr.sample_regs_intr = mask_if(S::REGS_INTR);
            attr.sample_stack_user = 32 * u32::from(fields.has(S::STACK_USER));
            attr.aux_sample_size = 32 * u32::from(fields.has(S::AUX));
            attr.flags.set(AttrFlags::DEFER_CALLCHAIN, is_recent && fields.has(S::CALLCHAIN));
            attr.sample_type = fields;
            // An attribute may be of any version that has the fields in use.
            let used = attr.to_bytes(self.endian).iter().rposition(|&byte| byte != 0).unwrap_or(0);
            self.attr_size = self.attr_size.max((used + 1).next_multiple_of(8));
            self.attrs.push(attr)?;
        }
        self.attr_size = match self.attr_size {
            _ if is_recent => random.pick(&[136, 144]),
            // No version ends there.
            88 => 96,
            size => size,
        };
        Ok(())
    }
}
