//! The text of `--help`.

use std::io::{self, Write};

use super::{Command, Flag, Value};

const HELP_COLUMN: usize = 30;
const LINE_WIDTH: usize = 80;

pub fn write_help(out: &mut dyn Write, command: &Command) -> io::Result<()> {
    let usage = format!("perfcore {} [OPTIONS] {}", command.name, command.operands);
    writeln!(out, "{}\n\nUsage: {}\n", command.summary, usage.trim_end())?;
    for flag in command.all_flags().filter(|flag| !flag.help.is_empty()) {
        let mut line = format!("  {}", synopsis(flag));
        let mut has_words = line.len() + 2 > HELP_COLUMN;
        let mut is_full = has_words;
        for word in flag.whole_help().split(' ') {
            is_full |= has_words && line.len() + 1 + word.len() > LINE_WIDTH;
            if std::mem::take(&mut is_full) {
                writeln!(out, "{}", std::mem::take(&mut line))?;
            }
            line = format!("{line:0$} {word}", HELP_COLUMN - 1);
            has_words = true;
        }
        writeln!(out, "{line}")?;
    }
    Ok(())
}

pub(super) fn synopsis(flag: &Flag) -> String {
    let names = match (flag.short, flag.long) {
        (Some(short), "") => format!("-{short}"),
        (Some(short), long) => format!("-{short}, --{long}"),
        (None, long) => format!("    --{long}"),
    };
    let value = flag.value_name;
    match flag.value {
        Value::None => names,
        Value::Required | Value::Ids => format!("{names} {value}"),
        Value::Joined => format!("{names}[={value}]"),
        Value::Optional => format!("{names} [{value}]"),
    }
}
