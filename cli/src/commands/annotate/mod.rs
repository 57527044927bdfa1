//! `perfcore annotate`.

pub mod annotator;
mod binary;
mod build_time;
mod code;
mod json;
pub mod model;
mod objdump;
mod references;
pub mod samples;
mod search;
mod session;
mod sources;
mod style;
mod text;
#[cfg(any(feature = "tui", feature = "html"))]
mod viewing;

use std::io::Write;

use crate::describe::dump;
use crate::failure::Result;
use crate::options::{Arguments, Command, Flag};
use crate::output;
use crate::recording;
use crate::viewers;
use session::Session;

pub const COMMANDS: &[&Command] = &[&COMMAND];

static COMMAND: Command = Command {
    name: "annotate",
    summary: "Show the hot instructions and source lines of functions",
    operands: "[SYMBOL]",
    runs_program: false,
    flags: &[
        recording::INPUT_FLAGS,
        session::FLAGS,
        recording::SELECTION_FLAGS,
        style::FLAGS,
        annotator::FLAGS,
        recording::SYMBOL_FLAGS,
        dump::FLAGS,
        viewers::FLAGS,
        &[Flag::new("quiet", "Give no warnings").short('q'), Flag::ignored("modules").short('m')],
    ],
    perf_only: "--ignore-vmlinux --itrace --stdio2",
    run,
};

fn run(arguments: &Arguments) -> Result<u8> {
    if arguments.has("dump-raw-trace") {
        return dump::run(recording::open(arguments)?);
    }
    let style = style::Style::parse(arguments)?;
    let viewer = viewers::choose(arguments, &["stdio-color", "verbose"])?;
    let mut session = Session::open(arguments, viewer)?;
    #[cfg(any(feature = "tui", feature = "html"))]
    if let Some(viewer) = viewer {
        return session.show(viewer, arguments).map(|()| 0);
    }
    session.annotator.needs_lines = style.names_lines || arguments.has("json");
    let mut out = output::stdout();
    let outcome = match arguments.has("json") {
        true => session.write_json(&mut out, &style),
        false => session.write_text(&mut out, &style),
    };
    out.flush()?;
    if !arguments.has("quiet") {
        session.warnings().iter().for_each(output::warn);
    }
    outcome.map(|()| 0)
}
