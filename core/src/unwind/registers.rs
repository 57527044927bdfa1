//! Registers, numbered as DWARF does, and how the kernel's numbers map to those.

use crate::{Arch, RuntimeAddress};

/// The most integer registers of any architecture, with the program counter.
pub(super) const REGISTER_COUNT: usize = 33;
const UNUSED: u8 = u8::MAX;

/// An architecture that can be unwound. All are little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Cpu {
    X86,
    X86_64,
    Arm,
    Arm64,
}

impl Cpu {
    pub fn of(arch: Arch) -> Option<Cpu> {
        match arch {
            Arch::X86 => Some(Cpu::X86),
            Arch::X86_64 => Some(Cpu::X86_64),
            Arch::Arm => Some(Cpu::Arm),
            Arch::Arm64 => Some(Cpu::Arm64),
            _ => None,
        }
    }

    pub fn word_size(self) -> u8 {
        [4, 8, 4, 8][self as usize]
    }

    pub fn fp(self) -> u8 {
        [5, 6, 11, 29][self as usize]
    }

    pub fn sp(self) -> u8 {
        [4, 7, 13, 31][self as usize]
    }

    /// The highest register.
    pub fn pc(self) -> u8 {
        [8, 16, 15, 32][self as usize]
    }

    /// The register that holds the return address: on x86, the caller's program counter.
    pub fn link(self) -> u8 {
        [8, 16, 14, 30][self as usize]
    }

    /// Wraps a number as a register would.
    #[inline]
    pub fn wrap(self, value: u64) -> u64 {
        value & (u64::MAX >> (64 - 8 * self.word_size()))
    }

    /// The register that bit `bit` of perf's mask selects.
    fn register_of_perf_bit(self, bit: u8) -> u8 {
        match (self, bit) {
            (Cpu::X86, ..9) => [0, 3, 1, 2, 6, 7, 5, 4, 8][usize::from(bit)],
            (Cpu::X86_64, ..9) => [0, 3, 2, 1, 4, 5, 6, 7, 16][usize::from(bit)],
            (Cpu::X86_64, 16..24) => bit - 8,
            (Cpu::Arm, ..16) | (Cpu::Arm64, ..33) => bit,
            // Under a 64-bit kernel, only this bit is sure to give a 32-bit program counter.
            (Cpu::Arm, 32) => 15,
            _ => UNUSED,
        }
    }
}

/// The `sample_regs_user` that a recorder should ask a kernel of architecture `kernel` for. `None`
/// if its stacks cannot be unwound.
pub fn register_mask(kernel: Arch) -> Option<u64> {
    Some(match Cpu::of(kernel)? {
        Cpu::X86 => 0x1ff,
        Cpu::X86_64 => 0xff_01ff,
        Cpu::Arm => 0xffff,
        Cpu::Arm64 => 0x1_ffff_ffff,
    })
}

/// The registers of one frame.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub(super) cpu: Cpu,
    values: [u64; REGISTER_COUNT],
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
        let cpu = match (arch, abi) {
            (Arch::X86 | Arch::X86_64, 1) => Cpu::X86,
            (Arch::X86 | Arch::X86_64, 2) => Cpu::X86_64,
            (Arch::Arm | Arch::Arm64, 1) => Cpu::Arm,
            (Arch::Arm | Arch::Arm64, 2) => Cpu::Arm64,
            _ => return None,
        };
        let mut registers =
            Registers { cpu, values: [0; REGISTER_COUNT], known: 0, sp_is_exact: true };
        let masks = core::iter::successors(Some(mask), |mask| Some(mask & mask.checked_sub(1)?));
        for (mask, value) in masks.zip(values) {
            registers.set(cpu.register_of_perf_bit(mask.trailing_zeros() as u8), Some(value));
        }
        registers.get(cpu.pc()).and(registers.get(cpu.sp())).and(Some(registers))
    }

    /// The program counter, without the Thumb bit.
    pub fn pc(&self) -> RuntimeAddress {
        RuntimeAddress(self.values[usize::from(self.cpu.pc())] & !u64::from(self.cpu == Cpu::Arm))
    }

    pub(super) fn sp(&self) -> u64 {
        self.values[usize::from(self.cpu.sp())]
    }

    #[inline]
    pub(super) fn get(&self, register: u8) -> Option<u64> {
        self.values.get(usize::from(register)).copied().filter(|_| self.known >> register & 1 != 0)
    }

    #[inline]
    pub(super) fn set(&mut self, register: u8, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register)) {
            *slot = self.cpu.wrap(value.unwrap_or(0));
            self.known = self.known & !(1 << register) | u64::from(value.is_some()) << register;
        }
    }

    /// Leaves out the values that only arm64 has, which makes the copy short enough to inline.
    #[inline]
    pub(super) fn copy_from(&mut self, other: &Registers) {
        const COMMON: usize = 17;
        (self.cpu, self.known, self.sp_is_exact) = (other.cpu, other.known, other.sp_is_exact);
        self.values[..COMMON].copy_from_slice(&other.values[..COMMON]);
        if other.cpu == Cpu::Arm64 {
            self.values[COMMON..].copy_from_slice(&other.values[COMMON..]);
        }
    }

    /// The frame that returns to `pc`, where nothing else is known but `sp` and the frame pointer.
    pub(super) fn guessed(&self, pc: u64, sp: u64, fp_register: u8, fp: Option<u64>) -> Registers {
        let mut caller = Registers { known: 0, sp_is_exact: self.cpu != Cpu::Arm64, ..*self };
        caller.set(self.cpu.pc(), Some(pc));
        caller.set(self.cpu.sp(), Some(sp));
        caller.set(fp_register, fp);
        caller
    }
}
