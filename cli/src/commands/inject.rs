//! `perfcore inject`.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use perfcore::inject::Additions;
use perfcore::{Input, Recording};
use perfcore_core::format::SampleType;
use perfcore_linux::output::{OutputFile, Replace};

use super::record::destination;
use crate::failure::{Failure, Result};
use crate::measure::signals::Signals;
use crate::options::{Arguments, Command, Flag};
use crate::output::file::{is_stdout, scratch_file, unwritable};
use crate::{output, recording};

pub const COMMAND: Command = Command {
    name: "inject",
    summary: "Copy a recording, with what other programs need to name its samples",
    operands: "",
    runs_program: false,
    flags: &[
        &[
            Flag::new("input", "The recording, or - for standard input (the default)")
                .short('i')
                .value("FILE"),
            Flag::new("output", "The copy, or - for standard output (the default)")
                .short('o')
                .value("FILE"),
            Flag::new("build-ids", "Add the build IDs of the modules that were hit").short('b'),
            Flag::new("jit", "Write each generated function that was hit as jitted-PID-N.so, beside the copy, and map it")
                .short('j'),
            Flag::ignored("force").short('f'),
            Flag::ignored("verbose").short('v'),
        ],
        recording::SYMBOL_FLAGS,
    ],
    run,
};

fn run(arguments: &Arguments) -> Result<u8> {
    let [from, to] = ["input", "output"].map(|flag| arguments.path(flag).unwrap_or("-".into()));
    if from == Path::new("-") && io::stdin().is_terminal()
        || is_stdout(&to) && io::stdout().is_terminal()
    {
        return Err(arguments.wrong_call("name the recording with -i, and the copy with -o"));
    }
    let mut recording = recording::with_input(readable_twice(&from)?, arguments)?;
    let mut additions = Additions::default();
    if arguments.has("build-ids") {
        additions.find_build_ids(&mut recording)?;
    }
    if arguments.has("jit") {
        let folder = to.parent().filter(|_| !is_stdout(&to)).unwrap_or(Path::new(""));
        make_libraries(&mut additions, &mut recording, folder)?;
    }
    let mut unopened = None;
    let written = additions.write(&mut recording, &mut || {
        destination(&to).map_err(|failure| {
            unopened = Some(failure);
            perfcore_core::Error::Stopped.into()
        })
    });
    unopened.map_or(written.map_err(Failure::from), Err)?;
    recording.warnings().for_each(output::warn);
    Ok(0)
}

/// A pipe is saved to a file with no name.
fn readable_twice(path: &Path) -> Result<Input> {
    let (mut source, name) = match path == Path::new("-") {
        true => (io::stdin().as_fd().try_clone_to_owned()?.into(), Path::new("standard input")),
        false if path.is_file() || path.is_dir() || !path.exists() => {
            return Ok(Input::open(path)?);
        }
        false => (File::open(path).map_err(Failure::io(path))?, path),
    };
    // Ctrl-C reaches the recorder too, which then ends the pipe in good order.
    let signals = Signals::catch()?;
    let mut save = || {
        let mut saved = scratch_file()?;
        let mut buffer = vec![0; 1 << 20];
        while signals.stop_requests() < 2 {
            if !perfcore_linux::measure::wait_readable(
                &[source.as_fd()],
                std::time::Duration::from_millis(100),
            ) {
                continue;
            }
            match io::Read::read(&mut source, &mut buffer)? {
                0 => break,
                len => io::Write::write_all(&mut saved, &buffer[..len])?,
            }
        }
        Ok(saved)
    };
    let saved = save().map_err(|error: io::Error| {
        Failure::about(name, format_args!("{}; save it to a file first", output::cause(&error)))
    })?;
    Ok(Input::from_file(saved, name)?)
}

fn make_libraries(
    additions: &mut Additions,
    recording: &mut Recording,
    folder: &Path,
) -> Result<()> {
    let mut failure = None;
    let mut save = |name: &str, library: &[u8]| {
        let path: PathBuf = folder.join(name);
        // Generated code may hold constants, so it is as private as the recording.
        let write = || {
            let mut file = OutputFile::create(&path, Replace::Anything)?;
            io::Write::write_all(&mut file, library)?;
            file.commit()?;
            std::path::absolute(&path)
        };
        let written = write().map_err(|error| failure = Some(unwritable(&path)(error)));
        Some(written.ok()?.into_os_string().into_vec())
    };
    let made = additions.make_libraries(recording, &mut save);
    let count = failure.map_or(made.map_err(Failure::from), Err)?;
    if count > 0 && recording.metadata().has_sample_field(SampleType::STACK_USER) {
        output::warn(recording.error(
            "Linux perf will not find the callers of generated code in its copies of stacks; \
             record with -g, or with `perfcore record --call-graph dwarf`",
        ));
    }
    Ok(())
}
