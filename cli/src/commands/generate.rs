//! `perfcore generate`.

use std::fs;
use std::io::Write;
use std::path::Path;

use perfcore_core::Heap;
use perfcore_core::generate::{Dialect, Generated, Totals};
use perfcore_linux::output::{OutputFile, Replace};

use crate::failure::{Failure, Result};
use crate::options::{Arguments, Command, Flag};
use crate::output::{self, file::unwritable, json::Json};

pub static COMMAND: Command = Command {
    name: "generate",
    summary: "Fill a folder with made-up recordings, to test or fuzz a parser",
    operands: "FOLDER",
    runs_program: false,
    flags: &[&[
        Flag::new("count", "Make this many valid recordings (default 100)").short('n').value("N"),
        Flag::new("damaged", "Also make this many nearly valid ones (default: as many)").value("N"),
        Flag::new("seed", "The seed of the first of each; the next count up (default 0)")
            .value("N"),
        Flag::new("dialect", "Whose recordings to imitate, in turn: a list of perf-6.1 (default), perf-7.2, directory, stat, simpleperf and perfcore, or all")
            .value("LIST"),
        Flag::new("expected", "Write each sample's fields to NAME.expected, for `perfcore test-parser`"),
    ]],
    run,
};

/// What is said of one file.
struct ManifestEntry {
    name: String,
    dialect: Dialect,
    totals: Vec<Totals>,
    damage: Option<&'static str>,
}

fn run(arguments: &Arguments) -> Result<u8> {
    let [folder] = &arguments.operands[..] else {
        return Err(arguments.wrong_call("name one folder"));
    };
    let count = arguments.parsed("count", "a number")?.unwrap_or(100);
    let damaged = arguments.parsed("damaged", "a number")?.unwrap_or(count);
    let first_seed: u64 = arguments.parsed("seed", "a number")?.unwrap_or(0);
    let dialects = arguments.converted("dialect", "a list of dialects, or all", parse_dialects)?;
    let dialects = dialects.unwrap_or_else(|| vec![Dialect::Perf6]);
    let (folder, heap, mut listed) = (Path::new(folder), Heap::global(), Vec::new());
    fs::create_dir_all(folder).map_err(Failure::io(folder))?;
    for (kind, count) in [("valid", count), ("damaged", damaged)] {
        let make = if kind == "valid" { Dialect::valid } else { Dialect::nearly_valid };
        for seed in (0..count).map(|index| first_seed.wrapping_add(index)) {
            let dialect = dialects[(seed % dialects.len() as u64) as usize];
            let (name, recording) = (format!("{kind}-{seed}.data"), make(dialect, &heap, seed)?);
            save(&folder.join(&name), &recording, arguments.has("expected"))?;
            let totals = recording.totals().unwrap_or_default().to_vec();
            listed.push(ManifestEntry { name, dialect, totals, damage: recording.damage() });
        }
    }
    let mut out = output::stdout();
    Json::document(&mut out, &mut |json| {
        json.key("files")?
            .array(&listed, |json, file| json.object(&mut |json| write_file(json, file)))
    })?;
    out.flush()?;
    Ok(0)
}

fn parse_dialects(list: &str) -> Option<Vec<Dialect>> {
    let named = |name| Dialect::ALL.iter().copied().find(|dialect| dialect.name() == name);
    if list == "all" { Some(Dialect::ALL.to_vec()) } else { list.split(',').map(named).collect() }
}

fn save(path: &Path, recording: &Generated, wants_expected: bool) -> Result<()> {
    let write = |path: &Path, replace, contents: &[u8]| {
        OutputFile::write_public(path, replace, contents).map_err(unwritable(path))
    };
    let is_directory = recording.members().next().is_some();
    if path.exists() && path.is_dir() != is_directory {
        return Err(Failure::about(
            path,
            "it is of another dialect; generate into an empty folder",
        ));
    }
    if is_directory {
        fs::create_dir_all(path).map_err(Failure::io(path))?;
        write(&path.join("data"), Replace::Recordings, recording.bytes())?;
        for (index, member) in recording.members().enumerate() {
            write(&path.join(format!("data.{index}")), Replace::Recordings, member)?;
        }
    } else {
        write(path, Replace::Recordings, recording.bytes())?;
    }
    // The fields from an earlier run would be those of another recording.
    let beside = path.with_extension("expected");
    match recording.expected().filter(|_| wants_expected || beside.exists()) {
        Some(expected) => write(&beside, Replace::Outputs, expected),
        None => Ok(()),
    }
}

fn write_file(json: &mut Json<'_>, file: &ManifestEntry) -> std::io::Result<()> {
    json.key("name")?.string(&file.name)?;
    json.key("dialect")?.string(file.dialect.name())?;
    if let Some(damage) = file.damage {
        return json.key("damage")?.string(damage);
    }
    json.key("events")?.array(file.totals.iter().enumerate(), |json, (index, totals)| {
        json.object(&mut |json| {
            json.key("name")?.string(format!("event{index}"))?;
            json.key("samples")?.literal(totals.samples)?;
            json.key("period")?.literal(totals.period)
        })
    })
}
