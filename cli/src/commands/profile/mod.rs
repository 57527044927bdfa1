//! `perfcore profile`: `record` and a short report, in one step.

mod screen;
mod wall;

use std::io::Write;
use std::path::Path;

use super::record::{SAMPLING_FLAGS, record_into};
use crate::failure::{Failure, Result};
use crate::measure::matching;
use crate::measure::workload::{RUN_FLAGS, TARGET_FLAGS, chosen_scope};
use crate::options::{Arguments, Command, Flag};
use crate::output;
#[cfg(feature = "export")]
use crate::output::export_file::ExportFile;
use crate::output::file::scratch_file;
use crate::recording::{self, SYMBOL_FLAGS};
use perfcore::{Input, Key, Query, Recording, Warning, WarningKind};
use perfcore_core::profile::Needs;

pub static COMMAND: Command = Command {
    name: "profile",
    summary: "Run a command, and show its hottest functions with their callers",
    operands: "[--] [COMMAND [ARGUMENTS]]",
    runs_program: true,
    flags: &[
        SAMPLING_FLAGS,
        TARGET_FLAGS,
        RUN_FLAGS,
        &[matching::NAME_FLAG, matching::USER_FLAG],
        SYMBOL_FLAGS,
        &[Flag::new("wall", "Show where each thread's time went, waiting as well as running")],
        #[cfg(feature = "export")]
        &[Flag::new("flamegraph", "Also draw a flame graph, as SVG").value("FILE")],
    ],
    run,
};

fn run(arguments: &Arguments) -> Result<u8> {
    if arguments.operands.is_empty()
        && chosen_scope(arguments)?.0.is_none()
        && !arguments.has("app")
    {
        return Err(arguments.wrong_call("name the command to profile, or give -p or -a"));
    }
    #[cfg(feature = "android")]
    if let Some(status) = super::record::delegate(arguments, &|| {
        use output::file::{create, unwritable};
        let replace = perfcore_linux::output::Replace::Outputs;
        arguments
            .path("flamegraph")
            .map(|it| create(&it, replace).map_err(unwritable(&it)))
            .transpose()
    })? {
        return Ok(status);
    }
    let file = scratch_file().map_err(|error| {
        let cause = output::cause(&error);
        Failure::NoResult(format!("no room for the samples: {cause}; run in a writable folder"))
    })?;
    // A path that cannot be written should fail before the command has run for minutes.
    #[cfg(feature = "export")]
    drop(flamegraph_file(arguments)?);
    let (recorded, status) = record_into(arguments, &file)?;
    let mut recording =
        recording::with_input(Input::from_file(file, Path::new("the recording"))?, arguments)?;
    let is_wall = arguments.has("wall");
    let hottest = Query::by([Key::Module, Key::Function]).children(true).inlines(false);
    // The flame graph has inlined functions.
    let query = if is_wall { perfcore::wall::query() } else { hottest }.keeping(Needs::ADDRESSES);
    #[cfg(feature = "export")]
    {
        recording.read(&query)?;
        if let Some(file) = flamegraph_file(arguments)?.filter(|_| !recording.session.is_empty()) {
            let mut export = perfcore::Export::new(perfcore::Format::FlameGraph, Query::default());
            if is_wall {
                export = export
                    .event(recording.event_named(perfcore_core::format::WALL_TIME.as_bytes())?);
            }
            super::export::write_profile(file, &mut recording, &export.title(b"the recording"))?;
        }
    }
    let mut out = output::stdout();
    let warnings = if is_wall {
        let threads = recording.thread_times(&query)?;
        let warnings = warnings(&recording);
        wall::write(&mut out, &threads, warnings.len()).map(|()| warnings)
    } else {
        let report = recording.report(&query)?;
        let (warnings, view) = (warnings(&recording), &mut recording.session.view(&query)?);
        screen::write(&mut out, view, &report, recorded.stacks.continued, warnings.len())
            .map(|()| warnings)
    }?;
    out.flush()?;
    warnings.iter().for_each(output::warn);
    Ok(status)
}

/// As many as a screen has room for.
fn warnings(recording: &Recording) -> Vec<String> {
    let (names, others): (Vec<_>, _) = recording.warnings().partition(Warning::is_about_names);
    let said = |warning: &Warning<'_>| match warning.kind {
        WarningKind::NoSamples => {
            "nothing ran for long enough to be sampled; give it more work or more time".into()
        }
        _ => warning.to_string(),
    };
    others.iter().chain(names.iter().take(2)).map(said).collect()
}

#[cfg(feature = "export")]
fn flamegraph_file(arguments: &Arguments) -> Result<Option<ExportFile>> {
    use perfcore_linux::output::Replace;
    arguments.path("flamegraph").map(|path| ExportFile::create(&path, Replace::Outputs)).transpose()
}
