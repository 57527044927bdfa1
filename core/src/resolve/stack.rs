//! Puts a sample's stack together from whatever the sample has.

use super::{CallchainCheck, Namer, Parsed};
use crate::collections::Vec;
use crate::format::{Attr, BranchSampleType, Context, Metadata, Sample, SampleType, Words};
use crate::machine::ThreadId;
use crate::module::Level;
use crate::unwind::{Unwinder, UserState};
use crate::{AddressRole, Arch, Error, Heap, Result, RuntimeAddress};

/// One address of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackEntry {
    /// The address.
    pub address: RuntimeAddress,
    /// Whose address it is.
    pub level: Level,
    /// Whether it follows a call.
    pub role: AddressRole,
}

impl StackEntry {
    #[inline]
    pub(super) fn sampled(sample: &Sample<'_>, level: Level) -> Self {
        Self::exact(sample.ip.unwrap_or(0), level)
    }

    #[inline]
    pub(crate) fn exact(address: u64, level: Level) -> Self {
        StackEntry { address: RuntimeAddress(address), level, role: AddressRole::ProgramCounter }
    }
}

pub(crate) struct Stacks {
    entries: Vec<StackEntry>,
    pub unwinder: Unwinder,
    pub callchains: CallchainCheck,
    #[cfg(feature = "java")]
    pub java: super::java::JavaStacks,
    /// The samples that were not unwound, since the tables or the wait for build IDs did not fit in memory.
    pub dropped: u64,
    /// How many more will not be.
    pause: u32,
    arch: Arch,
    is_from_simpleperf: bool,
}

impl Stacks {
    pub fn new(heap: &Heap) -> Self {
        let (entries, unwinder) = (Vec::new(heap), Unwinder::new(heap));
        Stacks {
            entries,
            unwinder,
            callchains: CallchainCheck::default(),
            #[cfg(feature = "java")]
            java: super::java::JavaStacks::new(heap),
            dropped: 0,
            pause: 0,
            arch: Arch::Unknown,
            is_from_simpleperf: false,
        }
    }

    pub fn describe(&mut self, metadata: &Metadata) {
        (self.arch, self.is_from_simpleperf) = (metadata.arch(), metadata.is_from_simpleperf());
    }

    #[inline(always)]
    pub(super) fn build(
        &mut self,
        namer: &mut Namer<'_>,
        attr: &Attr,
        parsed: Parsed<'_>,
        deferred: Words<'_>,
        max_frames: usize,
    ) -> Result<()> {
        if max_frames == 0 || !attr.sample_type.has(SampleType::CALLCHAIN | SampleType::STACK_USER)
        {
            self.entries.clear();
            return Ok(());
        }
        self.fill(namer, attr, parsed, deferred, max_frames)
    }

    /// What [`build`](Self::build) made last.
    #[inline(always)]
    pub(super) fn last_built(&self) -> &[StackEntry] {
        &self.entries
    }

    /// Whether [`shown`](Self::shown) may change anything.
    #[inline(always)]
    pub(super) fn rewrites(&self) -> bool {
        #[cfg(feature = "java")]
        return self.java.is_active;
        #[cfg(not(feature = "java"))]
        false
    }

    /// The sampled instruction and the stack that was built last, as an observer gets them.
    #[inline(always)]
    #[cfg_attr(not(feature = "java"), allow(unused_variables))]
    pub(super) fn shown(
        &mut self,
        namer: &mut Namer<'_>,
        thread: ThreadId,
        top: StackEntry,
    ) -> Result<(StackEntry, &[StackEntry])> {
        #[cfg(feature = "java")]
        if self.rewrites() {
            return self.java.rewrite(namer, thread, (top, &self.entries));
        }
        Ok((top, &self.entries))
    }

    #[inline(never)]
    fn fill(
        &mut self,
        namer: &mut Namer<'_>,
        attr: &Attr,
        parsed: Parsed<'_>,
        deferred: Words<'_>,
        max_frames: usize,
    ) -> Result<()> {
        self.entries.clear();
        let sample = parsed.sample;
        // simpleperf moves the return addresses that it unwinds back into their calls.
        let is_adjusted = self.is_from_simpleperf && attr.sample_type.has(SampleType::STACK_USER);
        self.add_callchain(sample.callchain, parsed.entry.record.cpu_mode().into(), is_adjusted)?;
        self.add_callchain(deferred, Level::User, false)?;
        let first_user = self.entries.iter().position(|entry| entry.level == Level::User);
        let wants_copy = attr.sample_type.has(SampleType::STACK_USER);
        // Beside a copy, a file's callchain is what its recorder unwound. The running kernel's only
        // follows frame pointers, which the unwinder checks before it uses them.
        let mut is_final = attr.branch_sample_type.has(BranchSampleType::CALL_STACK);
        if is_final {
            self.use_branch_stack(sample)?;
        }
        match first_user {
            None => is_final = false,
            Some(first) if wants_copy && namer.machine.read_memory.is_some() => {
                self.entries.truncate(first + 1)
            }
            Some(_) => is_final |= wants_copy,
        }
        if !is_final
            && sample.user_registers.is_some()
            && first_user.unwrap_or(self.entries.len()) < max_frames
            && (!wants_copy || !sample.user_stack.bytes.is_empty())
        {
            let own = sample.user_callchain(parsed.entry.record.cpu_mode());
            let callchain = if deferred.is_empty() { own } else { deferred };
            let state =
                UserState { arch: self.arch, attr, sample, thread: parsed.thread, callchain };
            if parsed.entry.awaits_build_ids {
                // Another build's tables would invent callers.
                self.dropped += u64::from(wants_copy);
            } else {
                self.unwind_if_it_fits(namer, &state, first_user.unwrap_or(self.entries.len()))?;
            }
        }
        if !self.is_from_simpleperf {
            let user = [0, 1].map(|at| Some(self.entries.get(first_user? + at)?.address.0));
            let chains = [sample.callchain, deferred];
            self.callchains.note(namer.machine, parsed.thread, attr, chains, user);
        }
        self.entries.truncate(max_frames);
        Ok(())
    }

    /// The address after a marker is where that code was interrupted, and the rest follow calls.
    #[inline]
    fn add_callchain(
        &mut self,
        words: Words<'_>,
        mut level: Level,
        is_adjusted: bool,
    ) -> Result<()> {
        self.entries.reserve(words.len())?;
        let mut role = AddressRole::ProgramCounter;
        for word in words.iter() {
            match Context::from_word(word) {
                Some(Context::Deferred) => break,
                Some(Context::Mode(mode)) => {
                    (level, role) = (mode.into(), AddressRole::ProgramCounter)
                }
                None => {
                    self.entries.push(StackEntry { address: RuntimeAddress(word), level, role })?;
                    if !is_adjusted || level != Level::User {
                        role = AddressRole::ReturnAddress;
                    }
                }
            }
        }
        Ok(())
    }

    /// Under a limit, the unwinder's tables make room for all else. Reading them again for each
    /// sample would take for ever, so after that the next samples go without their callers.
    fn unwind_if_it_fits(
        &mut self,
        namer: &mut Namer<'_>,
        state: &UserState<'_>,
        first_user: usize,
    ) -> Result<()> {
        const PAUSE: u32 = 256;
        if self.pause == 0 {
            let unwound = self.unwind(namer, state, first_user);
            let heap = self.entries.heap();
            if !(heap.is_crowded() || heap.is_limited() && unwound == Err(Error::OutOfMemory)) {
                return unwound;
            }
            self.unwinder.forget_files();
            self.pause = PAUSE;
            if unwound.is_ok() {
                return unwound;
            }
        }
        self.pause -= 1;
        self.dropped += 1;
        Ok(())
    }

    /// Puts what the unwinder finds in place of the callchain's user part.
    fn unwind(
        &mut self,
        namer: &mut Namer<'_>,
        state: &UserState<'_>,
        first_user: usize,
    ) -> Result<()> {
        let mut kept = Some(first_user);
        let add = &mut |address, role| {
            self.entries.truncate(kept.take().unwrap_or(usize::MAX));
            self.entries.push(StackEntry { address, level: Level::User, role })
        };
        let files = &mut namer.symbolizer.files(namer.locator);
        self.unwinder.unwind_sample(files, namer.machine, state, add).map(drop)
    }

    /// In call-stack mode the processor's branch records are the calls that have not returned.
    fn use_branch_stack(&mut self, sample: &Sample<'_>) -> Result<()> {
        let calls = sample.branches.iter().flat_map(|stack| stack.iter());
        let mut calls = calls.map(|call| StackEntry::exact(call.from, Level::User)).peekable();
        let first_user = self.entries.iter().position(|entry| entry.level == Level::User);
        if let (Some(first_user), Some(_)) = (first_user, calls.peek()) {
            self.entries.truncate(first_user + 1);
            self.entries.extend(calls)?;
        }
        Ok(())
    }
}
