//! Standard output and standard error.

pub mod json;
mod lines;
mod stdout;

use std::fmt::Display;
use std::io::{self, Write};

pub use lines::Lines;
pub use stdout::{is_closed, stdout, stdout_until_closed};

/// Says one line on standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub fn say(message: impl Display) {
    let _ = io::stderr().write_all(format!("perfcore: {message}\n").as_bytes());
}

/// Says that the result is there, but may not be all that was expected.
pub fn warn(message: impl Display) {
    say(format_args!("warning: {message}"));
}

/// An error as the system words it, without Rust's " (os error 2)".
pub fn cause(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

/// `part` as a share of `whole`, which may be zero.
pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}

/// A width that came from a recording, cut to what formatting takes without a panic.
pub fn format_width(width: usize) -> usize {
    width.min(u16::MAX.into())
}

/// The columns and rows of the terminal that standard output goes to.
pub fn terminal_size() -> Option<(usize, usize)> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: this request fills in a `winsize`.
    let is_terminal =
        unsafe { libc::ioctl(libc::STDOUT_FILENO, libc::TIOCGWINSZ, &raw mut size) } == 0;
    // A serial line reports no size.
    let known = |length: u16, usual| if length == 0 { usual } else { length.into() };
    is_terminal.then(|| (known(size.ws_col, 80), known(size.ws_row, 24)))
}
