//! The columns of a table: their headings, widths and cells.

use std::fmt::Write;

use perfcore::{Key, Weight};
use perfcore_core::escape::NoFormula;
use perfcore_core::report::{Report, ReportTable, RowId};

use crate::table::{Figure, TableSettings};

#[derive(Clone, Copy, PartialEq, Eq)]
enum ColumnKind {
    Figure(Figure),
    Key(Key),
}

struct Column {
    content: ColumnKind,
    heading: String,
    /// For a figure, that of each event's share of the column.
    width: usize,
}

pub struct Columns<'a> {
    report: &'a Report,
    table: &'a ReportTable,
    /// For each event, what percentages are of.
    totals: &'a [Weight],
    separator: Option<&'a str>,
    columns: Vec<Column>,
}

impl<'a> Columns<'a> {
    pub fn new(
        (report, table): (&'a Report, &'a ReportTable),
        settings: &'a TableSettings,
        keys: &[Key],
    ) -> Self {
        let columns = settings.figures(report).map(|(figure, heading)| {
            let width = if matches!(figure, Figure::Samples | Figure::Period) { 12 } else { 8 };
            Column { content: ColumnKind::Figure(figure), heading: heading.into(), width }
        });
        let totals = settings.totals(table);
        let separator = settings.separator.as_deref();
        let mut this = Columns { report, table, totals, separator, columns: columns.collect() };
        let mut text = String::new();
        for &key in keys {
            let widths = table.order.iter().map(|&row| {
                text.clear();
                this.write_key(&mut text, key, row);
                text.chars().count()
            });
            let heading = report.name_and_heading(key)[1].to_string();
            let width = widths.fold(heading.len(), usize::max);
            this.columns.push(Column { content: ColumnKind::Key(key), heading, width });
        }
        for (column, &width) in this.columns.iter_mut().zip(&settings.widths) {
            column.width = if width == 0 { column.width } else { width };
        }
        this
    }

    pub fn write_headings(&self, out: &mut String) {
        let (mut headings, mut dots) = (Vec::new(), Vec::new());
        for Column { content, heading, width } in &self.columns {
            let is_key = matches!(content, ColumnKind::Key(_));
            let width = if is_key { *width } else { heading.len().max(width * self.totals.len()) };
            let padding = " ".repeat(width.saturating_sub(heading.len()));
            let heading = String::from_iter(heading.chars().take(width));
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
            let figure = match content {
                ColumnKind::Figure(figure) => figure,
                ColumnKind::Key(key) => {
                    self.write_key(out, key, row);
                    let is_ragged =
                        matches!(key, Key::Function | Key::Trace) && at + 1 == self.columns.len();
                    fit(out, start, width, !is_ragged);
                    continue;
                }
            };
            let padded = if self.separator.is_some() { 0 } else { width.saturating_sub(1) };
            for (cell, &total) in self.table.cells(row).iter().zip(self.totals) {
                let _ = write!(out, " {:>padded$}", figure.of(cell, total).0);
            }
            let padding = (width * self.totals.len()).saturating_sub(out.len() - start);
            out.extend(std::iter::repeat_n(' ', padding));
        }
        out.push('\n');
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
