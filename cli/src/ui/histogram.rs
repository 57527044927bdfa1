//! The first screen: a report's rows, which open, zoom and filter.

use std::fmt::Write;
use std::ops::Range;

use perfcore_core::module::KERNEL_NAME;
use perfcore_core::profile::{Filter, Function, Sites};

use super::cursor::Cursor;
use super::menu::Menu;
use super::outline::{Content, Entry, Fold, Outline};
use super::table::Table;
use super::terminal::{Ink, Key, Line, width};
use super::zoom::{Zoom, narrowed};
use super::{BranchFigure, Data, Options, Page, Size};
use crate::describe::header;
use crate::failure::Result;
use crate::output::percent;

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

pub struct Histogram {
    pub options: Options,
    pub search: String,
    /// The options' filter, within the zooms.
    pub filter: Filter,
    /// An index into the options' tables.
    chosen: usize,
    zooms: Vec<Zoom>,
    sites: Sites,
    table: Table,
    outline: Outline,
    cursor: Cursor,
}

impl Histogram {
    pub fn new(data: &mut Data<'_>, options: Options, chosen: usize) -> Result<Self> {
        let (mut sites, filter) = (
            Sites::new(data.profile.heap(), options.detail),
            narrowed(data.profile.heap(), &options.query.filter, &[])?,
        );
        let table =
            Table::new(&mut data.view(&mut sites, &filter), &options, &options.tables[chosen], "")?;
        let mut outline = Outline::default();
        outline.lay_out(&mut data.view(&mut sites, &filter), &table, &options)?;
        let (search, zooms, cursor) = Default::default();
        Ok(Histogram { options, search, filter, chosen, zooms, sites, table, outline, cursor })
    }

    pub fn events(&self) -> Range<usize> {
        self.options.tables[self.chosen].clone()
    }

    /// Takes in a new profile. At the first line, the cursor stays with whatever is hottest.
    pub fn refresh(&mut self, data: &mut Data<'_>) -> Result<()> {
        self.sites = Sites::new(data.profile.heap(), self.options.detail);
        let stays_first = self.cursor.at == 0 && self.outline.folds.is_empty();
        let scroll = self.cursor.scroll;
        self.rebuild(data)?;
        self.cursor.scroll = scroll;
        if stays_first {
            self.cursor.at = 0;
        }
        Ok(())
    }

    /// Takes in a change to the options, the search or the zooms.
    pub fn rebuild(&mut self, data: &mut Data<'_>) -> Result<()> {
        self.filter = narrowed(data.profile.heap(), &self.options.query.filter, &self.zooms)?;
        let (events, view) = (self.events(), &mut data.view(&mut self.sites, &self.filter));
        self.table = Table::new(view, &self.options, &events, &self.search)?;
        self.outline.trees.clear();
        self.cursor.scroll = 0;
        self.lay_out(data)
    }

    /// Keeps the cursor on its line, or failing that on its row.
    fn lay_out(&mut self, data: &mut Data<'_>) -> Result<()> {
        let above = self.outline.entries.iter().take(self.cursor.at + 1);
        let row = above.rev().find(|entry| entry.depth == 0).copied();
        let wanted = [self.selected(), row];
        self.outline.lay_out(
            &mut data.view(&mut self.sites, &self.filter),
            &self.table,
            &self.options,
        )?;
        let entries = &self.outline.entries;
        let find = |old: Entry| entries.iter().position(|entry| entry.identity == old.identity);
        self.cursor.jump(wanted.into_iter().flatten().find_map(find).unwrap_or(0));
        Ok(())
    }

    fn selected(&self) -> Option<Entry> {
        self.outline.entries.get(self.cursor.at).copied()
    }

    pub fn function(&self) -> Option<Function> {
        Some(*self.sites.function(self.selected()?.function?))
    }

    pub fn can_fold(&self) -> bool {
        self.selected().is_some_and(|entry| entry.is_open.is_some())
    }

    /// What `t` or `d` would zoom to.
    fn zoom_target(&self, data: &Data<'_>, is_module: bool) -> Result<Option<Zoom>> {
        let Some(entry) = self.selected() else { return Ok(None) };
        let table = &self.table;
        let row = table.rows[entry.row].id;
        if !is_module {
            return Ok(Zoom::to_thread(data, table, row)?);
        }
        let modules = data.namer.machine.modules();
        let of_row =
            || Some(table.report.field(table.summed(), row, perfcore::Key::Module)?.text().0);
        let name = self.function().map(|function| modules.name(function.module));
        let name = name.or_else(of_row);
        Ok(name.map(|name| Zoom::Module(name.to_vec())))
    }

    fn zoomed(&self, is_module: bool) -> Option<usize> {
        self.zooms.iter().position(|zoom| zoom.is_module() == is_module)
    }

    pub fn menu(&self, data: &Data<'_>) -> Result<Menu> {
        let mut items = Vec::new();
        let mut add = |key, text| items.push((Some(Key::Char(key)), text));
        if let Some(function) = self.selected().and_then(|entry| entry.function) {
            add('a', format!("Annotate {:#}", self.sites.shown(function)));
        }
        for (key, is_module) in [('t', false), ('d', true)] {
            if let Some(at) = self.zoomed(is_module) {
                add(key, format!("Zoom out of {}", self.zooms[at]));
            } else if let Some(zoom) = self.zoom_target(data, is_module)? {
                add(key, format!("Zoom into {zoom}"));
            }
        }
        add('w', "Show the warnings".into());
        Ok(Menu::of_choices("This line", items))
    }

    pub fn press(&mut self, data: &mut Data<'_>, key: Key) -> Result<()> {
        let tables = self.options.tables.len();
        match key {
            _ if self.cursor.press(key, self.outline.entries.len()) => return Ok(()),
            Key::Enter | Key::Char('+' | 'e' | 'c' | 'E' | 'C') if self.options.shows_stacks => {
                self.fold(key);
                return self.lay_out(data);
            }
            Key::Char(letter @ ('t' | 'd' | 'k')) => match self.zoomed(letter != 't') {
                Some(at) => drop(self.zooms.remove(at)),
                None if letter == 'k' => self.zooms.push(Zoom::Module(KERNEL_NAME.to_vec())),
                None => self.zooms.extend(self.zoom_target(data, letter == 'd')?),
            },
            Key::Escape | Key::Left if !self.search.is_empty() => self.search.clear(),
            Key::Escape | Key::Left if !self.zooms.is_empty() => drop(self.zooms.pop()),
            Key::Tab => self.chosen = (self.chosen + 1) % tables,
            Key::BackTab => self.chosen = (self.chosen + tables - 1) % tables,
            Key::Char('F') => self.options.is_relative ^= true,
            Key::Char('n') => self.options.shows_samples ^= true,
            _ => return Ok(()),
        }
        self.rebuild(data)
    }

    fn fold(&mut self, key: Key) {
        let Some(entry) = self.selected() else { return };
        let fold = match key {
            Key::Char('E') => return self.outline.open_all(&self.table),
            Key::Char('C') => return self.outline.folds.clear(),
            Key::Char('e') => Fold::AllOpen,
            _ if key == Key::Char('c') || entry.is_open == Some(true) => Fold::Closed,
            _ => Fold::Open,
        };
        let Outline { entries, folds, .. } = &mut self.outline;
        if matches!(key, Key::Char('e' | 'c')) {
            let under =
                entries[self.cursor.at + 1..].iter().take_while(|next| next.depth > entry.depth);
            under.for_each(|next| _ = folds.remove(&next.identity));
        }
        folds.insert(entry.identity, fold);
    }

    pub fn draw(&mut self, data: &Data<'_>, size: Size) -> Page {
        // Once the user scrolls, it is to read what was cut.
        let columns = if self.cursor.scroll == 0 { size.columns } else { usize::MAX };
        let mut headings = Line::default();
        self.table.write(headings.add(Ink::Plain, &"  "), None, &self.options, columns);
        headings.scroll = self.cursor.scroll;
        let (mut lines, mut cursor, entries) = (vec![headings], self.cursor, &self.outline.entries);
        let extent = (entries.len(), size.rows.saturating_sub(1));
        cursor.draw(&mut lines, extent, &|index| self.line(&entries[index], columns));
        self.cursor = cursor;
        if entries.is_empty() {
            let has_samples = self.table.summed().totals.iter().any(|total| total.samples != 0);
            let text = if has_samples { "  No row matches." } else { "  No samples." };
            lines.push(Line::filled(Ink::Faint, &text));
        }
        let hint = format!(
            "? keys  {}a annotate  / filter  t d zoom  {}q quit",
            if self.options.shows_stacks { "+ open  " } else { "" },
            if self.options.tables.len() > 1 { "Tab event  " } else { "" },
        );
        Page { title: self.title(data, size.columns), lines, hint }
    }

    fn title(&self, data: &Data<'_>, columns: usize) -> String {
        let kept = self.table.summed().kept[0];
        let names = header::names(&data.metadata.events()[self.events()], ", ");
        let mut title = format!("Samples: {} of event '{names}'", kept.samples);
        self.zooms.iter().for_each(|zoom| _ = write!(title, ", {zoom}"));
        if !self.search.is_empty() {
            let _ = write!(title, ", Filter: {}", self.search);
        }
        // A number that is cut reads as a smaller one. The bar starts with a space.
        let whole = format!("{title}, Event count (approx.): {}", kept.period);
        if width(&whole) < columns { whole } else { title }
    }

    fn line(&self, entry: &Entry, columns: usize) -> Line {
        let mut line = Line::default();
        let mark = entry.is_open.map_or(' ', |is_open| if is_open { '-' } else { '+' });
        line.add(Ink::Plain, &format_args!("{:1$}{mark} ", "", 2 * entry.depth.min(1000)));
        match entry.content {
            Content::Row => {
                self.table.write(
                    &mut line,
                    Some(&self.table.rows[entry.row]),
                    &self.options,
                    columns,
                );
                return line;
            }
            Content::Heading(title) => line.add(Ink::Source, &title),
            Content::Link => line.add(Ink::Plain, &"        "),
            Content::Branch(weight, parent) => {
                let figure = self.options.branch_figure;
                let whole =
                    if figure == BranchFigure::OfParent { parent } else { self.table.totals[0] };
                let share = percent(weight.period, whole.period);
                let text = match figure {
                    BranchFigure::Samples => weight.samples.to_string(),
                    BranchFigure::Period => weight.period.to_string(),
                    _ => format!("{share:.2}%"),
                };
                line.add(Ink::of_share(share), &format_args!("{text:>7} "))
            }
        };
        if let Some(id) = entry.function {
            let is_kernel = self.sites.function(id).level.letter() == 'k';
            line.add(
                if is_kernel { Ink::Kernel } else { Ink::Plain },
                &format!("{:#}", self.sites.shown(id)),
            );
        }
        line
    }
}
