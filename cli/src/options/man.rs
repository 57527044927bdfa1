//! Manual pages, from the same tables as `--help`.

use super::Command;
use super::help::synopsis;

fn escaped(text: &str) -> String {
    format!("\\&{}", text.replace('\\', "\\e").replace('-', "\\-"))
}

fn start(name: &str, summary: &str, usage: &str) -> String {
    format!(
        ".TH {} 1 \"\" \"perfcore {}\"\n.SH NAME\n{name} \\- {summary}\n.SH SYNOPSIS\n{}\n",
        name.to_uppercase(),
        env!("CARGO_PKG_VERSION"),
        escaped(usage.trim_end())
    )
}

/// Such as `perfcore-stat-record`.
pub fn page_name(command: &Command) -> String {
    format!("perfcore-{}", command.name.replace(' ', "-"))
}

/// The page `perfcore-NAME(1)`.
pub fn command_page(command: &Command) -> String {
    let usage = format!("perfcore {} [OPTIONS] {}", command.name, command.operands);
    let mut page = start(&page_name(command), command.summary, &usage);
    page += ".SH OPTIONS\n";
    for flag in command.all_flags().filter(|flag| !flag.help.is_empty()) {
        let names = escaped(synopsis(flag).trim());
        page += &format!(".TP\n.B {names}\n{}\n", escaped(&flag.whole_help()));
    }
    page + ".SH SEE ALSO\n.BR perfcore (1)\n"
}

/// The page `perfcore(1)`.
pub fn overview_page<'a>(commands: impl Iterator<Item = &'a Command>) -> String {
    let mut page = start(
        "perfcore",
        "count, record and report Linux perf events",
        "perfcore COMMAND [OPTIONS]",
    );
    page += ".SH COMMANDS\n";
    for command in commands {
        let summary = escaped(command.summary);
        page += &format!(".TP\n.BR {} (1)\n{summary}\n", page_name(command).replace('-', "\\-"));
    }
    page + ".SH EXIT STATUS\n0 with a result, 1 with none, and 2 for a wrong call.\n\
        A command that runs another program passes on that program's status.\n"
}
