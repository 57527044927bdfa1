//! One table of a report, as lines of text.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use perfcore::Key;
use perfcore_core::Result;
use perfcore_core::profile::{FunctionId, View, Weight};
use perfcore_core::report::{Report, ReportTable, RowId};

use super::BrowserOptions;
use super::terminal::{Ink, ScreenLine, width};
use crate::output::format_width;
use crate::table::Figure;

/// Columns of names are cut to leave room for the function, but never below this.
const LEAST_NAME_WIDTH: usize = "[kernel.kallsyms]".len();

/// A report's row, with its names as text.
pub struct HistogramRow {
    pub id: RowId,
    /// The same for the same row of a later table.
    pub identity: u64,
    pub function: Option<FunctionId>,
    /// The text for each sort key.
    names: Vec<String>,
}

/// A report of one table, joined with the rows that pass the limit and the search.
pub struct HistogramTable {
    pub report: Report,
    pub rows: Vec<HistogramRow>,
    /// For each event, what percentages are of.
    pub totals: Vec<Weight>,
    /// The columns of names, each with its heading.
    keys: Vec<(Key, String)>,
    widths: Vec<usize>,
}

/// Tells a thing from the others under `parent`, in a way that outlives its profile.
pub fn identity(parent: u64, name: &str, address: u64) -> u64 {
    let mut hasher = DefaultHasher::new();
    (parent, name, address).hash(&mut hasher);
    hasher.finish()
}

impl HistogramTable {
    /// Only the rows whose function, or with none any name, holds `search`.
    pub fn new(
        view: &mut View<'_>,
        options: &BrowserOptions,
        events: &Range<usize>,
        search: &str,
    ) -> Result<Self> {
        let report = Report::new(
            view,
            &options.query,
            std::slice::from_ref(events),
            options.settings.children,
        )?;
        let table = &report.tables[0];
        let totals = options.settings.totals(table).to_vec();
        let heading = |key| report.name_and_heading(key)[1].to_string().trim_start().to_owned();
        let keys = Vec::from_iter(report.keys_of(table).map(|key| (key, heading(key))));
        let mut widths: Vec<_> = keys.iter().map(|(_, heading)| heading.len()).collect();
        let searched = keys.iter().position(|(key, _)| *key == Key::Function);
        let (mut rows, search) = (Vec::new(), search.to_ascii_lowercase());
        for id in options.settings.rows(&report, table) {
            let name = |(key, _): &(Key, _)| {
                Some(report.field(table, id, *key)?.to_string().trim_start().to_owned())
            };
            let names = Vec::from_iter(keys.iter().map(name).map(Option::unwrap_or_default));
            let candidates = searched.map_or(&names[..], |at| &names[at..=at]);
            if !candidates.iter().any(|name| name.to_ascii_lowercase().contains(&search)) {
                continue;
            }
            widths.iter_mut().zip(&names).for_each(|(most, name)| *most = width(name).max(*most));
            let function = report.fields(table, id).find_map(|field| Some(field.function()?.id));
            let address = function.map_or(0, |function| view.sites.function(function).address);
            let identity = names.iter().fold(0, |parent, name| identity(parent, name, address));
            rows.push(HistogramRow { id, identity, function, names });
        }
        Ok(HistogramTable { report, rows, totals, keys, widths })
    }

    pub fn summed(&self) -> &ReportTable {
        &self.report.tables[0]
    }

    /// The weight by which a row is ranked.
    pub fn weight(&self, row: usize) -> Weight {
        self.report.rank(&self.summed().cells(self.rows[row].id)[0])
    }

    /// Adds a row, or with `None` the headings, for a screen of so many columns.
    pub fn write(
        &self,
        line: &mut ScreenLine,
        row: Option<&HistogramRow>,
        options: &BrowserOptions,
        columns: usize,
    ) {
        for figure in options.settings.figures(&self.report) {
            let heading = figure.heading(self.report.has_children());
            let width = match figure {
                Figure::Samples => 10,
                Figure::Period => 15,
                _ => 8,
            };
            let Some(row) = row else {
                let width = format_width(width * self.totals.len());
                line.add(Ink::Strong, &format_args!("{heading:>width$}"));
                continue;
            };
            for (cell, &total) in self.summed().cells(row.id).iter().zip(&self.totals) {
                let (text, share) = figure.of(cell, total.period);
                line.add(Ink::of_share(share), &format_args!("{text:>width$}"));
            }
        }
        for (at, &(key, ref heading)) in self.keys.iter().enumerate() {
            let text = row.map_or(heading, |row| &row.names[at]);
            let ink = match key {
                _ if row.is_none() => Ink::Strong,
                Key::Function if text.starts_with("[k]") => Ink::Kernel,
                _ => Ink::Plain,
            };
            let share = if key == Key::Function { 2 } else { 5 };
            let room = self.widths[at].min(LEAST_NAME_WIDTH.max(columns / share));
            match at + 1 == self.keys.len() {
                true => line.add(ink, &format_args!("  {text}")),
                false => line.add(Ink::Plain, &"  ").add_fitted(ink, text, room),
            };
        }
    }
}
