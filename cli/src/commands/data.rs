//! `perfcore data convert`: each sample as JSON, in the form that Linux perf gives it.

use std::io::{self, BufWriter, Write};

use perfcore::Query;
use perfcore::clock::{ReferenceTime, Zone, date_and_time};
use perfcore_core::format::{Feature, Metadata};
use perfcore_core::read::Reader;
use perfcore_core::resolve::{Namer, Observer, ResolvedSample};
use perfcore_core::tracepoint::{FieldKind, FieldReader, FieldValue};
use perfcore_linux::output::Replace;

use crate::failure::{Failure, Result};
use crate::options::{Arguments, Command, Flag};
use crate::output::file::{unwritable, write_whole};
use crate::output::json::Json;
use crate::{output, recording};

pub const COMMAND: Command = Command {
    name: "data",
    summary: "Convert a recording to Linux perf's JSON",
    operands: "convert",
    runs_program: true,
    flags: &[],
    run: |arguments| Err(arguments.wrong_call("say convert")),
};

pub const CONVERT: Command = Command {
    name: "data convert",
    summary: "Write the header and each sample of a recording as JSON",
    operands: "",
    runs_program: false,
    flags: &[
        &[
            Flag::new("to-json", "The file to write, or - for standard output").value("FILE"),
            Flag::new("force", "Replace that file if it is there").short('f'),
            Flag::ignored("verbose").short('v'),
        ],
        recording::INPUT_FLAGS,
        recording::SELECTION_FLAGS,
        recording::SYMBOL_FLAGS,
    ],
    run,
};

fn run(arguments: &Arguments) -> Result<u8> {
    let path =
        arguments.path("to-json").ok_or_else(|| arguments.wrong_call("give --to-json FILE"))?;
    let mut recording = recording::open(arguments)?;
    let query = &recording::narrow(arguments, &mut recording, Query::default().call_graphs(true))?;
    let replace = if arguments.has("force") { Replace::Outputs } else { Replace::Nothing };
    if !arguments.has("force")
        && path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0)
    {
        return Err(Failure::about(&path, "it exists; give --force to replace it"));
    }
    let mut count = 0;
    write_whole(&path, replace, &mut |file| {
        let fields = FieldReader::new(recording.session.heap());
        let mut samples =
            SampleWriter { out: BufWriter::new(file), fields, count: 0, failure: None };
        let failed = unwritable(&path);
        write!(samples.out, "{{\"linux-perf-json-version\": 1, \"samples\": [").map_err(failed)?;
        let read = recording.observe(query, &mut samples);
        samples.failure.take().map_or(read.map_err(Failure::from), |error| Err(failed(error)))?;
        count = samples.count;
        // A pipe's header is known only at its end.
        write_headers(&mut samples.out, &recording.session.reader).map_err(failed)
    })?;
    recording.session.find_gaps(query)?;
    recording.warnings().for_each(output::warn);
    output::say(format_args!("converted {count} samples"));
    Ok(0)
}

struct SampleWriter<W> {
    out: W,
    fields: FieldReader,
    count: u64,
    failure: Option<io::Error>,
}

impl<W: Write> Observer for SampleWriter<W> {
    fn sample(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        sample: &ResolvedSample<'_>,
    ) -> perfcore_core::Result<()> {
        if metadata.events()[sample.event].is_derived() {
            return Ok(());
        }
        let mut frames = Vec::new();
        for entry in sample.entries() {
            let frame = namer.frame(sample.thread, entry);
            let symbol = namer.lookup(frame)?.symbol.filter(|&id| !namer.symbolizer.is_range(id));
            let name =
                symbol.map(|id| namer.symbolizer.name(id).map(<[u8]>::to_vec)).transpose()?;
            frames.push((entry.address.0, name, namer.machine.modules().name(frame.module)));
        }
        let (origin, comm) = (sample.fields.origin, namer.machine.thread_label(sample.thread));
        let mut fields = self.fields.read(metadata, sample.event, sample.fields.raw)?;
        let separated = self.out.write_all(if self.count == 0 { b"\n" } else { b"," });
        let written = Json::document(&mut self.out, &mut |json| {
            json.key("timestamp")?.literal(origin.time.unwrap_or(0))?;
            json.key("pid")?.literal(origin.pid.cast_signed())?;
            json.key("tid")?.literal(origin.tid.cast_signed())?;
            origin.cpu.iter().try_for_each(|cpu| json.key("cpu")?.literal(cpu))?;
            json.key("comm")?.string(&*comm)?;
            json.key("callchain")?.array(&frames, |json, (address, name, module)| {
                json.object(&mut |json| {
                    json.key("ip")?.string(format!("{address:#x}"))?;
                    let Some(name) = name else { return Ok(()) };
                    json.key("symbol")?.string(name)?;
                    json.key("dso")?.string(module)
                })
            })?;
            fields.try_for_each(|field| write_field(json, &field))
        });
        self.count += 1;
        self.failure = separated.and(written).err();
        if self.failure.is_some() { Err(perfcore_core::Error::Stopped) } else { Ok(()) }
    }
}

/// A tracepoint's field, as text.
fn write_field(json: &mut Json<'_>, field: &FieldValue<'_>) -> io::Result<()> {
    let name = String::from_utf8_lossy(field.name);
    // perf writes such a key twice, and readers then lose the sample's own.
    let is_taken = ["timestamp", "pid", "tid", "cpu", "comm", "callchain"].contains(&&*name);
    json.key(&[if is_taken { "field." } else { "" }, &name].concat())?;
    let show = |number: u64| match field.is_signed() {
        true => number.cast_signed().to_string(),
        false => number.to_string(),
    };
    match field.kind() {
        FieldKind::Text => json.string(field.text()),
        FieldKind::Number => json.string(show(field.number())),
        _ => json
            .string(format!("ARRAY[{}]", field.numbers().map(show).collect::<Vec<_>>().join(", "))),
    }
}

fn write_headers(out: &mut dyn Write, reader: &Reader) -> io::Result<()> {
    const TEXTS: [(&str, Feature); 6] = [
        ("hostname", Feature::HOSTNAME),
        ("os-release", Feature::OSRELEASE),
        ("arch", Feature::ARCH),
        ("cpu-desc", Feature::CPUDESC),
        ("cpuid", Feature::CPUID),
        ("perf-version", Feature::VERSION),
    ];
    let metadata = reader.metadata();
    write!(out, "], \"headers\": ")?;
    Json::document(out, &mut |json| {
        json.key("header-version")?.literal(1)?;
        let begun = ReferenceTime::of(metadata).and_then(|it| date_and_time(it.wall, Zone::Utc));
        begun.iter().try_for_each(|[date, time]| {
            json.key("captured-on")?.string(format!("{date}T{time}Z"))
        })?;
        if let Some((offset, size)) = reader.data_section() {
            json.key("data-offset")?.literal(offset)?;
            json.key("data-size")?.literal(size)?;
            json.key("feat-offset")?.literal(offset.saturating_add(size))?;
        }
        for (key, feature) in TEXTS {
            json.key(key)?.string(metadata.text(feature).unwrap_or_default())?;
        }
        if let Some(ReferenceTime { clock_id, wall, clock }) = ReferenceTime::of(metadata) {
            json.key("clockid")?.literal(clock_id)?;
            json.key("clock-time")?.literal(clock)?;
            json.key("real-time")?.literal(wall)?;
        }
        let mut cpus = metadata.feature_bytes(Feature::NRCPUS);
        json.key("nrcpus-avail")?.literal(cpus.u32().unwrap_or(0))?;
        json.key("nrcpus-online")?.literal(cpus.u32().unwrap_or(0))?;
        json.key("cmdline")?.array(metadata.command_line(), Json::string)
    })?;
    writeln!(out, "}}")?;
    out.flush()
}
