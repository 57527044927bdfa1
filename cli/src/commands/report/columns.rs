//! The columns of a table: their headings, widths and cells.

use std::fmt::Write;

use perfcore::Key;
use perfcore_core::escape::NoFormula;
use perfcore_core::report::{Cell, Report, ReportTable, RowId};

use super::settings::Settings;
use crate::output::percent;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Children,
    Own,
    Samples,
    Period,
    Key(Key),
}

struct Column {
    content: Content,
    heading: &'static str,
    /// For a figure, that of each event's share of the column.
    width: usize,
}

pub struct Columns<'a> {
    report: &'a Report,
    table: &'a ReportTable,
    /// For each event, the period that percentages are of.
    totals: &'a [u64],
    separator: Option<&'a str>,
    columns: Vec<Column>,
}

impl<'a> Columns<'a> {
    pub fn new(
        (report, table): (&'a Report, &'a ReportTable),
        totals: &'a [u64],
        settings: &'a Settings,
        keys: &[Key],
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
                this.write_key(&mut text, key, row);
                text.chars().count()
            });
            let width = widths.fold(key.heading().len(), usize::max);
            this.columns.push(Column { content: Content::Key(key), heading: key.heading(), width });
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

    pub fn write_row(&self, out: &mut String, row: RowId) {
        for (at, &Column { content, width, .. }) in self.columns.iter().enumerate() {
            out.push_str(
                self.separator.map_or("  ", |separator| if at == 0 { "" } else { separator }),
            );
            let start = out.len();
            if let Content::Key(key) = content {
                self.write_key(out, key, row);
                let is_ragged = key == Key::Function && at + 1 == self.columns.len();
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

    fn write_key(&self, out: &mut String, key: Key, row: RowId) {
        let start = out.len();
        let _ = self.report.field(self.table, row, key).map(|field| write!(out, "{field}"));
        if let Some(separator) = self.separator {
            let text = &out.split_off(start).replace(separator, ".");
            let _ = match text.parse::<i64>() {
                // Such as -1, where the CPU was not recorded.
                Ok(_) if key.is_number() => out.write_str(text),
                _ => write!(out, "{}", NoFormula { text, separator }),
            };
        }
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
