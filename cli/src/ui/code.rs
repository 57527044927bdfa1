//! The second screen: moves through a function's code, and from one function to another.

use std::ops::Range;

use perfcore::Text;
use perfcore::annotate::{Annotator, Flow, FunctionSamples};
use perfcore_core::profile::View;
use perfcore_core::symbols::SymbolId;

use super::cursor::Cursor;
use super::listing::CodeListing;
use super::terminal::KeyPress;
use super::terminal::KeyPress::Char;
use super::{ScreenContent, Size};
use crate::describe::header;
use crate::failure::{Failure, Result};
use crate::listing::{ListingStyle, Margin};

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

const NEXT_MARGIN: [Margin; 3] = [Margin::Period, Margin::Samples, Margin::Percent];

/// Joins the samples with the annotator and the style, to list a function.
pub struct Lister<'a> {
    pub view: View<'a>,
    pub annotator: &'a mut Annotator,
    pub style: &'a mut ListingStyle,
}

/// The second screen. It joins one function's listing with the way by which the user came to it.
///
/// A [`Failure::NoResult`] from here leaves the view as it was, and is for the user to read.
pub struct CodeScreen {
    samples: FunctionSamples,
    symbol: SymbolId,
    listing: CodeListing,
    cursor: Cursor,
    /// The jumps and calls that were followed, each by its function and its address.
    trail: Vec<(SymbolId, u64)>,
    search: String,
}

pub fn refuse<T>(reason: &str) -> Result<T> {
    Err(Failure::NoResult(reason.into()))
}

impl Lister<'_> {
    fn list(
        &mut self,
        samples: &FunctionSamples,
        symbol: SymbolId,
        events: Range<usize>,
    ) -> Result<CodeListing> {
        let function = samples.of(&self.view.namer, symbol);
        let annotated = self.annotator.annotate(&mut self.view, samples, &function, events)?;
        let annotation = annotated.map_err(perfcore::Error::from)?;
        let mut listing = CodeListing { annotation, shown: Vec::new() };
        listing.lay_out(self.style);
        Ok(listing)
    }
}

impl CodeScreen {
    /// Starts at the hottest instruction. Only the threads that the view's filter keeps are counted.
    pub fn open(mut lister: Lister<'_>, symbol: SymbolId, events: Range<usize>) -> Result<Self> {
        let samples = FunctionSamples::new(&mut lister.view, true)?;
        let (listing, mut cursor) = (lister.list(&samples, symbol, events)?, Cursor::default());
        cursor.jump(listing.next_hottest(None, false).unwrap_or(0));
        let (trail, search) = Default::default();
        Ok(CodeScreen { samples, symbol, listing, cursor, trail, search })
    }

    /// Takes in a new profile.
    pub fn refresh(&mut self, mut lister: Lister<'_>) -> Result<()> {
        self.samples = FunctionSamples::new(&mut lister.view, true)?;
        self.listing = lister.list(&self.samples, self.symbol, self.events())?;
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
        lister: &mut Lister<'_>,
        symbol: SymbolId,
        address: Option<u64>,
    ) -> Result<()> {
        if symbol != self.symbol {
            self.listing = lister.list(&self.samples, symbol, self.events())?;
            (self.symbol, self.cursor) = (symbol, Cursor::default());
        }
        let line = address.map(|address| self.listing.line_of(address));
        self.cursor.jump(line.or_else(|| self.listing.next_hottest(None, false)).unwrap_or(0));
        Ok(())
    }

    /// False once the user leaves the code. `least` is the percent limit of the histogram.
    pub fn press(&mut self, mut lister: Lister<'_>, least: f64, key: KeyPress) -> Result<bool> {
        let style = &mut *lister.style;
        match key {
            KeyPress::Enter | KeyPress::Right => self.follow(&mut lister)?,
            _ if self.cursor.press(key, self.listing.shown.len()) => {}
            KeyPress::Left | KeyPress::Escape => match self.trail.pop() {
                Some((symbol, address)) => self.go(&mut lister, symbol, Some(address))?,
                None => return Ok(false),
            },
            Char('H') | KeyPress::Tab | KeyPress::BackTab => {
                let from = (key != Char('H')).then_some(self.cursor.at);
                match self.listing.next_hottest(from, key == KeyPress::BackTab) {
                    Some(line) => self.cursor.jump(line),
                    None => return refuse("This function has no samples of its own."),
                }
            }
            Char(way @ ('<' | '>')) => self.go_to_neighbour(&mut lister, least, way == '<')?,
            Char(way @ ('n' | 'N')) => self.find(style, way == 'N')?,
            Char('s') => {
                let address = self.address();
                style.hides_source ^= true;
                self.listing.lay_out(style);
                self.cursor.jump(self.listing.line_of(address));
            }
            Char('t') => style.figure = NEXT_MARGIN[style.figure as usize],
            Char('k') => style.hides_numbers ^= true,
            Char('l') => style.names_lines ^= true,
            Char('o') => style.shows_addresses ^= true,
            Char('O') => style.shows_bytes ^= true,
            Char('j') => style.hides_arrows ^= true,
            Char('p') => style.is_global ^= true,
            Char('b') => style.counts_hits ^= true,
            _ => {}
        }
        Ok(true)
    }

    fn follow(&mut self, lister: &mut Lister<'_>) -> Result<()> {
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
            return self.go(lister, symbol, Some(address));
        }
        let (from, local) = ((self.symbol, one.address), self.listing.local_target(one));
        let callee = one.target.as_ref().and_then(|target| Some(target.function.as_ref()?.0));
        let address = one.target.as_ref().map(|target| target.address);
        let Some(symbol) = local.map(|_| self.symbol).or(callee) else {
            return refuse("The target is in another module, or is known only at run time.");
        };
        self.go(lister, symbol, address)?;
        self.trail.push(from);
        Ok(())
    }

    /// Goes past the functions that cannot be annotated, or that the filter hides, or that have less
    /// than `least` percent.
    fn go_to_neighbour(
        &mut self,
        lister: &mut Lister<'_>,
        least: f64,
        is_hotter: bool,
    ) -> Result<()> {
        let mut ranked = self.samples.ranked(&self.events(), 0.0);
        if is_hotter {
            ranked.reverse();
        }
        let shown = self.samples.of(&lister.view.namer, self.symbol).symbol;
        let here = ranked.iter().position(|one| one.symbol == shown);
        let rest = &ranked[here.map_or(0, |here| here + 1)..];
        let modules = lister.view.namer.machine.modules();
        let wanted = rest.iter().filter(|function| {
            lister.view.filter.keeps_module(modules, function.frame.module)
                && self.samples.reaches(function, &self.events(), least)
        });
        for symbol in Vec::from_iter(wanted.filter_map(|function| function.symbol.ok())) {
            if self.go(lister, symbol, None).is_ok() {
                self.trail.clear();
                return Ok(());
            }
        }
        let way = if is_hotter { "hotter" } else { "cooler" };
        refuse(&format!("No {way} function has code to show."))
    }

    pub fn search(&mut self, style: &ListingStyle, text: &str) -> Result<()> {
        self.search = text.to_ascii_lowercase();
        self.find(style, false)
    }

    fn find(&mut self, style: &ListingStyle, backwards: bool) -> Result<()> {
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

    pub fn draw(&mut self, view: &View<'_>, style: &ListingStyle, size: Size) -> ScreenContent {
        let (listing, at) = (&self.listing, self.cursor.at);
        let target = listing.instruction(at).and_then(|one| listing.local_target(one));
        let jump =
            target.filter(|_| !style.hides_arrows).map(|target| (at, listing.line_of(target)));
        let events = header::names(&view.metadata.events()[self.events()], ", ");
        let mut lines = vec![listing.headings(style, &events)];
        let extent = (listing.shown.len(), size.rows.saturating_sub(1));
        self.cursor.draw(&mut lines, extent, &|line| listing.line(line, style, jump));
        let annotation = &listing.annotation;
        ScreenContent {
            title: format!("{}  {}", Text(&annotation.name), Text(&annotation.module_path)),
            lines,
            hint: "? keys  H hottest  Tab next  Enter follow  Esc back  < > function".into(),
        }
    }
}
