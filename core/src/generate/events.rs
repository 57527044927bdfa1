//! Chooses the events, and encodes samples with whatever fields they have.

use super::random::Random;
use crate::Result;
use crate::format::{
    Attr, BranchSampleType, Context, CpuMode, ReadFormat, SampleId, SampleType as S,
};
use crate::write::{Builder, Encoder};

const NAMES: [&[u8]; 4] = [b"event0", b"event1", b"event2", b"event3"];
pub(super) const KERNEL_START: u64 = 0xffff_ffff_8100_0000;
pub(super) const USER_START: u64 = 0x40_0000;
/// Addresses and mappings are packed into this many bytes, so that they meet and overlap.
pub(super) const SPAN: u64 = 0x8000;

pub(super) fn add(builder: &mut Builder, random: &mut Random) {
    let count = if random.one_in(2) { 1 } else { 2 + random.below(3) as usize };
    // These decide where the ID of a record is, so all events share them.
    let mut shared =
        S::IP | S::TID | S::TIME | random.pick(&[S::IDENTIFIER, S::ID, S::ID | S::IDENTIFIER]);
    shared |= S(random.word() & (S::ADDR | S::STREAM_ID | S::CPU).0);
    let read_format = ReadFormat::ID | ReadFormat(random.word() & 0b1011);
    for &name in &NAMES[..count] {
        let mut attr = Attr { sample_type: shared, read_format, ..Builder::usual_attr(S(0)) };
        (attr.kind, attr.config) =
            (random.pick(&[Attr::KIND_HARDWARE, Attr::KIND_SOFTWARE]), random.below(6));
        attr.period_or_frequency = 1 + random.below(100_000);
        attr.sample_type |= S(random.word() & (S::PERIOD | S::CALLCHAIN).0);
        let rare = ((S::WEIGHT_STRUCT.0 - S::RAW.0) | S::READ.0) & !S::IDENTIFIER.0;
        attr.sample_type |= S(random.word() & random.word() & random.word() & rare);
        if attr.sample_type.has(S::BRANCH_STACK) {
            let index = BranchSampleType(random.word() & BranchSampleType::HW_INDEX.0);
            attr.branch_sample_type = BranchSampleType::ANY | index;
        }
        attr.sample_regs_user = if attr.sample_type.has(S::REGS_USER) { 0x1ff } else { 0 };
        attr.sample_regs_intr = if attr.sample_type.has(S::REGS_INTR) { 0x3 } else { 0 };
        builder.add_event(name, attr);
    }
}

/// What a sample must say. Its other fields are random.
pub(super) struct Facts<'a> {
    pub origin: &'a SampleId,
    pub mode: CpuMode,
    pub period: u64,
    /// The counter's value, with this sample's period.
    pub count: u64,
}

fn address(mode: CpuMode, random: &mut Random) -> u64 {
    random.below(SPAN) + if mode == CpuMode::Kernel { KERNEL_START } else { USER_START }
}

/// Follows `perf_event_open(2)`, and shares no code with the parser that it is to test.
pub(super) fn encode_sample(
    out: &mut Encoder<'_>,
    attr: &Attr,
    facts: &Facts<'_>,
    random: &mut Random,
) -> Result<()> {
    let Facts { origin, mode, period, count } = *facts;
    let (id, ip) = (origin.id.unwrap_or(0), address(mode, random));
    let order = [
        S::IDENTIFIER,
        S::IP,
        S::TID,
        S::TIME,
        S::ADDR,
        S::ID,
        S::STREAM_ID,
        S::CPU,
        S::PERIOD,
        S::READ,
        S::CALLCHAIN,
        S::RAW,
        S::BRANCH_STACK,
        S::REGS_USER,
        S::STACK_USER,
        S::WEIGHT,
        S::DATA_SRC,
        S::TRANSACTION,
        S::REGS_INTR,
        S::PHYS_ADDR,
        S::CGROUP,
        S::DATA_PAGE_SIZE,
        S::CODE_PAGE_SIZE,
        S::AUX,
    ];
    for field in order.into_iter().filter(|&field| attr.sample_type.has(field)) {
        let len = random.below(5);
        let mut addresses = |out: &mut Encoder<'_>, count| {
            out.words((0..count).map(|_| address(CpuMode::User, random)))
        };
        match field {
            S::IDENTIFIER | S::ID | S::STREAM_ID => out.u64(id),
            S::IP => out.u64(ip),
            S::TID => out.pair(origin.pid, origin.tid),
            S::TIME => out.u64(origin.time.unwrap_or(0)),
            S::CPU => out.pair(origin.cpu.unwrap_or(0), 0),
            S::PERIOD => out.u64(period),
            S::READ => {
                let is_group = attr.read_format.has(ReadFormat::GROUP);
                out.u64(if is_group { 1 } else { count })?;
                addresses(out, (attr.read_format.0 & 0b11).count_ones().into())?;
                out.words(is_group.then_some(count).into_iter().chain([id]))
            }
            S::CALLCHAIN if mode == CpuMode::Kernel => {
                out.words([3 + len, Context::KERNEL, ip, Context::USER]).and(addresses(out, len))
            }
            S::CALLCHAIN => out.words([2 + len, Context::USER, ip]).and(addresses(out, len)),
            S::RAW => out.pair(4 + 8 * len as u32, 0).and(addresses(out, len)),
            S::BRANCH_STACK => {
                let has_index = attr.branch_sample_type.has(BranchSampleType::HW_INDEX);
                out.u64(len).and(addresses(out, 3 * len + u64::from(has_index)))
            }
            S::REGS_USER | S::REGS_INTR | S::STACK_USER if len == 0 => out.u64(0),
            S::REGS_USER => {
                out.u64(2).and(addresses(out, attr.sample_regs_user.count_ones().into()))
            }
            S::REGS_INTR => {
                out.u64(2).and(addresses(out, attr.sample_regs_intr.count_ones().into()))
            }
            S::STACK_USER => out.u64(32).and(addresses(out, 4)).and(out.u64(8 * len)),
            S::AUX => out.u64(8 * len).and(addresses(out, len)),
            _ => addresses(out, 1),
        }?;
    }
    Ok(())
}
