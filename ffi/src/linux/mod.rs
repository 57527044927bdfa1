//! What needs Linux: files by path, live processes and the kernel's events.

pub mod counters;

pub mod sampler;

use core::ffi::c_char;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::string::ToString;
use std::vec;
use std::vec::Vec;

use perfcore_core::{Error, Source};
use perfcore_linux::file::{FileSource, recording_files};
use perfcore_linux::fork::Owner;
use perfcore_linux::live;
use perfcore_linux::measure::{self, Event, Notes, Scope, System, Target, parse_events};

use crate::context::{Object, checked, perfcore_context};
use crate::raw;
use crate::session::disk::{about, unopened};
use crate::session::supply::PERFCORE_KERNEL;
use crate::session::{Stage, perfcore_session};
use crate::status::*;

/// A scope: every thread of process `id`, and the threads and processes that they start.
pub const PERFCORE_SCOPE_PROCESS: u32 = 0;
/// A scope: thread `id` alone.
pub const PERFCORE_SCOPE_THREAD: u32 = 1;
/// A scope: whatever runs. `id` must be 0.
pub const PERFCORE_SCOPE_SYSTEM: u32 = 2;

fn target(scope: u32, id: u32) -> Outcome<Target> {
    let inherit = scope == PERFCORE_SCOPE_PROCESS;
    let scope = match (scope, id) {
        (PERFCORE_SCOPE_PROCESS, 0) => Scope::Processes(vec![std::process::id()]),
        (PERFCORE_SCOPE_PROCESS, pid @ ..0x8000_0000) => Scope::Processes(vec![pid]),
        (PERFCORE_SCOPE_THREAD, 0) => Scope::Threads(vec![live::own_tid()]),
        (PERFCORE_SCOPE_THREAD, tid @ ..0x8000_0000) => Scope::Threads(vec![tid]),
        (PERFCORE_SCOPE_SYSTEM, 0) => Scope::Everything,
        _ => {
            return Err(Failure::invalid(
                "`scope` is no PERFCORE_SCOPE_ value, or `id` does not suit it",
            ));
        }
    };
    Ok(Target { scope, cpus: None, inherit })
}

/// The process that opened some events.
#[derive(Clone, Copy)]
struct Opener(Owner);

impl Opener {
    fn current() -> Self {
        Opener(Owner::current())
    }

    fn expect(self) -> Outcome {
        self.0
            .is_current()
            .then_some(())
            .ok_or(Failure::untimely("another process opened these events"))
    }
}

fn events(list: &[u8]) -> Outcome<Vec<Event>> {
    let list = str::from_utf8(list).map_err(|_| Failure::invalid("`events` is not UTF-8"))?;
    let mut events = Vec::new();
    parse_events(&System::default(), list, &mut events)?;
    Ok(events)
}

impl From<measure::Error> for Failure {
    fn from(error: measure::Error) -> Self {
        let status = match error {
            measure::Error::Core(error @ (Error::OutOfMemory | Error::Stopped)) => {
                return Failure::Core(error);
            }
            measure::Error::UnknownEvent(_) | measure::Error::Invalid(_) => {
                PERFCORE_INVALID_ARGUMENT
            }
            measure::Error::Unsupported(_) => PERFCORE_UNSUPPORTED,
            _ => PERFCORE_SYSTEM_ERROR,
        };
        Failure::Described(status, error.to_string())
    }
}

/// Runs `measure`, and passes its notes on as warnings.
fn noting<T>(
    context: &perfcore_context,
    measure: impl FnOnce(&mut Notes) -> measure::Result<T>,
) -> Outcome<T> {
    let mut notes = Notes::default();
    let outcome = measure(&mut notes);
    notes.all().iter().for_each(|note| context.warn(note));
    Ok(outcome?)
}

/// Linux only. Like `perfcore_session_read`, for the regular file or the folder at `path`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_read_file(
    session: *mut perfcore_session,
    path: *const c_char,
) -> perfcore_status {
    checked!(session, {
        let path = Path::new(OsStr::from_bytes(raw::text(path, "path")?));
        let state = &mut *session.state()?;
        state.expect(&[Stage::Fresh])?;
        let paths = recording_files(path).map_err(|error| unopened(path, &error))?;
        let open = |path: &PathBuf| FileSource::open(path).map_err(|error| unopened(path, &error));
        let files = paths.iter().map(open).collect::<Outcome<Vec<_>>>()?;
        let names: Vec<_> = paths.iter().map(|path| path.as_os_str().as_bytes()).collect();
        let others: Vec<_> = files[1..].iter().map(|file| file as &dyn Source).collect();
        session.search_disk(state, Some(path));
        let read = session.conclude(state, &names, &mut |reader, sink| {
            reader.read_directory(&files[0], &others, sink)
        });
        read.map_err(|failure| match files.iter().find_map(FileSource::failure) {
            Some(cause) => unopened(path, cause),
            None => about(path, failure.status(), &failure),
        })
    })
}

/// Linux only. Takes the threads and mappings that a live process, or `PERFCORE_KERNEL`, has now.
///
/// For the caller, pass `getpid()`. Call it again after the process has loaded more code. Each module
/// gets the build ID that its file has now, and frames from before keep their own build. Samples that
/// a sampler took before the call keep the mappings of their time. A name that the caller gave a
/// thread stays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_add_process(
    session: *mut perfcore_session,
    pid: u32,
) -> perfcore_status {
    checked!(session, {
        let state = &mut *session.state()?;
        session.search_disk(state, None);
        if pid != PERFCORE_KERNEL {
            return Ok(live::add_process(&mut state.core, pid)?);
        }
        live::add_kernel(&mut state.core)?.inspect(|warning| session.context().warn(warning));
        Ok(())
    })
}
