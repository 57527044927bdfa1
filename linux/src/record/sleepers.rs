//! Finds the threads that already sleep when a recording begins, such as those of a deadlock.
//!
//! No switch will tell of them. `/proc` has their stack pointer and program counter, and reading
//! those does not disturb them as stopping them would. Unwinding ends where it needs another register.

use std::fs;

use perfcore_core::format::{Context, SampleId, Words};
use perfcore_core::machine::Machine;
use perfcore_core::symbols::Locator;
use perfcore_core::unwind::{Registers, Unwinder};
use perfcore_core::wait::{Sleeper, State, WaitTracker};
use perfcore_core::{AddressRole, Arch, Endian, Result, RuntimeAddress};

use crate::live::read_memory;
use crate::measure::{LARGEST_COPY, page_size};
use crate::sys;

/// Begins a wait at `start` for each of `threads` that the machine knows, or with `None` for all.
pub(super) fn add_sleepers(
    tracker: &mut WaitTracker,
    (machine, locator): (&Machine, &mut dyn Locator),
    threads: Option<&[u32]>,
    (arch, clock, start): (Arch, libc::clockid_t, u64),
) -> Result<()> {
    let mut unwinder = Unwinder::new(tracker.made.heap());
    let known = machine.threads().iter().map(|thread| thread.tid);
    for tid in threads.map_or_else(|| known.collect(), <[u32]>::to_vec) {
        let Some((thread, state)) = machine.last_thread(tid).zip(state_of(tid)) else { continue };
        let mut callchain = Vec::new();
        if let Some((sp, pc)) = user_registers(tid).filter(|_| state != State::Unknown) {
            let add = &mut |RuntimeAddress(address), role| {
                callchain.extend(
                    (role == AddressRole::ProgramCounter).then_some(Context::USER.to_ne_bytes()),
                );
                callchain.push(u64::to_ne_bytes(address));
                Ok(())
            };
            match Registers::at(arch, pc, sp) {
                Some(registers) => {
                    let locate = &mut |address| machine.file_offset(thread, address);
                    unwinder.unwind(
                        locator,
                        machine.modules(),
                        locate,
                        &registers,
                        &read_stack(tid, sp),
                        add,
                    )?;
                }
                None => add(RuntimeAddress(pc), AddressRole::ProgramCounter)?,
            }
        }
        let mut origin = SampleId::default();
        (origin.pid, origin.tid, origin.time) = (machine[thread].pid, tid, Some(start));
        let callchain = Words::new(callchain.as_flattened(), Endian::NATIVE);
        let seen_at = sys::nanoseconds(clock);
        tracker.add_sleeper(machine, &Sleeper { origin, state, callchain, seen_at })?;
    }
    Ok(())
}

/// `None` for a thread that has ended, and for the kernel's own, of which hundreds never run.
fn state_of(tid: u32) -> Option<State> {
    const PF_KTHREAD: u32 = 0x0020_0000;
    let stat = fs::read(format!("/proc/{tid}/task/{tid}/stat")).ok()?;
    // The thread's name comes before the other fields, and may have any bytes.
    let mut fields =
        str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?.split_whitespace();
    let (state, flags) = (fields.next()?, fields.nth(5)?.parse::<u32>().ok()?);
    match state {
        _ if flags & PF_KTHREAD != 0 => None,
        "Z" | "X" => None,
        "R" => Some(State::Unknown),
        "D" => Some(State::Uninterruptible),
        _ => Some(State::Sleeping),
    }
}

/// The stack pointer and the program counter, which end the line.
fn user_registers(tid: u32) -> Option<(u64, u64)> {
    let line = fs::read_to_string(format!("/proc/{tid}/task/{tid}/syscall")).ok()?;
    let mut words = line.split_whitespace().rev();
    let mut next = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let pc = next().filter(|&pc| pc != 0)?;
    Some((next()?, pc))
}

/// As much as a sample would have, up to the first page that is not there.
fn read_stack(tid: u32, sp: u64) -> Vec<u8> {
    let mut stack = Vec::new();
    while stack.len() < LARGEST_COPY.into() {
        let (known, address) = (stack.len(), sp.wrapping_add(stack.len() as u64));
        stack.resize(known + page_size() - address as usize % page_size(), 0);
        if !read_memory(tid, address, &mut stack[known..]) {
            stack.truncate(known);
            break;
        }
    }
    stack
}
