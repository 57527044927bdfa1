//! Standard output and standard error.

#[cfg(feature = "export")]
pub mod export_file;
pub mod file;
mod lines;
mod stdout;

use std::fmt::Display;
use std::io::{self, Write};

pub use lines::Lines;
pub use perfcore::json;
pub use perfcore_core::profile::percent;
pub use perfcore_linux::file::cause;
pub use stdout::{is_closed, stdout, stdout_until_closed};

/// Says one line on standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub fn say(message: impl Display) {
    to_stderr(&format!("perfcore: {message}\n"));
}

/// Writes to standard error, unless that is closed, or has stalled when it is time to end.
pub fn to_stderr(text: &str) {
    _ = Stderr.write_all(text.as_bytes());
}

/// Standard error, with no buffer. Unlike the usual one, it does not outlast a stop.
pub struct Stderr;

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        perfcore_linux::output::write_unless_stalled(&io::stderr(), bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Says that the result is there, but may not be all that was expected.
pub fn warn(message: impl Display) {
    say(format_args!("warning: {message}"));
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
