//! Where the fields of an event's records lie, worked out once for the event.

use core::ops::RangeInclusive;

use super::{Attr, AttrFlags, BranchSampleType, ReadFormat, Record, RecordKind, SampleType as S};
use crate::bytes::Bytes;
use crate::{Error, Result};

const KNOWN_SAMPLE_BITS: u32 = 25;
const KNOWN_READ_BITS: u32 = 5;

/// What is needed to parse the records of one event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SampleLayout {
    pub(crate) fields: S,
    pub(crate) read_format: ReadFormat,
    pub(crate) branch_type: BranchSampleType,
    pub(crate) user_register_count: u8,
    pub(crate) interrupt_register_count: u8,
    /// The period of a sample that does not state one.
    pub(crate) default_period: u64,
    /// The fields of the [`SampleId`] that ends every other record from the kernel.
    pub(crate) trailer_fields: S,
    pub(crate) trailer_size: u8,
    /// The bytes of a sample before the first field whose length varies.
    fixed_size: u8,
    time: FieldOffsets,
    id: FieldOffsets,
    plain: Option<PlainLayout>,
}

/// The offsets in a sample that has an address, a thread, and only fields of a fixed length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct PlainLayout {
    /// The thread follows it.
    ip: u8,
    period: Option<u8>,
    size: u8,
}

/// What a sum of samples needs of one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PlainSample {
    pub ip: u64,
    pub pid: u32,
    pub tid: u32,
    pub period: u64,
}

/// Where one field is: in bytes from the start of a sample, and from the end of any other record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct FieldOffsets {
    in_sample: Option<u8>,
    from_end: Option<u8>,
}

impl FieldOffsets {
    #[inline]
    fn offset(self, record: &Record<'_>) -> Option<usize> {
        match record.kind {
            RecordKind::SAMPLE => self.in_sample.map(usize::from),
            _ => record.body.len().checked_sub(self.from_end?.into()),
        }
    }

    #[inline]
    fn read(self, record: &Record<'_>) -> Option<u64> {
        Bytes::new(record.body.get(self.offset(record)?..)?, record.endian).u64()
    }
}

impl SampleLayout {
    /// Fails if the samples have a field that is not known here, since that may move all others.
    pub fn new(attr: &Attr) -> Result<Self> {
        let fields = attr.sample_type;
        if let unknown @ 1.. = fields.0 >> KNOWN_SAMPLE_BITS {
            let bit = unknown.trailing_zeros() + KNOWN_SAMPLE_BITS;
            return Err(Error::UnknownSampleField(bit as u8));
        }
        if fields.has(S::READ) && attr.read_format.0 >> KNOWN_READ_BITS != 0 {
            return Err(Error::Unsupported("a bit in an event's read_format"));
        }
        let has_trailer = attr.flags.has(AttrFlags::SAMPLE_ID_ALL);
        let in_trailer = S::TID | S::TIME | S::ID | S::STREAM_ID | S::CPU | S::IDENTIFIER;
        let trailer_fields = S(if has_trailer { fields.0 & in_trailer.0 } else { 0 });
        let size_of = |some: S| 8 * (fields.0 & some.0).count_ones() as u8;
        let position = |field: S, before: S, to_end: S| FieldOffsets {
            in_sample: fields.has(field).then(|| size_of(before)),
            from_end: trailer_fields.has(field).then(|| size_of(field | to_end)),
        };
        let after_id = S::STREAM_ID | S::CPU | S::IDENTIFIER;
        let before_cpu = S::IDENTIFIER | S::IP | S::TID | S::TIME | S::ADDR | S::ID | S::STREAM_ID;
        let fixed = before_cpu | S::CPU | S::PERIOD;
        let is_plain = fields.has(S::IP) && fields.has(S::TID) && fields.0 & !fixed.0 == 0;
        Ok(SampleLayout {
            plain: is_plain.then(|| PlainLayout {
                ip: size_of(S::IDENTIFIER),
                period: fields.has(S::PERIOD).then(|| size_of(before_cpu | S::CPU)),
                size: size_of(fixed),
            }),
            fields,
            read_format: attr.read_format,
            branch_type: attr.branch_sample_type,
            user_register_count: attr.sample_regs_user.count_ones() as u8,
            interrupt_register_count: attr.sample_regs_intr.count_ones() as u8,
            default_period: attr.period_or_frequency,
            trailer_fields,
            trailer_size: size_of(trailer_fields),
            fixed_size: size_of(fixed),
            time: position(S::TIME, S::IDENTIFIER | S::IP | S::TID, S::ID | after_id),
            id: match fields.has(S::IDENTIFIER) {
                true => position(S::IDENTIFIER, S(0), S(0)),
                false => position(S::ID, S::IP | S::TID | S::TIME | S::ADDR, after_id),
            },
        })
    }

    /// How far from the end of a record that is no sample its ID is.
    pub(crate) fn id_from_end(&self) -> Option<usize> {
        self.id.from_end.map(usize::from)
    }

    /// Whether a reader can tell this event's records from another's without knowing which it has.
    pub(crate) fn has_id_where(&self, other: &SampleLayout) -> bool {
        self.id == other.id && self.id.in_sample.is_some()
    }

    /// A shortcut past [`Sample::parse`](super::Sample::parse). `None` where it does not apply.
    #[inline(always)]
    pub(crate) fn parse_plain(&self, sample: &Record<'_>) -> Option<PlainSample> {
        let plain = self.plain.filter(|plain| sample.body.len() >= plain.size.into())?;
        let at = |offset: u8| Some(Bytes::new(sample.body.get(offset.into()..)?, sample.endian));
        let mut start = at(plain.ip)?.split(16)?;
        Some(PlainSample {
            ip: start.u64()?,
            pid: start.u32()?,
            tid: start.u32()?,
            period: plain.period.map_or(Some(self.default_period), |period| at(period)?.u64())?,
        })
    }

    /// Whether a sample surely has no room for a record after its fields. This is asked of every sample,
    /// so it knows only the usual fields, and says no if there are others.
    #[inline(always)]
    pub(crate) fn is_tight(&self, sample: &Record<'_>) -> bool {
        let room = usize::from(self.fixed_size) + Record::HEADER_SIZE;
        if sample.body.len() < room {
            return true;
        }
        let mut rest = Bytes::new(&sample.body[self.fixed_size.into()..], sample.endian);
        if self.fields.has(S::CALLCHAIN) {
            rest.u64().and_then(|count| rest.take(count.wrapping_mul(8)));
        }
        if self.fields.has(S::RAW) {
            rest.u32().and_then(|len| rest.take(len));
        }
        rest.rest().len() < Record::HEADER_SIZE && !self.fields.has(S::READ)
    }

    /// The timestamp of a record from the kernel, without parsing the rest.
    #[inline]
    pub fn time(&self, record: &Record<'_>) -> Option<u64> {
        self.time.read(record)
    }

    /// The ID of the counter that made a record, without parsing the rest.
    #[inline]
    pub fn id(&self, record: &Record<'_>) -> Option<u64> {
        self.id.read(record)
    }

    /// Where in the record's body that ID is.
    #[doc(hidden)]
    pub fn id_offset(&self, record: &Record<'_>) -> Option<usize> {
        self.id.offset(record)
    }
}

/// Who made a record, and when. An event's `sample_type` says which of the fields are there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SampleId {
    /// The process, or `u32::MAX` if that is not known.
    pub pid: u32,
    /// The thread, or `u32::MAX` if that is not known.
    pub tid: u32,
    /// Nanoseconds.
    pub time: Option<u64>,
    /// The counter, of which an event has one for each CPU or thread.
    pub id: Option<u64>,
    /// The counter, where it was inherited.
    pub stream_id: Option<u64>,
    /// The processor.
    pub cpu: Option<u32>,
}

/// Reads a word, if the event has that field.
#[inline]
pub(super) fn word_if(present: bool, bytes: &mut Bytes<'_>) -> Option<Option<u64>> {
    if present { bytes.u64().map(Some) } else { Some(None) }
}

impl SampleId {
    /// Whether it is from one of these times and CPUs. An empty list holds all.
    #[inline]
    pub(crate) fn is_within(
        &self,
        times: &[RangeInclusive<u64>],
        cpus: &[RangeInclusive<u32>],
    ) -> bool {
        fn holds<T: PartialOrd>(ranges: &[RangeInclusive<T>], value: Option<T>) -> bool {
            ranges.is_empty()
                || value.is_some_and(|value| ranges.iter().any(|range| range.contains(&value)))
        }
        holds(times, self.time) && holds(cpus, self.cpu)
    }

    /// Reads the fields at the end of a kernel record that is not a sample.
    pub fn parse_trailer(record: &Record<'_>, layout: &SampleLayout) -> Option<SampleId> {
        let mut bytes = record.bytes();
        bytes.take(Self::strip_trailer(record, layout)?.body.len())?;
        let fields = layout.trailer_fields;
        let mut origin = Self::parse_start(&mut bytes, fields)?;
        origin.parse_end(&mut bytes, fields)?;
        origin.id = word_if(fields.has(S::IDENTIFIER), &mut bytes)?.or(origin.id);
        Some(origin)
    }

    /// The record without those fields.
    pub(crate) fn strip_trailer<'a>(
        record: &Record<'a>,
        layout: &SampleLayout,
    ) -> Option<Record<'a>> {
        let len = record.body.len().checked_sub(layout.trailer_size.into())?;
        Some(Record { body: &record.body[..len], ..*record })
    }

    /// Reads the fields that come before a sample's data address.
    #[inline(always)]
    pub(super) fn parse_start(bytes: &mut Bytes<'_>, fields: S) -> Option<SampleId> {
        let (pid, tid) = if fields.has(S::TID) { (bytes.u32()?, bytes.u32()?) } else { (!0, !0) };
        let time = word_if(fields.has(S::TIME), bytes)?;
        Some(SampleId { pid, tid, time, ..SampleId::default() })
    }

    /// Reads the fields that come after it.
    #[inline(always)]
    pub(super) fn parse_end(&mut self, bytes: &mut Bytes<'_>, fields: S) -> Option<()> {
        self.id = word_if(fields.has(S::ID), bytes)?;
        self.stream_id = word_if(fields.has(S::STREAM_ID), bytes)?;
        if fields.has(S::CPU) {
            self.cpu = Some(bytes.split(8)?.u32()?).filter(|&cpu| cpu != u32::MAX);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Endian;
    use crate::format::Sample;

    #[test]
    fn the_shortcut_agrees_with_the_whole_parser() {
        let (mut random, mut body, mut shortcuts) = (fastrand::Rng::with_seed(5), [0; 80], 0);
        for _ in 0..20_000 {
            let attr = Attr {
                sample_type: S(random.u64(..S::RAW.0) | random.u64(..) & S::IDENTIFIER.0),
                period_or_frequency: random.u64(..),
                ..Attr::default()
            };
            let layout = SampleLayout::new(&attr).unwrap();
            // Words of all ones stand for no CPU.
            body.chunks_mut(8).for_each(|word| match random.u8(..4) {
                0 => word.fill(0xff),
                _ => random.fill(word),
            });
            let endian = if random.bool() { Endian::Big } else { Endian::Little };
            let body = &body[..random.usize(..=body.len())];
            let record = Record { kind: RecordKind::SAMPLE, misc: 0, body, endian };
            let plain = layout.parse_plain(&record);
            let whole = Sample::parse(&record, &layout).filter(|_| layout.plain.is_some());
            assert_eq!(
                plain.map(|it| (Some(it.ip), it.pid, it.tid, it.period)),
                whole.map(|it| (it.ip, it.origin.pid, it.origin.tid, it.period)),
                "{attr:?}"
            );
            shortcuts += usize::from(plain.is_some());
        }
        assert!(shortcuts > 500, "{shortcuts}");
    }
}
