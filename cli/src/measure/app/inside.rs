//! The copy of perfcore that `run-as` has started as the app's user.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{COPY_PREFIX, INSIDE_FLAG};
use crate::failure::{Failure, Result};
use crate::output;

static IS_INSIDE: AtomicBool = AtomicBool::new(false);

pub fn is_inside() -> bool {
    IS_INSIDE.load(Relaxed)
}

/// Takes over `STOP[,OUTPUT]`: the descriptors of the pipe that closes at the end, and of the output.
pub fn enter(descriptors: &OsStr) -> Result<()> {
    let wrong = || Failure::WrongCall(format!("{INSIDE_FLAG} is perfcore's own; use --app"));
    let program = std::env::args_os().next().unwrap_or_default();
    if !program.as_encoded_bytes().starts_with(COPY_PREFIX.as_bytes()) || is_inside() {
        return Err(wrong());
    }
    // From here on, even SIGKILL leaves nothing in the app's folder.
    _ = std::fs::remove_file(program);
    IS_INSIDE.store(true, Relaxed);
    let mut files = descriptors.to_str().unwrap_or_default().split(',').map(inherit);
    let mut stop = files.next().flatten().ok_or_else(wrong)?;
    if let Some(file) = files.next() {
        output::file::stand_in(file.ok_or_else(wrong)?);
    }
    // The shell's user may not signal this process. The pipe also closes if that perfcore is killed.
    let watch = move || {
        _ = io::copy(&mut stop, &mut io::sink());
        // SAFETY: neither call takes a pointer.
        unsafe { libc::kill(libc::getpid(), libc::SIGTERM) };
    };
    let watcher = std::thread::Builder::new().spawn(watch);
    watcher.map(drop).map_err(|error| Failure::NoResult(format!("cannot start a thread: {error}")))
}

fn inherit(number: &str) -> Option<File> {
    let fd: RawFd = number.parse().ok().filter(|&fd| fd > libc::STDERR_FILENO)?;
    // SAFETY: a descriptor that `exec` has left open belongs to nothing else in this program. Those
    // that the program opens have the flag, and so has this one once it is taken.
    unsafe {
        let is_inherited = libc::fcntl(fd, libc::F_GETFD) == 0
            && libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) == 0;
        is_inherited.then(|| File::from_raw_fd(fd))
    }
}
