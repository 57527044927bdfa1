//! Each single sample of a profile, with its time and its thread, in about seven bytes.
//!
//! A sample is a few varints: some flags with the bits in which its thread differs from the last, its
//! bucket, and the step from the last time. Its period follows only if that has changed, and the facts
//! of a wait only if it is one.

use core::cmp::Reverse;
use core::ops::RangeInclusive;

use super::Weight;
use crate::bytes::Bytes;
use crate::collections::Vec;
use crate::machine::ThreadId;
use crate::wait::State;
use crate::{Endian, Heap, Result};

const HAS_TIME: u64 = 1;
const HAS_PERIOD: u64 = 2;
const IS_WAIT: u64 = 4;
const IS_COUNTED: u64 = 8;
const FLAG_BITS: u32 = 4;

/// Seven varints at their longest.
const MOST_BYTES: usize = 70;
/// What a sample costs here, and in a view that sorts them all.
const MOMENT_SIZE: usize = 56;

/// One sample on a timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// When it was taken, if that is known. A wait is dated at its end.
    pub time: Option<u64>,
    /// Its own thread. That of its bucket may only have the same name.
    pub thread: ThreadId,
    /// The index of its bucket.
    pub bucket: u32,
    /// What it adds to that bucket.
    pub weight: Weight,
    /// Set if it has lasted for its period.
    pub wait: Option<Waited>,
}

impl Moment {
    /// The nanoseconds before its time for which it has lasted. Only a wait has any.
    pub fn length(&self) -> u64 {
        self.wait.map_or(0, |_| self.weight.period)
    }
}

/// What a timeline keeps of a wait, or of the time between two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waited {
    /// How it began.
    pub state: State,
    /// The nanoseconds at its end in which the thread was awake, but had no CPU yet.
    pub runnable: u64,
    /// For [`Tags::waker`](super::Tags::waker). `None` if it ends outside the selected times.
    pub waker: Option<u64>,
}

/// The samples, in the order in which they came.
#[derive(Debug)]
pub(crate) struct Timeline {
    bytes: Vec<u8>,
    len: usize,
    /// The time, the period and the thread of the last sample.
    last: (u64, u64, u32),
    /// The times that are selected, or none for all.
    pub times: Vec<RangeInclusive<u64>>,
    /// Whether it was given up, to fit in a budget.
    pub is_dropped: bool,
}

impl Timeline {
    pub fn new(heap: &Heap) -> Self {
        let (bytes, times) = (Vec::new(heap), Vec::new(heap));
        Timeline { bytes, len: 0, last: (0, 0, 0), times, is_dropped: false }
    }

    pub fn estimated_size(&self) -> usize {
        self.len * MOMENT_SIZE
    }

    /// Makes sure that the next [`add`](Self::add) succeeds.
    pub fn reserve(&mut self) -> Result<()> {
        self.bytes.reserve(MOST_BYTES * self.times.len().max(1))
    }

    /// Adds a sample. A wait's period is only its part in the selected times, so it is moved there.
    /// If it lies in several ranges, it gets a piece in each.
    pub fn add(&mut self, mut rest: Moment) -> Result<()> {
        while let (Some(end), Some(wait)) = (rest.time, &mut rest.wait)
            && let Some((from, to)) = last_range_before(&self.times, end)
        {
            let period = rest.weight.period.min(to - from);
            let runnable = wait.runnable.min(period);
            let waker = wait.waker.filter(|_| to == end || runnable != 0);
            let piece = Some(Waited { runnable, waker, ..*wait });
            wait.runnable -= runnable;
            let weight = Weight { period, ..rest.weight };
            self.push(&Moment { time: Some(to), weight, wait: piece, ..rest })?;
            rest.weight = Weight { period: rest.weight.period - period, samples: 0 };
            rest.time = Some(from);
            if rest.weight.period == 0 {
                return Ok(());
            }
            rest.wait.iter_mut().for_each(|wait| wait.waker = None);
        }
        self.push(&rest)
    }

    fn push(&mut self, &Moment { time, thread, bucket, weight, wait }: &Moment) -> Result<()> {
        let (last_time, last_period, last_thread) = self.last;
        let flag = |is_set: bool, flag: u64| u64::from(is_set) * flag;
        let flags = flag(time.is_some(), HAS_TIME)
            | flag(weight.period != last_period, HAS_PERIOD)
            | flag(wait.is_some(), IS_WAIT)
            | flag(weight.samples != 0, IS_COUNTED);
        self.last = (time.unwrap_or(last_time), weight.period, thread.0);
        self.len += 1;
        self.bytes.push_varint(u64::from(thread.0 ^ last_thread) << FLAG_BITS | flags)?;
        self.bytes.push_varint(bucket.into())?;
        // Time seldom runs backwards, so it does not matter that such a step takes ten bytes.
        self.bytes.push_varint(self.last.0.wrapping_sub(last_time))?;
        if weight.period != last_period {
            self.bytes.push_varint(weight.period)?;
        }
        let Some(Waited { state, runnable, waker }) = wait else { return Ok(()) };
        self.bytes.push_varint(state as u64)?;
        self.bytes.push_varint(runnable)?;
        self.bytes.push_varint(waker.map_or(0, |tag| tag + 1))
    }

    pub fn iter(&self) -> Moments<'_> {
        Moments { bytes: Bytes::new(&self.bytes, Endian::NATIVE), time: 0, period: 0, thread: 0 }
    }

    /// Gives each sample the new index of its bucket. With no room for that, all are dropped.
    pub fn renumber(&mut self, new_indexes: &[u32]) {
        let mut new = Timeline::new(self.bytes.heap());
        let renumbered = |it: Moment| Moment { bucket: new_indexes[it.bucket as usize], ..it };
        match self.iter().try_for_each(|moment| new.push(&renumbered(moment))) {
            Ok(()) => self.bytes = new.bytes,
            Err(_) => self.give_up(),
        }
    }

    /// Frees the samples, if it has any, and takes no more.
    pub fn give_up(&mut self) {
        if self.len != 0 {
            *self = Timeline { is_dropped: true, ..Timeline::new(self.bytes.heap()) };
        }
    }
}

/// The start and the end of the last stretch of selected time before `end`.
fn last_range_before(times: &[RangeInclusive<u64>], end: u64) -> Option<(u64, u64)> {
    let earlier = times.iter().filter(|range| *range.start() < end && !range.is_empty());
    // Of the ranges that reach as far, the one that starts first.
    let stretches = earlier.map(|it| (end.min(it.end().saturating_add(1)), Reverse(*it.start())));
    stretches.max().map(|(to, Reverse(from))| (from, to))
}

/// Decodes a [`Timeline`].
pub(crate) struct Moments<'a> {
    bytes: Bytes<'a>,
    time: u64,
    period: u64,
    thread: u32,
}

impl Iterator for Moments<'_> {
    type Item = Moment;

    fn next(&mut self) -> Option<Moment> {
        let (head, bucket) = (self.bytes.varint()?, self.bytes.varint()? as u32);
        self.time = self.time.wrapping_add(self.bytes.varint()?);
        self.thread ^= (head >> FLAG_BITS) as u32;
        if head & HAS_PERIOD != 0 {
            self.period = self.bytes.varint()?;
        }
        let mut wait = None;
        if head & IS_WAIT != 0 {
            let state = State::from_number(self.bytes.varint()?);
            let runnable = self.bytes.varint()?;
            wait = Some(Waited { state, runnable, waker: self.bytes.varint()?.checked_sub(1) });
        }
        Some(Moment {
            time: (head & HAS_TIME != 0).then_some(self.time),
            thread: ThreadId(self.thread),
            bucket,
            weight: Weight { period: self.period, samples: (head & IS_COUNTED != 0).into() },
            wait,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(time: u64, period: u64, runnable: u64, waker: Option<u64>, samples: u64) -> Moment {
        let wait = Some(Waited { state: State::Sleeping, runnable, waker });
        let weight = Weight { period, samples };
        Moment { time: Some(time), thread: ThreadId(3), bucket: 1, weight, wait }
    }

    #[test]
    fn any_samples_come_back_as_they_were() {
        let (mut timeline, mut random) =
            (Timeline::new(&Heap::global()), fastrand::Rng::with_seed(4));
        let mut number = || random.u64(..) >> random.u32(..64);
        let moments = std::vec::Vec::from_iter((0..2000).map(|at| {
            let any = wait(number(), number() >> (at % 64), number(), Some(number() / 2), 1);
            let (time, wait) = (any.time.filter(|_| at % 7 != 0), any.wait.filter(|_| at % 2 == 0));
            Moment { time, wait, thread: ThreadId(number() as u32), ..any }
        }));
        moments.iter().for_each(|&moment| timeline.add(moment).unwrap());
        assert!(timeline.iter().eq(moments));
    }

    #[test]
    fn a_wait_is_cut_to_the_selected_times() {
        let pieces = |whole| {
            let mut timeline = Timeline::new(&Heap::global());
            timeline.times.extend([50..=59, 10..=19, 52..=54]).unwrap();
            timeline.add(whole).unwrap();
            std::vec::Vec::from_iter(timeline.iter())
        };
        // From 15 to 100, and woken after the last range.
        let cut = [wait(60, 10, 0, None, 1), wait(20, 5, 0, None, 0)];
        assert_eq!(pieces(wait(100, 15, 0, Some(7), 1)), cut);
        // From 55 to 100, and woken at 58.
        assert_eq!(pieces(wait(100, 5, 2, Some(7), 1)), [wait(60, 5, 2, Some(7), 1)]);
        assert_eq!(pieces(wait(14, 4, 0, Some(7), 1)), [wait(14, 4, 0, Some(7), 1)]);
    }
}
