//! Every field of a sample.

use perfcore_core::format::{Attr, BranchSampleType, ReadFormat, Record, RecordKind, Sample};
use perfcore_core::format::{SampleLayout, SampleType as S};
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Heap, collections};

/// Each field as `perf_event_open(2)` lays it out, in words.
const FIELDS: &[(S, &[u64])] = &[
    (S::IDENTIFIER, &[4]),
    (S::IP, &[0x10]),
    (S::TID, &[2 << 32 | 2]),
    (S::TIME, &[30]),
    (S::ADDR, &[0x40]),
    (S::ID, &[4]),
    (S::STREAM_ID, &[5]),
    (S::CPU, &[0]),
    (S::PERIOD, &[1 << 50]),
    (S::READ, &[1, 70, 4, 0]),
    (S::CALLCHAIN, &[2, 0x80, 0x81]),
    (S::RAW, &[4 << 32 | 4]),
    (S::BRANCH_STACK, &[1, 77, 0x90, 0x91, 0, 78]),
    (S::REGS_USER, &[2, 0xa0, 0xa1]),
    (S::STACK_USER, &[16, !0, 0, 8]),
    (S::WEIGHT, &[12]),
    (S::DATA_SRC, &[13]),
    (S::TRANSACTION, &[14]),
    (S::REGS_INTR, &[1, 0xb0]),
    (S::PHYS_ADDR, &[16]),
    (S::CGROUP, &[17]),
    (S::DATA_PAGE_SIZE, &[18]),
    (S::CODE_PAGE_SIZE, &[19]),
    (S::AUX, &[8, !0]),
];

/// One number from each field, in the order of `FIELDS`.
fn observed(sample: &Sample<'_>) -> [Option<u64>; 24] {
    let (origin, len) = (sample.origin, |bytes: &[u8]| Some(bytes.len() as u64));
    [
        origin.id,
        sample.ip,
        Some(origin.tid.into()),
        origin.time,
        sample.data_address,
        origin.id,
        origin.stream_id,
        origin.cpu.map(u64::from),
        Some(sample.period),
        sample.reading.and_then(|reading| Some(reading.counters().next()?.value)),
        sample.callchain.get(1),
        len(sample.raw),
        sample.branches.and_then(|stack| Some(stack.iter().next()?.to)),
        sample.user_registers.and_then(|dump| dump.values.get(1)),
        len(sample.user_stack.bytes),
        sample.weight,
        sample.data_source,
        sample.transaction,
        sample.interrupt_registers.and_then(|dump| dump.values.get(0)),
        sample.physical_address,
        sample.cgroup,
        sample.data_page_size,
        sample.code_page_size,
        len(sample.aux),
    ]
}

const EXPECTED: [u64; 24] = [
    4,
    0x10,
    2,
    30,
    0x40,
    4,
    5,
    0,
    1 << 50,
    70,
    0x81,
    4,
    0x91,
    0xa1,
    8,
    12,
    13,
    14,
    0xb0,
    16,
    17,
    18,
    19,
    8,
];

#[test]
fn any_choice_of_fields_is_read_and_written_back() {
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..500 {
        let mut attr = Attr::default();
        attr.sample_type = S(random.u64(..) & (S::WEIGHT_STRUCT.0 - 1));
        attr.read_format = ReadFormat::GROUP | ReadFormat::ID | ReadFormat::LOST;
        attr.branch_sample_type = BranchSampleType::HW_INDEX | BranchSampleType::COUNTERS;
        (attr.sample_regs_user, attr.sample_regs_intr) = (0b101, 0b10);
        let (layout, endian) =
            (SampleLayout::new(&attr).unwrap(), [Endian::Little, Endian::Big][random.usize(..2)]);
        let chosen = FIELDS.iter().filter(|(field, _)| attr.sample_type.has(*field));
        let words: Vec<u64> = chosen.flat_map(|(_, words)| words.iter().copied()).collect();
        let [mut stored, mut again] = [(); 2].map(|()| collections::Vec::new(&Heap::global()));
        Encoder::new(&mut stored, endian)
            .record(RecordKind::SAMPLE, 0, &mut |out| out.words(words.clone()))
            .unwrap();

        let mut record = Record::parse(&stored, endian).unwrap();
        let sample = Sample::parse(&record, &layout).unwrap();
        for (((field, _), got), expected) in FIELDS.iter().zip(observed(&sample)).zip(EXPECTED) {
            assert!(
                !attr.sample_type.has(*field) || got == Some(expected),
                "{field:?} of {attr:?}"
            );
        }
        assert_eq!(
            (layout.time(&record), layout.id(&record)),
            (sample.origin.time, sample.origin.id)
        );
        Encoder::new(&mut again, endian).sample(0, &sample, &layout).unwrap();
        assert_eq!(again[..], stored[..]);

        record.body = &record.body[..record.body.len() - 1];
        assert_eq!(Sample::parse(&record, &layout), None);
    }
}
