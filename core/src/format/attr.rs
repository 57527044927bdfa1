//! `perf_event_attr`: what an event counts, and what its records hold.

use crate::bytes::{Bytes, Endian};

macro_rules! flag_set {
    ($(#[$meta:meta])* $name:ident, $prefix:literal: $($flag:ident = $bit:literal),* $(,)?) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name(pub u64);

        impl $name {
            $(
                #[doc = concat!("The kernel's `", $prefix, stringify!($flag), "`.")]
                pub const $flag: Self = Self(1 << $bit);
            )*

            /// Whether any of `flags` is set.
            #[inline]
            pub const fn has(self, flags: Self) -> bool {
                self.0 & flags.0 != 0
            }

            /// Sets or clears `flags`.
            pub fn set(&mut self, flags: Self, on: bool) {
                self.0 = if on { self.0 | flags.0 } else { self.0 & !flags.0 };
            }

            /// The names of the known flags that are set, lowest bit first.
            pub fn names(self) -> impl Iterator<Item = &'static str> {
                const NAMES: &[(u8, &str)] = &[$(($bit, stringify!($flag))),*];
                NAMES.iter().filter(move |(bit, _)| self.0 >> bit & 1 != 0).map(|&(_, name)| name)
            }
        }

        impl core::ops::BitOr for $name {
            type Output = Self;

            #[inline]
            fn bitor(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }
        }

        impl core::ops::BitOrAssign for $name {
            fn bitor_assign(&mut self, other: Self) {
                self.0 |= other.0;
            }
        }
    };
}

flag_set! {
    /// The fields that an event's samples hold.
    SampleType, "PERF_SAMPLE_":
    IP = 0, TID = 1, TIME = 2, ADDR = 3, READ = 4, CALLCHAIN = 5, ID = 6, CPU = 7, PERIOD = 8,
    STREAM_ID = 9, RAW = 10, BRANCH_STACK = 11, REGS_USER = 12, STACK_USER = 13, WEIGHT = 14,
    DATA_SRC = 15, IDENTIFIER = 16, TRANSACTION = 17, REGS_INTR = 18, PHYS_ADDR = 19, AUX = 20,
    CGROUP = 21, DATA_PAGE_SIZE = 22, CODE_PAGE_SIZE = 23, WEIGHT_STRUCT = 24,
}

flag_set! {
    /// The fields that a reading of a counter holds.
    ReadFormat, "PERF_FORMAT_":
    TOTAL_TIME_ENABLED = 0, TOTAL_TIME_RUNNING = 1, ID = 2, GROUP = 3, LOST = 4,
}

flag_set! {
    /// Which branches a branch stack holds, and what is stored with them.
    BranchSampleType, "PERF_SAMPLE_BRANCH_":
    USER = 0, KERNEL = 1, HV = 2, ANY = 3, ANY_CALL = 4, ANY_RETURN = 5, IND_CALL = 6,
    ABORT_TX = 7, IN_TX = 8, NO_TX = 9, COND = 10, CALL_STACK = 11, IND_JUMP = 12, CALL = 13,
    NO_FLAGS = 14, NO_CYCLES = 15, TYPE_SAVE = 16, HW_INDEX = 17, PRIV_SAVE = 18, COUNTERS = 19,
}

flag_set! {
    /// The one-bit fields of an attribute, numbered as a little-endian machine stores them.
    AttrFlags, "perf_event_attr field ":
    DISABLED = 0, INHERIT = 1, PINNED = 2, EXCLUSIVE = 3, EXCLUDE_USER = 4, EXCLUDE_KERNEL = 5,
    EXCLUDE_HV = 6, EXCLUDE_IDLE = 7, MMAP = 8, COMM = 9, FREQ = 10, INHERIT_STAT = 11,
    ENABLE_ON_EXEC = 12, TASK = 13, WATERMARK = 14, MMAP_DATA = 17, SAMPLE_ID_ALL = 18,
    EXCLUDE_HOST = 19, EXCLUDE_GUEST = 20, EXCLUDE_CALLCHAIN_KERNEL = 21,
    EXCLUDE_CALLCHAIN_USER = 22, MMAP2 = 23, COMM_EXEC = 24, USE_CLOCKID = 25, CONTEXT_SWITCH = 26,
    WRITE_BACKWARD = 27, NAMESPACES = 28, KSYMBOL = 29, BPF_EVENT = 30, AUX_OUTPUT = 31,
    CGROUP = 32, TEXT_POKE = 33, BUILD_ID = 34, INHERIT_THREAD = 35, REMOVE_ON_EXEC = 36,
    SIGTRAP = 37, DEFER_CALLCHAIN = 38, DEFER_OUTPUT = 39,
}

const PRECISE_IP_SHIFT: u32 = 15;

impl AttrFlags {
    /// How little skid was asked for, from 0 to 3.
    pub fn precise_ip(self) -> u8 {
        (self.0 >> PRECISE_IP_SHIFT & 3) as u8
    }

    /// Asks for a level of skid, from 0 to 3.
    pub fn set_precise_ip(&mut self, level: u8) {
        self.0 = self.0 & !(3 << PRECISE_IP_SHIFT) | u64::from(level & 3) << PRECISE_IP_SHIFT;
    }

    /// Converts to or from the stored word. A big-endian compiler lays out bit fields from the
    /// top, which reverses their order but not the two bits within `precise_ip`.
    fn stored(self, endian: Endian, loading: bool) -> AttrFlags {
        let swap_precise = |mut flags: AttrFlags| {
            flags.set_precise_ip(flags.precise_ip().reverse_bits() >> 6);
            flags
        };
        match endian {
            Endian::Little => self,
            Endian::Big if loading => swap_precise(AttrFlags(self.0.reverse_bits())),
            Endian::Big => AttrFlags(swap_precise(self).0.reverse_bits()),
        }
    }
}

/// An event's attribute. `perf_event_open(2)` explains each field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attr {
    /// The PMU: one of the `KIND_` constants, or a number from sysfs.
    pub kind: u32,
    /// The stored length in bytes. Zero stands for the first version's 64.
    pub size: u32,
    /// Which event of the PMU.
    pub config: u64,
    /// The events between samples, or with [`AttrFlags::FREQ`] the samples a second.
    pub period_or_frequency: u64,
    /// The fields of each sample.
    pub sample_type: SampleType,
    /// The fields of each reading.
    pub read_format: ReadFormat,
    /// The bit fields.
    pub flags: AttrFlags,
    /// The samples, or with [`AttrFlags::WATERMARK`] the bytes, that wake the reader.
    pub wakeup: u32,
    /// The accesses that trigger a breakpoint.
    pub breakpoint_type: u32,
    /// Extends `config`, or holds a breakpoint's address.
    pub config1: u64,
    /// Extends `config`, or holds a breakpoint's length.
    pub config2: u64,
    /// What branch stacks hold.
    pub branch_sample_type: BranchSampleType,
    /// One bit for each user register in a sample.
    pub sample_regs_user: u64,
    /// The bytes of user stack in a sample.
    pub sample_stack_user: u32,
    /// The clock of timestamps, with [`AttrFlags::USE_CLOCKID`].
    pub clock_id: i32,
    /// One bit for each register at the interrupt.
    pub sample_regs_intr: u64,
    /// The bytes of AUX data that wake the reader.
    pub aux_watermark: u32,
    /// The most frames in a callchain.
    pub sample_max_stack: u16,
    /// The bytes of AUX data in a sample.
    pub aux_sample_size: u32,
    /// Whether AUX tracing starts paused (1), and an overflow pauses (2) or resumes it (4).
    pub aux_action: u32,
    /// Data for `SIGTRAP`.
    pub sig_data: u64,
    /// Extends `config`.
    pub config3: u64,
    /// Extends `config`.
    pub config4: u64,
}

impl Attr {
    /// The `sample_max_stack` of an event whose recorder unwound its callchains, with no such limit.
    pub const UNWOUND: u16 = u16::MAX;
    /// A generic hardware event, such as `cycles`.
    pub const KIND_HARDWARE: u32 = 0;
    /// An event that the kernel counts itself, such as `cpu-clock`.
    pub const KIND_SOFTWARE: u32 = 1;
    /// A tracepoint.
    pub const KIND_TRACEPOINT: u32 = 2;
    /// A generic cache event.
    pub const KIND_CACHE: u32 = 3;
    /// An event by its number in the processor's manual.
    pub const KIND_RAW: u32 = 4;
    /// A hardware breakpoint.
    pub const KIND_BREAKPOINT: u32 = 5;

    /// The length of the first version.
    pub(crate) const MIN_SIZE: usize = 64;
    /// The length up to the last field that perfcore sets and writes.
    #[doc(hidden)]
    pub const KNOWN_SIZE: usize = 136;
    /// The length up to the last field that it reads.
    const READ_SIZE: usize = 144;

    /// The most frames in a callchain: the event's own limit, or else the kernel's usual one.
    pub fn frame_limit(&self) -> u16 {
        if self.sample_max_stack == 0 { 127 } else { self.sample_max_stack }
    }

    /// Reads an attribute of any version. Fields that it lacks are zero, and unknown ones are
    /// skipped. `None` if the bytes are fewer than any version has.
    pub fn parse(stored: &[u8], endian: Endian) -> Option<Attr> {
        let size = Bytes::new(stored.get(4..Self::MIN_SIZE)?, endian).u32()?;
        let len = (size as usize).clamp(Self::MIN_SIZE, Self::READ_SIZE).min(stored.len());
        let mut padded = [0; Self::READ_SIZE];
        padded[..len].copy_from_slice(&stored[..len]);
        let mut bytes = Bytes::new(&padded, endian);
        Some(Attr {
            kind: bytes.u32()?,
            size: bytes.u32()?,
            config: bytes.u64()?,
            period_or_frequency: bytes.u64()?,
            sample_type: SampleType(bytes.u64()?),
            read_format: ReadFormat(bytes.u64()?),
            flags: AttrFlags(bytes.u64()?).stored(endian, true),
            wakeup: bytes.u32()?,
            breakpoint_type: bytes.u32()?,
            config1: bytes.u64()?,
            config2: bytes.u64()?,
            branch_sample_type: BranchSampleType(bytes.u64()?),
            sample_regs_user: bytes.u64()?,
            sample_stack_user: bytes.u32()?,
            clock_id: bytes.i32()?,
            sample_regs_intr: bytes.u64()?,
            aux_watermark: bytes.u32()?,
            sample_max_stack: bytes.split(4)?.u16()?,
            aux_sample_size: bytes.u32()?,
            aux_action: stored_bits(bytes.u32()?, endian),
            sig_data: bytes.u64()?,
            config3: bytes.u64()?,
            config4: bytes.u64()?,
        })
    }

    /// The stored form, as the kernel and perf.data take it. Only the first `size` bytes count.
    #[doc(hidden)]
    pub fn to_bytes(&self, endian: Endian) -> [u8; Self::KNOWN_SIZE] {
        let fields: [(usize, u64); 23] = [
            (4, self.kind.into()),
            (4, self.size.into()),
            (8, self.config),
            (8, self.period_or_frequency),
            (8, self.sample_type.0),
            (8, self.read_format.0),
            (8, self.flags.stored(endian, false).0),
            (4, self.wakeup.into()),
            (4, self.breakpoint_type.into()),
            (8, self.config1),
            (8, self.config2),
            (8, self.branch_sample_type.0),
            (8, self.sample_regs_user),
            (4, self.sample_stack_user.into()),
            (4, self.clock_id.cast_unsigned().into()),
            (8, self.sample_regs_intr),
            (4, self.aux_watermark.into()),
            (2, self.sample_max_stack.into()),
            (2, 0),
            (4, self.aux_sample_size.into()),
            (4, stored_bits(self.aux_action, endian).into()),
            (8, self.sig_data),
            (8, self.config3),
        ];
        let mut stored = [0; Self::KNOWN_SIZE];
        let mut at = 0;
        for (len, value) in fields {
            endian.store(value, &mut stored[at..at + len]);
            at += len;
        }
        stored
    }

    /// Every field, as this machine's `struct perf_event_attr` has them, and then zeros.
    #[doc(hidden)]
    pub fn to_native_words(&self) -> [u64; 32] {
        let mut words = [0; 32];
        let known = self.to_bytes(Endian::NATIVE);
        let known = known.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
        words.iter_mut().zip(known.chain([self.config4])).for_each(|(slot, word)| *slot = word);
        words
    }
}

/// Converts a word of one-bit fields to or from its stored form.
fn stored_bits(bits: u32, endian: Endian) -> u32 {
    if endian == Endian::Big { bits.reverse_bits() } else { bits }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_attribute_reads_back_in_either_byte_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut stored = [0; Attr::KNOWN_SIZE];
            random.fill(&mut stored);
            let attr = Attr { size: 136, ..Attr::parse(&stored, Endian::Little).unwrap() };
            for endian in [Endian::Little, Endian::Big] {
                assert_eq!(Attr::parse(&attr.to_bytes(endian), endian), Some(attr));
            }
        }
    }

    #[test]
    fn big_endian_bit_fields_start_at_the_top() {
        let mut stored = [0; 64];
        // `disabled`, and the high bit of `precise_ip`, which is the 16th field bit.
        stored[40..42].copy_from_slice(&[0x80, 0x01]);
        let flags = Attr::parse(&stored, Endian::Big).unwrap().flags;
        assert!(flags.names().eq(["DISABLED"]));
        assert_eq!(flags.precise_ip(), 2);
    }

    #[test]
    fn fields_past_the_stored_size_are_zero() {
        let mut stored = [0xff; 144];
        stored[4..8].copy_from_slice(&72u32.to_le_bytes());
        let attr = Attr::parse(&stored, Endian::Little).unwrap();
        assert_eq!((attr.config2, attr.branch_sample_type.0), (u64::MAX, 0));
    }
}
