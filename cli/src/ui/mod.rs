//! The terminal browser, for `report`, `annotate` and `top`.
//!
//! ```text
//! Source -> Browser -+-> Histogram (Table, Outline) -+-> Page -> Terminal
//!                    +-> Code (Listing) -------------+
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
use perfcore_core::format::Metadata;
use perfcore_core::profile::{Detail, Filter, Profile, Sites, View};
use perfcore_core::resolve::Namer;

use crate::failure::{Failure, Result};
use crate::options::Arguments;
use crate::output;
use crate::viewers::Start;
use browser::Browser;
pub use recorded::Recorded;
use table::Table;
pub use terminal::Terminal;
use terminal::{Ink, Line};

/// What the histogram shows at first.
pub struct Options {
    /// The keys, and the filter that zooming starts from.
    pub query: Query,
    /// The events of each table. Never empty.
    pub tables: Vec<Range<usize>>,
    pub detail: Detail,
    pub children: bool,
    pub shows_stacks: bool,
    pub shows_samples: bool,
    pub shows_period: bool,
    /// Whether shares are of the samples that pass the filter.
    pub is_relative: bool,
    pub percent_limit: f64,
    /// Of the branch's row.
    pub least_branch_percent: f64,
    pub branch_figure: BranchFigure,
}

/// What is shown for a caller or a callee.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BranchFigure {
    OfAll,
    OfParent,
    Samples,
    Period,
}

/// A profile, and what it takes to name it.
pub struct Data<'a> {
    pub metadata: &'a Metadata,
    pub profile: &'a Profile,
    pub namer: Namer<'a>,
}

impl Data<'_> {
    /// Each screen has its own filter, and keeps its own names.
    pub fn view<'a>(&'a mut self, sites: &'a mut Sites, filter: &'a Filter) -> View<'a> {
        View {
            metadata: self.metadata,
            profile: self.profile,
            filter,
            sites,
            namer: self.namer.reborrow(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Nothing,
    Profile,
    /// The numbers of threads, modules and symbols have lost their meaning too.
    Everything,
}

/// Where the samples come from: a file, or the running system.
pub trait Source {
    fn data(&mut self) -> Data<'_>;

    /// Waits a short while at most, and no longer than until a key is pressed.
    fn wait(&mut self, keyboard: BorrowedFd<'_>) -> Result<Change>;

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
struct Page {
    title: String,
    lines: Vec<Line>,
    hint: String,
}

/// Returns when the user quits, and then says the warnings.
pub fn browse(
    source: &mut dyn Source,
    arguments: &Arguments,
    options: Options,
    start: Option<Start>,
) -> Result<()> {
    let mut browser = Browser::new(source, arguments, options, start)?;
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
    data: &mut Data<'_>,
    options: &Options,
    events: &Range<usize>,
    most: usize,
) -> Result<()> {
    let sites = &mut Sites::new(data.profile.heap(), options.detail);
    let table = Table::new(&mut data.view(sites, &options.query.filter), options, events, "")?;
    for row in table.rows.iter().take(most) {
        let mut line = Line::default();
        table.write(line.add(Ink::Plain, &"  "), Some(row), options, usize::MAX);
        writeln!(out, "{}", line.text())?;
    }
    Ok(())
}
