//! Waits for the reader of a pipe, but not for ever once the program has been told to end.
//!
//! A blocking `write` to a full pipe would outlast `--duration` and any signal that is caught.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::sys::poll;

/// How often a wait looks whether it is time to end.
const TICK: Duration = Duration::from_millis(100);
/// How long a reader may take nothing after a signal, and after a deadline. A network can pause.
const GRACE_TICKS: [u16; 2] = [50, 100];

/// The second in which the first signal came, or 0.
static FIRST_STOP: AtomicU32 = AtomicU32::new(0);
static HAS_NO_PATIENCE: AtomicBool = AtomicBool::new(false);
static DEADLINE: Mutex<Option<Instant>> = Mutex::new(None);

/// From now on, a reader that stalls is given up. Called again, it gives up a slow one too.
///
/// This may be called in a signal handler.
pub fn stop_waiting() {
    // SAFETY: a null pointer is allowed.
    let now = unsafe { libc::time(std::ptr::null_mut()) } as u32;
    // `timeout` sends its one signal twice.
    if FIRST_STOP
        .compare_exchange(0, now.max(1), SeqCst, SeqCst)
        .is_err_and(|first| now.abs_diff(first) > 1)
    {
        HAS_NO_PATIENCE.store(true, SeqCst);
    }
}

/// The same from a later time on. It replaces the time that was set before.
pub fn stop_waiting_at(deadline: Option<Instant>) {
    if let Ok(mut known) = DEADLINE.lock() {
        *known = deadline;
    }
}

/// The ticks that one wait has lasted since it was time to end.
#[derive(Default)]
struct Wait(u16);

impl Wait {
    /// Counts a tick in which nothing happened, and fails with `cause` if that was the last.
    fn tick(&mut self, cause: &str) -> io::Result<()> {
        let is_stopped = FIRST_STOP.load(SeqCst) != 0;
        let is_due = DEADLINE.lock().is_ok_and(|time| time.is_some_and(|it| it <= Instant::now()));
        self.0 += u16::from(is_stopped || is_due);
        if self.0 < GRACE_TICKS[usize::from(!is_stopped)] && !HAS_NO_PATIENCE.load(SeqCst) {
            return Ok(());
        }
        // The message about this may be bound for the same pipe.
        HAS_NO_PATIENCE.store(true, SeqCst);
        Err(io::Error::new(ErrorKind::TimedOut, cause))
    }
}

/// Opens a path for writing. A FIFO opens only once it has a reader.
pub(super) fn open(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    let is_fifo = path.metadata().is_ok_and(|found| found.file_type().is_fifo());
    options.custom_flags(libc::O_NOCTTY | if is_fifo { libc::O_NONBLOCK } else { 0 });
    let mut wait = Wait::default();
    loop {
        match options.open(path) {
            Err(error) if is_fifo && error.raw_os_error() == Some(libc::ENXIO) => {}
            opened => return opened,
        }
        wait.tick("nothing reads from it")?;
        std::thread::sleep(TICK);
    }
}

/// Writes some of `bytes`, as [`io::Write::write`] does. Giving up is an error of the kind `TimedOut`.
pub fn write_unless_stalled(out: &dyn AsFd, bytes: &[u8]) -> io::Result<usize> {
    let fd = out.as_fd().as_raw_fd();
    // The descriptor may be shared with other programs, so it cannot be made non-blocking. But a
    // pipe that polls as writable takes this much at once.
    let len = bytes.len().min(libc::PIPE_BUF);
    let mut wait = Wait::default();
    loop {
        if !poll(&[out.as_fd()], libc::POLLOUT, TICK) {
            wait.tick("its reader has stalled")?;
            continue;
        }
        // SAFETY: `bytes` has at least `len` bytes.
        match usize::try_from(unsafe { libc::write(fd, bytes.as_ptr().cast(), len) }) {
            Ok(written) => return Ok(written),
            Err(_) if io::Error::last_os_error().kind() == ErrorKind::WouldBlock => {}
            Err(_) => return Err(io::Error::last_os_error()),
        }
    }
}

/// Whether the reader of a pipe or socket has gone.
pub fn has_lost_reader(out: &dyn AsFd) -> bool {
    poll(&[out.as_fd()], 0, Duration::ZERO)
}
