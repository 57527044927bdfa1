//! A list that covers the screen: choices, help or plain text.

use super::cursor::Cursor;
use super::terminal::{Ink, KeyPress, ScreenLine, width};
use super::{ScreenContent, Size};

pub struct Menu {
    title: &'static str,
    /// Each line, with the key that choosing it stands for.
    items: Vec<(Option<KeyPress>, String)>,
    cursor: Cursor,
}

impl Menu {
    pub fn of_choices(title: &'static str, items: Vec<(Option<KeyPress>, String)>) -> Self {
        Menu { title, items, cursor: Cursor::default() }
    }

    pub fn of_text(title: &'static str, text: &str, columns: usize) -> Self {
        Self::of_choices(title, wrap(text, columns).into_iter().map(|line| (None, line)).collect())
    }

    /// `Some` once the menu is to close, with the key that was chosen if one was.
    pub fn press(&mut self, key: KeyPress) -> Option<Option<KeyPress>> {
        match key {
            KeyPress::Enter => Some(self.items.get(self.cursor.at).and_then(|item| item.0)),
            _ if self.cursor.press(key, self.items.len()) => None,
            _ => Some(Some(key).filter(|_| self.items.iter().any(|item| item.0 == Some(key)))),
        }
    }

    pub fn draw(&mut self, size: Size) -> ScreenContent {
        let mut lines = Vec::new();
        self.cursor.draw(&mut lines, (self.items.len(), size.rows), &|index| {
            let mut line = ScreenLine::default();
            if let Some(KeyPress::Char(key)) = self.items[index].0 {
                line.add(Ink::Link, &format_args!(" {key} "));
            }
            line.add(Ink::Plain, &format_args!(" {}", self.items[index].1));
            line
        });
        let hint = match self.items.iter().any(|item| item.0.is_some()) {
            true => "Enter choose  Esc back",
            false => "Up, Down scroll  Esc back",
        };
        ScreenContent { title: self.title.into(), lines, hint: hint.into() }
    }
}

/// Breaks long lines between words, and leaves one column for a margin.
pub fn wrap(text: &str, columns: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for paragraph in text.lines() {
        let mut line = String::new();
        for word in paragraph.split_inclusive(' ') {
            if width(&line) + width(word.trim_end()) >= columns && !line.trim().is_empty() {
                lines.push(std::mem::replace(&mut line, "  ".into()));
            }
            line += word;
        }
        lines.push(line);
    }
    lines
}
