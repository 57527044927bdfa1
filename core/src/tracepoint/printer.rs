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

impl ParsedFormats {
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
        let attr = metadata.events().get(event).map(|event| event.attr());
        let Some(attr) = attr.filter(|attr| attr.kind == Attr::KIND_TRACEPOINT) else {
            return Ok(());
        };
        if self.section.is_none() {
            let data = metadata.feature(Feature::TRACING_DATA).and_then(TracingData::parse);
            self.section =
                data.map(|data| ParsedFormats::parse(self.line.0.heap(), data)).transpose()?;
        }
        let Some(ParsedFormats { formats, kernel_strings }) = &self.section else { return Ok(()) };
        let Some(format) = formats.get(&attr.config) else { return Ok(()) };
        let scope = RawSample { format, kernel_strings, raw, endian: metadata.endian(), depth: 0 };
        let line = &mut self.line;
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
