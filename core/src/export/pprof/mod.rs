//! Google's pprof format: one protocol buffer, whose fields may come in any order.

mod code;
mod fields;
mod message;

use core::fmt::{self, Write};

use super::{PeriodUnit, View};
use crate::collections::{Strings, Vec};
use crate::escape::write_escaped;
use crate::format::Feature;
use crate::profile::{Bucket, Weight};
use crate::query::Key;
use crate::{Error, Result};
use code::Locations;
use fields::{label, profile, sample, value_type};
use message::ProtoMessage;

/// Gives `out` the profile in pieces, not compressed. pprof reads that form too.
///
/// Each event that has samples gets two values: the number of samples, and their period.
pub fn write(view: &mut View<'_>, out: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let (heap, profile) = (view.heap(), view.profile);
    let mut writer = ProfileWriter {
        out,
        pending: ProtoMessage::new(heap),
        item: ProtoMessage::new(heap),
        list: ProtoMessage::new(heap),
        strings: Strings::new(heap),
        text: Vec::new(heap),
    };
    let columns = writer.add_sample_types(view)?;
    let mut times = view.metadata.feature_bytes(Feature::SAMPLE_TIME);
    let duration = times.u64().zip(times.u64()).map_or(0, |(from, to)| to.saturating_sub(from));
    writer.pending.numbers(&[(profile::DURATION_NANOS, signed(duration))])?;
    let mut code = Locations::new(view)?;
    for (bucket, weight) in profile.buckets() {
        if columns.contains(&bucket.event) && view.keeps(&bucket)? {
            for frame in profile.stack(bucket.path) {
                writer.list.varint(code.location(frame)?)?;
            }
            writer.item.take(sample::LOCATION_ID, &mut writer.list)?;
            writer.end_sample(view, &columns, bucket, weight)?;
        }
    }
    code.write(view, &mut writer)?;
    writer.finish()
}

/// pprof's values are signed.
fn signed(value: u64) -> u64 {
    value.min(i64::MAX as u64)
}

/// Encodes the profile piece by piece. It joins the output with the table of strings, which comes last.
struct ProfileWriter<'a> {
    out: &'a mut dyn FnMut(&[u8]) -> Result<()>,
    /// Fields of the profile that `out` has not had yet.
    pending: ProtoMessage,
    /// The sample or location that is being put together.
    item: ProtoMessage,
    list: ProtoMessage,
    strings: Strings,
    text: Vec<u8>,
}

impl ProfileWriter<'_> {
    /// Returns the indexes of the events that have values.
    fn add_sample_types(&mut self, view: &View<'_>) -> Result<Vec<u32>> {
        let events = view.metadata.events();
        let totals = view.profile.totals(events.len())?;
        let is_empty = totals.iter().all(|total| total.samples == 0);
        let wanted = (0..events.len() as u32).filter(|&event| {
            if is_empty { event == 0 } else { totals[event as usize].samples != 0 }
        });
        let columns = Vec::collect(view.heap(), wanted)?;
        for &index in &columns {
            let (event, total) =
                (PeriodUnit::from(&events[index as usize]), totals[index as usize]);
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
        view: &View<'_>,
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
        let machine = view.namer.machine;
        let comm = self.string(&[&machine.thread_label(bucket.thread)])?;
        self.add_label(b"comm", comm)?;
        // As text, since pprof drops a number that is 0, and scales the others.
        let thread = machine[bucket.thread];
        let cpu = view.profile.tag(&bucket, Key::Cpu as u8).unwrap_or(u64::MAX) as u32;
        for (key, number) in [(b"pid", thread.pid), (b"tid", thread.tid), (b"cpu", cpu)] {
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
        self.text.clear();
        for part in parts {
            write_escaped(&mut self.text, part, |_| false, |_, _| Ok(()))
                .map_err(|_| Error::OutOfMemory)?;
        }
        Ok(self.strings.intern(&self.text)?.index() as u64)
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
