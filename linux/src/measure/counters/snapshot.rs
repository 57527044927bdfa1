//! Reads all counters at once, in as few system calls as can be.

use std::fs::File;
use std::io::Read;

use perfcore_core::Endian;
use perfcore_core::counter::Reading;
use perfcore_core::format::{self, Attr, AttrFlags, ReadFormat};

use super::Counters;
use super::direct::DirectCounter;
use crate::measure::open::OpenEvent;
use crate::measure::{Event, Notes, Result, Scope, System, Target, sys, sysctl};

/// On arm64, this bit of `config1` asks that the thread may read the counter.
const ARM_USER_ACCESS: u64 = 2;

thread_local! {
    /// Saves a system call in each reading.
    static OWN_TID: u32 = sys::own_tid();
}

/// What every descriptor had counted at one moment, by place and then by event.
#[derive(Debug, Default)]
pub(crate) struct Snapshot(Vec<Option<Reading>>);

/// The events that the thread which opened them can read directly.
#[derive(Debug)]
pub(super) struct Direct {
    thread: u32,
    counters: Vec<Option<DirectCounter>>,
}

/// Whether it takes up a counter of a PMU while it runs.
fn uses_a_pmu(open: &OpenEvent) -> bool {
    let is_software = matches!(open.event.attr.kind, Attr::KIND_SOFTWARE | Attr::KIND_TRACEPOINT);
    !is_software && open.files().next().is_some()
}

fn is_on_core(event: &Event) -> bool {
    event.is_of_core_kind
        || matches!(event.attr.kind, Attr::KIND_HARDWARE | Attr::KIND_CACHE | Attr::KIND_RAW)
}

/// Before Linux 4.12, a group that threads inherit cannot be read at once.
fn reads_inherited_groups() -> bool {
    let mut attr = Attr::default();
    (attr.kind, attr.read_format) = (Attr::KIND_SOFTWARE, ReadFormat::GROUP);
    attr.flags = AttrFlags::DISABLED | AttrFlags::EXCLUDE_KERNEL | AttrFlags::INHERIT;
    sys::perf_event_open(&attr, Some(0), None, None).is_ok()
}

impl Counters {
    /// Like [`Counters::open`], for counters that are read by [`Counters::take`].
    pub(crate) fn open_for_snapshots(
        events: &[Event],
        target: &Target,
        notes: &mut Notes,
    ) -> Result<Self> {
        let is_own = !target.inherit && target.scope == Scope::Threads(vec![sys::own_tid()]);
        let asks = is_own && cfg!(target_arch = "aarch64") && sysctl("perf_user_access") == Some(1);
        let reads_groups = !target.inherit || reads_inherited_groups();
        let mut events = events.to_vec();
        for group in events.chunk_by_mut(|_, next| next.is_group_member) {
            let is_group = reads_groups && group.len() > 1;
            group[0].attr.read_format.set(ReadFormat::GROUP, is_group);
            for event in group.iter_mut().filter(|event| asks && is_on_core(event)) {
                event.attr.config1 |= ARM_USER_ACCESS;
            }
        }
        let mut counters = Counters::open(&System::default(), &events, target, notes)?;
        if is_own && counters.opened.places.len() == 1 {
            let map = |open: &OpenEvent| {
                DirectCounter::map(open.files().next().filter(|_| uses_a_pmu(open))?)
            };
            counters.direct = Some(Direct {
                thread: OWN_TID.with(|tid| *tid),
                counters: counters.opened.events.iter().map(map).collect(),
            });
        }
        Ok(counters)
    }

    /// Whether any takes up a counter of a PMU while it runs.
    pub(crate) fn use_a_pmu(&self) -> bool {
        self.opened.events.iter().any(uses_a_pmu)
    }

    /// Fills `snapshot` with one `read` for each group at each place, or none if it is read directly.
    pub(crate) fn take(&self, Snapshot(readings): &mut Snapshot) {
        let direct = self.direct.as_ref().filter(|it| it.thread == OWN_TID.with(|tid| *tid));
        readings.clear();
        for place in 0..self.opened.places.len() {
            for group in self.opened.events.chunk_by(|_, next| next.event.is_group_member) {
                let first = readings.len();
                readings.resize(first + group.len(), None);
                let found = &mut readings[first..];
                // With direct counters there is one place, so `first` is the index of the event.
                let is_direct = direct.is_some_and(|direct| {
                    found.iter_mut().zip(group).zip(&direct.counters[first..]).all(
                        |((slot, open), it)| {
                            *slot = it.as_ref().and_then(DirectCounter::read);
                            slot.is_some() || open.files().next().is_none()
                        },
                    )
                });
                if !is_direct && read_group(group, place, found).is_none() {
                    for (slot, open) in found.iter_mut().zip(group) {
                        *slot = open.state(place).map(|state| state.reading);
                    }
                }
            }
        }
    }

    /// What an event counted at a place between two snapshots. `None` if it has no counter there.
    pub(crate) fn between(
        &self,
        snapshots: [&Snapshot; 2],
        event: usize,
        place: usize,
    ) -> Option<Reading> {
        let [begin, end] = snapshots.map(|Snapshot(readings)| {
            let at = |event, place| *readings.get(place * self.opened.events.len() + event)?;
            self.joined(event, place, &at)
        });
        Some(end?.since(begin.unwrap_or_default()))
    }
}

/// `None` if the members must be read one by one, as after their CPU was offline.
fn read_group(group: &[OpenEvent], place: usize, readings: &mut [Option<Reading>]) -> Option<()> {
    let format = Some(group[0].event.attr.read_format).filter(|it| it.has(ReadFormat::GROUP))?;
    if group.iter().any(|open| open.slots[place].earlier.is_some()) {
        return None;
    }
    let mut leader: &File = group[0].slots[place].file.as_ref()?;
    let mut buffer = [0; 2048];
    // It fails for a moment while a thread that has inherited the group starts or ends.
    let len = (0..100)
        .find_map(|_| leader.read(&mut buffer).inspect_err(|_| std::thread::yield_now()).ok())?;
    let stored = format::Reading::parse(&buffer[..len], Endian::NATIVE, format)?;
    let (enabled, running) = (stored.time_enabled()?, stored.time_running()?);
    let mut counters = stored.counters();
    for (slot, open) in readings.iter_mut().zip(group) {
        *slot = match open.slots[place].file {
            Some(_) => Some(Reading { value: counters.next()?.value, enabled, running }),
            None => None,
        };
    }
    Some(())
}
