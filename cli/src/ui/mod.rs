//! The terminal browser, for `report`, `annotate` and `top`.
//!
//! ```text
//! SampleSource -> Browser -+-> Histogram (HistogramTable, Outline) -+-> ScreenContent -> Terminal
//!                          +-> CodeScreen (CodeListing) ------------+
//! ```

mod browser;
mod code;
mod cursor;
mod histogram;
mod listing;
mod menu;
mod outline;
mod recorded;
mod table;
mod terminal;
mod zoom;

use std::io::Write;
use std::ops::Range;
use std::os::fd::BorrowedFd;

use perfcore::Query;
use perfcore::annotate::{Annotator, FunctionSamples, StartFunction};
use perfcore_core::format::Metadata;
use perfcore_core::profile::{Filter, View};

use crate::failure::{Failure, Result};
use crate::listing::ListingStyle;
use crate::options::Arguments;
use crate::output;
use crate::table::{GraphStyle, TableSettings};
use browser::Browser;
use outline::Outline;
pub use recorded::RecordingSource;
use table::HistogramTable;
pub use terminal::Terminal;
use terminal::{Ink, ScreenLine};

/// What the histogram shows: a query, and the settings of a report, which keys may change.
pub struct BrowserOptions {
    /// The keys, and the filter that zooming starts from.
    pub query: Query,
    /// The events of each table. Never empty.
    pub tables: Vec<Range<usize>>,
    pub settings: TableSettings,
    pub shows_stacks: bool,
}

impl BrowserOptions {
    pub fn new(
        query: Query,
        mut settings: TableSettings,
        metadata: &Metadata,
        has_stacks: bool,
    ) -> Result<Self> {
        let mut tables = query.tables(metadata)?.to_vec();
        // Such an event only follows threads and mappings.
        let is_dummy = |event: usize| metadata.events()[event].is_dummy();
        if !tables.iter().all(|events| events.clone().all(is_dummy)) {
            tables.retain(|events| !events.clone().all(is_dummy));
        }
        settings.children &= has_stacks;
        let shows_stacks = has_stacks && settings.graph.style != GraphStyle::None;
        Ok(BrowserOptions { query, tables, settings, shows_stacks })
    }

    /// The index of the table that is shown first.
    fn first_table(&self, view: &View<'_>, start: Option<StartFunction>) -> usize {
        let sampled = view.profile.buckets().map(|(bucket, _)| bucket.event as usize).min();
        let event = start.map(|start| start.event).or(sampled).unwrap_or(0);
        self.tables.iter().position(|events| events.contains(&event)).unwrap_or(0)
    }
}

/// What is new in a [`SampleSource`] after a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SourceChange {
    Nothing,
    Profile,
    /// The numbers of threads, modules and symbols have lost their meaning too.
    Everything,
}

/// Where the samples come from: a file, or the running system.
pub trait SampleSource {
    /// The samples with their names. Functions keep their numbers until the profile changes.
    fn view<'a>(&'a mut self, filter: &'a Filter) -> Result<View<'a>>;

    /// Waits a short while at most, and no longer than until a key is pressed.
    fn wait(&mut self, keyboard: BorrowedFd<'_>) -> Result<SourceChange>;

    /// Lines about how the samples were taken.
    fn header(&self) -> String;

    fn warnings(&self) -> Vec<String>;

    /// A line to keep under the title.
    fn status(&self) -> Option<String> {
        None
    }

    /// Takes a key that controls the sampling.
    fn press(&mut self, _letter: char) {}
}

#[derive(Clone, Copy)]
struct Size {
    columns: usize,
    rows: usize,
}

/// What a screen has between the two bars, and in them.
struct ScreenContent {
    title: String,
    lines: Vec<ScreenLine>,
    hint: String,
}

/// Takes the memory that the first screen will take.
pub fn rehearse(
    view: &mut View<'_>,
    options: &BrowserOptions,
    annotator: &mut Annotator,
    start: Option<StartFunction>,
) -> perfcore::Result<()> {
    let events = &options.tables[options.first_table(view, start)];
    let _filter = zoom::narrowed(view.heap(), view.filter, &[])?;
    let _outline = Outline::new(view, options, events)?;
    if let Some(start) = start
        && let Some(symbol) = view.namer.lookup(start.frame)?.symbol
    {
        let samples = FunctionSamples::new(view, true)?;
        annotator.annotate(view, &samples, &samples.of(&view.namer, symbol), events.clone())??;
    }
    Ok(())
}

/// Returns when the user quits, and then says the warnings.
pub fn browse(
    source: &mut dyn SampleSource,
    arguments: &Arguments,
    options: BrowserOptions,
    annotator: Annotator,
    start: Option<StartFunction>,
) -> Result<()> {
    let mut browser =
        Browser::new(source, options, annotator, ListingStyle::parse(arguments)?, start)?;
    let mut terminal = Terminal::open().map_err(|error| {
        let cause = output::cause(&error);
        Failure::NoResult(format!("cannot use the terminal: {cause}; give --stdio"))
    })?;
    let outcome = browser.run(&mut terminal);
    drop(terminal);
    if !arguments.has("quiet") {
        browser.warnings().iter().for_each(output::warn);
    }
    outcome
}

/// Writes the first rows of one table as plain text.
pub fn write_rows(
    out: &mut dyn Write,
    view: &mut View<'_>,
    options: &BrowserOptions,
    events: &Range<usize>,
    most: usize,
) -> Result<()> {
    let table = HistogramTable::new(view, options, events, "")?;
    for row in table.rows.iter().take(most) {
        let mut line = ScreenLine::default();
        table.write(line.add(Ink::Plain, &"  "), Some(row), options, usize::MAX);
        writeln!(out, "{}", line.text())?;
    }
    Ok(())
}
