//! The fields of tracepoint samples.

#![allow(clippy::unwrap_used)]

mod expressions;
mod real;
#[path = "../support/mod.rs"]
mod support;

use std::fmt::Write;

use perfcore_core::collections::Vec;
use perfcore_core::format::tracing_data::{FormatText, TracingFiles};
use perfcore_core::format::{Attr, Feature, Metadata};
use perfcore_core::tracepoint::Printer;
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Heap};

/// Prints one sample of the tracepoint whose format file is `text`.
fn print(text: &[u8], endian: Endian, long_size: u8, raw: &[u8]) -> String {
    let heap = Heap::global();
    let formats = &[FormatText::parse(b"test", text).unwrap()];
    let files = TracingFiles::of_formats(long_size, formats);
    let (mut section, mut metadata) = (Vec::new(&heap), Metadata::new(&heap, endian));
    files.encode(&mut Encoder::new(&mut section, endian)).unwrap();
    metadata.set_feature(Feature::TRACING_DATA, section).unwrap();
    let mut attr = Attr::default();
    (attr.kind, attr.config) = (Attr::KIND_TRACEPOINT, formats[0].id);
    metadata.add_event(attr).unwrap();
    let mut symbol = |address: u64, out: &mut dyn Write| {
        address.checked_sub(0x1000).inspect(|_| out.write_str("schedule").unwrap_or(()))
    };
    let mut line = String::new();
    Printer::new(&heap).print(&metadata, 0, raw, &mut symbol, &mut line).unwrap();
    line
}
