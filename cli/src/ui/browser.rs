//! Sends keys to the screen that is in front, and draws it.

use std::os::fd::AsFd;

use perfcore::annotate::{Annotator, StartFunction};
use perfcore_core::symbols::SymbolId;

use super::code::{self, CodeScreen, Lister, refuse};
use super::histogram::{self, Histogram};
use super::menu::{Menu, wrap};
use super::terminal::KeyPress::Char;
use super::terminal::{Ink, KeyPress, ScreenLine, Terminal, width};
use super::{BrowserOptions, SampleSource, Size, SourceChange};
use crate::failure::{Failure, Result};
use crate::listing::ListingStyle;

/// What the text that is being typed is for.
#[derive(Clone, Copy)]
enum Question {
    Filter,
    Limit,
    Search,
}

/// Joins a source of samples with the two screens, and with the menu or prompt that covers them.
pub struct Browser<'a> {
    source: &'a mut dyn SampleSource,
    annotator: Annotator,
    style: ListingStyle,
    histogram: Histogram,
    code: Option<CodeScreen>,
    menu: Option<Menu>,
    prompt: Option<(Question, String)>,
    /// Shown until the next key.
    notice: Option<String>,
    /// Whether `q` in the code ends the program, because the user began there.
    began_in_code: bool,
}

impl<'a> Browser<'a> {
    pub fn new(
        source: &'a mut dyn SampleSource,
        options: BrowserOptions,
        annotator: Annotator,
        style: ListingStyle,
        start: Option<StartFunction>,
    ) -> Result<Self> {
        let histogram = Histogram::new(source, options, start)?;
        let (code, menu, prompt, notice, began_in_code) = Default::default();
        let mut browser =
            Self { source, annotator, style, histogram, code, menu, prompt, notice, began_in_code };
        if let Some(start) = start
            && let Some(symbol) = browser.lister()?.0.view.namer.lookup(start.frame)?.symbol
        {
            browser.annotate(symbol)?;
            browser.began_in_code = true;
        }
        Ok(browser)
    }

    /// The code screen if it is open, and what it works with.
    fn lister(&mut self) -> Result<(Lister<'_>, Option<&mut CodeScreen>)> {
        let view = self.source.view(&self.histogram.filter)?;
        let lister = Lister { view, annotator: &mut self.annotator, style: &mut self.style };
        Ok((lister, self.code.as_mut()))
    }

    pub fn run(&mut self, terminal: &mut Terminal) -> Result<()> {
        loop {
            // All the keys that wait go before one drawing, which is slow on a serial line.
            while let Some(key) = terminal.key() {
                if key == KeyPress::Hangup || !self.press(key)? {
                    return Ok(());
                }
            }
            let (columns, rows) = Terminal::size();
            terminal.draw(&self.draw(Size { columns, rows })?, columns)?;
            match self.source.wait(terminal.as_fd())? {
                SourceChange::Nothing => {}
                change => self.refresh(change)?,
            }
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.source.warnings();
        warnings.extend(self.annotator.gaps.warnings().map(|warning| warning.to_string()));
        warnings
    }

    fn refresh(&mut self, change: SourceChange) -> Result<()> {
        if change == SourceChange::Everything {
            self.annotator = self.annotator.fresh();
            if self.code.take().is_some() {
                self.prompt = None;
                self.notice = Some("The profile was started afresh, to free memory.".into());
            }
        }
        self.histogram.refresh(self.source)?;
        let (lister, code) = self.lister()?;
        let refreshed = code.map(|code| code.refresh(lister));
        self.tell(refreshed.unwrap_or(Ok(())))
    }

    /// Shows why something could not be done, and goes on.
    fn tell(&mut self, outcome: Result<()>) -> Result<()> {
        let Err(Failure::NoResult(reason)) = outcome else { return outcome };
        self.notice = Some(reason);
        Ok(())
    }

    fn annotate(&mut self, symbol: SymbolId) -> Result<()> {
        let events = self.histogram.events();
        self.code = Some(CodeScreen::open(self.lister()?.0, symbol, events)?);
        Ok(())
    }

    fn show_text(&mut self, title: &'static str, text: &str) {
        self.menu = Some(Menu::of_text(title, text, Terminal::size().0));
    }

    /// False once the user quits.
    fn press(&mut self, mut key: KeyPress) -> Result<bool> {
        self.notice = None;
        if let Some((question, text)) = self.prompt.take() {
            return self.answer(question, text, key).map(|()| true);
        }
        if let Some(menu) = &mut self.menu {
            let Some(chosen) = menu.press(key) else { return Ok(true) };
            (self.menu, key) = (None, chosen.unwrap_or(KeyPress::Unknown));
        }
        match (key, &mut self.code) {
            (Char('q'), Some(_)) if !self.began_in_code => self.code = None,
            (Char('q' | 'Q'), _) => return Ok(false),
            (Char('?' | 'h') | KeyPress::F1, Some(_)) => self.show_text("Keys", code::HELP),
            (Char('?' | 'h') | KeyPress::F1, None) => self.show_text("Keys", histogram::HELP),
            (Char('i'), _) => self.show_text("Header", &self.source.header()),
            (Char('w'), _) => match &*self.warnings().join("\n") {
                "" => self.notice = Some("There are no warnings.".into()),
                warnings => self.show_text("Warnings", warnings),
            },
            (Char(letter @ ('f' | 'z')), _) => self.source.press(letter),
            (Char('/'), Some(_)) => self.prompt = Some((Question::Search, String::new())),
            (_, Some(_)) => {
                let least = self.histogram.options.settings.percent_limit;
                let (lister, code) = self.lister()?;
                match code.map_or(Ok(false), |code| code.press(lister, least, key)) {
                    Ok(false) => (self.code, self.began_in_code) = (None, false),
                    outcome => self.tell(outcome.map(drop))?,
                }
            }
            (_, None) => self.press_in_histogram(key)?,
        }
        Ok(true)
    }

    fn press_in_histogram(&mut self, key: KeyPress) -> Result<()> {
        match key {
            Char('/') => self.prompt = Some((Question::Filter, String::new())),
            Char('L') => self.prompt = Some((Question::Limit, String::new())),
            Char('a') => {
                let sites = self.source.view(&self.histogram.filter)?.sites;
                let outcome = match self.histogram.function().map(|id| sites.function(id).symbol) {
                    Some(Some(symbol)) => self.annotate(symbol),
                    Some(None) => refuse("This code has no name; w says why."),
                    None => refuse("This line is no function."),
                };
                self.tell(outcome)?;
            }
            KeyPress::Enter if self.histogram.can_fold() => {
                self.histogram.press(self.source, key)?
            }
            KeyPress::Enter | Char('m') => {
                self.menu = Some(self.histogram.menu(&self.source.view(&self.histogram.filter)?)?)
            }
            _ => self.histogram.press(self.source, key)?,
        }
        Ok(())
    }

    fn answer(&mut self, question: Question, mut text: String, key: KeyPress) -> Result<()> {
        match key {
            KeyPress::Escape => return Ok(()),
            KeyPress::Backspace => drop(text.pop()),
            Char(typed) => text.push(typed),
            _ => {}
        }
        if key != KeyPress::Enter {
            self.prompt = Some((question, text));
            return Ok(());
        }
        match (question, crate::table::parse_percent(text.trim_end_matches('%'))) {
            (Question::Filter, _) => self.histogram.search = text,
            (Question::Limit, Some(limit)) => self.histogram.options.settings.percent_limit = limit,
            (Question::Limit, _) => self.notice = Some("Give a number from 0 to 100.".into()),
            (Question::Search, _) => {
                let found = self.code.as_mut().map(|code| code.search(&self.style, &text));
                return self.tell(found.unwrap_or(Ok(())));
            }
        }
        self.histogram.rebuild(self.source)
    }

    /// One line for each row of the screen.
    fn draw(&mut self, Size { columns, rows }: Size) -> Result<Vec<ScreenLine>> {
        let bar = |ink, text: &str| ScreenLine::filled(ink, &format_args!(" {text}"));
        let status = self.source.status().map(|status| bar(Ink::Source, &status));
        let inner = Size { columns, rows: rows.saturating_sub(2 + usize::from(status.is_some())) };
        let page = match (&mut self.menu, &mut self.code) {
            (Some(menu), _) => menu.draw(inner),
            (_, Some(code)) => {
                code.draw(&self.source.view(&self.histogram.filter)?, &self.style, inner)
            }
            _ => self.histogram.draw(self.source, inner)?,
        };
        let mut lines = vec![bar(Ink::Bar, &page.title)];
        lines.extend(status.into_iter().chain(page.lines));
        let foot = match (&self.prompt, &self.notice) {
            (Some((question, text)), _) => {
                let asked = ["Filter", "Least percentage", "Search"][*question as usize];
                let mut line = bar(Ink::Alert, &format!("{asked}: {text}_"));
                line.scroll = width(line.text()).saturating_sub(columns);
                vec![line]
            }
            (_, Some(notice)) => {
                Vec::from_iter(wrap(notice, columns).iter().map(|it| bar(Ink::Alert, it)))
            }
            _ if self.warnings().is_empty() => vec![bar(Ink::Bar, &page.hint)],
            _ => vec![bar(Ink::Bar, &(page.hint + "  w warnings"))],
        };
        lines.resize(rows.saturating_sub(foot.len()), ScreenLine::default());
        lines.extend(foot);
        lines.truncate(rows);
        Ok(lines)
    }
}
