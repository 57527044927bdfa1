//! Profiles of something else than periods: of branches, or of the cost of accesses to memory.

use super::Profile;
use crate::format::Metadata;
use crate::machine::ThreadId;
use crate::module::Level;
use crate::resolve::{Namer, ResolvedSample, StackEntry};
use crate::{Result, RuntimeAddress};

/// What the weights of a profile count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Counted {
    /// The period of each sample.
    #[default]
    Periods,
    /// 1 for each entry of each branch stack, in the code that it went to.
    Branches,
    /// The weight of each sample, such as a load's latency, and at least 1.
    Weights,
}

/// A sample says whose code it was taken in, but not whose its other addresses are.
pub(super) fn entry_at(namer: &Namer<'_>, thread: ThreadId, address: u64) -> StackEntry {
    let is_in = |level| namer.machine.mapping(thread, level, RuntimeAddress(address)).is_some();
    // Where the kernel hid its addresses, its image seems to cover everything.
    let is_kernels = !is_in(Level::User) && address >> 31 != 0 && is_in(Level::Kernel);
    StackEntry::exact(
        address,
        if is_kernels || address >> 63 != 0 { Level::Kernel } else { Level::User },
    )
}

impl Profile {
    /// Adds a sample to a profile that does not count [periods](Counted::Periods).
    pub(super) fn add_counted(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        sample: &ResolvedSample<'_>,
    ) -> Result<()> {
        // Time off the CPU has neither, and `wall-time` would repeat the samples of its clock.
        let event = &metadata.events()[sample.event];
        if event.is_derived() || event.has_waits() {
            return Ok(());
        }
        if self.resolution.counted == Counted::Weights {
            let period = sample.fields.weights(event.attr().sample_type).0.max(1);
            return self.add(metadata, namer, &ResolvedSample { period, ..*sample }).map(drop);
        }
        for branch in sample.fields.branches.iter().flat_map(|stack| stack.iter()) {
            let top = entry_at(namer, sample.thread, branch.to);
            self.tags.branch = Some(branch);
            self.add(metadata, namer, &ResolvedSample { period: 1, top, stack: &[], ..*sample })?;
        }
        Ok(())
    }
}
