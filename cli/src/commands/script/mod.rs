//! `perfcore script`.

mod counts;
mod fields;
mod frames;
mod sample;

use perfcore_core::format::{Lost, Metadata, RecordKind, SampleId};
use perfcore_core::machine::ThreadId;
use perfcore_core::profile::Filter;
use perfcore_core::read::{Entry, Reader, Sink};
use perfcore_core::resolve::{Namer, Observer, ResolvedSample};
use perfcore_core::tracepoint::Printer;

use crate::describe::{dump, header, record};
use crate::failure::{Failure, Result, unless_closed};
use crate::options::{Arguments, Command, Flag};
use crate::output::{self, Lines};
use crate::recording;
use fields::{Choice, Fields, MissingField};
use frames::Frames;
use perfcore::stat::StatRecording;
use perfcore::{Query, is_named};

pub static COMMAND: Command = Command {
    name: "script",
    summary: "Show each sample of a recording",
    operands: recording::OPERANDS,
    runs_program: false,
    flags: &[
        recording::INPUT_FLAGS,
        &[
            Flag::new("fields", fields::HELP).short('F').value("LIST"),
            Flag::new(
                "event",
                "Only this event, which may be a derived one such as wall-time; may be repeated",
            )
            .short('e')
            .value("NAME"),
            Flag::new("hide-call-graph", "Show only the sampled address of each stack").short('G'),
            Flag::new("ns", "Show times in nanoseconds"),
            Flag::new("reltime", "Count times from the first sample"),
            Flag::new("deltatime", "Count each time from the sample before"),
            Flag::new("show-task-events", "Also show forks, exits and renames"),
            Flag::new("show-mmap-events", "Also show mappings"),
            Flag::new("show-switch-events", "Also show context switches"),
            Flag::new("show-lost-events", "Also show where records were lost"),
            Flag::ignored("verbose").short('v'),
            Flag::ignored("merge-callchains"),
        ],
        recording::FILTER_FLAGS,
        recording::SELECTION_FLAGS,
        recording::SYMBOL_FLAGS,
        recording::INLINE_FLAGS,
        header::FLAGS,
        dump::FLAGS,
    ],
    run,
};

const SHOWN_RECORDS: [(&str, &[RecordKind]); 4] = [
    ("show-task-events", &[RecordKind::COMM, RecordKind::FORK, RecordKind::EXIT]),
    ("show-mmap-events", &[RecordKind::MMAP, RecordKind::MMAP2]),
    ("show-switch-events", &[RecordKind::SWITCH, RecordKind::SWITCH_CPU_WIDE]),
    ("show-lost-events", &[RecordKind::LOST, RecordKind::LOST_SAMPLES]),
];

/// What a time is counted from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Epoch {
    Boot,
    FirstSample,
    LastSample,
}

struct Script<'a> {
    out: Lines,
    choice: Choice,
    /// The names that `--event` gave.
    wanted: Vec<&'a [u8]>,
    /// For each event seen so far, its fields and whether its samples are shown.
    fields: Vec<(Fields, bool)>,
    name_width: usize,
    filter: &'a Filter,
    frames: Frames,
    tracepoints: Printer,
    /// Which of several files those fields and formats are for.
    file: Option<u16>,
    shown_records: Vec<RecordKind>,
    shows_nanoseconds: bool,
    epoch: Epoch,
    epoch_time: Option<u64>,
    /// A chosen field that no event has, which ends the command.
    missing_field: Option<MissingField>,
    /// What a file of `stat record` holds in place of samples.
    counts: StatRecording,
}

fn run(arguments: &Arguments) -> Result<u8> {
    let choice = Choice::parse(arguments)?;
    let mut recording = recording::open(arguments)?;
    if arguments.has("dump-raw-trace") {
        return dump::run(recording);
    }
    let mut out = Lines::default();
    let query = Query::default().call_graphs(!arguments.has("hide-call-graph"));
    let query = &recording::narrow(arguments, &mut recording, query)?;
    if arguments.has("header-only") || arguments.has("header") {
        if !arguments.has("header-only") && !recording.input.is_seekable() {
            return Err(arguments.wrong_call("--header needs a file; use --header-only on a pipe"));
        }
        let mut reader = Reader::new(recording.session.heap());
        recording.input.read_metadata(&mut reader)?;
        header::write(&mut out.buffer, &reader, arguments.has("show-info"))?;
        if arguments.has("header-only") {
            out.finish()?;
            recording.session.reader = reader;
            recording.warnings().for_each(output::warn);
            return Ok(0);
        }
    }
    let shown_records = SHOWN_RECORDS.iter().filter(|(flag, _)| arguments.has(flag));
    let mut script = Script {
        out,
        choice,
        wanted: arguments.values("event").map(|name| name.as_encoded_bytes()).collect(),
        fields: Vec::new(),
        name_width: 0,
        filter: &query.filter,
        frames: Frames::new(recording.session.heap(), arguments),
        tracepoints: Printer::new(recording.session.heap()),
        file: None,
        shown_records: shown_records.flat_map(|(_, kinds)| kinds.iter().copied()).collect(),
        shows_nanoseconds: arguments.has("ns"),
        epoch: match (arguments.has("reltime"), arguments.has("deltatime")) {
            (true, true) => return Err(arguments.wrong_call("choose --reltime or --deltatime")),
            (true, false) => Epoch::FirstSample,
            (false, true) => Epoch::LastSample,
            (false, false) => Epoch::Boot,
        },
        epoch_time: None,
        missing_field: None,
        counts: StatRecording::default(),
    };
    recording::stream(&mut recording);
    let read = recording.observe(query, &mut script);
    if let Some(missing) = script.missing_field {
        return Err(recording.error(missing).into());
    }
    let read = read.map_err(Failure::from).and_then(|()| match cfg!(feature = "drop-in") {
        true => {
            counts::write(&mut script.out, &mut script.counts, &recording, query, &script.wanted)
        }
        false => Ok(()),
    });
    script.out.finish().and(unless_closed(read))?;
    script.wanted.iter().try_for_each(|name| recording.event_named(name).map(drop))?;
    recording.session.find_gaps(query)?;
    recording.warnings().for_each(output::warn);
    Ok(0)
}

impl Script<'_> {
    /// A pipe announces its events among its records.
    #[inline]
    fn fields_of(&mut self, metadata: &Metadata, event: usize) -> perfcore_core::Result<Fields> {
        if std::mem::replace(&mut self.file, metadata.file()) != metadata.file() {
            self.fields.clear();
            self.tracepoints = Printer::new(metadata.heap());
        }
        if self.fields.len() < metadata.events().len() {
            if self.fields.is_empty() {
                self.missing_field = self.choice.missing_field(metadata);
            }
            for event in &metadata.events()[self.fields.len()..] {
                // Programs that read perf's output expect each record once.
                let is_shown = match self.wanted.is_empty() {
                    true => !event.is_derived(),
                    false => self.wanted.iter().any(|name| is_named(event.name(), name)),
                };
                self.fields.push((self.choice.fields_of(event), is_shown));
                self.name_width =
                    self.name_width.max(if is_shown { event.name().len() } else { 0 });
            }
        }
        self.missing_field
            .as_ref()
            .map_or(Ok(self.fields[event].0), |_| Err(perfcore_core::Error::Stopped))
    }
}

impl Observer for Script<'_> {
    fn sample(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
    ) -> perfcore_core::Result<()> {
        let fields = self.fields_of(metadata, resolved.event)?;
        let is_hidden = fields.is_empty() || !self.fields[resolved.event].1;
        if is_hidden || self.out.is_unread || !self.filter.keeps_sample(namer, resolved)? {
            return Ok(());
        }
        self.write_sample(metadata, namer, resolved, fields)?;
        self.out.end_record()
    }

    fn other(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        entry: &Entry<'_>,
        origin: Option<(SampleId, ThreadId)>,
    ) -> perfcore_core::Result<()> {
        if cfg!(feature = "drop-in") && !entry.record.kind.is_kernel() {
            self.counts.record(metadata, entry)?;
        }
        if let (Some((origin, thread)), Some(event)) = (origin, entry.event)
            && self.shown_records.contains(&entry.record.kind)
            && Lost::parse(&entry.record).is_none_or(|lost| lost.filtered == 0)
            && self.filter.keeps_thread(namer.machine, thread)
        {
            let fields = self.fields_of(metadata, event)?;
            self.write_origin(&namer.machine.thread_label(thread), &origin, &entry.record, fields);
            record::write(&mut self.out, &entry.record);
        }
        self.out.end_record()
    }
}
