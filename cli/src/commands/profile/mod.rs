//! `perfcore profile`: `record` and a short report, in one step.

mod screen;

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::record::{SAMPLING_FLAGS, record_into};
use crate::failure::{Failure, Result};
use crate::options::{Arguments, Command};
use crate::output;
#[cfg(feature = "export")]
use crate::output::export_file::ExportFile;
use crate::recording::{self, SYMBOL_FLAGS};
use perfcore::{Input, Key, Query, Warning, WarningKind};
use perfcore_core::profile::Needs;

pub static COMMAND: Command = Command {
    name: "profile",
    summary: "Run a command, and show its hottest functions with their callers",
    operands: "[--] COMMAND [ARGUMENTS]",
    runs_program: true,
    flags: &[
        SAMPLING_FLAGS,
        SYMBOL_FLAGS,
        #[cfg(feature = "export")]
        &[crate::options::Flag::new("flamegraph", "Also draw a flame graph, as SVG").value("FILE")],
    ],
    perf_only: "",
    run,
};

fn run(arguments: &Arguments) -> Result<u8> {
    if arguments.operands.is_empty() {
        return Err(arguments.wrong_call("name the command to profile"));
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
    // The flame graph has inlined functions.
    let query = Query::by([Key::Module, Key::Function])
        .children(true)
        .keeping(Needs::ADDRESSES)
        .inlines(false);
    #[cfg(feature = "export")]
    {
        recording.read(&query)?;
        if let Some(file) = flamegraph_file(arguments)?.filter(|_| !recording.session.is_empty()) {
            let export = perfcore::Export::new(perfcore::Format::FlameGraph, Query::default());
            super::export::write_profile(file, &mut recording, &export.title(b"the recording"))?;
        }
    }
    let report = recording.report(&query)?;
    let (names, others): (Vec<_>, _) = recording.warnings().partition(Warning::is_about_names);
    let said = |warning: &Warning<'_>| match warning.kind {
        WarningKind::NoSamples => {
            "the command ended before the first sample; give it more work".into()
        }
        _ => warning.to_string(),
    };
    let warnings: Vec<String> = others.iter().chain(names.iter().take(2)).map(said).collect();
    let mut out = output::stdout();
    let view = &mut recording.session.view(&query)?;
    screen::write(&mut out, view, &report, recorded.stacks.continued, warnings.len())?;
    out.flush()?;
    warnings.iter().for_each(output::warn);
    Ok(status)
}

#[cfg(feature = "export")]
fn flamegraph_file(arguments: &Arguments) -> Result<Option<ExportFile>> {
    use perfcore_linux::output::Replace;
    arguments.path("flamegraph").map(|path| ExportFile::create(&path, Replace::Outputs)).transpose()
}

/// A file with no name, which needs no `/tmp` and is gone however the program ends.
fn scratch_file() -> io::Result<File> {
    // SAFETY: the name is a C string, and the call has no other effect on memory.
    let descriptor =
        unsafe { libc::syscall(libc::SYS_memfd_create, c"perf.data".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor >= 0 {
        // SAFETY: the descriptor is new, and nothing else owns it.
        return Ok(unsafe { File::from_raw_fd(descriptor as RawFd) });
    }
    // Linux before 3.17.
    let path = format!(".perfcore-{}.data", std::process::id());
    let file =
        OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
    std::fs::remove_file(path).map(|()| file)
}
