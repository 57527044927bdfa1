//! The columns of a table: their headings, widths and cells.

use std::fmt::Write;

use perfcore::Key;
use perfcore_core::escape::NoFormula;
use perfcore_core::report::{Cell, Report, ReportTable, RowId};

use crate::table::{ColumnKind, Figure, TableSettings};

/// How far each level of a hierarchy is indented.
const LEVEL_WIDTH: usize = 3;

struct Column {
    content: ColumnKind,
    heading: String,
    /// For a figure, that of each event's share of the column.
    width: usize,
}

pub struct Columns<'a> {
    report: &'a Report,
    table: &'a ReportTable,
    settings: &'a TableSettings,
    separator: Option<&'a str>,
    columns: Vec<Column>,
}

impl<'a> Columns<'a> {
    pub fn new(
        (report, table): (&'a Report, &'a ReportTable),
        settings: &'a TableSettings,
        keys: &[Key],
    ) -> Self {
        let separator = settings.separator.as_deref();
        let mut this = Columns { report, table, settings, separator, columns: Vec::new() };
        let mut text = String::new();
        let contents = settings.listed.columns(&settings.figures(report), keys);
        let has_children = contents.contains(&ColumnKind::Figure(Figure::Children));
        for content in contents {
            let (heading, width) = match content {
                ColumnKind::Figure(figure) => {
                    let is_count = matches!(figure, Figure::Samples | Figure::Period);
                    (figure.heading(has_children).into(), if is_count { 12 } else { 8 })
                }
                ColumnKind::Key(key) => {
                    let widths = table.order.iter().map(|&row| {
                        text.clear();
                        this.write_key(&mut text, key, row);
                        text.chars().count()
                    });
                    let heading = report.name_and_heading(key)[1].to_string();
                    let width = widths.fold(heading.len(), usize::max);
                    (heading, width)
                }
            };
            this.columns.push(Column { content, heading, width });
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
            let width =
                if is_key { *width } else { heading.len().max(width * self.table.events.len()) };
            let padding = " ".repeat(width.saturating_sub(heading.len()));
            let heading = String::from_iter(heading.chars().take(width));
            headings.push(if is_key {
                format!("{heading}{padding}")
            } else {
                format!("{padding}{heading}")
            });
            dots.push(".".repeat(width));
        }
        if cfg!(feature = "drop-in") && self.settings.is_hierarchy {
            let cells = self.columns.iter().zip(headings);
            let (keys, figures): (Vec<_>, Vec<_>) =
                cells.partition(|it| matches!(it.0.content, ColumnKind::Key(_)));
            let indent = " ".repeat(LEVEL_WIDTH * keys.len().saturating_sub(1));
            let figures = indent + &figures.iter().map(|it| &*it.1).collect::<Vec<_>>().join("  ");
            let keys = keys.iter().map(|it| it.1.trim()).collect::<Vec<_>>().join(" / ");
            dots = vec![".".repeat(figures.len()), ".".repeat(keys.len())];
            headings = vec![figures, keys];
        }
        let _ = writeln!(out, "# {}", headings.join(self.separator.unwrap_or("  ")));
        if self.separator.is_none() {
            let _ = writeln!(out, "# {}\n#", dots.join("  "));
        }
    }

    pub fn write_row(&self, out: &mut String, row: RowId) {
        self.write_cells(out, row, self.table.cells(row), &|_| true);
        out.push('\n');
    }

    /// Writes a line of a hierarchy that has these `keys`: its figures, and the key of its level.
    pub fn write_level(
        &self,
        out: &mut String,
        (row, cells): (RowId, &[Cell]),
        level: usize,
        keys: &[Key],
    ) {
        *out += &" ".repeat(LEVEL_WIDTH * level);
        self.write_cells(out, row, cells, &|content| matches!(content, ColumnKind::Figure(_)));
        *out += &" ".repeat(LEVEL_WIDTH * (keys.len() - 1));
        self.write_cells(out, row, cells, &|content| content == ColumnKind::Key(keys[level]));
        out.push('\n');
    }

    fn write_cells(
        &self,
        out: &mut String,
        row: RowId,
        cells: &[Cell],
        is_shown: &dyn Fn(ColumnKind) -> bool,
    ) {
        for (at, &Column { content, width, .. }) in
            self.columns.iter().enumerate().filter(|it| is_shown(it.1.content))
        {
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
            for (column, cell) in cells.iter().enumerate() {
                let total = self.settings.total(self.table, column, figure);
                let _ = write!(out, " {:>padded$}", figure.of(cell, total).0);
            }
            let padding = (width * self.table.events.len()).saturating_sub(out.len() - start);
            out.extend(std::iter::repeat_n(' ', padding));
        }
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
