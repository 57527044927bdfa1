//! The flags that shape a report's tables, and what text, JSON and the browser all make of them.

pub mod graph_options;
mod keys;

use std::ffi::OsStr;

use perfcore::{Key, Query, Report, Weight};
use perfcore_core::profile::{Needs, percent};
use perfcore_core::report::{Cell, ReportTable, RowId};
use perfcore_linux::decimal::parse_decimal;

use crate::failure::Result;
use crate::options::{Arguments, Flag};
use crate::recording;
pub use graph_options::{GraphOptions, GraphStyle};
pub use keys::{USUAL_KEYS, check_fields};

pub const FLAGS: &[Flag] = &[
    Flag::new("sort", "Columns (default: comm,dso,sym, or trace for tracepoints), from the fields of tracepoints and: overhead")
        .more_help(Key::LIST)
        .short('s')
        .value("KEYS"),
    Flag::new("time-quantum", "The slice of --sort time, in s, ms, us or ns (default: 100ms)")
        .value("TIME"),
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

/// A column of numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Figure {
    Children,
    Own,
    Samples,
    Period,
}

impl Figure {
    /// A cell's text, and the share that it shows, or else 0.
    pub fn of(self, cell: &Cell, total: Weight) -> (String, f64) {
        let share = match self {
            Figure::Children => percent(cell.children.period, total.period),
            Figure::Own => percent(cell.own.period, total.period),
            Figure::Samples => return (cell.own.samples.to_string(), 0.0),
            Figure::Period => return (cell.own.period.to_string(), 0.0),
        };
        (format!("{share:.2}%"), share)
    }
}

pub fn parse_percent(text: &str) -> Option<f64> {
    parse_decimal(text).filter(|percent| (0.0..=100.0).contains(percent))
}

/// Which rows, columns and call graphs a table has, and how it is written.
pub struct TableSettings {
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
}

impl TableSettings {
    /// `graph` is the value of `--call-graph`, where that does not say how to record.
    pub fn parse(arguments: &Arguments, graph: Option<&OsStr>) -> Result<Self> {
        if arguments.has("json")
            && (arguments.has("header-only") || arguments.has("dump-raw-trace"))
        {
            return Err(
                arguments.wrong_call("--header-only and -D write text, so leave out --json")
            );
        }
        let percent_limit = arguments.converted("percent-limit", "a percentage", parse_percent)?;
        let width = |text: &str| text.parse::<u16>().ok().map(usize::from);
        let widths = |list: &str| list.split(',').map(width).collect();
        Ok(TableSettings {
            children: arguments.switch("children") != Some(false),
            graph: GraphOptions::parse(arguments, graph, percent_limit)?,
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
        })
    }

    /// The query for all samples that the flags ask for. `keys` stands in for `--sort`.
    pub fn query(&self, arguments: &Arguments, keys: &str) -> Result<Query> {
        let mut query = keys::parse(arguments, keys)?
            .children(self.children)
            .call_graphs(self.graph.style != GraphStyle::None && !self.is_json)
            .keeping(if self.shows_unwinding { Needs::STACKS } else { Needs::NOTHING })
            .full_paths(arguments.has("full-source-path"));
        let quantum =
            arguments.converted("time-quantum", "a time such as 1s or 10ms", parse_quantum)?;
        query = quantum.into_iter().fold(query, Query::time_quantum);
        query.grouping = if self.is_json { Some(false) } else { arguments.switch("group") };
        Ok(if arguments.switch("inline") == Some(false) { query.inlines(false) } else { query })
    }

    /// The columns of numbers, with their headings.
    pub fn figures(&self, report: &Report) -> impl Iterator<Item = (Figure, &'static str)> {
        let children = report.has_children();
        let all = [
            children.then_some((Figure::Children, "Children")),
            Some((Figure::Own, if children { "Self" } else { "Overhead" })),
            self.shows_samples.then_some((Figure::Samples, "Samples")),
            self.shows_period.then_some((Figure::Period, "Period")),
        ];
        all.into_iter().flatten()
    }

    /// For each event, what percentages are of.
    pub fn totals<'a>(&self, table: &'a ReportTable) -> &'a [Weight] {
        if self.is_relative { &table.kept } else { &table.totals }
    }

    /// The rows that reach the limit in one of the events.
    pub fn rows(&self, report: &Report, table: &ReportTable) -> impl Iterator<Item = RowId> {
        table.order.iter().copied().filter(move |&row| {
            let share = |(cell, all): (_, &Weight)| percent(report.rank(cell).period, all.period);
            let mut shares = table.cells(row).iter().zip(self.totals(table)).map(share);
            shares.any(|share| share >= self.percent_limit)
        })
    }
}

/// Nanoseconds, which is also the unit of a bare number.
fn parse_quantum(text: &str) -> Option<u64> {
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = if unit.is_empty() { "ns" } else { unit.trim_start() };
    let power = ["ns", "us", "ms", "s"].iter().position(|&known| known == unit)?;
    digits.parse::<u64>().ok().filter(|&number| number != 0)?.checked_mul(1000u64.pow(power as u32))
}
