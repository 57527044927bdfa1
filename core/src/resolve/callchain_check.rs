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
    /// Takes a sample's callchain, in two parts if it was deferred. If it has a user part, `caller`
    /// is the first return address there, if there is one.
    pub fn note(
        &mut self,
        machine: &Machine,
        thread: ThreadId,
        attr: &Attr,
        [own, deferred]: [Words<'_>; 2],
        caller: Option<Option<u64>>,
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
        if let Some(caller) = caller.filter(|_| limit > 1) {
            let place = |it: u64| machine.file_offset(thread, RuntimeAddress(it.wrapping_sub(1)));
            self.in_user_space += 1;
            self.without_caller += u64::from(caller.and_then(place).is_none());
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
