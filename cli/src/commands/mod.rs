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
#[cfg(feature = "drop-in")]
mod config;
#[cfg(feature = "drop-in")]
mod data;
#[cfg(feature = "export")]
mod diff;
mod evlist;
#[cfg(feature = "export")]
mod export;
#[cfg(feature = "upkeep")]
mod generate;
mod global;
#[cfg(feature = "drop-in")]
mod inject;
#[cfg(feature = "drop-in")]
mod kallsyms;
mod list;
#[cfg(feature = "tracing")]
mod probe;
mod profile;
mod record;
#[cfg(feature = "upkeep")]
mod repair;
mod report;
#[cfg(feature = "tracing")]
mod sched;
mod script;
mod stat;
#[cfg(feature = "upkeep")]
mod test_parser;
#[cfg(feature = "tui")]
mod top;
#[cfg(feature = "tracing")]
mod trace;
mod version;

use std::ffi::{OsStr, OsString};
use std::io::Write;

use perfcore_core::escape::Text;

use crate::failure::{Failure, Result};
use crate::options::{self, Arguments, Command, did_you_mean, lacking};
use crate::output;

const GROUPS: &[(&str, &[&Command])] = &[
    ("Start here", &[&profile::COMMAND]),
    ("Measure", &[&record::COMMAND, &stat::COMMAND, &list::COMMAND]),
    #[cfg(feature = "tui")]
    ("Watch", &[&top::COMMAND]),
    #[cfg(feature = "tracing")]
    ("Trace", &[&sched::COMMAND, &trace::COMMAND, &probe::COMMAND]),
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
    (
        "For programs that drive Linux perf",
        &[
            #[cfg(feature = "drop-in")]
            &config::COMMAND,
            #[cfg(feature = "drop-in")]
            &data::COMMAND,
            #[cfg(feature = "drop-in")]
            &inject::COMMAND,
            #[cfg(feature = "drop-in")]
            &kallsyms::COMMAND,
            &version::COMMAND,
        ],
    ),
];

/// Each is named by a command and its first operand.
const SUBCOMMANDS: &[&Command] = &[
    &stat::RECORD,
    &stat::REPORT,
    #[cfg(feature = "drop-in")]
    &data::CONVERT,
    #[cfg(feature = "tracing")]
    &sched::RECORD,
    #[cfg(feature = "tracing")]
    &sched::LATENCY,
    #[cfg(feature = "tracing")]
    &sched::TIMEHIST,
];

fn all() -> impl Iterator<Item = &'static Command> {
    GROUPS.iter().flat_map(|(_, commands)| commands.iter().copied())
}

/// Runs the command that `words` name, and returns its exit status.
pub fn run(mut words: Vec<OsString>) -> Result<u8> {
    global::take_options(&mut words)?;
    if words.is_empty() {
        write_overview(&mut std::io::stderr())?;
        return Ok(2);
    }
    let name = words.remove(0).to_string_lossy().into_owned();
    let mut out = output::stdout();
    match (name.as_str(), words.first()) {
        ("--version" | "-v" | "-V" | "-vv", _) => version::write(&mut out, name == "-vv")?,
        ("--list-cmds", _) => {
            all().try_for_each(|command| write!(out, "{} ", command.name))?;
            writeln!(out)?;
        }
        ("--list-opts", _) => writeln!(out, "{}", global::OPTIONS)?,
        ("--help" | "-h" | "help", None) => write_overview(&mut out)?,
        ("help", Some(flag)) if flag == "--man" || flag == "--completions" => {
            let flag = Text(flag.as_encoded_bytes());
            match &words[1..] {
                #[cfg(feature = "upkeep")]
                [folder] => write_manual(words[0] == "--man", folder.as_ref())?,
                _ if cfg!(feature = "upkeep") => {
                    return Err(Failure::WrongCall(format!(
                        "{flag} takes one folder, to write its files to"
                    )));
                }
                _ => {
                    return Err(Failure::WrongCall(format!(
                        "{flag} needs a build with the feature `upkeep`"
                    )));
                }
            }
        }
        #[cfg(feature = "android")]
        (crate::measure::app::INSIDE_FLAG, Some(descriptors)) => {
            drop(out);
            crate::measure::app::enter(descriptors)?;
            return run(words.split_off(1));
        }
        ("--help" | "-h" | "help", Some(topic)) => {
            let command = find(&topic.to_string_lossy())?;
            let inner = words.get(1).and_then(|word| subcommand(command, word));
            write_help(&mut out, inner.unwrap_or(command))?;
        }
        _ => {
            let (command, arguments) = parse(find(&name)?, words)?;
            if let Some(arguments) = arguments {
                drop(out);
                #[cfg(feature = "drop-in")]
                let arguments = options::settings::apply(arguments)?;
                return (command.run)(&arguments);
            }
            write_help(&mut out, command)?;
        }
    }
    out.flush()?;
    Ok(0)
}

fn find(name: &str) -> Result<&'static Command> {
    all().find(|command| command.name == name).ok_or_else(|| {
        if let Some(refusal) = lacking::refusal(lacking::TOP_LEVEL, name) {
            return Failure::WrongCall(refusal);
        }
        let hint = did_you_mean(name, all().map(|command| command.name));
        let name = Text(name.as_bytes());
        let kind = if name.0.starts_with(b"-") { "option" } else { "command" };
        Failure::WrongCall(format!("unknown {kind} '{name}'{hint}; see `perfcore --help`"))
    })
}

fn subcommands(command: &Command) -> impl Iterator<Item = (&'static str, &'static Command)> {
    let word = |inner: &Command| inner.name.strip_prefix(command.name)?.strip_prefix(' ');
    SUBCOMMANDS.iter().filter_map(move |&inner| Some((word(inner)?, inner)))
}

fn subcommand(command: &Command, word: &OsStr) -> Option<&'static Command> {
    subcommands(command).find(|&(name, _)| name == word).map(|(_, inner)| inner)
}

/// The command that is meant, and its arguments unless help was asked for.
fn parse(
    command: &'static Command,
    mut words: Vec<OsString>,
) -> Result<(&'static Command, Option<Arguments>)> {
    let Some(arguments) = options::parse(command, words.clone())? else {
        return Ok((command, None));
    };
    let at = words.len() - arguments.operands.len();
    let is_program = words[..at].last().is_some_and(|word| word == "--");
    // A recording may have the name of one of perf's commands.
    let word = arguments
        .operands
        .first()
        .filter(|it| !is_program && (command.runs_program || !std::path::Path::new(it).exists()));
    if let Some(refusal) = word.and_then(|word| lacking::refusal(command.name, word.to_str()?)) {
        return Err(arguments.wrong_call(refusal));
    }
    match arguments.operands.first().and_then(|word| subcommand(command, word)) {
        Some(inner) if !is_program => {
            // Flags may stand on both sides of the word, so the line is read again without it.
            words.remove(at);
            Ok((inner, options::parse(inner, words)?))
        }
        _ => Ok((command, Some(arguments))),
    }
}

fn write_help(out: &mut dyn Write, command: &Command) -> std::io::Result<()> {
    options::write_help(out, command)?;
    for (index, (word, inner)) in subcommands(command).enumerate() {
        if index == 0 {
            writeln!(out, "\nIts commands, which each have a --help:")?;
        }
        writeln!(out, "  {word:10}{}", inner.summary)?;
    }
    Ok(())
}

/// For `make install`: what `help --man` or `help --completions` writes.
#[cfg(feature = "upkeep")]
fn write_manual(is_pages: bool, folder: &std::path::Path) -> Result<()> {
    use options::{completion, man};
    use perfcore_linux::output::{OutputFile, Replace};
    let mut commands = Vec::new();
    for command in all() {
        commands.push(command);
        commands.extend(subcommands(command).map(|it| it.1));
    }
    let mut files = Vec::new();
    if is_pages {
        files.extend(commands.iter().map(|it| (man::page_name(it) + ".1", man::command_page(it))));
        files.push(("perfcore.1".into(), man::overview_page(commands.into_iter())));
    } else {
        files.extend(completion::scripts(&commands));
    }
    std::fs::create_dir_all(folder).map_err(Failure::io(folder))?;
    for (name, text) in files {
        let path = folder.join(name);
        OutputFile::write_public(&path, Replace::Outputs, text.as_bytes())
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
