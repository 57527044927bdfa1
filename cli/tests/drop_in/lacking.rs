//! docs/perf.md says what is missing. These tests hold it to the program, and to Linux perf's own lists.

use std::collections::BTreeSet;

use crate::support::{Sandbox, assert_has, workspace};

/// Stands for perf's commands and global options.
const TOP_LEVEL: &str = "perf";

/// Each command, a name such as `-S/--snapshot` that it lacks, and what to use instead.
fn documented() -> Vec<(String, String, String)> {
    let page = std::fs::read_to_string(workspace().join("docs/perf.md")).unwrap();
    let quoted = |cell: &str| Vec::from_iter(cell.split('`').skip(1).step_by(2).map(str::to_owned));
    let mut found = Vec::new();
    for row in
        page.split_once("## What is missing").unwrap().1.lines().filter(|it| it.starts_with("| `"))
    {
        let cells: Vec<&str> = row.split('|').map(str::trim).collect();
        for command in quoted(cells[1]) {
            found.extend(
                quoted(cells[2]).into_iter().map(|name| (command.clone(), name, cells[3].into())),
            );
        }
    }
    found
}

fn call(command: &str, rest: &str) -> String {
    format!("{} {rest}", if command == TOP_LEVEL { "" } else { command })
}

#[test]
fn all_that_the_page_lists_is_refused_by_name_with_its_remedy() {
    let (sandbox, documented) = (Sandbox::new(), documented());
    assert!(documented.len() > 200);
    for (command, names, instead) in documented {
        for name in names.split('/') {
            let ran = sandbox.perfcore(&call(&command, name));
            ran.assert_says(2, "perfcore lacks Linux perf's");
            assert_has(&ran.stderr.to_lowercase(), &format!(" {names}; {instead}").to_lowercase());
        }
    }
}

#[test]
fn all_that_is_refused_by_name_is_on_the_page() {
    let listed = BTreeSet::from_iter(documented().into_iter().map(|row| (row.0, row.1)));
    let source = include_str!("../../src/options/lacking.rs");
    let rows =
        source.lines().filter(|line| line.starts_with(char::is_lowercase) && line.contains('|'));
    let mut refused = BTreeSet::new();
    for cells in rows.map(|row| Vec::from_iter(row.split('|'))) {
        for command in cells[0].split(',') {
            refused.extend(cells[1].split(' ').map(|name| (command.to_owned(), name.to_owned())));
        }
    }
    assert_eq!(refused.symmetric_difference(&listed).next(), None);
}

#[test]
#[ignore = "needs perf"]
fn each_command_and_flag_of_perf_is_taken_or_refused_by_name() {
    let (sandbox, mut tried) = (Sandbox::new(), 0);
    let mut is_taken = |command: &str, name: &str| {
        // A flag that takes a value swallows the first.
        let ran = sandbox.perfcore(&call(command, &format!("{name} --help --help")));
        let is_help = ran.stderr.contains("unknown command '--help'")
            || ran.stderr.contains("unknown option '--help'");
        let is_taken = ran.status == Some(0) || is_help;
        assert!(is_taken || ran.stderr.contains("lacks Linux perf's"), "{command} {name}: {ran:?}");
        tried += 1;
        is_taken
    };
    let listed = |line: &str| sandbox.shell(&format!("{line} 2>&1 || true")).ok();
    listed("perf --list-opts").split_whitespace().for_each(|name| _ = is_taken(TOP_LEVEL, name));
    let commands = listed("perf --list-cmds");
    // perf's `archive` is a script, and its `check` is another command than ours.
    let is_ours =
        |name: &&str| is_taken(TOP_LEVEL, name) && !["help", "archive", "check"].contains(name);
    let taken = Vec::from_iter(commands.split_whitespace().filter(is_ours));
    let inner = ["stat report", "sched latency", "sched timehist", "data convert"];
    for command in taken.into_iter().filter(|&name| name != "data").chain(inner) {
        for line in listed(&format!("perf {command} -h")).lines() {
            let is_flag = line.starts_with("    -") || line.starts_with("        --");
            let words = line.split([' ', ',', '[', '=']).filter(|word| is_flag && !word.is_empty());
            words
                .take_while(|word| word.starts_with('-'))
                .for_each(|name| _ = is_taken(command, name));
        }
    }
    assert!(tried > 700, "{tried}");
}

#[test]
fn options_before_the_command_and_the_name_perf_change_nothing() {
    let sandbox = crate::known_profile();
    let usual = sandbox.perfcore("evlist").ok();
    let line = format!(
        "ln -s {} perf; ./perf --no-pager -p --debug verbose=1 --buildid-dir=cache evlist",
        crate::support::PERFCORE
    );
    assert_eq!(sandbox.shell(&line).ok(), usual);
    sandbox.perfcore("--debug").assert_says(2, "needs a value");
    let options = sandbox.shell("./perf version --build-options").ok();
    assert!(options.starts_with(&sandbox.perfcore("--version").ok()));
    assert_has(&options, "  zstd: [ on  ]\n");
    assert_has(&sandbox.perfcore("--list-cmds").ok(), " inject ");
}
