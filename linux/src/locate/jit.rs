//! Tells whether a perf map or a jitdump is that of the recorded process. All that ties such a file to
//! a process is a number in its name, and anyone may write one to `/tmp`.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use perfcore_core::module::ModuleKind;
use perfcore_core::symbols::Request;

use super::own_path;
use crate::file::text_of;
use crate::process::{name_of, package_in};
use crate::sys::{self, clock};

/// Some file systems keep only whole seconds.
const SLACK: Duration = Duration::from_secs(1);

/// Where Android has perf maps: simpleperf's place for a program that is no app, and ART's.
pub(super) const ANDROID_FOLDERS: [&str; 2] = ["/data/local/tmp", "/data/misc/trace"];

/// A process that was seen running.
#[derive(Clone, Copy, Debug)]
pub(super) struct JitProcess {
    pid: u32,
    /// The number by which it knows itself, which in a container is another.
    inner_pid: u32,
    user: u32,
    /// When it was forked, since the boot.
    forked: Duration,
    seen: Instant,
}

/// The moment that was so long after this machine booted.
fn after_boot(time: Duration) -> Option<SystemTime> {
    SystemTime::now().checked_sub(clock(libc::CLOCK_BOOTTIME))?.checked_add(time)
}

/// The process that wrote a wanted file, and when it was born if the recording tells.
fn writer(request: &Request<'_>) -> (Option<u32>, Option<Duration>) {
    match request.kind {
        ModuleKind::Generated(it) => {
            (Some(it.pid), (it.born != 0).then(|| Duration::from_nanos(it.born)))
        }
        _ => (request.pid, None),
    }
}

impl JitProcess {
    /// The process that has this number now.
    pub fn running(pid: u32) -> Option<Self> {
        const TICKS_A_SECOND: u64 = 100;
        let status = text_of(format!("/proc/{pid}/status"));
        let last_number = |key| {
            let numbers = status.lines().find_map(|line| line.strip_prefix(key))?;
            numbers.split_whitespace().next_back()?.parse().ok()
        };
        // The last of the four is the user who owns the files that it makes.
        let (user, inner_pid) = (last_number("Uid:")?, last_number("NStgid:").unwrap_or(pid));
        let stat = text_of(format!("/proc/{pid}/stat"));
        let ticks: u64 = stat.rsplit(')').next()?.split_whitespace().nth(19)?.parse().ok()?;
        let forked = Duration::from_millis(ticks * (1000 / TICKS_A_SECOND));
        Some(JitProcess { pid, inner_pid, user, forked, seen: Instant::now() })
    }

    /// The one that has the number of a wanted file's writer now.
    pub fn running_for(request: &Request<'_>) -> Option<Self> {
        Self::running(writer(request).0?)
    }

    /// Whether it may have written the wanted file, in a recording that is being made.
    pub fn may_be(&self, request: &Request<'_>) -> bool {
        let (pid, born) = writer(request);
        let asleep = clock(libc::CLOCK_BOOTTIME).saturating_sub(clock(libc::CLOCK_MONOTONIC));
        pid == Some(self.pid) && born.is_none_or(|born| self.forked <= born + asleep + SLACK)
    }

    /// Tells it from the other processes that get its number. It is never 0.
    pub fn stamp(&self) -> u32 {
        (self.forked.as_millis() as u32).max(1)
    }

    /// Whether it got its number after a wanted file's writer had ended, and has written `file`.
    pub fn has_taken_over(&self, request: &Request<'_>, file: &Metadata) -> bool {
        let is_writer = self.may_be(request) && [0, self.stamp()].contains(&request.stamp);
        !is_writer && file.modified().ok() >= after_boot(self.forked)
    }

    /// Whether it had this number too lately for another process to have got it.
    pub fn is_surely(&self, pid: u32) -> bool {
        self.pid == pid && self.seen.elapsed() < SLACK
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (self.pid, self.forked) == (other.pid, other.forked)
    }

    pub fn map_name(&self) -> String {
        format!("perf-{}.map", self.inner_pid)
    }

    /// The folders in which it may write its perf map, as it knows them.
    pub fn map_folders(&self) -> Vec<PathBuf> {
        let mut folders = vec!["/tmp".into()];
        if self.in_root(ANDROID_FOLDERS[0].as_ref()).exists() {
            // An app may write only to its own folder.
            let package = Path::new("/data/data").join(own_path(package_in(&name_of(self.pid))));
            folders.push(package);
            folders.extend(ANDROID_FOLDERS.map(PathBuf::from));
        }
        folders
    }

    /// The way to one of its folders, which in a container are its own.
    pub fn in_root(&self, folder: &Path) -> PathBuf {
        format!("/proc/{}/root{}", self.pid, folder.display()).into()
    }

    /// Android's folders may be passed through but not listed, so this asks for no access.
    pub fn open_folder(&self, folder: &Path) -> io::Result<File> {
        let flags = libc::O_DIRECTORY | libc::O_PATH;
        OpenOptions::new().read(true).custom_flags(flags).open(self.in_root(folder))
    }
}

/// Whether `file` cannot be what the recorded process wrote. `process` has its number, and
/// `recording` is the recording's own file, with the time at which that was made.
pub(super) fn is_foreign(
    request: &Request<'_>,
    file: &Metadata,
    process: Option<JitProcess>,
    recording: Option<(&Metadata, Option<SystemTime>)>,
) -> bool {
    let host = request.origin.hostname;
    let ended = recording.and_then(|(about, _)| about.modified().ok());
    let is_strangers = process
        .and_then(|it| after_boot(it.forked))
        .zip(ended)
        .is_some_and(|(forked, ended)| forked > ended + SLACK);
    let process = process.filter(|_| !is_strangers);
    let owners = [
        Some(0),
        Some(sys::effective_user()),
        recording.map(|it| it.0.uid()),
        process.map(|it| it.user),
    ];
    // After a reboot the first of these is too late, and after a copy the others are.
    let born = writer(request).1.or(process.map(|it| it.forked)).unwrap_or_default();
    let earliest =
        [after_boot(born), recording.and_then(|it| it.1), ended].into_iter().flatten().min();
    let written = file.modified().ok();
    let is_older =
        written.zip(earliest).is_some_and(|(written, earliest)| written + SLACK < earliest);
    let is_later = is_strangers && written > ended;
    is_older
        || is_later
        || !owners.contains(&Some(file.uid()))
        || !host.is_empty() && host != sys::uname().host
}
