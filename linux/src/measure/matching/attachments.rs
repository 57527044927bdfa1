//! Opens events on each process that matches, and closes them when it no longer does.
//!
//! Only threads inherit them. A child process gets its own if it matches, so none has two sets.
//! The first places are this process's, and never run: they settle what the kernel takes, own the
//! rings, lend their IDs, and hold what the processes that are gone had counted.

use std::ops::Range;

use perfcore_core::format::AttrFlags;

use super::Matcher;
use super::scanner::{Findings, Scanner};
use crate::measure::attach::Attach;
use crate::measure::open::{CounterState, Opened};
use crate::measure::target::threads_of;
use crate::measure::{Notes, Result, System, Target, fallback, sys};

/// Is told of a process's new places before they start.
pub type Connect<'a> = dyn FnMut(&Opened, Range<usize>) -> Result<()> + 'a;

pub struct Attachments {
    scanner: Scanner,
    /// Those of this process's places.
    cpus: Vec<Option<u32>>,
    online: Vec<u32>,
    /// The process of each place.
    owners: Vec<u32>,
    /// Those that match and may not be measured, so that each is counted once.
    refused: Vec<u32>,
    /// Those that got their events in the last update.
    pub newcomers: Vec<u32>,
    /// Whether that update closed any events.
    pub has_closed: bool,
    findings: Findings,
}

impl Attachments {
    /// The target to open first. Before Linux 5.13 nothing inherits, and threads are looked for too.
    pub fn target(target: &Target) -> Target {
        let refusal = fallback::refusal(|attr, on| {
            attr.flags.set(AttrFlags::INHERIT | AttrFlags::INHERIT_THREAD, on)
        });
        Target { inherit: target.inherit && refusal.is_none(), ..target.clone() }
    }

    /// Attaches to the processes that match now. `opened` has only this process's places.
    pub fn new(
        matcher: &Matcher,
        system: &System,
        opened: &mut Opened,
        connect: &mut Connect<'_>,
    ) -> Result<Self> {
        sys::raise_descriptor_limit();
        let mut new = Attachments {
            scanner: Scanner::new(matcher),
            cpus: opened.places.iter().map(|place| place.cpu).collect(),
            online: system.online_cpus(),
            owners: opened.places.iter().map(|_| std::process::id()).collect(),
            refused: Vec::new(),
            newcomers: Vec::new(),
            has_closed: false,
            findings: Findings::default(),
        };
        new.look(opened);
        new.update(opened, connect);
        // Later processes of another user would fare no better.
        let is_foreign = matcher.shared.user.is_some_and(|user| user != sys::effective_user());
        let tally = matcher.tally();
        tally
            .first_refusal
            .clone()
            .filter(|_| is_foreign && !tally.has_followed)
            .map_or(Ok(new), Err)
    }

    /// Scans, and stops the events of the processes that are gone.
    pub fn look(&mut self, opened: &Opened) {
        self.findings = self.scanner.scan();
        for (index, owner) in self.owners.iter().enumerate() {
            if self.findings.gone.contains(owner) {
                let files = opened.events.iter().filter_map(|it| it.slots[index].file.as_ref());
                files.for_each(|file| _ = sys::set_enabled(file, false));
            } else if self.newcomers.contains(owner) {
                // A thread that was being born may have missed the start, as in `Opened::start`.
                _ = opened.switch_place(index);
            }
        }
    }

    /// Closes and opens events as the last look says.
    pub fn update(&mut self, opened: &mut Opened, connect: &mut Connect<'_>) {
        let Findings { matching, gone } = std::mem::take(&mut self.findings);
        self.has_closed = false;
        self.close(opened, &|pid, _| gone.contains(&pid));
        self.refused.retain(|pid| !gone.contains(pid));
        self.newcomers.clear();
        for pid in matching {
            let is_new = !self.owners.contains(&pid);
            if !is_new && opened.target.inherit {
                continue;
            }
            self.close(opened, &|owner, tid| owner == pid && !sys::has_thread(tid));
            let first = opened.places.len();
            let outcome = self.open(opened, pid).and_then(|()| {
                let mut places = first..opened.places.len();
                connect(opened, places.clone())?;
                places.try_for_each(|index| opened.switch_place(index))
            });
            let mut tally = self.scanner.matcher.tally();
            if let Err(error) = outcome {
                opened.truncate(first);
                if !self.refused.contains(&pid) {
                    self.refused.push(pid);
                    tally.refused += 1;
                    tally.first_refusal.get_or_insert(error);
                }
            } else if opened.places.len() > first {
                tally.has_followed = true;
                self.owners.resize(opened.places.len(), pid);
                self.newcomers.push(pid);
            }
        }
    }

    fn open(&self, opened: &mut Opened, pid: u32) -> Result<()> {
        let attach = Attach { pids: &[pid], cpus: &self.cpus, online: &self.online };
        let notes = &mut Notes::default();
        if opened.target.inherit {
            attach.without_duplicates(opened, notes)?;
            self.scanner.matcher.tally().unsettled += u64::from(!notes.all().is_empty());
            return Ok(());
        }
        let mut threads = threads_of(pid);
        threads.retain(|&tid| opened.places.iter().all(|place| place.tid != Some(tid)));
        threads.into_iter().try_for_each(|tid| attach.open_thread(opened, tid, notes))
    }

    /// Closes the places whose process and thread pass a test, and keeps what they counted.
    fn close(&mut self, opened: &mut Opened, is_gone: &dyn Fn(u32, u32) -> bool) {
        for index in (self.cpus.len()..self.owners.len()).rev() {
            if !is_gone(self.owners[index], opened.places[index].tid.unwrap_or(0)) {
                continue;
            }
            let own = self.own_place(index);
            // All are read before any is closed, since that would change its group.
            for open in &mut opened.events {
                let states = [own, index].into_iter().filter_map(|place| open.state(place));
                open.slots[own].earlier = states.reduce(CounterState::plus);
            }
            opened.events.iter_mut().for_each(|open| drop(open.slots.remove(index)));
            opened.places.remove(index);
            self.owners.remove(index);
            self.has_closed = true;
        }
    }

    /// This process's place on the same CPU as another. Each thread has the same CPUs, in order.
    fn own_place(&self, index: usize) -> usize {
        index % self.cpus.len()
    }

    /// What all processes so far have counted of an event, on the CPU of one of this process's places.
    pub fn total(&self, opened: &Opened, event: usize, own: usize) -> Option<CounterState> {
        let places = (own..opened.places.len()).step_by(self.cpus.len());
        places.filter_map(|place| opened.events[event].state(place)).reduce(CounterState::plus)
    }
}
