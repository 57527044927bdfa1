//! Finds the step for each address: in the cache, or else from its image.

use core::mem::MaybeUninit;

use super::super::rule::Rule;
use super::frame::Frame;
use super::rules::{self, Found};
use super::step::{Step, kind};
use super::{Image, Process, SharedCache, Stack};
use crate::AddressRole::{self, ProgramCounter, ReturnAddress};
use crate::arch::NATIVE;

/// In the cache, this tells an interrupted address from the same one as a return address.
const INTERRUPTED: u64 = 1 << 63;

/// The steps of one walk.
pub(super) struct Steps<'a, P> {
    pub process: &'a P,
    cache: &'a SharedCache,
    /// The code of the last image that may be unloaded, and its identity. It stays loaded while it is
    /// on this stack.
    start: usize,
    len: usize,
    identity: u64,
}

impl<'p, P: Process> Steps<'p, P> {
    pub fn new(process: &'p P, cache: &'p SharedCache) -> Self {
        Steps { process, cache, start: 0, len: 0, identity: 0 }
    }

    #[inline(always)]
    pub fn cached(&self, cache: &SharedCache, pc: usize, role: AddressRole) -> Option<Step> {
        let identity = if pc.wrapping_sub(self.start) < self.len { self.identity } else { 0 };
        cache.get(pc, tag(identity, role)).map(Step)
    }

    /// Goes up through usual frames whose steps and stack are known, and returns how many it wrote.
    /// Most of any stack is walked here, so it calls nothing, and keeps its state in registers.
    #[inline(never)]
    pub fn hurry(
        &self,
        cache: &SharedCache,
        last: &mut Frame,
        stack: &impl Stack,
        addresses: &mut [MaybeUninit<u64>],
    ) -> usize {
        let (word, mask) = (stack.known_words(), self.process.address_mask());
        let mut frame = last.returned(last.pc, last.sp);
        let mut written = 0;
        for address in addresses {
            let step = self.cached(cache, frame.pc & mask, ReturnAddress);
            let Some(caller) = step.and_then(|step| frame.usual_caller(step, word)) else { break };
            address.write((frame.pc & mask) as u64 & !NATIVE.thumb_bit);
            frame = caller;
            written += 1;
        }
        *last = frame;
        written
    }

    #[inline(never)]
    pub fn find(&mut self, pc: usize, role: AddressRole) -> Step {
        let image = self.process.image(inside(pc, role));
        let identity = image.as_ref().and_then(Image::identity);
        if let Some((image, identity @ 1..)) = image.as_ref().zip(identity) {
            (self.start, self.len, self.identity) =
                (image.code().start, image.code().len(), identity);
            if let Some(step) = self.cache.get(pc, tag(identity, role)) {
                return Step(step);
            }
        }
        let Some(step) = self.make(image.as_ref(), pc, role) else { return Step::of(kind::LAST) };
        identity.inspect(|&identity| self.cache.set(pc, tag(identity, role), step.0));
        step
    }

    /// `None` if another try may give more.
    #[inline(never)]
    fn make(&self, image: Option<&P::Image<'_>>, pc: usize, role: AddressRole) -> Option<Step> {
        let rule = &mut Rule::outermost(NATIVE);
        Some(match self.rule(image, pc, role, rule) {
            Found::Rule(expressions) => Step::new(rule, expressions),
            Found::Record if image.is_none() => Step::of(kind::GENERATED),
            Found::Record => Step::of(kind::RECORD),
            Found::Nothing if image.is_some() => Step::of(kind::LAST),
            Found::Nothing | Found::NoCaller => Step::of(kind::NO_FRAME),
            Found::Busy => return None,
        })
    }

    pub fn rule<'a>(
        &self,
        image: Option<&'a P::Image<'_>>,
        pc: usize,
        role: AddressRole,
        rule: &mut Rule,
    ) -> Found<'a> {
        match image {
            Some(image) => rules::in_image(self.process, image, pc as u64, role, rule),
            None => rules::elsewhere(self.process, pc as u64, role, rule),
        }
    }
}

#[inline(always)]
fn tag(identity: u64, role: AddressRole) -> u64 {
    identity ^ if role == ProgramCounter { INTERRUPTED } else { 0 }
}

pub(super) fn inside(pc: usize, role: AddressRole) -> usize {
    (pc & !(NATIVE.thumb_bit as usize)).wrapping_sub(role.call_adjustment() as usize)
}
