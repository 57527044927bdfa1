//! `perfcore profile`: `record` and a short report, in one step.

mod screen;

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use perfcore_core::profile::{Detail, Filter, Sites};
use perfcore_core::report::{Layout, Report, SortKey};

use super::record::{SAMPLING_FLAGS, record_into};
use crate::failure::{Failure, Result};
use crate::options::{Arguments, Command};
use crate::output;
use crate::recording::{Input, Recording, SYMBOL_FLAGS};
#[cfg(feature = "export")]
use {super::export::viewers, crate::output::export_file::ExportFile};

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
    let status = record_into(arguments, &file)?;
    let mut recording =
        Recording::new(Input::from_file(file, Path::new("the recording"))?, arguments)?;
    let (profile, heap) = (recording.profile(false)?, recording.heap.clone());

    let events = 0..recording.metadata().events().len();
    let tables: Vec<_> = events.map(|event| event..event + 1).collect();
    let (keys, filter) = (&[SortKey::Dso, SortKey::Symbol], &Filter::new(&heap));
    let layout = Layout { keys, children: true, tables: &tables, filter };
    let mut sites = Sites::new(&heap, Detail::default());
    let report = Report::new(&heap, &profile, &mut sites, &mut recording.namer(), layout)?;

    let mut warnings = recording.warnings();
    warnings.extend(recording.unnamed_warnings(&profile, &sites)?.into_iter().take(2));
    if profile.buckets().len() == 0 {
        warnings.push("the command ended before the first sample; give it more work".into());
    }
    #[cfg(feature = "export")]
    if let Some(file) = flamegraph_file(arguments)?.filter(|_| profile.buckets().len() != 0) {
        viewers::write_flamegraph(file, &mut recording, &profile, arguments, None)?;
    }
    let mut out = output::stdout();
    screen::write(&mut out, &mut recording, &profile, &mut sites, &report, warnings.len())?;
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
