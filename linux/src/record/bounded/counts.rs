//! Lets the counters in the samples of `:S` events start from 0 in each file.
//!
//! A reader takes the change in a counter for a sample's period. The first sample of a later file
//! would otherwise stand for all that was counted since the recording began.

use std::collections::HashMap;

use perfcore_core::format::{AttrFlags, Record, Sample, SampleType as S};
use perfcore_core::machine::Machine;

use crate::record::state::RecorderState;

/// The last value of each counter, by its ID and, if it is inherited, its thread.
#[derive(Default)]
pub(super) struct Counts {
    values: HashMap<(u64, u32), u64>,
    body: Vec<u8>,
}

impl Counts {
    /// The record, with the change in each counter in place of its value.
    pub fn changes<'a>(
        &'a mut self,
        state: &RecorderState,
        record: &Record<'a>,
        event: usize,
    ) -> Record<'a> {
        self.rewrite(state, (*record, event), |last, value| {
            value.saturating_sub(std::mem::replace(last, value))
        })
    }

    /// The record, with the sum of such changes in place of each.
    pub fn sums<'a>(
        &'a mut self,
        state: &RecorderState,
        record: &Record<'a>,
        event: usize,
    ) -> Record<'a> {
        self.rewrite(state, (*record, event), |sum, change| {
            *sum += change;
            *sum
        })
    }

    fn rewrite<'a>(
        &'a mut self,
        state: &RecorderState,
        (mut record, event): (Record<'a>, usize),
        convert: fn(&mut u64, u64) -> u64,
    ) -> Record<'a> {
        let attr = state.stored.events()[event].attr();
        let sample =
            attr.sample_type.has(S::READ).then(|| Sample::parse(&record, &state.layout(event)));
        let Some(Some(Sample { reading: Some(reading), origin, .. })) = sample else {
            return record;
        };
        let before = [
            S::IDENTIFIER,
            S::IP,
            S::TID,
            S::TIME,
            S::ADDR,
            S::ID,
            S::STREAM_ID,
            S::CPU,
            S::PERIOD,
        ];
        let start = before.into_iter().filter(|&field| attr.sample_type.has(field)).count();
        let thread = if attr.flags.has(AttrFlags::INHERIT) { origin.tid } else { 0 };
        self.body.clear();
        self.body.extend_from_slice(record.body);
        for (counter, (at, _)) in reading.counters().zip(reading.positions()) {
            let known = self.values.entry((counter.id.unwrap_or(0), thread)).or_default();
            let value = convert(known, counter.value).to_ne_bytes();
            self.body[8 * (start + at)..][..8].copy_from_slice(&value);
        }
        record.body = &self.body;
        record
    }

    /// Forgets the threads that `machine` has forgotten.
    pub fn sweep(&mut self, machine: &Machine) {
        self.values.retain(|&(_, tid), _| tid == 0 || machine.last_thread(tid).is_some());
    }
}
