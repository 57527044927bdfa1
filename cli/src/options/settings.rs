//! What Linux perf's settings mean here: each stands for a flag that the command line may override.

use std::path::PathBuf;

use perfcore_core::escape::Text;

use super::config::{self, ConfigFile, Setting, truth};
use super::{Arguments, Occurrence};
use crate::failure::{Failure, Result};
use crate::output;

#[derive(Clone, Copy)]
enum Meaning {
    /// The flag's value.
    Value,
    /// Yes gives the flag.
    On,
    /// No gives its opposite.
    Off,
    /// Yes gives its opposite.
    Hides,
    /// This value gives the flag.
    When(&'static str),
    /// What `-g` records by.
    RecordMode,
    /// The size of the copies of stacks, where the mode is `dwarf` and gives none.
    DumpSize,
    /// The cache of binaries.
    Cache,
    /// It cannot change a result.
    Nothing,
}

use Meaning::*;

/// The setting, the commands that it is for, its flag there, and how its value becomes that flag.
const SETTINGS: &[(&str, &str, &str, Meaning)] = &[
    ("annotate.demangle", "annotate", "demangle", Off),
    ("annotate.disassembler_style", "annotate report", "disassembler-style", Value),
    ("annotate.hide_src_code", "annotate report", "source", Hides),
    ("annotate.objdump", "annotate report", "objdump", Value),
    ("annotate.show_nr_samples", "annotate", "show-nr-samples", On),
    ("annotate.show_total_period", "annotate", "show-total-period", On),
    ("buildid.dir", "", "", Cache),
    ("call-graph.order", "report", "call-graph", Value),
    ("call-graph.print-type", "report", "call-graph", Value),
    ("call-graph.record-mode", "record top", "call-graph", RecordMode),
    ("call-graph.sort-key", "report", "call-graph", Value),
    ("call-graph.threshold", "report", "call-graph", Value),
    ("diff.compute", "diff", "compute", Value),
    ("hist.percentage", "report top diff", "percentage", Value),
    ("record.aio", "", "", Nothing),
    ("record.build-id", "record", "no-buildid", When("skip")),
    ("record.build-id", "record", "no-buildid-cache", When("no-cache")),
    ("record.build-id", "record", "no-buildid-mmap", When("no-mmap")),
    ("record.call-graph", "record", "call-graph", RecordMode),
    ("report.children", "report", "children", Off),
    ("report.group", "report", "group", Off),
    ("report.percent-limit", "report", "percent-limit", Value),
    ("report.queue-size", "", "", Nothing),
    ("report.skip-empty", "report", "skip-empty", Off),
    ("report.sort_order", "report", "sort", Value),
    ("stat.big-num", "stat", "big-num", Off),
    ("stat.no-csv-summary", "stat", "no-csv-summary", On),
    ("top.call-graph", "top", "call-graph", RecordMode),
    ("top.children", "top", "children", Off),
    ("tui.annotate", "annotate", "tui", Off),
    ("tui.report", "report", "tui", Off),
    ("tui.top", "top", "tui", Off),
    // After the modes, which it adds to.
    ("call-graph.dump-size", "record top", "call-graph", DumpSize),
];

pub fn is_known(key: &str) -> bool {
    SETTINGS.iter().any(|row| row.0 == key)
}

/// Puts the flags that the settings stand for before those of the command line.
pub fn apply(mut arguments: Arguments) -> Result<Arguments> {
    // `stat record` has the settings of `stat`.
    let command = arguments.command.name.split(' ').next().unwrap_or("");
    // `config` speaks of the files itself.
    if matches!(command, "config" | "version") {
        return Ok(arguments);
    }
    let warn = |arguments: &Arguments, text: String| {
        if !arguments.has("quiet") {
            output::warn(text);
        }
    };
    let mut files = Vec::new();
    for path in config::files() {
        match ConfigFile::read(&path) {
            Ok(file) => files.push(file),
            Err(Failure::NoResult(cause)) => warn(&arguments, format!("no settings from {cause}")),
            Err(failure) => return Err(failure),
        }
    }
    for file in &files {
        if let Some(place) = file.malformed.first().map(|&line| file.place(line)) {
            let count = file.malformed.len();
            warn(
                &arguments,
                format!("{place}: not `name = value` below a `[section]`; lines skipped: {count}"),
            );
        }
        let is_for_it =
            |section| section == command || section == "call-graph" && command == "report";
        for Setting { key, line, .. } in file.settings.iter().filter(|it| !is_known(&it.key)) {
            if key.split('.').next().is_some_and(is_for_it) {
                let (place, key) = (file.place(*line), Text(key.as_bytes()));
                warn(&arguments, format!("{place}: perfcore lacks the setting {key}"));
            }
        }
    }
    let mut defaults: Vec<Occurrence> = Vec::new();
    for &(key, commands, flag, meaning) in SETTINGS {
        let mut settings =
            files.iter().flat_map(|file| file.settings.iter().map(move |it| (file, it)));
        let Some((file, setting)) = settings.rfind(|(_, it)| it.key == key) else {
            continue;
        };
        let (value, origin) = (&*setting.value, file.place(setting.line));
        if matches!(meaning, Cache) && std::env::var_os("PERF_BUILDID_DIR").is_none() {
            // No shell has seen it.
            let in_home = value.strip_prefix("~/").zip(std::env::var_os("HOME"));
            let folder =
                in_home.map_or(value.into(), |(rest, home)| PathBuf::from(home).join(rest));
            super::choose_cache(folder.as_ref());
        }
        let flag = arguments.command.all_flags().find(|known| known.long == flag);
        let Some(flag) = flag.filter(|_| commands.split(' ').any(|it| it == command)) else {
            continue;
        };
        let is_yes = || {
            let wrong = || format!("{origin}: {key} takes true or false; mend that line");
            truth(value).ok_or_else(|| Failure::WrongCall(wrong()))
        };
        let mut all = defaults.iter_mut().chain(&mut arguments.occurrences);
        let (negated, value) = match meaning {
            Value => (false, Some(value)),
            On if is_yes()? => (false, None),
            Off if !is_yes()? => (true, None),
            Hides if is_yes()? => (true, None),
            When(wanted) if value == wanted => (false, None),
            RecordMode if all.any(|given| given.flag.is_named("-g")) => (false, Some(value)),
            DumpSize => {
                for given in all.filter(|it| it.value.as_ref().is_some_and(|mode| mode == "dwarf"))
                {
                    if given.flag.is_named(flag.long) {
                        given.value = Some(format!("dwarf,{value}").into());
                        given.origin = Some(origin.clone());
                    }
                }
                continue;
            }
            _ => continue,
        };
        let value = value.map(Into::into);
        defaults.push(Occurrence { flag, negated, value, origin: Some(origin) });
    }
    arguments.occurrences.splice(..0, defaults);
    Ok(arguments)
}
