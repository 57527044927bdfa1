//! What `/sys` and `/proc` say about this machine.

use perfcore_core::collections::CompactSort;
use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::file::{children, text_of};

/// No kernel can be built for more.
const MAX_CPUS: u32 = 1 << 16;

/// The machine, as a sysfs tree describes it.
#[derive(Clone, Debug)]
pub struct System {
    sysfs: PathBuf,
}

impl Default for System {
    fn default() -> Self {
        System::with_sysfs("/sys")
    }
}

/// Where a CPU sits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Topology {
    /// The physical package.
    pub socket: u32,
    /// The die within the package.
    pub die: u32,
    /// The core within the die.
    pub core: u32,
}

impl Topology {
    /// Where different cores of a die have one ID, as in the clusters of an ARM chip, numbers every
    /// core by its first CPU instead. Both lists are by CPU. CPUs with different `marks` are not of one
    /// core, and an offline CPU has none.
    pub fn separate_cores(places: &mut [Topology], marks: &[Option<u32>]) {
        let mut cpus: Vec<_> = places.iter().copied().zip(marks.iter().copied()).zip(0..).collect();
        cpus.sort_compactly();
        let collide = |pair: &[((Topology, Option<u32>), u32)]| {
            let [(a, mark), (b, other_mark)] = [pair[0].0, pair[1].0];
            a == b && mark.is_some() && mark != other_mark
        };
        if cpus.windows(2).any(collide) {
            for core in cpus.chunk_by(|a, b| a.0 == b.0) {
                core.iter().for_each(|&(_, cpu)| places[cpu as usize].core = core[0].1);
            }
        }
    }
}

impl System {
    /// The machine whose sysfs is at `root`.
    pub fn with_sysfs(root: impl Into<PathBuf>) -> Self {
        System { sysfs: root.into() }
    }

    pub(super) fn path(&self, within: impl AsRef<Path>) -> PathBuf {
        self.sysfs.join(within)
    }

    /// A file that says where a CPU sits.
    pub(super) fn topology_file(&self, cpu: u32, name: &str) -> PathBuf {
        self.path(format!("devices/system/cpu/cpu{cpu}/topology/{name}"))
    }

    /// The CPUs that are running, in order.
    pub fn online_cpus(&self) -> Vec<u32> {
        read_cpu_list(self.path("devices/system/cpu/online")).unwrap_or_else(|| {
            let times = fs::read_to_string("/proc/stat").unwrap_or_default();
            let number = |line: &str| line.strip_prefix("cpu")?.split(' ').next()?.parse().ok();
            let cpus: Vec<u32> = times.lines().filter_map(number).collect();
            if cpus.is_empty() { vec![0] } else { cpus }
        })
    }

    /// One more than the highest number of a CPU that is fitted.
    pub(super) fn cpu_count(&self) -> u32 {
        let present = read_cpu_list(self.path("devices/system/cpu/present"));
        present.unwrap_or_else(|| self.online_cpus()).last().map_or(1, |last| last + 1)
    }

    /// Where each CPU sits. Without word from the kernel, each is a core of one package.
    pub fn topology(&self) -> Vec<Topology> {
        let (mut places, mut marks) = (Vec::new(), Vec::new());
        for cpu in 0..self.cpu_count() {
            let file = |name| self.topology_file(cpu, name);
            let id = |name| read_value::<u32>(file(name));
            let core = id("core_id");
            places.push(Topology {
                socket: id("physical_package_id").unwrap_or(0),
                die: id("die_id").unwrap_or(0),
                core: core.unwrap_or(cpu),
            });
            let sibling = read_cpu_list(file("thread_siblings_list")).map(|cpus| cpus[0]);
            marks.push(core.and(sibling.or_else(|| id("cluster_id"))));
        }
        Topology::separate_cores(&mut places, &marks);
        places
    }
}

/// Reads a list such as `0-3,6`. The result is in order, and not empty.
pub fn parse_cpu_list(text: &str) -> Option<Vec<u32>> {
    let mut ranges = Vec::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (u32, u32) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        ranges.push((first <= last && last < MAX_CPUS).then_some(first..=last)?);
    }
    let highest = ranges.iter().map(|range| *range.end()).max()?;
    Some((0..=highest).filter(|cpu| ranges.iter().any(|range| range.contains(cpu))).collect())
}

pub(super) fn read_cpu_list(path: PathBuf) -> Option<Vec<u32>> {
    parse_cpu_list(&read_value::<String>(path)?)
}

/// The one value that a file holds.
pub(super) fn read_value<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    fs::read_to_string(path.as_ref()).ok()?.trim().parse().ok()
}

/// The value of `kernel.NAME`.
pub(crate) fn sysctl(name: &str) -> Option<i64> {
    read_value(Path::new("/proc/sys/kernel").join(name))
}

/// What follows `key` and a colon in a file such as `/proc/cpuinfo`.
pub(super) fn read_field(path: impl AsRef<Path>, key: &str) -> Option<String> {
    let text = text_of(path);
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().to_owned())
}

/// The names in a folder, in order. Empty if it cannot be read.
pub(super) fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let name = |path: &PathBuf| Some(path.file_name()?.to_str()?.to_owned());
    children(folder.as_ref()).iter().filter_map(name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_lists_are_sets() {
        assert_eq!(parse_cpu_list("6,0-2,1"), Some(vec![0, 1, 2, 6]));
        for wrong in ["", "1,", "3-1", "-1", "a", "0-4000000000"] {
            assert_eq!(parse_cpu_list(wrong), None, "{wrong}");
        }
    }
}
