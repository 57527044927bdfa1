//! The walk up the calling thread's stack.

use core::mem::MaybeUninit;

use super::frame::Frame;
use super::retrace::Retrace;
use super::step::kind;
use super::steps::{Steps, inside};
use super::{Process, SharedCache, Stack, Start, rules};
use crate::AddressRole::ReturnAddress;
use crate::arch::NATIVE;

/// Fills `addresses` from `start` outwards, and returns how many there are.
///
/// After the first, each is in code and follows a call, unless a signal's handler comes before it.
#[inline(always)]
pub fn backtrace(
    process: &impl Process,
    cache: &SharedCache,
    stack: &impl Stack,
    start: Start<'_>,
    addresses: &mut [MaybeUninit<u64>],
) -> usize {
    let first = Frame::in_context(|slot| start.context.get(slot).copied(), start.role);
    let Some(mut frame) = first else { return 0 };
    stack.enter(frame.sp);
    let steps = &mut Steps::new(process, cache);
    let mut retrace = None;
    // The frames that stand even if no more follow.
    let mut believed = 1;
    let mut depth = 0;
    loop {
        if frame.role == ReturnAddress
            && frame.sp_is_exact
            && let written @ 1.. = steps.hurry(cache, &mut frame, stack, &mut addresses[depth..])
        {
            depth += written;
            believed = depth;
        }
        let Some(address) = addresses.get_mut(depth) else { return depth };
        frame.pc &= process.address_mask();
        address.write(frame.pc as u64 & !NATIVE.thumb_bit);
        depth += 1;
        let step = steps.cached(cache, frame.pc, frame.role);
        let step = step.unwrap_or_else(|| steps.find(frame.pc, frame.role));
        let caller = match step.kind() {
            kind::NO_FRAME => return believed,
            kind::WHOLE_RULE => Retrace::go_to(&mut retrace, start, depth, steps, stack),
            _ => frame.any_caller(step, stack),
        };
        if step.kind() != kind::GENERATED {
            believed = depth;
        }
        let Some(caller) = caller else { return believed };
        // Generated code that keeps no record has its caller's, which would hide that caller.
        if step.kind() == kind::GENERATED {
            let pc = caller.pc & process.address_mask();
            let image = process.image(inside(pc, ReturnAddress));
            if image.is_some_and(|image| rules::made_record(&image, pc as u64)) {
                return believed;
            }
        }
        frame = caller;
    }
}
