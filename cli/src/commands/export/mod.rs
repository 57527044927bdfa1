//! `perfcore export`.

pub mod events;
mod sql;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use perfcore::{Export, Measure, Query};
use perfcore_core::bytes::file_name;
use perfcore_core::decompress::gzip;
use perfcore_linux::output::Replace;

use crate::failure::{Failure, Result};
use crate::options::{Arguments, Command, Flag, did_you_mean};
use crate::output;
use crate::output::export_file::{self as file, ExportFile};
use crate::recording;
use perfcore::Recording;
use sql::{Dialect, Mode, Script};

pub static COMMAND: Command = Command {
    name: "export",
    summary: "Write a recording as SQL, pprof, folded stacks, a flame graph or a Firefox profile",
    operands: "",
    runs_program: false,
    flags: &[
        FLAGS,
        recording::INPUT_FLAGS,
        recording::FILTER_FLAGS,
        recording::SELECTION_FLAGS,
        recording::SYMBOL_FLAGS,
        recording::INLINE_FLAGS,
    ],
    perf_only: "",
    run,
};

const FLAGS: &[Flag] = &[
    Flag::new("format", "postgresql, sqlite, sqlite-sql, pprof, folded, flamegraph or firefox")
        .value("FORMAT"),
    Flag::new("output", "Where to write (default: standard output)").short('o').value("FILE"),
    Flag::new("overwrite", "Replace the file even if it is a program, a database or a recording"),
    Flag::new("callchains", "Export whole stacks (default; or --no-callchains)"),
    Flag::new("append", "SQL: add the recording to a database, which is made if it is not there"),
    Flag::new("label", "SQL: the recording's name in the database (default: its file name)")
        .value("NAME"),
    Flag::new(
        "event",
        "folded, flamegraph, firefox: the event to show (default: the first with samples)",
    )
    .short('e')
    .value("NAME"),
    Flag::new("weight", "folded, flamegraph: count period (the default) or samples").value("WHAT"),
    Flag::new("title", "flamegraph, firefox: the heading").value("TEXT"),
    Flag::new("hide-unresolved", "Leave out samples whose own address has no name").short('U'),
    Flag::new("quiet", "Leave out advice about missing names").short('q'),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Script(Dialect),
    Sqlite,
    Profile(perfcore::Format),
}

/// Each format's name, and the flags that it takes but some others do not.
const FORMATS: &[(&str, Format, &[&str])] = &[
    ("postgresql", Format::Script(Dialect::Postgresql), &["append", "label"]),
    ("sqlite", Format::Sqlite, &["append", "label"]),
    ("sqlite-sql", Format::Script(Dialect::Sqlite), &["append", "label"]),
    ("pprof", Format::Profile(perfcore::Format::Pprof), &["inline"]),
    ("folded", Format::Profile(perfcore::Format::Folded), &["inline", "event", "weight"]),
    (
        "flamegraph",
        Format::Profile(perfcore::Format::FlameGraph),
        &["inline", "event", "weight", "title"],
    ),
    ("firefox", Format::Profile(perfcore::Format::Firefox), &["inline", "event", "title"]),
];

fn parse_format(arguments: &Arguments) -> Result<Format> {
    let names = || FORMATS.iter().map(|format| format.0);
    let known = names().collect::<Vec<_>>().join(", ");
    let Some(given) = arguments.value("format") else {
        return Err(arguments.wrong_call(format_args!("choose a --format from {known}")));
    };
    let Some(&(name, format, own)) = FORMATS.iter().find(|format| format.0 == given) else {
        let expected = known + &did_you_mean(&given.to_string_lossy(), names());
        return Err(arguments.bad_value("format", given.as_bytes(), &expected));
    };
    let mut special = FORMATS.iter().flat_map(|format| format.2);
    match special.find(|flag| arguments.has(flag) && !own.contains(flag)) {
        Some(flag) => Err(arguments.wrong_call(format_args!("--format {name} takes no --{flag}"))),
        None => Ok(format),
    }
}

fn run(arguments: &Arguments) -> Result<u8> {
    let format = parse_format(arguments)?;
    let path = arguments.path("output").unwrap_or(PathBuf::from("-"));
    let measure = arguments.converted("weight", "period or samples", |name| match name {
        "period" => Some(Measure::Period),
        "samples" => Some(Measure::Samples),
        _ => None,
    })?;
    if format == Format::Sqlite && path == Path::new("-") {
        return Err(arguments.wrong_call("--format sqlite needs -o FILE; sqlite-sql writes text"));
    }
    if format == Format::Sqlite && arguments.has("append") && arguments.has("overwrite") {
        return Err(arguments.wrong_call("choose one of --append and --overwrite"));
    }
    let recording = &mut recording::open(arguments)?;
    let mut query = recording::narrow(arguments, recording, Query::default().call_graphs(true))?;
    if arguments.switch("callchains") == Some(false) {
        query = query.max_stack(0);
    }
    // pprof has lines, and a line may belong to an inlined function even where there is no stack.
    let is_pprof = format == Format::Profile(perfcore::Format::Pprof);
    query = arguments
        .switch("inline")
        .or(is_pprof.then_some(true))
        .into_iter()
        .fold(query, Query::inlines);
    if output::file::is_stdout(&path) && matches!(format, Format::Script(_)) {
        recording::stream(recording);
    }
    let warnings =
        match write(format, &path, recording, (query, measure.unwrap_or_default()), arguments) {
            Err(Failure::OutputClosed) => Vec::new(),
            written => written?,
        };
    recording::warnings(recording, arguments).iter().chain(&warnings).for_each(output::warn);
    Ok(0)
}

/// Returns the warnings.
fn write(
    format: Format,
    path: &Path,
    recording: &mut Recording,
    (query, measure): (Query, Measure),
    arguments: &Arguments,
) -> Result<Vec<String>> {
    let replace = if arguments.has("overwrite") { Replace::Anything } else { Replace::Outputs };
    let mode = if arguments.has("append") { Mode::Append } else { Mode::Create };
    let create = || file::create_for_export(path, replace).map(|file| ExportFile::new(file, path));
    match format {
        #[cfg(feature = "sqlite")]
        Format::Sqlite => {
            let replace = if replace == Replace::Anything { replace } else { Replace::Nothing };
            let mut database = sql::Database::open(path, mode, replace)?;
            let loaded =
                sql::load(&mut database, Dialect::Sqlite, mode, recording, &query, arguments);
            database.finish(loaded)
        }
        #[cfg(not(feature = "sqlite"))]
        Format::Sqlite => Err(Failure::NoResult(
            "this build has no SQLite; use `--format sqlite-sql | sqlite3 -bail FILE`".to_owned(),
        )),
        Format::Script(dialect) => {
            let mut file = create()?;
            let script = &mut Script::new(&mut file, dialect, mode);
            let loaded = sql::load(script, dialect, mode, recording, &query, arguments);
            file.finish(loaded)
        }
        Format::Profile(format) => {
            let file = create()?;
            if format == perfcore::Format::Pprof && file.is_terminal() {
                return Err(arguments.wrong_call("pprof is binary; give -o FILE"));
            }
            let name = file_name(recording.input.name().0).to_vec();
            let title = arguments.value("title").map_or(&name[..], OsStrExt::as_bytes);
            let export = Export::new(format, query).title(title).measure(measure);
            recording.read(export.query())?;
            let (event, others) = events::choose_event(recording, arguments.value("event"))?;
            write_profile(file, recording, &export.event(event))?;
            Ok(Vec::from_iter(others.filter(|_| format != perfcore::Format::Pprof)))
        }
    }
}

/// Writes a recording that was read.
pub fn write_profile(
    mut file: ExportFile,
    recording: &mut Recording,
    export: &Export<'_>,
) -> Result<()> {
    let written = if export.format() == perfcore::Format::Pprof {
        // The output is not counted against --max-memory.
        let mut plain = perfcore_core::collections::Vec::new(&perfcore_core::Heap::global());
        (recording.session.export(export, &mut |bytes| plain.extend_from_slice(bytes)))
            .and_then(|()| file.put(&gzip(plain.heap(), &plain)?))
    } else {
        recording.session.export(export, &mut |bytes| file.put(bytes))
    };
    file.finish(written.map_err(Failure::from))
}
