//! `perfcore evlist`.

use std::io::Write;

use perfcore_core::escape::Text;
use perfcore_core::format::AttrFlags;

use crate::describe::{attr, header};
use crate::failure::Result;
use crate::options::{Arguments, Command, Flag};
use crate::output;
use crate::recording::{self, INPUT_FLAGS};

pub static COMMAND: Command = Command {
    name: "evlist",
    summary: "List a recording's events",
    operands: recording::OPERANDS,
    runs_program: false,
    flags: &[
        INPUT_FLAGS,
        &[
            Flag::new("freq", "Show how often each event was sampled").short('F'),
            Flag::new("group", "Show each group on one line").short('g'),
            Flag::new("verbose", "Show every field of each event's attribute").short('v'),
        ],
    ],
    run,
};

fn run(arguments: &Arguments) -> Result<u8> {
    if arguments.has("group") && (arguments.has("freq") || arguments.has("verbose")) {
        return Err(arguments.wrong_call("--group cannot be used with --freq or --verbose"));
    }
    let mut recording = recording::open(arguments)?;
    recording.session.reader.derive_events(false);
    recording.input.read_metadata(&mut recording.session.reader)?;
    let (metadata, mut out) = (recording.metadata(), output::stdout());
    for members in metadata.groups().map(|members| &metadata.events()[members]) {
        if arguments.has("group") && members.len() > 1 {
            writeln!(out, "{{{}}}", header::names(members, ","))?;
            continue;
        }
        for event in members {
            let (name, attr) = (Text(event.name()), event.attr());
            if arguments.has("verbose") {
                writeln!(out, "{name}: {}", attr::line(attr, ": "))?;
            } else if arguments.has("freq") {
                let unit = if attr.flags.has(AttrFlags::FREQ) { "freq" } else { "period" };
                writeln!(out, "{name}: sample_{unit}={}", attr.period_or_frequency)?;
            } else {
                writeln!(out, "{name}")?;
            }
        }
    }
    out.flush()?;
    recording.warnings().for_each(output::warn);
    Ok(0)
}
