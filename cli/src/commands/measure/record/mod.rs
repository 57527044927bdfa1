//! `perfcore record`.

mod flags;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::Path;

use perfcore_core::Heap;
use perfcore_core::unwind::End;
use perfcore_linux::file::shown;
use perfcore_linux::measure::record::{Destination, Prepared, ROUND_INTERVAL, Summary};
use perfcore_linux::measure::{Notes, Sampler, Scope};

use super::events::chosen_events;
use super::signals::Signals;
use super::workload::{TARGET_FLAGS, Workload, say_notes, status_of};
use crate::failure::{Failure, Result};
use crate::options::{Arguments, Command};
use crate::output;
pub use flags::{SAMPLING_FLAGS, sampling};

pub const COMMAND: Command = Command {
    name: "record",
    summary: "Sample a command, running processes or the whole machine into perf.data",
    operands: "[--] [COMMAND [ARGUMENTS]]",
    runs_program: true,
    flags: &[SAMPLING_FLAGS, TARGET_FLAGS, flags::OWN_FLAGS],
    perf_only: flags::PERF_ONLY,
    run,
};

/// Opens the output named by `-o`, where `-` is standard output.
pub(super) fn destination(path: &Path) -> Result<Destination> {
    if path != Path::new("-") {
        return Ok(Destination::create(path)?);
    }
    if io::stdout().is_terminal() {
        return Err(Failure::WrongCall(
            "a recording is not text; send `-o -` to a pipe or a file".into(),
        ));
    }
    Ok(Destination::pipe(io::stdout().as_fd().try_clone_to_owned()?.into(), "standard output"))
}

fn run(arguments: &Arguments) -> Result<u8> {
    let path = arguments.path("output").unwrap_or_else(|| "perf.data".into());
    let (summary, status) =
        record(arguments, &mut || destination(&path), path == Path::new("-"), false)?;
    if !arguments.has("quiet") {
        if summary.lost > 0 {
            let lost = summary.lost;
            output::warn(format_args!(
                "{lost} records were lost; give the rings more room with -m, or sample less often"
            ));
        }
        let (megabytes, path) = (summary.bytes as f64 / f64::from(1 << 20), shown(&path));
        let line = format!(
            "[ perfcore record: Captured and wrote {megabytes:.3} MB {path} ({} samples) ]\n",
            summary.samples
        );
        let unwound = match summary.stacks.total() {
            0 => String::new(),
            total => format!(
                "[ perfcore record: Unwound {total} stacks, {:.1}% of them whole ]\n",
                100.0 * summary.stacks.share(End::Whole)
            ),
        };
        let _ = io::stderr().write_all((unwound + &line).as_bytes());
    }
    Ok(status)
}

fn warn_of_gaps(summary: &Summary) {
    /// Some stacks always end early, as those of a process that is being loaded.
    const NOTABLE_SHARE: f64 = 0.01;
    let Summary { throttled, not_unwound, stacks, .. } = *summary;
    if throttled > 0 {
        output::warn(format_args!(
            "samples came too fast, and the kernel paused {throttled} times; sample less often"
        ));
    }
    if not_unwound > 0 {
        output::warn(format_args!(
            "unwinding fell behind, so {not_unwound} samples lack their callers; sample less often, or use --no-unwind"
        ));
    }
    for end in
        End::ALL.into_iter().filter(|&end| end != End::Whole && stacks.share(end) >= NOTABLE_SHARE)
    {
        output::warn(format_args!(
            "{:.1}% of stacks {}",
            100.0 * stacks.share(end),
            end.explanation()
        ));
    }
}

/// Records the operand command with its callers into an empty `file`, as [`SAMPLING_FLAGS`] say.
/// Prints only warnings, and returns the command's status.
pub fn record_into(arguments: &Arguments, file: &File) -> Result<u8> {
    let mut open = || Ok(Destination::from_file(file.try_clone()?, "the recording"));
    Ok(record(arguments, &mut open, false, true)?.1)
}

fn record(
    arguments: &Arguments,
    open_output: &mut dyn FnMut() -> Result<Destination>,
    divert_stdout: bool,
    wants_callers: bool,
) -> Result<(Summary, u8)> {
    let (system, quiet) = (super::system(), arguments.has("quiet"));
    let (events, options) = (chosen_events(arguments, &system)?, flags::options(arguments)?);
    let signals = Signals::catch()?;
    let mut workload = Workload::prepare(arguments, &signals, divert_stdout)?;
    let target = &mut workload.target;
    // As in perf, threads that are named are not followed into new ones unless that is asked for.
    target.inherit &=
        !matches!(target.scope, Scope::Threads(_)) || arguments.switch("no-inherit").is_some();
    let (scope, sampling) =
        (target.scope.clone(), sampling(arguments, &target.scope, wants_callers)?);
    let mut notes = Notes::default();
    let sampler = Sampler::open(&system, &events, target, &sampling, &mut notes)?;
    let destination = open_output()?;
    let recorder = Prepared::new(&Heap::global(), &system, sampler, options, &mut notes)?;
    say_notes(&mut notes, quiet);
    workload.start()?;
    let mut recorder = recorder.start(scope, destination)?;
    while workload.wait(Some(recorder.as_fd()), ROUND_INTERVAL) && recorder.pump()? {}
    let summary = recorder.finish();
    let status = status_of(workload.finish());
    let summary = summary?;
    if !quiet {
        warn_of_gaps(&summary);
    }
    Ok((summary, status))
}
