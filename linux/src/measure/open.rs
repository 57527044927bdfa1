//! Opens a list of events at every place of a target.

use std::fs::File;
use std::io::{self, Read};

use perfcore_core::Endian;
use perfcore_core::bytes::Bytes;
use perfcore_core::counter::Reading;
use perfcore_core::format::{AttrFlags, ReadFormat};

use super::{Error, Event, Notes, Place, Result, Scope, Target, diagnose, fallback, sys};

/// An event and its descriptors.
#[derive(Debug)]
pub struct OpenEvent {
    /// The event as the kernel took it, which may be less than was asked for.
    pub event: Event,
    /// Why this machine cannot measure the event.
    pub unsupported: Option<Error>,
    /// One for each place. `None` where the thread has ended or the PMU does not serve the CPU.
    pub(super) files: Vec<Option<File>>,
}

/// What reading a descriptor gives.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct State {
    pub reading: Reading,
    pub id: u64,
    pub lost: u64,
}

pub(super) fn open_all(
    events: &[Event],
    target: &Target,
    places: &[Place],
    notes: &mut Notes,
) -> Result<Vec<OpenEvent>> {
    let mut opened: Vec<OpenEvent> = Vec::new();
    let mut leader = None;
    for event in events {
        let mut event = event.clone();
        // If a group's first event is not supported, the next one leads.
        leader = leader.filter(|_| event.is_group_member);
        event.is_group_member = leader.is_some();
        let (flags, leads) = (&mut event.attr.flags, leader.is_none());
        flags.set(AttrFlags::DISABLED, leads);
        flags.set(AttrFlags::ENABLE_ON_EXEC, leads && matches!(target.scope, Scope::Command(_)));
        flags.set(AttrFlags::INHERIT, target.inherit && target.scope != Scope::Everything);
        let leading = leader.map(|index: usize| &opened[index]);
        if let Some(leading) = leading {
            flags.set(AttrFlags::INHERIT, leading.event.attr.flags.has(AttrFlags::INHERIT));
            flags.set(AttrFlags::PINNED | AttrFlags::EXCLUSIVE, false);
        }
        let (files, unsupported) = loop {
            let (place, error) = match open_everywhere(&event, places, leading) {
                Ok(files) => break (files, None),
                Err(failure) => failure,
            };
            if !fallback::ask_for_less(&mut event, place, &error, notes) {
                let failure =
                    diagnose::open_failure(&event, place, &error, events.len() * places.len());
                if !diagnose::is_unsupported(&error) {
                    return Err(failure);
                }
                break (places.iter().map(|_| None).collect(), Some(failure));
            }
        };
        if leads && unsupported.is_none() && event.tool.is_none() {
            leader = Some(opened.len());
        }
        opened.push(OpenEvent { event, unsupported, files });
    }
    Ok(opened)
}

fn open_everywhere(
    event: &Event,
    places: &[Place],
    leader: Option<&OpenEvent>,
) -> std::result::Result<Vec<Option<File>>, (Place, io::Error)> {
    let mut files = Vec::with_capacity(places.len());
    let mut ended = None;
    for (index, &place) in places.iter().enumerate() {
        let leader = leader.map(|leader| leader.files[index].as_ref());
        if !event.is_served_at(place) || matches!(leader, Some(None)) {
            files.push(None);
            continue;
        }
        match sys::perf_event_open(&event.attr, place.tid, place.cpu, leader.flatten()) {
            Ok(file) => files.push(Some(file)),
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {
                ended = Some((place, error));
                files.push(None);
            }
            Err(error) => return Err((place, error)),
        }
    }
    ended.filter(|_| files.iter().all(Option::is_none)).map_or(Ok(files), Err)
}

pub(super) fn set_enabled(events: &[OpenEvent], enabled: bool) -> Result<()> {
    for open in events.iter().filter(|open| !open.event.is_group_member) {
        if !(enabled && open.event.attr.flags.has(AttrFlags::ENABLE_ON_EXEC)) {
            let switched =
                open.files.iter().flatten().try_for_each(|file| sys::set_enabled(file, enabled));
            switched.map_err(|error| {
                Error::cannot(format_args!("switch event {}", open.event.name), error)
            })?;
        }
    }
    Ok(())
}

impl OpenEvent {
    /// Reads one of this event's descriptors. `member` is the event's position in its group.
    /// `None` if the kernel has given up on it, as on a pinned event that lost its counter.
    pub(super) fn state(&self, mut file: &File, member: usize) -> Option<State> {
        let format = self.event.attr.read_format;
        let is_group = format.has(ReadFormat::GROUP);
        let mut buffer = [0; 2048];
        let len = file.read(&mut buffer).ok()?;
        let mut words = Bytes::new(&buffer[..len], Endian::NATIVE);
        let optional =
            |words: &mut Bytes, field| if format.has(field) { words.u64() } else { Some(0) };
        let first = words.u64()?;
        let enabled = optional(&mut words, ReadFormat::TOTAL_TIME_ENABLED)?;
        let running = optional(&mut words, ReadFormat::TOTAL_TIME_RUNNING)?;
        let mut entry = || {
            let value = if is_group { words.u64()? } else { first };
            let (id, lost) =
                (optional(&mut words, ReadFormat::ID)?, optional(&mut words, ReadFormat::LOST)?);
            Some(State { reading: Reading { value, enabled, running }, id, lost })
        };
        std::iter::from_fn(&mut entry).nth(if is_group { member } else { 0 })
    }
}
