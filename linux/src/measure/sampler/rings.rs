//! A ring buffer for each CPU, and one descriptor to wait for them all.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use perfcore_core::collections::CompactSort;

use super::ring::Ring;
use crate::advice::set_sysctl;
use crate::measure::open::Opened;
use crate::measure::sampling::SMALLEST_COPY;
use crate::measure::sys::{self, Wakeups};
use crate::measure::{CpuThread, Error, Notes, Result, Sampling};
use crate::memory::Memory;

/// What `kernel.perf_event_mlock_kb` allows anyone by default.
const USUAL_RING_BYTES: usize = 512 << 10;
/// Stack copies fill the usual ring in 15 ms, which a busy machine can take to wake the reader.
const STACK_COPY_RING_BYTES: usize = 4 << 20;
const MAX_RING_BYTES: usize = 1 << 30;
/// Rings that are larger than usual take at most one part in so many of the free memory.
const MEMORY_SHARE: u64 = 8;
/// They also take no more than this together, however many CPUs there are.
const ALL_RINGS_BYTES: u64 = 1 << 30;

#[derive(Debug)]
pub(super) struct Rings {
    rings: Vec<CpuRing>,
    pub wakeups: Wakeups,
    pages: usize,
    /// What holds the largest sample.
    fewest_pages: usize,
    scratch: Vec<u8>,
}

#[derive(Debug)]
struct CpuRing {
    cpu: u32,
    ring: Ring,
    /// The event that has the ring, where it may be replaced.
    owner: Option<File>,
}

fn pages_for(bytes: usize) -> usize {
    bytes.div_ceil(sys::page_size()).next_power_of_two()
}

fn lacks_locked_memory(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM))
}

impl Rings {
    /// Gives each CPU that has events a ring, as large as is wanted and allowed.
    pub fn map(
        opened: &Opened,
        sampling: &Sampling,
        online: usize,
        notes: &mut Notes,
    ) -> Result<Self> {
        let mut cpus: Vec<u32> = opened.places.iter().filter_map(|place| place.cpu).collect();
        cpus.sort_compactly();
        cpus.dedup();
        let (default_bytes, record_bytes) = match sampling.copy_size() {
            (0, _) => (USUAL_RING_BYTES, 1),
            (bytes, may_shrink) => {
                let wanted = STACK_COPY_RING_BYTES.max(512 * usize::from(bytes));
                let sampled = opened.target.cpus.as_ref().unwrap_or(&cpus).len().max(1);
                let room =
                    (Memory::now().free / MEMORY_SHARE).min(ALL_RINGS_BYTES) / sampled as u64;
                let room = 1 << room.max(USUAL_RING_BYTES as u64).ilog2();
                let bytes = if may_shrink { SMALLEST_COPY } else { bytes };
                (wanted.min(room), usize::from(bytes) + 2048)
            }
        };
        let page_size = sys::page_size();
        let asked =
            sampling.ring_pages.map(|pages| pages.saturating_mul(page_size).min(MAX_RING_BYTES));
        let fewest_pages = pages_for(record_bytes);
        let pages = pages_for(asked.unwrap_or(default_bytes)).max(fewest_pages);
        let expected = if asked.is_some() { pages } else { pages_for(USUAL_RING_BYTES) };
        let kib = |pages| pages * (page_size / 1024);
        // The allowance is for each CPU that is `online`, and a ring has one more page for its control words.
        let remedy = format!(
            "raise the limit on locked memory with `ulimit -l unlimited` or {}",
            set_sysctl(
                "kernel.perf_event_mlock_kb",
                &(kib(pages + 1) * cpus.len()).div_ceil(online)
            )
        );
        let wakeups =
            Wakeups::new().map_err(|error| Error::cannot("watch the ring buffers", error))?;
        let mut rings =
            Rings { rings: Vec::new(), wakeups, pages, fewest_pages, scratch: Vec::new() };
        while let Err(error) = cpus.iter().try_for_each(|&cpu| rings.map_one(opened, cpu)) {
            if !lacks_locked_memory(&error) {
                return Err(Error::cannot("map a ring buffer", error));
            }
            if rings.pages <= fewest_pages {
                return Err(Error::cannot("map a ring buffer", remedy));
            }
            rings.rings.clear();
            rings.pages /= 2;
        }
        if rings.pages < expected {
            let (has, wanted) = (kib(rings.pages), kib(expected));
            notes.add(format!("each ring buffer has {has} KiB, not {wanted} KiB; {remedy}"));
        }
        let shared = cpus.iter().try_for_each(|&cpu| rings.share(&opened.files_on(cpu), None));
        shared.map_err(|error| Error::cannot("share a ring buffer", error))?;
        Ok(rings)
    }

    fn map_one(&mut self, opened: &Opened, cpu: u32) -> io::Result<()> {
        let Some(&first) = opened.files_on(cpu).first() else { return Ok(()) };
        let pages = match opened.target.measures(CpuThread { tid: None, cpu: Some(cpu) }) {
            true => self.pages,
            false => self.pages.min(pages_for(USUAL_RING_BYTES)),
        };
        let ring = Ring::map(first, pages)?;
        // A CPU's own events may have to be replaced, and their successors need the ring.
        let is_replaceable = opened.places[0].tid.is_none();
        let owner = is_replaceable.then(|| first.try_clone()).and_then(io::Result::ok);
        self.rings.push(CpuRing { cpu, ring, owner });
        Ok(())
    }

    /// Sends the records of `files` to the ring of `owner`, or else to that of the first of them.
    fn share(&self, files: &[&File], owner: Option<&File>) -> io::Result<()> {
        let (owner, others) = match (owner, files) {
            (Some(owner), _) => (owner, files),
            (None, [first, others @ ..]) => {
                self.wakeups.watch(first.as_fd())?;
                (*first, others)
            }
            (None, []) => return Ok(()),
        };
        others.iter().try_for_each(|file| sys::share_ring(file, owner))
    }

    /// Gives a ring to the new events of a CPU that has come online.
    pub fn connect(&mut self, opened: &Opened, cpu: u32) -> io::Result<()> {
        let files = opened.files_on(cpu);
        if let Some(owner) =
            self.rings.iter().find_map(|it| it.owner.as_ref().filter(|_| it.cpu == cpu))
        {
            return self.share(&files, Some(owner));
        }
        while let Err(error) = self.map_one(opened, cpu) {
            if !lacks_locked_memory(&error) || self.pages <= self.fewest_pages {
                return Err(error);
            }
            self.pages /= 2;
        }
        self.share(&files, None)
    }

    /// Sends the records of the events at a thread's new place to the ring of its CPU.
    pub fn connect_thread(&self, opened: &Opened, place: usize) -> io::Result<()> {
        let cpu = opened.places[place].cpu;
        let owners = opened.places.iter().position(|it| it.cpu == cpu).unwrap_or(place);
        let files_at = |place: usize| {
            Vec::from_iter(opened.events.iter().filter_map(|it| it.slots[place].file.as_ref()))
        };
        let owner = files_at(owners).first().copied();
        owner.map_or(Ok(()), |owner| self.share(&files_at(place), Some(owner)))
    }

    /// What the ring of a sampled CPU can hold.
    pub fn ring_bytes(&self) -> usize {
        self.pages * sys::page_size()
    }

    /// What all the rings can hold.
    pub fn bytes(&self) -> u64 {
        self.rings.iter().map(|it| it.ring.data_size as u64).sum()
    }

    /// Hands over the waiting records of each CPU in turn.
    pub fn drain(&mut self, visit: &mut dyn FnMut(u32, &[u8])) {
        for CpuRing { cpu, ring, .. } in &mut self.rings {
            ring.drain(&mut self.scratch, &mut |bytes| visit(*cpu, bytes));
        }
    }

    /// The same, but the rings take turns so that the records come nearly in time order.
    pub fn drain_merged(
        &mut self,
        time_of: &dyn Fn(&[u8]) -> u64,
        visit: &mut dyn FnMut(u32, &[u8]),
    ) {
        let heads = Vec::from_iter(self.rings.iter().map(|it| it.ring.head()));
        // Each ring with the time of its next record, which at first is not known.
        let mut turns = BinaryHeap::from_iter((0..heads.len()).map(|index| Reverse((0, index))));
        while let Some(Reverse((_, index))) = turns.pop() {
            let limit = turns.peek().map_or(u64::MAX, |Reverse((time, _))| *time);
            let CpuRing { cpu, ring, .. } = &mut self.rings[index];
            ring.drain_while(&heads[index], &mut self.scratch, &mut |bytes| {
                let time = time_of(bytes);
                match time <= limit {
                    true => visit(*cpu, bytes),
                    false => turns.push(Reverse((time, index))),
                }
                time <= limit
            });
        }
    }
}
