//! Keeps a profile within a budget, by giving up detail instead of samples.

use super::{ANYWHERE, Edge, NO_PATH, PathId, Profile};
use crate::module::Frame;

/// The samples that were counted with less detail than they had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shed {
    /// Those that lost their callers.
    pub callers: u64,
    /// Those that also lost their address, and kept only their module.
    pub addresses: u64,
}

impl Profile {
    /// Makes the profile, and a report of it, stay near `bytes`. Totals stay exact.
    pub fn shed_detail_above(&mut self, bytes: usize) {
        self.budget = Some(bytes);
    }

    /// What was given up for that.
    pub fn shed(&self) -> Shed {
        self.shed
    }

    /// Callers get the first half of the budget, so that addresses are given up last.
    #[inline]
    pub(super) fn may_grow(&self) -> bool {
        self.budget.is_none_or(|budget| self.estimated_size() < budget / 2)
    }

    /// The bytes that each item costs here and in a report, with room for tables to double.
    #[inline]
    fn estimated_size(&self) -> usize {
        self.frames.len() * 256 + self.paths.len() * 64 + self.buckets.len() * 112
    }

    /// A sample's callers and its own frame if their path exists, or else the most that there is
    /// room for.
    #[cold]
    pub(super) fn shed_detail(
        &mut self,
        caller: Option<PathId>,
        top: Frame,
    ) -> (Option<PathId>, Frame) {
        if caller.is_some_and(|caller| self.path_table.get(Edge::new(caller, top)).is_some()) {
            return (caller, top);
        }
        let has_room = self.budget.is_none_or(|budget| self.estimated_size() < budget);
        if has_room || self.find_frame(top).is_some() {
            self.shed.callers += u64::from(caller != Some(NO_PATH));
            return (None, top);
        }
        self.shed.addresses += 1;
        (None, Frame { offset: ANYWHERE, ..top })
    }
}
