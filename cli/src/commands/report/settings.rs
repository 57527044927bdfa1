//! The flags that shape a report.

use std::ops::Range;

use perfcore_core::format::Metadata;
use perfcore_core::profile::Detail;
use perfcore_core::report::SortKey;

use super::graph_options::{GraphOptions, Style};
use crate::failure::Result;
use crate::options::{Arguments, Flag, did_you_mean};
use crate::recording;

pub const FLAGS: &[Flag] = &[
    Flag::new(
        "sort",
        "Columns, from comm, pid, tid, cpu, dso, sym, srcline, srcfile (default: comm,dso,sym)",
    )
    .short('s')
    .value("KEYS"),
    Flag::new("show-nr-samples", "Add a column of sample counts").short('n'),
    Flag::new("show-total-period", "Add a column of event counts"),
    Flag::new("children", "Credit callers with their callees' samples (default; or --no-children)"),
    Flag::new(
        "call-graph",
        "A list of: graph, fractal, flat, folded or none; the least percentage; caller or callee; \
         percent, period or count (default: graph,0.5,caller, or callee with --no-children)",
    )
    .short('g')
    .optional_value("STYLE"),
    Flag::new("inverted", "The same as -g caller").short('G'),
    Flag::new("percent-limit", "Leave out rows and branches under this percentage").value("N"),
    Flag::new(
        "percentage",
        "Of all samples (absolute, the default), or of those that pass the filters (relative)",
    )
    .value("MODE"),
    Flag::new("hide-unresolved", "Leave out addresses that have no name").short('U'),
    Flag::new("group", "Show all events in one table; --no-group gives each its own"),
    Flag::new("field-separator", "Separate columns with this text").short('t').value("SEP"),
    Flag::new("column-widths", "Fix the width of each column; 0 leaves one free")
        .short('w')
        .value("LIST"),
    Flag::new("quiet", "Leave out headings and advice").short('q'),
];

/// Each key's names. The first is its field in JSON.
const KEYS: &[(SortKey, &[&str])] = &[
    (SortKey::Comm, &["comm"]),
    (SortKey::Pid, &["pid", "tgid"]),
    (SortKey::Tid, &["tid"]),
    (SortKey::Cpu, &["cpu"]),
    (SortKey::Dso, &["dso"]),
    (SortKey::Symbol, &["sym", "symbol"]),
    (SortKey::SourceLine, &["srcline"]),
    (SortKey::SourceFile, &["srcfile"]),
];

pub fn key_name(key: SortKey) -> &'static str {
    KEYS.iter().find(|(known, _)| *known == key).map_or("", |(_, names)| names[0])
}

pub struct Settings {
    pub keys: Vec<SortKey>,
    pub children: bool,
    pub graph: GraphOptions,
    pub shows_samples: bool,
    pub shows_period: bool,
    pub percent_limit: f64,
    pub is_relative: bool,
    pub separator: Option<String>,
    pub widths: Vec<usize>,
    pub is_quiet: bool,
    pub is_json: bool,
    pub shows_header: bool,
    pub shows_unwinding: bool,
    grouping: Option<bool>,
    inlines: bool,
    full_paths: bool,
}

impl Settings {
    pub fn parse(arguments: &Arguments) -> Result<Self> {
        if arguments.has("json")
            && (arguments.has("header-only") || arguments.has("dump-raw-trace"))
        {
            return Err(
                arguments.wrong_call("--header-only and -D write text, so leave out --json")
            );
        }
        let percentage =
            |text: &str| text.parse().ok().filter(|limit| (0.0..=100.0).contains(limit));
        let percent_limit = arguments.converted("percent-limit", "a percentage", percentage)?;
        let width = |text: &str| text.parse::<u16>().ok().map(usize::from);
        let widths = |list: &str| list.split(',').map(width).collect();
        Ok(Settings {
            keys: parse_keys(arguments)?,
            children: arguments.switch("children") != Some(false),
            graph: GraphOptions::parse(arguments, percent_limit)?,
            shows_samples: arguments.has("show-nr-samples"),
            shows_period: arguments.has("show-total-period"),
            percent_limit: percent_limit.unwrap_or(0.0),
            is_relative: recording::is_relative(arguments)?,
            separator: arguments.column_separator()?,
            widths: arguments
                .converted("column-widths", "numbers such as 8,0,20", widths)?
                .unwrap_or_default(),
            is_quiet: arguments.has("quiet"),
            is_json: arguments.has("json"),
            shows_header: arguments.has("header"),
            shows_unwinding: arguments.has("unwind-stats"),
            grouping: arguments.switch("group"),
            inlines: arguments.switch("inline") != Some(false),
            full_paths: arguments.has("full-source-path"),
        })
    }

    pub fn needs_stacks(&self) -> bool {
        self.children || self.shows_unwinding || self.graph.style != Style::None && !self.is_json
    }

    /// The events of each table.
    pub fn tables(&self, metadata: &Metadata) -> Vec<Range<usize>> {
        recording::event_tables(metadata, if self.is_json { Some(false) } else { self.grouping })
    }

    pub fn detail(&self, has_stacks: bool) -> Detail {
        Detail {
            inlines: self.inlines && has_stacks && self.needs_stacks(),
            lines: self
                .keys
                .iter()
                .any(|key| matches!(key, SortKey::SourceLine | SortKey::SourceFile)),
            full_paths: self.full_paths,
        }
    }
}

fn parse_keys(arguments: &Arguments) -> Result<Vec<SortKey>> {
    const DEFAULT: &str = "comm,dso,sym";
    let given = arguments.value("sort").map_or(DEFAULT.into(), |list| list.to_string_lossy());
    let list =
        given.strip_prefix('+').map_or(given.to_string(), |added| format!("{DEFAULT},{added}"));
    let mut keys = Vec::new();
    // Rows are always ranked by overhead first.
    for name in list.split([',', ' ']).filter(|name| !matches!(*name, "" | "overhead")) {
        let Some(&(key, _)) = KEYS.iter().find(|(_, names)| names.contains(&name)) else {
            let known: Vec<_> = KEYS.iter().map(|(_, names)| names[0]).collect();
            let expected = known.join(", ") + &did_you_mean(name, known.iter().copied());
            return Err(arguments.bad_value("sort", name.as_bytes(), &expected));
        };
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    Ok(keys)
}
