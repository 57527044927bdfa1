//! The functions of stripped code, from unwinding tables and from Go's own.

use perfcore_core::symbols::{Miss, Want};

use crate::builder::*;
use crate::elf_files::{THREE, names, scene};
use crate::hostile::{damage, probe};
use crate::{Scene, frame};

const FUNCTIONS: [(u64, u64); 3] = [(0, 16), (16, 12), (32, 32)];

#[test]
fn code_without_a_symbol_goes_by_its_unwinding_entry() {
    let (mut scene, library) = scene(Builder::new().exported(&THREE[..1]).eh_frame(&FUNCTIONS));
    assert_eq!(
        scene.at(library, [15, 16, 27, 28, 63].map(|at| TEXT_OFFSET + at)),
        ["first+15", "library+0x11210+0", "library+0x11210+11", "?", "library+0x11220+31"]
    );
    for (offset, is_range) in [(0, false), (16, true)] {
        let symbol = scene.lookup(frame(library, TEXT_OFFSET + offset)).symbol.unwrap();
        assert_eq!(scene.symbolizer.is_range(symbol), is_range);
    }
}

#[test]
fn a_range_still_tells_why_it_has_no_name() {
    for (binary, reason) in
        [(Builder::new(), Miss::Stripped), (Builder::new().full(&THREE[..1]), Miss::NoSymbol)]
    {
        let (mut scene, library) = scene(binary.eh_frame(&FUNCTIONS));
        assert_eq!(scene.at(library, [TEXT_OFFSET + 16]), ["library+0x11210+0"]);
        assert_eq!(scene.symbolizer.miss_reason(library), Some(reason));
    }
}

#[test]
fn an_entry_for_several_functions_leaves_out_those_with_names() {
    let binary = Builder::new().exported(&THREE[1..2]).eh_frame(&[(0, 64)]);
    assert_eq!(
        names(binary, [15, 16, 32]),
        ["library+0x11200+15", "hidden+0", "library+0x11220+0"]
    );
}

const GO_TABLE: u64 = 0x2_0000;
/// With cgo, C comes first.
const GO_TEXT: u64 = TEXT_ADDRESS + 0x40;
const GO_MAGICS: [u64; 4] = [0xffff_fffb, 0xffff_fffa, 0xffff_fff0, 0xffff_fff1];

/// A Go program of two functions, whose runtime says that they end at `max_pc`.
fn go(binary: Builder, magic: u64, max_pc: u64) -> Builder {
    const NAMES: u64 = 0x80;
    const PAIRS: u64 = 0xa0;
    const RECORDS: u64 = 0xe0;
    let words = |words: &[u64]| binary.pack(&Vec::from_iter(words.iter().map(|&it| (it, 0))));
    // The words of the header, where the pairs are, and what offsets of names and records count from.
    let (header, pairs_at, names_from, records_from) = match magic {
        0xffff_fffb => (words(&[2]), 8 + words(&[2]).len() as u64, 0, 0),
        0xffff_fffa => (words(&[2, 0, NAMES, 0, 0, 0, PAIRS]), PAIRS, NAMES, PAIRS),
        _ => (words(&[2, 0, 0, NAMES, 0, 0, 0, PAIRS]), PAIRS, NAMES, PAIRS),
    };
    let (base, width) = if magic < 0xffff_fffa { (0, 4) } else { (GO_TEXT, 0) };
    let record = RECORDS - records_from;
    let pairs = [base, record, base + 16, record + 16, base + 48].map(|it| (it, width));
    let record = |start, name| binary.pack(&[(base + start, width), (name - names_from, 4)]);
    let mut table = vec![0; 0x100];
    for (at, bytes) in [
        (0, binary.pack(&[(magic, 4), (0, 2), (1, 1), (words(&[0]).len() as u64, 1)])),
        (8, header),
        (pairs_at, binary.pack(&pairs)),
        (NAMES, b"main.main\0main.(*T).run\0".to_vec()),
        (RECORDS, record(0, NAMES)),
        (RECORDS + 16, record(16, NAMES + 10)),
    ] {
        table[at as usize..][..bytes.len()].copy_from_slice(&bytes);
    }
    let module_data = words(&[&[7, GO_TABLE][..], &[0; 19], &[GO_TEXT, max_pc, GO_TEXT]].concat());
    binary
        .section(Section { address: GO_TABLE, ..Section::plain(".gopclntab", table) })
        .section(Section::plain(".noptrdata", module_data))
}

#[test]
fn every_layout_of_gos_table_is_read() {
    for magic in GO_MAGICS {
        for (is_64, is_big) in [(true, false), (false, false), (true, true), (false, true)] {
            let binary = go(Builder { is_64, is_big, ..Builder::new() }, magic, GO_TEXT + 48);
            assert_eq!(
                names(binary, [0x3f, 0x4f, 0x50, 0x70]),
                ["?", "main.main+15", "main.(*T).run+0", "?"],
                "{magic:x}"
            );
        }
    }
}

#[test]
fn go_code_that_a_linker_has_spread_out_gets_no_names() {
    assert_eq!(names(go(Builder::new(), GO_MAGICS[3], GO_TEXT + 64), [0x50]), ["?"]);
}

#[test]
fn damaged_tables_give_functions_or_reasons() {
    let (mut random, mut found) = (fastrand::Rng::with_seed(11), 0);
    for round in 0..2000 {
        let mut binary = Builder::new().eh_frame(&FUNCTIONS);
        binary = go(binary, GO_MAGICS[round % 4], GO_TEXT + 48);
        let contents = &mut binary.sections[random.usize(2..5)].contents;
        *contents = damage(&mut random, contents);
        let mut scene = Scene::new([(Want::Binary, binary.finish())]);
        let library = scene.library("/library", &[]);
        found += probe(&mut scene, library, TEXT_OFFSET + 0x30);
    }
    assert!(found > 2000, "the damage was too heavy to test anything: {found}");
}
