//! Shows on a terminal how much of a long recording has been read.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

/// Quick work shows nothing.
const FIRST_DELAY: Duration = Duration::from_millis(400);
const INTERVAL: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";

/// Takes the percentage that was read, and `None` at the end.
pub fn meter() -> Option<Box<dyn FnMut(Option<f64>) + Send>> {
    let mut next_update = Instant::now() + FIRST_DELAY;
    let mut is_shown = false;
    let meter = move |percent: Option<f64>| match percent {
        Some(percent) if next_update <= Instant::now() => {
            let _ = write!(stderr(), "{CLEAR_LINE}perfcore: reading, {percent:.0}%");
            next_update = Instant::now() + INTERVAL;
            is_shown = true;
        }
        None if std::mem::take(&mut is_shown) => _ = write!(stderr(), "{CLEAR_LINE}"),
        _ => {}
    };
    stderr().is_terminal().then(|| Box::new(meter) as _)
}
