//! Asks for less when the kernel refuses an event, where less is still worth having.

use std::io;

use perfcore_core::format::{Attr, AttrFlags as F, ReadFormat, SampleType};

use super::diagnose::{Permissions, is_unsupported};
use super::event::NEEDS_KERNEL;
use super::{CpuThread, Event, Notes, sys};

/// Turns a part of the attribute on or off.
type Switch = fn(&mut Attr, bool);

/// The parts that Linux 3.10 lacks, and what the user loses without each, if that could be noticed.
const ADDITIONS: [(Switch, &str); 8] = [
    (|it, on| it.read_format.set(ReadFormat::LOST, on), ""),
    (|it, on| it.flags.set(F::BUILD_ID, on), ""),
    (|it, on| it.flags.set(F::KSYMBOL, on), ""),
    (|it, on| it.flags.set(F::CONTEXT_SWITCH, on), "4.3, so context switches are not recorded"),
    (set_clock, "4.1, so generated code has no name where its addresses were used again"),
    (|it, on| it.flags.set(F::COMM_EXEC, on), "3.16, so an exec looks like a change of name"),
    (|it, on| it.flags.set(F::MMAP2, on), "3.16, so mappings carry no inodes"),
    (|it, on| it.sample_type.set(SampleType::IDENTIFIER, on), ""),
];

fn set_clock(attr: &mut Attr, is_monotonic: bool) {
    attr.flags.set(F::USE_CLOCKID, is_monotonic);
    attr.clock_id = if is_monotonic { libc::CLOCK_MONOTONIC } else { 0 };
}

/// Tries a part alone on the plainest event, since `EINVAL` does not say what was at fault.
pub(super) fn refusal(switch: Switch) -> Option<io::Error> {
    let mut attr = Attr::default();
    attr.kind = Attr::KIND_SOFTWARE;
    attr.flags = F::DISABLED | F::EXCLUDE_KERNEL;
    switch(&mut attr, true);
    sys::perf_event_open(&attr, Some(0), None, None).err()
}

/// Whether some PMU takes samples of the plainest `cycles`.
pub(super) fn can_sample_cycles() -> bool {
    let cycles: Switch =
        |attr, _| (attr.kind, attr.period_or_frequency) = (Attr::KIND_HARDWARE, 1 << 20);
    !refusal(cycles).is_some_and(|error| is_unsupported(&error))
}

/// Changes `event` so that it may open in spite of `error`. False if nothing is left to give up.
/// No step is ever undone, so retrying comes to an end.
pub(super) fn ask_for_less(
    event: &mut Event,
    place: CpuThread,
    error: &io::Error,
    notes: &mut Notes,
) -> bool {
    match error.raw_os_error() {
        Some(libc::EMFILE) => sys::raise_descriptor_limit(),
        Some(libc::EACCES | libc::EPERM) => {
            place.tid.is_some()
                && (leave_out_kernel(event, notes) || leave_out_kernel_callers(&mut event.attr))
        }
        Some(libc::EINVAL) => {
            suit_older_kernel(&mut event.attr, notes)
                || suit_pmu(event, place)
                || stop_inheriting(&mut event.attr, notes)
        }
        Some(libc::E2BIG) if event.attr.sample_max_stack != 0 => {
            notes.add("this kernel is older than Linux 4.8, so it chooses the depth of callchains");
            event.attr.sample_max_stack = 0;
            true
        }
        Some(libc::ENOSYS) => leave_out_copies(&mut event.attr, notes),
        _ => is_unsupported(error) && suit_pmu(event, place),
    }
}

fn leave_out_kernel(event: &mut Event, notes: &mut Notes) -> bool {
    // A tracepoint fires in the kernel, so without it the count would be a misleading zero.
    if event.has_chosen_levels || event.tracepoint.is_some() {
        return false;
    }
    event.attr.flags |= F::EXCLUDE_KERNEL | F::EXCLUDE_HV;
    event.has_chosen_levels = true;
    if event.wait_role.is_some() {
        notes.add(super::waits::lack_of_stacks());
        return true;
    }
    event.add_modifiers("u");
    notes.add(format!("measuring user space only: {}", Permissions::current().explain(1)));
    if event.can_never_fire() {
        notes.add(NEEDS_KERNEL);
    }
    true
}

/// Newer kernels want this too, since a late interrupt may sample the kernel's own stack.
fn leave_out_kernel_callers(attr: &mut Attr) -> bool {
    let helps = attr.sample_type.has(SampleType::CALLCHAIN)
        && attr.flags.has(F::EXCLUDE_KERNEL)
        && !attr.flags.has(F::EXCLUDE_CALLCHAIN_KERNEL);
    if helps {
        attr.flags |= F::EXCLUDE_CALLCHAIN_KERNEL;
    }
    helps
}

/// Each processor's kernel learnt to sample registers at its own time.
fn leave_out_copies(attr: &mut Attr, notes: &mut Notes) -> bool {
    let helps = attr.sample_type.has(SampleType::STACK_USER) && refusal(|_, _| {}).is_none();
    if helps {
        attr.sample_type.set(SampleType::REGS_USER | SampleType::STACK_USER, false);
        attr.flags.set(F::EXCLUDE_CALLCHAIN_USER, false);
        (attr.sample_regs_user, attr.sample_stack_user) = (0, 0);
        notes.add(
            "this kernel cannot copy stacks, so callers in user space may be missing; \
             on MIPS that takes Linux 5.13",
        );
    }
    helps
}

fn suit_older_kernel(attr: &mut Attr, notes: &mut Notes) -> bool {
    let before = *attr;
    for (switch, loss) in ADDITIONS {
        let mut without = *attr;
        switch(&mut without, false);
        if without != *attr && refusal(switch).is_some_and(|error| is_unsupported(&error)) {
            *attr = without;
            if !loss.is_empty() {
                notes.add(format!("this kernel is older than Linux {loss}"));
            }
        }
    }
    if before.sample_type != attr.sample_type {
        attr.sample_type |= SampleType::ID;
    }
    before != *attr
}

fn suit_pmu(event: &mut Event, place: CpuThread) -> bool {
    let is_aimed_by_cpu = event.has_extended_type() && place.cpu.is_some();
    let flags = &mut event.attr.flags;
    if event.wants_most_precise && flags.precise_ip() > 0 {
        flags.set_precise_ip(flags.precise_ip() - 1);
    } else if let Some((kind, config)) = event.native_encoding.take() {
        (event.attr.kind, event.attr.config) = (kind, config);
    } else if is_aimed_by_cpu {
        // A plain generic event goes to the PMU that serves its CPU.
        event.attr.config &= u64::from(u32::MAX);
    } else if flags.has(F::EXCLUDE_GUEST) && !event.has_chosen_host {
        flags.set(F::EXCLUDE_GUEST, false);
    } else {
        return false;
    }
    true
}

fn stop_inheriting(attr: &mut Attr, notes: &mut Notes) -> bool {
    let conflicts = attr.flags.has(F::INHERIT) && attr.sample_type.has(SampleType::READ);
    if conflicts {
        attr.flags.set(F::INHERIT, false);
        notes.add("before Linux 6.12, events with the S modifier do not follow new threads");
    }
    conflicts
}
