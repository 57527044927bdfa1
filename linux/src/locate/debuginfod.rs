//! Files from debuginfod servers, through the cache and the program of elfutils' client.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use perfcore_core::module::ModuleKind;
use perfcore_core::symbols::{Request, Want};
use perfcore_core::{BuildId, WarningKind};

use super::{as_path, spellings, variable};

/// The seconds that one file may take, unless `DEBUGINFOD_MAXTIME` gives others.
const MOST_SECONDS: u64 = 120;
/// A server that takes this long to deliver nothing would do so for every file.
const SILENT_SECONDS: u64 = 10;

/// A build ID, and debuginfod's word for one of that build's files.
type Artifact = (BuildId, &'static str);

fn artifact(request: &Request<'_>) -> Option<Artifact> {
    let kind = match (request.want, request.kind) {
        // A vmlinux is packaged as the debug file of the image that boots.
        (Want::Binary, ModuleKind::Kernel { .. }) => "debuginfo",
        (Want::Binary, ModuleKind::File(_) | ModuleKind::KernelModule { .. }) => "executable",
        (Want::DebugFile | Want::Supplement, _) => "debuginfo",
        _ => return None,
    };
    Some((spellings(request.build_id?).min_by_key(|id| id.as_bytes().len())?, kind))
}

/// The wanted file, if a client such as gdb has downloaded it before.
pub(super) fn cached(request: &Request<'_>) -> Option<PathBuf> {
    let (id, kind) = artifact(request)?;
    let in_home = |name| Some(PathBuf::from(variable("HOME")?).join(name));
    let root = (variable("DEBUGINFOD_CACHE_PATH").map(PathBuf::from))
        .or_else(|| in_home(".debuginfod_client_cache").filter(|old| old.is_dir()))
        .or_else(|| {
            let caches = variable("XDG_CACHE_HOME").map(PathBuf::from);
            Some(caches.or_else(|| in_home(".cache"))?.join("debuginfod_client"))
        })?;
    let path = root.join(id.to_string()).join(kind);
    // An empty file is the client's note that no server had it.
    path.metadata().is_ok_and(|about| about.len() != 0).then_some(path)
}

/// Asks the servers in `DEBUGINFOD_URLS`, once for each file.
#[derive(Debug)]
pub(super) struct Servers {
    /// A pointer, so that a program which never calls [`Servers::new`] has none of that code.
    ask: fn(&Servers, Artifact) -> Option<PathBuf>,
    answers: RefCell<Vec<(Artifact, Option<PathBuf>)>>,
    pub is_paused: Cell<bool>,
    /// Why no more is asked.
    pub failure: Cell<Option<WarningKind>>,
}

impl Servers {
    /// `None` if the user has named none.
    pub fn new() -> Option<Self> {
        variable("DEBUGINFOD_URLS")
            .filter(|urls| !urls.as_encoded_bytes().trim_ascii().is_empty())?;
        let (answers, is_paused, failure) = Default::default();
        Some(Servers { ask: Self::ask_once, answers, is_paused, failure })
    }

    pub fn download(&self, request: &Request<'_>) -> Option<PathBuf> {
        (self.ask)(self, artifact(request)?)
    }

    fn ask_once(&self, wanted: Artifact) -> Option<PathBuf> {
        let mut answers = self.answers.borrow_mut();
        if let Some((_, path)) = answers.iter().find(|(asked, _)| *asked == wanted) {
            return path.clone();
        }
        if self.is_paused.get() || self.failure.get().is_some() {
            return None;
        }
        let path = find(wanted).map_err(|failure| self.failure.set(Some(failure))).ok()?;
        answers.push((wanted, path.clone()));
        path
    }
}

/// Runs `debuginfod-find`. Of the recording, it gets only the hexadecimal digits of an ID.
fn find((id, kind): Artifact) -> Result<Option<PathBuf>, WarningKind> {
    let unstarted = |_| WarningKind::DebuginfodMissing;
    let seconds = variable("DEBUGINFOD_MAXTIME").and_then(|it| it.to_str()?.parse().ok());
    let patience = Duration::from_secs(seconds.filter(|&it| it != 0).unwrap_or(MOST_SECONDS));
    // Unlike a pipe, a socket can be read with a time limit.
    let (ours, theirs) = UnixStream::pair().map_err(unstarted)?;
    ours.set_read_timeout(Some(patience)).map_err(unstarted)?;
    let mut command = Command::new("debuginfod-find");
    command.args([kind, &id.to_string()]).stdin(Stdio::null()).stderr(Stdio::null());
    // Left to itself, it waits for a silent server three times, for 90 seconds each.
    for (name, default) in [("DEBUGINFOD_TIMEOUT", SILENT_SECONDS), ("DEBUGINFOD_RETRY_LIMIT", 0)] {
        command.env(name, variable(name).unwrap_or_else(|| OsString::from(default.to_string())));
    }
    let began = Instant::now();
    let mut child = command.stdout(OwnedFd::from(theirs)).spawn().map_err(unstarted)?;
    drop(command);
    // It prints the file's path once it has all of it, and nothing if it fails.
    let mut printed = Vec::new();
    _ = ours.take(libc::PATH_MAX as u64).read_to_end(&mut printed);
    _ = child.kill();
    _ = child.wait();
    match printed.strip_suffix(b"\n") {
        Some(path) => Ok(Some(as_path(path).to_owned())),
        None if began.elapsed() < patience.min(Duration::from_secs(SILENT_SECONDS)) * 9 / 10 => {
            Ok(None)
        }
        None => Err(WarningKind::DebuginfodTimedOut),
    }
}
