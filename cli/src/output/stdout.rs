//! Standard output, whose reader may go away at any time, as `head` does.

use std::io::{self, BufWriter, StdoutLock, Write};

pub struct Stdout {
    lock: StdoutLock<'static>,
    fails_when_closed: bool,
}

/// Buffered standard output. Flush it before returning, since dropping it hides a failure.
///
/// Once nobody reads it, text is dropped, so the command goes on to its warnings and its exit status.
pub fn stdout() -> BufWriter<Stdout> {
    BufWriter::with_capacity(
        64 << 10,
        Stdout { lock: io::stdout().lock(), fails_when_closed: false },
    )
}

/// The same for text that has no end, or takes long to make. Writing fails once nobody reads it.
pub fn stdout_until_closed() -> BufWriter<Stdout> {
    let mut out = stdout();
    out.get_mut().fails_when_closed = true;
    out
}

/// Whether the reader of standard output has gone.
pub fn is_closed() -> bool {
    perfcore_linux::output::has_lost_reader(&io::stdout())
}

impl Stdout {
    fn drops(&self, error: &io::Error) -> bool {
        error.kind() == io::ErrorKind::BrokenPipe && !self.fails_when_closed
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.lock.write(bytes) {
            Err(error) if self.drops(&error) => Ok(bytes.len()),
            written => written,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self.lock.flush() {
            Err(error) if self.drops(&error) => Ok(()),
            flushed => flushed,
        }
    }
}
