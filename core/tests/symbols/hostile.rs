//! Broken files, and a heap that runs out.

use perfcore_core::module::ModuleId;
use perfcore_core::symbols::{EMBEDDED_NAMES_FEATURE, Symbolizer, Want};
use perfcore_core::{Error, Heap};

use crate::builder::*;
use crate::elf_files::THREE;
use crate::lists::{KALLSYMS, TEXT, ZRAM};
use crate::recorded::{SIMPLEPERF_SECTIONS, VERSION_1};
use crate::{Scene, frame};

pub fn damage(random: &mut fastrand::Rng, original: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.usize(1..6) {
        let (at, value) = (random.usize(..bytes.len()), random.u8(..));
        let value = random.choice([0, 1, 0x7f, 0xff, 0xff, value]).unwrap();
        bytes[at..].iter_mut().take(random.usize(1..9)).for_each(|byte| *byte = value);
    }
    bytes.truncate(random.usize(..8 * bytes.len()));
    bytes
}

/// Whatever is found must hold the frame.
pub fn probe(scene: &mut Scene, module: ModuleId, base: u64) -> usize {
    let offsets = [base, base + 20, base + 0x100, 0, u64::MAX];
    let found = offsets.into_iter().filter(|&offset| {
        let frame = frame(module, offset);
        scene
            .symbolizer
            .locations(&mut scene.files, &scene.modules, frame, &mut |_| Ok(()))
            .unwrap();
        let lookup = scene.lookup(frame);
        assert_ne!(lookup.symbol.is_some(), lookup.miss.is_some());
        lookup
            .symbol
            .inspect(|&symbol| assert!(lookup.offset < scene.symbolizer.size(symbol)))
            .is_some()
    });
    found.count()
}

#[test]
fn damaged_input_gives_names_or_reasons() {
    let stubs = [0xff, 0x25, 0, 0, 0, 0, 0, 0, 0x10, 0, 0, 0x90, 0x11, 2, 0x40, 0xf9];
    let binary = |is_64, machine, is_module| {
        Builder { is_64, machine, is_module, ..Builder::new() }
            .full(&[("_text", 0, 0, LABEL), THREE[1], THREE[2]])
            .exported(&THREE[..1])
            .build_id([1; 4])
            .section(Section::plain(".plt", stubs))
            .section(Section { kind: 4, flags: 2, ..Section::plain(".rela.plt", [6; 24]) })
            .section(Section::plain(".gnu_debuglink", *b"abc\0crc!"))
            .section(Section { flags: 0x800, ..Section::plain(".debug_info", [1; 32]) })
            .finish()
    };
    let files = [
        binary(true, 62, false),
        binary(false, 40, false),
        binary(true, 183, true),
        zip("x", &binary(false, 3, false)),
    ];
    let (mut random, mut found) = (fastrand::Rng::with_seed(7), 0);
    for round in 0..1500 {
        let binary = damage(&mut random, &files[round % files.len()]);
        let mut scene = Scene::new([
            (Want::Binary, binary),
            (Want::Kallsyms, damage(&mut random, KALLSYMS.as_bytes())),
        ]);
        for (feature, section) in
            SIMPLEPERF_SECTIONS.into_iter().chain([(EMBEDDED_NAMES_FEATURE, VERSION_1)])
        {
            scene.add_feature(feature, &damage(&mut random, section));
        }
        let libraries =
            ["/lib", "/a.apk!/x", "/a.apk"].map(|path| (scene.library(path, &[]), TEXT_OFFSET));
        let kernel_code = [(scene.kernel(TEXT), TEXT), (scene.kernel_module("[zram_x]", ZRAM), 0)];
        found += libraries
            .into_iter()
            .chain(kernel_code)
            .map(|(module, base)| probe(&mut scene, module, base))
            .sum::<usize>();
    }
    assert!(found > 2500, "the damage was too heavy to test anything: {found}");
}

#[test]
fn a_full_heap_gives_the_right_name_or_none_and_leaks_nothing() {
    let mut named = 0;
    for limit in (0..8000).step_by(8) {
        let heap = Heap::with_limit(limit).unwrap();
        let mut scene = Scene::new([(Want::Binary, Builder::new().full(&THREE).finish())]);
        let frame = frame(scene.library("/library", &[]), TEXT_OFFSET + 20);
        let mut symbolizer = Symbolizer::new(&heap);
        match symbolizer.lookup(&mut scene.files, &scene.modules, frame).map(|lookup| lookup.symbol)
        {
            Ok(Some(symbol)) => {
                assert_eq!(symbolizer.raw_name(symbol), b"hidden");
                named += 1;
            }
            other => assert!(matches!(other, Ok(None) | Err(Error::OutOfMemory))),
        }
        drop(symbolizer);
        assert_eq!(heap.used(), 0);
    }
    assert!((1..1000).contains(&named));
}

#[test]
#[cfg(feature = "dwarf")]
fn endlessly_nested_inlining_does_not_overflow_the_stack() {
    let depth_of = |nesting: usize| {
        // A unit and a function, each with a start and a length, and inlined calls with the same.
        let abbreviations = [(1, 0x11), (2, 0x2e), (3, 0x1d)]
            .map(|(code, tag)| [code, tag, 1, 0x11, 1, 0x12, 0x0b, 0, 0]);
        let entry = |code: u8| [&[code][..], &TEXT_ADDRESS.to_le_bytes(), &[16]].concat();
        let unit = [
            vec![4, 0, 0, 0, 0, 0, 8],
            entry(1),
            entry(2),
            entry(3).repeat(nesting),
            vec![0; nesting + 2],
        ]
        .concat();
        let binary = Builder::new()
            .full(&THREE)
            .section(Section::plain(".debug_abbrev", [abbreviations.concat(), vec![0]].concat()))
            .section(Section::plain(
                ".debug_info",
                [&(unit.len() as u32).to_le_bytes()[..], &unit].concat(),
            ));
        let mut scene = Scene::new([(Want::Binary, binary.finish())]);
        let (frame, mut depth) = (frame(scene.library("/library", &[]), TEXT_OFFSET), 0);
        let count = &mut |_: &perfcore_core::symbols::Location<'_>| {
            depth += 1;
            Ok(())
        };
        scene.symbolizer.locations(&mut scene.files, &scene.modules, frame, count).unwrap();
        assert_eq!(scene.describe(frame), "first+0");
        depth
    };
    assert_eq!([depth_of(100), depth_of(200_000)], [101, 0]);
}
