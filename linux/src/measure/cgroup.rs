//! A cgroup whose threads are measured.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Error, Result, sys};
use crate::file::{shown, text_of};

/// The open folder of a cgroup, and its name.
#[derive(Clone, Debug)]
pub struct Cgroup(pub(super) Arc<(File, PathBuf)>);

impl PartialEq for Cgroup {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Cgroup {
    /// `name` is its folder, or its path as `/proc/PID/cgroup` and `perf record -G` have it.
    pub fn open(name: &Path) -> Result<Self> {
        let action = format!("open cgroup {}", shown(name));
        let folder = if name.is_absolute() && name.join("cgroup.procs").exists() {
            name.to_owned()
        } else {
            let unmounted = "no cgroups are mounted; run `mount -t cgroup2 none /sys/fs/cgroup`";
            let root = hierarchy(&text_of("/proc/self/mounts"));
            let root = root.ok_or_else(|| Error::cannot(&action, unmounted))?;
            root.join(name.strip_prefix("/").unwrap_or(name))
        };
        let advice = format!("; it was sought at {}, so give its whole folder", shown(&folder));
        // With a slash at its end, the path leads to nothing but a folder.
        match File::open(folder.join("")).map(|folder| Cgroup((folder, name.to_owned()).into())) {
            Ok(cgroup) if cgroup.exists() => Ok(cgroup),
            Ok(_) => Err(Error::cannot(action, format_args!("it is no cgroup{advice}"))),
            Err(error) => Err(Error::cannot(action, format_args!("{error}{advice}"))),
        }
    }

    /// What it was opened as.
    pub fn name(&self) -> &Path {
        &self.0.1
    }

    /// False once it has been removed, even if another has its name by now.
    pub fn exists(&self) -> bool {
        sys::has_entry(&self.0.0, c"cgroup.procs")
    }
}

/// Where the cgroups of events are mounted: in a hierarchy of their own, or else in the unified one.
fn hierarchy(mounts: &str) -> Option<PathBuf> {
    let mounts = mounts.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, folder, kind, options, ..] => Some((folder, kind, options)),
        _ => None,
    });
    let has_events = |options: &str| options.split(',').any(|option| option == "perf_event");
    let own = mounts.clone().find(|&(_, kind, options)| kind == "cgroup" && has_events(options));
    own.or_else(|| mounts.clone().find(|&(_, kind, _)| kind == "cgroup2")).map(|it| it.0.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hierarchy_of_their_own_comes_before_the_unified_one() {
        let unified = "cgroup /c/cpu cgroup rw,cpu 0 0\ncgroup2 /c/unified cgroup2 rw 0 0\n";
        assert_eq!(hierarchy(unified), Some("/c/unified".into()));
        let both = format!("{unified}cgroup /c/perf cgroup rw,perf_event 0 0\n");
        assert_eq!(hierarchy(&both), Some("/c/perf".into()));
        assert_eq!(hierarchy("proc /proc proc rw 0 0\n"), None);
    }
}
