//! `perfcore report`.

mod columns;
mod graph;
mod json;
mod text;

use std::io::Write;

use perfcore_core::format::{Metadata, SampleType};
use perfcore_core::profile::Needs;
use perfcore_core::read::{Entry, Reader};

use crate::describe::stats::{self, SampleCounts};
use crate::describe::{dump, header};
use crate::failure::{Failure, Result, unless_closed};
use crate::options::{Arguments, Command, Flag};
use crate::output;
use crate::recording;
use crate::table::{self, TableSettings};
use crate::viewers::{self, Viewer};
use perfcore::{Query, Recording, Report, WarningKind};

pub static COMMAND: Command = Command {
    name: "report",
    summary: "Show where a recording's time went",
    operands: recording::OPERANDS,
    runs_program: false,
    flags: &[
        recording::INPUT_FLAGS,
        table::FLAGS,
        recording::FILTER_FLAGS,
        recording::SELECTION_FLAGS,
        recording::SYMBOL_FLAGS,
        recording::INLINE_FLAGS,
        header::FLAGS,
        dump::FLAGS,
        viewers::FLAGS,
        #[cfg(any(feature = "tui", feature = "html"))]
        crate::listing::CODE_FLAGS,
        &[
            Flag::new(
                "event",
                "Only the table of this event, such as wall-time; a page opens at it",
            )
            .short('e')
            .value("NAME"),
            Flag::new("stats", "Only count the records of each type"),
            Flag::new("unwind-stats", "End with the share of unwound stacks that is whole"),
            #[cfg(feature = "tui")]
            Flag::new("asm-raw", "In the browser, show the bytes of each instruction"),
            Flag::ignored("no-branch-stack"),
            Flag::ignored("modules").short('m'),
            Flag::ignored("skip-empty"),
        ],
    ],
    perf_only: "-b/--branch-stack -F/--fields -I/--show-info -p/--parent \
        -T/--threads -v/--verbose -x/--exclude-other --branch-history --disable-order \
        --group-sort-idx --hierarchy --ignore-callees --ignore-vmlinux --itrace --mem-mode --mmaps \
        --ns --percent-type --pretty --raw-trace --samples \
        --show-cpu-utilization --show-on-off-events --show-ref-call-graph --socket-filter \
        --stdio-color --stitch-lbr --switch-off --switch-on --symbol-filter --tasks \
        --total-cycles",
    run,
};

/// A recording, summed up as the flags ask.
struct Summary {
    recording: Recording,
    query: Query,
    report: Report,
    warnings: Vec<String>,
}

fn run(arguments: &Arguments) -> Result<u8> {
    if arguments.switch("no-branch-stack") == Some(false) {
        return Err(arguments.wrong_call("perfcore lacks Linux perf's option -b/--branch-stack"));
    }
    let settings = TableSettings::parse(arguments, arguments.value("call-graph"))?;
    let mut query = settings.query(arguments, table::USUAL_KEYS)?;
    if !arguments.has("sort") && !settings.is_json {
        query = query.grouping_by_text();
    }
    let viewer =
        viewers::choose(arguments, &["field-separator", "header", "unwind-stats", "event"])?;
    let mut recording = recording::open(arguments)?;
    // A pipe tells its events only as it is read.
    if !recording.metadata().events().is_empty() {
        table::check_fields(arguments, &query, recording.metadata())?;
    }
    let query = recording::narrow(arguments, &mut recording, query)?;
    if arguments.has("dump-raw-trace") {
        return dump::run(recording);
    }
    let mut out = output::stdout();
    let warnings = if arguments.has("header-only") {
        recording.input.read_metadata(&mut recording.session.reader)?;
        header::write(&mut out, &recording.session.reader)?;
        recording::warnings(&recording, arguments)
    } else if arguments.has("stats") && !settings.is_json {
        write_stats(&mut out, &mut recording)?;
        recording::warnings(&recording, arguments)
    } else {
        let mut summary = summarize(recording, query, arguments, &settings, viewer)?;
        let is_empty = summary.recording.session.is_empty();
        if is_empty && viewers::wants_page(arguments) {
            summary.warnings.iter().for_each(output::warn);
            return Err(summary.recording.nothing_kept(&summary.query, None).into());
        }
        #[cfg(any(feature = "tui", feature = "html"))]
        if let Some(viewer) = viewer.filter(|_| !is_empty) {
            let Summary { recording, query, warnings, report } = summary;
            drop(report);
            let options = crate::listing::options(arguments)?;
            let annotator = perfcore::annotate::Annotator::new(&options, &recording.files);
            return viewer
                .show(arguments, (recording, query), warnings, annotator, None)
                .map(|()| 0);
        }
        // Call graphs can run to gigabytes.
        let mut out = output::stdout_until_closed();
        let written = match settings.is_json {
            true => json::write(&mut out, &summary, &settings).map_err(Failure::from),
            false => text::write(&mut out, &mut summary, &settings),
        };
        unless_closed(written.and_then(|()| Ok(out.flush()?)))?;
        summary.warnings
    };
    out.flush()?;
    warnings.iter().for_each(output::warn);
    Ok(0)
}

fn write_stats(out: &mut dyn Write, recording: &mut Recording) -> Result<()> {
    let mut samples = SampleCounts::default();
    recording.session.reader = Reader::new(recording.session.heap()).in_file_order();
    recording.read_records(&mut |_: &Metadata, entry: &Entry<'_>| {
        samples.add(entry);
        Ok(())
    })?;
    Ok(stats::write(out, &recording.session.reader, &samples)?)
}

fn summarize(
    mut recording: Recording,
    mut query: Query,
    arguments: &Arguments,
    settings: &TableSettings,
    viewer: Option<Viewer>,
) -> Result<Summary> {
    if let Some(viewer) = viewer {
        // A viewer sums the profile up by itself, and needs the report only for the warnings.
        let stacks = if query.depth() == 0 { Needs::NOTHING } else { Needs::STACKS };
        query = query.keeping(viewer.needs() | stacks).children(false);
    }
    recording.read(&query)?;
    table::check_fields(arguments, &query, recording.metadata())?;
    let mut report = recording.session.report_with(&query, &mut |view, report| {
        if viewer.is_some() || settings.is_json {
            return Ok(());
        }
        // With no output to fail, only memory can.
        text::write_tables(&mut std::io::sink(), view, report, settings, query.keys())
            .map_err(|_| perfcore_core::Error::OutOfMemory)
    })?;
    if let Some(name) = arguments.value("event") {
        let event = recording.event_named(name.as_encoded_bytes())?;
        report.tables.retain(|table| table.events.contains(&event));
    }
    let mut warnings = recording::warnings(&recording, arguments);
    if recording.metadata().has_sample_field(SampleType::BRANCH_STACK)
        && !arguments.has("no-branch-stack")
    {
        warnings.push(recording.warning(WarningKind::BranchesIgnored).to_string());
    }
    Ok(Summary { recording, query, report, warnings })
}
