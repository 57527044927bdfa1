//! `perfcore report`.

mod columns;
mod graph;
mod hierarchy;
mod json;
mod mode;
mod tasks;
mod text;

use std::io::Write;

use perfcore_core::format::{Metadata, SampleType};
use perfcore_core::profile::{Counted, Needs};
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
        mode::FLAGS,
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
            Flag::ignored("modules").short('m'),
            Flag::new(
                "skip-empty",
                "Leave out events and records that did not occur (default; or --no-skip-empty)",
            ),
            Flag::ignored("stdio-color").value("WHEN"),
        ],
    ],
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
    let is_plain = |when: &str| matches!(when, "never" | "auto").then_some(());
    arguments.converted("stdio-color", "never or auto, since only --tui has colours", is_plain)?;
    let mut settings = TableSettings::parse(arguments, Some("call-graph"))?;
    let mut viewer =
        viewers::choose(arguments, &["field-separator", "header", "unwind-stats", "event"])?;
    let mut recording = recording::open(arguments)?;
    let query = match cfg!(feature = "drop-in") {
        true => mode::query(arguments, &mut settings, &recording, &mut viewer)?,
        false => settings.query(arguments, table::USUAL_KEYS, None)?,
    };
    let has_own_keys = arguments.is_typed("sort")
        || ["fields", "parent", "exclude-other", "hierarchy"].iter().any(|it| arguments.has(it));
    let is_usual = query.counted() == Counted::Periods && !has_own_keys && !settings.is_json;
    let query = if is_usual { query.grouping_by_text() } else { query };
    let query = recording::narrow(arguments, &mut recording, query)?;
    if arguments.has("dump-raw-trace") {
        return dump::run(recording);
    }
    let mut out = output::stdout();
    let warnings = if arguments.has("header-only") {
        recording.input.read_metadata(&mut recording.session.reader)?;
        header::write(&mut out, &recording.session.reader, settings.shows_topology)?;
        recording::warnings(&recording, arguments)
    } else if cfg!(feature = "drop-in") && arguments.has("tasks") {
        if arguments.has("stats") {
            return Err(arguments.wrong_call("choose one of --tasks and --stats"));
        }
        tasks::write(&mut out, &mut recording)?;
        recording::warnings(&recording, arguments)
    } else if arguments.has("stats") && !settings.is_json {
        write_stats(&mut out, &mut recording, settings.shows_empty)?;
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

fn write_stats(out: &mut dyn Write, recording: &mut Recording, shows_empty: bool) -> Result<()> {
    let mut samples = SampleCounts::default();
    recording.session.reader = Reader::new(recording.session.heap()).in_file_order();
    recording.read_records(&mut |_: &Metadata, entry: &Entry<'_>| {
        samples.add(entry);
        Ok(())
    })?;
    Ok(stats::write(out, &recording.session.reader, &samples, shows_empty)?)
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
    table::check_fields(arguments, &query, recording.metadata(), true)?;
    mode::check(&recording, &query, settings)?;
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
    if cfg!(feature = "drop-in") {
        // A wait takes no CPU, so it has no latency of this kind.
        let has_waits = |event: usize| recording.metadata().events()[event].has_waits();
        report.tables.retain(|table| !settings.has_latency || !has_waits(table.events.start));
        if report.tables.is_empty() && arguments.has("event") {
            return Err(
                arguments.wrong_call("--latency is for time on the CPU; choose another event")
            );
        }
        let ranking = settings.ranking(&report);
        settings.listed.sort(&mut report, ranking);
    }
    let mut warnings = recording::warnings(&recording, arguments);
    if recording.metadata().has_sample_field(SampleType::BRANCH_STACK)
        && arguments.switch("branch-stack").is_none()
        && query.counted() == Counted::Periods
    {
        warnings.push(recording.warning(WarningKind::BranchesIgnored).to_string());
    }
    Ok(Summary { recording, query, report, warnings })
}
