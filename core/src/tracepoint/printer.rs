//! Prints the fields of samples.

use core::fmt::Write;

use super::evaluate::{RawSample, TraceLine};
use super::field::{TraceField, elements};
use super::number::Number;
use super::printf;
use super::syntax::EventFormat;
use crate::bytes::{Endian, until_nul};
use crate::collections::{HashMap, Vec};
use crate::escape::{Text, is_unprintable, write_escaped, write_visibly};
use crate::format::tracing_data::TracingData;
use crate::format::{Attr, Feature, Metadata};
use crate::{Heap, Result};

/// Writes the name of the kernel's function at an address, and returns how far into the function
/// the address lies. Writes nothing and returns `None` if it knows no such function.
pub type KernelNamer<'a> = dyn FnMut(u64, &mut dyn Write) -> Option<u64> + 'a;

/// Turns the raw data of one recording's tracepoint samples into text.
#[derive(Debug)]
pub struct Printer {
    line: TraceLine,
    /// Read at the first sample that has one, since in a pipe it arrives among the records.
    section: Option<ParsedFormats>,
}

#[derive(Debug)]
struct ParsedFormats {
    formats: HashMap<u64, EventFormat>,
    kernel_strings: HashMap<u64, Vec<u8>>,
}

/// The field that `wanted` names in an event: `FIELD`, `TRACEPOINT.FIELD` or `SYSTEM:TRACEPOINT.FIELD`.
pub fn field_of_event<'a>(wanted: &'a [u8], event: &[u8]) -> Option<&'a [u8]> {
    let Some(dot) = wanted.iter().rposition(|&byte| byte == b'.') else { return Some(wanted) };
    let own = event.split(|&byte| byte == b':').nth(1);
    (wanted[..dot] == *event || Some(&wanted[..dot]) == own).then(|| &wanted[dot + 1..])
}

impl ParsedFormats {
    /// A sample with its format. `None` if the event is no tracepoint, or the recording lacks that.
    fn scope<'a>(
        section: &'a mut Option<Self>,
        metadata: &Metadata,
        event: usize,
        raw: &'a [u8],
    ) -> Result<Option<RawSample<'a>>> {
        let attr = metadata.events().get(event).map(|event| event.attr());
        let Some(attr) = attr.filter(|attr| attr.kind == Attr::KIND_TRACEPOINT) else {
            return Ok(None);
        };
        if section.is_none() {
            let data = metadata.feature(Feature::TRACING_DATA).and_then(TracingData::parse);
            *section = data.map(|data| Self::parse(metadata.heap(), data)).transpose()?;
        }
        let Some(ParsedFormats { formats, kernel_strings }) = &*section else { return Ok(None) };
        let (format, endian) = (formats.get(&attr.config), metadata.endian());
        Ok(format.map(|format| RawSample { format, kernel_strings, raw, endian, depth: 0 }))
    }

    fn parse(heap: &Heap, data: TracingData<'_>) -> Result<Self> {
        let mut formats = HashMap::new(heap);
        let long_size = if data.long_size == 4 { 4 } else { 8 };
        for format in data.formats() {
            formats.insert(format.id, EventFormat::parse(heap, format.text, long_size)?)?;
        }
        let mut kernel_strings = HashMap::new(heap);
        let lines = data.printk_formats().unwrap_or_default().split(|&byte| byte == b'\n');
        for (address, string) in lines.filter_map(parse_kernel_string) {
            kernel_strings.insert(address, Vec::from_slice(heap, string.as_bytes())?)?;
        }
        Ok(ParsedFormats { formats, kernel_strings })
    }
}

/// From a line such as `0xffffffff82a0 : "Start context switch"`.
fn parse_kernel_string(line: &[u8]) -> Option<(u64, &str)> {
    let (address, string) = str::from_utf8(line).ok()?.split_once(" : \"")?;
    Some((Number::parse(address, 8)?.bits, string.strip_suffix('"')?))
}

impl Printer {
    /// Allocates nothing.
    pub fn new(heap: &Heap) -> Self {
        Printer { line: TraceLine(Vec::new(heap)), section: None }
    }

    /// Writes what the kernel's print format makes of a sample's `raw` data, on one line that is
    /// safe for a terminal. Where that cannot be evaluated, writes `name=value` for each field.
    /// Writes nothing if the event is no tracepoint, or the recording lacks its format.
    pub fn print(
        &mut self,
        metadata: &Metadata,
        event: usize,
        raw: &[u8],
        kernel_symbol: &mut KernelNamer<'_>,
        out: &mut dyn Write,
    ) -> Result<()> {
        let Printer { line, section } = self;
        let Some(scope) = ParsedFormats::scope(section, metadata, event, raw)? else {
            return Ok(());
        };
        line.reset()?;
        if printf::print(scope, kernel_symbol, line).is_none() {
            line.reset()?;
            if write_fields(scope, line).is_none() {
                return Ok(write!(out, "{}...", Text(&line.0))?);
            }
        }
        let text = line.0.strip_suffix(b"\n").unwrap_or(&line.0);
        Ok(write_escaped(out, text, |c| c != '\t' && is_unprintable(c), write_visibly)?)
    }

    /// Whether the recording's formats had come by the last sample.
    pub fn has_formats(&self) -> bool {
        self.section.is_some()
    }

    /// Appends the value of one field, and returns false if the sample has none of this `name`. That
    /// may have the event's name and a dot in front. A number that the kernel prints as a word, such
    /// as `prev_state`, becomes that word.
    pub fn print_field(
        &mut self,
        metadata: &Metadata,
        (event, raw): (usize, &[u8]),
        name: &[u8],
        kernel_symbol: &mut KernelNamer<'_>,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        let Printer { line, section } = self;
        let Some(scope) = ParsedFormats::scope(section, metadata, event, raw)? else {
            return Ok(false);
        };
        let Some(name) = field_of_event(name, metadata.events()[event].name()) else {
            return Ok(false);
        };
        let field =
            scope.format.fields.iter().find(|field| scope.format.strings[field.name] == *name);
        let Some((field, bytes)) = field.and_then(|it| Some((it, it.bytes(raw, scope.endian)?)))
        else {
            return Ok(false);
        };
        if field.is_string() {
            return out.extend_from_slice(until_nul(bytes)).map(|()| true);
        }
        line.reset()?;
        if field.is_scalar() && printf::print(scope, kernel_symbol, line).is_some() {
            let words = line.0.split(|byte| b" ,\n".contains(byte));
            let mut values = words.filter_map(|word| word.strip_prefix(name)?.strip_prefix(b"="));
            // If it is there twice, one of them is a part of some text.
            if let (Some(word @ [b'A'..=b'Z' | b'a'..=b'z' | b'_', ..]), None) =
                (values.next(), values.next())
                && !word.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
            {
                return out.extend_from_slice(word).map(|()| true);
            }
        }
        line.reset()?;
        write_value(field, bytes, scope.endian, line);
        out.extend_from_slice(&line.0).map(|()| true)
    }
}

/// `None` if the line became full.
fn write_fields(scope: RawSample<'_>, line: &mut TraceLine) -> Option<()> {
    for field in &scope.format.fields {
        let name = &scope.format.strings[field.name];
        if !name.starts_with(b"common_") {
            line.push(if line.0.is_empty() { b"" } else { b" " })?;
            line.push(name)?;
            line.push(b"=")?;
            match field.bytes(scope.raw, scope.endian) {
                Some(bytes) => write_value(field, bytes, scope.endian, line),
                None => line.push(b"?"),
            }?;
        }
    }
    Some(())
}

fn write_value(
    field: &TraceField,
    bytes: &[u8],
    endian: Endian,
    line: &mut TraceLine,
) -> Option<()> {
    let mut numbers = elements(bytes, field.kind, endian);
    match field.is_scalar() {
        true if field.is_address => write!(line, "{:#x}", numbers.next()?.unsigned()).ok(),
        true => write!(line, "{}", numbers.next()?.value()).ok(),
        false if field.is_text && Text(until_nul(bytes).trim_ascii_end()).is_plain() => {
            line.push(until_nul(bytes))
        }
        false => {
            line.push(b"{")?;
            line.join(",", numbers, |line, number| write!(line, "{:#x}", number.unsigned()))?;
            line.push(b"}")
        }
    }
}
