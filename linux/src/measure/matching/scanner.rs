//! Finds in `/proc` the processes that have begun or ceased to match, cheaply enough to do so often.
//!
//! The folder is listed only when the kernel has given out an ID. A process mostly takes its name and
//! its user while it is young, so the older it is, the less often it is read.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use perfcore_core::collections::CompactSort;

use super::Matcher;
use crate::measure::sys;
use crate::measure::target::all_processes;

/// A process is read again once it has aged by one part in so many.
const AGE_SHARE: u32 = 8;
/// Old processes take turns at about this pace: those that match, and the others, each among themselves.
const TURN: Duration = Duration::from_millis(50);
/// The longest wait between listings, since a container may not show the last ID.
const LISTING_INTERVAL: Duration = Duration::from_secs(1);

/// What `/proc` says of a process.
pub(super) struct Process {
    pub comm: Vec<u8>,
    /// Empty for the kernel's threads, in the midst of an exec, and once the first thread has ended.
    pub command_line: Vec<u8>,
    /// Since boot.
    born: Duration,
    is_of_kernel: bool,
    has_ended: bool,
}

/// The start of a file, in one call.
fn start_of(pid: u32, file: &str) -> Option<Vec<u8>> {
    let mut bytes = [0; 4096];
    let len = File::open(format!("/proc/{pid}/{file}")).ok()?.read(&mut bytes).ok()?;
    Some(bytes[..len].to_vec())
}

impl Process {
    pub fn read(pid: u32) -> Option<Self> {
        const PF_KTHREAD: u64 = 0x0020_0000;
        /// `/proc` counts in hundredths of a second.
        const TICK_MILLISECONDS: u64 = 10;
        let stat = start_of(pid, "stat")?;
        let open = stat.iter().position(|&byte| byte == b'(')?;
        let close = stat.iter().rposition(|&byte| byte == b')')?;
        let rest = str::from_utf8(&stat[close + 1..]).ok()?;
        // By its number in proc(5).
        let field = |number: usize| rest.split(' ').nth(number - 2)?.parse::<u64>().ok();
        Some(Process {
            comm: stat.get(open + 1..close)?.to_vec(),
            command_line: start_of(pid, "cmdline")?,
            born: Duration::from_millis(field(22)?.saturating_mul(TICK_MILLISECONDS)),
            is_of_kernel: field(9)? & PF_KTHREAD != 0,
            has_ended: rest.starts_with(" Z") && field(20)? <= 1,
        })
    }
}

/// What one scan found.
#[derive(Default)]
pub(super) struct Findings {
    /// Those that were read and match, whether or not they did before.
    pub matching: Vec<u32>,
    /// Those that matched, and have ended or no longer do. The ID may be in `matching` for another.
    pub gone: Vec<u32>,
}

#[derive(Default)]
struct Known {
    pid: u32,
    born: Duration,
    /// When it is read next, since boot.
    due: Duration,
    matches: bool,
}

pub(super) struct Scanner {
    pub matcher: Matcher,
    /// In order of their IDs.
    known: Vec<Known>,
    /// It ends in the last ID that was given out.
    load_average: Option<File>,
    last_id: Option<u32>,
    listing_due: Duration,
}

impl Scanner {
    pub fn new(matcher: &Matcher) -> Self {
        Scanner {
            matcher: matcher.clone(),
            known: Vec::new(),
            load_average: File::open("/proc/loadavg").ok(),
            last_id: None,
            listing_due: Duration::ZERO,
        }
    }

    /// Makes the next scan read every process.
    pub fn read_all_next(&mut self) {
        self.known.iter_mut().for_each(|known| known.due = Duration::ZERO);
    }

    pub fn scan(&mut self) -> Findings {
        let now = sys::clock(libc::CLOCK_BOOTTIME);
        let last_id = self.read_last_id();
        let has_births = std::mem::replace(&mut self.last_id, last_id) != last_id;
        if has_births || last_id.is_none() || now >= self.listing_due {
            self.list();
            // A process has its ID a moment before it is listed.
            self.listing_due = if has_births { now } else { now + LISTING_INTERVAL };
        }
        let mut counts = [0, 0];
        for known in self.known.iter().filter(|known| known.due != Duration::MAX) {
            counts[usize::from(known.matches)] += 1;
        }
        let mut findings = Findings::default();
        self.known.retain_mut(|known| {
            if known.due > now {
                return true;
            }
            let process = Process::read(known.pid);
            let is_same = process.as_ref().is_some_and(|it| it.born == known.born);
            let did_match = known.matches;
            known.matches = process.as_ref().is_some_and(|process| {
                matches(&self.matcher, known.pid, process, did_match && is_same)
            });
            findings.gone.extend((did_match && !(known.matches && is_same)).then_some(known.pid));
            findings.matching.extend(known.matches.then_some(known.pid));
            let Some(process) = process else { return false };
            let age = now.saturating_sub(process.born);
            let pause = (age / AGE_SHARE).min(TURN * counts[usize::from(known.matches)].max(2));
            let is_settled = process.is_of_kernel && !known.matches && age > LISTING_INTERVAL;
            known.due = if is_settled { Duration::MAX } else { now + pause };
            known.born = process.born;
            true
        });
        findings
    }

    fn read_last_id(&self) -> Option<u32> {
        let mut line = [0; 128];
        let len = self.load_average.as_ref()?.read_at(&mut line, 0).ok()?;
        str::from_utf8(&line[..len]).ok()?.trim_end().rsplit(' ').next()?.parse().ok()
    }

    /// Makes the processes that have come or gone due.
    fn list(&mut self) {
        let mut pids = all_processes();
        pids.sort_compactly();
        for known in self.known.iter_mut().filter(|it| pids.binary_search(&it.pid).is_err()) {
            known.due = Duration::ZERO;
        }
        let own = std::process::id();
        for pid in pids.into_iter().filter(|&pid| pid != own) {
            if let Err(at) = self.known.binary_search_by_key(&pid, |known| known.pid) {
                self.known.insert(at, Known { pid, ..Known::default() });
            }
        }
    }
}

fn matches(matcher: &Matcher, pid: u32, process: &Process, did_match: bool) -> bool {
    let Process { comm, command_line, .. } = process;
    // With no command line, only a comm that is whole can be believed.
    let has_name = match command_line.is_empty() && !process.is_of_kernel {
        true => did_match || matcher.takes_name(comm, comm),
        false => matcher.takes_name(comm, command_line),
    };
    !process.has_ended && has_name && matcher.takes_user_of(pid) == Some(true)
}
