//! `perfcore generate`.

use std::fs;
use std::io::Write;
use std::path::Path;

use perfcore_core::Heap;
use perfcore_core::generate::{self, Totals};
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
    ]],
    perf_only: "",
    run,
};

/// What is said of one file.
struct ManifestEntry {
    name: String,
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
    let (folder, heap, mut listed) = (Path::new(folder), Heap::global(), Vec::new());
    fs::create_dir_all(folder).map_err(Failure::io(folder))?;
    for (kind, count) in [("valid", count), ("damaged", damaged)] {
        let make = if kind == "valid" { generate::valid } else { generate::nearly_valid };
        for seed in (0..count).map(|index| first_seed.wrapping_add(index)) {
            let (name, recording) = (format!("{kind}-{seed}.data"), make(&heap, seed)?);
            let path = folder.join(&name);
            OutputFile::write_public(&path, Replace::Recordings, recording.bytes())
                .map_err(unwritable(&path))?;
            let totals = recording.totals().unwrap_or_default().to_vec();
            listed.push(ManifestEntry { name, totals, damage: recording.damage() });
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

fn write_file(json: &mut Json<'_>, file: &ManifestEntry) -> std::io::Result<()> {
    json.key("name")?.string(&file.name)?;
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
