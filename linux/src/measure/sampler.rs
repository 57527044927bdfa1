//! Events and their rings, which give a stream of records.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use perfcore_core::format::{Attr, Metadata, Record};
use perfcore_core::{Endian, Heap};

use super::open::{self, OpenEvent, State};
use super::ring::Ring;
use super::sys::{self, Wakeups};
use super::{
    CallGraph, Error, Event, Notes, Place, Result, Sampling, System, Target, parse_events,
};

/// What `kernel.perf_event_mlock_kb` allows anyone by default.
const USUAL_RING_BYTES: usize = 512 << 10;
/// Stack copies fill the usual ring in 15 ms, which a busy machine can take to wake the reader.
const STACK_COPY_RING_BYTES: usize = 4 << 20;
const MAX_RING_BYTES: usize = 1 << 30;

/// Samples a target. Its descriptor becomes readable when a ring is half full.
#[derive(Debug)]
pub struct Sampler {
    rings: Vec<Ring>,
    events: Vec<OpenEvent>,
    wakeups: Wakeups,
    scratch: Vec<u8>,
}

impl Sampler {
    /// Opens the events, stopped. With none it samples `cycles`, or failing that `cpu-clock`.
    pub fn open(
        system: &System,
        events: &[Event],
        target: &Target,
        sampling: &Sampling,
        notes: &mut Notes,
    ) -> Result<Self> {
        let places = target.places(system, true)?;
        let open = |events: &[Event], notes: &mut Notes| {
            open::open_all(
                &sampling.configure(system, events, target, notes)?,
                target,
                &places,
                notes,
            )
        };
        let named = |name| {
            let mut events = Vec::new();
            parse_events(system, name, &mut events).map(|()| events)
        };
        let unsupported =
            |events: &[OpenEvent]| events.iter().find_map(|open| open.unsupported.clone());
        let mut opened = if events.is_empty() {
            open(&named("cycles/name=cycles/P")?, notes)
        } else {
            open(events, notes)
        }?;
        if events.is_empty() && unsupported(&opened).is_some() {
            notes.add(
                "this machine has no PMU that samples cycles, so cpu-clock is sampled instead",
            );
            opened = open(&named("cpu-clock")?, notes)?;
        }
        if let Some(error) = unsupported(&opened) {
            return Err(error);
        }
        let wakeups =
            Wakeups::new().map_err(|error| Error::cannot("watch the ring buffers", error))?;
        let mut sampler =
            Sampler { rings: Vec::new(), events: opened, wakeups, scratch: Vec::new() };
        sampler.map_rings(&places, sampling, notes)?;
        Ok(sampler)
    }

    fn map_rings(
        &mut self,
        places: &[Place],
        sampling: &Sampling,
        notes: &mut Notes,
    ) -> Result<()> {
        let page_size = sys::page_size();
        let pages_for = |bytes: usize| bytes.div_ceil(page_size).next_power_of_two();
        let (default_bytes, record_bytes) = match sampling.call_graph {
            CallGraph::StackCopy { bytes } => {
                (STACK_COPY_RING_BYTES.max(256 * usize::from(bytes)), usize::from(bytes) + 2048)
            }
            _ => (USUAL_RING_BYTES, 1),
        };
        let asked =
            sampling.ring_pages.map(|pages| pages.saturating_mul(page_size).min(MAX_RING_BYTES));
        let fewest = pages_for(record_bytes);
        let mut pages = pages_for(asked.unwrap_or(default_bytes)).max(fewest);
        let expected = if asked.is_some() { pages } else { pages_for(USUAL_RING_BYTES) };
        let cpus = files_by_cpu(&self.events, places);
        // The allowance is for each CPU, and a ring has one more page for its control words.
        let needed_kib = (pages + 1) * (page_size / 1024);
        let remedy = format!(
            "raise the limit on locked memory with `ulimit -l unlimited` or \
             `sudo sysctl kernel.perf_event_mlock_kb={needed_kib}`"
        );
        self.rings = loop {
            match cpus.iter().map(|files| Ring::map(files[0], pages)).collect::<io::Result<_>>() {
                Ok(rings) => break rings,
                Err(error) if !matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) => {
                    return Err(Error::cannot("map a ring buffer", error));
                }
                Err(_) if pages > fewest => pages /= 2,
                Err(_) => return Err(Error::cannot("map a ring buffer", remedy)),
            }
        };
        if pages < expected {
            let kib = |pages| pages * (page_size / 1024);
            notes.add(format!(
                "each ring buffer has {} KiB, not {} KiB; {remedy}",
                kib(pages),
                kib(expected)
            ));
        }
        for files in cpus {
            let shared = files[1..].iter().try_for_each(|file| sys::share_ring(file, files[0]));
            shared
                .and_then(|()| self.wakeups.watch(files[0]))
                .map_err(|error| Error::cannot("share a ring buffer", error))?;
        }
        Ok(())
    }

    /// The events as the kernel took them.
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.events.iter().map(|open| &open.event)
    }

    /// The state of each descriptor of each event.
    fn states(&self) -> impl Iterator<Item = Vec<State>> {
        let groups = self.events.chunk_by(|_, next| next.event.is_group_member);
        let members = groups.flat_map(|group| group.iter().enumerate());
        members.map(|(member, open)| {
            open.files.iter().flatten().filter_map(|file| open.state(file, member)).collect()
        })
    }

    /// What is needed to parse the records.
    pub fn metadata(&self, heap: &Heap) -> Result<Metadata> {
        self.metadata_with(heap, |attr| attr)
    }

    /// The same for records that will be rewritten, as `change` does to each attribute.
    pub(super) fn metadata_with(&self, heap: &Heap, change: fn(Attr) -> Attr) -> Result<Metadata> {
        let mut metadata = Metadata::new(heap, Endian::NATIVE);
        let mut leader = 0;
        for (event, states) in self.events().zip(self.states()) {
            let index = metadata.add_event(change(event.attr))?;
            leader = if event.is_group_member { leader } else { index };
            metadata.set_name(index, event.name.as_bytes())?;
            metadata.set_leader(index, leader);
            states.iter().try_for_each(|state| metadata.add_id(index, state.id))?;
        }
        Ok(metadata)
    }

    /// Starts or stops sampling. A command's events start by themselves, when it does.
    pub fn set_enabled(&self, enabled: bool) -> Result<()> {
        open::set_enabled(&self.events, enabled)
    }

    /// Hands over the waiting records of each CPU in turn. This is one round: a record that is
    /// still to come is no older than any of the round before this one.
    pub fn drain(&mut self, visit: &mut dyn FnMut(&Record<'_>)) {
        self.wakeups.clear();
        for ring in &mut self.rings {
            ring.drain(&mut self.scratch, &mut |bytes| {
                Record::parse(bytes, Endian::NATIVE).iter().for_each(&mut *visit)
            });
        }
    }

    /// The records that found a ring full, or 0 before Linux 6.0. The `LOST` records fall short
    /// of this, since each is written only when a later record fits.
    pub fn lost(&self) -> u64 {
        self.states().flatten().map(|state| state.lost).sum()
    }
}

/// The descriptors on each CPU that has any.
fn files_by_cpu<'a>(events: &'a [OpenEvent], places: &[Place]) -> Vec<Vec<&'a File>> {
    let mut cpus = Vec::new();
    let mut first = 0;
    for on_cpu in places.chunk_by(|a, b| a.cpu == b.cpu) {
        let range = first..first + on_cpu.len();
        first = range.end;
        cpus.push(
            events
                .iter()
                .flat_map(|open| open.files[range.clone()].iter().flatten())
                .collect::<Vec<_>>(),
        );
    }
    cpus.retain(|files| !files.is_empty());
    cpus
}

impl AsFd for Sampler {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wakeups.0.as_fd()
    }
}
