//! The browser on a bare line, which has no size, no locale and no shell to tidy up.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ExitStatus};
use std::ptr::{null, null_mut};

use crate::support::{PERFCORE, Sandbox};
use crate::{eventually, known_profile};

const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";

struct Line {
    far_end: File,
    terminal: File,
    child: Child,
    received: Vec<u8>,
}

impl Line {
    fn start(sandbox: &Sandbox, arguments: &str, name: &str) -> Line {
        let (mut far_end, mut terminal) = (0, 0);
        // SAFETY: the pointers are live or null, and the descriptors are new.
        let (far_end, terminal) = unsafe {
            assert_eq!(
                libc::openpty(&raw mut far_end, &raw mut terminal, null_mut(), null(), null()),
                0
            );
            libc::fcntl(far_end, libc::F_SETFL, libc::O_NONBLOCK);
            (File::from_raw_fd(far_end), File::from_raw_fd(terminal))
        };
        let mut command = sandbox.command(PERFCORE);
        command.args(arguments.split(' ')).env("LC_ALL", "C").env("TERM", name);
        // Tests that run under `nohup` would pass its ignored SIGHUP on.
        let heed_hangup = || {
            // SAFETY: the default action is always valid.
            unsafe { libc::signal(libc::SIGHUP, libc::SIG_DFL) };
            Ok(())
        };
        // SAFETY: `signal` may be called between a fork and an exec.
        unsafe { command.pre_exec(heed_hangup) };
        let copy = || terminal.try_clone().unwrap();
        let child = command.stdin(copy()).stdout(copy()).stderr(copy()).spawn().unwrap();
        Line { far_end, terminal, child, received: Vec::new() }
    }

    /// All that has come since the last call, once it holds `text`.
    #[track_caller]
    fn expect(&mut self, text: &str) -> String {
        let received = eventually(|| {
            let _ = self.far_end.read_to_end(&mut self.received);
            let received = String::from_utf8_lossy(&self.received).into_owned();
            if received.contains(text) {
                Ok(received)
            } else {
                Err(format!("no {text:?} in {received:?}"))
            }
        });
        self.received.clear();
        received
    }

    fn echoes(&self) -> bool {
        // SAFETY: a `termios` is plain numbers, which the call fills in.
        let flags = unsafe {
            let mut settings = std::mem::zeroed::<libc::termios>();
            libc::tcgetattr(self.terminal.as_raw_fd(), &raw mut settings);
            settings.c_lflag
        };
        flags & libc::ECHO != 0 && flags & libc::ICANON != 0
    }

    fn finish(&mut self) -> ExitStatus {
        self.expect(LEAVE);
        let status = self.child.wait().unwrap();
        assert!(self.echoes());
        status
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn a_slow_line_gets_ascii_and_only_the_rows_that_change() {
    let sandbox = known_profile();
    let mut line = Line::start(&sandbox, "report --symfs root", "vt100");
    let first = line.expect("w warnings");
    assert!(first.is_ascii() && first.contains("\x1b[24;1H") && !first.contains("\x1b[25;1H"));
    assert!(first.contains("??\\x1b[2J") && !first.contains("\x1b[2J"), "{first:?}");
    line.far_end.write_all(b"\x1b[B").unwrap();
    assert_eq!(line.expect("inner").matches(";1H").count(), 2);
    line.far_end.write_all(b"q").unwrap();
    assert_eq!(line.finish().code(), Some(0));
}

#[test]
fn every_signal_that_ends_it_restores_the_terminal() {
    let sandbox = known_profile();
    for signal in [libc::SIGTERM, libc::SIGHUP, libc::SIGABRT, libc::SIGSEGV, libc::SIGUSR1] {
        let mut line = Line::start(&sandbox, "report --symfs root", "vt100");
        line.expect("q quit");
        assert!(!line.echoes());
        // SAFETY: the call takes no pointer, and the child has not been waited for.
        unsafe { libc::kill(line.child.id().cast_signed(), signal) };
        assert_eq!(line.finish().signal(), Some(signal));
    }
}

#[test]
fn no_sequence_of_keys_breaks_it() {
    let keys = "\x1b[A \x1b[B \x1b[B \x1b[C \x1b[D \x1b[5~ \x1b[6~ \x1b[F \x1b[Z \r \r \t \x7f 字 \
        a a + e c E C t d k / F L n N m i w ? H < > s l o O j p b 1";
    let (keys, sandbox) = (Vec::from_iter(keys.split(' ')), known_profile());
    for (seed, flags) in
        (0..).zip(["-n", "--group", "-s comm", "-s tid,srcline -g fractal", "-g none"])
    {
        let mut line = Line::start(&sandbox, &format!("report --symfs root {flags}"), "vt100");
        line.expect("q quit");
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..40 {
            let typed = String::from_iter((0..8).map(|_| *random.choice(&keys).unwrap()));
            // Ctrl-L draws everything, so that each burst is waited for.
            line.far_end.write_all(format!("{typed}\x0c").as_bytes()).unwrap();
            line.expect("\x1b[24;1H");
        }
        line.far_end.write_all(b"\r\x01Q\x01Q").unwrap();
        assert_eq!(line.finish().code(), Some(0), "{flags}");
    }
}

#[test]
fn text_is_written_where_it_is_asked_for_or_nothing_else_works() {
    let sandbox = known_profile();
    for (flags, name) in
        [("--stdio", "xterm"), ("--no-tui", "xterm"), ("-t ,", "xterm"), ("-n", "dumb")]
    {
        let mut line = Line::start(&sandbox, &format!("report --symfs root {flags}"), name);
        assert!(!line.expect("warning: no names").contains('\x1b'), "{flags}");
    }
    let piped = sandbox.perfcore("report --symfs root --tui");
    assert!(piped.stderr.contains("--tui needs a terminal") && piped.ok().contains("[.] inner"));
    assert_eq!(sandbox.perfcore("report --tui --json").status, Some(2));
}
