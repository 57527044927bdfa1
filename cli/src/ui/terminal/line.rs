//! One line of coloured text, and its width on a terminal.

use std::fmt::{Display, Write};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ink {
    Plain,
    Strong,
    Faint,
    Hot,
    Warm,
    Kernel,
    Source,
    Link,
    /// The first and the last line of the screen.
    Bar,
    Alert,
    Selected,
}

impl Ink {
    /// With perf's thresholds.
    pub fn of_share(percent: f64) -> Ink {
        match percent {
            5.0.. => Ink::Hot,
            0.5.. => Ink::Warm,
            _ => Ink::Plain,
        }
    }

    /// Only the eight colours that every terminal has, and none that needs a dark background.
    fn attributes(self, has_colour: bool) -> &'static str {
        let (coloured, plain) = match self {
            Ink::Plain => ("", ""),
            Ink::Strong => (";1", ";1"),
            Ink::Faint => (";2", ""),
            Ink::Hot => (";1;31", ";1"),
            Ink::Warm => (";32", ""),
            Ink::Kernel => (";35", ""),
            Ink::Source => (";36", ""),
            Ink::Link => (";33", ""),
            Ink::Bar => (";1;37;44", ";7"),
            Ink::Alert => (";30;43", ";1;7"),
            Ink::Selected => (";7", ";7"),
        };
        if has_colour { coloured } else { plain }
    }
}

/// What a terminal can show.
#[derive(Clone, Copy, Debug)]
pub struct Abilities {
    pub colour: bool,
    pub unicode: bool,
}

/// Names must be escaped before they are added.
#[derive(Clone, Debug, Default)]
pub struct ScreenLine {
    text: String,
    /// Where each ink starts.
    inks: Vec<(usize, Ink)>,
    /// An ink for the whole width, in place of the others.
    pub fill: Option<Ink>,
    /// The columns that lie to the left of the screen.
    pub scroll: usize,
}

impl ScreenLine {
    pub fn filled(ink: Ink, text: &dyn Display) -> ScreenLine {
        let mut line = ScreenLine { fill: Some(ink), ..ScreenLine::default() };
        line.add(ink, text);
        line
    }

    pub fn add(&mut self, ink: Ink, text: &dyn Display) -> &mut Self {
        self.inks.push((self.text.len(), ink));
        let _ = write!(self.text, "{text}");
        self
    }

    /// Adds `text` in exactly so many columns.
    pub fn add_fitted(&mut self, ink: Ink, text: &str, columns: usize) -> &mut Self {
        let (mut fitted, mut left) = (String::new(), columns);
        let is_cut = width(text) > columns;
        for c in text.chars() {
            if is_cut && char_width(c) >= left {
                break;
            }
            fitted.push(c);
            left -= char_width(c);
        }
        let end = if is_cut && left > 0 { "…" } else { "" };
        self.add(ink, &format_args!("{fitted}{end:left$}"))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The bytes that draw the line from its first column, over whatever was there.
    pub fn render(&self, columns: usize, abilities: Abilities) -> String {
        let (mut out, mut inks) = (String::new(), self.inks.iter().peekable());
        let (mut wanted, mut current) = (Ink::Plain, Ink::Plain);
        let (mut skipped, mut used) = (0, 0);
        let padding = std::iter::repeat_n((usize::MAX, ' '), self.fill.map_or(0, |_| columns));
        for (at, c) in self.text.trim_end().char_indices().chain(padding) {
            while let Some(&(_, ink)) = inks.next_if(|(start, _)| *start <= at) {
                wanted = ink;
            }
            let c = if abilities.unicode && !c.is_control() { c } else { in_ascii(c) };
            if skipped < self.scroll && at != usize::MAX {
                skipped += char_width(c);
                if skipped <= self.scroll {
                    continue;
                }
            }
            // Half of a wide character is a space.
            let is_halved = std::mem::replace(&mut skipped, self.scroll) > self.scroll
                || used + char_width(c) > columns;
            let c = if is_halved { ' ' } else { c };
            if used + char_width(c) > columns {
                break;
            }
            let ink = self.fill.unwrap_or(wanted);
            if std::mem::replace(&mut current, ink) != ink {
                let _ = write!(out, "\x1b[0{}m", ink.attributes(abilities.colour));
            }
            out.push(c);
            used += char_width(c);
        }
        out.push_str(if current == Ink::Plain { "" } else { "\x1b[m" });
        // In the last column, erasing would take the last character too.
        out + if used < columns { "\x1b[K" } else { "" }
    }
}

fn in_ascii(c: char) -> char {
    match c {
        ' '..='~' => c,
        '│' => '|',
        '─' => '-',
        '┌' | '└' => '+',
        '→' => '>',
        '←' => '<',
        '↑' => '^',
        '↓' => 'v',
        '…' => '~',
        _ => '?',
    }
}

pub fn width(text: &str) -> usize {
    text.chars().map(char_width).sum()
}

/// Covers the common combining marks, East Asian scripts and emoji. A wrong guess for another
/// character shifts the rest of its own line, and no other.
fn char_width(c: char) -> usize {
    match u32::from(c) {
        ..0x300 => 1,
        0x300..=0x36f | 0x1ab0..=0x1aff | 0x1dc0..=0x1dff | 0x200b..=0x200f => 0,
        0x20d0..=0x20ff | 0x3099..=0x309a | 0xfe00..=0xfe0f | 0xfe20..=0xfe2f | 0xfeff => 0,
        0x1100..=0x115f | 0x2e80..=0x303e | 0x3041..=0xa4cf | 0xac00..=0xd7a3 => 2,
        0xf900..=0xfaff | 0xfe30..=0xfe6f | 0xff01..=0xff60 | 0xffe0..=0xffe6 => 2,
        0x1f300..=0x1f64f | 0x1f680..=0x1f6ff | 0x1f900..=0x1faff | 0x20000..=0x3fffd => 2,
        _ => 1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNICODE: Abilities = Abilities { colour: false, unicode: true };

    #[test]
    fn wide_characters_are_never_split() {
        let mut line = ScreenLine::default();
        line.add(Ink::Plain, &"字a字b");
        assert_eq!(line.render(4, UNICODE), "字a ");
        assert_eq!(line.render(4, Abilities { unicode: false, ..UNICODE }), "?a?b");
        line.scroll = 1;
        assert_eq!(line.render(9, UNICODE), " a字b\x1b[K");
    }

    #[test]
    fn fitted_text_has_exactly_its_width() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..5000 {
            let (length, columns) = (random.usize(..8), random.usize(..10));
            let text: String =
                (0..length).filter_map(|_| random.choice(['a', '字', '\u{301}'])).collect();
            let mut line = ScreenLine::default();
            assert_eq!(width(line.add_fitted(Ink::Plain, &text, columns).text()), columns);
            assert_eq!(line.text().contains('…'), width(&text) > columns && columns > 0);
        }
    }
}
