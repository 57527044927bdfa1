//! The selected line of a list, and the part of the list that is on the screen.

use super::terminal::{Ink, KeyPress, ScreenLine};

const SCROLL_STEP: usize = 16;

#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    pub at: usize,
    /// The columns that lie to the left of the screen.
    pub scroll: usize,
    top: usize,
    /// As last drawn.
    height: usize,
}

impl Cursor {
    /// Whether the key is one that moves in a list of `length` lines.
    pub fn press(&mut self, key: KeyPress, length: usize) -> bool {
        let page = self.height.max(1);
        match key {
            KeyPress::Up => self.at = self.at.saturating_sub(1),
            KeyPress::Down => self.at += 1,
            KeyPress::PageUp => {
                (self.at, self.top) = (self.at.saturating_sub(page), self.top.saturating_sub(page));
            }
            KeyPress::PageDown | KeyPress::Char(' ') => {
                (self.at, self.top) = (self.at + page, self.top + page)
            }
            KeyPress::Home => self.at = 0,
            KeyPress::End => self.at = length,
            KeyPress::Right | KeyPress::Char(']') => self.scroll += SCROLL_STEP,
            KeyPress::Left | KeyPress::Char('[') if self.scroll > 0 => self.scroll -= SCROLL_STEP,
            _ => return false,
        }
        self.at = self.at.min(length.saturating_sub(1));
        true
    }

    /// Selects a line. If it is off the screen, it comes to the middle.
    pub fn jump(&mut self, at: usize) {
        self.at = at;
        if !(self.top..self.top + self.height).contains(&at) {
            self.height = 0;
        }
    }

    /// Adds the lines that fit in `height` rows.
    pub fn draw(
        &mut self,
        out: &mut Vec<ScreenLine>,
        (length, height): (usize, usize),
        line: &dyn Fn(usize) -> ScreenLine,
    ) {
        self.at = self.at.min(length.saturating_sub(1));
        if std::mem::replace(&mut self.height, height) == 0 {
            self.top = self.at.saturating_sub(height / 2);
        }
        let lowest = (self.at + 1).saturating_sub(height);
        self.top = self.top.max(lowest).min(self.at).min(length.saturating_sub(height));
        for index in self.top..length.min(self.top + height) {
            let mut line = line(index);
            (line.scroll, line.fill) = (self.scroll, (index == self.at).then_some(Ink::Selected));
            out.push(line);
        }
    }
}
