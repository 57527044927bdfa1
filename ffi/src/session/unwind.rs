//! Unwinds a stack that the caller copied.

use core::ffi::c_void;

use perfcore_core::unwind::{End, Registers};
use perfcore_core::{Arch, Error};
use perfcore_stack_end::*;

use super::items::perfcore_frame;
use super::perfcore_session;
use crate::context::checked;
use crate::raw::{self, Extensible};
use crate::status::{Failure, Outcome, perfcore_status};

/// An architecture: 32-bit x86. Its registers are ax, bx, cx, dx, si, di, bp, sp and ip.
pub const PERFCORE_ARCH_X86: u32 = 1;
/// An architecture: x86-64. Its registers are those of x86, and r8 to r15 as bits 16 to 23.
pub const PERFCORE_ARCH_X86_64: u32 = 2;
/// An architecture: 32-bit ARM. Its registers are r0 to r15. An odd r15 means Thumb.
pub const PERFCORE_ARCH_ARM: u32 = 3;
/// An architecture: arm64. Its registers are x0 to x30, sp and pc.
pub const PERFCORE_ARCH_ARM64: u32 = 4;
/// An architecture: 64-bit RISC-V. Its registers are pc, and x1 to x31.
pub const PERFCORE_ARCH_RISCV64: u32 = 5;
/// An architecture: 32-bit big-endian MIPS. Its registers are pc, and $1 to $31. An odd pc means MIPS16.
pub const PERFCORE_ARCH_MIPS: u32 = 6;
/// An architecture: the same, little-endian.
pub const PERFCORE_ARCH_MIPSEL: u32 = 7;

/// A stopped thread, in the form of `PERF_SAMPLE_REGS_USER` and `PERF_SAMPLE_STACK_USER`.
#[repr(C)]
pub struct perfcore_snapshot {
    /// `sizeof` this struct.
    pub size: usize,
    /// One value for each bit of `register_mask`, lowest bit first.
    pub registers: *const u64,
    /// A copy of the stack, from the stack pointer up.
    pub stack: *const c_void,
    /// Its length.
    pub stack_size: usize,
    /// The process, whose mappings and files the session has.
    pub pid: u32,
    /// The `PERFCORE_ARCH_` of the process, which need not be this machine's.
    pub arch: u32,
    /// The registers that are given. The program counter and the stack pointer must be.
    pub register_mask: u64,
}

// SAFETY: every field may be zero, and the last is as aligned as any.
unsafe impl Extensible for perfcore_snapshot {}

/// Why unwinding stopped.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum perfcore_stack_end {
    /// The last frame is where the thread began.
    PERFCORE_STACK_WHOLE = 0,
    /// The next frame lies beyond the copy.
    PERFCORE_STACK_SHORT_COPY = 1,
    /// The last frame is in generated code, or its file was not found.
    PERFCORE_STACK_NO_BINARY = 2,
    /// The last frame's file does not say how to leave it.
    PERFCORE_STACK_NO_RULE = 3,
    /// The stack contradicts the unwind table.
    PERFCORE_STACK_BAD = 4,
    /// There are more frames than `capacity`, or than 4,096.
    PERFCORE_STACK_TOO_DEEP = 5,
}

fn registers(arch: u32, mask: u64, values: &[u64]) -> Outcome<Registers> {
    let arch = match arch {
        PERFCORE_ARCH_X86 => Arch::X86,
        PERFCORE_ARCH_X86_64 => Arch::X86_64,
        PERFCORE_ARCH_ARM => Arch::Arm,
        PERFCORE_ARCH_ARM64 => Arch::Arm64,
        PERFCORE_ARCH_RISCV64 => Arch::RiscV64,
        PERFCORE_ARCH_MIPS => Arch::Mips,
        PERFCORE_ARCH_MIPSEL => Arch::MipsEl,
        _ => return Err(Failure::invalid("`arch` is no PERFCORE_ARCH_ value")),
    };
    Registers::from_perf(arch, u64::from(arch.info().word_size / 4), mask, values.iter().copied())
        .ok_or(Failure::invalid("`register_mask` lacks the program counter or the stack pointer"))
}

/// Fills `frames`, innermost first, and gives their `count`. A stack that ends early is no failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_unwind(
    session: *mut perfcore_session,
    snapshot: *const perfcore_snapshot,
    frames: *mut perfcore_frame,
    capacity: usize,
    count: *mut usize,
    end: *mut perfcore_stack_end,
) -> perfcore_status {
    checked!(session, {
        let (count, end) =
            (raw::output(count, 0, "count")?, raw::output(end, PERFCORE_STACK_BAD, "end")?);
        let (given, slots) =
            (raw::required(snapshot, "snapshot")?, raw::outputs(frames, capacity, "frames")?);
        let values =
            raw::array(given.registers, given.register_mask.count_ones() as usize, "registers")?;
        let registers = registers(given.arch, given.register_mask, values)?;
        let stack = raw::bytes(given.stack, given.stack_size, "stack")?;
        let core = &mut session.state()?.core;
        let thread = core.machine_mut().find_thread(given.pid, given.pid)?;
        let ended = core.unwind(thread, &registers, stack, &mut |modules, address, frame| {
            let slot = slots.get_mut(*count).ok_or(Error::Stopped)?;
            slot.write(session.catalog.borrow_mut().frame(modules, address.0, frame)?);
            *count += 1;
            Ok(())
        });
        *end = match ended {
            Ok(End::Whole) => PERFCORE_STACK_WHOLE,
            Ok(End::ShortCopy | End::OtherStack) => PERFCORE_STACK_SHORT_COPY,
            Ok(End::NoBinary) => PERFCORE_STACK_NO_BINARY,
            Ok(End::NoRule) => PERFCORE_STACK_NO_RULE,
            Ok(End::BadStack) => PERFCORE_STACK_BAD,
            Ok(End::TooDeep) | Err(Error::Stopped) => PERFCORE_STACK_TOO_DEEP,
            Err(error) => return Err(error.into()),
        };
        Ok(())
    })
}
