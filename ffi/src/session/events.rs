//! The events that C has seen.

use core::cell::Cell;

use perfcore_core::Result;
use perfcore_core::collections::Box;
use perfcore_core::format::Metadata;

use super::catalog::Catalog;
use super::items::perfcore_event;

/// An event as C sees it, at an address that never changes.
pub(super) type EventEntry = Box<Cell<perfcore_event>>;

impl Catalog {
    pub(crate) fn known_event(&self, index: usize) -> Option<*const perfcore_event> {
        self.events.get(index).map(|event| event.as_ptr().cast_const())
    }

    pub(crate) fn event(
        &mut self,
        metadata: &Metadata,
        index: usize,
    ) -> Result<*const perfcore_event> {
        self.describe_events(metadata, self.events.len())?;
        Ok(self.events[index].as_ptr())
    }

    /// Adds or renews the events from `first` on, whose names may come after their samples.
    pub(crate) fn describe_events(&mut self, metadata: &Metadata, first: usize) -> Result<()> {
        for (index, event) in metadata.events().iter().enumerate().skip(first) {
            let described = perfcore_event {
                size: size_of::<perfcore_event>(),
                name: self.string(event.name())?,
                index: index as u32,
                attr_type: event.attr().kind,
                attr_config: event.attr().config,
                attr_sample_type: event.attr().sample_type.0,
            };
            match self.events.get(index) {
                Some(known) => known.set(described),
                None => self.events.push(Box::new(&self.heap, described.into())?)?,
            }
        }
        Ok(())
    }
}
