//! Turns the signals that end a measurement into something to poll.

use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::SeqCst};

use libc::c_int;

use crate::failure::{Failure, Result};

static WAKER: AtomicI32 = AtomicI32::new(-1);
static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);
static WANTS_SWITCH: AtomicBool = AtomicBool::new(false);
static STOP_REQUESTS: AtomicU32 = AtomicU32::new(0);

const STOPPING: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];

extern "C" fn on_signal(signal: c_int) {
    if STOPPING.contains(&signal) {
        WAS_INTERRUPTED.store(signal == libc::SIGINT, SeqCst);
        STOP_REQUESTS.fetch_add(1, SeqCst);
        perfcore_linux::output::stop_waiting();
    }
    WANTS_SWITCH.fetch_or(signal == libc::SIGUSR2, SeqCst);
    // SAFETY: `write` may be called in a handler, and the pointer is to one live byte. The socket
    // is emptied far too often to fill, so the call succeeds and leaves `errno` alone.
    unsafe { libc::write(WAKER.load(SeqCst), [0u8].as_ptr().cast(), 1) };
}

/// While this lives, Ctrl-C and its like ask for a stop instead of ending the program.
pub struct Signals {
    woken: UnixStream,
    replaced: Vec<(c_int, libc::sighandler_t)>,
}

impl Signals {
    pub fn catch() -> Result<Self> {
        let sockets = UnixStream::pair().and_then(|(woken, waker)| {
            woken.set_nonblocking(true)?;
            waker.set_nonblocking(true).map(|()| (woken, waker))
        });
        let (woken, waker) =
            sockets.map_err(|error| Failure::NoResult(format!("cannot catch signals: {error}")))?;
        // Never closed, since a handler may be about to use it.
        WAKER.store(waker.into_raw_fd(), SeqCst);
        let mut replaced = Vec::new();
        // With SIGXFSZ caught, a file over the size limit gives an error as a full disk does.
        for signal in STOPPING.into_iter().chain([libc::SIGCHLD, libc::SIGXFSZ, libc::SIGUSR2]) {
            let old = set_handler(signal, on_signal as extern "C" fn(c_int) as libc::sighandler_t);
            // That is how `nohup` works.
            if signal == libc::SIGHUP && old == libc::SIG_IGN {
                set_handler(signal, old);
            }
            replaced.push((signal, old));
        }
        Ok(Signals { woken, replaced })
    }

    /// Whether the last request was Ctrl-C, which a terminal sends to the command as well.
    pub fn was_interrupted(&self) -> bool {
        WAS_INTERRUPTED.load(SeqCst)
    }

    /// Whether SIGUSR2 has come since the last call.
    pub fn take_switch_request(&self) -> bool {
        WANTS_SWITCH.swap(false, SeqCst)
    }

    /// How many signals have asked for a stop.
    pub fn stop_requests(&self) -> u32 {
        let _ = (&self.woken).read(&mut [0; 64]);
        STOP_REQUESTS.load(SeqCst)
    }
}

fn set_handler(signal: c_int, handler: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: the handler is `on_signal`, or one that this call returned.
    unsafe { libc::signal(signal, handler) }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.woken.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.replaced.iter().for_each(|&(signal, old)| _ = set_handler(signal, old));
    }
}
