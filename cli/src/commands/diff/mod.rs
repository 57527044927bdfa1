//! `perfcore diff`.

mod change;
mod comparison;
mod json;
mod matching;
mod picture;
mod settings;
mod text;

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perfcore_core::bytes::file_name;
use perfcore_core::escape::Text;
use perfcore_core::export::{NameTree, Unit, flamegraph};
use perfcore_linux::file::shown;
use perfcore_linux::output::Replace;

use super::export::events::{base_name, listed};
use crate::failure::{Failure, Result};
use crate::options::{Arguments, Command};
use crate::output;
use crate::output::export_file::ExportFile;
use crate::recording;
use change::Pair;
use comparison::{Comparison, Sampled};
use perfcore::{Export, Format, Input, Query};
use settings::{Compute, Settings};

pub static COMMAND: Command = Command {
    name: "diff",
    summary: "Compare two recordings by the names of their functions",
    operands: "[BASELINE [OTHER]]",
    runs_program: false,
    flags: &[settings::FLAGS, recording::SYMBOL_FLAGS],
    perf_only: "-D/--dump-raw-trace -F/--formula -o/--order -v/--verbose --cycles-hist --stream",
    run,
};

fn run(arguments: &Arguments) -> Result<u8> {
    let settings = Settings::parse(arguments)?;
    let paths = match &arguments.operands[..] {
        [] => ["perf.data.old", "perf.data"].map(Path::new),
        [other] => [Path::new("perf.data.old"), Path::new(other)],
        [baseline, other] => [baseline, other].map(Path::new),
        _ => return Err(arguments.wrong_call("diff compares two recordings, and no more")),
    };
    let picture_path = arguments.path("flamegraph");
    if picture_path.as_deref() == Some(Path::new("-")) {
        return Err(
            arguments.wrong_call("--flamegraph needs a file, since the table is the output")
        );
    }
    let inputs = [Input::open(paths[0])?, Input::open(paths[1])?];
    let file = picture_path.map(|path| ExportFile::create(&path, Replace::Outputs)).transpose()?;
    let mut warnings = Vec::new();
    let [before, after] = inputs.map(|input| read(input, arguments, &settings, &mut warnings));
    let events = [before?, after?];
    let has_rows = |sampled: &Sampled| {
        sampled.tree.totals().is_ok_and(|totals| totals[NameTree::ROOT].samples != 0)
    };
    if settings.limit.is_some() && !events.iter().flatten().any(has_rows) {
        let problem =
            "no sample passes the filters, so --fail-above has nothing to test; check them";
        return Err(Failure::NoResult(problem.into()));
    }
    let pairs = pair_events(&events, paths, &mut warnings)?;
    let comparisons: Vec<_> =
        pairs.into_iter().map(|pair| Comparison::new(pair, &settings)).collect();

    if let Some(mut file) = file {
        let [before, after] = paths.map(|path| file_name(path.as_os_str().as_bytes()));
        let title = [after, b" compared with ", before].concat();
        let drawn = picture::write(&comparisons[0], &title, &mut file);
        file.finish(drawn.map_err(Failure::from))?;
    }
    let failures: Vec<_> =
        comparisons.iter().flat_map(|found| failures(found, &settings)).collect();
    let mut out = output::stdout();
    let written = match arguments.has("json") {
        true => json::write(&mut out, &comparisons, &settings, !failures.is_empty(), &warnings),
        false => comparisons.iter().try_for_each(|found| text::write(&mut out, found, &settings)),
    };
    written.and_then(|()| out.flush())?;
    warnings.iter().for_each(output::warn);
    failures.iter().for_each(output::say);
    Ok((!failures.is_empty()).into())
}

/// The events that have samples. The recording is dropped, so only one is in memory at a time.
fn read(
    input: Input,
    arguments: &Arguments,
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> Result<Vec<Sampled>> {
    let mut recording = recording::with_input(input, arguments)?;
    let mut query = recording::narrow(arguments, &mut recording, Query::default())?;
    if !arguments.has("flamegraph") {
        query = query.max_stack(0);
    }
    query = arguments.switch("inline").into_iter().fold(query, Query::inlines);
    let export = Export::new(Format::FlameGraph, query);
    let query = export.query();
    recording.read(query)?;
    let wanted = arguments.value("event").map(OsStrExt::as_bytes);
    let is_gate = settings.limit.is_some();
    let damage = recording.session.faults().find(|fault| fault.kind.is_damage());
    if let Some(fault) = damage.filter(|_| is_gate) {
        let file = recording.input.name_of(fault.file);
        let problem = format!("{file}: --fail-above needs a whole recording, but: {fault}");
        return Err(Failure::NoResult(problem));
    }
    let mut events = Vec::new();
    let totals = recording.session.totals()?;
    recording.session.prepare(query, &mut |_| Ok(()))?;
    let view = &mut recording.session.view(query)?;
    for (index, all) in totals.into_iter().enumerate() {
        let Unit { name, is_time } = Unit::from(&view.metadata.events()[index]);
        if all.samples != 0 && wanted.is_none_or(|wanted| [name, base_name(name)].contains(&wanted))
        {
            let tree = NameTree::of(view, index, flamegraph::SHAPE)?;
            let whole = if settings.is_relative { tree.totals()?[NameTree::ROOT] } else { all };
            events.push(Sampled { name: name.to_vec(), is_time, tree, whole });
        }
    }
    if events.is_empty() {
        recording.warnings().for_each(output::warn);
        let of = wanted.map(|name| format!(" of '{}'", Text(name))).unwrap_or_default();
        let problem = format!("it has no samples{of} to compare; see `perfcore report --stats`");
        return Err(Failure::about(recording.input.path(), problem));
    }
    recording.session.find_gaps_or_none_kept(query)?;
    for warning in recording.warnings() {
        match warning.is_about_names() {
            false => warnings.push(warning.to_string()),
            true if settings.is_quiet => {}
            // Advice about names does not say which recording it is for.
            true => warnings.push(format!("{}: {warning}", recording.input.name())),
        }
    }
    Ok(events)
}

/// Pairs events by name, and those that are left by their names without modifiers.
fn pair_events<'a>(
    events: &'a Pair<Vec<Sampled>>,
    paths: Pair<&Path>,
    warnings: &mut Vec<String>,
) -> Result<Vec<Pair<&'a Sampled>>> {
    let [mut before, mut after] = events.each_ref().map(|events| events.iter().collect::<Vec<_>>());
    let mut pairs = Vec::new();
    for is_exact in [true, false] {
        let key = |event: &'a Sampled| if is_exact { &event.name } else { base_name(&event.name) };
        before.retain(|&event| {
            let at = after.iter().position(|other| key(other) == key(event));
            pairs.extend(at.map(|at| [event, after.remove(at)]));
            at.is_none()
        });
    }
    let lone = [before, after].map(|events| listed(events.iter().map(|event| &event.name[..])));
    let paths = paths.map(|path| shown(path));
    if pairs.is_empty() {
        return Err(Failure::NoResult(format!(
            "{} has {}, but {} has {}; record both with the same -e",
            paths[0], lone[0], paths[1], lone[1]
        )));
    }
    for (path, names) in paths.iter().zip(lone).filter(|(_, names)| !names.is_empty()) {
        warnings.push(format!("{path}: left out, since the other recording lacks it: {names}"));
    }
    for [before, after] in pairs.iter().filter(|pair| pair[0].name != pair[1].name) {
        warnings.push(format!("{} is compared with {}", Text(&after.name), Text(&before.name)));
    }
    Ok(pairs)
}

/// One line for each change that fails the gate.
fn failures(comparison: &Comparison<'_>, settings: &Settings) -> Vec<String> {
    let mut failed: Vec<_> = (comparison.rows.iter().filter(|(_, change)| settings.fails(change)))
        .map(|(names, change)| (listed(settings.keys.iter().map(|&key| names.get(key))), change))
        .collect();
    if settings.compute == Compute::Growth && settings.fails(&comparison.total) {
        failed.push(("the total".to_owned(), &comparison.total));
    }
    let (event, limit) = (Text(&comparison.sides[0].name), settings.limit.unwrap_or_default());
    let line = |(name, change)| {
        format!(
            "{event}: {name}: {:+.2}% is above the limit of {limit}%",
            settings.compute.figure(change)
        )
    };
    failed.into_iter().map(line).collect()
}
