//! The way in: the registers of the caller, or of the code that a signal interrupted.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use perfcore_core::AddressRole;
use perfcore_core::unwind::local::{Context, Start};

use super::Local;

pub(super) const IS_SUPPORTED: bool = cfg!(any(
    all(any(target_arch = "x86_64", target_arch = "aarch64"), target_pointer_width = "64"),
    target_arch = "arm"
));

/// Where the registers are in the kernel's `ucontext`.
const CONTEXT_OFFSET: usize = match () {
    () if cfg!(target_arch = "x86_64") => 40,
    () if cfg!(target_arch = "aarch64") => 184,
    () => 32,
};

/// Each of these saves the caller's registers as a signal would, and passes them to [`walk`] as a
/// fifth argument. No table is needed to get out of the library, and none of its frames is walked.
#[cfg(target_arch = "x86_64")]
macro_rules! save_and_walk {
    () => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "sub rsp, 136",
            ".cfi_def_cfa_offset 144",
            ".set .Lslot, 0",
            ".irp register, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx",
            "mov [rsp + .Lslot], \\register",
            ".set .Lslot, .Lslot + 8",
            ".endr",
            "lea rax, [rsp + 144]",
            "mov [rsp + 120], rax",
            "mov rax, [rsp + 136]",
            "mov [rsp + 128], rax",
            "mov r8, rsp",
            "call {walk}",
            "add rsp, 136",
            ".cfi_def_cfa_offset 8",
            "ret",
            ".cfi_endproc",
            walk = sym walk,
        )
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! save_and_walk {
    () => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "stp x29, x30, [sp, -288]!",
            ".cfi_def_cfa_offset 288",
            ".cfi_offset x29, -288",
            ".cfi_offset x30, -280",
            ".irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30",
            "str x\\number, [sp, 16 + 8 * \\number]",
            ".endr",
            "add x9, sp, 288",
            "stp x9, x30, [sp, 16 + 8 * 31]",
            "mov x29, sp",
            "add x4, sp, 16",
            "bl {walk}",
            "ldp x29, x30, [sp], 288",
            ".cfi_def_cfa_offset 0",
            ".cfi_restore x29",
            ".cfi_restore x30",
            "ret",
            ".cfi_endproc",
            walk = sym walk,
        )
    };
}

#[cfg(target_arch = "arm")]
macro_rules! save_and_walk {
    () => {
        core::arch::naked_asm!(
            "push {{r4, lr}}",
            "sub sp, sp, 72",
            "add r4, sp, 4",
            "stm r4, {{r0-r12}}",
            "add r12, sp, 80",
            "str r12, [r4, 52]",
            "str lr, [r4, 56]",
            "str lr, [r4, 60]",
            // The status register says nothing: the return address has its Thumb bit.
            "mov r12, 0",
            "str r12, [r4, 64]",
            "str r4, [sp]",
            "ldr r12, [sp, 72]",
            "str r12, [r4, 16]",
            "bl {walk}",
            "add sp, sp, 72",
            "pop {{r4, pc}}",
            walk = sym walk,
        )
    };
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "arm")))]
macro_rules! save_and_walk {
    () => {{
        let _ = walk;
        0
    }};
}

/// Fills `addresses` with the stack of a handler's `ucontext`, or of the caller if that is null.
///
/// # Safety
///
/// `local` and `ucontext` are null or valid, and `addresses` has room for `capacity`.
#[cfg_attr(
    any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "arm"),
    unsafe(naked)
)]
#[allow(unused_variables, reason = "assembly uses them")]
pub unsafe extern "C" fn backtrace(
    local: *const Local,
    ucontext: *const c_void,
    addresses: *mut u64,
    capacity: usize,
) -> usize {
    save_and_walk!()
}

unsafe extern "C" fn walk(
    local: Option<&Local>,
    ucontext: *const c_void,
    addresses: *mut MaybeUninit<u64>,
    capacity: usize,
    caller: &Context,
) -> usize {
    let Some(local) = local.filter(|_| !addresses.is_null() && addresses.is_aligned()) else {
        return 0;
    };
    let start = match ucontext.is_null() {
        true => Start { context: caller, role: AddressRole::ReturnAddress },
        false => Start {
            // SAFETY: see `backtrace`.
            context: unsafe { &*ucontext.byte_add(CONTEXT_OFFSET).cast() },
            role: AddressRole::ProgramCounter,
        },
    };
    let capacity = capacity.min(isize::MAX as usize / size_of::<u64>());
    // SAFETY: see `backtrace`.
    local.walk(start, unsafe { std::slice::from_raw_parts_mut(addresses, capacity) })
}

/// The bits of a return address that pointer authentication leaves alone.
pub(super) fn address_mask() -> usize {
    #[cfg(target_arch = "aarch64")]
    {
        let mut mask: usize = (1 << 55) - 1;
        // SAFETY: this is `xpaclri`, which only clears bits of x30, and does nothing on older cores.
        unsafe { core::arch::asm!("hint 7", inout("x30") mask, options(nomem, nostack)) };
        mask
    }
    #[cfg(not(target_arch = "aarch64"))]
    usize::MAX
}
