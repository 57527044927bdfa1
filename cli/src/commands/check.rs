//! `perfcore check`.

use std::io::{self, Write};
use std::path::PathBuf;

use perfcore_core::collections::CompactSort;
use perfcore_core::format::{Metadata, RecordKind};
use perfcore_core::read::{Entry, Reader};
use perfcore_core::{Error, Fault, FaultKind, Warning, WarningKind};

use crate::failure::{Failure, Result};
use crate::options::{Arguments, Command, Flag};
use crate::output::{self, json::Json};
use crate::recording::{self, INPUT_FLAGS};
use perfcore::{Input, Recording};

pub static COMMAND: Command = Command {
    name: "check",
    summary: "Name each fault of a recording, with its offset",
    operands: recording::OPERANDS,
    runs_program: false,
    flags: &[INPUT_FLAGS, &[Flag::new("json", "Write JSON")]],
    run,
};

const MOST_LISTED: usize = 1000;

#[derive(Default)]
struct Findings {
    /// Each with the name of its file.
    faults: Vec<(String, Fault)>,
    unlisted: u64,
    /// Whether any of them is damage, listed or not.
    is_damaged: bool,
    samples: u64,
    /// Why the recording could not be read to its end.
    error: Option<String>,
}

impl Findings {
    fn is_valid(&self) -> bool {
        self.error.is_none() && !self.is_damaged
    }
}

fn run(arguments: &Arguments) -> Result<u8> {
    let mut out = output::stdout();
    let input = match recording::joined(arguments, &recording::paths(arguments)) {
        Err(Failure::NoResult(error)) if arguments.has("json") => {
            write_json(&mut out, &Findings { error: Some(error), ..Findings::default() })?;
            return Ok(out.flush().map(|()| 1)?);
        }
        input => input?,
    };
    let mut recording = recording::with_input(input, arguments)?;
    let findings = match recording.input.files().map(<[_]>::to_vec) {
        Some(files) => examine_each(&mut recording, &files, arguments)?,
        None => examine(&mut recording)?,
    };
    if arguments.has("json") {
        write_json(&mut out, &findings)?;
    } else {
        findings.faults.iter().try_for_each(|(file, fault)| writeln!(out, "{file}: {fault}"))?;
        let Findings { unlisted, samples, .. } = findings;
        if unlisted != 0 {
            writeln!(out, "{}", recording.error(format!("and {unlisted} more faults")))?;
        }
        let (verdict, advice) = match (findings.is_valid(), samples) {
            (true, _) => ("valid", ""),
            (false, 0) => ("damaged", ""),
            (false, _) => ("damaged", "; `perfcore repair` saves them"),
        };
        let summary = recording.error(format!("{verdict}, with {samples} whole samples{advice}"));
        writeln!(out, "{}", findings.error.as_ref().unwrap_or(&summary.to_string()))?;
    }
    out.flush()?;
    let is_passed_over = |it: &Warning<'_>| matches!(it.kind, WarningKind::PassedOver(_));
    recording.warnings().filter(is_passed_over).for_each(output::warn);
    Ok(u8::from(!findings.is_valid()))
}

/// Judges each of several files by itself.
fn examine_each(all: &mut Recording, files: &[PathBuf], arguments: &Arguments) -> Result<Findings> {
    let (mut sum, mut errors, mut records) = (Findings::default(), Vec::new(), 0);
    for path in files {
        let mut one = match Input::open(path) {
            Ok(input) => recording::with_input(input, arguments)?,
            Err(error) => {
                errors.push(error.to_string());
                continue;
            }
        };
        let Findings { mut faults, unlisted, is_damaged, samples, error } = examine(&mut one)?;
        let room = MOST_LISTED.saturating_sub(sum.faults.len()).min(faults.len());
        sum.is_damaged |= is_damaged;
        sum.unlisted += unlisted + faults.drain(room..).len() as u64;
        sum.faults.append(&mut faults);
        sum.samples += samples;
        records += sample_records(&one);
        errors.extend(error);
    }
    // Files may overlap, which only reading them together shows.
    all.session.reader = Reader::new(all.session.heap()).in_file_order();
    all.read_records(&mut |_: &Metadata, _: &Entry<'_>| Ok(()))?;
    sum.samples = sum.samples.saturating_sub(records.saturating_sub(sample_records(all)));
    Ok(Findings { error: (!errors.is_empty()).then(|| errors.join("\n")), ..sum })
}

fn sample_records(recording: &Recording) -> u64 {
    let mut counts = recording.session.reader.counts().iter();
    counts.find(|&(kind, _)| kind == RecordKind::SAMPLE).map_or(0, |(_, count)| count)
}

fn examine(recording: &mut Recording) -> Result<Findings> {
    let (mut faults, mut unlisted) = (Vec::new(), 0);
    let mut list = |fault: &Fault| {
        match fault.kind.is_damage() {
            true if faults.len() < MOST_LISTED => faults.push(*fault),
            true => unlisted += 1,
            false => {}
        }
        Ok(())
    };
    let (samples, checked) = recording.input.check(&mut recording.session.reader, &mut list);
    let error = checked.err();
    // That says nothing about the file.
    if error.as_ref().and_then(perfcore::Error::cause) == Some(Error::OutOfMemory) {
        return Err(recording.error("out of memory; raise --max-memory").into());
    }
    let error = error.map(|error| error.to_string());
    // Missing sections reach no sink, and what is no damage is enough as a sum.
    let is_summed =
        |kind: FaultKind| !kind.is_damage() || matches!(kind, FaultKind::MissingFeature(_));
    faults.extend(recording.session.reader.faults().iter().filter(|fault| is_summed(fault.kind)));
    faults.sort_compactly_by_key(|fault| (fault.file, fault.offset));
    let with_name = |fault: Fault| (recording.input.name_of(fault.file).to_string(), fault);
    let is_damaged = faults.iter().any(|fault| fault.kind.is_damage());
    Ok(Findings {
        faults: faults.into_iter().map(with_name).collect(),
        unlisted,
        is_damaged,
        samples,
        error,
    })
}

fn write_json(out: &mut dyn Write, findings: &Findings) -> io::Result<()> {
    Json::document(out, &mut |json| {
        json.key("valid")?.literal(findings.is_valid())?;
        json.key("samples")?.literal(findings.samples)?;
        findings.error.iter().try_for_each(|error| json.key("error")?.string(error))?;
        json.key("unlisted_faults")?.literal(findings.unlisted)?;
        json.key("faults")?.array(&findings.faults, |json, (file, fault)| {
            json.object(&mut |json| {
                json.key("kind")?.string(fault.kind.key())?;
                json.key("file")?.string(file)?;
                json.key("offset")?.literal(fault.offset)?;
                json.key("count")?.literal(fault.count)?;
                json.key("damage")?.literal(fault.kind.is_damage())?;
                json.key("message")?.string(fault.to_string())
            })
        })
    })
}
