//! Waits for the reader of a pipe, but not for ever once the program has been told to end.
//!
//! A blocking `write` to a full pipe would outlast `--duration` and any signal that is caught.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// How often a wait looks whether it is time to end.
const TICK_MILLISECONDS: u16 = 100;
/// How long a reader may then take nothing. A network can pause for a few seconds.
const GRACE_SECONDS: u16 = 5;

static IS_STOPPED: AtomicBool = AtomicBool::new(false);
static DEADLINE: Mutex<Option<Instant>> = Mutex::new(None);

/// From now on, a reader that stalls is given up. This may be called in a signal handler.
pub fn stop_waiting() {
    IS_STOPPED.store(true, SeqCst);
}

/// The same from a later time on. It replaces the time that was set before.
pub fn stop_waiting_at(deadline: Option<Instant>) {
    if let Ok(mut known) = DEADLINE.lock() {
        *known = deadline;
    }
}

fn is_time_to_end() -> bool {
    IS_STOPPED.load(SeqCst)
        || DEADLINE.lock().is_ok_and(|deadline| deadline.is_some_and(|it| it <= Instant::now()))
}

/// Opens a path for writing. A FIFO opens only once it has a reader.
pub(super) fn open(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    let is_fifo = path.metadata().is_ok_and(|found| found.file_type().is_fifo());
    options.custom_flags(libc::O_NOCTTY | if is_fifo { libc::O_NONBLOCK } else { 0 });
    loop {
        match options.open(path) {
            Err(error) if is_fifo && error.raw_os_error() == Some(libc::ENXIO) => {}
            opened => return opened,
        }
        if is_time_to_end() {
            return Err(io::Error::new(ErrorKind::TimedOut, "nothing reads from it"));
        }
        std::thread::sleep(Duration::from_millis(TICK_MILLISECONDS.into()));
    }
}

/// Writes some of `bytes`, as [`io::Write::write`] does. Giving up is an error of the kind `TimedOut`.
pub fn write_unless_stalled(out: &dyn AsFd, bytes: &[u8]) -> io::Result<usize> {
    let fd = out.as_fd().as_raw_fd();
    // The descriptor may be shared with other programs, so it cannot be made non-blocking. But a
    // pipe that polls as writable takes this much at once.
    let len = bytes.len().min(libc::PIPE_BUF);
    let mut ticks_left = GRACE_SECONDS * (1000 / TICK_MILLISECONDS);
    while ticks_left > 0 {
        let mut wanted = libc::pollfd { fd, events: libc::POLLOUT, revents: 0 };
        // SAFETY: the pointer is to one live `pollfd`.
        if unsafe { libc::poll(&raw mut wanted, 1, TICK_MILLISECONDS.into()) } <= 0 {
            ticks_left -= u16::from(is_time_to_end());
            continue;
        }
        // SAFETY: `bytes` has at least `len` bytes.
        match usize::try_from(unsafe { libc::write(fd, bytes.as_ptr().cast(), len) }) {
            Ok(written) => return Ok(written),
            Err(_) if io::Error::last_os_error().kind() == ErrorKind::WouldBlock => {}
            Err(_) => return Err(io::Error::last_os_error()),
        }
    }
    let cause = format!("its reader has taken nothing for {GRACE_SECONDS} seconds");
    Err(io::Error::new(ErrorKind::TimedOut, cause))
}
