//! A screen and a keyboard, through termios and what a VT100 understands.

mod keys;
mod line;
mod mode;

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;

use crate::output;
pub use keys::KeyPress;
use line::Abilities;
pub use line::{Ink, ScreenLine, width};
use mode::RawMode;

/// How long the rest of a key's bytes may take, before Escape is taken for a key of its own.
const KEY_PATIENCE_MILLISECONDS: i32 = 100;
/// The longest wait for a key. A signal that comes just before a wait is noticed after it.
pub const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub struct Terminal {
    // Dropped before the keyboard is closed.
    mode: RawMode,
    keyboard: File,
    typed: Vec<u8>,
    abilities: Abilities,
    /// What each row shows, so that a slow line carries only the rows that change.
    shown: Vec<String>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Standard input may be the recording, and a serial console may be no controlling terminal.
fn keyboard() -> io::Result<File> {
    match io::stdin().is_terminal() {
        true => Ok(io::stdin().as_fd().try_clone_to_owned()?.into()),
        false => File::open("/dev/tty"),
    }
}

impl Terminal {
    pub fn is_there() -> bool {
        io::stdout().is_terminal()
            && variable("TERM").is_none_or(|name| name != "dumb")
            && keyboard().is_ok()
    }

    pub fn open() -> io::Result<Self> {
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(variable);
        let abilities = Abilities {
            colour: variable("NO_COLOR").is_none(),
            unicode: locale.is_some_and(|name| name.to_ascii_lowercase().contains("utf")),
        };
        let keyboard = keyboard()?;
        let mode = RawMode::enter(keyboard.as_raw_fd())?;
        Ok(Terminal { mode, keyboard, typed: Vec::new(), abilities, shown: Vec::new() })
    }

    /// The columns and rows.
    pub fn size() -> (usize, usize) {
        output::terminal_size().unwrap_or((80, 24))
    }

    /// Shows one line in each row.
    pub fn draw(&mut self, lines: &[ScreenLine], columns: usize) -> io::Result<()> {
        if self.mode.was_disturbed() {
            self.shown.clear();
        }
        self.shown.resize(lines.len(), String::new());
        let mut changes = String::new();
        for (row, (line, shown)) in lines.iter().zip(&mut self.shown).enumerate() {
            let rendered = line.render(columns, self.abilities);
            if rendered != *shown {
                let _ = write!(changes, "\x1b[{};1H{rendered}", row + 1);
                *shown = rendered;
            }
        }
        let mut out = io::stdout().lock();
        out.write_all(changes.as_bytes()).and_then(|()| out.flush())
    }

    /// The next key, if one was pressed.
    pub fn key(&mut self) -> Option<KeyPress> {
        loop {
            if let Some((key, length)) = keys::decode(&self.typed) {
                self.typed.drain(..length);
                if key == KeyPress::Redraw {
                    self.shown.clear();
                }
                return Some(key);
            }
            let patience = if self.typed.is_empty() { 0 } else { KEY_PATIENCE_MILLISECONDS };
            let mut entry =
                libc::pollfd { fd: self.keyboard.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // SAFETY: the pointer is to one live entry.
            if unsafe { libc::poll(&raw mut entry, 1, patience) } != 1 {
                return (std::mem::take(&mut self.typed) == b"\x1b").then_some(KeyPress::Escape);
            }
            let mut bytes = [0; 64];
            match self.keyboard.read(&mut bytes) {
                Ok(length @ 1..) => self.typed.extend(&bytes[..length]),
                _ => return Some(KeyPress::Hangup),
            }
        }
    }
}

impl AsFd for Terminal {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.keyboard.as_fd()
    }
}
