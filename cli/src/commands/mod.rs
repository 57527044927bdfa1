//! The list of commands, and the choice between them.

#[cfg(feature = "annotate")]
pub mod annotate;
#[cfg(feature = "upkeep")]
mod archive;
#[cfg(feature = "upkeep")]
mod buildid_cache;
mod buildid_list;
#[cfg(feature = "upkeep")]
mod check;
#[cfg(feature = "export")]
mod diff;
mod evlist;
#[cfg(feature = "export")]
mod export;
#[cfg(feature = "upkeep")]
mod generate;
mod list;
mod profile;
mod record;
#[cfg(feature = "upkeep")]
mod repair;
mod report;
mod script;
mod stat;
#[cfg(feature = "upkeep")]
mod test_parser;
#[cfg(feature = "tui")]
mod top;

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::Path;

use perfcore_core::escape::Text;
use perfcore_linux::output::{OutputFile, Replace};

use crate::failure::{Failure, Result};
use crate::options::{self, Command, did_you_mean, man};
use crate::output;

const GROUPS: &[(&str, &[&Command])] = &[
    ("Start here", &[&profile::COMMAND]),
    ("Measure", &[&record::COMMAND, &stat::COMMAND, &list::COMMAND]),
    #[cfg(feature = "tui")]
    ("Watch", &[&top::COMMAND]),
    (
        "Read a recording",
        &[
            &report::COMMAND,
            &script::COMMAND,
            &buildid_list::COMMAND,
            &evlist::COMMAND,
            #[cfg(feature = "upkeep")]
            &check::COMMAND,
            #[cfg(feature = "upkeep")]
            &repair::COMMAND,
            #[cfg(feature = "upkeep")]
            &generate::COMMAND,
            #[cfg(feature = "upkeep")]
            &test_parser::COMMAND,
        ],
    ),
    #[cfg(feature = "annotate")]
    ("Read the code", annotate::COMMANDS),
    #[cfg(feature = "export")]
    ("Compare and convert", &[&diff::COMMAND, &export::COMMAND]),
    #[cfg(feature = "upkeep")]
    ("Keep binaries", &[&archive::COMMAND, &buildid_cache::COMMAND]),
];

fn all() -> impl Iterator<Item = &'static Command> {
    GROUPS.iter().flat_map(|(_, commands)| commands.iter().copied())
}

/// Runs the command that `words` name, and returns its exit status.
pub fn run(mut words: Vec<OsString>) -> Result<u8> {
    if words.is_empty() {
        write_overview(&mut std::io::stderr())?;
        return Ok(2);
    }
    let name = words.remove(0).to_string_lossy().into_owned();
    let mut out = output::stdout();
    match (name.as_str(), words.first()) {
        ("--version" | "-v" | "-V" | "version", _) => {
            writeln!(out, "perfcore version {}", env!("CARGO_PKG_VERSION"))?;
        }
        ("--help" | "-h" | "help", None) => write_overview(&mut out)?,
        ("help", Some(flag)) if flag == "--man" && words.len() == 2 => {
            write_man_pages(words[1].as_ref())?
        }
        ("--help" | "-h" | "help", Some(topic)) => {
            options::write_help(&mut out, find(&topic.to_string_lossy())?)?;
        }
        // There is never a pager.
        ("--no-pager", _) => {
            drop(out);
            return run(words);
        }
        _ => {
            let command = find(&name)?;
            if let Some(arguments) = options::parse(command, words)? {
                drop(out);
                return (command.run)(&arguments);
            }
            options::write_help(&mut out, command)?;
        }
    }
    out.flush()?;
    Ok(0)
}

fn find(name: &str) -> Result<&'static Command> {
    all().find(|command| command.name == name).ok_or_else(|| {
        let hint = did_you_mean(name, all().map(|command| command.name));
        let name = Text(name.as_bytes());
        Failure::WrongCall(format!("unknown command '{name}'{hint}; see `perfcore --help`"))
    })
}

/// For `make install`.
fn write_man_pages(folder: &Path) -> Result<()> {
    let pages =
        all().map(|command| (format!("perfcore-{}.1", command.name), man::command_page(command)));
    fs::create_dir_all(folder).map_err(Failure::io(folder))?;
    for (name, page) in pages.chain([("perfcore.1".into(), man::overview_page(all()))]) {
        let path = folder.join(name);
        OutputFile::write_public(&path, Replace::Outputs, page.as_bytes())
            .map_err(output::file::unwritable(&path))?;
    }
    Ok(())
}

fn write_overview(out: &mut dyn Write) -> std::io::Result<()> {
    writeln!(out, "Usage: perfcore COMMAND [OPTIONS]")?;
    for (title, commands) in GROUPS {
        writeln!(out, "\n{title}:")?;
        for command in *commands {
            writeln!(out, "  {:15}{}", command.name, command.summary)?;
        }
    }
    writeln!(out, "\n`perfcore COMMAND --help` lists a command's options.")
}
