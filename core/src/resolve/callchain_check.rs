//! Notices where the kernel's callchains fall short, which no record says.

use crate::format::{Attr, SampleType, Words};
use crate::machine::{Machine, ThreadId};
use crate::{Fault, FaultKind, Faults, RuntimeAddress};

/// Fewer stacks than this say nothing about how a program was built.
const FEWEST_STACKS: u64 = 50;

/// Counts the callchains that reach the kernel's limit, and those that have no caller.
#[derive(Clone, Copy, Debug, Default)]
pub struct CallchainCheck {
    limit: u16,
    at_limit: u64,
    /// Whether a longer callchain has shown that the limit was another.
    is_limit_wrong: bool,
    in_user_space: u64,
    without_caller: u64,
}

impl CallchainCheck {
    /// Takes a sample's callchain, in two parts if it was deferred, and its first two user frames.
    pub fn note(
        &mut self,
        machine: &Machine,
        thread: ThreadId,
        attr: &Attr,
        [own, deferred]: [Words<'_>; 2],
        [top, caller]: [Option<u64>; 2],
    ) {
        let limit = attr.frame_limit();
        if limit == Attr::UNWOUND || attr.sample_type.has(SampleType::STACK_USER) {
            return;
        }
        if own.len().max(deferred.len()) >= limit.into() {
            let frames = own.frame_count().max(deferred.len());
            self.limit = limit;
            self.at_limit += u64::from(frames == limit.into());
            self.is_limit_wrong |= frames > limit.into();
        }
        let is_code = |address: Option<u64>| {
            address.is_some_and(|it| machine.file_offset(thread, RuntimeAddress(it)).is_some())
        };
        // Where mappings are missing, frame pointers are not to blame.
        if limit > 1 && is_code(top) {
            self.in_user_space += 1;
            self.without_caller += u64::from(!is_code(caller));
        }
    }

    /// Adds what is worth saying to `faults`.
    pub fn conclude(self, faults: &mut Faults) {
        let mut note = |kind, count| faults.note(Fault { kind, file: 0, offset: 0, count });
        if self.at_limit != 0 && !self.is_limit_wrong {
            note(FaultKind::FrameLimit(self.limit), self.at_limit);
        }
        if self.without_caller >= FEWEST_STACKS.max(self.in_user_space / 10 * 9) {
            note(FaultKind::NoFramePointers, self.without_caller);
        }
    }
}
