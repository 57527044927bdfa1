//! Names that come from no symbol table: jitdumps, Go's `pclntab`, Java's, and a recording's own.

use perfcore_core::format::{AttrFlags, Feature, SampleType};
use perfcore_core::module::{Inode, ModuleKind};
use perfcore_core::symbols::{EMBEDDED_NAMES_FEATURE, Locator, NoFiles};
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Heap, Key, Query, Session};

use crate::binaries::names;
use crate::elf_builder::{self, Section, TEXT_ADDRESS, TEXT_OFFSET};
use crate::{OneFile, budget, within};

const CODE: u64 = 0x10_0000;
const KERNEL: u64 = 0xffff_ffff_8100_0000;
const SAMPLES: u64 = 16;

/// A process that forks, with samples in a program, in generated code and in the kernel. Their
/// times are a little over a second.
fn recording(has_jit_clock: bool) -> Builder {
    let mut attr = Builder::usual_attr(SampleType::CALLCHAIN);
    attr.flags.set(AttrFlags::USE_CLOCKID, has_jit_clock);
    attr.clock_id = libc::CLOCK_MONOTONIC;
    let mut builder = Builder::new(&Heap::global(), Endian::Little);
    builder.add_event(b"event", attr).map(KERNEL, 0x1000, b"[kernel.kallsyms]_text");
    builder.map(0x1000, 0x1000, b"/jit-1.dump").map(0x2000, 0x1000, b"/program");
    builder.map(0x3000, 0x1000, b"[vdso]").map(CODE, 0x1000, b"//anon");
    for step in 0..SAMPLES {
        let stack = [KERNEL, CODE, 0x2000, 0x3000].map(|start| start + 8 * step);
        builder.sample(1, &stack[step as usize % 3..]);
        if step == SAMPLES / 2 {
            builder.fork(2, 2);
        }
    }
    builder
}

/// The number of frames that have a name. No sample may be lost.
fn named_frames(input: &[u8], recording: Builder, files: impl Locator) -> usize {
    retraced_frames(input, recording, files, b"a -> a:")
}

/// The same with a ProGuard mapping.
fn retraced_frames(
    input: &[u8],
    mut recording: Builder,
    files: impl Locator,
    mapping: &[u8],
) -> usize {
    let (recording, mut samples, mut named) = (recording.file().unwrap(), 0, 0);
    let read = within(budget(input), |heap| {
        let mut session = Session::with_locator(heap, Some(files))?;
        session.add_proguard_mapping(&mapping)?;
        session.hide_synthesized_frames(true);
        session.samples(&&recording[..], Query::by([Key::Function]), &mut |sample| {
            samples += 1;
            named += sample.stack().filter(|frame| frame.function.is_some()).count();
            Ok(())
        })
    });
    assert!(read.is_err() || samples == SAMPLES);
    named
}

/// This and the next two return how many addresses got a name.
pub fn jit_dump(input: &[u8]) -> usize {
    named_frames(input, recording(input.len() % 5 != 4), OneFile(input))
}

/// The input is perfcore's section of names, its blocks as a record, and each of simpleperf's tables.
pub fn embedded_names(input: &[u8]) -> usize {
    const NAMES_RECORD: Feature = Feature(243);
    let named_by = |feature| {
        let mut builder = recording(true);
        if feature == NAMES_RECORD {
            let later = builder.records.take();
            builder.encode(|out, _, _| {
                out.pipe_feature(feature, input.get(4..).unwrap_or_default())?;
                out.bytes(&later)
            });
        } else {
            builder.metadata.encode_feature(feature, &mut |_, out| out.bytes(input)).unwrap();
        }
        named_frames(input, builder, NoFiles)
    };
    [EMBEDDED_NAMES_FEATURE, NAMES_RECORD, Feature::SIMPLEPERF_FILE, Feature::SIMPLEPERF_FILE2]
        .into_iter()
        .map(named_by)
        .sum()
}

/// Samples all over a file at `path` that starts with a dex file. `stored` are the number of its
/// stored methods, and those.
fn java_recording(path: &[u8], stored: &[u8]) -> Builder {
    let mut builder = Builder::new(&Heap::global(), Endian::Little);
    builder.add_event(b"event", Builder::usual_attr(SampleType::CALLCHAIN)).map(CODE, 0x1000, path);
    for step in 0..SAMPLES {
        builder.sample(1, &[0, 8, 16, 24].map(|offset| CODE + 32 * step + offset));
    }
    let file = [path, b"\0\x03\0\0\0", &[0; 8], stored, b"\x01\0\0\0", &[0; 8]].concat();
    let table = [&(file.len() as u32).to_le_bytes(), &file[..]].concat();
    let metadata = &mut builder.metadata;
    metadata.encode_feature(Feature::SIMPLEPERF_FILE, &mut |_, out| out.bytes(&table)).unwrap();
    builder
}

/// The input is a dex file, and an archive that holds one.
pub fn dex(input: &[u8]) {
    for path in [&b"/a.dex"[..], b"/base.apk!/classes.dex"] {
        named_frames(input, java_recording(path, &[0; 4]), OneFile(input));
    }
}

/// The input is a mapping, for a recording of the method `a.b`.
pub fn proguard(input: &[u8]) {
    let stored = [&[1, 0, 0, 0][..], &[0; 8], b"\x40\0\0\0a.b\0"].concat();
    retraced_frames(input, java_recording(b"/a.dex", &stored), NoFiles, input);
}

/// A byte that picks the word size and the byte order, and the table. The runtime's data says that
/// the functions are the whole of `.text`.
pub fn pclntab(input: &[u8]) -> usize {
    const TABLE: u64 = 0x2_0000;
    let Some((form, table)) = input.split_first() else { return 0 };
    let (is_64, is_big) = (form & 1 == 0, form & 2 != 0);
    let binary = elf_builder::Builder { is_64, is_big, ..elf_builder::Builder::new() };
    let mut runtime = [(0, 0); 23];
    (runtime[0].0, runtime[21].0, runtime[22].0) = (TABLE, TEXT_ADDRESS + 0x100, TEXT_ADDRESS);
    let runtime = Section::plain(".noptrdata", binary.pack(&runtime));
    let table = Section { address: TABLE, ..Section::plain(".gopclntab", table) };
    let file = binary.section(table).section(runtime).finish();
    let (kind, offsets) =
        (ModuleKind::File(Inode::default()), (0..17).map(|at| TEXT_OFFSET + 16 * at));
    let found = within(budget(input), |heap| names(heap, &file, |_| Ok(kind), b"/a", offsets));
    found.iter().flatten().flatten().count()
}
