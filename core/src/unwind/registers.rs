//! Registers, numbered as DWARF does.

use crate::arch::{ARCHITECTURES, ArchInfo};
use crate::{Arch, RuntimeAddress};

/// The most integer registers of any architecture, with the program counter.
pub(super) const REGISTER_COUNT: usize = {
    let (mut count, mut rows) = (0, ARCHITECTURES);
    while let [info, rest @ ..] = rows {
        count = if info.pc < count { count } else { info.pc + 1 };
        rows = rest;
    }
    assert!(count as u32 <= u64::BITS, "`Registers::known` has one bit for each register");
    count as usize
};

/// The registers of one frame: those of a sample's `PERF_SAMPLE_REGS_USER`, or a caller's as far as
/// they could be recovered.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub(super) arch: &'static ArchInfo,
    values: [u64; REGISTER_COUNT],
    /// One bit for each value.
    known: u64,
    /// A frame record on arm64 says only that the stack pointer is no lower than this.
    pub(super) sp_is_exact: bool,
}

impl Registers {
    /// From a sample's user registers: one value for each bit of the event's `sample_regs_user`.
    /// `arch` is that of the recording, and `abi` says whether the process was a 32-bit one.
    ///
    /// `None` for other architectures, or if the program counter or stack pointer is missing.
    pub fn from_perf(
        arch: Arch,
        abi: u64,
        mask: u64,
        values: impl IntoIterator<Item = u64>,
    ) -> Option<Registers> {
        Self::from_any(arch, abi, mask, &mut values.into_iter()).filter(Registers::is_frame)
    }

    /// With nothing known but these two. A stack in the lowest 4 GiB is that of a 32-bit process.
    pub fn at(kernel: Arch, pc: u64, sp: u64) -> Option<Registers> {
        let abi = if sp > u32::MAX.into() { 2 } else { 1 };
        let mut registers = Self::from_any(kernel, abi, 0, &mut core::iter::empty())?;
        registers.set(registers.arch.pc, Some(pc));
        registers.set(registers.arch.sp, Some(sp));
        Some(registers)
    }

    /// The same as `from_perf`, whichever registers there are.
    pub(super) fn from_any(
        arch: Arch,
        abi: u64,
        mask: u64,
        values: &mut dyn Iterator<Item = u64>,
    ) -> Option<Registers> {
        let process = arch.info().process_archs.get(usize::try_from(abi).ok()?.checked_sub(1)?)?;
        let arch = Some(process.info()).filter(|info| info.register_mask.is_some())?;
        let mut registers =
            Registers { arch, values: [0; REGISTER_COUNT], known: 0, sp_is_exact: true };
        let masks = core::iter::successors(Some(mask), |mask| Some(mask & mask.checked_sub(1)?));
        for (mask, value) in masks.zip(values) {
            if let Some(&register) = arch.dwarf_numbers.get(mask.trailing_zeros() as usize) {
                registers.set(register, Some(value));
            }
        }
        Some(registers)
    }

    /// From the words of a signal's context.
    pub(super) fn from_context(arch: &'static ArchInfo, context: &[usize]) -> Registers {
        let mut registers =
            Registers { arch, values: [0; REGISTER_COUNT], known: 0, sp_is_exact: true };
        for (&register, &value) in arch.signal_context.iter().zip(context) {
            registers.set(register, Some(value as u64));
        }
        registers
    }

    /// Whether a stack can be unwound from them.
    pub(super) fn is_frame(&self) -> bool {
        self.get(self.arch.pc).and(self.get(self.arch.sp)).is_some()
    }

    /// The program counter, without the Thumb bit.
    pub fn pc(&self) -> RuntimeAddress {
        RuntimeAddress(self.values[usize::from(self.arch.pc)] & !self.arch.thumb_bit)
    }

    pub(super) fn sp(&self) -> u64 {
        self.values[usize::from(self.arch.sp)]
    }

    #[inline]
    pub(super) fn get(&self, register: u8) -> Option<u64> {
        self.values.get(usize::from(register)).copied().filter(|_| self.known >> register & 1 != 0)
    }

    #[inline]
    pub(super) fn set(&mut self, register: u8, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register)) {
            *slot = self.arch.wrap(value.unwrap_or(0));
            self.known = self.known & !(1 << register) | u64::from(value.is_some()) << register;
        }
    }

    /// Takes one bit for each register.
    pub(super) fn forget(&mut self, registers: u64) {
        self.known &= !registers;
    }

    /// Copies the upper values only where they exist, which makes the usual copy short enough to inline.
    #[inline]
    pub(super) fn copy_from(&mut self, other: &Registers) {
        const COMMON: usize = 17;
        self.arch = other.arch;
        self.known = other.known;
        self.sp_is_exact = other.sp_is_exact;
        self.values[..COMMON].copy_from_slice(&other.values[..COMMON]);
        if usize::from(other.arch.pc) >= COMMON {
            self.values[COMMON..].copy_from_slice(&other.values[COMMON..]);
        }
    }

    /// The frame that returns to `pc`, where nothing else is known but `sp` and the frame pointer.
    pub(super) fn guessed(&self, pc: u64, sp: u64, fp_register: u8, fp: Option<u64>) -> Registers {
        let mut caller = Registers { known: 0, sp_is_exact: self.arch.record_ends_frame, ..*self };
        caller.set(self.arch.pc, Some(pc));
        caller.set(self.arch.sp, Some(sp));
        caller.set(fp_register, fp);
        caller
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_has_every_register_of_every_architecture() {
        // More registers than x86-64 has, on something that is not arm64.
        static WIDE: ArchInfo = ArchInfo { pc: 31, ..*ARCHITECTURES[0] };
        for &arch in ARCHITECTURES.iter().chain([&&WIDE]) {
            let mut copy =
                Registers { arch, values: [0; REGISTER_COUNT], known: 0, sp_is_exact: true };
            let mut original = copy;
            (0..=arch.pc).for_each(|register| original.set(register, Some(7)));
            copy.copy_from(&original);
            assert!((0..=arch.pc).all(|register| copy.get(register) == Some(7)), "{:?}", arch.id);
        }
    }
}
