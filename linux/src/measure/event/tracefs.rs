//! Finds tracepoints.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use crate::advice::{as_root, become_root, is_android};
use crate::file::shown;
use crate::measure::system::{names_in, read_value};
use crate::measure::{Error, Result, System};

/// A place in the kernel that can be traced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tracepoint {
    /// Where tracefs is mounted.
    pub tracefs: PathBuf,
    /// The part of the name before the colon.
    pub system: String,
    /// The part after it.
    pub name: String,
}

impl Tracepoint {
    /// Every tracepoint that the two patterns match.
    pub(super) fn matching(machine: &System, system: &str, name: &str) -> Result<Vec<Tracepoint>> {
        let tracefs = mount_point(machine)?;
        let mut found = Vec::new();
        for system in
            names_in(tracefs.join("events")).into_iter().filter(|known| matches_glob(system, known))
        {
            let names = names_in(tracefs.join("events").join(&system));
            for name in names.into_iter().filter(|known| matches_glob(name, known)) {
                let tracepoint =
                    Tracepoint { tracefs: tracefs.clone(), system: system.clone(), name };
                found.extend(tracepoint.file("id").exists().then_some(tracepoint));
            }
        }
        Ok(found)
    }

    pub(in crate::measure) fn file(&self, name: &str) -> PathBuf {
        self.tracefs.join("events").join(&self.system).join(&self.name).join(name)
    }

    pub(super) fn id(&self) -> Result<u64> {
        read_value(self.file("id")).ok_or_else(|| denied(&self.tracefs))
    }

    /// Whether the kernel takes its hits for its own. Those of system calls and uprobes are the program's.
    pub(super) fn fires_in_kernel(&self) -> bool {
        let is_uprobe = || match fs::read(self.tracefs.join("uprobe_events")) {
            Ok(list) => {
                String::from_utf8_lossy(&list).contains(&format!(":{}/{} ", self.system, self.name))
            }
            Err(error) => error.kind() != ErrorKind::NotFound,
        };
        self.system != "syscalls" && !is_uprobe()
    }

    pub(super) fn full_name(&self) -> String {
        format!("{}:{}", self.system, self.name)
    }
}

/// Where tracefs is mounted.
pub fn mount_point(machine: &System) -> Result<PathBuf> {
    let usual = ["kernel/tracing", "kernel/debug/tracing"].map(|path| machine.path(path));
    let mounts = fs::read_to_string("/proc/mounts").unwrap_or_default();
    let mounted = mounts.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, path, "tracefs", ..] => Some(PathBuf::from(path)),
        _ => None,
    });
    let mut failure = None;
    for folder in usual.into_iter().chain(mounted) {
        match fs::read_dir(folder.join("events")) {
            Ok(_) => return Ok(folder),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                failure = failure.or(Some(denied(&folder)))
            }
            Err(_) => {}
        }
    }
    let unmounted = format!(
        "tracefs is not mounted; run {}",
        as_root("mount -t tracefs none /sys/kernel/tracing")
    );
    Err(failure.unwrap_or_else(|| Error::cannot("find tracepoints", unmounted)))
}

fn denied(tracefs: &std::path::Path) -> Error {
    let tracefs = shown(tracefs);
    let mut remedy = become_root().to_owned();
    // On Android it is SELinux that forbids it.
    if !is_android() {
        remedy += ", or run ";
        remedy += &as_root(&format!("mount -o remount,mode=750,gid=$(id -g) {tracefs}"));
    }
    Error::Refused(format!("cannot read the tracepoints in {tracefs}: permission denied; {remedy}"))
}

/// Such as `const char * filename`, for each field in a tracepoint's format.
pub fn field_declarations(format: &str) -> impl Iterator<Item = &str> {
    format.lines().filter_map(|line| line.trim().strip_prefix("field:")?.split(';').next())
}

/// Whether `text` fits `pattern`, in which `*` is any text and `?` is any byte.
pub fn matches_glob(pattern: &str, text: &str) -> bool {
    let (mut pattern, mut text) = (pattern.as_bytes(), text.as_bytes());
    // Only the last star ever needs to take more.
    let mut after_star: Option<(&[u8], &[u8])> = None;
    loop {
        (pattern, text) = match (pattern, text, after_star) {
            ([], [], _) => return true,
            ([b'*', rest @ ..], _, _) => *after_star.insert((rest, text)),
            ([wanted, rest @ ..], [byte, left @ ..], _) if wanted == byte || *wanted == b'?' => {
                (rest, left)
            }
            (_, _, Some((rest, [_, left @ ..]))) => *after_star.insert((rest, left)),
            _ => return false,
        };
    }
}
