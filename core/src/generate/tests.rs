//! Holds the generator to the reader, and the comparison to its rules.

use std::collections::BTreeSet;
use std::string::{String, ToString};
use std::vec::Vec;
use std::{format, vec};

use super::{Dialect, Generated, compare};
use crate::format::{Attr, DeferredCallchain, Feature, Metadata, RecordKind, Sample, SampleType};
use crate::read::{Entry, Reader, Sink};
use crate::salvage::{Checker, check_header};
use crate::tracepoint::Printer;
use crate::{Endian, Fault, Heap, Source};

fn recordings() -> impl Iterator<Item = Generated> {
    let of =
        |dialect: Dialect| (0..40).map(move |seed| dialect.valid(&Heap::global(), seed).unwrap());
    Dialect::ALL.iter().copied().flat_map(of)
}

fn read(recording: &Generated, sink: &mut dyn Sink) -> Reader {
    let (members, mut reader) = (Vec::from_iter(recording.members()), Reader::new(&Heap::global()));
    let others = Vec::from_iter(members.iter().map(|member| member as &dyn Source));
    reader.read_directory(&recording.bytes(), &others, sink).unwrap();
    reader
}

fn field<T: Into<u64>>(name: &str, numbers: impl IntoIterator<Item = T>) -> String {
    let numbers = Vec::from_iter(numbers.into_iter().map(|number| number.into().to_string()));
    format!(" {name}={}", numbers.join(","))
}

/// A sample as the reader finds it.
fn line(metadata: &Metadata, entry: &Entry<'_>, event: usize) -> String {
    let sample = Sample::parse(&entry.record, metadata.events()[event].layout()).unwrap();
    let counters = || sample.reading.iter().flat_map(|reading| reading.counters());
    let branches = || sample.branches.iter().flat_map(|stack| stack.iter());
    let flags = branches().map(|branch| {
        let prediction = branch.predicted.map_or(0, |predicted| 1 + u8::from(predicted));
        prediction | u8::from(branch.in_transaction) << 2 | u8::from(branch.aborted) << 3
    });
    let mut fields = vec![
        field("event", [event as u64]),
        field("mode", [entry.record.cpu_mode() as u64]),
        field("id", sample.origin.id),
        field("ip", sample.ip),
        field("pid", [sample.origin.pid]),
        field("tid", [sample.origin.tid]),
        field("time", sample.origin.time),
        field("addr", sample.data_address),
        field("stream_id", sample.origin.stream_id),
        field("cpu", sample.origin.cpu),
        field("period", [sample.period]),
        field("read.enabled", sample.reading.and_then(|it| it.time_enabled())),
        field("read.running", sample.reading.and_then(|it| it.time_running())),
        field("read.values", counters().map(|it| it.value)),
        field("read.ids", counters().filter_map(|it| it.id)),
        field("read.lost", counters().filter_map(|it| it.lost)),
        field("callchain", sample.callchain.iter()),
        field("raw", sample.raw.iter().copied()),
        field("branch.hw_index", sample.branches.and_then(|it| it.hardware_index)),
        field("branch.from", branches().map(|it| it.from)),
        field("branch.to", branches().map(|it| it.to)),
        field("branch.flags", flags),
        field("branch.cycles", branches().map(|it| it.cycles)),
        field("branch.counters", sample.branches.iter().flat_map(|it| it.counters.iter())),
        field("regs_user.abi", sample.user_registers.map(|it| it.abi)),
        field("regs_user.values", sample.user_registers.iter().flat_map(|it| it.values.iter())),
        field("stack", sample.user_stack.bytes.iter().copied()),
        field("weight", sample.weight),
        field("data_src", sample.data_source),
        field("transaction", sample.transaction),
        field("regs_intr.abi", sample.interrupt_registers.map(|it| it.abi)),
        field(
            "regs_intr.values",
            sample.interrupt_registers.iter().flat_map(|it| it.values.iter()),
        ),
        field("phys_addr", sample.physical_address),
        field("cgroup", sample.cgroup),
        field("data_page_size", sample.data_page_size),
        field("code_page_size", sample.code_page_size),
        field("aux", sample.aux.iter().copied()),
    ];
    if metadata.events()[event].attr().kind == Attr::KIND_TRACEPOINT {
        let (mut printer, mut printed) = (Printer::new(&Heap::global()), String::new());
        printer.print(metadata, event, sample.raw, &mut |_, _| None, &mut printed).unwrap();
        let (numbers, text) = printed.split_once(" text=").unwrap();
        fields.extend(numbers.split(' ').map(|number| format!(" trace.{number}")));
        fields.push(field("trace.text", text.bytes()));
    }
    format!("\nsample{}", fields.concat())
}

fn differences(expected: &[u8], output: &str, skipped: &[&str]) -> Vec<String> {
    let mut found = Vec::new();
    let report = &mut |difference: &super::Difference<'_>| found.push(difference.to_string());
    compare(&Heap::global(), expected, output.as_bytes(), skipped, report).unwrap();
    found
}

#[test]
fn the_reader_finds_every_expected_field() {
    let (mut printed, mut expected) = (BTreeSet::new(), BTreeSet::new());
    let names = |text: &str| {
        let fields = text.split_whitespace().filter_map(|word| word.split_once('='));
        Vec::from_iter(fields.map(|(name, _)| name.to_string()))
    };
    for (index, recording) in recordings().enumerate() {
        let mut output = String::new();
        read(&recording, &mut |metadata: &Metadata, entry: &Entry<'_>| {
            if entry.record.kind == RecordKind::SAMPLE {
                output += &line(metadata, entry, entry.event.unwrap());
            } else if let Some(deferred) = DeferredCallchain::parse(&entry.record) {
                output += &field("deferred", deferred.callchain.iter());
            }
            Ok(())
        });
        let text = recording.expected().unwrap();
        assert_eq!(differences(text, &output, &[]), [""; 0], "recording {index}");
        printed.extend(names(&output));
        expected.extend(names(str::from_utf8(text).unwrap()));
    }
    assert_eq!(printed, expected, "some field was never generated");
}

#[test]
fn every_record_feature_and_sample_field_that_has_a_name_is_generated() {
    let (mut kinds, mut features, mut fields) = (BTreeSet::new(), BTreeSet::new(), 0);
    let (mut has_group_reading, mut has_big_tracepoint) = (false, false);
    for recording in recordings() {
        let reader = read(&recording, &mut |_: &Metadata, entry: &Entry<'_>| {
            features.extend(Feature::piece_in(&entry.record).map(|(feature, _)| feature));
            Ok(())
        });
        let metadata = reader.metadata();
        kinds.extend(reader.counts().iter().map(|(kind, _)| kind));
        features.extend(metadata.features());
        for attr in metadata.events().iter().map(|event| event.attr()) {
            fields |= attr.sample_type.0;
            has_group_reading |= attr.read_format.0 == 0b11111
                && attr.sample_type.has(SampleType::READ)
                && metadata.groups().any(|members| members.len() > 1);
            has_big_tracepoint |=
                attr.kind == Attr::KIND_TRACEPOINT && metadata.endian() == Endian::Big;
        }
    }
    let named = (0..1 << 16).map(RecordKind).filter(|kind| kind.name().is_some());
    assert_eq!(kinds, named.collect());
    // perf 7.2's newest three and perfcore's own have no names.
    let is_known = |it: &Feature| it.name().is_some() || matches!(it.0, 32..=34 | 240..=243);
    assert_eq!(features, (0..=u8::MAX).map(Feature).filter(is_known).collect());
    assert!(SampleType(fields).names().eq(SampleType(!0).names()));
    assert!(has_group_reading && has_big_tracepoint);
}

#[test]
fn valid_recordings_pass_the_strict_checks() {
    for (index, recording) in recordings().enumerate() {
        let forbid = &mut |fault: &Fault| {
            assert!(!fault.kind.is_damage(), "recording {index}: {fault}");
            Ok(())
        };
        let reader = read(&recording, &mut Checker::new(forbid));
        check_header(&recording.bytes(), reader.metadata(), forbid).unwrap();
    }
}

const TWO: &[u8] = b"sample time=1 callchain=0xfffffffffffffe00,0x10\nsample time=2 read.ids=7\n";

#[test]
fn the_spelling_and_order_of_output_change_nothing() {
    for output in [
        "sample time=2 read.ids=7\nsample callchain=-512,16 time=1",
        "\u{feff}# mine\r\n\r\n sample\ttime=0X1  callchain=0xFFFFFFFFFFFFFE00,016, \r\n\r\nsample time=2 read.ids=7\r\n",
        "sample time=1 callchain=18446744073709551104,16 addr=0\nsample time=2 callchain= read.ids=7",
    ] {
        assert_eq!(differences(TWO, output, &[]), [""; 0], "{output}");
    }
    let skipped = ["time", "read", "callchain"];
    assert_eq!(differences(TWO, "sample callchain=5\nsample", &skipped), [""; 0]);
}

#[test]
fn each_mistake_is_named() {
    let chain = "sample 1, line 2: callchain: expected 0xfffffffffffffe00,0x10, found";
    for (first, wanted) in [
        ("sample time=1", format!("{chain} nothing")),
        ("sample time=1 callchain=0", format!("{chain} 0")),
        ("sample time=1 callchain=16", format!("{chain} 16")),
        ("sample time=1 callchain=-512,16,0", format!("{chain} -512,16,0")),
        ("sample time=1 callchain=-512,16 callchain=-512,x", format!("{chain} -512,x")),
        ("sample time=9 callchain=-512,16", "sample 1, line 2: time: expected 1, found 9".into()),
        (
            "sample time=1 callchain=-512,16 ip=3",
            "sample 1, line 2: ip: expected nothing, found 3".into(),
        ),
        ("", "sample 1 is missing".into()),
        (
            "sample time=1 callchain=-512,16\nsample",
            "line 3: the recording has no such sample".into(),
        ),
        (
            "sample time=1 callchain=-512,16\n\x1b",
            "line 3 starts with '\\x1b', not with 'sample' or '#'".into(),
        ),
    ] {
        // Only a whole name, or the part before a dot, skips a field.
        let output = format!("sample time=2 read.ids=7\n{first}");
        assert_eq!(differences(TWO, &output, &["call", ""]), [wanted]);
    }
}
