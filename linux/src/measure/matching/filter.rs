//! Keeps, of the records of whole CPUs, those of the processes that match.
//!
//! Forks and execs are among the records, so a process is kept from its first sample to its last,
//! however briefly it lives. `/proc` adds what no record tells: users, and command lines.

use perfcore_core::format::{Comm, Mmap, Record, RecordKind, SampleId, SampleLayout, Task};

use super::Matcher;
use super::scanner::{Findings, Process, Scanner};
use crate::measure::sys;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Kept,
    /// It was gone before it could be read. The program's mapping has the rest of this comm.
    KeptByComm([u8; 16]),
    /// It matched once. Its end is passed on, so that a reader can forget it.
    Left,
}

pub struct ProcessFilter {
    scanner: Scanner,
    /// In order of their IDs.
    verdicts: Vec<(u32, Verdict)>,
    findings: Findings,
    /// Those that had ended before this round, which so has their last records.
    ended: Vec<u32>,
    /// Those that are kept from a time on, and whose earlier threads and mappings were dropped.
    undescribed: Vec<(u32, u64)>,
}

impl ProcessFilter {
    pub fn new(matcher: &Matcher) -> Self {
        let mut new = ProcessFilter {
            scanner: Scanner::new(matcher),
            verdicts: Vec::new(),
            findings: Findings::default(),
            ended: Vec::new(),
            undescribed: Vec::new(),
        };
        new.look();
        new.update(0);
        new
    }

    /// Begins a round.
    pub fn look(&mut self) {
        self.findings = self.scanner.scan();
        let pids = self.verdicts.iter().map(|&(pid, _)| pid);
        self.ended = pids.filter(|&pid| !sys::has_thread(pid)).collect();
    }

    /// Whether a record is kept. They must come in time order.
    pub fn admits(&mut self, record: &Record<'_>, layout: &SampleLayout) -> bool {
        let origin = SampleId::of(record, Some(layout));
        if let Some(task) = Task::parse(record) {
            if record.kind == RecordKind::EXIT {
                return self.verdict(task.pid).is_some();
            } else if task.pid != task.parent_pid {
                self.set(task.pid, self.is_kept(task.parent_pid).then_some(Verdict::Kept));
            }
            return self.is_kept(task.pid);
        }
        if let Some(comm) = Comm::parse(record).filter(|comm| comm.pid == comm.tid) {
            self.rename(&comm, origin.time.unwrap_or(0));
        } else if let Some(mmap) = Mmap::parse(record)
            && let Some(Verdict::KeptByComm(comm)) = self.verdict(mmap.pid)
        {
            let comm = perfcore_core::bytes::until_nul(&comm);
            self.judge(
                mmap.pid,
                Some(Verdict::Kept).filter(|_| self.scanner.matcher.takes_name(comm, mmap.path)),
            );
        }
        match record.kind {
            // Among them may have been a fork or an exec.
            RecordKind::LOST => self.scanner.read_all_next(),
            RecordKind::SAMPLE | RecordKind::COMM | RecordKind::MMAP | RecordKind::MMAP2 => {
                return self.is_kept(origin.pid);
            }
            _ => {}
        }
        true
    }

    fn rename(&mut self, comm: &Comm<'_>, time: u64) {
        let (pid, matcher) = (comm.pid, &self.scanner.matcher);
        let was_kept = self.is_kept(pid);
        // `/proc` tells of now, which says nothing of then if the name has changed again.
        let process =
            Process::read(pid).filter(|it| it.comm == comm.name && !it.command_line.is_empty());
        let command_line = process.as_ref().map_or(&[][..], |it| &it.command_line);
        let verdict = match (process.is_some(), comm.is_exec) {
            (false, false) if was_kept => return,
            (false, true) => {
                let name = std::array::from_fn(|at| comm.name.get(at).copied().unwrap_or(0));
                Verdict::KeptByComm(name)
            }
            _ => Verdict::Kept,
        };
        let matches = pid != 0
            && pid != std::process::id()
            && matcher.takes_name(comm.name, command_line)
            && matcher.takes_user_of(pid).unwrap_or(was_kept);
        self.undescribed.extend((matches && !was_kept && !comm.is_exec).then_some((pid, time)));
        self.judge(pid, matches.then_some(verdict));
    }

    /// Ends a round at `time`. Returns the processes to describe, each with the time to do it as of.
    pub fn update(&mut self, time: u64) -> Vec<(u32, u64)> {
        let Findings { matching, gone } = std::mem::take(&mut self.findings);
        gone.into_iter().for_each(|pid| self.judge(pid, None));
        for pid in matching {
            if !self.is_kept(pid) {
                self.undescribed.push((pid, time));
                self.judge(pid, Some(Verdict::Kept));
            }
        }
        std::mem::take(&mut self.ended).into_iter().for_each(|pid| self.set(pid, None));
        std::mem::take(&mut self.undescribed)
    }

    fn verdict(&self, pid: u32) -> Option<Verdict> {
        let at = self.verdicts.binary_search_by_key(&pid, |&(pid, _)| pid).ok()?;
        Some(self.verdicts[at].1)
    }

    fn is_kept(&self, pid: u32) -> bool {
        self.verdict(pid).is_some_and(|verdict| verdict != Verdict::Left)
    }

    /// With `None`, the process is not kept from now on.
    fn judge(&mut self, pid: u32, verdict: Option<Verdict>) {
        self.scanner.matcher.tally().has_followed |= verdict == Some(Verdict::Kept);
        self.put(pid, verdict.or(self.verdict(pid).map(|_| Verdict::Left)));
    }

    /// Begins or ends the life of an ID, so that what was found of its last process no longer counts.
    fn set(&mut self, pid: u32, verdict: Option<Verdict>) {
        self.ended.retain(|&ended| ended != pid);
        self.put(pid, verdict);
    }

    fn put(&mut self, pid: u32, verdict: Option<Verdict>) {
        match (self.verdicts.binary_search_by_key(&pid, |&(pid, _)| pid), verdict) {
            (Ok(at), Some(verdict)) => self.verdicts[at].1 = verdict,
            (Ok(at), None) => _ = self.verdicts.remove(at),
            (Err(at), Some(verdict)) => self.verdicts.insert(at, (pid, verdict)),
            (Err(_), None) => {}
        }
    }
}
