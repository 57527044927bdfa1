//! Sends keys to the screen that is in front, and draws it.

use std::os::fd::AsFd;

use perfcore_core::symbols::SymbolId;

use super::code::{self, Code, Context};
use super::histogram::{self, Histogram};
use super::listing::Style;
use super::menu::Menu;
use super::terminal::{Ink, Key, Line, Terminal, width};
use super::{Change, Options, Size, Source, Start};
use crate::commands::annotate::annotator::Annotator;
use crate::failure::{Failure, Result};
use crate::options::Arguments;

/// What the text that is being typed is for.
#[derive(Clone, Copy)]
enum Question {
    Filter,
    Limit,
    Search,
}

pub struct Browser<'a> {
    source: &'a mut dyn Source,
    arguments: &'a Arguments,
    annotator: Annotator,
    style: Style,
    histogram: Histogram,
    code: Option<Code>,
    menu: Option<Menu>,
    prompt: Option<(Question, String)>,
    /// Shown until the next key.
    notice: Option<String>,
    /// Whether `q` in the code ends the program, because the user began there.
    began_in_code: bool,
}

fn new_annotator(arguments: &Arguments, source: &mut dyn Source) -> Result<Annotator> {
    let mut annotator = Annotator::new(arguments, source.data().profile.heap())?;
    annotator.needs_lines = true;
    Ok(annotator)
}

impl<'a> Browser<'a> {
    pub fn new(
        source: &'a mut dyn Source,
        arguments: &'a Arguments,
        options: Options,
        start: Option<Start>,
    ) -> Result<Self> {
        let data = &mut source.data();
        let sampled = data.profile.buckets().map(|(bucket, _)| bucket.event as usize).min();
        let event = start.map(|start| start.event).or(sampled).unwrap_or(0);
        let chosen = options.tables.iter().position(|events| events.contains(&event));
        let histogram = Histogram::new(data, options, chosen.unwrap_or(0))?;
        let mut browser = Browser {
            annotator: new_annotator(arguments, source)?,
            source,
            arguments,
            style: Style::new(arguments),
            histogram,
            code: None,
            menu: None,
            prompt: None,
            notice: None,
            began_in_code: start.is_some(),
        };
        if let Some(start) = start {
            browser.annotate(start.symbol)?;
        }
        Ok(browser)
    }

    pub fn run(&mut self, terminal: &mut Terminal) -> Result<()> {
        loop {
            // All the keys that wait go before one drawing, which is slow on a serial line.
            while let Some(key) = terminal.key() {
                if key == Key::Hangup || !self.press(key)? {
                    return Ok(());
                }
            }
            let (columns, rows) = Terminal::size();
            terminal.draw(&self.draw(Size { columns, rows }), columns)?;
            match self.source.wait(terminal.as_fd())? {
                Change::Nothing => {}
                change => self.refresh(change)?,
            }
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.source.warnings();
        warnings.extend(self.annotator.source_warnings());
        warnings
    }

    fn refresh(&mut self, change: Change) -> Result<()> {
        if change == Change::Everything {
            self.annotator = new_annotator(self.arguments, self.source)?;
            if self.code.take().is_some() {
                self.prompt = None;
                self.notice = Some("The profile was started afresh, to free memory.".into());
            }
        }
        let data = &mut self.source.data();
        self.histogram.refresh(data)?;
        let context = Context { data, annotator: &mut self.annotator, style: &mut self.style };
        let refreshed =
            self.code.as_mut().map(|code| code.refresh(context, &self.histogram.filter));
        self.tell(refreshed.unwrap_or(Ok(())))
    }

    /// Shows why something could not be done, and goes on.
    fn tell(&mut self, outcome: Result<()>) -> Result<()> {
        let Err(Failure::NoResult(reason)) = outcome else { return outcome };
        self.notice = Some(reason);
        Ok(())
    }

    fn annotate(&mut self, symbol: SymbolId) -> Result<()> {
        let data = &mut self.source.data();
        let context = Context { data, annotator: &mut self.annotator, style: &mut self.style };
        let histogram = &self.histogram;
        self.code = Some(Code::open(context, &histogram.filter, symbol, histogram.events())?);
        Ok(())
    }

    fn show_text(&mut self, title: &'static str, text: &str) {
        self.menu = Some(Menu::of_text(title, text, Terminal::size().0));
    }

    /// False once the user quits.
    fn press(&mut self, mut key: Key) -> Result<bool> {
        self.notice = None;
        if let Some((question, text)) = self.prompt.take() {
            return self.answer(question, text, key).map(|()| true);
        }
        if let Some(menu) = &mut self.menu {
            let Some(chosen) = menu.press(key) else { return Ok(true) };
            (self.menu, key) = (None, chosen.unwrap_or(Key::Unknown));
        }
        match (key, &mut self.code) {
            (Key::Char('q'), Some(_)) if !self.began_in_code => self.code = None,
            (Key::Char('q' | 'Q'), _) => return Ok(false),
            (Key::Char('?' | 'h') | Key::F1, Some(_)) => self.show_text("Keys", code::HELP),
            (Key::Char('?' | 'h') | Key::F1, None) => self.show_text("Keys", histogram::HELP),
            (Key::Char('i'), _) => self.show_text("Header", &self.source.header()),
            (Key::Char('w'), _) => match &*self.warnings().join("\n") {
                "" => self.notice = Some("There are no warnings.".into()),
                warnings => self.show_text("Warnings", warnings),
            },
            (Key::Char(letter @ ('f' | 'z')), _) => self.source.press(letter),
            (Key::Char('/'), Some(_)) => self.prompt = Some((Question::Search, String::new())),
            (_, Some(code)) => {
                let data = &mut self.source.data();
                let context =
                    Context { data, annotator: &mut self.annotator, style: &mut self.style };
                match code.press(context, &self.histogram, key) {
                    Ok(false) => (self.code, self.began_in_code) = (None, false),
                    outcome => self.tell(outcome.map(drop))?,
                }
            }
            (_, None) => self.press_in_histogram(key)?,
        }
        Ok(true)
    }

    fn press_in_histogram(&mut self, key: Key) -> Result<()> {
        match key {
            Key::Char('/') => self.prompt = Some((Question::Filter, String::new())),
            Key::Char('L') => self.prompt = Some((Question::Limit, String::new())),
            Key::Char('a') => {
                let outcome = match self.histogram.function().map(|function| function.symbol) {
                    Some(Some(symbol)) => self.annotate(symbol),
                    Some(None) => {
                        Err(Failure::NoResult("This code has no name; w says why.".into()))
                    }
                    None => Err(Failure::NoResult("This line is no function.".into())),
                };
                self.tell(outcome)?;
            }
            Key::Enter if self.histogram.can_fold() => {
                self.histogram.press(&mut self.source.data(), key)?
            }
            Key::Enter | Key::Char('m') => {
                self.menu = Some(self.histogram.menu(&self.source.data())?)
            }
            _ => self.histogram.press(&mut self.source.data(), key)?,
        }
        Ok(())
    }

    fn answer(&mut self, question: Question, mut text: String, key: Key) -> Result<()> {
        match key {
            Key::Escape => return Ok(()),
            Key::Backspace => drop(text.pop()),
            Key::Char(typed) => text.push(typed),
            _ => {}
        }
        if key != Key::Enter {
            self.prompt = Some((question, text));
            return Ok(());
        }
        match (question, text.trim_end_matches('%').parse()) {
            (Question::Filter, _) => self.histogram.search = text,
            (Question::Limit, Ok(limit @ 0.0..=100.0)) => {
                self.histogram.options.percent_limit = limit
            }
            (Question::Limit, _) => self.notice = Some("Give a number from 0 to 100.".into()),
            (Question::Search, _) => {
                let found = self.code.as_mut().map(|code| code.search(&self.style, &text));
                return self.tell(found.unwrap_or(Ok(())));
            }
        }
        self.histogram.rebuild(&mut self.source.data())
    }

    /// One line for each row of the screen.
    fn draw(&mut self, Size { columns, rows }: Size) -> Vec<Line> {
        let status = self
            .source
            .status()
            .map(|status| Line::filled(Ink::Source, &format_args!(" {status}")));
        let inner = Size { columns, rows: rows.saturating_sub(2 + usize::from(status.is_some())) };
        let warnings = self.warnings().len();
        let data = &self.source.data();
        let page = match (&mut self.menu, &mut self.code) {
            (Some(menu), _) => menu.draw(inner),
            (_, Some(code)) => code.draw(data, &self.style, inner),
            _ => self.histogram.draw(data, inner),
        };
        let mut lines = vec![Line::filled(Ink::Bar, &format_args!(" {}", page.title))];
        lines.extend(status.into_iter().chain(page.lines));
        let foot = match (&self.prompt, &self.notice) {
            (Some((question, text)), _) => {
                let asked = ["Filter", "Least percentage", "Search"][*question as usize];
                let mut line = Line::filled(Ink::Alert, &format_args!(" {asked}: {text}_"));
                line.scroll = width(line.text()).saturating_sub(columns);
                vec![line]
            }
            (_, Some(notice)) => {
                let wrapped = super::menu::wrap(notice, columns).into_iter();
                wrapped.map(|line| Line::filled(Ink::Alert, &format_args!(" {line}"))).collect()
            }
            _ if warnings == 0 => vec![Line::filled(Ink::Bar, &format_args!(" {}", page.hint))],
            _ => vec![Line::filled(Ink::Bar, &format_args!(" {}  w warnings", page.hint))],
        };
        lines.resize(rows.saturating_sub(foot.len()), Line::default());
        lines.extend(foot);
        lines.truncate(rows);
        lines
    }
}
