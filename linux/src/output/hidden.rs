//! The name that a file has until it is whole.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};
use std::{fs, io, ptr};

use libc::{c_char, c_int};

/// The newest hidden name, or null. Whoever swaps it out owns it.
static UNFINISHED: AtomicPtr<c_char> = AtomicPtr::new(ptr::null_mut());

/// A hidden name in the folder of a path. Dropping it removes the name.
#[derive(Debug)]
pub(crate) struct Hidden {
    pub name: PathBuf,
    pub path: PathBuf,
}

impl Hidden {
    /// Calls `make` with one name after another, until it finds one that does not exist.
    pub fn make<T>(
        path: &Path,
        make: &mut dyn FnMut(&Path) -> io::Result<T>,
    ) -> io::Result<(Hidden, T)> {
        // A path such as `missing/` would otherwise fail only at the end.
        if path
            .file_name()
            .is_none_or(|name| !path.as_os_str().as_bytes().ends_with(name.as_bytes()))
        {
            return Err(io::Error::from_raw_os_error(libc::ENOENT));
        }
        let mut number = std::process::id();
        loop {
            let name = path.with_file_name(format!(".perfcore-{number}"));
            match make(&name) {
                Ok(made) => {
                    set_unfinished(CString::new(name.as_os_str().as_bytes()).ok());
                    return Ok((Hidden { name, path: path.to_owned() }, made));
                }
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                Err(error) => return Err(error),
            }
        }
    }

    /// Moves the file to the path, in place of what is there.
    pub fn rename(&self) -> io::Result<()> {
        fs::rename(&self.name, &self.path)
    }
}

impl Drop for Hidden {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.name);
        set_unfinished(None);
    }
}

fn set_unfinished(name: Option<CString>) {
    let old = UNFINISHED.swap(name.map_or(ptr::null_mut(), CString::into_raw), SeqCst);
    if !old.is_null() {
        // SAFETY: it came from `into_raw`, and the swap has made it ours alone.
        drop(unsafe { CString::from_raw(old) });
    }
}

/// From now on, a signal that ends the program first removes the file that is being written.
pub fn remove_unfinished_on_signal() {
    extern "C" fn on_signal(signal: c_int) {
        let name = UNFINISHED.swap(ptr::null_mut(), SeqCst);
        // SAFETY: all three may be called in a handler, and the swap keeps the name from being freed.
        unsafe {
            if !name.is_null() {
                libc::unlink(name);
            }
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGXFSZ] {
        // SAFETY: zeros are a valid `sigaction`, and the first call only fills it in.
        unsafe {
            let mut old: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, ptr::null(), &raw mut old);
            // A signal that is ignored, as under `nohup`, or caught ends nothing.
            if old.sa_sigaction == libc::SIG_DFL {
                libc::signal(signal, on_signal as extern "C" fn(c_int) as libc::sighandler_t);
            }
        }
    }
}
