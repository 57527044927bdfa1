//! The small records that the kernel sends beside samples.

use super::{Record, RecordKind, Words};
use crate::bytes::until_nul;

/// The bit of `misc` that marks an exec, a synthesized fork, and a switch out.
pub(crate) const MISC_VARIANT: u16 = 1 << 13;

/// `PERF_RECORD_MISC_LOST_SAMPLES_BPF`.
const MISC_BPF: u16 = 1 << 15;

/// A thread got a name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Comm<'a> {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The name.
    pub name: &'a [u8],
    /// Whether the cause is an exec. Kernels before 3.16 do not tell.
    pub is_exec: bool,
}

impl<'a> Comm<'a> {
    /// Parses a `COMM` record.
    pub fn parse(record: &Record<'a>) -> Option<Self> {
        let mut bytes = record.bytes_if(&[RecordKind::COMM])?;
        let (pid, tid, is_exec) = (bytes.u32()?, bytes.u32()?, record.misc & MISC_VARIANT != 0);
        Some(Comm { pid, tid, name: until_nul(bytes.rest()), is_exec })
    }
}

/// A thread began or ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Task {
    /// The process.
    pub pid: u32,
    /// The parent's process.
    pub parent_pid: u32,
    /// The thread.
    pub tid: u32,
    /// The parent thread.
    pub parent_tid: u32,
    /// Nanoseconds.
    pub time: u64,
    /// Whether the recorder made up this fork, for a thread that was already running.
    pub is_synthesized: bool,
}

impl Task {
    /// Parses a `FORK` or `EXIT` record.
    pub fn parse(record: &Record<'_>) -> Option<Self> {
        let mut bytes = record.bytes_if(&[RecordKind::FORK, RecordKind::EXIT])?;
        Some(Task {
            pid: bytes.u32()?,
            parent_pid: bytes.u32()?,
            tid: bytes.u32()?,
            parent_tid: bytes.u32()?,
            time: bytes.u64()?,
            is_synthesized: record.misc & MISC_VARIANT != 0,
        })
    }
}

/// Records were lost, because the ring buffer was full or the hardware dropped them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lost {
    /// The counter that noticed. `LOST_SAMPLES` has it in its trailer instead.
    pub id: Option<u64>,
    /// How many.
    pub count: u64,
    /// The samples that a BPF filter dropped as it was asked to. They are not in `count`.
    pub filtered: u64,
}

impl Lost {
    /// Parses a `LOST` or `LOST_SAMPLES` record.
    pub fn parse(record: &Record<'_>) -> Option<Self> {
        let mut bytes = record.bytes_if(&[RecordKind::LOST, RecordKind::LOST_SAMPLES])?;
        let id = super::layout::word_if(record.kind == RecordKind::LOST, &mut bytes)?;
        let stated = bytes.u64()?;
        let is_filtered = record.kind == RecordKind::LOST_SAMPLES && record.misc & MISC_BPF != 0;
        let filtered = if is_filtered { stated } else { 0 };
        Some(Lost { id, count: stated - filtered, filtered })
    }
}

/// The thread in the record's trailer got or left a processor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Switch {
    /// Whether it left.
    pub is_out: bool,
    /// Whether it left while it could still run.
    pub is_preempted: bool,
    /// The process and thread that ran before or runs next, in a recording of whole CPUs.
    pub other: Option<(u32, u32)>,
}

impl Switch {
    /// Parses a `SWITCH` or `SWITCH_CPU_WIDE` record.
    pub fn parse(record: &Record<'_>) -> Option<Self> {
        let mut bytes = record.bytes_if(&[RecordKind::SWITCH, RecordKind::SWITCH_CPU_WIDE])?;
        Some(Switch {
            is_out: record.misc & MISC_VARIANT != 0,
            is_preempted: record.misc & 1 << 14 != 0,
            other: match record.kind {
                RecordKind::SWITCH => None,
                _ => Some((bytes.u32()?, bytes.u32()?)),
            },
        })
    }
}

/// The kernel made or freed a function, such as a BPF program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelSymbol<'a> {
    /// The first address.
    pub start: u64,
    /// The length in bytes.
    pub len: u32,
    /// 1 for BPF, and 2 for a trampoline.
    pub kind: u16,
    /// Whether the function is gone.
    pub is_removed: bool,
    /// The name.
    pub name: &'a [u8],
}

impl<'a> KernelSymbol<'a> {
    /// Parses a `KSYMBOL` record.
    pub fn parse(record: &Record<'a>) -> Option<Self> {
        let mut bytes = record.bytes_if(&[RecordKind::KSYMBOL])?;
        Some(KernelSymbol {
            start: bytes.u64()?,
            len: bytes.u32()?,
            kind: bytes.u16()?,
            is_removed: bytes.u16()? & 1 != 0,
            name: until_nul(bytes.rest()),
        })
    }
}

/// The user part of the callchains of earlier samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeferredCallchain<'a> {
    /// The last word of those samples' callchains.
    pub cookie: u64,
    /// Addresses, innermost first.
    pub callchain: Words<'a>,
}

impl<'a> DeferredCallchain<'a> {
    /// Parses a `CALLCHAIN_DEFERRED` record.
    pub fn parse(record: &Record<'a>) -> Option<Self> {
        let mut bytes = record.bytes_if(&[RecordKind::CALLCHAIN_DEFERRED])?;
        let (cookie, count) = (bytes.u64()?, bytes.u64()?);
        Some(DeferredCallchain { cookie, callchain: Words::read(&mut bytes, count)? })
    }
}
