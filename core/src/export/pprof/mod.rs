//! Google's pprof format: one protocol buffer, whose fields may come in any order.

mod code;
mod columns;
mod fields;
mod message;

use core::fmt::{self, Write};

use super::View;
use crate::collections::{Strings, Vec};
use crate::escape::write_escaped;
use crate::profile::{Bucket, Label, LabelValue, Legend, Span, VALUES};
use crate::query::Key;
use crate::{Error, Result};
use code::Locations;
use fields::{label, profile, sample};
use message::ProtoMessage;

/// Gives `out` the profile in pieces, not compressed. pprof reads that form too.
///
/// Each event that has samples gets two values: the number of samples, and their period. Those of
/// `legend` follow.
pub fn write(
    view: &mut View<'_>,
    legend: &Legend,
    out: &mut dyn FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let (heap, profile) = (view.heap(), view.profile);
    let mut writer = ProfileWriter {
        out,
        pending: ProtoMessage::new(heap),
        item: ProtoMessage::new(heap),
        list: ProtoMessage::new(heap),
        strings: Strings::new(heap),
        text: Vec::new(heap),
    };
    let columns = columns::columns(view, legend)?;
    writer.add_sample_types(&columns, legend)?;
    let recorded = view.metadata.sample_times().map_or(0, |(from, to)| to.saturating_sub(from));
    let Span { start, duration } = legend.span();
    let duration = signed(if duration == 0 { recorded } else { duration });
    writer
        .pending
        .numbers(&[(profile::TIME_NANOS, signed(start)), (profile::DURATION_NANOS, duration)])?;
    let mut code = Locations::new(view)?;
    for (index, (bucket, _)) in profile.buckets().enumerate() {
        let is_known =
            bucket.event == VALUES || (bucket.event as usize) < view.metadata.events().len();
        if is_known && view.keeps(&bucket)? {
            for frame in profile.stack(bucket.path) {
                writer.list.varint(code.location(frame)?)?;
            }
            writer.item.take(sample::LOCATION_ID, &mut writer.list)?;
            writer.list_values(&columns, profile, index)?;
            writer.item.take(sample::VALUE, &mut writer.list)?;
            writer.add_labels(view, &bucket)?;
            writer.end_item(profile::SAMPLE)?;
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
    /// A caller's label takes the place of a usual one with its key.
    fn add_labels(&mut self, view: &View<'_>, bucket: &Bucket) -> Result<()> {
        let (machine, own) = (view.namer.machine, || view.profile.labels(bucket));
        let is_free = |key: &[u8]| own().all(|label| label.key != key);
        if is_free(b"comm") {
            let comm = self.string(&[&machine.thread_label(bucket.thread)])?;
            self.add_text_label(b"comm", comm)?;
        }
        // As text, since pprof drops a number that is 0, and scales the others.
        let thread = machine[bucket.thread];
        let cpu = view.profile.tag(bucket, Key::Cpu.index()).unwrap_or(u64::MAX) as u32;
        for (key, number) in [(b"pid", thread.pid), (b"tid", thread.tid), (b"cpu", cpu)] {
            if number != u32::MAX && is_free(key) {
                let text = self.displayed(&number)?;
                self.add_text_label(key, text)?;
            }
        }
        own().try_for_each(|Label { key, value }| match value {
            LabelValue::Text(text) => {
                self.string(&[text]).and_then(|text| self.add_text_label(key, text))
            }
            LabelValue::Number(number, unit) => self.add_number_label(key, number, unit),
        })
    }

    fn add_text_label(&mut self, key: &[u8], text: u64) -> Result<()> {
        let key = self.string(&[key])?;
        self.item.nested(sample::LABEL, &[(label::KEY, key), (label::STR, text)])
    }

    fn add_number_label(&mut self, key: &[u8], number: i64, unit: &[u8]) -> Result<()> {
        // pprof keeps a 0 only if it has a unit, so that gets the one that pprof would assume.
        let unit = match (number, unit, key) {
            (0, b"", b"alignment" | b"request") => b"bytes",
            (0, b"", _) => key,
            _ => unit,
        };
        let (key, unit) = (self.string(&[key])?, self.string(&[unit])?);
        let fields =
            [(label::KEY, key), (label::NUM, number.cast_unsigned()), (label::NUM_UNIT, unit)];
        self.item.nested(sample::LABEL, &fields)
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
