//! Processor architectures: one file and one row of `ARCHITECTURES` for each.
//!
//! The recorder, the ELF reader, the symbolizer and the unwinder read an `ArchInfo`, and so work on
//! the recordings of any of these machines, whichever they run on.

pub(crate) mod arm;
mod arm64;
pub(crate) mod effect;
mod mips;
pub(crate) mod plt;
mod riscv;
mod x86;

use object::elf;

use crate::Endian;
use effect::{Effect, Instruction, Timing};
use plt::{StubJump, StubReader};

/// The first row that matches counts, so `arm64` comes before `arm*`.
pub(crate) const ARCHITECTURES: &[&ArchInfo] = &[
    &x86::X86_64,
    &arm64::ARM64,
    &arm::ARM,
    &x86::X86,
    &riscv::RISCV32,
    &riscv::RISCV64,
    &mips::MIPS,
    &mips::MIPSEL,
    &mips::MIPS64,
    &mips::MIPS64EL,
];

/// The one that this code runs on, if it can unwind itself there.
pub(crate) const NATIVE: &ArchInfo = if cfg!(target_arch = "x86_64") {
    &x86::X86_64
} else if cfg!(target_arch = "aarch64") {
    &arm64::ARM64
} else if cfg!(target_arch = "arm") {
    &arm::ARM
} else {
    &UNKNOWN
};

/// The architecture of a recording or a binary, which need not be that of this machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum Arch {
    /// 32-bit x86.
    X86,
    /// x86-64.
    X86_64,
    /// 32-bit ARM and Thumb.
    Arm,
    /// 64-bit ARM.
    Arm64,
    /// 32-bit RISC-V.
    RiscV32,
    /// 64-bit RISC-V.
    RiscV64,
    /// Any other, or one that was not recorded.
    #[default]
    Unknown,
    /// 32-bit big-endian MIPS.
    Mips,
    /// 32-bit little-endian MIPS.
    MipsEl,
    /// 64-bit big-endian MIPS.
    Mips64,
    /// 64-bit little-endian MIPS.
    Mips64El,
}

impl Arch {
    /// From the machine name that `uname -m` prints. Where that does not tell the byte order, as on
    /// MIPS, it is that of this machine.
    pub fn from_uname(machine: &[u8]) -> Arch {
        Arch::from_uname_in(machine, Endian::NATIVE)
    }

    pub(crate) fn from_uname_in(machine: &[u8], endian: Endian) -> Arch {
        let is_match = |name: &&str| match name.strip_suffix('*') {
            Some(prefix) => machine.starts_with(prefix.as_bytes()),
            None => machine == name.as_bytes(),
        };
        closest(&|info| info.unames.iter().any(is_match), 0, endian)
    }

    pub(crate) fn from_elf(machine: elf::Machine, word_size: u8, endian: Endian) -> Arch {
        // The class only chooses among rows: an x32 binary is a 32-bit file of x86-64 code.
        closest(&|info| info.elf_machine == machine, word_size, endian)
    }

    /// What is known of it.
    #[doc(hidden)]
    pub fn info(self) -> &'static ArchInfo {
        ARCHITECTURES.iter().copied().find(|info| info.id == self).unwrap_or(&UNKNOWN)
    }
}

/// Of the wanted rows, the first of those that come closest to a word size and a byte order.
fn closest(is_wanted: &dyn Fn(&ArchInfo) -> bool, word_size: u8, endian: Endian) -> Arch {
    let rows = ARCHITECTURES.iter().filter(|info| is_wanted(info));
    let best = rows.min_by_key(|info| (info.word_size != word_size, info.endian != endian));
    best.map_or(Arch::Unknown, |info| info.id)
}

/// Reads four little-endian bytes of a binary's code. `None` outside it.
pub(crate) type ReadCode<'a> = dyn Fn(u64) -> Option<u32> + 'a;

/// Reads a word of a thread's stack. `None` outside its copy.
pub(crate) type ReadStack<'a> = dyn Fn(u64) -> Option<u64> + 'a;

/// Finds the addresses that some code, which is at an address, reaches by their distance.
pub(crate) type FindReferences = fn(&[u8], u64, &mut VisitReference<'_>);

/// Takes an address, and where the call or jump to it ends. `None` if code only takes the address.
pub(crate) type VisitReference<'a> = dyn FnMut(u64, Option<u64>) + 'a;

/// All that is known of one architecture. It joins perf's register numbers, which are the bits of
/// `sample_regs_user`, to DWARF's, which every other register number here is.
#[derive(Debug)]
pub struct ArchInfo {
    pub(crate) id: Arch,
    /// What `uname -m` prints. A final `*` stands for any ending.
    pub(crate) unames: &'static [&'static str],
    /// The size of a pointer and of a `long`.
    pub word_size: u8,
    /// The byte order of the stacks and binaries that can be unwound.
    pub(crate) endian: Endian,

    // Binaries.
    pub(crate) elf_machine: elf::Machine,
    /// The bit of a code address that chooses a second instruction set (Thumb, or MIPS16), or 0.
    pub thumb_bit: u64,
    /// The relocations that place DWARF in a kernel module, and how many bytes each changes.
    #[cfg_attr(not(feature = "dwarf"), allow(dead_code))]
    pub(crate) dwarf_relocations: &'static [(elf::RelocationType, Patch, u8)],
    /// Decodes a PLT stub as far as its jump.
    pub(crate) plt_stub: fn(&mut StubReader<'_>) -> Option<StubJump>,
    /// How the resolver's stub at the head of a lazy PLT starts, and its length.
    pub(crate) plt_headers: &'static [(&'static [u8], u64)],
    /// If all that a function does is jump, how far from its start it lands.
    pub(crate) lone_jump: fn(&[u8]) -> Option<i64>,
    /// How far from a program's entry point the call to its C library may end.
    pub(crate) entry_code_len: u64,

    // Registers in samples.
    /// The names that perf prints, between spaces, from this bit of the mask on.
    pub register_names: (u32, &'static str),
    /// What comes before the number of any other register.
    pub register_prefix: char,
    /// The `sample_regs_user` that a recorder asks for. `None` if stacks cannot be unwound.
    pub register_mask: Option<u64>,
    /// The one that it asks for beside a callchain, which lacks the caller of a leaf. Or 0.
    pub link_mask: u64,
    /// Whether the kernel can be asked to follow frame pointers in user space.
    pub has_user_callchains: bool,
    /// The instruction for a system call, and a bit for each register that the kernel does not save
    /// there. A sample in the call has what those held at some earlier interrupt.
    pub(crate) stale_registers: Option<([u8; 4], u64)>,
    /// What a kernel's 32-bit and 64-bit processes are.
    pub(crate) process_archs: [Arch; 2],
    /// The register that each bit of the mask selects.
    pub(crate) dwarf_numbers: &'static [u8],

    // Frames.
    pub(crate) sp: u8,
    pub(crate) fp: u8,
    /// The highest register.
    pub(crate) pc: u8,
    /// The register that holds the return address: on x86, the caller's program counter.
    pub(crate) link: u8,
    pub(crate) calls: CallStyle,
    /// The effect of an instruction, its length, and when it acts. It is told whether the code is Thumb.
    pub(crate) decode: fn(&Instruction, bool) -> (Effect, i32, Timing),
    /// That of the main instruction set. A second one has 2.
    pub(crate) instruction_alignment: u8,
    /// From the 64 bytes around a sampled address, if that lacks the Thumb bit.
    pub(crate) seems_thumb: fn(&[u8; 64]) -> bool,
    /// Whether a call ends at an address, which has its Thumb bit.
    pub(crate) follows_call: fn(&ReadCode<'_>, u64) -> bool,
    /// Whether an address is the one in `runtime.goexit` that a goroutine pretends to be called from.
    pub(crate) ends_goroutine: fn(&ReadCode<'_>, u64) -> bool,
    /// `None` where that is not implemented.
    pub(crate) find_references: Option<FindReferences>,
    /// Whether two bytes are a jump of this distance. Such are too common to search for everywhere.
    pub(crate) is_short_jump: fn([u8; 2], i8) -> bool,
    /// The bytes of stack that a function which starts with this code takes at least.
    pub(crate) least_frame: fn(&[u8]) -> u32,
    /// A frame record is the caller's frame pointer, then the return address. For each way to keep
    /// one: the register that points to it, and how many bytes into it.
    pub(crate) frame_records: &'static [(u8, u64)],
    /// Whether the caller's stack starts right above a record, and not some way above.
    pub(crate) record_ends_frame: bool,
    /// Whether every function that calls keeps a record. Then one without has its caller in the link
    /// register, and no prologue needs to be looked for.
    pub(crate) callers_keep_records: bool,
    /// Another register that may be the frame pointer, which a scan of code must track.
    pub(crate) second_fp: Option<u8>,
    /// A register through which epilogues restore the stack pointer.
    pub(crate) sp_scratch: Option<u8>,
    /// The start and the end of leaf functions that the kernel puts in every process, with no record
    /// of their mapping.
    pub(crate) kernel_helpers: [u64; 2],
    /// Whether binaries have `.ARM.exidx`.
    pub(crate) has_exidx: bool,
    /// Where return addresses may be signed: the sizes of an address space, largest first. The
    /// signature fills the bits above.
    pub(crate) address_bits: &'static [u8],

    // Signals and threads.
    /// Code that calls `sigreturn` or `rt_sigreturn`, and how far above the stack pointer the
    /// interrupted registers then are.
    pub(crate) signal_trampolines: &'static [(&'static [u8], i32)],
    /// That distance for the vDSO's trampolines, without and with `SA_SIGINFO`.
    pub(crate) vdso_trampolines: Option<[i32; 2]>,
    /// Tells those two apart, from the stack pointer. `None` if that is not sure.
    pub(crate) has_siginfo: fn(&ReadStack<'_>, u64) -> Option<bool>,
    /// The register in each word there.
    pub(crate) signal_context: &'static [u8],
    /// The system call `exit`, as `clone` makes it when a thread's function returns.
    pub(crate) thread_exits: &'static [&'static [u8]],
}

impl ArchInfo {
    /// Wraps a number as a register would.
    #[inline]
    pub(crate) fn wrap(&self, value: u64) -> u64 {
        value & (u64::MAX >> (64 - 8 * self.word_size))
    }

    /// Whether code that never returns is unwound from its prologue. Elsewhere frame records serve.
    pub(crate) fn has_prologue_scan(&self) -> bool {
        matches!(self.calls, CallStyle::Link) && !self.callers_keep_records
    }
}

/// Where a call leaves the return address, and so how code without unwind tables is read.
#[derive(Clone, Copy, Debug)]
pub(crate) enum CallStyle {
    /// On the stack. Each function says how many words have been pushed since.
    Push {
        /// At these bytes of a PLT stub.
        in_stub: fn([u8; 2]) -> i32,
        /// At the second of these bytes, if the frame pointer there is still or again the caller's.
        at_edge: fn([u8; 5]) -> Option<i32>,
    },
    /// In the link register.
    Link,
}

/// What a relocation does with a symbol's address.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Patch {
    Set,
    Add,
    Subtract,
}

impl Patch {
    /// In place of a width: that of the LEB128 number which is there.
    pub const LEB128: u8 = 0;
}

/// In a list of registers, one that unwinding has no use for.
const UNUSED: u8 = u8::MAX;

/// A list of the registers below `count`, in their own order.
const fn in_order<const LEN: usize>(mut count: usize) -> [u8; LEN] {
    let mut registers = [UNUSED; LEN];
    while count > 0 {
        count -= 1;
        registers[count] = count as u8;
    }
    registers
}

/// Knows nothing. The other rows take from it what they leave out.
const UNKNOWN: ArchInfo = ArchInfo {
    id: Arch::Unknown,
    unames: &[],
    word_size: 8,
    endian: Endian::Little,
    elf_machine: elf::EM_NONE,
    thumb_bit: 0,
    dwarf_relocations: &[],
    plt_stub: |_| None,
    plt_headers: &[],
    lone_jump: |_| None,
    entry_code_len: 64,
    register_names: (0, ""),
    register_prefix: 'r',
    register_mask: None,
    link_mask: 0,
    has_user_callchains: true,
    stale_registers: None,
    process_archs: [Arch::Unknown; 2],
    dwarf_numbers: &[],
    sp: 0,
    fp: 0,
    pc: 0,
    link: 0,
    calls: CallStyle::Link,
    decode: |_, _| (Effect::DeadEnd, 4, Timing::Always),
    instruction_alignment: 4,
    seems_thumb: |_| false,
    follows_call: |_, _| false,
    ends_goroutine: |_, _| false,
    find_references: None,
    is_short_jump: |_, _| false,
    least_frame: |_| 0,
    frame_records: &[],
    record_ends_frame: true,
    callers_keep_records: false,
    second_fp: None,
    sp_scratch: None,
    kernel_helpers: [0; 2],
    has_exidx: false,
    address_bits: &[],
    signal_trampolines: &[],
    vdso_trampolines: None,
    has_siginfo: |_, _| Some(false),
    signal_context: &[],
    thread_exits: &[],
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_row_hides_another() {
        for info in ARCHITECTURES {
            for name in info.unames {
                let name = name.replace('*', "v7l");
                assert_eq!(Arch::from_uname_in(name.as_bytes(), info.endian), info.id);
            }
            assert_eq!(Arch::from_elf(info.elf_machine, info.word_size, info.endian), info.id);
        }
        assert_eq!(Arch::from_elf(elf::EM_X86_64, 4, Endian::Little), Arch::X86_64);
        assert_eq!(Arch::from_uname(b"x86_6"), Arch::Unknown);
    }
}
