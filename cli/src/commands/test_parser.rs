//! `perfcore test-parser`.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};

use perfcore_core::collections::CompactSort;
use perfcore_core::{Heap, generate};
use perfcore_linux::file::{cause, shown};

use crate::failure::{Failure, Result};
use crate::options::{Arguments, Command, Flag};
use crate::output;

pub static COMMAND: Command = Command {
    name: "test-parser",
    summary: "Compare a parser's output with the fields of made-up recordings",
    operands: "FOLDER [PARSER [ARGUMENT...]]",
    runs_program: true,
    flags: &[&[Flag::new(
        "skip",
        "Fields that the parser does not read, such as trace,branch.cycles",
    )
    .value("LIST")]],
    run,
};

/// The differences that are shown for each recording.
const MOST_SHOWN: usize = 5;

fn run(arguments: &Arguments) -> Result<u8> {
    let (folder, parser) = match &arguments.operands[..] {
        [folder, dashes, parser @ ..] if dashes == "--" => (Path::new(folder), parser),
        [_, flag, ..] if flag.as_encoded_bytes().starts_with(b"-") => {
            return Err(arguments.wrong_call("put the options before the folder"));
        }
        [folder, parser @ ..] => (Path::new(folder), parser),
        [] => return Err(arguments.wrong_call("name a folder from `perfcore generate --expected`")),
    };
    let lists = arguments.values("skip").filter_map(|list| list.to_str());
    let skipped: Vec<&str> = lists.flat_map(|list| list.split(',')).map(str::trim).collect();
    let (files, mut out) = (expected_files(folder)?, output::stdout());
    let (mut failed, mut samples) = (0, 0);
    for path in &files {
        let expected = fs::read(path).map_err(Failure::io(path))?;
        let recording = path.with_extension("data");
        let (mut problems, mut count) = (Vec::new(), 0);
        let mut note = |problem: &dyn std::fmt::Display| {
            problems.extend((count < MOST_SHOWN).then(|| problem.to_string()));
            count += 1;
        };
        match output_for(&recording, parser)? {
            Ok(found) => {
                let (found, report) =
                    (as_utf8(found), &mut |it: &generate::Difference<'_>| note(it));
                samples += generate::compare(&Heap::global(), &expected, &found, &skipped, report)?;
            }
            Err(problem) => note(&problem),
        }
        problems.extend((count > MOST_SHOWN).then(|| format!("and {} more", count - MOST_SHOWN)));
        problems
            .iter()
            .try_for_each(|problem| writeln!(out, "{}: {problem}", shown(&recording)))?;
        out.flush()?;
        failed += usize::from(count != 0);
    }
    match failed {
        0 => writeln!(out, "all {} recordings agree, with {samples} samples", files.len())?,
        _ => writeln!(out, "{failed} of {} recordings differ", files.len())?,
    }
    out.flush()?;
    Ok(u8::from(failed != 0))
}

/// In the order of their seeds.
fn expected_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).map_err(Failure::io(folder))? {
        let path = entry.map_err(Failure::io(folder))?.path();
        files.extend(path.extension().is_some_and(|it| it == "expected").then_some(path));
    }
    if files.is_empty() {
        let problem = "it has no expected fields; fill it with `perfcore generate --expected`";
        return Err(Failure::about(folder, problem));
    }
    files.sort_compactly_by_key(|path| (path.as_os_str().len(), path.as_os_str().to_owned()));
    Ok(files)
}

/// What the parser prints for a recording, or with no parser what was saved beside it. The inner
/// error fails only this recording.
fn output_for(
    recording: &Path,
    parser: &[OsString],
) -> Result<std::result::Result<Vec<u8>, String>> {
    let [program, words @ ..] = parser else {
        let saved = recording.with_extension("out");
        return Ok(fs::read(&saved).map_err(|error| {
            format!("{}: {}; save the output there, or name a parser", shown(&saved), cause(&error))
        }));
    };
    let mut command = process::Command::new(program);
    command.args(words).arg(recording).stdin(Stdio::null()).stderr(Stdio::inherit());
    let ran = command.output().map_err(Failure::io(Path::new(program)))?;
    Ok(match ran.status.success() {
        true => Ok(ran.stdout),
        false => Err(format!("the parser failed, with {}", ran.status)),
    })
}

/// PowerShell saves a program's output as UTF-16.
fn as_utf8(text: Vec<u8>) -> Vec<u8> {
    let unit = match text[..] {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return text,
    };
    let units: Vec<u16> = text.as_chunks().0.iter().map(|&pair| unit(pair)).collect();
    String::from_utf16_lossy(&units).into_bytes()
}
