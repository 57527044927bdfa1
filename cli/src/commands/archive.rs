//! `perfcore archive`.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fmt::Display;
use std::io::{BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use perfcore_core::module::{Frame, ModuleKind};
use perfcore_core::symbols::{Request, Want};
use perfcore_linux::file::{FileSource, shown, with_suffix};
use perfcore_linux::locate::{self, Archive, Build, Store};
use perfcore_linux::output::{OutputFile, Replace};

use crate::binaries::cache;
use crate::failure::{Failure, Result};
use crate::options::{Arguments, Command, Flag};
use crate::output::{self, file::unwritable, file::write_whole};
use crate::recording::{self, INPUT_FLAGS, SYMBOL_FLAGS};
use perfcore::{Input, Recording};

pub static COMMAND: Command = Command {
    name: "archive",
    summary: "Bundle the binaries that a recording needs, to read it on another machine",
    operands: recording::OPERANDS,
    runs_program: false,
    flags: &[
        INPUT_FLAGS,
        &[
            Flag::new("output", "The archive (default: the recording's name and .tar)")
                .short('o')
                .value("FILE"),
            Flag::new("unpack", "Add the archive FILE (default: perf.data.tar) to the cache"),
        ],
        SYMBOL_FLAGS,
    ],
    run,
};

const DEFAULT_ARCHIVE: &str = "perf.data.tar";

fn run(arguments: &Arguments) -> Result<u8> {
    let message = match (arguments.has("unpack"), &recording::paths(arguments)[..]) {
        (false, paths) => pack(recording::joined(arguments, paths)?, arguments)?,
        (true, []) => unpack(Path::new(DEFAULT_ARCHIVE), arguments)?,
        (true, [path]) => unpack(path, arguments)?,
        (true, _) => return Err(arguments.wrong_call("name one file")),
    };
    let mut out = output::stdout();
    writeln!(out, "{message}")?;
    out.flush()?;
    Ok(0)
}

fn unpack(path: &Path, arguments: &Arguments) -> Result<String> {
    let cache = cache(arguments)?;
    let count = FileSource::open(path).and_then(|archive| locate::unpack(&archive, &cache));
    match count.map_err(Failure::io(path))? {
        0 => Err(Failure::about(path, "it holds no binaries; give a file from `perfcore archive`")),
        count => Ok(format!("Added {count} files to {}.", shown(cache.root()))),
    }
}

fn pack(input: Input, arguments: &Arguments) -> Result<String> {
    let beside = input.file_path().map(|path| with_suffix(path.components().as_path(), ".tar"));
    let path = arguments.path("output").or(beside).unwrap_or_else(|| DEFAULT_ARCHIVE.into());
    if path == Path::new("-") {
        return Err(arguments.wrong_call("-o must name a file"));
    }
    let mut recording = recording::with_input(input, arguments)?;
    let mut count = 0;
    write_whole(&path, Replace::Outputs, &mut |file| {
        let mut hit = HashSet::new();
        recording.sampled_frames(&mut |frame| _ = hit.insert(frame))?;
        count = write(&mut recording, hit, file).map_err(unwritable(&path))?;
        recording.warnings().for_each(output::warn);
        match count {
            0 => Err(recording.error("none of its binaries could be bundled").into()),
            _ => Ok(()),
        }
    })?;
    Ok(format!(
        "Bundled {count} binaries. On the other machine, run: perfcore archive --unpack {}",
        shown(&path)
    ))
}

fn write(
    recording: &mut Recording,
    hit: HashSet<Frame>,
    file: &mut OutputFile,
) -> std::io::Result<usize> {
    let mut archive = Archive::new(BufWriter::new(file));
    let mut frames = Vec::from_iter(hit);
    frames.sort_unstable_by_key(|frame| (frame.module, frame.offset));
    for frames in frames.chunk_by(|one, other| one.module == other.module) {
        add_module(recording, frames, &mut |build, role, file| archive.add(build, role, file))?;
    }
    archive.finish()
}

/// Gives `store` the files of the module that all of `frames` are in, or says why it has none.
fn add_module(
    recording: &mut Recording,
    frames: &[Frame],
    store: &mut Store<'_>,
) -> std::io::Result<()> {
    let (id, modules) = (frames[0].module, recording.session.machine().modules());
    let path = PathBuf::from(OsStr::from_bytes(modules.path(id)));
    let leave_out =
        |why: &dyn Display| output::warn(format_args!("{} is left out: {why}", shown(&path)));
    let request = Request::new(modules, id, Want::Binary);
    let key =
        match (request.kind, recording.session.locator().and_then(|it| it.cache_key(&request))) {
            (ModuleKind::Unmapped(_) | ModuleKind::KernelFunction, _) => return Ok(()),
            (_, Some(key)) => key,
            (kind, None) => {
                let advice = if let ModuleKind::File(_) = kind {
                    "; save the pipe to a file first"
                } else {
                    ""
                };
                leave_out(&format_args!("it has no recorded build ID{advice}"));
                return Ok(());
            }
        };
    let case = recording.files.circumstances().of_module(modules, id);
    let (build, mut namer) = (Build { id: key, path: path.clone() }, recording.session.namer());
    let locator = &mut namer.symbolizer.files(namer.locator);
    let Some(miss) = locate::collect(locator, namer.machine.modules(), id, &build, store)? else {
        return locate::collect_dwarf(&mut namer, frames, &build, store);
    };
    leave_out(&miss.advised(case));
    Ok(())
}
