//! The fields of a sample, by name and as numbers or text.

use super::field::{TraceField, elements};
use super::syntax::MAX_FIELDS;
use crate::bytes::{Endian, until_nul};
use crate::collections::{HashMap, Strings, Vec};
use crate::format::tracing_data::TracingData;
use crate::format::{Attr, Feature, Metadata};
use crate::{Heap, Result};

/// What a field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldKind {
    /// One integer or address.
    Number,
    /// An array of `char`.
    Text,
    /// Any other array. A struct is one of bytes.
    Array,
}

/// One field of one sample.
#[derive(Clone, Copy, Debug)]
pub struct FieldValue<'a> {
    /// Such as `prev_comm`.
    pub name: &'a [u8],
    /// As it was recorded. For a dynamic array these are the bytes that the field points to.
    pub bytes: &'a [u8],
    field: &'a TraceField,
    endian: Endian,
}

impl<'a> FieldValue<'a> {
    /// What it holds.
    pub fn kind(&self) -> FieldKind {
        match self.field {
            field if field.is_scalar() => FieldKind::Number,
            field if field.is_string() => FieldKind::Text,
            _ => FieldKind::Array,
        }
    }

    /// Whether its numbers have a sign.
    pub fn is_signed(&self) -> bool {
        self.field.kind.signed
    }

    /// The number, or each element, extended to 64 bits as its sign asks.
    pub fn numbers(&self) -> impl Iterator<Item = u64> + use<'a> {
        elements(self.bytes, self.field.kind, self.endian).map(|number| number.bits)
    }

    /// The number, or the first element, or else 0.
    pub fn number(&self) -> u64 {
        self.numbers().next().unwrap_or(0)
    }

    /// The bytes before the first zero.
    pub fn text(&self) -> &'a [u8] {
        until_nul(self.bytes)
    }
}

/// The fields of one recording's tracepoints.
#[derive(Debug)]
pub struct FieldReader {
    /// Which of several files it has the formats of.
    file: Option<u16>,
    names: Strings,
    /// By the ID of the tracepoint. Read at the first sample that has them, as in a pipe they come late.
    formats: Option<HashMap<u64, Vec<TraceField>>>,
}

impl FieldReader {
    /// Allocates nothing.
    pub fn new(heap: &Heap) -> Self {
        FieldReader { file: None, names: Strings::new(heap), formats: None }
    }

    /// The fields in `raw`, which is from a sample of `event`. Those that lie outside it are left out.
    /// There are none if the event is no tracepoint, or the recording lacks its format.
    pub fn read<'a>(
        &'a mut self,
        metadata: &Metadata,
        event: usize,
        raw: &'a [u8],
    ) -> Result<impl Iterator<Item = FieldValue<'a>> + use<'a>> {
        let (names, fields) = self.fields(metadata, event)?;
        // Real fields do not overlap. Without this bound, a made-up format could repeat the sample 512 times.
        let (mut room, endian) = (4 * raw.len(), metadata.endian());
        Ok(fields.iter().filter_map(move |field| {
            let bytes = field.bytes(raw, endian)?;
            room = room.checked_sub(bytes.len())?;
            Some(FieldValue { name: &names[field.name], bytes, field, endian })
        }))
    }

    /// The names of the fields that the samples of `event` have.
    pub fn names(
        &mut self,
        metadata: &Metadata,
        event: usize,
    ) -> Result<impl Iterator<Item = &[u8]>> {
        let (names, fields) = self.fields(metadata, event)?;
        Ok(fields.iter().map(|field| &names[field.name]))
    }

    fn fields(&mut self, metadata: &Metadata, event: usize) -> Result<(&Strings, &[TraceField])> {
        if self.file != metadata.file() {
            *self = FieldReader { file: metadata.file(), ..FieldReader::new(metadata.heap()) };
        }
        let attr = metadata.events().get(event).map(|event| event.attr());
        let id = attr.filter(|attr| attr.kind == Attr::KIND_TRACEPOINT).map(|attr| attr.config);
        if id.is_some()
            && self.formats.is_none()
            && let Some(data) = metadata.feature(Feature::TRACING_DATA).and_then(TracingData::parse)
        {
            self.formats = Some(self.parse(metadata.heap(), data)?);
        }
        let FieldReader { names, formats, .. } = &*self;
        Ok((names, id.and_then(|id| formats.as_ref()?.get(&id)).map_or(&[][..], |it| it)))
    }

    fn parse(
        &mut self,
        heap: &Heap,
        data: TracingData<'_>,
    ) -> Result<HashMap<u64, Vec<TraceField>>> {
        let mut formats = HashMap::new(heap);
        for format in data.formats() {
            let mut fields = Vec::new(heap);
            let lines = format.text.split(|&byte| byte == b'\n').take(MAX_FIELDS);
            let lines = lines.map_while(|line| str::from_utf8(line).ok());
            for line in lines.take_while(|line| !line.starts_with("print fmt:")) {
                let long_size = if data.long_size == 4 { 4 } else { 8 };
                fields.extend(TraceField::parse(line, long_size, &mut self.names)?)?;
            }
            formats.insert(format.id, fields)?;
        }
        Ok(formats)
    }
}
