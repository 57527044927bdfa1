//! Google's pprof format: one protocol buffer, whose fields may come in any order.

mod code;
mod fields;
mod message;

use core::fmt::{self, Write};

use super::{Event, Subject};
use crate::collections::{Strings, Vec};
use crate::decompress::{ByteSink, gzip};
use crate::escape::write_escaped;
use crate::profile::{Bucket, Weight};
use crate::{Error, Result};
use code::Code;
use fields::{label, profile, sample, value_type};
use message::Message;

/// What a profile does not know about itself.
#[derive(Clone, Copy, Debug)]
pub struct Description<'a> {
    /// The events, by their indexes. Samples of any other are left out.
    pub events: &'a [Event<'a>],
    /// The nanoseconds that the recording took, or 0.
    pub duration: u64,
}

/// The profile as pprof's files hold it, compressed with gzip.
pub fn gzipped(subject: &mut Subject<'_>, description: Description<'_>) -> Result<Vec<u8>> {
    let mut plain = Vec::new(subject.heap);
    write(subject, description, &mut |piece| plain.extend_from_slice(piece))?;
    gzip(subject.heap, &plain)
}

/// Gives `out` the profile in pieces, not compressed. pprof reads that form too.
///
/// Each event that has samples gets two values: the number of samples, and their period.
pub fn write(
    subject: &mut Subject<'_>,
    description: Description<'_>,
    out: &mut ByteSink<'_>,
) -> Result<()> {
    let (heap, profile) = (subject.heap, subject.profile);
    let mut writer = Writer {
        out,
        pending: Message::new(heap),
        item: Message::new(heap),
        list: Message::new(heap),
        strings: Strings::new(heap),
        text: Vec::new(heap),
    };
    let columns = writer.add_sample_types(subject, description.events)?;
    writer.pending.numbers(&[(profile::DURATION_NANOS, signed(description.duration))])?;
    let mut code = Code::new(subject)?;
    for (bucket, weight) in profile.buckets() {
        if columns.contains(&bucket.event) && subject.keeps(&bucket)? {
            for frame in profile.stack(bucket.path) {
                writer.list.varint(code.location(frame)?)?;
            }
            writer.item.take(sample::LOCATION_ID, &mut writer.list)?;
            writer.end_sample(subject, &columns, bucket, weight)?;
        }
    }
    code.write(subject, &mut writer)?;
    writer.finish()
}

/// pprof's values are signed.
fn signed(value: u64) -> u64 {
    value.min(i64::MAX as u64)
}

struct Writer<'a, 'b> {
    out: &'a mut ByteSink<'b>,
    /// Fields of the profile that `out` has not had yet.
    pending: Message,
    /// The sample or location that is being put together.
    item: Message,
    list: Message,
    strings: Strings,
    text: Vec<u8>,
}

impl Writer<'_, '_> {
    /// Returns the indexes of the events that have values.
    fn add_sample_types(
        &mut self,
        subject: &Subject<'_>,
        events: &[Event<'_>],
    ) -> Result<Vec<u32>> {
        let mut totals = Vec::filled(subject.heap, events.len(), Weight::default())?;
        for (bucket, weight) in subject.profile.buckets() {
            if let Some(total) = totals.get_mut(bucket.event as usize) {
                *total += weight;
            }
        }
        let is_empty = totals.iter().all(|total| total.samples == 0);
        let wanted = (0..events.len() as u32).filter(|&event| {
            if is_empty { event == 0 } else { totals[event as usize].samples != 0 }
        });
        let columns = Vec::collect(subject.heap, wanted)?;
        for &index in &columns {
            let (event, total) = (events[index as usize], totals[index as usize]);
            let samples = match columns.len() {
                1 => self.string(&[b"samples"])?,
                _ => self.string(&[event.name, b"_samples"])?,
            };
            let (name, count) = (self.string(&[event.name])?, self.string(&[b"count"])?);
            let unit = if event.is_time { self.string(&[b"nanoseconds"])? } else { count };
            let samples = [(value_type::TYPE, samples), (value_type::UNIT, count)];
            let period = [(value_type::TYPE, name), (value_type::UNIT, unit)];
            self.pending.nested(profile::SAMPLE_TYPE, &samples)?;
            self.pending.nested(profile::SAMPLE_TYPE, &period)?;
            if index == columns[0] {
                let mean = signed(total.period / total.samples.max(1));
                self.pending.nested(profile::PERIOD_TYPE, &period)?;
                self.pending
                    .numbers(&[(profile::PERIOD, mean), (profile::DEFAULT_SAMPLE_TYPE, name)])?;
            }
        }
        Ok(columns)
    }

    fn end_sample(
        &mut self,
        subject: &Subject<'_>,
        columns: &[u32],
        bucket: Bucket,
        weight: Weight,
    ) -> Result<()> {
        for &event in columns {
            let weight = if event == bucket.event { weight } else { Weight::default() };
            self.list.varint(signed(weight.samples))?;
            self.list.varint(signed(weight.period))?;
        }
        self.item.take(sample::VALUE, &mut self.list)?;
        let machine = subject.namer.machine;
        let comm = self.string(&[&machine.thread_label(bucket.thread)])?;
        self.add_label(b"comm", comm)?;
        // As text, since pprof drops a number that is 0, and scales the others.
        let thread = machine.threads()[bucket.thread.index()];
        for (key, number) in [(b"pid", thread.pid), (b"tid", thread.tid), (b"cpu", bucket.cpu)] {
            if number != u32::MAX {
                let text = self.displayed(&number)?;
                self.add_label(key, text)?;
            }
        }
        self.end_item(profile::SAMPLE)
    }

    fn add_label(&mut self, key: &[u8], text: u64) -> Result<()> {
        let key = self.string(&[key])?;
        self.item.nested(sample::LABEL, &[(label::KEY, key), (label::STR, text)])
    }

    fn end_item(&mut self, field: u64) -> Result<()> {
        const PIECE_SIZE: usize = 4096;
        self.pending.take(field, &mut self.item)?;
        if self.pending.encoded().len() >= PIECE_SIZE {
            (self.out)(self.pending.encoded())?;
            self.pending.clear();
        }
        Ok(())
    }

    /// The index of the joined parts in the table of strings, which must be UTF-8.
    fn string(&mut self, parts: &[&[u8]]) -> Result<u64> {
        self.displayed(&Joined(parts))
    }

    fn displayed(&mut self, value: &dyn fmt::Display) -> Result<u64> {
        self.text.clear();
        write!(self.text, "{value}").map_err(|_| Error::OutOfMemory)?;
        Ok(self.strings.intern(&self.text)?.index() as u64)
    }

    fn finish(mut self) -> Result<()> {
        for string in self.strings.iter() {
            self.pending.bytes(profile::STRING_TABLE, string)?;
        }
        (self.out)(self.pending.encoded())
    }
}

struct Joined<'a>(&'a [&'a [u8]]);

impl fmt::Display for Joined<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| write_escaped(f, part, |_| false, |_, _| Ok(())))
    }
}
