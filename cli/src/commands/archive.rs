//! `perfcore archive`.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use perfcore_core::escape::Text;
use perfcore_core::module::{ModuleId, ModuleKind};
use perfcore_linux::file::{FileSource, shown, with_suffix};
use perfcore_linux::locate::{self, Archive, Store};
use perfcore_linux::output::{OutputFile, Replace};

use crate::binaries::{cache, sampled_modules};
use crate::failure::{Failure, Result};
use crate::options::{Arguments, Command, Flag};
use crate::output::{self, file::unwritable, file::write_whole};
use crate::recording::{self, INPUT_FLAGS, SYMBOL_FLAGS};
use perfcore::{Input, Recording};

pub static COMMAND: Command = Command {
    name: "archive",
    summary: "Bundle the binaries that a recording needs, to read it on another machine",
    operands: "[FILE]",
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
    perf_only: "--all --exclude-buildids",
    run,
};

const DEFAULT_ARCHIVE: &str = "perf.data.tar";

fn run(arguments: &Arguments) -> Result<u8> {
    let named = match (&arguments.operands[..], arguments.path("input")) {
        ([], input) => input,
        ([operand], None) => Some(PathBuf::from(operand)),
        _ => return Err(arguments.wrong_call("name one file")),
    };
    let message = if arguments.has("unpack") {
        unpack(named.as_deref().unwrap_or(Path::new(DEFAULT_ARCHIVE)), arguments)?
    } else {
        pack(named, arguments)?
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

fn pack(named: Option<PathBuf>, arguments: &Arguments) -> Result<String> {
    let input =
        named.map_or_else(|| recording::input(arguments), |path| Ok(Input::open(&path)?))?;
    let beside = input.file_path().map(|path| with_suffix(path.components().as_path(), ".tar"));
    let path = arguments.path("output").or(beside).unwrap_or_else(|| DEFAULT_ARCHIVE.into());
    if path == Path::new("-") {
        return Err(arguments.wrong_call("-o must name a file"));
    }
    let mut recording = recording::with_input(input, arguments)?;
    let mut count = 0;
    write_whole(&path, Replace::Outputs, &mut |file| {
        let modules = sampled_modules(&mut recording)?;
        count = write(&mut recording, &modules, file).map_err(unwritable(&path))?;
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
    hit: &[ModuleId],
    file: &mut OutputFile,
) -> std::io::Result<usize> {
    let mut archive = Archive::new(BufWriter::new(file));
    let namer = recording.session.namer();
    let modules = namer.machine.modules();
    let locator = &mut namer.symbolizer.files(namer.locator);
    for &id in hit {
        let path = Text(modules.path(id));
        match (modules[id].kind, modules.build_id(id)) {
            (ModuleKind::Unmapped(_) | ModuleKind::KernelFunction, _) => {}
            (_, None) => {
                output::warn(format_args!("{path} is left out: it has no recorded build ID"))
            }
            (_, Some(build_id)) if archive.has(build_id) => {}
            _ => {
                let add: &mut Store = &mut |build, role, file| archive.add(build, role, file);
                if let Some(miss) = locate::collect(locator, modules, id, add)? {
                    output::warn(format_args!("{path} is left out: {miss}"));
                }
            }
        }
    }
    archive.finish()
}
