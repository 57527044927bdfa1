//! How much memory this process can have: the least of what the machine, its cgroups and its own
//! limits allow.

use std::path::Path;

use crate::file::text_of;

/// The files of a cgroup's limits, and the lines of `memory.stat` for what cannot be reclaimed.
const CGROUP_FILES: [(&str, [&str; 2]); 3] = [
    ("memory.max", ["anon ", "shmem "]),
    ("memory.high", ["anon ", "shmem "]),
    ("memory.limit_in_bytes", ["total_rss ", "total_shmem "]),
];

/// Amounts of memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    /// The tightest limit.
    pub total: u64,
    /// What can still be had without running into any.
    pub free: u64,
}

impl Memory {
    /// Reads the limits as they are now.
    pub fn now() -> Memory {
        let mut memory = Memory { total: u64::MAX, free: u64::MAX };
        let machine = text_of("/proc/meminfo");
        let bytes = |key| Some(number_after(&machine, key)? << 10);
        if let Some(total) = bytes("MemTotal:") {
            // The first came with Linux 3.14.
            let free = bytes("MemAvailable:").or_else(|| bytes("MemFree:")).unwrap_or(total);
            memory = Memory { total, free };
        }
        for resource in [libc::RLIMIT_DATA, libc::RLIMIT_AS] {
            let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
            // SAFETY: the pointer is to a live `rlimit`.
            unsafe { libc::getrlimit(resource, &raw mut limit) };
            #[allow(clippy::useless_conversion, reason = "it has 32 bits with some C libraries")]
            memory.limit(limit.rlim_cur.into(), 0);
        }
        memory.limit_by_cgroups(&text_of("/proc/self/cgroup"), &text_of("/proc/self/mountinfo"));
        memory
    }

    fn limit(&mut self, limit: u64, used: u64) {
        self.total = self.total.min(limit);
        self.free = self.free.min(limit.saturating_sub(used));
    }

    /// A cgroup is bound by the limits of all the groups above it too.
    fn limit_by_cgroups(&mut self, groups: &str, mounts: &str) {
        for mount in mounts.lines() {
            let Some((mount_point, own)) = own_cgroup(groups, mount) else { continue };
            for folder in own.ancestors().map(|group| mount_point.join(group)) {
                for (file, used) in CGROUP_FILES {
                    // It says `max` where there is no limit.
                    if let Some(limit) = number_after(&text_of(folder.join(file)), "") {
                        let stat = text_of(folder.join("memory.stat"));
                        let used = used.iter().filter_map(|key| number_after(&stat, key));
                        self.limit(limit, used.sum());
                    }
                }
            }
        }
    }
}

/// For a line of `mountinfo` that has the memory controller: where it is mounted, and this process's
/// group below that.
fn own_cgroup<'a>(groups: &'a str, mount: &'a str) -> Option<(&'a Path, &'a Path)> {
    let (place, file_system) = mount.split_once(" - ")?;
    let has_memory = |list: &str| list.split(',').any(|controller| controller == "memory");
    let is_version_2 = file_system.starts_with("cgroup2 ");
    if !(is_version_2 || file_system.starts_with("cgroup ") && has_memory(file_system)) {
        return None;
    }
    let group = groups.lines().find_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        (if is_version_2 { controllers.is_empty() } else { has_memory(controllers) })
            .then_some(group)
    })?;
    // A container may have only its own part of the tree mounted.
    let mut fields = place.split(' ').skip(3).map(Path::new);
    let (root, mount_point) = (fields.next()?, fields.next()?);
    Some((mount_point, Path::new(group).strip_prefix(root).ok()?))
}

fn number_after(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key))?.trim().split(' ').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_tightest_cgroup_counts_wherever_it_is_mounted() {
        let tree = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("two/a/memory.max", "9000\n"),
            ("two/a/memory.stat", "anon_thp 1\nanon 7000\nshmem 1000\nfile 500\n"),
            ("two/a/b/memory.max", "max\n"),
            ("two/a/b/memory.high", "5000\n"),
            ("two/other/memory.max", "1\n"),
            ("one/app/memory.limit_in_bytes", "700\n"),
            ("one/app/memory.stat", "rss 1\ntotal_rss 200\n"),
        ] {
            let path = tree.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let (tree, groups) = (tree.path().display(), "5:cpu:/x\n4:memory:/docker/app\n0::/a/b\n");
        for (mount, total, free) in [
            (format!("/ {tree}/two rw shared:4 - cgroup2 none rw"), 5000, 1000),
            (format!("/docker {tree}/one rw - cgroup cgroup rw,memory"), 700, 500),
            (format!("/docker {tree}/one rw - cgroup cgroup rw,cpu"), 10_000, 10_000),
        ] {
            let mut memory = Memory { total: 10_000, free: 10_000 };
            memory.limit_by_cgroups(groups, &format!("35 24 0:30 {mount}\n"));
            assert_eq!(memory, Memory { total, free }, "{mount}");
        }
    }
}
