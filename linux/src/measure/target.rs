//! Whose events are measured, and on which CPUs.

use std::fs;

use super::attach::Attach;
use super::hotplug::Hotplug;
use super::open::Opened;
use super::system::{read_cpu_list, read_field};
use super::{Error, Event, Matcher, Notes, Result, System, sys};
use crate::process::numbers_in;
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
    /// Every process with a name or a user, now and later.
    Matching(Matcher),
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
pub struct CpuThread {
    /// `None` for every thread.
    pub tid: Option<u32>,
    /// `None` for wherever the thread runs.
    pub cpu: Option<u32>,
}

/// What a target's events are opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Counting,
    /// Counting threads, where some events have to be bound to CPUs.
    CountingOnEachCpuToo,
    Sampling,
}

impl Target {
    /// Opens the events on each thread and CPU, stopped. The CPUs must be watched while they run.
    pub(super) fn open(
        &self,
        system: &System,
        events: &[Event],
        purpose: Purpose,
        notes: &mut Notes,
    ) -> Result<(Opened, Hotplug)> {
        let online = &system.online_cpus();
        let (cpus, tids) = (&self.cpus(system, online, purpose)?, self.tids()?);
        let mut hotplug = Hotplug::new(system, &self.scope, cpus, online);
        if let Scope::Processes(pids) = &self.scope
            && self.inherit
        {
            let attach = Attach { pids: &processes_among(pids), cpus, online };
            let (mut opened, _keeping_hooks_on) = attach.settle(events, self, notes)?;
            match purpose {
                Purpose::Sampling => {
                    opened.has_duplicates = attach.with_duplicates(&mut opened, notes)?
                }
                _ => attach.without_duplicates(&mut opened, &mut hotplug.notes)?,
            }
            return Ok((opened, hotplug));
        }
        let places =
            cpus.iter().flat_map(|&cpu| tids.iter().map(move |&tid| CpuThread { tid, cpu }));
        let mut opened = Opened::new(events, self, places.collect(), online, notes)?;
        for index in 0..opened.places.len() {
            if let CpuThread { tid: Some(_), cpu: Some(cpu) } = opened.places[index]
                && !online.contains(&cpu)
            {
                // Not every PMU allows this. It is said if the CPU does come online.
                _ = opened.open_place(index, notes);
            }
        }
        hotplug.check(&opened);
        Ok((opened, hotplug))
    }

    /// The CPUs to open events on, offline ones too. Counters of threads follow them about.
    fn cpus(&self, system: &System, online: &[u32], purpose: Purpose) -> Result<Vec<Option<u32>>> {
        let mut present =
            read_cpu_list(system.path("devices/system/cpu/present")).unwrap_or_default();
        present.extend(online);
        present.sort_compactly();
        present.dedup();
        if let Some(chosen) = &self.cpus {
            let absent = chosen.iter().find(|cpu| !present.contains(cpu));
            let all_offline =
                chosen.first().filter(|_| !chosen.iter().any(|it| online.contains(it)));
            if let Some(cpu) = absent.or(all_offline) {
                return Err(Error::Refused(format!(
                    "CPU {cpu} is not online; /sys/devices/system/cpu/online lists those that are"
                )));
            }
        }
        let cpus = match (purpose, &self.cpus) {
            // A process may map its code on any CPU, before it moves to one that is sampled.
            (Purpose::Sampling, _) => &present,
            (Purpose::CountingOnEachCpuToo, _) => {
                return Ok([None].into_iter().chain(present.into_iter().map(Some)).collect());
            }
            (Purpose::Counting, Some(chosen)) => chosen,
            (Purpose::Counting, None) if self.scope == Scope::Everything => &present,
            (Purpose::Counting, None) => return Ok(vec![None]),
        };
        Ok(cpus.iter().copied().map(Some).collect())
    }

    /// How many threads each get events of their own.
    pub fn thread_count(&self) -> usize {
        match &self.scope {
            Scope::Processes(pids) => pids.iter().map(|&pid| threads_of(pid).len()).sum(),
            Scope::Threads(tids) => tids.len(),
            _ => 1,
        }
    }

    /// The CPUs that would be counted on: those that are online, and those that are not.
    pub fn online_and_offline(&self, system: &System) -> (Vec<u32>, Vec<u32>) {
        let online = system.online_cpus();
        let cpus = self.cpus(system, &online, Purpose::Counting).unwrap_or_default();
        cpus.into_iter().flatten().partition(|cpu| online.contains(cpu))
    }

    /// Whether the events there only stand in for those of processes that match.
    pub(super) fn is_stand_in(&self, place: CpuThread) -> bool {
        matches!(self.scope, Scope::Matching(_)) && place.tid == Some(std::process::id())
    }

    /// Whether events are measured there. Elsewhere only threads and mappings are followed.
    pub(super) fn measures(&self, place: CpuThread) -> bool {
        self.cpus.as_ref().zip(place.cpu).is_none_or(|(cpus, cpu)| cpus.contains(&cpu))
    }

    fn tids(&self) -> Result<Vec<Option<u32>>> {
        let mut tids = Vec::new();
        match &self.scope {
            Scope::Everything => return Ok(vec![None]),
            Scope::Command(pid) => tids.push(*pid),
            // Events are tried on this process first, where they never run.
            Scope::Matching(_) => tids.push(std::process::id()),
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
        self.has_none(is_alive)
    }

    /// The same, or are about to. Their events wake a reader a moment before they have.
    pub(super) fn is_ending(&self) -> bool {
        self.has_none(runs_own_code)
    }

    fn has_none(&self, is_alive: fn(u32) -> bool) -> bool {
        match &self.scope {
            Scope::Everything | Scope::EachThread | Scope::Command(_) | Scope::Matching(_) => false,
            Scope::Threads(tids) => !tids.iter().copied().any(is_alive),
            // The first thread of a process may end before the others.
            Scope::Processes(pids) => {
                !pids.iter().any(|&pid| is_alive(pid) || threads_of(pid).into_iter().any(is_alive))
            }
        }
    }
}

/// The processes that these threads belong to, each once.
pub(super) fn processes_among(tids: &[u32]) -> Vec<u32> {
    let process = |&tid: &u32| status_field(tid, "Tgid")?.parse().ok();
    let mut pids: Vec<u32> = tids.iter().filter_map(process).collect();
    pids.sort_compactly();
    pids.dedup();
    pids
}

pub(super) fn is_alive(tid: u32) -> bool {
    status_field(tid, "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

fn runs_own_code(tid: u32) -> bool {
    const PF_EXITING: u32 = 4;
    let stat = fs::read(format!("/proc/{tid}/stat")).unwrap_or_default();
    // The thread's name comes before the flags, and may have any bytes.
    let fields = stat.rsplit(|&byte| byte == b')').next().and_then(|it| str::from_utf8(it).ok());
    match fields.and_then(|fields| fields.split_whitespace().nth(6)?.parse::<u32>().ok()) {
        Some(flags) => flags & PF_EXITING == 0,
        None => sys::has_thread(tid),
    }
}

/// A field of a live thread's `status` in `/proc`.
pub fn status_field(tid: u32, key: &str) -> Option<String> {
    read_field(format!("/proc/{tid}/status"), key)
}

/// Every process that can be seen.
pub(super) fn all_processes() -> Vec<u32> {
    numbers_in("/proc")
}

/// In the order of their birth.
pub(super) fn threads_of(pid: u32) -> Vec<u32> {
    numbers_in(&format!("/proc/{pid}/task"))
}

/// The name of a live thread.
pub fn thread_name(tid: u32) -> Option<Vec<u8>> {
    let mut name = fs::read(format!("/proc/{tid}/comm")).ok()?;
    name.pop();
    Some(name)
}

/// Whether this process has other IDs for threads than the kernel's own, as in most containers.
pub fn is_in_pid_namespace() -> bool {
    /// The kernel gives its first namespace this number on every machine.
    const FIRST: &str = "pid:[4026531836]";
    fs::read_link("/proc/self/ns/pid").is_ok_and(|name| name.as_os_str() != FIRST)
}
