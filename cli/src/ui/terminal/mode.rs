//! Takes the terminal over, and gives it back however the program ends or stops.

use std::io;
use std::os::fd::RawFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use libc::c_int;

/// The second screen, no cursor, and no wrapping, so that a line of unexpected width moves no other.
const ENTER: &[u8] = b"\x1b[?1049h\x1b[?25l\x1b[?7l";
/// The screen is cleared for terminals that have only one.
const LEAVE: &[u8] = b"\x1b[m\x1b[H\x1b[J\x1b[?7h\x1b[?25h\x1b[?1049l";

const CAUGHT: [c_int; 17] = [
    libc::SIGWINCH,
    libc::SIGTSTP,
    libc::SIGCONT,
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGXCPU,
    libc::SIGXFSZ,
    libc::SIGABRT,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGSEGV,
];

static ORIGINAL: OnceLock<(RawFd, libc::termios)> = OnceLock::new();
static IS_TAKEN: AtomicBool = AtomicBool::new(false);
static IS_DISTURBED: AtomicBool = AtomicBool::new(false);

/// While this lives, keys arrive one by one and the screen is ours. A process makes only one.
pub struct RawMode {
    replaced: Vec<(c_int, libc::sigaction)>,
}

impl RawMode {
    /// `keyboard` must stay open for longer.
    pub fn enter(keyboard: RawFd) -> io::Result<Self> {
        // SAFETY: a `termios` is plain numbers, which the call fills in.
        let original = unsafe {
            let mut settings = std::mem::zeroed();
            (libc::tcgetattr(keyboard, &raw mut settings) == 0).then_some(settings)
        };
        let _ = ORIGINAL.set((keyboard, original.ok_or_else(io::Error::last_os_error)?));
        // The message would otherwise vanish with the second screen.
        let say_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            say_panic(panic);
        }));
        let mut replaced = Vec::new();
        for signal in CAUGHT {
            let old = set_action(signal, &action(on_signal as extern "C" fn(c_int) as usize));
            // As under `nohup`, or a shell with no job control.
            if old.sa_sigaction == libc::SIG_IGN {
                set_action(signal, &old);
            }
            replaced.push((signal, old));
        }
        take();
        Ok(RawMode { replaced })
    }

    /// Whether the screen may have changed since the last call, by a stop or a new size.
    pub fn was_disturbed(&self) -> bool {
        IS_DISTURBED.swap(false, SeqCst)
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        give_back();
        self.replaced.iter().for_each(|(signal, old)| _ = set_action(*signal, old));
    }
}

// All that follows runs in signal handlers.

extern "C" fn on_signal(signal: c_int) {
    IS_DISTURBED.store(true, SeqCst);
    match signal {
        libc::SIGWINCH => {}
        // After SIGSTOP, which cannot be caught, the shell has put its own settings in place.
        libc::SIGCONT if IS_TAKEN.load(SeqCst) => set_raw(true),
        libc::SIGCONT => {}
        _ => {
            let was_taken = give_back();
            let ours = set_action(signal, &action(libc::SIG_DFL));
            // SAFETY: the call takes no pointer. It returns only when a stop is over.
            unsafe { libc::raise(signal) };
            set_action(signal, &ours);
            if was_taken {
                take();
            }
        }
    }
}

fn take() {
    // In the background this waits for the foreground, and until then there is nothing to undo.
    set_raw(true);
    IS_TAKEN.store(true, SeqCst);
    write(ENTER);
}

fn give_back() -> bool {
    let was_taken = IS_TAKEN.swap(false, SeqCst);
    if was_taken {
        write(LEAVE);
        set_raw(false);
    }
    was_taken
}

fn set_raw(is_raw: bool) {
    let Some(&(keyboard, mut settings)) = ORIGINAL.get() else { return };
    if is_raw {
        // Ctrl-C and Ctrl-Z stay signals, so that they also work during a long computation, and
        // Ctrl-S and Ctrl-Q stay with the serial line.
        settings.c_lflag &= !(libc::ICANON | libc::ECHO | libc::IEXTEN);
        (settings.c_cc[libc::VMIN], settings.c_cc[libc::VTIME]) = (1, 0);
    }
    // SAFETY: the pointer is to a live `termios`.
    unsafe { libc::tcsetattr(keyboard, libc::TCSANOW, &raw const settings) };
}

fn write(bytes: &[u8]) {
    // SAFETY: the pointer and the length are those of `bytes`.
    unsafe { libc::write(libc::STDOUT_FILENO, bytes.as_ptr().cast(), bytes.len()) };
}

fn action(handler: libc::sighandler_t) -> libc::sigaction {
    // SAFETY: all zeros are a valid action, which blocks no signal.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    action.sa_sigaction = handler;
    // A handler raises its own signal again, and may have to run when the stack is full.
    action.sa_flags = libc::SA_RESTART | libc::SA_NODEFER | libc::SA_ONSTACK;
    action
}

fn set_action(signal: c_int, new: &libc::sigaction) -> libc::sigaction {
    let mut old = *new;
    // SAFETY: both pointers are live, and the handler is `on_signal` or one that this returned.
    unsafe { libc::sigaction(signal, new, &raw mut old) };
    old
}
