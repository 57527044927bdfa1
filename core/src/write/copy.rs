//! What a copy of a recording takes over from it, and what its writer makes anew.

use crate::Result;
use crate::collections::Vec;
use crate::format::{Feature, Metadata, Record, RecordKind};

#[doc(hidden)]
impl Metadata {
    /// The same events and features, less those that say how the records were packed.
    pub fn for_copy(&self) -> Result<Metadata> {
        let mut copy = Metadata::new(self.heap(), self.endian());
        for (index, event) in self.recorded_events().iter().enumerate() {
            copy.add_event(*event.attr())?;
            event.ids().iter().try_for_each(|&id| copy.add_id(index, id))?;
            copy.set_name(index, event.name())?;
            copy.set_leader(index, event.leader());
        }
        let packing = [Feature::COMPRESSED, Feature::DIR_FORMAT, Feature::PIPE_PROGRESS];
        for feature in self.features().filter(|feature| !packing.contains(feature)) {
            let section = self.feature(feature).unwrap_or_default();
            copy.set_feature(feature, Vec::from_slice(self.heap(), section)?)?;
        }
        Ok(copy)
    }
}

#[doc(hidden)]
impl Record<'_> {
    /// Whether it only holds other records, marks a round, or says what [`Metadata`] has taken in.
    pub fn is_framing(&self) -> bool {
        use RecordKind as K;
        match Feature::piece_in(self) {
            Some((feature, _)) => feature != Feature::NAMES,
            None => matches!(
                self.kind,
                K::ATTR
                    | K::TRACING_DATA
                    | K::BUILD_ID
                    | K::FINISHED_ROUND
                    | K::FEATURE
                    | K::COMPRESSED
                    | K::COMPRESSED2
            ),
        }
    }
}
