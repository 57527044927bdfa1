//! Shows on a terminal how much of a long recording has been read.

use std::cell::Cell;
use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

use perfcore_core::Source;

/// Quick work shows nothing.
const FIRST_DELAY: Duration = Duration::from_millis(400);
const INTERVAL: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";

pub struct Progress {
    total: u64,
    done: Cell<u64>,
    /// `None` if nothing is ever shown.
    next_update: Cell<Option<Instant>>,
    is_shown: Cell<bool>,
}

impl Progress {
    pub fn new(total: u64, is_wanted: bool) -> Self {
        let next_update =
            (is_wanted && stderr().is_terminal()).then(|| Instant::now() + FIRST_DELAY);
        Progress {
            total,
            done: Cell::new(0),
            next_update: Cell::new(next_update),
            is_shown: Cell::new(false),
        }
    }

    pub fn watch<'a>(&'a self, source: &'a dyn Source) -> Watched<'a> {
        Watched { progress: self, source, position: Cell::new(0) }
    }

    fn update(&self) {
        if self.next_update.get().is_some_and(|due| due <= Instant::now()) {
            let percent = crate::output::percent(self.done.get(), self.total);
            let _ = write!(stderr(), "{CLEAR_LINE}perfcore: reading, {percent:.0}%");
            self.next_update.set(Some(Instant::now() + INTERVAL));
            self.is_shown.set(true);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_shown.get() {
            let _ = write!(stderr(), "{CLEAR_LINE}");
        }
    }
}

/// A source whose last read position counts as progress.
pub struct Watched<'a> {
    progress: &'a Progress,
    source: &'a dyn Source,
    position: Cell<u64>,
}

impl Source for Watched<'_> {
    fn size(&self) -> u64 {
        self.source.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> perfcore_core::Result<usize> {
        let (done, position) = (&self.progress.done, offset.min(self.size()));
        done.set(done.get() - self.position.replace(position) + position);
        self.progress.update();
        self.source.read_at(offset, buffer)
    }
}
