//! The second screen: moves through a function's code, and from one function to another.

use std::ops::Range;

use perfcore_core::escape::Text;
use perfcore_core::profile::Filter;
use perfcore_core::resolve::Namer;
use perfcore_core::symbols::SymbolId;
use perfcore_disasm::Flow;

use super::cursor::Cursor;
use super::histogram::Histogram;
use super::listing::{Figure, Listing, Style};
use super::terminal::Key;
use super::{Data, Page, Size};
use crate::commands::annotate::annotator::Annotator;
use crate::commands::annotate::samples::{Sampled, Samples};
use crate::describe::header;
use crate::failure::{Failure, Result};

pub const HELP: &str = "\
Up Down PgUp PgDn Space Home End   Move
[ ]            Scroll sideways
H              Go to the hottest instruction
Tab Shift-Tab  Go to the next cooler, or hotter, instruction
Enter Right    Follow a jump or a call; on a return, go back to the caller
Left Esc       Go back to where you came from
> <            Go to the next cooler, or hotter, function
/ n N          Search; find the next, or the previous, match
s k l          Show source; its line numbers; each instruction's file and line
o O            Show whole addresses; the bytes of instructions
j              Show the arrow of the selected jump
t              Switch between percentages, periods and numbers of samples
p              Switch between shares of the function and of the recording
b              Switch between shares of the period and of the samples
f z            In top: freeze; forget old samples at each refresh
? h F1         Show this help
q              Leave the code";

/// What a function is annotated from.
pub struct Context<'a, 'd> {
    pub data: &'a mut Data<'d>,
    pub annotator: &'a mut Annotator,
    pub style: &'a mut Style,
}

/// A [`Failure::NoResult`] from here leaves the view as it was, and is for the user to read.
pub struct Code {
    samples: Samples,
    symbol: SymbolId,
    listing: Listing,
    cursor: Cursor,
    /// The jumps and calls that were followed, each by its function and its address.
    trail: Vec<(SymbolId, u64)>,
    search: String,
}

fn refuse<T>(reason: &str) -> Result<T> {
    Err(Failure::NoResult(reason.into()))
}

fn sum_up(data: &mut Data<'_>, filter: &Filter) -> Result<Samples> {
    let machine = data.namer.machine;
    Ok(Samples::new(data.profile, &mut data.namer, &|bucket, _| {
        filter.keeps_thread(machine, bucket.thread)
    })?)
}

/// A file may be mapped as several modules, each with symbols of its own.
fn is_same(namer: &Namer<'_>, function: &Sampled, symbol: SymbolId) -> bool {
    let place = |symbol| {
        let (modules, module) = (namer.machine.modules(), namer.symbolizer.module(symbol));
        (modules[module].path, modules.build_id(module), namer.symbolizer.address(symbol))
    };
    function.symbol.is_ok_and(|other| place(other) == place(symbol))
}

impl Context<'_, '_> {
    fn list(
        &mut self,
        samples: &Samples,
        symbol: SymbolId,
        events: Range<usize>,
    ) -> Result<Listing> {
        let namer = &mut self.data.namer;
        let module = namer.symbolizer.module(symbol);
        let cold = Sampled { module, symbol: Ok(symbol), hits: Default::default() };
        let sampled = samples.functions.iter().find(|function| is_same(namer, function, symbol));
        let recorded = events.clone().map(|event| samples.total(event)).collect();
        let annotated = self.annotator.annotate(namer, sampled.unwrap_or(&cold), events)?;
        let annotation = annotated.or_else(|missing| refuse(&missing.message))?;
        let mut listing = Listing { annotation, recorded, shown: Vec::new() };
        listing.lay_out(self.style);
        Ok(listing)
    }
}

impl Code {
    /// Starts at the hottest instruction. Only the threads that `filter` keeps are counted.
    pub fn open(
        mut context: Context<'_, '_>,
        filter: &Filter,
        symbol: SymbolId,
        events: Range<usize>,
    ) -> Result<Self> {
        let samples = sum_up(context.data, filter)?;
        let (listing, mut cursor) = (context.list(&samples, symbol, events)?, Cursor::default());
        cursor.jump(listing.next_hottest(None, false).unwrap_or(0));
        Ok(Code { samples, symbol, listing, cursor, trail: Vec::new(), search: String::new() })
    }

    /// Takes in a new profile.
    pub fn refresh(&mut self, mut context: Context<'_, '_>, filter: &Filter) -> Result<()> {
        self.samples = sum_up(context.data, filter)?;
        self.listing = context.list(&self.samples, self.symbol, self.events())?;
        Ok(())
    }

    fn events(&self) -> Range<usize> {
        self.listing.annotation.events.clone()
    }

    /// The selected instruction, or the first below the selected source.
    fn address(&self) -> u64 {
        let mut below = self.cursor.at..self.listing.shown.len();
        below.find_map(|line| self.listing.instruction(line)).map_or(0, |one| one.address)
    }

    /// With no address, goes to the hottest instruction.
    fn go(
        &mut self,
        context: &mut Context<'_, '_>,
        symbol: SymbolId,
        address: Option<u64>,
    ) -> Result<()> {
        if symbol != self.symbol {
            self.listing = context.list(&self.samples, symbol, self.events())?;
            (self.symbol, self.cursor) = (symbol, Cursor::default());
        }
        let line = address.map(|address| self.listing.line_of(address));
        self.cursor.jump(line.or_else(|| self.listing.next_hottest(None, false)).unwrap_or(0));
        Ok(())
    }

    /// False once the user leaves the code.
    pub fn press(
        &mut self,
        mut context: Context<'_, '_>,
        table: &Histogram,
        key: Key,
    ) -> Result<bool> {
        let style = &mut *context.style;
        match key {
            Key::Enter | Key::Right => self.follow(&mut context)?,
            _ if self.cursor.press(key, self.listing.shown.len()) => {}
            Key::Left | Key::Escape => match self.trail.pop() {
                Some((symbol, address)) => self.go(&mut context, symbol, Some(address))?,
                None => return Ok(false),
            },
            Key::Char('H') | Key::Tab | Key::BackTab => {
                let from = (key != Key::Char('H')).then_some(self.cursor.at);
                match self.listing.next_hottest(from, key == Key::BackTab) {
                    Some(line) => self.cursor.jump(line),
                    None => return refuse("This function has no samples of its own."),
                }
            }
            Key::Char(way @ ('<' | '>')) => {
                self.go_to_neighbour(&mut context, table, way == '<')?
            }
            Key::Char(way @ ('n' | 'N')) => self.find(style, way == 'N')?,
            Key::Char('s') => {
                let address = self.address();
                style.shows_source ^= true;
                self.listing.lay_out(style);
                self.cursor.jump(self.listing.line_of(address));
            }
            Key::Char('t') => {
                style.figure =
                    [Figure::Period, Figure::Samples, Figure::Percent][style.figure as usize];
            }
            Key::Char('k') => style.shows_numbers ^= true,
            Key::Char('l') => style.names_lines ^= true,
            Key::Char('o') => style.shows_addresses ^= true,
            Key::Char('O') => style.shows_bytes ^= true,
            Key::Char('j') => style.shows_arrows ^= true,
            Key::Char('p') => style.is_global ^= true,
            Key::Char('b') => style.counts_hits ^= true,
            _ => {}
        }
        Ok(true)
    }

    fn follow(&mut self, context: &mut Context<'_, '_>) -> Result<()> {
        let one = self.listing.instruction(self.cursor.at);
        let Some(one) = one.filter(|one| !matches!(one.flow, Flow::Next | Flow::Data)) else {
            return refuse("Only a jump, a call or a return can be followed.");
        };
        if one.flow == Flow::Return {
            let Some(call) = self.trail.iter().rposition(|&(symbol, _)| symbol != self.symbol)
            else {
                return refuse("No call was followed to get here; Esc goes back.");
            };
            let (symbol, address) = self.trail[call];
            self.trail.truncate(call);
            return self.go(context, symbol, Some(address));
        }
        let (from, local) = ((self.symbol, one.address), self.listing.local_target(one));
        let symbol = local.map(|_| self.symbol).or(one.target.and_then(|target| target.symbol));
        let Some((symbol, target)) = symbol.zip(one.target) else {
            return refuse("The target is in another module, or is known only at run time.");
        };
        self.go(context, symbol, Some(target.address))?;
        self.trail.push(from);
        Ok(())
    }

    /// Goes past the functions that cannot be annotated, or that `table` hides by module or share.
    fn go_to_neighbour(
        &mut self,
        context: &mut Context<'_, '_>,
        table: &Histogram,
        is_hotter: bool,
    ) -> Result<()> {
        let mut ranked = self.samples.ranked(&self.events());
        if is_hotter {
            ranked.reverse();
        }
        let here = ranked.iter().position(|one| is_same(&context.data.namer, one, self.symbol));
        let rest = &ranked[here.map_or(0, |here| here + 1)..];
        let modules = context.data.namer.machine.modules();
        let wanted = rest.iter().filter(|function| {
            table.filter.keeps_module(modules, function.module)
                && self.samples.reaches(function, &self.events(), table.options.percent_limit)
        });
        for symbol in Vec::from_iter(wanted.filter_map(|function| function.symbol.ok())) {
            if self.go(context, symbol, None).is_ok() {
                self.trail.clear();
                return Ok(());
            }
        }
        refuse(if is_hotter {
            "No hotter function has code to show."
        } else {
            "No cooler function has code to show."
        })
    }

    pub fn search(&mut self, style: &Style, text: &str) -> Result<()> {
        self.search = text.to_ascii_lowercase();
        self.find(style, false)
    }

    fn find(&mut self, style: &Style, backwards: bool) -> Result<()> {
        let (length, at) = (self.listing.shown.len(), self.cursor.at);
        let mut lines =
            (1..=length).map(|step| (at + if backwards { length - step } else { step }) % length);
        let text = |line| self.listing.line(line, style, None).text().to_ascii_lowercase();
        match lines.find(|&line| text(line).contains(&self.search)) {
            Some(line) => self.cursor.jump(line),
            None => return refuse(&format!("No line has '{}'.", self.search)),
        }
        Ok(())
    }

    pub fn draw(&mut self, data: &Data<'_>, style: &Style, size: Size) -> Page {
        let (listing, at) = (&self.listing, self.cursor.at);
        let target = listing.instruction(at).and_then(|one| listing.local_target(one));
        let jump =
            target.filter(|_| style.shows_arrows).map(|target| (at, listing.line_of(target)));
        let events = header::names(&data.metadata.events()[self.events()], ", ");
        let mut lines = vec![listing.headings(style, &events)];
        let extent = (listing.shown.len(), size.rows.saturating_sub(1));
        self.cursor.draw(&mut lines, extent, &|line| listing.line(line, style, jump));
        let annotation = &listing.annotation;
        Page {
            title: format!("{}  {}", Text(&annotation.name), Text(&annotation.module_path)),
            lines,
            hint: "? keys  H hottest  Tab next  Enter follow  Esc back  < > function".into(),
        }
    }
}
