//! Opens events on all threads of running processes, which go on starting threads meanwhile.
//!
//! A new thread inherits the events that its parent has at that moment. So one that is born between
//! the listing of the threads and the opening of its parent's events has none. Nothing tells it from
//! one that was born a moment later, and has them all.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use perfcore_core::collections::CompactSort;

use super::open::Opened;
use super::target::{is_alive, threads_of};
use super::{CpuThread, Error, Event, Notes, Result, Target};

/// Each round leaves out only the children of threads that were born in the one before.
const ROUNDS: usize = 4;
/// A thread inherits early in `clone`, and is listed only at its end. This covers a wait for a CPU.
pub(super) const CLONE_TIME: Duration = Duration::from_millis(10);
/// How often the first thread of a process is tried for a moment in which none is born.
const QUIET_TRIES: usize = 50;

/// The processes to attach to, and the CPUs on which each thread gets its events.
pub(super) struct Attach<'a> {
    pub pids: &'a [u32],
    pub cpus: &'a [Option<u32>],
    pub online: &'a [u32],
}

impl Attach<'_> {
    /// Settles with one thread what the kernel takes, and returns the events with no place yet.
    ///
    /// The first descriptor of an event takes milliseconds, in which the kernel turns on its hooks.
    /// That thread's descriptors are returned too: while they are open, the hooks stay on.
    pub fn settle(
        &self,
        events: &[Event],
        target: &Target,
        notes: &mut Notes,
    ) -> Result<(Opened, Vec<File>)> {
        let mut failure = Error::Refused("the process has ended".into());
        for tid in self.threads() {
            let places = self.cpus.iter().map(|&cpu| CpuThread { tid: Some(tid), cpu }).collect();
            match Opened::new(events, target, places, self.online, notes) {
                Err(error) if !is_alive(tid) => failure = error,
                Err(error) => return Err(error),
                Ok(mut opened) => {
                    let slots = opened.events.iter_mut().flat_map(|open| &mut open.slots);
                    let files = slots.filter_map(|slot| slot.file.take()).collect();
                    opened.truncate(0);
                    opened.expected_places = (self.threads().len() + 1) * self.cpus.len();
                    return Ok((opened, files));
                }
            }
        }
        Err(failure)
    }

    /// For samples, whose second copies can be told apart and dropped: every thread that turns up
    /// gets events of its own. Returns whether any may now have two sets.
    pub fn with_duplicates(&self, opened: &mut Opened, notes: &mut Notes) -> Result<bool> {
        let mut known = Vec::new();
        for round in 0..ROUNDS {
            let born = self.born_since(&known);
            if born.is_empty() {
                return Ok(round > 1);
            }
            born.iter().try_for_each(|&tid| self.open_thread(opened, tid, notes))?;
            known.extend(born);
            known.sort_compactly();
            if round == 0 && known.len() > 1 {
                std::thread::sleep(CLONE_TIME);
            }
        }
        Ok(true)
    }

    /// For counts, in which a second copy would go unseen. It starts again if a thread was born.
    ///
    /// If they keep coming, those that a process's first thread starts are still counted, but for
    /// one that it may be in the midst of starting.
    pub fn without_duplicates(&self, opened: &mut Opened, notes: &mut Notes) -> Result<()> {
        let before = opened.places.len();
        for _ in 0..ROUNDS {
            opened.truncate(before);
            let mut known = Vec::new();
            for &pid in self.pids {
                let threads = self.open_first_thread(opened, pid, notes)?;
                threads.iter().skip(1).try_for_each(|&tid| self.open_thread(opened, tid, notes))?;
                known.extend(threads);
            }
            known.sort_compactly();
            if self.born_since(&known).is_empty() {
                return Ok(());
            }
        }
        notes.add(
            "threads kept starting while the counters were opened, so some may not be counted; \
             give `stat` the command itself to count them all",
        );
        Ok(())
    }

    /// Returns the threads that the process had when its first one got its events.
    fn open_first_thread(
        &self,
        opened: &mut Opened,
        pid: u32,
        notes: &mut Notes,
    ) -> Result<Vec<u32>> {
        let (before, mut threads) = (opened.places.len(), Vec::new());
        for _ in 0..QUIET_TRIES {
            opened.truncate(before);
            threads = threads_of(pid);
            threads.iter().take(1).try_for_each(|&tid| self.open_thread(opened, tid, notes))?;
            // The folder has a link for each thread, which is far quicker to ask than a listing.
            let links = std::fs::metadata(format!("/proc/{pid}/task")).map(|it| it.nlink());
            if !links.is_ok_and(|links| links > threads.len() as u64 + 2) {
                break;
            }
        }
        Ok(threads)
    }

    pub fn open_thread(&self, opened: &mut Opened, tid: u32, notes: &mut Notes) -> Result<()> {
        for &cpu in self.cpus {
            let index = opened.add_place(CpuThread { tid: Some(tid), cpu });
            let outcome = opened.open_place(index, notes);
            // Not every PMU takes events for a CPU that is offline.
            if cpu.is_none_or(|cpu| self.online.contains(&cpu)) {
                outcome?;
            }
        }
        Ok(())
    }

    fn threads(&self) -> Vec<u32> {
        self.pids.iter().flat_map(|&pid| threads_of(pid)).collect()
    }

    /// `known` is in order.
    fn born_since(&self, known: &[u32]) -> Vec<u32> {
        let mut born = self.threads();
        born.retain(|tid| known.binary_search(tid).is_err());
        born
    }
}
