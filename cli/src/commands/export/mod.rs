//! `perfcore export`.

#[cfg(feature = "parquet")]
mod parquet;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use perfcore::sql::{Dialect, SqlExport};
use perfcore::{Export, Format, Measure, Query, Recording, Warning};
use perfcore_core::bytes::file_name;
use perfcore_core::decompress::gzip;
use perfcore_linux::output::Replace;

use crate::failure::{Result, unless_closed};
use crate::options::{Arguments, Command, Flag, did_you_mean};
use crate::output;
use crate::output::export_file::{self as file, ExportFile};
use crate::recording;
use ExportKind::{Parquet, Profile, Script, Sqlite};

pub static COMMAND: Command = Command {
    name: "export",
    summary: "Write a recording as SQL, Parquet, pprof, folded stacks, a flame graph or a Firefox profile",
    operands: recording::OPERANDS,
    runs_program: false,
    flags: &[
        FLAGS,
        recording::INPUT_FLAGS,
        recording::FILTER_FLAGS,
        recording::SELECTION_FLAGS,
        recording::SYMBOL_FLAGS,
        recording::INLINE_FLAGS,
    ],
    run,
};

const FLAGS: &[Flag] = &[
    Flag::new("format", "postgresql, sqlite, sqlite-sql, parquet, pprof, folded, flamegraph or firefox")
        .value("FORMAT"),
    Flag::new("output", "Where to write (default: standard output); for parquet, a folder").short('o').value("FILE"),
    Flag::new("overwrite", "Replace the file even if it is a program, a database or a recording"),
    Flag::new("callchains", "Export whole stacks (default; or --no-callchains)"),
    Flag::new("append", "SQL: add the recording to a database, which is made if it is not there"),
    Flag::new("label", "SQL, parquet: the recording's name (default: its file name; for parquet, its host name)")
        .value("NAME"),
    Flag::new(
        "event",
        "folded, flamegraph: the event to show (default: the first with samples); firefox, parquet: the only one to write",
    )
    .short('e')
    .value("NAME"),
    Flag::new("weight", "folded, flamegraph: count period (the default) or samples").value("WHAT"),
    Flag::new("title", "flamegraph, firefox: the heading").value("TEXT"),
    Flag::new("hide-unresolved", "Leave out samples whose own address has no name").short('U'),
    Flag::new("quiet", "Leave out advice about missing names").short('q'),
];

/// What `--format` can name: SQL as text or as a file, a folder, or one of the core's formats.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ExportKind {
    Script(Dialect),
    Sqlite,
    Parquet,
    Profile(Format),
}

/// Each format's name, and the flags that it takes but some others do not.
const FORMATS: &[(&str, ExportKind, &[&str])] = &[
    ("postgresql", Script(Dialect::Postgresql), &["append", "label"]),
    ("sqlite", Sqlite, &["append", "label"]),
    ("sqlite-sql", Script(Dialect::Sqlite), &["append", "label"]),
    ("parquet", Parquet, &["label", "event"]),
    ("pprof", Profile(Format::Pprof), &["inline"]),
    ("folded", Profile(Format::Folded), &["inline", "event", "weight"]),
    ("flamegraph", Profile(Format::FlameGraph), &["inline", "event", "weight", "title"]),
    ("firefox", Profile(Format::Firefox), &["inline", "event", "title"]),
];

fn parse_format(arguments: &Arguments) -> Result<ExportKind> {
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
    let path = &arguments.path("output").unwrap_or(PathBuf::from("-"));
    let measure = arguments.converted("weight", "period or samples", |name| match name {
        "period" => Some(Measure::Period),
        "samples" => Some(Measure::Samples),
        _ => None,
    })?;
    if format == Sqlite && path == Path::new("-") {
        return Err(arguments.wrong_call("--format sqlite needs -o FILE; sqlite-sql writes text"));
    }
    if format == Sqlite && arguments.has("append") && arguments.has("overwrite") {
        return Err(arguments.wrong_call("choose one of --append and --overwrite"));
    }
    if format == Parquet {
        return add_to_folder(arguments, path);
    }
    let recording = &mut recording::open(arguments)?;
    let mut query = query(arguments, recording)?;
    // pprof has lines, and a line may belong to an inlined function even where there is no stack.
    let is_pprof = format == Profile(Format::Pprof);
    let inlines = arguments.switch("inline").or(is_pprof.then_some(true));
    query = inlines.into_iter().fold(query, Query::inlines);

    let mut warnings = Vec::new();
    let warn = &mut |warning: Warning<'_>| {
        if !(warning.is_about_names() && arguments.has("quiet")) {
            warnings.push(warning.to_string());
        }
    };
    let name = file_name(recording.input.name().0).to_vec();
    let text = |flag| arguments.value(flag).map(OsStrExt::as_bytes);
    let label = text("label").unwrap_or(&name);
    let appends = arguments.has("append");
    let replace = |usual| if arguments.has("overwrite") { Replace::Anything } else { usual };
    let create = || {
        file::create_for_export(path, replace(Replace::Outputs)).map(|it| ExportFile::new(it, path))
    };
    unless_closed(match format {
        #[cfg(feature = "sqlite")]
        Sqlite => {
            let sql = SqlExport { dialect: Dialect::Sqlite, appends, label, query, warn };
            let new = (!appends).then_some(replace(Replace::Nothing));
            file::write_database(path, new, |real| sql.write_database(recording, real, path))
        }
        #[cfg(not(feature = "sqlite"))]
        Sqlite => Err(crate::failure::Failure::NoResult(
            "this build has no SQLite; use `--format sqlite-sql | sqlite3 -bail FILE`".to_owned(),
        )),
        Parquet => unreachable!("it has returned above"),
        Script(dialect) => {
            if output::file::is_stdout(path) {
                recording::stream(recording);
            }
            let mut file = create()?;
            let sql = SqlExport { dialect, appends, label, query, warn };
            let written = sql.write_script(recording, &mut |bytes| file.put(bytes));
            file.finish(written)
        }
        Profile(format) => {
            let file = create()?;
            if is_pprof && file.is_terminal() {
                return Err(arguments.wrong_call("pprof is binary; give -o FILE"));
            }
            let mut export = Export::new(format, query).title(text("title").unwrap_or(&name));
            recording.read(export.query())?;
            if arguments.has("event") || matches!(format, Format::Folded | Format::FlameGraph) {
                export = export.event(recording.choose_event(text("event"), warn)?);
            }
            write_profile(file, recording, &export.measure(measure.unwrap_or_default()))
        }
    })?;
    recording::warnings(recording, arguments).iter().chain(&warnings).for_each(output::warn);
    Ok(0)
}

/// The samples and the frames that the flags ask for.
fn query(arguments: &Arguments, recording: &mut Recording) -> Result<Query> {
    let query = recording::narrow(arguments, recording, Query::default().call_graphs(true))?;
    Ok(if arguments.switch("callchains") == Some(false) { query.max_stack(0) } else { query })
}

fn add_to_folder(arguments: &Arguments, folder: &Path) -> Result<u8> {
    if folder == Path::new("-") || folder == Path::new("") {
        return Err(arguments.wrong_call("--format parquet needs -o FOLDER"));
    }
    if arguments.has("overwrite") {
        return Err(arguments.wrong_call("--format parquet takes no --overwrite; it only adds"));
    }
    #[cfg(feature = "parquet")]
    return parquet::run(arguments, folder);
    #[cfg(not(feature = "parquet"))]
    Err(crate::failure::Failure::NoResult(
        "this build lacks the feature `parquet`; copy the recording to a host with the default build"
            .to_owned(),
    ))
}

/// Writes a recording that was read.
pub fn write_profile(
    mut file: ExportFile,
    recording: &mut Recording,
    export: &Export<'_>,
) -> Result<()> {
    let written = if export.format() == Format::Pprof {
        // The output is not counted against --max-memory.
        let mut plain = perfcore_core::collections::Vec::new(&perfcore_core::Heap::global());
        (recording.session.export(export, &mut |bytes| plain.extend_from_slice(bytes)))
            .and_then(|()| file.put(&gzip(plain.heap(), &plain)?))
    } else {
        recording.session.export(export, &mut |bytes| file.put(bytes))
    };
    if written == Err(perfcore_core::Error::NothingKept) {
        return Err(recording.nothing_kept(export.query(), export.chosen_event()).into());
    }
    file.finish(written)
}
