//! The metadata of several files that are read as one recording.

use super::{Event, Metadata, OnCpu, SwitchEvents, WaitEvents};
use crate::Result;
use crate::collections::Vec;

/// One of those files, and what it has in common with the others.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Part {
    /// Its place in the order of reading.
    pub file: u16,
    /// A number that only this file has. None of the three is 0.
    pub own: u32,
    /// One that it shares with the files of its run of the recorder.
    pub run: u32,
    /// One that it shares with the files that have its kernel, at the same address.
    pub boot: u32,
    /// Whether no sample of its run lies between the file before it and its own first.
    pub continues: bool,
    /// Whether Linux perf wrote it, which stores no names.
    pub is_from_perf: bool,
    /// Whether the build ID of its kernel is known, and is part of `boot`.
    pub has_kernel_id: bool,
    /// Whether it may have simpleperf's names, which go by path alone.
    pub names_by_path: bool,
}

impl Event {
    /// Whether the file that is being read lacks the event, which another file has.
    #[doc(hidden)]
    pub fn is_absent(&self) -> bool {
        self.is_absent
    }
}

impl WaitEvents {
    fn moved(self, place: &dyn Fn(usize) -> usize) -> WaitEvents {
        let switches = self.switches.map(|events| SwitchEvents {
            stacks: place(events.stacks),
            sched_switch: events.sched_switch.map(place),
            wakeups: events.wakeups.map(place),
            ..events
        });
        let wall_time = self.wall_time.map(|(event, on_cpu)| match on_cpu {
            OnCpu::Clock(clock) => (place(event), OnCpu::Clock(place(clock))),
            _ => (place(event), on_cpu),
        });
        WaitEvents { off_cpu: place(self.off_cpu), switches, wall_time }
    }
}

impl Metadata {
    /// Which of several files is being read. What is kept of features and attributes holds only
    /// until this changes.
    #[doc(hidden)]
    #[inline]
    pub fn file(&self) -> Option<u16> {
        self.part.map(|part| part.file)
    }

    /// A number that this file shares with the others from its run of the recorder.
    #[doc(hidden)]
    pub fn run(&self) -> Option<u32> {
        self.part.map(|part| part.run)
    }

    /// Whether this file goes on where the one before it has ended.
    #[doc(hidden)]
    pub fn continues(&self) -> bool {
        self.part.is_some_and(|part| part.continues)
    }

    /// The index of the event that comes `distance` after another, in the file that is being read.
    pub(crate) fn event_after(&self, event: usize, distance: usize) -> usize {
        let own = self.places.iter().position(|&place| place == event);
        own.map_or(event + distance, |own| *self.places.get(own + distance).unwrap_or(&usize::MAX))
    }

    /// Makes the event at `index` stand for `event` too. The index after the last adds it.
    #[cold]
    pub(crate) fn join_event(&mut self, index: usize, event: &Event) -> Result<()> {
        if index == self.events.len() {
            self.add_event(event.attr)?;
            self.set_name(index, &event.name)?;
            self.events[index].is_derived = true;
            event.ids.iter().try_for_each(|&id| self.add_id(index, id))?;
        }
        let joined = &mut self.events[index];
        joined.is_derived &= event.is_derived;
        joined.attr.sample_type |= event.attr.sample_type;
        Ok(())
    }

    /// Takes the waits of `other`, whose events are at `places` here, if they are the better ones.
    #[cold]
    pub(crate) fn join_waits(&mut self, other: &Metadata, places: &[usize]) {
        let is_whole = other.events.len() <= places.len();
        if is_whole && other.waits.is_some() && self.waits.is_none_or(|it| it.wall_time.is_none()) {
            self.waits = other.waits.map(|waits| waits.moved(&|event| places[event]));
        }
    }

    /// Takes the byte order and the features of `other`, in place of its own.
    #[cold]
    pub(crate) fn copy_features(&mut self, other: &Metadata) -> Result<()> {
        self.endian = other.endian;
        self.features.clear();
        for (feature, section) in &other.features {
            self.set_feature(*feature, Vec::from_slice(self.heap(), section)?)?;
        }
        Ok(())
    }

    /// Describes the records of one file from now on. That has the metadata `own`, and its events
    /// are at `places` here. So only the events' names and order are not the file's.
    #[cold]
    pub(crate) fn enter(&mut self, part: Part, own: &Metadata, places: &[usize]) -> Result<()> {
        (self.part, self.waits) = (Some(part), None);
        self.places = Vec::from_slice(self.heap(), places)?;
        self.events_by_id.clear();
        for event in self.events.iter_mut() {
            event.is_absent = true;
            event.ids.clear();
        }
        for (event, &place) in own.events.iter().zip(places) {
            let joined = &mut self.events[place];
            (joined.attr, joined.layout, joined.is_absent) = (event.attr, event.layout, false);
            event.ids.iter().try_for_each(|&id| self.add_id(place, id))?;
        }
        self.join_waits(own, places);
        self.copy_features(own)
    }
}
