//! The flags that shape a report's tables, and what text, JSON and the browser all make of them.

pub mod graph_options;
mod keys;

use perfcore::{Key, Query, Report, Weight};
use perfcore_core::format::Metadata;
use perfcore_core::profile::{Needs, percent};
use perfcore_core::report::{Cell, NodeKey, ReportTable, RowId};
use perfcore_linux::decimal::parse_decimal;

use crate::failure::Result;
use crate::options::{Also, Arguments, Flag};
use crate::recording;
pub use graph_options::{GraphOptions, GraphStyle};
use keys::Listed;
pub use keys::{ColumnKind, USUAL_KEYS, check_fields};

pub const FLAGS: &[Flag] = &[
    Flag::new("sort", "Columns (default: comm,dso,sym, or trace for tracepoints), from the fields of tracepoints and: overhead")
        .also(&Also::Help(Key::LIST))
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
         function, srcline or address; percent, period or count (default: graph,0.5,caller, or callee with --no-children)",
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
    Latency,
    LatencyOfChildren,
}

impl Figure {
    fn is_of_children(self) -> bool {
        matches!(self, Figure::Children | Figure::LatencyOfChildren)
    }

    pub fn is_latency(self) -> bool {
        matches!(self, Figure::Latency | Figure::LatencyOfChildren)
    }

    pub fn amount(self, cell: &Cell) -> u64 {
        match self {
            Figure::Children => cell.children.period,
            Figure::Own | Figure::Period => cell.own.period,
            Figure::Samples => cell.own.samples,
            Figure::Latency => cell.latency[0],
            Figure::LatencyOfChildren => cell.latency[1],
        }
    }

    /// A cell's text, and the share of `total` that it shows, or else 0.
    pub fn of(self, cell: &Cell, total: u64) -> (String, f64) {
        if matches!(self, Figure::Samples | Figure::Period) {
            return (self.amount(cell).to_string(), 0.0);
        }
        let share = percent(self.amount(cell), total);
        (format!("{share:.2}%"), share)
    }

    pub fn heading(self, has_children: bool) -> &'static str {
        match self {
            Figure::Children => "Children",
            Figure::Own if has_children => "Self",
            Figure::Own => "Overhead",
            Figure::Samples => "Samples",
            Figure::Period => "Period",
            Figure::Latency => "Latency",
            Figure::LatencyOfChildren => "Lat.Chld",
        }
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
    /// The columns that the flags name. [`TableSettings::query`] fills it in.
    pub listed: Listed,
    pub has_latency: bool,
    pub is_hierarchy: bool,
    pub shows_empty: bool,
    pub is_quiet: bool,
    pub is_json: bool,
    pub shows_header: bool,
    pub shows_topology: bool,
    pub shows_unwinding: bool,
}

impl TableSettings {
    /// `graph` is the flag that says how call graphs are drawn, if the command has one.
    pub fn parse(arguments: &Arguments, graph: Option<&str>) -> Result<Self> {
        let is_hierarchy = cfg!(feature = "drop-in") && arguments.has("hierarchy");
        if is_hierarchy && ["fields", "json", "field-separator"].iter().any(|it| arguments.has(it))
        {
            return Err(arguments.wrong_call("--hierarchy cannot be used with -F, -t or --json"));
        }
        if is_hierarchy && arguments.has("children") {
            return Err(
                arguments.wrong_call("the levels of --hierarchy are sums, so leave out --children")
            );
        }
        if arguments.has("json")
            && ["header-only", "dump-raw-trace", "tasks"].iter().any(|it| arguments.has(it))
        {
            return Err(arguments
                .wrong_call("--header-only, --tasks and -D write text, so leave out --json"));
        }
        let percent_limit = arguments.converted("percent-limit", "a percentage", parse_percent)?;
        let width = |text: &str| text.parse::<u16>().ok().map(usize::from);
        let widths = |list: &str| list.split(',').map(width).collect();
        Ok(TableSettings {
            children: arguments.switch("children") != Some(false) && !is_hierarchy,
            graph: GraphOptions::parse(arguments, graph, percent_limit)?,
            shows_samples: arguments.has("show-nr-samples"),
            shows_period: arguments.has("show-total-period"),
            percent_limit: percent_limit.unwrap_or(0.0),
            is_relative: recording::is_relative(arguments)?,
            separator: arguments.column_separator()?,
            widths: arguments
                .converted("column-widths", "numbers such as 8,0,20", widths)?
                .unwrap_or_default(),
            listed: Listed::default(),
            has_latency: arguments.has("latency"),
            is_hierarchy,
            shows_empty: arguments.switch("skip-empty") == Some(false),
            is_quiet: arguments.has("quiet"),
            is_json: arguments.has("json"),
            shows_header: arguments.has("header"),
            shows_topology: arguments.has("show-info"),
            shows_unwinding: arguments.has("unwind-stats"),
        })
    }

    /// The query for all samples that the flags ask for. `keys` stands in for `--sort`.
    /// Without `metadata`, only the keys that every recording has are known.
    pub fn query(
        &mut self,
        arguments: &Arguments,
        keys: &str,
        metadata: Option<&Metadata>,
    ) -> Result<Query> {
        let mut query;
        (query, self.listed) = keys::parse(arguments, keys, metadata)?;
        self.has_latency |=
            self.listed.has(Figure::Latency) || self.listed.has(Figure::LatencyOfChildren);
        let has_graphs = self.graph.style != GraphStyle::None && !self.is_json;
        query = query
            .latency(self.has_latency)
            .keeping(if has_graphs && self.graph.key != NodeKey::Function {
                Needs::LINES
            } else {
                Needs::NOTHING
            })
            .children(self.children)
            .call_graphs(has_graphs)
            .keeping(if self.shows_unwinding { Needs::STACKS } else { Needs::NOTHING })
            .full_paths(arguments.has("full-source-path"));
        let quantum =
            arguments.converted("time-quantum", "a time such as 1s or 10ms", parse_quantum)?;
        query = quantum.into_iter().fold(query, Query::time_quantum);
        query.grouping = if self.is_json { Some(false) } else { arguments.switch("group") };
        Ok(if arguments.switch("inline") == Some(false) { query.inlines(false) } else { query })
    }

    /// The usual columns of numbers.
    pub fn figures(&self, report: &Report) -> Vec<Figure> {
        let all = [
            (self.has_latency && report.has_children(), Figure::LatencyOfChildren),
            (self.has_latency, Figure::Latency),
            (report.has_children(), Figure::Children),
            (true, Figure::Own),
            (self.shows_samples, Figure::Samples),
            (self.shows_period, Figure::Period),
        ];
        all.iter().filter(|it| it.0).map(|it| it.1).collect()
    }

    /// What a figure of the event in this column is a share of.
    pub fn total(&self, table: &ReportTable, column: usize, figure: Figure) -> u64 {
        match figure.is_latency() {
            true => table.latencies[column][usize::from(self.is_relative)],
            false => self.totals(table)[column].period,
        }
    }

    /// For each event, what percentages are of.
    pub fn totals<'a>(&self, table: &'a ReportTable) -> &'a [Weight] {
        if self.is_relative { &table.kept } else { &table.totals }
    }

    /// The rows that reach the limit in one of the events.
    pub fn rows(&self, report: &Report, table: &ReportTable) -> impl Iterator<Item = RowId> {
        let reaches = move |&row: &RowId| self.reaches_limit(report, table, table.cells(row));
        table.order.iter().copied().filter(reaches)
    }

    /// The share by which rows are ranked, unless the flags list another order.
    pub fn ranking(&self, report: &Report) -> Figure {
        match (self.has_latency, report.has_children()) {
            (true, true) => Figure::LatencyOfChildren,
            (true, false) => Figure::Latency,
            (false, true) => Figure::Children,
            (false, false) => Figure::Own,
        }
    }

    /// Whether that share reaches the limit in one of these cells.
    pub fn reaches_limit(&self, report: &Report, table: &ReportTable, cells: &[Cell]) -> bool {
        let figure = self.ranking(report);
        let share =
            |(cell, column)| percent(figure.amount(cell), self.total(table, column, figure));
        cells.iter().zip(0..).map(share).any(|share| share >= self.percent_limit)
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
