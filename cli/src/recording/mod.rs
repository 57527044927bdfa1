//! The flags that all commands which read a recording share, and what they become: a `Recording`
//! and a `Query`.

mod progress;
mod selection;

use std::path::{Path, PathBuf};

use perfcore::{Input, Recording, RecordingBuilder as Builder};

use crate::failure::Result;
use crate::options::{Arguments, Flag};
use crate::{output, runtime};
#[cfg_attr(not(feature = "tui"), allow(unused_imports))]
pub use selection::{FILTER_FLAGS, SELECTION_FLAGS, filter, is_relative, narrow};

pub const INPUT_FLAGS: &[Flag] = &[
    Flag::new("input", "The recording, several, a folder of them, or - for a pipe (default: perf.data)")
        .short('i')
        .value("FILE"),
    Flag::new("max-memory", "Use at most this much for the recording and its names, such as 64M; detail is dropped to fit").value("SIZE"),
    Flag::ignored("force").short('f'),
];

/// Where names come from, and how they are shown.
pub const SYMBOL_FLAGS: &[Flag] = &[
    Flag::new("symfs", "Look for binaries under this folder, at any depth; may be repeated")
        .value("DIR"),
    Flag::new("vmlinux", "The recorded kernel's image").short('k').value("FILE"),
    Flag::new("kallsyms", "A copy of the recorded system's /proc/kallsyms").value("FILE"),
    Flag::new("buildid-dir", "The cache of binaries (default: ~/.debug)").value("DIR"),
    Flag::new("demangle", "Show C++ and Rust names as in the source (default; or --no-demangle)"),
    Flag::new("show-art-frames", "Keep the frames of Android's runtime next to Java methods"),
    Flag::new("proguard-mapping-file", "Restore Java names from a mapping.txt; may be repeated")
        .value("FILE"),
    Flag::ignored("demangle-kernel"),
    // These choose between perf's own helpers.
    Flag::ignored("addr2line").value("PATH"),
    Flag::ignored("addr2line-style").value("STYLE"),
    Flag::ignored("unwind-style").value("STYLE"),
];

pub const INLINE_FLAGS: &[Flag] = &[
    Flag::new("inline", "Show inlined functions as frames (default; or --no-inline)"),
    Flag::new("max-stack", "Keep only the innermost N frames of each stack").value("N"),
    Flag::new("full-source-path", "Show source files with their folders"),
];

/// The operands of a command that reads recordings. The shell makes them of `-i part.*`.
pub const OPERANDS: &str = "[FILE...]";

/// The recordings that `-i` and the operands name.
pub fn paths(arguments: &Arguments) -> Vec<&Path> {
    let operands = arguments.operands.iter().map(Path::new);
    arguments.values("input").map(Path::new).chain(operands).collect()
}

/// Those as one input. With none, a pipe that is there, or else `perf.data`.
pub fn joined(arguments: &Arguments, paths: &[&Path]) -> Result<Input> {
    let is_several = |path: &&Path| paths.len() > 1 || path.is_dir() && !path.join("data").exists();
    match paths {
        [_, ..] if cfg!(feature = "always-on") => Ok(Input::open_all(paths)?),
        _ if paths.iter().any(is_several) => {
            Err(arguments.wrong_call("several files: this build lacks the feature `always-on`"))
        }
        _ => single(arguments, paths),
    }
}

/// The same for a command that cannot join recordings.
pub fn single(arguments: &Arguments, paths: &[&Path]) -> Result<Input> {
    match paths {
        [] => Ok(Input::piped().map_or_else(|| Input::open(Path::new("perf.data")), Ok)?),
        [path] => Ok(Input::open(path)?),
        _ => Err(arguments.wrong_call("name one recording, and run this for each of them")),
    }
}

/// The single input that `-i` names.
pub fn input(arguments: &Arguments) -> Result<Input> {
    single(arguments, &Vec::from_iter(arguments.values("input").map(Path::new)))
}

/// Opens the recording that the flags and the operands name. It is not read yet.
pub fn open(arguments: &Arguments) -> Result<Recording> {
    with_input(joined(arguments, &paths(arguments))?, arguments)
}

pub fn with_input(mut input: Input, arguments: &Arguments) -> Result<Recording> {
    let mut builder = Recording::builder().demangle(arguments.switch("demangle") != Some(false));
    if cfg!(feature = "dwarf") {
        builder = builder.debuginfod(true);
    }
    if let Some(bytes) =
        arguments.converted("max-memory", "a size such as 512K, 64M or 2G", parse_size)?
    {
        runtime::declare_memory_scarce();
        builder = builder.max_memory(bytes);
    }
    builder = arguments.values("symfs").map(PathBuf::from).fold(builder, Builder::symfs);
    let paths: [(_, fn(_, _) -> _); 3] = [
        ("vmlinux", Builder::vmlinux),
        ("kallsyms", Builder::kallsyms),
        ("buildid-dir", Builder::buildid_dir),
    ];
    for (flag, set) in paths {
        builder = arguments.path(flag).into_iter().fold(builder, set);
    }
    builder = with_java(builder, arguments)?;
    input.reads_ahead = !runtime::is_memory_scarce();
    input.progress = progress::meter();
    Ok(builder.with_input(input)?)
}

#[cfg(feature = "java")]
fn with_java(builder: Builder, arguments: &Arguments) -> Result<Builder> {
    // simpleperf has no flag for this either, and takes these words for yes.
    let hides = std::env::var("REMOVE_R8_SYNTHESIZED_FRAME")
        .is_ok_and(|value| ["1", "y", "yes", "on", "true"].contains(&&*value));
    let files = arguments.values("proguard-mapping-file").map(PathBuf::from);
    let builder = files.fold(builder, Builder::proguard_mapping_file);
    Ok(builder.show_art_frames(arguments.has("show-art-frames")).hide_synthesized_frames(hides))
}

#[cfg(not(feature = "java"))]
fn with_java(builder: Builder, arguments: &Arguments) -> Result<Builder> {
    match ["show-art-frames", "proguard-mapping-file"].into_iter().find(|it| arguments.has(it)) {
        Some(flag) => {
            Err(arguments.wrong_call(format_args!("--{flag}: this build lacks the feature `java`")))
        }
        None => Ok(builder),
    }
}

/// For a command that writes while it reads. It leaves a pipe soon after its output is closed, and
/// shows no progress on a terminal that has that output.
pub fn stream(recording: &mut Recording) {
    recording.input.is_unwanted = output::is_closed;
    if std::io::IsTerminal::is_terminal(&std::io::stdout()) {
        recording.input.progress = None;
    }
}

/// The warnings as text. `--quiet` leaves out the advice about names.
pub fn warnings(recording: &Recording, arguments: &Arguments) -> Vec<String> {
    let is_said =
        |warning: &perfcore::Warning<'_>| !(warning.is_about_names() && arguments.has("quiet"));
    recording.warnings().filter(is_said).map(|warning| warning.to_string()).collect()
}

fn parse_size(text: &str) -> Option<usize> {
    crate::options::parse_size(text).map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX))
}
