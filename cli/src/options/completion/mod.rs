//! Completions for shells, from the same tables as `--help`.
//!
//! Each script gets the same list in place of `@ROWS@`. A row is `COMMAND|KIND|WORD|HELP`, where the
//! kind is `command` for one below COMMAND, `switch`, `value` for a flag that takes the next word, or
//! `program` if COMMAND's first operand starts another program's command line.

use super::{Command, Value};

/// The name of each shell's file, and its script.
const SCRIPTS: [(&str, &str); 3] = [
    ("perfcore.bash", include_str!("perfcore.bash")),
    ("_perfcore", include_str!("perfcore.zsh")),
    ("perfcore.fish", include_str!("perfcore.fish")),
];

/// The names and the contents of the files.
pub fn scripts(commands: &[&Command]) -> [(String, String); 3] {
    let mut rows = String::new();
    let mut add = |command: &str, kind: &str, word: &str, help: &str| {
        rows += "\\\n    '";
        for letter in format!("{command}|{kind}|{word}|{help}").chars() {
            match letter {
                // Only outside quotes do all three shells agree on these.
                '\'' | '\\' => rows.extend(['\'', '\\', letter, '\'']),
                _ => rows.push(letter),
            }
        }
        rows += "' ";
    };
    add("perfcore", "command", "help", "List the commands, or the options of one");
    add("perfcore", "switch", "--help", "List the commands");
    add("perfcore", "switch", "--version", "Print the version");
    for command in commands {
        let name = &format!("perfcore {}", command.name);
        let (above, word) = name.rsplit_once(' ').unwrap_or_default();
        add(above, "command", word, command.summary);
        add(&above.replacen("perfcore", "perfcore help", 1), "command", word, command.summary);
        add(name, "switch", "--help", "List the options");
        if command.runs_program {
            add(name, "program", "", "");
        }
        for flag in command.all_flags().filter(|flag| !flag.help.is_empty()) {
            let kind =
                if matches!(flag.value, Value::Required | Value::Ids) { "value" } else { "switch" };
            flag.short.inspect(|short| add(name, kind, &format!("-{short}"), flag.help));
            if !flag.long.is_empty() {
                add(name, kind, &format!("--{}", flag.long), flag.help);
                // Every switch has an opposite, but few are of use.
                let opposite = format!("--no-{}", flag.long);
                if flag.value == Value::None && flag.help.contains(&opposite) {
                    add(name, kind, &opposite, flag.help);
                }
            }
        }
    }
    SCRIPTS.map(|(name, script)| (name.into(), script.replace("@ROWS@", rows.trim_end())))
}
