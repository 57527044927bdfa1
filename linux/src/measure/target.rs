//! Whose events are measured, and on which CPUs.

use std::fs;

use super::system::{names_in, read_field};
use super::{Error, Result, System};
use perfcore_core::collections::CompactSort;

/// The threads that are measured.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// A process that is about to call `exec`, from that call on.
    Command(u32),
    /// Every thread of these processes.
    Processes(Vec<u32>),
    /// These threads.
    Threads(Vec<u32>),
    /// Every thread that is there at the start, each on its own.
    EachThread,
    /// Whatever runs.
    Everything,
}

/// What is measured.
#[derive(Clone, Debug)]
pub struct Target {
    /// The threads.
    pub scope: Scope,
    /// The CPUs, if not all of them.
    pub cpus: Option<Vec<u32>>,
    /// Whether threads and processes that those start are measured too.
    pub inherit: bool,
}

/// Where one descriptor of an event measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// `None` for every thread.
    pub tid: Option<u32>,
    /// `None` for wherever the thread runs.
    pub cpu: Option<u32>,
}

impl Target {
    /// Each thread on each CPU. A thread's events follow it about, unless they must be `per_cpu`.
    pub(super) fn places(&self, system: &System, per_cpu: bool) -> Result<Vec<Place>> {
        let online = system.online_cpus();
        if let Some(cpu) = self.cpus.iter().flatten().find(|cpu| !online.contains(cpu)) {
            return Err(Error::Refused(format!(
                "CPU {cpu} is not online; /sys/devices/system/cpu/online lists those that are"
            )));
        }
        let cpus: Vec<_> = if per_cpu || self.cpus.is_some() || self.scope == Scope::Everything {
            self.cpus.as_ref().unwrap_or(&online).iter().copied().map(Some).collect()
        } else {
            vec![None]
        };
        let tids = self.tids()?;
        Ok(cpus.iter().flat_map(|&cpu| tids.iter().map(move |&tid| Place { tid, cpu })).collect())
    }

    fn tids(&self) -> Result<Vec<Option<u32>>> {
        let mut tids = Vec::new();
        match &self.scope {
            Scope::Everything => return Ok(vec![None]),
            Scope::Command(pid) => tids.push(*pid),
            Scope::EachThread => tids.extend(all_processes().into_iter().flat_map(threads_of)),
            Scope::Threads(listed) => match listed.iter().find(|&&tid| !is_alive(tid)) {
                Some(tid) => return Err(Error::Refused(format!("there is no thread {tid}"))),
                None => tids.extend(listed),
            },
            Scope::Processes(pids) => {
                for &pid in pids {
                    let threads = threads_of(pid);
                    if threads.is_empty() {
                        return Err(Error::Refused(format!("there is no process {pid}")));
                    }
                    tids.extend(threads);
                }
            }
        }
        tids.sort_compactly();
        tids.dedup();
        Ok(tids.into_iter().map(Some).collect())
    }

    /// Whether all the processes or threads that were named have ended.
    pub fn has_ended(&self) -> bool {
        match &self.scope {
            Scope::Everything | Scope::EachThread | Scope::Command(_) => false,
            Scope::Threads(tids) => !tids.iter().copied().any(is_alive),
            // The first thread of a process may end before the others.
            Scope::Processes(pids) => {
                !pids.iter().any(|&pid| is_alive(pid) || threads_of(pid).into_iter().any(is_alive))
            }
        }
    }
}

fn is_alive(tid: u32) -> bool {
    status_field(tid, "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

pub(super) fn status_field(tid: u32, key: &str) -> Option<String> {
    read_field(format!("/proc/{tid}/status"), key)
}

fn numbers_in(folder: &str) -> Vec<u32> {
    names_in(folder).iter().filter_map(|name| name.parse().ok()).collect()
}

/// Every process that can be seen.
pub(super) fn all_processes() -> Vec<u32> {
    numbers_in("/proc")
}

pub(super) fn threads_of(pid: u32) -> Vec<u32> {
    numbers_in(&format!("/proc/{pid}/task"))
}

/// The name of a live thread.
pub fn thread_name(tid: u32) -> Option<Vec<u8>> {
    let mut name = fs::read(format!("/proc/{tid}/comm")).ok()?;
    name.pop();
    Some(name)
}
