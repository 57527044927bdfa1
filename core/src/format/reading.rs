//! The values of counters, as `read(2)` returns them and as samples carry them.

use super::layout::word_if;
use super::{ReadFormat, Words};
use crate::bytes::{Bytes, Endian};

/// One reading of a counter, or of all the counters in a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading<'a> {
    format: ReadFormat,
    /// Everything, as stored.
    pub(crate) words: Words<'a>,
}

/// One counter in a [`Reading`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CounterValue {
    /// The count since the counter was opened.
    pub value: u64,
    /// Which counter this is.
    pub id: Option<u64>,
    /// The samples that it lost.
    pub lost: Option<u64>,
}

/// The words that the chosen fields take in this format.
fn words_of(format: ReadFormat, fields: ReadFormat) -> usize {
    (format.0 & fields.0).count_ones() as usize
}

const TIMES: ReadFormat =
    ReadFormat(ReadFormat::TOTAL_TIME_ENABLED.0 | ReadFormat::TOTAL_TIME_RUNNING.0);
const TAGS: ReadFormat = ReadFormat(ReadFormat::ID.0 | ReadFormat::LOST.0);

// A single counter:  value  [enabled] [running]  [id] [lost]
// A group:           count  [enabled] [running]  { value [id] [lost] } * count
impl<'a> Reading<'a> {
    /// The reading at the start of `bytes`.
    pub fn parse(bytes: &'a [u8], endian: Endian, format: ReadFormat) -> Option<Self> {
        Self::read(&mut Bytes::new(bytes, endian), format)
    }

    pub(super) fn read(bytes: &mut Bytes<'a>, format: ReadFormat) -> Option<Self> {
        let tags = words_of(format, TAGS) as u64;
        let after_times = match word_if(format.has(ReadFormat::GROUP), &mut bytes.clone())? {
            Some(count) => count.checked_mul(1 + tags)?,
            None => tags,
        };
        let count = after_times.checked_add(1 + words_of(format, TIMES) as u64)?;
        Some(Reading { format, words: Words::read(bytes, count)? })
    }

    /// The nanoseconds for which the counters were enabled.
    pub fn time_enabled(&self) -> Option<u64> {
        self.words.get(1).filter(|_| self.format.has(ReadFormat::TOTAL_TIME_ENABLED))
    }

    /// The nanoseconds for which they really counted.
    pub fn time_running(&self) -> Option<u64> {
        let running = self.words.get(words_of(self.format, TIMES));
        running.filter(|_| self.format.has(ReadFormat::TOTAL_TIME_RUNNING))
    }

    /// Each counter, the group's leader first.
    pub fn counters(&self) -> impl Iterator<Item = CounterValue> + use<'a> {
        let Reading { format, words } = *self;
        self.positions().map_while(move |(value_at, tags_at)| {
            let tag = |field, at| words.get(at).filter(|_| format.has(field));
            Some(CounterValue {
                value: words.get(value_at)?,
                id: tag(ReadFormat::ID, tags_at),
                lost: tag(ReadFormat::LOST, tags_at + words_of(format, ReadFormat::ID)),
            })
        })
    }

    /// For each counter, the word that holds its value and the word where its ID would be.
    #[doc(hidden)]
    pub fn positions(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let after_times = 1 + words_of(self.format, TIMES);
        let (values, to_tags) = match self.format.has(ReadFormat::GROUP) {
            true => (after_times..self.words.len(), 1),
            false => (0..1, after_times),
        };
        values.step_by(1 + words_of(self.format, TAGS)).map(move |at| (at, at + to_tags))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::vec::Vec;

    fn stored(words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_be_bytes()).collect()
    }

    #[test]
    fn a_group_has_its_times_first() {
        let bytes = stored(&[2, 100, 50, 7, 11, 0, 8, 12, 3, 99]);
        let reading = Reading::parse(&bytes, Endian::Big, ReadFormat(0b11111)).unwrap();
        assert_eq!((reading.time_enabled(), reading.time_running()), (Some(100), Some(50)));
        let counters = reading.counters().map(|counter| (counter.value, counter.id, counter.lost));
        assert!(counters.eq([(7, Some(11), Some(0)), (8, Some(12), Some(3))]));
        assert_eq!(Reading::parse(&bytes[..64], Endian::Big, ReadFormat(0b11111)), None);
    }

    #[test]
    fn a_single_counter_has_its_value_first() {
        let bytes = stored(&[7, 50, 11]);
        let format = ReadFormat::TOTAL_TIME_RUNNING | ReadFormat::ID;
        let reading = Reading::parse(&bytes, Endian::Big, format).unwrap();
        assert_eq!((reading.time_enabled(), reading.time_running()), (None, Some(50)));
        assert!(reading.counters().eq([CounterValue { value: 7, id: Some(11), lost: None }]));
    }
}
