//! Programs and recordings that are put together here, byte by byte.

use perfcore_core::format::{
    Attr, CpuMode, Metadata, Mmap, RecordKind, Sample, SampleId, SampleType,
};
use perfcore_core::write::Encoder;
use perfcore_core::{BuildId, Endian, Heap};

use crate::builder::{Builder, GLOBAL_FUNCTION, Symbol, TEXT_OFFSET, TEXT_SIZE};
use crate::support::{Ran, Sandbox};

pub const BUILD_ID: [u8; 4] = [1, 2, 3, 4];
const LOADED_AT: u64 = 0x7000_0000;
pub const KERNEL: u64 = 0xffff_ffff_0000_0000;

/// `outer` calls `inner` in a loop, and has a byte that is no instruction.
pub const CODE: &[u8] = b"\xe8\x04\0\0\0\x06\xeb\xf8\xc3\x48\xff\xc0\xc3";
pub const FUNCTIONS: &[Symbol] =
    &[("outer", 0, 9, GLOBAL_FUNCTION), ("inner", 9, 4, GLOBAL_FUNCTION)];

pub fn program(code: &[u8]) -> Builder {
    let mut builder = Builder::new();
    builder.sections[1].contents[..code.len()].copy_from_slice(code);
    builder
}

/// The event, the processor, the offset into the code, and the period.
pub type Hit = (u64, u32, u64, u64);

/// The code of `/program` starts at offset 0, and that of `/library` at [`TEXT_SIZE`].
/// The kernel's is at [`KERNEL`].
pub fn recording(hits: &[Hit]) -> Vec<u8> {
    let heap = Heap::global();
    let (mut metadata, mut attr) = (Metadata::new(&heap, Endian::Little), Attr::default());
    attr.sample_type = SampleType::IDENTIFIER
        | SampleType::IP
        | SampleType::TID
        | SampleType::CPU
        | SampleType::PERIOD;
    for config in 0..2 {
        attr.config = config;
        let event = metadata.add_event(attr).unwrap();
        metadata.add_id(event, 1 + config).unwrap();
    }
    let (mut bytes, layout) =
        (perfcore_core::collections::Vec::new(&heap), metadata.events()[0].layout());
    let mut out = Encoder::new(&mut bytes, Endian::Little);
    out.pipe_start(&metadata).unwrap();
    let mut mmap = Mmap::default();
    (mmap.pid, mmap.len, mmap.file_offset, mmap.protection) = (1, TEXT_SIZE, TEXT_OFFSET, 5);
    for (start, path, id) in [(0, b"/program", BUILD_ID), (TEXT_SIZE, b"/library", [9; 4])] {
        (mmap.start, mmap.path, mmap.build_id) = (LOADED_AT + start, path, BuildId::new(&id));
        out.mmap(RecordKind::MMAP2, &mmap, layout, &SampleId::default()).unwrap();
    }
    (mmap.pid, mmap.is_kernel, mmap.start) = (u32::MAX, true, LOADED_AT + KERNEL);
    (mmap.file_offset, mmap.path) = (mmap.start, b"[kernel.kallsyms]outer");
    mmap.build_id = BuildId::new(&BUILD_ID);
    out.mmap(RecordKind::MMAP2, &mmap, layout, &SampleId::default()).unwrap();
    let mut sample = Sample::default();
    for &(event, cpu, offset, period) in hits {
        (sample.origin.id, sample.origin.cpu, sample.origin.pid) = (Some(1 + event), Some(cpu), 1);
        (sample.ip, sample.period) = (Some(LOADED_AT + offset), period);
        let mode = if offset < KERNEL { CpuMode::User } else { CpuMode::Kernel };
        out.sample(mode as u16, &sample, layout).unwrap();
    }
    bytes.to_vec()
}

pub struct Case(pub Sandbox);

impl Case {
    pub fn new(program: Builder, symbols: &[Symbol], hits: &[Hit]) -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("root/program", program.full(symbols).build_id(BUILD_ID).finish());
        sandbox.write("perf.data", recording(hits));
        Case(sandbox)
    }

    /// `outer` has more samples of the first event, but `inner` has more of its period.
    pub fn usual() -> Self {
        Self::new(
            program(CODE),
            FUNCTIONS,
            &[(0, 0, 0, 10), (0, 1, 6, 10), (0, 1, 6, 20), (0, 0, 9, 60), (1, 0, 0, 5)],
        )
    }

    pub fn annotate(&self, flags: &str) -> Ran {
        self.0.perfcore(&format!("annotate --symfs root {flags}"))
    }
}
