//! The columns of a table: their headings, widths and cells.

use std::fmt::Write;

use perfcore_core::escape::{NoFormula, Text};
use perfcore_core::profile::{FunctionId, Sites};
use perfcore_core::report::{Cell, Report, RowId, SortKey, Table};

use super::settings::Settings;
use crate::output::percent;

/// A function as call graphs show it.
pub fn write_function(out: &mut String, sites: &Sites, id: FunctionId, address_digits: usize) {
    let function = sites.function(id);
    let _ = match sites.loaded_name(id) {
        Some(name) if function.is_inlined => write!(out, "{} (inlined)", Text(name)),
        Some(name) => write!(out, "{}", Text(name)),
        None => write!(out, "0x{:0address_digits$x}", function.address),
    };
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Children,
    Own,
    Samples,
    Period,
    Key(SortKey),
}

struct Column {
    content: Content,
    heading: &'static str,
    /// For a figure, that of each event's share of the column.
    width: usize,
}

pub struct Columns<'a> {
    report: &'a Report,
    table: &'a Table,
    /// For each event, the period that percentages are of.
    totals: &'a [u64],
    separator: Option<&'a str>,
    columns: Vec<Column>,
}

impl<'a> Columns<'a> {
    pub fn new(
        (report, table): (&'a Report, &'a Table),
        sites: &Sites,
        totals: &'a [u64],
        settings: &'a Settings,
        keys: &[SortKey],
    ) -> Self {
        let children = report.has_children();
        let figures = [
            (children, Content::Children, "Children", 8),
            (true, Content::Own, if children { "Self" } else { "Overhead" }, 8),
            (settings.shows_samples, Content::Samples, "Samples", 12),
            (settings.shows_period, Content::Period, "Period", 12),
        ];
        let figures = figures.into_iter().filter(|figure| figure.0);
        let columns =
            figures.map(|(_, content, heading, width)| Column { content, heading, width });
        let separator = settings.separator.as_deref();
        let mut this = Columns { report, table, totals, separator, columns: columns.collect() };
        let mut text = String::new();
        for &key in keys {
            let widths = table.order.iter().map(|&row| {
                text.clear();
                this.write_key(&mut text, sites, key, row);
                text.chars().count()
            });
            let width = widths.fold(heading(key).len(), usize::max);
            this.columns.push(Column { content: Content::Key(key), heading: heading(key), width });
        }
        for (column, &width) in this.columns.iter_mut().zip(&settings.widths) {
            column.width = if width == 0 { column.width } else { width };
        }
        this
    }

    pub fn write_headings(&self, out: &mut String) {
        let (mut headings, mut dots) = (Vec::new(), Vec::new());
        for Column { content, heading, width } in &self.columns {
            let is_key = matches!(content, Content::Key(_));
            let width = if is_key { *width } else { heading.len().max(width * self.totals.len()) };
            let padding = " ".repeat(width.saturating_sub(heading.len()));
            let heading = &heading[..heading.len().min(width)];
            headings.push(if is_key {
                format!("{heading}{padding}")
            } else {
                format!("{padding}{heading}")
            });
            dots.push(".".repeat(width));
        }
        let _ = writeln!(out, "# {}", headings.join(self.separator.unwrap_or("  ")));
        if self.separator.is_none() {
            let _ = writeln!(out, "# {}\n#", dots.join("  "));
        }
    }

    pub fn write_row(&self, out: &mut String, sites: &Sites, row: RowId) {
        for (at, &Column { content, width, .. }) in self.columns.iter().enumerate() {
            out.push_str(
                self.separator.map_or("  ", |separator| if at == 0 { "" } else { separator }),
            );
            let start = out.len();
            if let Content::Key(key) = content {
                self.write_key(out, sites, key, row);
                let is_ragged = key == SortKey::Symbol && at + 1 == self.columns.len();
                fit(out, start, width, !is_ragged);
                continue;
            }
            for (cell, &total) in self.table.cells(row).iter().zip(self.totals) {
                self.write_figure(out, content, width, cell, total);
            }
            let padding = (width * self.totals.len()).saturating_sub(out.len() - start);
            out.extend(std::iter::repeat_n(' ', padding));
        }
        out.push('\n');
    }

    fn write_figure(
        &self,
        out: &mut String,
        content: Content,
        width: usize,
        cell: &Cell,
        total: u64,
    ) {
        let figure = match content {
            Content::Children => format!("{:.2}%", percent(cell.children.period, total)),
            Content::Samples => cell.own.samples.to_string(),
            Content::Period => cell.own.period.to_string(),
            _ => format!("{:.2}%", percent(cell.own.period, total)),
        };
        let width = if self.separator.is_some() { 0 } else { width.saturating_sub(1) };
        let _ = write!(out, " {figure:>width$}");
    }

    fn write_key(&self, out: &mut String, sites: &Sites, key: SortKey, row: RowId) {
        let start = out.len();
        self.write_value(out, sites, key, row);
        if let Some(separator) = self.separator {
            let text = &out.split_off(start).replace(separator, ".");
            let _ = match key {
                // A number, which is -1 where the CPU was not recorded.
                SortKey::Cpu => out.write_str(text),
                _ => write!(out, "{}", NoFormula { text, separator }),
            };
        }
    }

    fn write_value(&self, out: &mut String, sites: &Sites, key: SortKey, row: RowId) {
        let (context, place) = self.report.row(self.table, row);
        let text = |id| Text(self.report.text(id));
        let file = Text(sites.text(place.file));
        let _ = match (key, place.function) {
            (SortKey::Comm, _) => write!(out, "{}", text(context.comm)),
            (SortKey::Pid, _) => write!(out, "{:7}:{}", context.pid.0 as i32, text(context.pid.1)),
            (SortKey::Tid, _) => write!(out, "{:7}:{}", context.tid.0 as i32, text(context.tid.1)),
            (SortKey::Cpu, _) => write!(out, "{:03}", context.cpu.cast_signed()),
            (SortKey::Dso, _) => write!(out, "{}", text(place.dso)),
            (SortKey::Symbol, Some(function)) => {
                out.extend(['[', sites.function(function).level.letter(), ']', ' ']);
                return write_function(out, sites, function, 16);
            }
            (SortKey::SourceLine, Some(function)) if file.0.is_empty() => {
                return write_function(out, sites, function, 16);
            }
            (SortKey::SourceLine, _) => write!(out, "{file}:{}", place.line),
            (SortKey::SourceFile, _) if !file.0.is_empty() => write!(out, "{file}"),
            (SortKey::SourceFile | SortKey::Symbol, _) => write!(out, "[unknown]"),
        };
    }
}

/// Cuts what follows `start` to `width` characters, and pads it to that many if `pads`.
fn fit(out: &mut String, start: usize, width: usize, pads: bool) {
    if !pads && out.len() - start <= width {
        return;
    }
    let shown = out[start..].chars().count();
    if shown > width
        && let Some((end, _)) = out[start..].char_indices().nth(width)
    {
        out.truncate(start + end);
    } else if pads {
        out.extend(std::iter::repeat_n(' ', width - shown));
    }
}

fn heading(key: SortKey) -> &'static str {
    match key {
        SortKey::Comm => "Command",
        SortKey::Pid => "    Pid:Command",
        SortKey::Tid => "    Tid:Command",
        SortKey::Cpu => "CPU",
        SortKey::Dso => "Shared Object",
        SortKey::Symbol => "Symbol",
        SortKey::SourceLine => "Source:Line",
        SortKey::SourceFile => "Source File",
    }
}
