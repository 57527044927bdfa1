//! The header that every record starts with.

use super::names::named_numbers;
use crate::bytes::{Bytes, Endian};

/// The type of a record. Those below 64 come from the kernel, and the rest from a recorder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordKind(pub u32);

named_numbers! {
    RecordKind, "Record type":
    MMAP = 1, LOST = 2, COMM = 3, EXIT = 4, THROTTLE = 5, UNTHROTTLE = 6, FORK = 7, READ = 8,
    SAMPLE = 9, MMAP2 = 10, AUX = 11, ITRACE_START = 12, LOST_SAMPLES = 13, SWITCH = 14,
    SWITCH_CPU_WIDE = 15, NAMESPACES = 16, KSYMBOL = 17, BPF_EVENT = 18, CGROUP = 19,
    TEXT_POKE = 20, AUX_OUTPUT_HW_ID = 21, CALLCHAIN_DEFERRED = 22,

    ATTR = 64, EVENT_TYPE = 65, TRACING_DATA = 66, BUILD_ID = 67, FINISHED_ROUND = 68,
    ID_INDEX = 69, AUXTRACE_INFO = 70, AUXTRACE = 71, AUXTRACE_ERROR = 72, THREAD_MAP = 73,
    CPU_MAP = 74, STAT_CONFIG = 75, STAT = 76, STAT_ROUND = 77, EVENT_UPDATE = 78, TIME_CONV = 79,
    FEATURE = 80, COMPRESSED = 81, FINISHED_INIT = 82, COMPRESSED2 = 83, BPF_METADATA = 84,
    SCHEDSTAT_CPU = 85, SCHEDSTAT_DOMAIN = 86,

    SIMPLEPERF_KERNEL_SYMBOL = 32769, SIMPLEPERF_DSO = 32770, SIMPLEPERF_SYMBOL = 32771,
    SIMPLEPERF_SPLIT = 32772, SIMPLEPERF_SPLIT_END = 32773, SIMPLEPERF_EVENT_ID = 32774,
    SIMPLEPERF_CALLCHAIN = 32775, SIMPLEPERF_UNWINDING_RESULT = 32776,
    SIMPLEPERF_TRACING_DATA = 32777, SIMPLEPERF_DEBUG = 32778,
}

impl RecordKind {
    /// A sample that an earlier file of the recording had too. It only moves the values of the
    /// counters that it reads. No file has this type, which is too large for one.
    #[doc(hidden)]
    pub const REPEATED_SAMPLE: RecordKind = RecordKind(1 << 16);

    /// Whether the kernel defines this type. Only such records have a time and an event.
    #[inline]
    pub fn is_kernel(self) -> bool {
        self.0 < 64
    }

    /// Whether simpleperf defines this type.
    #[inline]
    pub fn is_simpleperf(self) -> bool {
        (32769..33024).contains(&self.0)
    }
}

/// What the processor was running when a record was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CpuMode {
    /// Not recorded.
    Unknown = 0,
    /// The kernel.
    Kernel = 1,
    /// A process.
    User = 2,
    /// The hypervisor.
    Hypervisor = 3,
    /// The kernel of a virtual machine.
    GuestKernel = 4,
    /// A process in a virtual machine.
    GuestUser = 5,
}

impl CpuMode {
    #[inline]
    pub(crate) fn from_misc(misc: u16) -> CpuMode {
        match misc & 7 {
            1 => CpuMode::Kernel,
            2 => CpuMode::User,
            3 => CpuMode::Hypervisor,
            4 => CpuMode::GuestKernel,
            5 => CpuMode::GuestUser,
            _ => CpuMode::Unknown,
        }
    }
}

/// One record, not yet parsed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record<'a> {
    /// The type.
    pub kind: RecordKind,
    /// The [`CpuMode`], and flags that depend on the type.
    pub misc: u16,
    /// All that follows the header.
    pub body: &'a [u8],
    /// The byte order of the body.
    pub endian: Endian,
}

impl<'a> Record<'a> {
    /// The length of the header.
    pub const HEADER_SIZE: usize = 8;

    /// The type, the flags and the whole length that a header states.
    #[inline]
    pub(crate) fn parse_header(bytes: &[u8], endian: Endian) -> Option<(RecordKind, u16, usize)> {
        let mut header = Bytes::new(bytes.first_chunk::<8>()?, endian);
        let (kind, misc, size) = (RecordKind(header.u32()?), header.u16()?, header.u16()?);
        if kind.is_simpleperf() {
            return Some((kind, 0, usize::from(misc) << 16 | usize::from(size)));
        }
        Some((kind, misc, size.into()))
    }

    /// The record at the start of `bytes`, if all of it is there.
    #[inline]
    pub fn parse(bytes: &'a [u8], endian: Endian) -> Option<Record<'a>> {
        let (kind, misc, size) = Self::parse_header(bytes, endian)?;
        Some(Record { kind, misc, body: bytes.get(Self::HEADER_SIZE..size)?, endian })
    }

    /// The records that follow each other in `bytes`, up to the first that is not whole.
    #[doc(hidden)]
    #[inline]
    pub fn all(mut bytes: &'a [u8], endian: Endian) -> impl Iterator<Item = Record<'a>> {
        core::iter::from_fn(move || {
            Record::parse(bytes, endian).inspect(|record| bytes = &bytes[record.size()..])
        })
    }

    /// The length with the header.
    #[inline]
    pub fn size(&self) -> usize {
        Self::HEADER_SIZE + self.body.len()
    }

    /// What the processor was running.
    #[inline]
    pub fn cpu_mode(&self) -> CpuMode {
        CpuMode::from_misc(self.misc)
    }

    /// A reader of the body.
    #[doc(hidden)]
    #[inline]
    pub fn bytes(&self) -> Bytes<'a> {
        Bytes::new(self.body, self.endian)
    }

    /// A reader of the body, if the record has one of these types.
    pub(crate) fn bytes_if(&self, kinds: &[RecordKind]) -> Option<Bytes<'a>> {
        kinds.contains(&self.kind).then(|| self.bytes())
    }
}
