//! Continues a stack that outran its copy from a whole one of the same thread.
//!
//! ```text
//!   known:  clone3 - start - run - compile - parse      an earlier sample, or the live process
//!   cut:                         | compile - check - ...
//!                    ^ borrowed    ^ the same function, at the same stack pointer
//! ```
//!
//! Equal frames prove nothing about their callers: two callers with frames of one size put the same
//! callees at the same addresses, and no sample need ever show the second. So the code must agree.
//! Each borrowed call must be the only direct branch to a function whose address is not taken, apart
//! from a branch in the function itself, whose depth the stack pointer settles, and from calls out of
//! frames that are too large to fit above it.
//!
//! Two things are assumed, until a stack shows a function under a second caller:
//!
//! - the calls that start a thread, which go through pointers, are the only ones to get there; and
//! - a rival that only a pointer leads to, and whose frame plainly differs in size, does not land at
//!   the same address. Compilers have such: the job that a pool of other threads would run.

use super::callers::Site;
use super::rule::Cfa;
use super::walk::{LocatedFrame, StackWalk};
use super::{End, FRAME_LIMIT};
use crate::collections::Vec;
use crate::module::Frame;
use crate::{AddressRole, Result, RuntimeAddress};

/// A thread's first calls go through pointers, but are made only once.
const START_UP_CALLS: usize = 3;

/// Frames are mostly far smaller than this, and sums of a few of them are often equal.
const PLAIN_DIFFERENCE: u64 = 1024;

/// So many frames are read from the live process for every sample, and more only now and then.
const FEW_FRAMES: usize = 32;

/// One frame of a stack.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub sp: u64,
    pub pc: RuntimeAddress,
    pub frame: Frame,
}

impl StackWalk<'_> {
    /// Adds the callers of `last` to the trail, if they are sure. `known` is a whole stack of the
    /// thread or empty, and is replaced if it does not serve or `is_old`. `budget` is the bytes that
    /// may yet be searched.
    pub fn continue_from(
        &mut self,
        known: &mut Vec<Step>,
        is_old: bool,
        last: &mut LocatedFrame,
        budget: &mut u64,
    ) -> Result<bool> {
        let len = self.trail.len();
        let Some(&cut) = self.trail.last().filter(|_| !self.has_guessed) else { return Ok(false) };
        let index = known.partition_point(|step| step.sp < cut.sp);
        let mut is_known = match known.get(index).filter(|step| step.sp == cut.sp) {
            Some(step) => step.frame == cut.frame || self.is_one_function(step.frame, cut.frame)?,
            None => false,
        };
        if self.live.is_some() && (!is_known || is_old || known.len() - index <= FEW_FRAMES) {
            // The process has moved on since, but whatever is read there is checked like the rest.
            self.stack.beyond = self.live;
            let is_whole = self.climb(last, &mut |_, _| Ok(()))? == End::Whole && !self.has_guessed;
            (self.stack.beyond, self.has_guessed) = (None, false);
            if is_whole {
                let read = self.trail.take();
                let is_sure = self.is_sure(&read[len - 1..], true, budget);
                *self.trail = read;
                if is_sure? {
                    return Ok(true);
                }
                // Keeping it saves reading a deep stack again, only to refuse it again.
                if !is_known || is_old {
                    is_known = false;
                    known.clear();
                    known.extend_from_slice(self.trail)?;
                }
            }
            self.trail.truncate(len);
        }
        let is_sure = is_known
            && len + known.len() - index <= FRAME_LIMIT
            && self.is_sure(&known[index..], false, budget)?;
        if is_sure {
            self.trail.extend_from_slice(&known[index + 1..])?;
        }
        Ok(is_sure)
    }

    /// The link-time address of a frame, and that of its function.
    fn function(&mut self, frame: Frame) -> Result<Option<(u64, u64)>> {
        let adjustment = frame.role.call_adjustment();
        let binary = self.cache.binaries.at(&mut self.files, frame.module, frame.offset)?;
        Ok(binary.and_then(|binary| {
            let inside = binary.address(frame.offset.wrapping_sub(adjustment))?;
            Some((inside.wrapping_add(adjustment), binary.function(inside)?))
        }))
    }

    fn is_one_function(&mut self, one: Frame, other: Frame) -> Result<bool> {
        let starts = self.function(one)?.zip(self.function(other)?);
        Ok(one.module == other.module && starts.is_some_and(|(one, other)| one.1 == other.1))
    }

    /// `is_fresh` says that the steps were just read, so that a rival would have had its chance to show.
    fn is_sure(&mut self, steps: &[Step], is_fresh: bool, budget: &mut u64) -> Result<bool> {
        // The first pass finds what needs no search, and gathers the questions for one.
        Ok(self.has_only_calls(steps, is_fresh, None)?
            && self.has_only_calls(steps, is_fresh, Some(budget))?)
    }

    fn has_only_calls(
        &mut self,
        steps: &[Step],
        is_fresh: bool,
        mut budget: Option<&mut u64>,
    ) -> Result<bool> {
        let (mut previous, mut recurses, mut assumes, mut is_open) = (None, false, false, false);
        let top = steps.last().map_or(0, |step| step.sp);
        for (index, pair) in steps.windows(2).enumerate() {
            let (callee, caller) = (pair[0].frame, pair[1].frame);
            if previous.replace((callee, caller)) == Some((callee, caller)) {
                continue;
            }
            let starts_thread = index + 1 + START_UP_CALLS >= steps.len();
            let is_local = callee.module == caller.module;
            if !is_local && !starts_thread || caller.role != AddressRole::ReturnAddress {
                return Ok(false);
            }
            let (Some((_, function)), call, Some(binary)) = (
                self.function(callee)?,
                self.function(caller)?,
                self.cache.binaries.at(&mut self.files, callee.module, callee.offset)?,
            ) else {
                return Ok(false);
            };
            let Some(sites) = binary.callers(&mut self.files, function, budget.as_deref_mut())?
            else {
                is_open = true;
                continue;
            };
            let is_call = |end| is_local && call.is_some_and(|call| call.0 == end);
            let is_direct = is_call(sites.inner) || sites.outer.iter().any(|it| is_call(it.end));
            if sites.are_too_many || if is_direct { sites.is_taken } else { !starts_thread } {
                return Ok(false);
            }
            recurses |= sites.inner != 0;
            if is_call(sites.inner) {
                continue;
            }
            if !binary.callers.agrees(function, call.map_or(0, |call| call.1)) {
                return Ok(false);
            }
            let size = steps.get(index + 2).map_or(0, |next| next.sp.wrapping_sub(pair[1].sp));
            for rival in sites.outer.iter().filter(|it| it.end != 0 && !is_call(it.end)) {
                let Some((least, is_exact)) = self.calling_frame(callee, rival)? else {
                    return Ok(false);
                };
                if least > top.saturating_sub(pair[1].sp) {
                    continue;
                }
                let difference =
                    if is_exact { least.abs_diff(size) } else { least.saturating_sub(size) };
                if !(is_fresh && rival.needs_pointer && difference >= PLAIN_DIFFERENCE) {
                    return Ok(false);
                }
                assumes = true;
            }
        }
        Ok(!(recurses && assumes || is_open && budget.is_some()))
    }

    /// The least size of the frame that calls `callee` at `site`, and whether that is its very size.
    /// `None` for a jump, before which a function gives its frame up.
    fn calling_frame(&mut self, callee: Frame, site: &Site) -> Result<Option<(u64, bool)>> {
        let module = callee.module;
        let binary = self.cache.binaries.at(&mut self.files, module, callee.offset)?;
        let Some(offset) = binary.and_then(|binary| binary.offset(site.end)) else {
            return Ok(None);
        };
        if self.cache.follows_call(&mut self.files, module, offset)? != Some(true) {
            return Ok(None);
        }
        let frame = Frame { module, offset, role: AddressRole::ReturnAddress };
        let rule = self.cache.rule(&mut self.files, frame)?;
        Ok(Some(match rule.map(|rule| self.cache.rules[rule as usize].cfa) {
            Ok(Cfa::Register(base, size)) if base == self.files.arch.sp => {
                (size.unsigned_abs().into(), true)
            }
            _ => (site.least_frame.into(), false),
        }))
    }
}
