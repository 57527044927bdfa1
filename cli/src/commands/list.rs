//! `perfcore list`.

use std::io::Write;

use perfcore_core::escape::Text;
use perfcore_linux::measure::event::{self, Category, matches_glob};
use perfcore_linux::measure::{Counters, Notes, Scope, System, Target, parse_events};

use crate::failure::{Failure, Result};
use crate::options::{Arguments, Command, Flag};
use crate::output::{self, json::Json};

pub const COMMAND: Command = Command {
    name: "list",
    summary: "List the events that this machine has",
    operands: "[hw | sw | cache | pmu | tracepoint | PATTERN]...",
    runs_program: false,
    flags: &[&[
        Flag::new("raw-dump", "Print only the names, on one line"),
        Flag::new("json", "Write an array of JSON objects").short('j').drop_in(),
        Flag::ignored("desc").short('d'),
        Flag::ignored("long-desc").short('v'),
        Flag::ignored("deprecated"),
    ]],
    run,
};

/// The words that choose a category, and the label of its events.
fn words(category: Category) -> (&'static [&'static str], &'static str) {
    match category {
        Category::Hardware => (&["hw", "hardware"], "Hardware event"),
        Category::Software => (&["sw", "software"], "Software event"),
        Category::Tool => (&["sw", "software", "tool"], "Tool event"),
        Category::Cache => (&["cache", "hwcache"], "Hardware cache event"),
        Category::Pmu => (&["pmu"], "Kernel PMU event"),
        Category::Tracepoint => (&["tracepoint"], "Tracepoint event"),
    }
}

fn run(arguments: &Arguments) -> Result<u8> {
    let system = crate::measure::system();
    let wanted: Vec<_> = arguments.operands.iter().map(|word| word.to_string_lossy()).collect();
    let is_category =
        |word: &str| Category::ALL.iter().any(|&category| words(category).0.contains(&word));
    let patterns: Vec<_> =
        wanted.iter().filter(|word| !is_category(word)).map(|word| format!("*{word}*")).collect();
    let (mut out, mut listed, mut withheld) = (output::stdout(), 0, Vec::new());
    let is_json = cfg!(feature = "drop-in") && arguments.has("json");
    if is_json && arguments.has("raw-dump") {
        return Err(arguments.wrong_call("choose one of --json and --raw-dump"));
    }
    out.write_all(if is_json { b"[\n" } else { b"" })?;
    for category in Category::ALL {
        let (choices, label) = words(category);
        let takes_all = wanted.is_empty() || wanted.iter().any(|word| choices.contains(&&**word));
        if !takes_all && patterns.is_empty() {
            continue;
        }
        let events = event::list(&system, category).map_err(|it| withheld.push(it.to_string()));
        let is_match = |name: &String| patterns.iter().any(|pattern| matches_glob(pattern, name));
        for names in events.into_iter().flatten().filter(|it| takes_all || it.iter().any(is_match))
        {
            if matches!(category, Category::Hardware | Category::Cache) {
                match can_count(&system, &names[0]) {
                    Ok(true) => {}
                    Ok(false) => continue,
                    Err(error) if withheld.is_empty() => withheld.push(error.to_string()),
                    Err(_) => {}
                }
            }
            listed += 1;
            match arguments.has("raw-dump") {
                _ if is_json => write_json(&mut out, category, &names, listed == 1)?,
                true => write!(out, "{} ", Text(names[0].as_bytes()))?,
                false => writeln!(out, "  {:<50} [{label}]", Text(names.join(" OR ").as_bytes()))?,
            }
        }
    }
    if arguments.has("raw-dump") {
        writeln!(out)?;
    }
    out.write_all(if is_json { b"]\n" } else { b"" })?;
    out.flush()?;
    withheld.iter().for_each(output::warn);
    if listed == 0 && withheld.is_empty() {
        let problem = "this machine has no such event; `perfcore list` shows all that it has";
        return Err(Failure::NoResult(problem.into()));
    }
    Ok(u8::from(listed == 0))
}

/// With the keys of perf 7.2.
fn write_json(
    out: &mut dyn Write,
    category: Category,
    names: &[String],
    is_first: bool,
) -> std::io::Result<()> {
    let (unit, names) = match category {
        // A PMU's event is listed first with its PMU, and then without.
        Category::Pmu => (names[0].split('/').next().unwrap_or(""), vec![&names[1], &names[0]]),
        Category::Hardware | Category::Cache => ("cpu", names.iter().collect()),
        _ => (words(category).0.last().copied().unwrap_or(""), names.iter().collect()),
    };
    out.write_all(if is_first { b"" } else { b"," })?;
    Json::document(out, &mut |json| {
        json.key("Unit")?.string(unit)?;
        ["EventName", "EventAlias"]
            .iter()
            .zip(&names)
            .try_for_each(|(key, name)| json.key(key)?.string(name))?;
        json.key("EventType")?.string(words(category).1)
    })
}

/// Only opening a generic event tells whether the processor has it.
fn can_count(system: &System, name: &str) -> perfcore_linux::measure::Result<bool> {
    let mut events = Vec::new();
    parse_events(system, name, &mut events)?;
    let target =
        Target { scope: Scope::Threads(vec![std::process::id()]), cpus: None, inherit: false };
    let counters = Counters::open(system, &events, &target, &mut Notes::default())?;
    Ok(counters.events().iter().any(|open| open.unsupported.is_none()))
}
