//! `perfcore report`.

#[cfg(feature = "tui")]
mod browsing;
mod columns;
mod graph;
mod graph_options;
mod json;
mod settings;
mod text;

use std::io::Write;

use perfcore_core::format::{Metadata, SampleType};
use perfcore_core::profile::{Detail, Filter, FunctionsOnly, Profile, Sites};
use perfcore_core::read::{Entry, Reader};
use perfcore_core::report::{Layout, Report, SortKey};

use crate::describe::stats::{self, SampleCounts};
use crate::describe::{dump, header};
use crate::failure::{Failure, Result, unless_closed};
use crate::options::{Arguments, Command, Flag};
use crate::output;
use crate::recording::{self, Grain, Recording};
use crate::viewers::{self, Viewer};
use settings::Settings;

pub static COMMAND: Command = Command {
    name: "report",
    summary: "Show where a recording's time went",
    operands: "",
    runs_program: false,
    flags: &[
        recording::INPUT_FLAGS,
        settings::FLAGS,
        recording::FILTER_FLAGS,
        recording::SELECTION_FLAGS,
        recording::SYMBOL_FLAGS,
        recording::INLINE_FLAGS,
        header::FLAGS,
        dump::FLAGS,
        viewers::FLAGS,
        #[cfg(any(feature = "tui", feature = "html"))]
        crate::commands::annotate::annotator::FLAGS,
        &[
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
        --stdio-color --stitch-lbr --switch-off --switch-on --symbol-filter --tasks --time-quantum \
        --total-cycles",
    run,
};

const STACK_FIELDS: SampleType = SampleType(SampleType::CALLCHAIN.0 | SampleType::STACK_USER.0);

/// A recording, summed up as the flags ask.
struct Summary {
    recording: Recording,
    profile: Profile,
    sites: Sites,
    filter: Filter,
    report: Report,
    has_stacks: bool,
    warnings: Vec<String>,
}

fn run(arguments: &Arguments) -> Result<u8> {
    if arguments.switch("no-branch-stack") == Some(false) {
        return Err(arguments.wrong_call("perfcore lacks Linux perf's option -b/--branch-stack"));
    }
    let settings = Settings::parse(arguments)?;
    let viewer = viewers::choose(arguments, &["field-separator", "header", "unwind-stats"])?;
    let mut recording = Recording::open(arguments)?;
    if arguments.has("dump-raw-trace") {
        return dump::run(recording);
    }
    let mut out = output::stdout();
    let warnings = if arguments.has("header-only") {
        recording.input.read_metadata(&mut recording.reader)?;
        header::write(&mut out, &recording.reader)?;
        recording.warnings()
    } else if arguments.has("stats") && !settings.is_json {
        write_stats(&mut out, &mut recording)?;
        recording.warnings()
    } else {
        let mut summary = summarize(recording, arguments, &settings, viewer)?;
        let is_empty = summary.profile.buckets().len() == 0;
        if is_empty && viewers::wants_page(arguments) {
            summary.warnings.iter().for_each(output::warn);
            return Err(Failure::NoResult("there is nothing to put on a page".into()));
        } else if let Some(viewer) = viewer.filter(|_| !is_empty) {
            return show(viewer, summary, arguments).map(|()| 0);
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

#[cfg_attr(not(any(feature = "tui", feature = "html")), allow(unused))]
fn show(viewer: Viewer, summary: Summary, arguments: &Arguments) -> Result<()> {
    let Summary { mut recording, profile, sites, report, warnings, .. } = summary;
    let (recording, profile) = (&mut recording, &profile);
    drop((sites, report));
    match viewer {
        #[cfg(feature = "tui")]
        Viewer::Terminal => {
            use crate::ui::{Options, Recorded, browse};
            let (heap, metadata) = (&recording.heap, recording.metadata());
            let options = Options::of_report(arguments, heap, metadata, summary.has_stacks)?;
            browse(&mut Recorded { recording, profile, warnings }, arguments, options, None)
        }
        #[cfg(feature = "html")]
        Viewer::Page => crate::html::write(recording, profile, arguments, warnings, None),
    }
}

fn write_stats(out: &mut dyn Write, recording: &mut Recording) -> Result<()> {
    let mut samples = SampleCounts::default();
    recording.reader = Reader::new(&recording.heap).in_file_order();
    recording.input.read(&mut recording.reader, &mut |_: &Metadata, entry: &Entry<'_>| {
        samples.add(entry);
        Ok(())
    })?;
    Ok(stats::write(out, &recording.reader, &samples)?)
}

fn grain(
    settings: &Settings,
    detail: Detail,
    filter: &Filter,
    viewer: Option<Viewer>,
) -> Grain<'static> {
    let sorts_by = |key| settings.keys.contains(&key);
    let filters_ids = !filter.pids.is_empty() || !filter.tids.is_empty();
    let keeps_threads =
        viewer.is_some() || filters_ids || sorts_by(SortKey::Pid) || sorts_by(SortKey::Tid);
    // Rounding reads the symbols of every sampled module, which not every report needs.
    let names_all = sorts_by(SortKey::Symbol) && !filters_ids && filter.comms.is_empty();
    let rounds = names_all && viewer.is_none() && !detail.lines && !detail.inlines;
    Grain {
        keeps_cpus: sorts_by(SortKey::Cpu),
        keeps_threads,
        needs: if rounds { Some(&FunctionsOnly) } else { None },
    }
}

fn summarize(
    mut recording: Recording,
    arguments: &Arguments,
    settings: &Settings,
    viewer: Option<Viewer>,
) -> Result<Summary> {
    let heap = recording.heap.clone();
    let filter = recording::filter(arguments, &heap)?;
    if !settings.needs_stacks() {
        recording.resolver.selection.max_frames = 0;
    }
    // A pipe tells its events only as it is read.
    let is_known = recording.input.read_file_metadata(&mut recording.reader)?;
    let may_have_stacks = !is_known || recording.metadata().has_sample_field(STACK_FIELDS);
    let detail = settings.detail(may_have_stacks);
    let profile = recording.coarse_profile(grain(settings, detail, &filter, viewer))?;

    let metadata = recording.metadata();
    let has_stacks = metadata.has_sample_field(STACK_FIELDS);
    let mut warnings = recording.warnings();
    if profile.buckets().len() == 0 {
        warnings.push(recording.no_samples_warning(arguments));
    }
    if metadata.has_sample_field(SampleType::BRANCH_STACK) && !arguments.has("no-branch-stack") {
        warnings.push(recording.about("its branch stacks are ignored, as with --no-branch-stack"));
    }

    let tables = settings.tables(metadata);
    // A viewer sums the profile up by itself, and needs this only for the warnings.
    let children = settings.children && has_stacks && viewer.is_none();
    let layout = Layout { keys: &settings.keys, children, tables: &tables, filter: &filter };
    // Frames may have been rounded, so an event that damage added later gets no inlined functions.
    let mut sites = Sites::new(&heap, settings.detail(has_stacks && may_have_stacks));
    let report = Report::new(&heap, &profile, &mut sites, &mut recording.namer(), layout)?;
    if !settings.is_quiet {
        warnings.extend(recording.unnamed_warnings(&profile, &sites)?);
    }
    Ok(Summary { recording, profile, sites, filter, report, has_stacks, warnings })
}
