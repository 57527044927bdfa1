//! Tracepoint formats, lists of symbols, mangled names, the syntax of events and a parser's output.

use perfcore_core::format::tracing_data::{FormatText, TracingFiles};
use perfcore_core::format::{Attr, Feature, Metadata, SampleType};
use perfcore_core::module::{ModuleKind, Modules};
use perfcore_core::tracepoint::Printer;
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Heap, Result, collections, generate, symbols};
use perfcore_linux::measure::{System, parse_cpu_list, parse_events};

use crate::binaries::{kernel, names};
use crate::{AMPLE, budget, within};

/// Stores a format whose ID is 7, and returns the attributes of its event.
pub fn add_format(metadata: &mut Metadata, text: &[u8], long_size: u8) -> Result<Attr> {
    let formats = &[FormatText { system: b"fuzz", name: b"fuzz", id: 7, text }];
    let files = TracingFiles::of_formats(long_size, formats);
    metadata.encode_feature(Feature::TRACING_DATA, &mut |_, out| files.encode(out))?;
    let mut attr = Builder::usual_attr(SampleType::RAW);
    (attr.kind, attr.config) = (Attr::KIND_TRACEPOINT, 7);
    Ok(attr)
}

/// A format, a zero, and the raw data of a sample.
pub fn tracepoint(input: &[u8]) {
    let mut parts = input.splitn(2, |&byte| byte == 0);
    let (text, raw) = (parts.next().unwrap(), parts.next().unwrap_or_default());
    for (endian, long_size) in [(Endian::Little, 8), (Endian::Big, 4)] {
        let (mut metadata, mut line) = (Metadata::new(&Heap::global(), endian), String::new());
        let attr = add_format(&mut metadata, text, long_size).unwrap();
        metadata.add_event(attr).unwrap();
        _ = within(budget(input), |heap| {
            let symbol = &mut |address: u64, out: &mut dyn std::fmt::Write| {
                (address & 1 == 1).then(|| out.write_str("f").ok().and(Some(address >> 1)))?
            };
            Printer::new(heap).print(&metadata, 0, raw, symbol, &mut line)
        });
        assert!(!line.contains(|c: char| c.is_control() && c != '\t'), "{line:?}");
    }
}

/// The line with the other of `0x` and none before its address, and that in the other letter case.
fn with_address_respelled(line: &[u8]) -> Vec<u8> {
    let (prefix, rest) = line.strip_prefix(b"0x").map_or(("0x", line), |rest| ("", rest));
    let (digits, rest) = rest.split_at(rest.iter().take_while(|b| b.is_ascii_hexdigit()).count());
    if digits.is_empty() || !rest.starts_with(b" ") {
        return line.to_vec();
    }
    let flipped = digits.iter().map(|&b| if b.is_ascii_digit() { b } else { b ^ 0x20 });
    prefix.bytes().chain(flipped).chain(rest.iter().copied()).collect()
}

/// The text is read as kallsyms and as a JIT map, and again with a BOM, CRLF, blank lines and its
/// addresses spelt otherwise. It is also read as a ProGuard mapping.
pub fn symbol_lists(input: &[u8]) {
    crate::names::proguard(input);
    const BOM: &[u8] = "\u{feff}".as_bytes();
    let lines = input.strip_prefix(BOM).unwrap_or(input).split(|&b| b == b'\n');
    let lines: Vec<_> = lines.map(with_address_respelled).collect();
    let respelled = [BOM, &lines.join(&b"\r\n\r\n"[..])].concat();
    for kind in [
        |_: &mut Modules| Ok(ModuleKind::Generated(Default::default())),
        |_: &mut Modules| Ok(ModuleKind::KernelModule { start: 0x2000 }),
        |modules: &mut Modules| kernel(modules, 0x1000),
    ] {
        let [plain, respelled] = [input, &respelled].map(|text| {
            let offsets = [0, 0x10, 0x1000, 0x1010, 0x1100, 0x2000, u64::MAX].into_iter();
            within(AMPLE, |heap| names(heap, text, kind, b"[zram]", offsets))
        });
        assert_eq!(plain, respelled);
    }
}

pub fn demangle(input: &[u8]) {
    within(budget(input), |heap| {
        let mut name = collections::Vec::new(heap);
        _ = symbols::demangle(input, &mut name);
        assert!(name.len() <= input.len().max(32 << 10));
    });
}

/// Events are looked up in the made-up sysfs that `make-seeds` writes, and never opened.
pub fn events(input: &[u8]) {
    let Ok(list) = str::from_utf8(input) else { return };
    let system = System::with_sysfs(concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/sysfs"));
    let mut events = Vec::new();
    match parse_events(&system, list, &mut events) {
        Ok(()) => assert!(!events[0].is_group_member),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
    _ = parse_cpu_list(list);
}

/// The expected fields, and what a parser printed. That is read again with CRLF and blank lines.
pub fn parser_output(input: &[u8]) {
    let (expected, output) = crate::recordings::split(input);
    let respelled = Vec::from_iter(output.split(|&byte| byte == b'\n')).join(&b"\r\n\r\n"[..]);
    let [plain, respelled] = [output, &respelled].map(|output| {
        let mut differences = 0;
        let report = &mut |difference: &generate::Difference<'_>| {
            assert!(!difference.to_string().contains(char::is_control), "{difference:?}");
            differences += 1;
        };
        within(AMPLE, |heap| generate::compare(heap, expected, output, &["raw"], report)).unwrap();
        differences
    });
    assert_eq!(plain, respelled);
}
