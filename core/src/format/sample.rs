//! `PERF_RECORD_SAMPLE`.

use super::layout::word_if;
use super::{BranchSampleType, CpuMode, Reading, Record, RecordKind, SampleId, SampleLayout};
use super::{SampleType as S, Words};
use crate::bytes::{Bytes, Endian};

/// One sample. A field that its event does not record is `None` or empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// Who made the sample, and when.
    pub origin: SampleId,
    /// The address of the instruction.
    pub ip: Option<u64>,
    /// The address of the data that it touched.
    pub data_address: Option<u64>,
    /// The events that this sample stands for.
    pub period: u64,
    /// The values of the counters.
    pub reading: Option<Reading<'a>>,
    /// Addresses, innermost first, with a [`Context`] marker before each part.
    pub callchain: Words<'a>,
    /// A tracepoint's fields, or other data that depends on the PMU.
    pub raw: &'a [u8],
    /// The last branches taken.
    pub branches: Option<BranchStack<'a>>,
    /// The registers of the process.
    pub user_registers: Option<RegisterDump<'a>>,
    /// The top of the process's stack.
    pub user_stack: StackCopy<'a>,
    /// A cost, such as a latency. With `WEIGHT_STRUCT` it packs a 32-bit and two 16-bit costs.
    pub weight: Option<u64>,
    /// Where in the memory hierarchy the data was.
    pub data_source: Option<u64>,
    /// Why a memory transaction aborted.
    pub transaction: Option<u64>,
    /// The registers at the interrupt.
    pub interrupt_registers: Option<RegisterDump<'a>>,
    /// The physical address of the data.
    pub physical_address: Option<u64>,
    /// The ID of the thread's cgroup.
    pub cgroup: Option<u64>,
    /// The size of the data's page.
    pub data_page_size: Option<u64>,
    /// The size of the instruction's page.
    pub code_page_size: Option<u64>,
    /// A snapshot of a hardware trace.
    pub aux: &'a [u8],
}

impl<'a> Sample<'a> {
    /// Parses a sample of the event that has this layout.
    #[inline]
    pub fn parse(record: &Record<'a>, layout: &SampleLayout) -> Option<Sample<'a>> {
        let mut sample = Sample::default();
        sample.fill(record, layout).map(|_| sample)
    }

    /// The same for a default sample, which saves moving it. Returns the bytes after its fields.
    #[inline(always)]
    pub(crate) fn fill(&mut self, record: &Record<'a>, layout: &SampleLayout) -> Option<usize> {
        let bytes = &mut (record.kind == RecordKind::SAMPLE).then(|| record.bytes())?;
        let fields = layout.fields;
        let identifier = word_if(fields.has(S::IDENTIFIER), bytes)?;
        let ip = word_if(fields.has(S::IP), bytes)?;
        let mut origin = SampleId::parse_start(bytes, fields)?;
        let data_address = word_if(fields.has(S::ADDR), bytes)?;
        origin.parse_end(bytes, fields)?;
        origin.id = identifier.or(origin.id);
        let period = word_if(fields.has(S::PERIOD), bytes)?.unwrap_or(layout.default_period);
        (self.origin, self.ip, self.data_address, self.period) = (origin, ip, data_address, period);
        if fields.has(S::READ) {
            let mut rest = *bytes;
            self.reading = Some(Reading::read(&mut rest, layout.read_format)?);
            *bytes = rest;
        }
        if let Some(count) = word_if(fields.has(S::CALLCHAIN), bytes)? {
            self.callchain = Words::read(bytes, count)?;
        }
        if fields.0 & !S::IDENTIFIER.0 >= S::RAW.0 {
            return self.parse_rare_fields(*bytes, layout);
        }
        Some(bytes.rest().len())
    }

    /// The costs in `weight`: three with `WEIGHT_STRUCT` among the event's `fields`, and else one.
    pub fn weights(&self, fields: S) -> (u64, u16, u16) {
        let word = self.weight.unwrap_or(0);
        match fields.has(S::WEIGHT_STRUCT) {
            true => (word & 0xffff_ffff, (word >> 32) as u16, (word >> 48) as u16),
            false => (word, 0, 0),
        }
    }

    /// The process's part of the callchain, without its marker.
    #[doc(hidden)]
    pub fn user_callchain(&self, mode: CpuMode) -> Words<'a> {
        let marker = self.callchain.iter().position(|word| word == Context::USER);
        let is_unmarked = self.callchain.get(0).is_some_and(|it| Context::from_word(it).is_none());
        let first = marker.map(|at| at + 1).or((is_unmarked && mode == CpuMode::User).then_some(0));
        let part = self.callchain.skip(first.unwrap_or(usize::MAX));
        if part.get(0) == Some(Context::USER_DEFERRED) { Words::default() } else { part }
    }

    fn parse_rare_fields(&mut self, mut bytes: Bytes<'a>, layout: &SampleLayout) -> Option<usize> {
        let (bytes, fields) = (&mut bytes, layout.fields);
        if fields.has(S::RAW) {
            let len = bytes.u32()?;
            self.raw = bytes.take(len)?;
        }
        if fields.has(S::BRANCH_STACK) {
            self.branches = Some(BranchStack::read(bytes, layout.branch_type)?);
        }
        if fields.has(S::REGS_USER) {
            self.user_registers = RegisterDump::read(bytes, layout.user_register_count)?;
        }
        if let Some(reserved @ 1..) = word_if(fields.has(S::STACK_USER), bytes)? {
            let mut copy = bytes.split(reserved)?;
            self.user_stack = StackCopy { bytes: copy.take(bytes.u64()?)?, reserved };
        }
        self.weight = word_if(fields.has(S::WEIGHT | S::WEIGHT_STRUCT), bytes)?;
        self.data_source = word_if(fields.has(S::DATA_SRC), bytes)?;
        self.transaction = word_if(fields.has(S::TRANSACTION), bytes)?;
        if fields.has(S::REGS_INTR) {
            self.interrupt_registers = RegisterDump::read(bytes, layout.interrupt_register_count)?;
        }
        self.physical_address = word_if(fields.has(S::PHYS_ADDR), bytes)?;
        self.cgroup = word_if(fields.has(S::CGROUP), bytes)?;
        self.data_page_size = word_if(fields.has(S::DATA_PAGE_SIZE), bytes)?;
        self.code_page_size = word_if(fields.has(S::CODE_PAGE_SIZE), bytes)?;
        if let Some(len) = word_if(fields.has(S::AUX), bytes)? {
            self.aux = bytes.take(len)?;
        }
        Some(bytes.rest().len())
    }
}

/// A marker in a callchain, which says whose addresses follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Context {
    /// Addresses of code that ran in this mode.
    Mode(CpuMode),
    /// A cookie, which a later [`DeferredCallchain`](super::DeferredCallchain) also has.
    Deferred,
}

impl Context {
    /// The word that starts the kernel's part of a callchain.
    pub const KERNEL: u64 = -128i64 as u64;
    /// The word that starts the process's part.
    pub const USER: u64 = -512i64 as u64;
    /// The word that starts the hypervisor's part.
    pub const HYPERVISOR: u64 = -32i64 as u64;
    /// The word that starts the part of a virtual machine's kernel.
    pub const GUEST_KERNEL: u64 = -2176i64 as u64;
    /// The word that starts the part of a process in a virtual machine.
    pub const GUEST_USER: u64 = -2560i64 as u64;
    /// The word before the cookie of a deferred part.
    pub const USER_DEFERRED: u64 = -640i64 as u64;

    /// `None` if the word is an address.
    #[inline]
    pub fn from_word(word: u64) -> Option<Context> {
        const LOWEST: u64 = -4095i64 as u64;
        Some(Context::Mode(match word {
            ..LOWEST => return None,
            Self::USER_DEFERRED => return Some(Context::Deferred),
            Self::KERNEL => CpuMode::Kernel,
            Self::USER => CpuMode::User,
            Self::HYPERVISOR => CpuMode::Hypervisor,
            Self::GUEST_KERNEL => CpuMode::GuestKernel,
            Self::GUEST_USER => CpuMode::GuestUser,
            _ => CpuMode::Unknown,
        }))
    }
}

impl Words<'_> {
    /// The addresses in a callchain, which are its words without the markers.
    #[doc(hidden)]
    pub fn frame_count(&self) -> usize {
        self.iter().filter(|&word| Context::from_word(word).is_none()).count()
    }
}

/// The registers that an event's mask selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RegisterDump<'a> {
    /// 1 for 32-bit code, and 2 for 64-bit code.
    pub abi: u64,
    /// One value for each bit of the mask, lowest bit first.
    pub values: Words<'a>,
}

impl<'a> RegisterDump<'a> {
    /// The inner `None` is for a thread with no such registers, as a kernel thread.
    fn read(bytes: &mut Bytes<'a>, count: u8) -> Option<Option<Self>> {
        match bytes.u64()? {
            0 => Some(None),
            abi => Some(Some(RegisterDump { abi, values: Words::read(bytes, count.into())? })),
        }
    }
}

/// A copy of a stack, from the stack pointer up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackCopy<'a> {
    /// The bytes that could be copied.
    pub bytes: &'a [u8],
    /// The room that the sample has for them.
    pub reserved: u64,
}

/// The branches that the processor took last, newest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BranchStack<'a> {
    pub(crate) hardware_index: Option<u64>,
    pub(crate) entries: Words<'a>,
    pub(crate) counters: Words<'a>,
    endian: Endian,
}

/// One entry of a [`BranchStack`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Branch {
    /// The address of the branch.
    pub from: u64,
    /// Where it went.
    pub to: u64,
    /// Whether it was predicted, where the processor tells.
    pub predicted: Option<bool>,
    /// Whether it ran in a memory transaction.
    pub in_transaction: bool,
    /// Whether it aborted one.
    pub aborted: bool,
    /// The cycles since the branch before, or 0.
    pub cycles: u16,
    /// A `PERF_BR_` type, or 0.
    pub kind: u8,
    /// A `PERF_BR_NEW_` type, if `kind` is `PERF_BR_EXTEND_ABI`.
    pub new_kind: u8,
    /// A `PERF_BR_SPEC_` outcome, or 0.
    pub speculation: u8,
    /// A `PERF_BR_PRIV_` level, or 0.
    pub privilege: u8,
    /// How often each event of the group occurred since the branch before, packed, or 0.
    pub counters: u64,
}

impl<'a> BranchStack<'a> {
    fn read(bytes: &mut Bytes<'a>, kind: BranchSampleType) -> Option<Self> {
        let count = bytes.u64()?;
        let counters = if kind.has(BranchSampleType::COUNTERS) { count } else { 0 };
        Some(BranchStack {
            hardware_index: word_if(kind.has(BranchSampleType::HW_INDEX), bytes)?,
            entries: Words::read(bytes, count.checked_mul(3)?)?,
            counters: Words::read(bytes, counters)?,
            endian: bytes.endian(),
        })
    }

    /// Where the newest branch was in the processor's own buffer.
    pub fn hardware_index(&self) -> Option<u64> {
        self.hardware_index
    }

    /// Each branch.
    pub fn iter(&self) -> impl Iterator<Item = Branch> + use<'a> {
        let (mut words, mut counters) = (self.entries.iter(), self.counters.iter());
        let endian = self.endian;
        core::iter::from_fn(move || {
            let (from, to, flags) = (words.next()?, words.next()?, words.next()?);
            let field = |first: u32, width: u32| {
                // Bit fields start at the top of a big-endian word.
                let shift = if endian == Endian::Big { 64 - first - width } else { first };
                flags >> shift & ((1 << width) - 1)
            };
            Some(Branch {
                from,
                to,
                predicted: (field(0, 2) != 0).then_some(field(1, 1) != 0),
                in_transaction: field(2, 1) != 0,
                aborted: field(3, 1) != 0,
                cycles: field(4, 16) as u16,
                kind: field(20, 4) as u8,
                speculation: field(24, 2) as u8,
                new_kind: field(26, 4) as u8,
                privilege: field(30, 3) as u8,
                counters: counters.next().unwrap_or(0),
            })
        })
    }
}
