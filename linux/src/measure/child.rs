//! A command that is held just before `exec`, so that events can be opened on it first.

use std::ffi::{CString, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use libc::c_int;

use super::sys::checked;
use super::{Error, Result};

/// How a command ended.
#[derive(Clone, Copy, Debug)]
pub struct Exit {
    /// As a shell gives it: 128 and the signal's number, if a signal ended the command.
    pub status: u8,
    /// The signal that ended the command.
    pub signal: Option<i32>,
    /// CPU time in user space, with that of the descendants that it waited for.
    pub user_time: Duration,
    /// The same in the kernel.
    pub system_time: Duration,
}

/// A child process. Dropping it kills and reaps it, so that none is ever left behind.
#[derive(Debug)]
pub struct Child {
    pid: libc::pid_t,
    program: String,
    gate: PipeWriter,
    exec_failure: PipeReader,
    exit: Option<Exit>,
}

impl Child {
    /// Forks a process for `words`, which waits for [`Child::release`]. With `divert_stdout`, its
    /// standard output goes to standard error.
    pub fn prepare(words: &[OsString], divert_stdout: bool) -> Result<Child> {
        let program = words.first().ok_or_else(|| Error::Invalid("no command was given".into()))?;
        let program = program.to_string_lossy().into_owned();
        Self::fork(words, program.clone(), divert_stdout)
            .map_err(|error| Error::cannot(format_args!("start {program}"), error))
    }

    fn fork(words: &[OsString], program: String, divert_stdout: bool) -> io::Result<Child> {
        let words = words.iter().map(|word| CString::new(word.as_bytes()));
        let words = words.collect::<std::result::Result<Vec<_>, _>>()?;
        let argv: Vec<_> =
            words.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect();
        let (mut gate_reader, gate) = io::pipe()?;
        let (exec_failure, mut failure_writer) = io::pipe()?;
        // SAFETY: until it calls `exec` or exits, the child neither allocates nor takes a lock.
        let pid = checked(unsafe { libc::fork() })?;
        if pid != 0 {
            return Ok(Child { pid, program, gate, exec_failure, exit: None });
        }
        // With this end closed, the parent's death ends the wait below.
        drop(gate);
        // SAFETY: `argv` is a list of C strings that a null pointer ends, and `words` outlives it.
        unsafe {
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            if divert_stdout {
                libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
            }
            if gate_reader.read_exact(&mut [0]).is_ok() {
                libc::execvp(argv[0], argv.as_ptr());
                let code = io::Error::last_os_error().raw_os_error().unwrap_or(0);
                let _ = failure_writer.write_all(&code.to_ne_bytes());
            }
            libc::_exit(127)
        }
    }

    /// The process's ID.
    pub fn pid(&self) -> u32 {
        self.pid.cast_unsigned()
    }

    /// Lets the command run, and returns once it does.
    pub fn release(&mut self) -> Result<()> {
        let mut code = [0; size_of::<c_int>()];
        let error = match self.gate.write_all(&[0]) {
            Ok(()) if self.exec_failure.read_exact(&mut code).is_err() => return Ok(()),
            Ok(()) => io::Error::from_raw_os_error(c_int::from_ne_bytes(code)),
            Err(error) => error,
        };
        Err(Error::cannot(format_args!("run {}", self.program), error))
    }

    /// How the command ended, if it has.
    pub fn exit(&mut self) -> Option<Exit> {
        self.reap(libc::WNOHANG)
    }

    /// Whether its ID is still its own.
    pub(super) fn is_unreaped(&self) -> bool {
        self.exit.is_none()
    }

    /// Sends a signal, unless the command has ended.
    pub fn signal(&self, signal: i32) {
        if self.exit.is_none() {
            // SAFETY: this takes no pointer. The process is not reaped, so the ID is still its own.
            unsafe { libc::kill(self.pid, signal) };
        }
    }

    /// Ends the command at once.
    pub fn kill(&mut self) -> Option<Exit> {
        self.signal(libc::SIGKILL);
        self.reap(0)
    }

    fn reap(&mut self, options: c_int) -> Option<Exit> {
        while self.exit.is_none() {
            let mut status = 0;
            // SAFETY: zeros are a valid `rusage`.
            let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
            // SAFETY: both pointers are to live values.
            match checked(unsafe { libc::wait4(self.pid, &mut status, options, &mut usage) }) {
                Ok(0) => break,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                // Any other error means that the process is gone, and its status with it.
                _ => {}
            }
            let time =
                |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
            let signal = libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status));
            self.exit = Some(Exit {
                status: signal.map_or(libc::WEXITSTATUS(status), |signal| 128 + signal) as u8,
                signal,
                user_time: time(usage.ru_utime),
                system_time: time(usage.ru_stime),
            });
        }
        self.exit
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}
