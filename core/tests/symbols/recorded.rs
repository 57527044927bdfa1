//! The names that recordings carry.

use perfcore_core::collections::Vec as HeapVec;
use perfcore_core::format::{Feature, Metadata, Record};
use perfcore_core::module::{Frame, ModuleKind};
use perfcore_core::symbols::{EMBEDDED_NAMES_FEATURE, NameWriter, Want};
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Heap};

use crate::builder::{Builder, TEXT_OFFSET, TEXT_SIZE};
use crate::elf_files::THREE;
use crate::lists::{KALLSYMS, TEXT, ZRAM};
use crate::{Scene, frame};

impl Scene {
    pub fn add_feature(&mut self, feature: Feature, section: &[u8]) {
        let mut metadata = Metadata::new(&Heap::global(), Endian::Little);
        metadata
            .set_feature(feature, HeapVec::from_slice(&Heap::global(), section).unwrap())
            .unwrap();
        self.symbolizer.add_metadata(&metadata).unwrap();
    }

    /// What a recorder with so much memory for tables stores, among the records and at the end.
    fn record(&mut self, frames: &[Frame], room: usize, vdso: Option<&'static [u8]>) -> Stored {
        let heap = Heap::global();
        let metadata = Metadata::new(&heap, Endian::Little);
        let mut writer =
            NameWriter::new(&Heap::with_limit(room).unwrap(), &metadata, vdso, false).unwrap();
        let mut records = HeapVec::new(&heap);
        for round in frames.chunks(3) {
            round
                .iter()
                .for_each(|&it| writer.note(&mut self.files, &self.modules, it, 0).unwrap());
            writer
                .write_new(&self.modules, &mut Encoder::new(&mut records, Endian::Little))
                .unwrap();
        }
        let kallsyms =
            self.files.0.iter().find(|it| it.0 == Want::Kallsyms).map_or(&[][..], |it| &it.1);
        (records.to_vec(), writer.section(&self.modules, &kallsyms).unwrap().to_vec())
    }

    fn take(&mut self, (records, section): &Stored) {
        self.add_feature(EMBEDDED_NAMES_FEATURE, section);
        Record::all(records, Endian::Little)
            .for_each(|it| self.symbolizer.add_record(&it).unwrap());
    }
}

type Stored = (Vec<u8>, Vec<u8>);
const AMPLE: usize = 16 << 20;
/// Too little to read kallsyms into a table.
const SCANT: usize = 8 << 10;

/// Stored recordings must stay readable.
pub const VERSION_1: &[u8] = b"\x01\0\0\0\
    \x01\0\0\0\x2f\0\0\0[kernel.kallsyms]\0\0\0\0\0\0\0\0\0\0\x01\0\x81\xff\xff\xff\xff\0\x01\0\0schedule\0\
    \x01\0\0\0\x28\0\0\0[zram_x]\0\0\0\0\xc0\xff\xff\xff\xff\x80\0\0\0\0\0\0\0\x80\0\0\0zram_write\0";

#[test]
fn the_section_holds_only_what_was_hit_and_may_arrive_in_pieces() {
    let mut scene = Scene::new([(Want::Kallsyms, KALLSYMS.into())]);
    let (kernel, zram) = (scene.kernel(TEXT), scene.kernel_module("[zram_x]", ZRAM));
    let frames = [frame(zram, 0x90), frame(kernel, TEXT + 0x104), frame(kernel, TEXT + 0x108)];
    assert_eq!(scene.record(&frames, SCANT, Some(b"unused")), (vec![], VERSION_1.to_vec()));
    assert_eq!(scene.record(&[], AMPLE, Some(b"unused")), (vec![], vec![]));
    scene.files.0.clear();
    for len in 0..=VERSION_1.len() {
        scene.add_feature(EMBEDDED_NAMES_FEATURE, &VERSION_1[..len]);
    }
    assert_eq!(
        frames.map(|frame| scene.describe(frame)),
        ["zram_write+16", "schedule+4", "schedule+8"]
    );
    assert_eq!(scene.at(kernel, [TEXT + 0x200]), ["?"]);
}

#[test]
fn unknown_blocks_are_skipped_and_unknown_versions_ignored() {
    let extended = [&VERSION_1[..4], b"\x09\0\0\0\x02\0\0\0hi", &VERSION_1[4..]].concat();
    for (section, expected) in
        [(extended, "schedule+0"), ([b"\x02", &VERSION_1[1..]].concat(), "?")]
    {
        let mut scene = Scene::new([]);
        let kernel = scene.kernel(TEXT);
        scene.add_feature(EMBEDDED_NAMES_FEATURE, &section);
        assert_eq!(scene.at(kernel, [TEXT + 0x100]), [expected]);
    }
}

#[test]
fn embedded_names_are_those_that_all_of_kallsyms_gives() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut kallsyms, mut address) = (format!("{TEXT:x} T _text\n"), TEXT);
        for index in 0..40 {
            address += 8 * random.u64(..4);
            let (kind, underscores) =
                (random.choice(*b"TtWd").unwrap() as char, "_".repeat(random.usize(..3)));
            kallsyms += &format!("{address:x} {kind} {underscores}f{index}\n");
        }
        let moved = TEXT + (random.u64(..4) << 21);
        let (mut device, mut desk) =
            (Scene::new([(Want::Kallsyms, kallsyms.clone().into())]), Scene::new([]));
        let (kernel, _) = (device.kernel(moved), desk.kernel(moved));
        let frames: Vec<_> = (0..random.usize(1..30))
            .map(|_| frame(kernel, moved - 8 + random.u64(..600)))
            .collect();
        desk.take(&device.record(&frames, [AMPLE, SCANT][seed as usize % 2], None));
        for frame in frames {
            assert_eq!(desk.describe(frame), device.describe(frame), "seed {seed}");
        }
    }
}

#[test]
fn the_embedded_vdso_serves_only_processes_of_its_word_size() {
    let mut scene = Scene::new([]);
    let [wide, narrow] = [false, true].map(|low| {
        scene.modules.add(ModuleKind::Vdso { low }, b"[vdso]", b"[vdso]", None).unwrap()
    });
    let image = Builder::new().exported(&THREE).finish();
    let stored = scene.record(&[frame(wide, 0)], AMPLE, Some(image.leak()));
    scene.take(&stored);
    assert_eq!([wide, narrow].map(|vdso| scene.at(vdso, [TEXT_OFFSET])), [["first+0"], ["?"]]);
}

#[test]
fn stored_names_serve_only_their_own_build() {
    let mut scene = Scene::new([(Want::Binary, Builder::new().full(&THREE).finish())]);
    let [own, other] = [&[][..], &[7]].map(|id| scene.library("/lib", id));
    let frames = Vec::from_iter((0..TEXT_SIZE).map(|at| frame(own, TEXT_OFFSET + at)));
    let from_file = Vec::from_iter(frames.iter().map(|&it| scene.describe(it)));
    let stored = scene.record(&frames, AMPLE, None);
    let mut desk = Scene { modules: scene.modules, ..Scene::new([]) };
    desk.take(&stored);
    assert_eq!(Vec::from_iter(frames.iter().map(|&it| desk.describe(it))), from_file);
    assert_eq!([own, other].map(|it| desk.at(it, [TEXT_OFFSET])), [["first+0"], ["?"]]);
}

/// `/lib` has `main` at 0x18c0 with size 0x91, and its code at 0x1730 and offset 0x730.
pub const SIMPLEPERF_SECTIONS: [(Feature, &[u8]); 2] = [
    (
        Feature::SIMPLEPERF_FILE,
        b"\x2e\0\0\0/lib\0\x02\0\0\0\x30\x17\0\0\0\0\0\0\x01\0\0\0\
          \xc0\x18\0\0\0\0\0\0\x91\0\0\0main\0\x30\x07\0\0\0\0\0\0",
    ),
    (
        Feature::SIMPLEPERF_FILE2,
        b"\x1e\0\0\0\x0a\x04/lib\x10\x02\x18\xb0\x2e\x22\x0c\x08\xc0\x31\x10\x91\x01\x1a\x04main\x32\x03\x08\xb0\x0e",
    ),
];

#[test]
fn simpleperfs_tables_are_read() {
    for (feature, section) in SIMPLEPERF_SECTIONS {
        let mut scene = Scene::new([]);
        let library = scene.library("/lib", &[]);
        scene.add_feature(feature, section);
        assert_eq!(
            scene.at(library, [0x8bf, 0x8c0, 0x950, 0x951]),
            ["?", "main+0", "main+144", "?"]
        );
    }
}
