//! Writes a recording that was read, for other viewers. Each writer returns its warnings.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use perfcore_core::bytes::file_name;
use perfcore_core::escape::Text;
use perfcore_core::export::firefox::{self, Timeline};
use perfcore_core::export::{Event, Measure, NameTree, Subject, flamegraph, folded, pprof};
use perfcore_core::format::{Feature, Metadata, SampleType};
use perfcore_core::profile::{Detail, Profile, Sites, Weight};

use crate::failure::{Failure, Result};
use crate::options::Arguments;
use crate::output::export_file::ExportFile;
use crate::recording::{self, Recording};

/// Draws the event of this name, or the first that has samples. Of `arguments` it heeds the
/// filters, `--inline`, `--weight`, `--title` and `--quiet`, if the command has them.
pub fn write_flamegraph(
    mut file: ExportFile,
    recording: &mut Recording,
    profile: &Profile,
    arguments: &Arguments,
    event: Option<&OsStr>,
) -> Result<Vec<String>> {
    let (index, others) = choose_event(recording, profile, event)?;
    let (title, measure) = (&title(recording, arguments), measure(arguments)?);
    let written = examine(recording, profile, arguments, false, &mut |subject, metadata| {
        let tree = NameTree::of(subject, index, flamegraph::SHAPE)?;
        let event = Event::from(&metadata.events()[index]);
        let options = flamegraph::Options { title, event, measure, changes: None };
        flamegraph::write(&tree, &options, &mut file)
    });
    Ok(others.into_iter().chain(file.finish(written)?).collect())
}

pub fn write_folded(
    mut file: ExportFile,
    recording: &mut Recording,
    profile: &Profile,
    arguments: &Arguments,
    event: Option<&OsStr>,
) -> Result<Vec<String>> {
    let ((index, others), measure) =
        (choose_event(recording, profile, event)?, measure(arguments)?);
    let written = examine(recording, profile, arguments, false, &mut |subject, _| {
        let tree = NameTree::of(subject, index, folded::SHAPE)?;
        folded::write(&tree, measure, &mut |line| file.put(line))
    });
    Ok(others.into_iter().chain(file.finish(written)?).collect())
}

pub fn write_firefox(
    mut file: ExportFile,
    recording: &mut Recording,
    Timeline { profile, mut moments }: Timeline,
    arguments: &Arguments,
    event: Option<&OsStr>,
) -> Result<Vec<String>> {
    let ((index, others), title) =
        (choose_event(recording, &profile, event)?, title(recording, arguments));
    let written = examine(recording, &profile, arguments, false, &mut |subject, _| {
        firefox::write(subject, &mut moments, index, &title, &mut file)
    });
    Ok(others.into_iter().chain(file.finish(written)?).collect())
}

pub fn write_pprof(
    mut file: ExportFile,
    recording: &mut Recording,
    profile: &Profile,
    arguments: &Arguments,
) -> Result<Vec<String>> {
    let written = examine(recording, profile, arguments, true, &mut |subject, metadata| {
        let events: Vec<_> = metadata.events().iter().map(Event::from).collect();
        let mut times = metadata.feature_bytes(Feature::SAMPLE_TIME);
        let duration = times.u64().zip(times.u64()).map_or(0, |(from, to)| to.saturating_sub(from));
        file.put(&pprof::gzipped(subject, pprof::Description { events: &events, duration })?)
    });
    file.finish(written)
}

/// Lets `work` look at the profile as the flags ask, and returns the warnings about it.
pub fn examine(
    recording: &mut Recording,
    profile: &Profile,
    arguments: &Arguments,
    lines: bool,
    work: &mut dyn FnMut(&mut Subject<'_>, &Metadata) -> perfcore_core::Result<()>,
) -> Result<Vec<String>> {
    let Recording { heap, reader, resolver, locator, .. } = recording;
    let (metadata, filter) = (reader.metadata(), &recording::filter(arguments, heap)?);
    let stack_fields = SampleType::CALLCHAIN | SampleType::STACK_USER;
    let has_stacks = resolver.selection.max_frames != 0 && metadata.has_sample_field(stack_fields);
    let inlines = arguments.switch("inline").unwrap_or(has_stacks || lines);
    let sites = &mut Sites::new(heap, Detail { inlines, lines, full_paths: true });
    let subject = &mut Subject { heap, profile, filter, sites, namer: resolver.namer(locator) };
    work(subject, metadata)?;
    let mut kept = profile.buckets().map(|(bucket, _)| subject.keeps(&bucket));
    let has_samples = kept.find(|is_kept| *is_kept != Ok(false)).transpose()?.is_some();
    warnings(recording, profile, sites, arguments, has_samples)
}

pub fn warnings(
    recording: &mut Recording,
    profile: &Profile,
    sites: &Sites,
    arguments: &Arguments,
    has_samples: bool,
) -> Result<Vec<String>> {
    let narrowing = ["comms", "pid", "tid", "dsos", "symbols", "hide-unresolved"];
    let emptiness = match narrowing.iter().any(|flag| arguments.has(flag)) {
        true => recording.about("no sample passes the filters"),
        false => recording.no_samples_warning(arguments),
    };
    match has_samples {
        false => Ok(vec![emptiness]),
        true if arguments.has("quiet") => Ok(Vec::new()),
        true => recording.unnamed_warnings(profile, sites),
    }
}

pub fn measure(arguments: &Arguments) -> Result<Measure> {
    let parse = |name: &str| match name {
        "period" => Some(Measure::Period),
        "samples" => Some(Measure::Samples),
        _ => None,
    };
    Ok(arguments.converted("weight", "period or samples", parse)?.unwrap_or_default())
}

fn title(recording: &Recording, arguments: &Arguments) -> Vec<u8> {
    let name = file_name(recording.input.path().as_os_str().as_bytes());
    arguments.value("title").map_or(name, OsStr::as_bytes).to_vec()
}

/// For each event, all its samples.
pub fn event_totals(metadata: &Metadata, profile: &Profile) -> Vec<Weight> {
    let mut totals = vec![Weight::default(); metadata.events().len()];
    profile.buckets().for_each(|(bucket, weight)| totals[bucket.event as usize] += weight);
    totals
}

/// An event's name without modifiers such as `:ppp`.
pub fn base_name(name: &[u8]) -> &[u8] {
    let is_modifier = |letter| b"ukhpPGHISDWe".contains(letter);
    match name.iter().rposition(|&byte| byte == b':') {
        Some(colon) if name[colon + 1..].iter().all(is_modifier) => &name[..colon],
        _ => name,
    }
}

pub fn listed<'a>(names: impl Iterator<Item = &'a [u8]>) -> String {
    names.map(|name| Text(name).to_string()).collect::<Vec<_>>().join(", ")
}

/// The index of an event, and a warning if others were passed over unasked.
fn choose_event(
    recording: &Recording,
    profile: &Profile,
    wanted: Option<&OsStr>,
) -> Result<(usize, Option<String>)> {
    let metadata = recording.metadata();
    let (totals, name) =
        (event_totals(metadata, profile), |at: usize| metadata.events()[at].name());
    let (sampled, idle): (Vec<_>, Vec<_>) =
        (0..totals.len()).partition(|&at| totals[at].samples != 0);
    let all = || sampled.iter().chain(&idle).copied();
    let failure = |problem: String| Failure::about(recording.input.path(), problem);
    let Some(wanted) = wanted.map(OsStr::as_bytes) else {
        let first = all().next().ok_or_else(|| failure("it has no events".to_owned()))?;
        let others = listed(sampled.iter().skip(1).map(|&at| name(at)));
        let shown = Text(name(first));
        let warning =
            recording.about(format_args!("only {shown} is shown; --event picks {others}"));
        return Ok((first, (sampled.len() > 1).then_some(warning)));
    };
    // Two events may have one name, and then only a number tells them apart.
    let number = std::str::from_utf8(wanted).ok().and_then(|text| text.parse::<usize>().ok());
    let found = (all().find(|&at| name(at) == wanted))
        .or_else(|| all().find(|&at| base_name(name(at)) == wanted || Some(at + 1) == number));
    let known = listed((0..totals.len()).map(name));
    let problem = format!("it has no event '{}'; choose from {known}", Text(wanted));
    Ok((found.ok_or_else(|| failure(problem))?, None))
}
