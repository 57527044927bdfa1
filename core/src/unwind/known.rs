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
//! Each borrowed call must be the only direct branch to its function, apart from:
//!
//! - one in the function itself, whose depth the stack pointer settles; or
//! - where nothing recurses, a few calls from frames of a plainly different size. To end up at the
//!   same address, their own callers would have to make up that difference to the byte.

use super::callers::Site;
use super::rule::Cfa;
use super::walk::{LocatedFrame, StackWalk};
use super::{End, FRAME_LIMIT};
use crate::collections::Vec;
use crate::module::{Frame, ModuleId};
use crate::{AddressRole, Result, RuntimeAddress};

/// A thread's first calls go through pointers, but are made only once.
const START_UP_CALLS: usize = 3;

/// Frames are mostly far smaller than this, and sums of a few of them are often equal.
const PLAIN_DIFFERENCE: u64 = 1024;

/// One frame of a stack.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub sp: u64,
    pub pc: RuntimeAddress,
    pub frame: Frame,
}

impl StackWalk<'_> {
    /// Adds the callers of `last` to the trail, if they are sure. `known` is a whole stack of the
    /// thread or empty, and may be replaced. `budget` is the bytes of code that may yet be searched.
    pub fn continue_from(
        &mut self,
        known: &mut Vec<Step>,
        last: &mut LocatedFrame,
        budget: &mut u64,
    ) -> Result<bool> {
        let len = self.trail.len();
        let Some(&cut) = self.trail.last().filter(|_| !self.has_guessed) else { return Ok(false) };
        let mut index = known.partition_point(|step| step.sp < cut.sp);
        let is_known = match known.get(index).filter(|step| step.sp == cut.sp) {
            Some(step) => step.frame == cut.frame || self.is_one_function(step.frame, cut.frame)?,
            None => false,
        };
        if !is_known {
            // The process has moved on since, but whatever is read there is checked like the rest.
            let Some(memory) = self.live else { return Ok(false) };
            self.stack.beyond = Some(memory);
            let is_whole = self.climb(last, &mut |_, _| Ok(()))? == End::Whole && !self.has_guessed;
            self.stack.beyond = None;
            if is_whole {
                known.clear();
                known.extend_from_slice(self.trail)?;
            }
            self.trail.truncate(len);
            if !is_whole {
                return Ok(false);
            }
            index = len - 1;
        }
        let borrowed = &known[index..];
        // The first pass finds what needs no search, and gathers the questions for one.
        let is_sure = len + borrowed.len() <= FRAME_LIMIT
            && self.has_only_calls(borrowed, None)?
            && self.has_only_calls(borrowed, Some(budget))?;
        if is_sure {
            self.trail.extend_from_slice(&borrowed[1..])?;
        }
        Ok(is_sure)
    }

    /// The link-time address of a frame, and that of its function.
    pub fn function(&mut self, frame: Frame) -> Result<Option<(u64, u64)>> {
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

    fn has_only_calls(&mut self, steps: &[Step], mut budget: Option<&mut u64>) -> Result<bool> {
        let (mut previous, mut recurses, mut has_rivals) = (None, false, false);
        let mut is_open = false;
        for three in steps.windows(3).take(steps.len().saturating_sub(START_UP_CALLS + 1)) {
            let (callee, caller) = (three[0].frame, three[1].frame);
            if previous.replace((callee, caller)) == Some((callee, caller)) {
                continue;
            }
            if callee.module != caller.module || caller.role != AddressRole::ReturnAddress {
                return Ok(false);
            }
            let (Some((_, function)), Some((end, _)), Some(binary)) = (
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
            let is_recursion = end == sites.inner;
            if sites.are_too_many || !is_recursion && sites.outer.iter().all(|it| it.end != end) {
                return Ok(false);
            }
            recurses |= sites.inner != 0;
            let offsets = sites.outer.map(|site| binary.offset(site.end));
            let size = three[2].sp.wrapping_sub(three[1].sp);
            for (rival, offset) in sites.outer.iter().zip(offsets) {
                if !is_recursion && rival.end != 0 && rival.end != end {
                    has_rivals = true;
                    if !self.differs_in_size(callee.module, rival, offset.unwrap_or(0), size)? {
                        return Ok(false);
                    }
                }
            }
        }
        Ok(!(recurses && has_rivals || is_open && budget.is_some()))
    }

    /// Whether the frame that makes a call is plainly not of `size`.
    fn differs_in_size(
        &mut self,
        module: ModuleId,
        site: &Site,
        offset: u64,
        size: u64,
    ) -> Result<bool> {
        // Before a jump, a function gives its frame up.
        if self.cache.follows_call(&mut self.files, module, offset)? != Some(true) {
            return Ok(false);
        }
        let frame = Frame { module, offset, role: AddressRole::ReturnAddress };
        let rule = self.cache.rule(&mut self.files, frame)?;
        let difference = match rule.map(|rule| self.cache.rules[rule as usize].cfa) {
            Ok(Cfa::Register(base, own)) if base == self.files.arch.sp => {
                size.abs_diff(own.unsigned_abs().into())
            }
            _ => u64::from(site.least_frame).saturating_sub(size),
        };
        Ok(difference >= PLAIN_DIFFERENCE)
    }
}
