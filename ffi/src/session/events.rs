//! The events that C has seen: a recording's, and the kinds of the caller's own values. They are
//! numbered together, in order of first appearance.

use core::cell::Cell;
use core::ffi::c_char;

use perfcore_core::Result;
use perfcore_core::collections::{Box, Vec};
use perfcore_core::export::PeriodUnit;
use perfcore_core::format::{Attr, Metadata};
use perfcore_core::profile::Legend;

use super::catalog::Catalog;
use super::items::perfcore_event;

/// What the core knows an event as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    /// An index among the recording's events.
    Recorded(usize),
    /// The number of a type in the legend.
    Own(u32),
}

/// An event as C sees it. It and its arrays are at addresses that never change.
pub(super) struct EventEntry {
    source: Source,
    shown: Box<Cell<perfcore_event>>,
    _attr: Box<[u64; 32]>,
    /// Each list of IDs that it has had, since C may still point to an earlier one.
    ids: Vec<Vec<u64>>,
}

impl EventEntry {
    pub(super) fn strings(&self) -> [*const c_char; 2] {
        [self.shown.get().name, self.shown.get().unit]
    }
}

impl Catalog {
    pub(crate) fn known_event(&self, index: usize) -> Option<*const perfcore_event> {
        self.events.get(index).map(|event| event.shown.as_ptr().cast_const())
    }

    pub(super) fn source(&self, index: usize) -> Option<Source> {
        self.events.get(index).map(|event| event.source)
    }

    /// Each sort is in order, so only events of the other sort are stepped over.
    fn position(&self, source: Source) -> Option<usize> {
        let first = match source {
            Source::Recorded(index) => index,
            Source::Own(kind) => kind as usize,
        };
        (first..self.events.len()).find(|&at| self.events[at].source == source)
    }

    /// The recording's event at `index`.
    pub(crate) fn event(
        &mut self,
        metadata: &Metadata,
        index: usize,
    ) -> Result<*const perfcore_event> {
        let at = match self.position(Source::Recorded(index)) {
            Some(known) => known,
            None => {
                let known =
                    self.events.iter().filter(|it| matches!(it.source, Source::Recorded(_)));
                self.describe_events(metadata, known.count())?;
                self.describe_event(metadata, index)?
            }
        };
        Ok(self.events[at].shown.as_ptr())
    }

    /// The event of a type of the caller's own values.
    pub(super) fn own_event(
        &mut self,
        legend: &Legend,
        kind: u32,
    ) -> Result<*const perfcore_event> {
        if let Some(known) = self.position(Source::Own(kind)) {
            return Ok(self.events[known].shown.as_ptr());
        }
        // A call that ran out of memory may have left earlier types without their events.
        let known = self.events.iter().filter(|it| matches!(it.source, Source::Own(_))).count();
        let mut attr = Attr::default();
        attr.kind = Attr::KIND_RAW;
        let mut at = 0;
        for kind in known as u32..=kind {
            let described = &legend.types()[kind as usize];
            at = self.add_event(Source::Own(kind), &attr, &described.name, &described.unit)?;
        }
        Ok(self.events[at].shown.as_ptr())
    }

    /// Adds or renews the events from `first` on, whose names may come after their samples.
    pub(crate) fn describe_events(&mut self, metadata: &Metadata, first: usize) -> Result<()> {
        (first..metadata.events().len())
            .try_for_each(|at| self.describe_event(metadata, at).map(drop))
    }

    fn describe_event(&mut self, metadata: &Metadata, index: usize) -> Result<usize> {
        let (event, source) = (&metadata.events()[index], Source::Recorded(index));
        let at = match self.position(source) {
            Some(known) => known,
            None => {
                self.add_event(source, event.attr(), event.name(), PeriodUnit::from(event).unit())?
            }
        };
        let name = self.string(event.name())?;
        let leader = self.position(Source::Recorded(event.leader())).unwrap_or(at) as u32;
        let EventEntry { shown, ids, .. } = &mut self.events[at];
        if ids.last().map_or(&[][..], |last| last) != event.ids() {
            ids.push(Vec::from_slice(&self.heap, event.ids())?)?;
        }
        let ids = ids.last().map_or(&[][..], |last| last);
        shown.set(perfcore_event {
            name,
            leader,
            ids: ids.as_ptr(),
            id_count: ids.len(),
            ..shown.get()
        });
        Ok(at)
    }

    fn add_event(
        &mut self,
        source: Source,
        attr: &Attr,
        name: &[u8],
        unit: &[u8],
    ) -> Result<usize> {
        let (at, words) = (self.events.len(), Box::new(&self.heap, attr.to_native_words())?);
        let shown = perfcore_event {
            size: size_of::<perfcore_event>(),
            name: self.string(name)?,
            index: at as u32,
            attr_type: attr.kind,
            attr_config: attr.config,
            attr_sample_type: attr.sample_type.0,
            attr: words.as_ptr().cast(),
            attr_size: size_of_val(&*words),
            ids: core::ptr::null(),
            id_count: 0,
            unit: self.string(unit)?,
            leader: at as u32,
            is_own: matches!(source, Source::Own(_)),
            reserved: [0; 3],
        };
        let (shown, ids) = (Box::new(&self.heap, shown.into())?, Vec::new(&self.heap));
        self.events.push(EventEntry { source, shown, _attr: words, ids }).map(|()| at)
    }
}
