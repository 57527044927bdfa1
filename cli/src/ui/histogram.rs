//! The first screen: a report's rows, which open, zoom and filter.

use std::fmt::Write;
use std::ops::Range;

use perfcore::annotate::StartFunction;
use perfcore_core::module::KERNEL_NAME;
use perfcore_core::profile::{Filter, FunctionId, View};

use super::cursor::Cursor;
use super::menu::Menu;
use super::outline::{Fold, LineKind, Outline, OutlineLine};
use super::table::HistogramTable;
use super::terminal::KeyPress::Char;
use super::terminal::{Ink, KeyPress, ScreenLine, width};
use super::zoom::{Zoom, narrowed};
use super::{BrowserOptions, SampleSource, ScreenContent, Size};
use crate::describe::header;
use crate::failure::Result;
use crate::output::percent;
use crate::table::graph_options::{BranchMeasure, GraphStyle};

pub const HELP: &str = "\
Up Down PgUp PgDn Space Home End   Move
Right Left     Scroll sideways
Enter          Open or close callers and callees; with none, show the menu
+              Open or close one level
e c            Open, or close, all under this line
E C            Open, or close, all rows
a              Annotate this function
t d k          Zoom to this thread, this module or the kernel, or back out
Esc Left       Undo the filter, or the last zoom
/              Filter by a part of the function's name
Tab Shift-Tab  Go to the next or the previous event
F              Switch between shares of all samples and of those zoomed to
L              Hide rows under a percentage
n              Show numbers of samples
m              Show the menu for this line
i w            Show the recording's header, or the warnings
f z            In top: freeze; forget old samples at each refresh
? h F1         Show this help
q Ctrl-C       Quit";

/// The first screen. It joins a table with what the user has opened, zoomed to and searched for.
pub struct Histogram {
    pub options: BrowserOptions,
    pub search: String,
    /// The options' filter, within the zooms.
    pub filter: Filter,
    /// An index into the options' tables.
    chosen: usize,
    zooms: Vec<Zoom>,
    outline: Outline,
    cursor: Cursor,
}

impl Histogram {
    pub fn new(
        source: &mut dyn SampleSource,
        options: BrowserOptions,
        start: Option<StartFunction>,
    ) -> Result<Self> {
        let view = &mut source.view(&options.query.filter)?;
        let chosen = options.first_table(view, start);
        let filter = narrowed(view.heap(), view.filter, &[])?;
        let outline = Outline::new(view, &options, &options.tables[chosen])?;
        let (search, zooms, cursor) = Default::default();
        Ok(Histogram { options, search, filter, chosen, zooms, outline, cursor })
    }

    pub fn events(&self) -> Range<usize> {
        self.options.tables[self.chosen].clone()
    }

    /// Takes in a new profile. At the first line, the cursor stays with whatever is hottest.
    pub fn refresh(&mut self, source: &mut dyn SampleSource) -> Result<()> {
        let stays_first = self.cursor.at == 0 && self.outline.folds.is_empty();
        let scroll = self.cursor.scroll;
        self.rebuild(source)?;
        self.cursor.scroll = scroll;
        if stays_first {
            self.cursor.at = 0;
        }
        Ok(())
    }

    /// Takes in a change to the options, the search or the zooms.
    pub fn rebuild(&mut self, source: &mut dyn SampleSource) -> Result<()> {
        self.filter = narrowed(self.filter.pids.heap(), &self.options.query.filter, &self.zooms)?;
        let (events, view) = (self.events(), &mut source.view(&self.filter)?);
        self.outline.set_table(HistogramTable::new(view, &self.options, &events, &self.search)?);
        self.cursor.scroll = 0;
        self.lay_out(source)
    }

    /// Keeps the cursor on its line, or failing that on its row.
    fn lay_out(&mut self, source: &mut dyn SampleSource) -> Result<()> {
        let above = self.outline.entries.iter().take(self.cursor.at + 1);
        let row = above.rev().find(|entry| entry.depth == 0).copied();
        let wanted = [self.selected(), row];
        self.outline.lay_out(&mut source.view(&self.filter)?, &self.options)?;
        let entries = &self.outline.entries;
        let find =
            |old: OutlineLine| entries.iter().position(|entry| entry.identity == old.identity);
        self.cursor.jump(wanted.into_iter().flatten().find_map(find).unwrap_or(0));
        Ok(())
    }

    fn selected(&self) -> Option<OutlineLine> {
        self.outline.entries.get(self.cursor.at).copied()
    }

    pub fn function(&self) -> Option<FunctionId> {
        self.selected()?.function
    }

    pub fn can_fold(&self) -> bool {
        self.selected().is_some_and(|entry| entry.is_open.is_some())
    }

    /// What `t` or `d` would zoom to.
    fn zoom_target(&self, view: &View<'_>, is_module: bool) -> Result<Option<Zoom>> {
        let Some(entry) = self.selected() else { return Ok(None) };
        let table = &self.outline.table;
        let row = table.rows[entry.row].id;
        if !is_module {
            return Ok(Zoom::to_thread(view, table, row)?);
        }
        let modules = view.namer.machine.modules();
        let of_row =
            || Some(table.report.field(table.summed(), row, perfcore::Key::Module)?.text().0);
        let name = self.function().map(|id| modules.name(view.sites.function(id).module));
        let name = name.or_else(of_row);
        Ok(name.map(|name| Zoom::Module(name.to_vec())))
    }

    fn zoomed(&self, is_module: bool) -> Option<usize> {
        self.zooms.iter().position(|zoom| zoom.is_module() == is_module)
    }

    pub fn menu(&self, view: &View<'_>) -> Result<Menu> {
        let mut items = Vec::new();
        let mut add = |key, text| items.push((Some(Char(key)), text));
        if let Some(function) = self.function() {
            add('a', format!("Annotate {:#}", view.sites.shown(function)));
        }
        for (key, is_module) in [('t', false), ('d', true)] {
            if let Some(at) = self.zoomed(is_module) {
                add(key, format!("Zoom out of {}", self.zooms[at]));
            } else if let Some(zoom) = self.zoom_target(view, is_module)? {
                add(key, format!("Zoom into {zoom}"));
            }
        }
        add('w', "Show the warnings".into());
        Ok(Menu::of_choices("This line", items))
    }

    pub fn press(&mut self, source: &mut dyn SampleSource, key: KeyPress) -> Result<()> {
        let tables = self.options.tables.len();
        match key {
            _ if self.cursor.press(key, self.outline.entries.len()) => return Ok(()),
            KeyPress::Enter | Char('+' | 'e' | 'c' | 'E' | 'C') if self.options.shows_stacks => {
                self.fold(key);
                return self.lay_out(source);
            }
            Char(letter @ ('t' | 'd' | 'k')) => match self.zoomed(letter != 't') {
                Some(at) => drop(self.zooms.remove(at)),
                None if letter == 'k' => self.zooms.push(Zoom::Module(KERNEL_NAME.to_vec())),
                None => {
                    self.zooms.extend(self.zoom_target(&source.view(&self.filter)?, letter == 'd')?)
                }
            },
            KeyPress::Escape | KeyPress::Left if !self.search.is_empty() => self.search.clear(),
            KeyPress::Escape | KeyPress::Left if !self.zooms.is_empty() => drop(self.zooms.pop()),
            KeyPress::Tab => self.chosen = (self.chosen + 1) % tables,
            KeyPress::BackTab => self.chosen = (self.chosen + tables - 1) % tables,
            Char('F') => self.options.settings.is_relative ^= true,
            Char('n') => self.options.settings.shows_samples ^= true,
            _ => return Ok(()),
        }
        self.rebuild(source)
    }

    fn fold(&mut self, key: KeyPress) {
        let Some(entry) = self.selected() else { return };
        let fold = match key {
            Char('E') => return self.outline.open_all(),
            Char('C') => return self.outline.folds.clear(),
            Char('e') => Fold::AllOpen,
            _ if key == Char('c') || entry.is_open == Some(true) => Fold::Closed,
            _ => Fold::Open,
        };
        let Outline { entries, folds, .. } = &mut self.outline;
        if matches!(key, Char('e' | 'c')) {
            let under =
                entries[self.cursor.at + 1..].iter().take_while(|next| next.depth > entry.depth);
            under.for_each(|next| _ = folds.remove(&next.identity));
        }
        folds.insert(entry.identity, fold);
    }

    pub fn draw(&mut self, source: &mut dyn SampleSource, size: Size) -> Result<ScreenContent> {
        let view = &source.view(&self.filter)?;
        // Once the user scrolls, it is to read what was cut.
        let columns = if self.cursor.scroll == 0 { size.columns } else { usize::MAX };
        let mut headings = ScreenLine::default();
        self.outline.table.write(headings.add(Ink::Plain, &"  "), None, &self.options, columns);
        headings.scroll = self.cursor.scroll;
        let (mut lines, mut cursor, entries) = (vec![headings], self.cursor, &self.outline.entries);
        let extent = (entries.len(), size.rows.saturating_sub(1));
        cursor.draw(&mut lines, extent, &|index| self.line(view, &entries[index], columns));
        self.cursor = cursor;
        if entries.is_empty() {
            let has_samples =
                self.outline.table.summed().totals.iter().any(|total| total.samples != 0);
            let text = if has_samples { "  No row matches." } else { "  No samples." };
            lines.push(ScreenLine::filled(Ink::Faint, &text));
        }
        let hint = format!(
            "? keys  {}a annotate  / filter  t d zoom  {}q quit",
            if self.options.shows_stacks { "+ open  " } else { "" },
            if self.options.tables.len() > 1 { "Tab event  " } else { "" },
        );
        Ok(ScreenContent { title: self.title(view, size.columns), lines, hint })
    }

    fn title(&self, view: &View<'_>, columns: usize) -> String {
        let kept = self.outline.table.summed().kept[0];
        let names = header::names(&view.metadata.events()[self.events()], ", ");
        let mut title = format!("Samples: {} of event '{names}'", kept.samples);
        self.zooms.iter().for_each(|zoom| _ = write!(title, ", {zoom}"));
        if !self.search.is_empty() {
            let _ = write!(title, ", Filter: {}", self.search);
        }
        // A number that is cut reads as a smaller one. The bar starts with a space.
        let whole = format!("{title}, Event count (approx.): {}", kept.period);
        if width(&whole) < columns { whole } else { title }
    }

    fn line(&self, view: &View<'_>, entry: &OutlineLine, columns: usize) -> ScreenLine {
        let mut line = ScreenLine::default();
        let mark = entry.is_open.map_or(' ', |is_open| if is_open { '-' } else { '+' });
        line.add(Ink::Plain, &format_args!("{:1$}{mark} ", "", 2 * entry.depth.min(1000)));
        match entry.content {
            LineKind::Row => {
                let row = &self.outline.table.rows[entry.row];
                self.outline.table.write(&mut line, Some(row), &self.options, columns);
                return line;
            }
            LineKind::Heading(title) => line.add(Ink::Source, &title),
            LineKind::Link => line.add(Ink::Plain, &"        "),
            LineKind::Branch(weight, parent) => {
                let graph = &self.options.settings.graph;
                let is_of_parent =
                    (graph.style, graph.measure) == (GraphStyle::Fractal, BranchMeasure::Percent);
                let whole = if is_of_parent { parent } else { self.outline.table.totals[0] };
                let share = percent(weight.period, whole.period);
                let text = graph.figure(weight, whole.period);
                line.add(Ink::of_share(share), &format_args!("{text:>7} "))
            }
        };
        if let Some(id) = entry.function {
            let is_kernel = view.sites.function(id).level.letter() == 'k';
            let ink = if is_kernel { Ink::Kernel } else { Ink::Plain };
            line.add(ink, &format!("{:#}", view.sites.shown(id)));
        }
        line
    }
}
