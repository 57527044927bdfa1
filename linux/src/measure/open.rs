//! Opens a list of events at every place of a target.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};

use perfcore_core::Endian;
use perfcore_core::counter::Reading;
use perfcore_core::format::{self, Attr, AttrFlags};

use super::attach::CLONE_TIME;
use super::{CpuThread, Error, Event, Notes, Result, Scope, Target, diagnose, fallback, sys};

/// Events and the places where they measure.
#[derive(Debug)]
pub(super) struct Opened {
    pub events: Vec<OpenEvent>,
    pub places: Vec<CpuThread>,
    pub target: Target,
    /// How many places there will be, for the advice when descriptors run out.
    pub expected_places: usize,
    pub is_enabled: Cell<bool>,
    /// Whether a thread may have inherited events, and got its own as well.
    pub has_duplicates: bool,
}

/// An event and its descriptors.
#[derive(Debug)]
pub struct OpenEvent {
    /// The event as the kernel took it, which may be less than was asked for.
    pub event: Event,
    /// Why this machine cannot measure the event.
    pub unsupported: Option<Error>,
    /// Its position in its group.
    member: usize,
    /// Whether it stands still while the others run. Only that of a group's leader counts.
    pub(super) is_paused: Cell<bool>,
    /// One for each place.
    pub(super) slots: Vec<CounterSlot>,
}

/// An event at one place.
#[derive(Debug, Default)]
pub(super) struct CounterSlot {
    /// `None` where the thread has ended, the CPU is offline, or the PMU does not serve the CPU.
    pub file: Option<File>,
    /// What the descriptors before this one came to, with the ID that stands for them all.
    pub earlier: Option<CounterState>,
}

/// What reading a descriptor gives.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CounterState {
    pub reading: Reading,
    pub id: u64,
    pub lost: u64,
}

impl CounterState {
    /// The sum of both, under this one's ID.
    pub fn plus(self, other: Self) -> Self {
        let reading = Reading {
            value: self.reading.value.wrapping_add(other.reading.value),
            enabled: self.reading.enabled + other.reading.enabled,
            running: self.reading.running + other.reading.running,
        };
        CounterState { reading, id: self.id, lost: self.lost + other.lost }
    }
}

impl Opened {
    /// Opens the events, stopped, at the places whose CPU is `online`. Where the kernel refuses one,
    /// it is asked for less at every place.
    pub fn new(
        events: &[Event],
        target: &Target,
        places: Vec<CpuThread>,
        online: &[u32],
        notes: &mut Notes,
    ) -> Result<Self> {
        let mut opened = Opened {
            events: Vec::new(),
            expected_places: places.len(),
            places,
            target: target.clone(),
            is_enabled: false.into(),
            has_duplicates: false,
        };
        let mut leader = None;
        for event in events {
            let mut event = event.clone();
            // If a group's first event is not supported, the next one leads.
            leader = leader.filter(|_| event.is_group_member);
            event.is_group_member = leader.is_some();
            let (flags, leads) = (&mut event.attr.flags, leader.is_none());
            let waits_for_exec = leads && matches!(target.scope, Scope::Command(_));
            flags.set(AttrFlags::DISABLED, leads);
            flags.set(AttrFlags::ENABLE_ON_EXEC, waits_for_exec && !event.starts_paused);
            flags.set(AttrFlags::INHERIT, target.inherit && target.scope != Scope::Everything);
            let leading = leader.map(|index: usize| &opened.events[index]);
            if let Some(leading) = leading {
                flags.set(AttrFlags::INHERIT, leading.event.attr.flags.has(AttrFlags::INHERIT));
                flags.set(AttrFlags::PINNED | AttrFlags::EXCLUSIVE, false);
            }
            let (slots, unsupported) = loop {
                let (place, error) = match opened.open_everywhere(&event, online, leading) {
                    Ok(slots) => break (slots, None),
                    Err(failure) => failure,
                };
                if !fallback::ask_for_less(&mut event, place, &error, notes) {
                    let descriptors = events.len() * opened.places.len();
                    let failure = diagnose::open_failure(&event, place, &error, descriptors);
                    if !matches!(failure, Error::Unsupported(_)) {
                        return Err(failure);
                    }
                    let empty = opened.places.iter().map(|_| CounterSlot::default());
                    break (empty.collect(), Some(failure));
                }
            };
            let member = leader.map_or(0, |leader| opened.events.len() - leader);
            if leads && unsupported.is_none() && event.tool.is_none() {
                leader = Some(opened.events.len());
            }
            let is_paused = event.starts_paused.into();
            opened.events.push(OpenEvent { event, unsupported, member, is_paused, slots });
        }
        Ok(opened)
    }

    fn open_everywhere(
        &self,
        event: &Event,
        online: &[u32],
        leader: Option<&OpenEvent>,
    ) -> std::result::Result<Vec<CounterSlot>, (CpuThread, io::Error)> {
        let mut slots = Vec::with_capacity(self.places.len());
        let (mut gone, mut is_measured) = (None, false);
        for (index, &place) in self.places.iter().enumerate() {
            let leader = leader.map(|leader| leader.slots[index].file.as_ref());
            let is_online = place.cpu.is_none_or(|cpu| online.contains(&cpu));
            let file = match is_online.then(|| open_at(event, &self.target, place, leader)) {
                Some(Err(error)) if diagnose::is_gone(place, &error) => {
                    gone = Some((place, error));
                    None
                }
                opened => opened.unwrap_or(Ok(None)).map_err(|error| (place, error))?,
            };
            is_measured |= file.is_some() && self.target.measures(place);
            slots.push(CounterSlot { file, earlier: None });
        }
        gone.filter(|_| !is_measured).map_or(Ok(slots), Err)
    }

    /// Opens every event at one place, stopped, in place of any descriptors that it has. Nothing
    /// changes if that fails, or if the thread or CPU is gone, which gives `false`.
    pub fn open_place(&mut self, index: usize, notes: &mut Notes) -> Result<bool> {
        let (place, descriptors) =
            (self.places[index], self.events.len() * self.expected_places.max(self.places.len()));
        let mut files: Vec<Option<File>> = Vec::new();
        for open in &mut self.events {
            let leader = (open.member > 0).then(|| files[files.len() - open.member].as_ref());
            let file = loop {
                let error = match open.unsupported {
                    Some(_) => break None,
                    None => match open_at(&open.event, &self.target, place, leader) {
                        Ok(file) => break file,
                        Err(error) if diagnose::is_gone(place, &error) => return Ok(false),
                        Err(error) => error,
                    },
                };
                // An event that is open elsewhere has to stay as it is. One for a cluster of cores
                // that was all offline meets its PMU only now.
                let may_change = error.raw_os_error() == Some(libc::EMFILE)
                    || open.event.cpus.is_some() && open.files().next().is_none();
                if !(may_change && fallback::ask_for_less(&mut open.event, place, &error, notes)) {
                    return Err(diagnose::open_failure(&open.event, place, &error, descriptors));
                }
            };
            files.push(file);
        }
        // All are read before any is closed, since that would change its group.
        for open in &mut self.events {
            open.slots[index].earlier = open.state(index);
        }
        for (open, file) in self.events.iter_mut().zip(files) {
            open.slots[index].file = file;
        }
        Ok(true)
    }

    /// Adds a place where nothing is open yet, and returns its index.
    pub fn add_place(&mut self, place: CpuThread) -> usize {
        self.events.iter_mut().for_each(|open| open.slots.push(CounterSlot::default()));
        self.places.push(place);
        self.places.len() - 1
    }

    /// Closes all but the first `len` places. The copies that new threads inherited go with them.
    pub fn truncate(&mut self, len: usize) {
        self.events.iter_mut().for_each(|open| open.slots.truncate(len));
        self.places.truncate(len);
    }

    /// The descriptors of every event on one CPU.
    pub fn files_on(&self, cpu: u32) -> Vec<&File> {
        let slots = self.events.iter().flat_map(|open| open.slots.iter().zip(&self.places));
        let on_cpu = slots.filter(|(_, place)| place.cpu == Some(cpu));
        on_cpu.filter_map(|(slot, _)| slot.file.as_ref()).collect()
    }

    /// Starts or stops the events. Those of a command start by themselves, when it does.
    pub fn set_enabled(&self, enabled: bool) -> Result<()> {
        self.is_enabled.set(enabled);
        (0..self.places.len()).try_for_each(|index| self.switch_place(index))
    }

    /// Starts the events, and makes sure of threads that are being born. Returns whether that took
    /// a while.
    ///
    /// `clone` looks whether its parent's event runs before it joins that event's children. So a
    /// start in between passes the new thread by, and all that this one starts in turn.
    pub fn start(&self) -> Result<bool> {
        let is_running = !matches!(self.target.scope, Scope::Command(_) | Scope::Everything);
        let repeats = if is_running && self.target.inherit { 2 } else { 0 };
        self.set_enabled(true)?;
        for _ in 0..repeats {
            std::thread::sleep(CLONE_TIME);
            self.set_enabled(true)?;
        }
        Ok(repeats != 0)
    }

    /// Makes the events at one place run or stand still, as [`Opened::set_enabled`] last said.
    pub fn switch_place(&self, index: usize) -> Result<()> {
        let enabled = self.is_enabled.get() && !self.target.is_stand_in(self.places[index]);
        // They stop in reverse order, so that a clock at the end runs within the others' time.
        let mut leaders = self.events.iter().filter(|open| open.member == 0);
        while let Some(open) = if enabled { leaders.next() } else { leaders.next_back() } {
            let waits =
                open.is_paused.get() || open.event.attr.flags.has(AttrFlags::ENABLE_ON_EXEC);
            if !(enabled && waits) {
                open.switch(index, enabled)?;
            }
        }
        Ok(())
    }

    /// Pauses the groups that have a chosen event, or lets them go on. The events must have started.
    /// False if there is none.
    pub fn set_paused(&self, paused: bool, is_chosen: &dyn Fn(&Event) -> bool) -> Result<bool> {
        let mut has_any = false;
        for (at, open) in self.events.iter().enumerate().filter(|(_, it)| is_chosen(&it.event)) {
            let leader = &self.events[at - open.member];
            leader.is_paused.set(paused);
            for (index, &place) in self.places.iter().enumerate() {
                leader.switch(index, !paused && !self.target.is_stand_in(place))?;
            }
            has_any = true;
        }
        Ok(has_any)
    }
}

/// `None` if the event has no business there. `leader` is set for a member of a group.
fn open_at(
    event: &Event,
    target: &Target,
    place: CpuThread,
    leader: Option<Option<&File>>,
) -> io::Result<Option<File>> {
    let attr = match target.measures(place) {
        true => Some(event.attr).filter(|_| event.is_served_at(place)),
        false => event.attr.flags.has(AttrFlags::MMAP).then(|| tracking_only(event.attr)),
    };
    let attr = attr.filter(|_| !matches!(leader, Some(None)));
    let attr = attr.map(|mut attr| {
        // A child process gets events of its own, if it matches.
        let is_matching = matches!(target.scope, Scope::Matching(_));
        attr.flags
            .set(AttrFlags::INHERIT_THREAD, is_matching && attr.flags.has(AttrFlags::INHERIT));
        attr
    });
    let open = |attr| match &event.cgroup {
        Some(cgroup) => sys::perf_event_open_in(&attr, &cgroup.0.0, place.cpu, leader.flatten()),
        None => sys::perf_event_open(&attr, place.tid, place.cpu, leader.flatten()),
    };
    let file = attr.map(open).transpose()?;
    file.iter().filter(|_| target.measures(place)).try_for_each(|file| event.apply_filter(file))?;
    Ok(file)
}

/// An event that takes no samples, and reports threads and mappings in the same layout as `attr`.
fn tracking_only(mut attr: Attr) -> Attr {
    /// Unlike `dummy`, Linux 3.10 has it.
    const EMULATION_FAULTS: u64 = 8;
    (attr.kind, attr.config, attr.period_or_frequency) = (Attr::KIND_SOFTWARE, EMULATION_FAULTS, 0);
    attr.flags.set(AttrFlags::FREQ | AttrFlags::CONTEXT_SWITCH, false);
    attr.flags.set(AttrFlags::PINNED | AttrFlags::EXCLUSIVE, false);
    attr.flags.set_precise_ip(0);
    attr
}

impl OpenEvent {
    fn switch(&self, place: usize, enabled: bool) -> Result<()> {
        let Some(file) = &self.slots[place].file else { return Ok(()) };
        sys::set_enabled(file, enabled)
            .map_err(|error| Error::cannot(format_args!("switch event {}", self.event.name), error))
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &File> {
        self.slots.iter().filter_map(|slot| slot.file.as_ref())
    }

    pub(super) fn states(&self) -> impl Iterator<Item = CounterState> {
        (0..self.slots.len()).filter_map(|place| self.state(place))
    }

    /// All that was measured at one place. `None` if nothing ever was.
    pub(super) fn state(&self, place: usize) -> Option<CounterState> {
        let slot = self.slots.get(place)?;
        let Some(now) = slot.file.as_ref().map(|file| self.read(file).unwrap_or_default()) else {
            return slot.earlier;
        };
        Some(slot.earlier.map_or(now, |earlier| earlier.plus(now)))
    }

    /// Reads one of this event's descriptors. `None` if the kernel has given up on it, as on a
    /// pinned event that lost its counter.
    pub(super) fn read(&self, mut file: &File) -> Option<CounterState> {
        let mut buffer = [0; 2048];
        let len = file.read(&mut buffer).ok()?;
        let fields = self.event.attr.read_format;
        let stored = format::Reading::parse(&buffer[..len], Endian::NATIVE, fields)?;
        let enabled = stored.time_enabled().unwrap_or(0);
        let running = stored.time_running().unwrap_or(0);
        // A CPU that goes offline breaks up its groups, and each member then has one entry.
        let own = stored.counters().take(self.member + 1).last()?;
        let reading = Reading { value: own.value, enabled, running };
        Some(CounterState { reading, id: own.id.unwrap_or(0), lost: own.lost.unwrap_or(0) })
    }
}
