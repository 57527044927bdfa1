//! One row of a report.

use super::{Cell, Report, ReportTable, RowId};
use crate::escape::Text;
use crate::profile::{Weight, percent};
use crate::query::{Field, Key};

/// The samples of one event that have the same value for each key of a query.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    report: &'a Report,
    table: &'a ReportTable,
    column: usize,
    id: RowId,
}

impl Report {
    /// The rows of the first event that has samples, heaviest first.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let mut events = self.tables.iter().flat_map(|table| table.events.clone());
        self.rows_of(events.find(|&event| self.total(event).samples != 0).unwrap_or(0))
    }

    /// The rows of the event with this index, heaviest first.
    pub fn rows_of(&self, event: usize) -> impl Iterator<Item = Row<'_>> {
        self.column(event).into_iter().flat_map(move |(table, column)| {
            table.order.iter().map(move |&id| Row { report: self, table, column, id })
        })
    }

    /// All the samples of the event with this index, even those that the query does not show.
    pub fn total(&self, event: usize) -> Weight {
        self.column(event).map(|(table, column)| table.totals[column]).unwrap_or_default()
    }

    fn column(&self, event: usize) -> Option<(&ReportTable, usize)> {
        let table = self.tables.iter().find(|table| table.events.contains(&event))?;
        Some((table, event - table.events.start))
    }
}

impl<'a> Row<'a> {
    fn cell(&self) -> &Cell {
        &self.table.cells(self.id)[self.column]
    }

    /// The samples that were taken in the row's own code.
    pub fn self_weight(&self) -> Weight {
        self.cell().own
    }

    /// Those, and if the query [has children](crate::Query::children), the samples in all that it
    /// calls. A recursion counts once.
    pub fn children_weight(&self) -> Weight {
        self.report.rank(self.cell())
    }

    /// The share of the event's period that is the row's own: perf's `Self` or `Overhead`.
    pub fn self_percent(&self) -> f64 {
        percent(self.self_weight().period, self.table.totals[self.column].period)
    }

    /// The same for perf's `Children`.
    pub fn children_percent(&self) -> f64 {
        percent(self.children_weight().period, self.table.totals[self.column].period)
    }

    /// The row's value for a key, if the query has that key.
    pub fn field(&self, key: Key) -> Option<Field<'a>> {
        // An event that is no tracepoint has an empty text.
        let empty = || self.report.values.empty_field(key).filter(|_| key == Key::Trace);
        self.report.field(self.table, self.id, key).or_else(empty)
    }

    /// The row's value for a field that was given to [`Query::and_by_field`](crate::Query::and_by_field),
    /// if its event has that field.
    pub fn trace_field(&self, name: impl AsRef<[u8]>) -> Option<Text<'a>> {
        let index = self.report.values.field_names.find(name.as_ref())?.index().checked_sub(1)?;
        Some(self.field(Key::TraceField(index as u8))?.text())
    }

    /// The name of the module. Empty if the query lacks [`Key::Module`].
    pub fn module(&self) -> Text<'a> {
        self.field(Key::Module).map_or(Text(b""), |field| field.text())
    }

    /// The name of the function, or its address if it has none. Empty if the query lacks
    /// [`Key::Function`].
    pub fn function(&self) -> Text<'a> {
        self.field(Key::Function).map_or(Text(b""), |field| field.text())
    }
}
