use perfcore_core::module::{Frame, ModuleId, ModuleKind};
use perfcore_core::symbols::{Miss, Want};
use perfcore_core::{AddressRole, BuildId};

use crate::builder::*;
use crate::{Scene, frame};

const ID: [u8; 4] = [1, 2, 3, 4];
const TEXT: u64 = TEXT_OFFSET;
pub const THREE: [Symbol; 3] = [
    ("first", 0, 16, GLOBAL_FUNCTION),
    ("hidden", 16, 16, LOCAL_FUNCTION),
    ("last", 32, 16, GLOBAL_FUNCTION),
];

pub fn scene(binary: Builder) -> (Scene, ModuleId) {
    let mut scene = Scene::new([(Want::Binary, binary.finish())]);
    let library = scene.library("/library", &[]);
    (scene, library)
}

pub fn names<const N: usize>(binary: Builder, offsets: [u64; N]) -> [String; N] {
    let (mut scene, library) = scene(binary);
    scene.at(library, offsets.map(|offset| TEXT + offset))
}

fn stripped() -> Builder {
    Builder::new().exported(&[THREE[0], THREE[2]])
}

#[test]
fn every_word_size_and_byte_order_is_read() {
    for (is_64, is_big) in [(false, false), (false, true), (true, false), (true, true)] {
        let binary = Builder { is_64, is_big, ..Builder::new() }.build_id(ID).full(&THREE);
        let mut scene = Scene::new([(Want::Binary, binary.finish())]);
        let library = scene.library("/library", &ID);
        let found = scene.at(library, [TEXT + 15, TEXT + 16, TEXT + 48, TEXT_ADDRESS]);
        assert_eq!(found, ["first+15", "hidden+0", "?", "?"]);
    }
}

#[test]
fn a_stripped_function_never_takes_a_neighbours_name() {
    let (mut scene, library) = scene(stripped());
    assert_eq!(scene.at(library, [TEXT, TEXT + 20, TEXT + 32]), ["first+0", "?", "last+0"]);
    let lookup = scene.lookup(frame(library, TEXT + 20));
    assert_eq!((lookup.address, lookup.miss), (TEXT + 20, Some(Miss::Stripped)));
    assert_eq!(names(Builder::new().exported(&[("sizeless", 0, 0, GLOBAL_FUNCTION)]), [20]), ["?"]);
}

#[test]
fn a_symbol_with_no_size_reaches_the_next_or_the_end_of_its_section() {
    let symbols = [("label", 0, 0, LABEL), THREE[1], ("routine", 64, 0, GLOBAL_FUNCTION)];
    let mut binary = Builder::new().full(&symbols);
    binary.sections[1].contents.truncate(0x80);
    assert_eq!(
        names(binary, [15, 16, 40, 0x7f, 0x80]),
        ["label+15", "hidden+0", "?", "routine+63", "?"]
    );
}

#[test]
fn a_function_goes_on_after_what_is_nested_in_it() {
    let symbols = [("outer", 0, 64, GLOBAL_FUNCTION), ("again", 4, 0, LABEL), THREE[1]];
    assert_eq!(
        names(Builder::new().full(&symbols), [8, 20, 40]),
        ["outer+8", "hidden+4", "outer+40"]
    );
}

#[test]
fn the_choice_among_aliases_does_not_depend_on_their_order() {
    let mut best_last = vec![
        ("sizeless_global", 0, 0, GLOBAL_FUNCTION),
        ("weak_and_very_long", 0, 16, WEAK_FUNCTION),
        ("local_and_long", 0, 16, LOCAL_FUNCTION),
        ("__underscored", 0, 16, GLOBAL_FUNCTION),
        ("short", 0, 16, GLOBAL_FUNCTION),
        ("longest", 0, 16, GLOBAL_FUNCTION),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    while let Some(&(best, ..)) = best_last.last() {
        for _ in 0..8 {
            let mut symbols = best_last.clone();
            random.shuffle(&mut symbols);
            assert_eq!(names(Builder::new().full(&symbols), [1]), [format!("{best}+1")]);
        }
        best_last.pop();
    }
}

#[test]
fn arm_markers_are_no_names_and_the_thumb_bit_is_cleared() {
    let symbols = [
        ("$t", 0, 0, LABEL),
        ("thumb", 1, 16, LOCAL_FUNCTION),
        ("$d", 12, 0, LABEL),
        ("$a", 16, 0, LABEL),
        ("assembly", 32, 0, LABEL),
        ("$x.7", 32, 0, LABEL),
        ("$d.1", 40, 0, LABEL),
    ];
    let binary = Builder { is_64: false, machine: 40, ..Builder::new() }.full(&symbols);
    assert_eq!(names(binary, [0, 14, 16, 44]), ["thumb+0", "thumb+14", "?", "assembly+12"]);
}

#[test]
fn two_functions_of_one_name_are_two_symbols() {
    let twins = [("helper", 0, 16, LOCAL_FUNCTION), ("helper", 16, 16, LOCAL_FUNCTION)];
    let (mut scene, library) = scene(Builder::new().full(&twins));
    let [a, b, c] = [0, 8, 16].map(|at| scene.lookup(frame(library, TEXT + at)).symbol.unwrap());
    assert!(a == b && b != c);
    let symbolizer = &scene.symbolizer;
    assert_eq!(symbolizer.raw_name(a), symbolizer.raw_name(c));
    assert_eq!(
        (symbolizer.address(c), symbolizer.start(c), symbolizer.size(c)),
        (TEXT_ADDRESS + 16, TEXT + 16, 16)
    );
}

#[test]
fn a_return_address_belongs_to_the_call_before_it() {
    let (mut scene, module) = scene(Builder::new().full(&THREE));
    let after_call = Frame { module, offset: TEXT + 16, role: AddressRole::ReturnAddress };
    assert_eq!(scene.describe(after_call), "first+16");
}

#[test]
fn the_search_goes_on_past_other_builds_and_broken_files() {
    let other = Builder::new().build_id([9; 4]).full(&[("wrong", 0, 64, GLOBAL_FUNCTION)]).finish();
    let mut debug_file = Builder::new().build_id(ID).full(&THREE).finish();
    // A debug file's own segments say nothing about the binary's offsets.
    debug_file[64 + 8..][..8].fill(0);
    let mut scene = Scene::new([
        (Want::Binary, other.clone()),
        (Want::Binary, b"#!/bin/sh".to_vec()),
        (Want::Binary, stripped().build_id(ID).finish()),
        (Want::DebugFile, other),
        (Want::DebugFile, debug_file),
    ]);
    let (library, absent) = (scene.library("/library", &ID), scene.library("/absent", &[7; 4]));
    assert_eq!([scene.at(library, [TEXT + 20]), scene.at(absent, [TEXT])], [["hidden+4"], ["?"]]);
    let wanted = BuildId::new(&[7; 4]).unwrap();
    assert_eq!(
        scene.symbolizer.miss_reason(absent),
        Some(Miss::OtherBuild { wanted, found: BuildId::new(&[9; 4]) })
    );
    assert_eq!(scene.symbolizer.miss_reason(library), None);
}

#[test]
fn a_library_is_found_inside_an_apk() {
    let library = Builder::new().full(&THREE).finish();
    let mut scene = Scene::new([(Want::Binary, zip("lib/arm64/libx.so", &library))]);
    let present = scene.library("/data/base.apk!/lib/arm64/libx.so", &[]);
    let absent = scene.library("/data/base.apk!/lib/arm64/liby.so", &[]);
    assert_eq!(
        [scene.at(present, [TEXT + 20]), scene.at(absent, [TEXT + 20])],
        [["hidden+4"], ["?"]]
    );
}

/// Linux perf records the archive's own path, and offsets into it.
#[test]
fn a_library_is_found_by_its_offset_in_an_apk() {
    let archive = zip("lib/arm64/libx.so", &Builder::new().full(&THREE).finish());
    let start = archive.windows(4).position(|window| window == b"\x7fELF").unwrap() as u64;
    let mut scene = Scene::new([(Want::Binary, archive)]);
    let apk = scene.library("/data/base.apk", &[]);
    assert_eq!(
        scene.at(apk, [start + TEXT + 20, start + TEXT + 32, 4]),
        ["hidden+4", "last+0", "?"]
    );
}

#[test]
fn a_modules_code_is_packed_without_its_initialisation() {
    let mut module = Builder { is_module: true, ..Builder::new() }
        .section(Section::code(".init.text", 0x500, 16))
        .section(Section { flags: 2, ..Section::plain(".rodata", [0; 64]) })
        .section(Section::code(".exit.text", 5, 1))
        .section(Section::code(".text.unlikely", 16, 64));
    module.sections[1].address = 0;
    let mut scene = Scene::new([(Want::Binary, module.symbols(2, 5, &THREE[..1]).finish())]);
    let zram = scene.kernel_module("[zram]", 0xffff_ffff_c000_0000);
    assert_eq!(scene.at(zram, [0, 0x13f, 0x140, 0x150]), ["?", "?", "first+0", "?"]);
}

#[test]
fn a_modules_code_after_its_stubs_is_named_only_by_kallsyms() {
    const START: u64 = 0xffff_ffff_c000_0000;
    let mut module = Builder { is_module: true, ..Builder::new() }.build_id(ID);
    module.sections[1] = Section::code(".plt", 1, 16);
    let module = module.section(Section::code(".text", 48, 4)).symbols(2, 3, &THREE).finish();
    let kallsyms = format!("{:x} t first\t[zram]\n", START + 24);
    for (list, expected) in [("", "?"), (&kallsyms, "first+8")] {
        let mut scene = Scene::new([(Want::Binary, module.clone()), (Want::Kallsyms, list.into())]);
        let kind = ModuleKind::KernelModule { start: START };
        let zram = scene.modules.add(kind, b"zram.ko", b"[zram]", BuildId::new(&ID)).unwrap();
        assert_eq!(scene.at(zram, [32]), [expected]);
    }
}

#[test]
fn vmlinux_is_moved_to_where_the_kernel_ran() {
    let vmlinux = Builder::new().full(&[("_text", 0, 0, LABEL), THREE[1]]);
    let mut scene = Scene::new([(Want::Binary, vmlinux.finish())]);
    let kernel = scene.kernel(0xffff_ffff_9a00_0000);
    assert_eq!(scene.at(kernel, [0xffff_ffff_9a00_0014, TEXT_ADDRESS + 20]), ["hidden+4", "?"]);
}

#[test]
fn the_body_that_a_vdso_function_jumps_to_has_its_name() {
    for (machine, jump) in
        [(62, &[0xe9, 0x7b, 0xff, 0xff, 0xff][..]), (183, &[0xe0, 0xff, 0xff, 0x17])]
    {
        let mut vdso = Builder { machine, ..Builder::new() }
            .exported(&[("__vdso_clock_gettime", 0x80, jump.len() as u64, GLOBAL_FUNCTION)])
            .eh_frame(&[(0, 0x40), (0x40, 0x40)]);
        vdso.sections[1].contents[0x80..][..jump.len()].copy_from_slice(jump);
        let mut scene = Scene::new([(Want::Binary, vdso.finish())]);
        let vdso =
            scene.modules.add(ModuleKind::Vdso { low: false }, b"[vdso]", b"[vdso]", None).unwrap();
        assert_eq!(
            scene.at(vdso, [TEXT + 0x3f, TEXT + 0x40]),
            ["__vdso_clock_gettime+63", "[vdso]+0x11240+0"]
        );
    }
}
