//! `perfcore record`.

mod flags;
mod summary;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::Path;

use perfcore_linux::file::shown;
use perfcore_linux::locate::Cache;
use perfcore_linux::measure::{Notes, Sampler, Scope};
use perfcore_linux::output::{OutputFile, Replace};
use perfcore_linux::record::{Destination, RecordOptions, RecordSummary, Recorder};

use crate::failure::{Failure, Result};
use crate::measure::events::{FILTER_FLAGS, chosen_events};
use crate::measure::signals::Signals;
use crate::measure::workload::{TARGET_FLAGS, Workload, say_notes, status_of};
use crate::options::{Arguments, Command};
use crate::output::{self, file::is_stdout};
pub use flags::{SAMPLING_FLAGS, sampling};

pub const COMMAND: Command = Command {
    name: "record",
    summary: "Sample a command, running processes or the whole machine into perf.data",
    operands: "[--] [COMMAND [ARGUMENTS]]",
    runs_program: true,
    flags: &[SAMPLING_FLAGS, FILTER_FLAGS, TARGET_FLAGS, flags::OWN_FLAGS],
    perf_only: flags::PERF_ONLY,
    run,
};

/// Opens the output named by `-o`, where `-` is standard output.
pub(super) fn destination(path: &Path) -> Result<Destination> {
    let is_dash = path == Path::new("-");
    if is_stdout(path) && io::stdout().is_terminal() {
        return Err(Failure::WrongCall(
            "a recording is not text; send `-o -` to a pipe or a file".into(),
        ));
    }
    let file = output::file::create(path, Replace::AsOld).map_err(|error| {
        let (path, cause) = (shown(path), output::cause(&error));
        Failure::NoResult(format!("cannot write {path}: {cause}; choose another place with -o"))
    })?;
    Ok(match is_dash {
        true => Destination::pipe(file, "standard output"),
        false => Destination::new(file, &shown(path).to_string()),
    })
}

fn run(arguments: &Arguments) -> Result<u8> {
    let path = arguments.path("output").unwrap_or_else(|| "perf.data".into());
    let cache = Cache::new(None).filter(|_| !arguments.has("no-buildid-cache"));
    let options = RecordOptions { cache: cache.clone(), ..flags::options(arguments)? };
    let (summary, status) =
        record(arguments, options, &mut || destination(&path), is_stdout(&path), false)?;
    if !arguments.has("quiet") {
        summary::warn_of_losses(&summary);
        summary::tell_result(&summary, &path, cache.as_ref());
    }
    Ok(status)
}

/// Records the operand command with its callers into an empty `file`, as [`SAMPLING_FLAGS`] say.
/// Prints only warnings, and returns the command's status too.
pub fn record_into(arguments: &Arguments, file: &File) -> Result<(RecordSummary, u8)> {
    let mut open =
        || Ok(Destination::new(OutputFile::from_file(file.try_clone()?), "the recording"));
    record(arguments, flags::options(arguments)?, &mut open, false, true)
}

fn record(
    arguments: &Arguments,
    options: RecordOptions,
    open_output: &mut dyn FnMut() -> Result<Destination>,
    divert_stdout: bool,
    wants_callers: bool,
) -> Result<(RecordSummary, u8)> {
    let (system, quiet) = (crate::measure::system(), arguments.has("quiet"));
    let events = chosen_events(arguments, &system)?;
    let signals = Signals::catch()?;
    let mut workload = Workload::prepare(arguments, &signals, divert_stdout)?;
    let target = &mut workload.target;
    // As in perf, threads that are named are not followed into new ones unless that is asked for.
    target.inherit &=
        !matches!(target.scope, Scope::Threads(_)) || arguments.switch("no-inherit").is_some();

    let sampling = sampling(arguments, &target.scope, wants_callers)?;
    let mut notes = Notes::default();
    let sampler = Sampler::open(&system, &events, target, &sampling, &mut notes)?;
    let destination = open_output()?;
    let start_command = &mut |notes: &mut Notes| {
        say_notes(notes, quiet);
        workload.start()
    };
    let mut recorder =
        Recorder::start(&system, sampler, destination, options, &mut notes, start_command)?;
    while workload.wait(Some(recorder.as_fd()), recorder.interval()) && recorder.pump()? {}
    let mut status = 0;
    let summary = recorder.finish(&mut |is_late| {
        status = status_of(workload.finish());
        if is_late && !quiet {
            output::say("waiting for the reader of the recording; Ctrl-C gives up");
        }
    });
    let summary = summary?;
    if !quiet {
        summary::warn_of_gaps(&summary);
    }
    Ok((summary, status))
}
