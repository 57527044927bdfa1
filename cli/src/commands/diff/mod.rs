//! `perfcore diff`.

mod flags;
mod json;
mod text;

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perfcore::diff::{Comparison, Compute, EventSums};
use perfcore::{Diff, DiffRow, Input, Query};
use perfcore_core::bytes::file_name;
use perfcore_linux::output::Replace;

use crate::failure::{Failure, Result};
use crate::options::{Arguments, Command};
use crate::output::export_file::ExportFile;
use crate::{output, recording};
use flags::DiffFlags;

pub static COMMAND: Command = Command {
    name: "diff",
    summary: "Compare two recordings by the names of their functions",
    operands: "[BASELINE [OTHER] | BASELINE... vs OTHER...]",
    runs_program: false,
    flags: &[flags::FLAGS, recording::SYMBOL_FLAGS],
    run,
};

fn run(arguments: &Arguments) -> Result<u8> {
    let flags = DiffFlags::parse(arguments)?;
    let [old, new] = ["perf.data.old", "perf.data"].map(|name| [Path::new(name)]);
    let paths = recording::paths(arguments);
    let sides = match (paths.len(), paths.iter().position(|&word| word == Path::new("vs"))) {
        (0, _) => [&old[..], &new],
        (1, _) => [&old[..], &paths],
        (2, _) => [&paths[..1], &paths[1..]],
        (count, Some(at @ 1..)) if at + 1 < count => [&paths[..at], &paths[at + 1..]],
        _ => {
            let problem =
                "diff compares two recordings; for several files, put `vs` between the sides";
            return Err(arguments.wrong_call(problem));
        }
    };
    let picture_path = arguments.path("flamegraph");
    if picture_path.as_deref() == Some(Path::new("-")) {
        return Err(
            arguments.wrong_call("--flamegraph needs a file, since the table is the output")
        );
    }
    let inputs = [recording::joined(arguments, sides[0])?, recording::joined(arguments, sides[1])?];
    let paths = [0, 1].map(|side| match sides[side] {
        [path] => path.as_os_str().as_bytes().to_vec(),
        _ => inputs[side].name().0.to_vec(),
    });
    let file = picture_path.map(|path| ExportFile::create(&path, Replace::Outputs)).transpose()?;
    let mut warnings = Vec::new();
    let [before, after] = inputs.map(|input| read(input, arguments, &flags, &mut warnings));
    let events = [before?, after?];
    if events.iter().flatten().all(EventSums::is_empty) {
        let problem = "no sample of either recording passes the filters; \
            `perfcore report --no-children --sort tid,dso,sym` lists what one has";
        return Err(Failure::NoResult(problem.into()));
    }
    let diff = Diff::new(events, paths.clone(), &flags.options)?;
    warnings.extend(diff.warnings().map(|warning| warning.to_string()));
    let comparisons = &diff.comparisons;
    if let Some(mut file) = file {
        let title = [file_name(&paths[1]), b" compared with ", file_name(&paths[0])].concat();
        // A filter may leave nothing of the first event.
        let shown = comparisons.iter().find(|it| !it.rows.is_empty()).unwrap_or(&comparisons[0]);
        let drawn = shown.flame_graph(&title).and_then(|svg| file.put(svg.as_bytes()));
        file.finish(drawn)?;
    }
    let failures: Vec<_> = comparisons.iter().flat_map(|found| failures(found, &flags)).collect();
    let mut out = output::stdout();
    let written = match arguments.has("json") {
        true => json::write(&mut out, comparisons, &flags, !failures.is_empty(), &warnings),
        false => comparisons.iter().try_for_each(|found| text::write(&mut out, found, &flags)),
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
    flags: &DiffFlags,
    warnings: &mut Vec<String>,
) -> Result<Vec<EventSums>> {
    let mut recording = recording::with_input(input, arguments)?;
    let query = recording::narrow(arguments, &mut recording, Query::default())?;
    let query = arguments.switch("inline").into_iter().fold(query, Query::inlines);
    let query = &EventSums::query(query, arguments.has("flamegraph"));
    recording.read(query)?;
    let damage = recording.session.faults().find(|fault| fault.kind.is_damage());
    if let Some(fault) = damage.filter(|_| flags.limit.is_some()) {
        let file = recording.input.name_of(fault.file);
        let problem = format!("{file}: --fail-above needs a whole recording, but: {fault}");
        return Err(Failure::NoResult(problem));
    }
    let events = (recording.event_sums(query, &flags.options))
        .inspect_err(|_| recording.warnings().for_each(output::warn))?;
    for warning in recording.warnings() {
        match warning.is_about_names() {
            false => warnings.push(warning.to_string()),
            true if flags.is_quiet => {}
            // Advice about names does not say which recording it is for.
            true => warnings.push(format!("{}: {warning}", recording.input.name())),
        }
    }
    Ok(events)
}

/// One line for each change that fails the gate.
fn failures(comparison: &Comparison, flags: &DiffFlags) -> Vec<String> {
    let (event, compute) = (comparison.event(), flags.options.compute);
    let names = |row: &DiffRow| {
        Vec::from_iter(flags.options.keys.iter().map(|&key| row.name(key).to_string())).join(", ")
    };
    let rows = comparison.rows.iter().map(|row| (names(row), row.change));
    let total = (compute == Compute::Growth).then(|| ("the total".to_owned(), comparison.total));
    let line = |(name, change)| {
        let (figure, limit) = (compute.figure(&change), flags.limit.unwrap_or_default());
        format!("{event}: {name}: {figure:+.2}% is above the limit of {limit}%")
    };
    rows.chain(total).filter(|(_, change)| flags.fails(change)).map(line).collect()
}
