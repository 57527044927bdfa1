//! Single files, with random functions, lines and inlined calls whose right answers are known.

use std::ops::Range;

use perfcore_core::symbols::{AddressKind, Binary, BinaryFile, Details, Miss, NoFiles, Site, Want};
use perfcore_core::{BuildId, Error, Heap, Result};

use crate::builder::*;
use crate::hostile::damage;
use crate::{Scene, frame};

const ALL: Details = Details { lines: true, inlines: true };
const NAMES: [&str; 4] = ["ant", "bee", "cat", "dog"];
const FILES: [&str; 2] = ["/src/a.c", "/include/b.h"];
/// Each function starts a part of the code of this size, and has a unit of its own.
const PART: u64 = TEXT_SIZE / NAMES.len() as u64;

/// A function, the path of a file, a line and the offset in the outermost function.
type Answer = Vec<(String, String, u32, u64)>;

/// What each byte of the code got.
type Round = Vec<(Answer, Option<Miss>)>;

struct Sample {
    file: Vec<u8>,
    /// By the offset in the code.
    answers: Vec<Answer>,
}

/// The sections that are being written, in DWARF 4.
struct Writer {
    random: fastrand::Rng,
    info: Vec<u8>,
    ranges: Vec<u8>,
    /// For each byte of code, the calls around it: their function, file and line, outermost first.
    calls: Vec<Vec<(String, usize, u32)>>,
}

fn with_length(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes()[..], body].concat()
}

impl Writer {
    /// Divides `code` among a few inlined calls, each with pieces that need not be neighbours.
    fn add_calls(&mut self, code: &[u64], depth: usize) {
        let count = self.random.usize(..4 - depth);
        let mut owners = vec![Vec::new(); count + 1];
        for piece in code.chunks(self.random.usize(1..9)) {
            owners[self.random.usize(..=count)].extend(piece);
        }
        for own in &owners[1..] {
            let name = format!("inlined{}", self.random.u8(..9));
            let (file, line) = (self.random.usize(..2), self.random.u8(1..));
            // A lexical block, with the call in it.
            self.info.extend([4, 3]);
            self.info.extend(name.bytes().chain([0, file as u8 + 1, line]));
            self.info.extend((self.ranges.len() as u32).to_le_bytes());
            for run in own.chunk_by(|a: &u64, b| a + 1 == *b) {
                let bounds = [run[0], run[run.len() - 1] + 1];
                self.ranges.extend(bounds.map(|at| (TEXT_ADDRESS + at).to_le_bytes()).concat());
            }
            self.ranges.extend([0; 16]);
            own.iter()
                .for_each(|&at| self.calls[at as usize].push((name.clone(), file, line.into())));
            self.add_calls(own, depth + 1);
            self.info.extend([0, 0]);
        }
    }

    /// A line program, and the file and the line of each byte.
    fn lines(&mut self, code: Range<u64>) -> (Vec<u8>, Vec<(usize, u32)>) {
        let mut header = vec![1, 1, 1, 0, 1, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1];
        header.extend(b"/src\0/include\0\0a.c\0\x01\0\0b.h\0\x02\0\0\0");
        let mut program = [&[0, 9, 2][..], &(TEXT_ADDRESS + code.start).to_le_bytes()].concat();
        let (mut lines, mut file, mut line) = (Vec::new(), 0, 1);
        for at in code.clone() {
            for _ in 0..self.random.u8(u8::from(at == code.start)..3) {
                let step = self.random.u8(..3);
                (file, line) = (self.random.usize(..2), line + u32::from(step));
                program.extend([4, file as u8 + 1, 3, step, 1]);
            }
            program.extend([2, 1]);
            lines.push((file, line));
        }
        (with_length(&[&[4, 0][..], &with_length(&header), &program, &[0, 1, 1]].concat()), lines)
    }
}

/// A unit with a line program, a function, an inlined call and a lexical block.
const ABBREVIATIONS: [u8; 43] = [
    1, 0x11, 1, 0x10, 0x17, 0, 0, 2, 0x2e, 1, 0x03, 0x08, 0x11, 0x01, 0x12, 0x0b, 0, 0, 3, 0x1d, 1,
    0x03, 0x08, 0x58, 0x0b, 0x59, 0x0b, 0x55, 0x17, 0, 0, 4, 0x0b, 1, 0, 0, 5, 0x2e, 0, 0x55, 0x17,
    0, 0,
];

fn with_dwarf(builder: Builder, info: Vec<u8>, lines: Vec<u8>, ranges: Vec<u8>) -> Vec<u8> {
    (builder.section(Section::plain(".debug_abbrev", [&ABBREVIATIONS[..], &[0]].concat())))
        .section(Section::plain(".debug_info", info))
        .section(Section::plain(".debug_line", lines))
        .section(Section::plain(".debug_ranges", ranges))
        .finish()
}

/// The last function was stripped, and is known only by its unwinding entry.
fn sample(seed: u64) -> Sample {
    let random = fastrand::Rng::with_seed(seed);
    let calls = vec![Vec::new(); TEXT_SIZE as usize];
    let mut writer = Writer { random, info: Vec::new(), ranges: Vec::new(), calls };
    let mut answers = vec![vec![Default::default()]; TEXT_SIZE as usize];
    let (mut info, mut programs, mut symbols) = (Vec::new(), Vec::new(), Vec::new());
    for (start, name) in (0..).step_by(PART as usize).zip(NAMES) {
        let size = writer.random.u64(1..=PART);
        symbols.push((name, start, size, GLOBAL_FUNCTION));
        let head = [&[4, 0, 0, 0, 0, 0, 8, 1][..], &(programs.len() as u32).to_le_bytes(), &[2]];
        let function =
            [name.as_bytes(), &[0], &(TEXT_ADDRESS + start).to_le_bytes(), &[size as u8]];
        writer.info = [head.concat(), function.concat()].concat();
        writer.add_calls(&Vec::from_iter(start..start + size), 0);
        info.extend(with_length(&[&writer.info[..], &[0, 0]].concat()));
        let (program, lines) = writer.lines(start..start + size);
        programs.extend(program);
        let name =
            if name == "dog" { format!("x.so+{:#x}", TEXT_ADDRESS + start) } else { name.into() };
        for (offset, (mut file, mut line)) in (0..).zip(lines) {
            let answer = &mut answers[(start + offset) as usize];
            answer.clear();
            for (callee, call_file, call_line) in
                writer.calls[(start + offset) as usize].iter().rev()
            {
                answer.push((callee.clone(), FILES[file].into(), line, offset));
                (file, line) = (*call_file, *call_line);
            }
            answer.push((name.clone(), FILES[file].into(), line, offset));
        }
    }
    let builder = Builder::new().exported(&symbols[..3]).eh_frame(&[(symbols[3].1, symbols[3].2)]);
    Sample { file: with_dwarf(builder.build_id([7; 4]), info, programs, writer.ranges), answers }
}

fn collect(sites: &mut Vec<(Site<usize>, u64)>) -> impl FnMut(Site<usize>, u64) -> Result<()> {
    |site, offset| {
        sites.push((site, offset));
        Ok(())
    }
}

fn spell(text: &[u8], sites: Vec<(Site<usize>, u64)>) -> Answer {
    let string = |at: usize| text[at..].iter().take_while(|it| **it != 0).map(|&it| it as char);
    assert!(sites.iter().rev().enumerate().all(|(at, site)| site.0.is_inlined == (at != 0)));
    let spell = |(site, offset): (Site<usize>, u64)| {
        (string(site.function).collect(), string(site.file).collect(), site.line, offset)
    };
    sites.into_iter().map(spell).collect()
}

/// The answers for all code: `rounds` times from a binary, and then from a table of it.
fn answers(
    heap: &Heap,
    bytes: &[u8],
    (kind, details): (AddressKind, Details),
    rounds: usize,
) -> Result<Vec<Round>> {
    let (file, mut others) =
        (BinaryFile { path: b"x.so", bytes: Some(bytes), build_id: None }, NoFiles);
    let Ok(mut binary) = Binary::open(heap, file, kind, &mut others)? else {
        return Ok(Vec::new());
    };
    let first = if kind == AddressKind::Linked { TEXT_ADDRESS } else { TEXT_OFFSET };
    let mut all = vec![Vec::new(); rounds + 1];
    for round in &mut all[..rounds] {
        for address in first..first + TEXT_SIZE {
            let mut sites = Vec::new();
            let miss = binary.describe(address, details, collect(&mut sites))?.copied();
            round.push((spell(binary.text(), sites), miss));
        }
    }
    let table = binary.take_table(details)?;
    for address in first..first + TEXT_SIZE {
        let mut sites = Vec::new();
        let miss = table.describe(address, collect(&mut sites))?.copied();
        all[rounds].push((spell(table.text(), sites), miss));
    }
    Ok(all)
}

/// There are enough rounds for every cache to be made, filled and then used.
#[test]
fn every_address_has_its_known_answer_however_often_it_is_asked() {
    for seed in 0..24 {
        let Sample { file, answers: mut expected } = sample(seed);
        let kind = [AddressKind::Linked, AddressKind::FileOffset][seed as usize % 2];
        let details = Details { lines: seed % 3 != 0, inlines: seed % 8 < 6 };
        for answer in &mut expected {
            if !details.inlines {
                answer[0].0 = answer[answer.len() - 1].0.clone();
                answer.truncate(1);
            }
            if !details.lines {
                answer.iter_mut().for_each(|site| (site.1, site.2) = Default::default());
            }
        }
        let rounds =
            answers(&Heap::global(), &file, (kind, details), seed as usize % 5 * 2).unwrap();
        assert!(!rounds.is_empty());
        for round in rounds {
            for ((answer, miss), expected) in round.into_iter().zip(&expected) {
                assert_eq!(answer, *expected, "seed {seed}");
                let is_named = NAMES.contains(&&*answer[answer.len() - 1].0);
                assert_eq!(miss, (!is_named).then_some(Miss::Stripped), "seed {seed}");
            }
        }
    }
}

#[test]
fn no_string_is_given_out_after_its_store_was_emptied() {
    let Sample { file, answers: expected } = sample(1);
    let mut scene = Scene::new([(Want::Binary, file)]);
    let module = scene.library("x.so", &[]);
    // Each text has its strings in other places.
    for padding in 1..4 {
        let mut text = vec![0; padding];
        for offset in (0..TEXT_SIZE).cycle().take(8 * TEXT_SIZE as usize) {
            let mut sites = Vec::new();
            let store = &mut |string: &[u8]| {
                text.extend(string.iter().chain(&[0]));
                Ok(text.len() - string.len() - 1)
            };
            let (frame, visit) = (frame(module, TEXT_OFFSET + offset), collect(&mut sites));
            let symbolizer = &mut scene.symbolizer;
            symbolizer
                .describe((&mut scene.files, &scene.modules), frame, ALL, store, visit)
                .unwrap();
            assert_eq!(spell(&text, sites), expected[offset as usize]);
        }
        scene.symbolizer.forget_stored_strings();
    }
}

#[test]
fn a_file_of_another_build_is_refused() {
    let file = sample(0).file;
    let open = |id: [u8; 4]| {
        let file = BinaryFile { bytes: Some(&file), build_id: BuildId::new(&id), path: b"" };
        Binary::open(&Heap::global(), file, AddressKind::Linked, &mut NoFiles).unwrap().err()
    };
    assert_eq!(open([7; 4]), None);
    assert!(matches!(open([8; 4]), Some(Miss::OtherBuild { .. })));
}

#[test]
fn a_damaged_file_gives_the_same_answers_both_ways() {
    let mut random = fastrand::Rng::with_seed(17);
    for seed in 0..600 {
        let file = damage(&mut random, &sample(seed % 8).file);
        let heap = Heap::with_limit(16 << 20).unwrap();
        if let [lazily, at_once] =
            &answers(&heap, &file, (AddressKind::Linked, ALL), 1).unwrap()[..]
        {
            assert_eq!(lazily, at_once, "seed {seed}");
        }
    }
}

#[test]
fn too_little_memory_gives_less_but_nothing_wrong() {
    let Sample { file, answers: expected } = sample(3);
    let (mut failed, mut whole) = (0, 0);
    for limit in (0..60_000).step_by(251) {
        let heap = Heap::with_limit(limit).unwrap();
        match answers(&heap, &file, (AddressKind::Linked, ALL), 1) {
            Ok(rounds) => {
                for ((answer, _), expected) in rounds.iter().flat_map(|it| it.iter().zip(&expected))
                {
                    let (name, is_bare) = (&answer[0].0, answer.len() == 1 && answer[0].2 == 0);
                    let is_host = name.is_empty() || *name == expected[expected.len() - 1].0;
                    assert!(answer == expected || is_bare && is_host, "{limit}: {answer:?}");
                }
                whole += usize::from(rounds[1].iter().map(|it| &it.0).eq(&expected));
            }
            Err(error) => failed += usize::from(error == Error::OutOfMemory),
        }
        assert_eq!(heap.used(), 0);
    }
    assert!(failed > 0 && whole > 0, "{failed} {whole}");
}

/// Taken at its word, this file of 400 kB has 400 million ranges.
#[test]
fn entries_that_share_a_long_list_take_bounded_memory() {
    let range = [TEXT_ADDRESS, TEXT_ADDRESS + 16].map(u64::to_le_bytes).concat();
    let unit = [vec![4, 0, 0, 0, 0, 0, 8, 1, 0, 0, 0, 0], [5, 0, 0, 0, 0].repeat(20_000), vec![0]];
    let random = fastrand::Rng::with_seed(0);
    let lines =
        Writer { random, info: Vec::new(), ranges: Vec::new(), calls: Vec::new() }.lines(0..16);
    let builder = Builder::new().full(&[("ant", 0, 16, GLOBAL_FUNCTION)]);
    let file = with_dwarf(builder, with_length(&unit.concat()), lines.0, range.repeat(20_000));
    let heap = Heap::with_limit(usize::MAX).unwrap();
    let rounds = answers(&heap, &file, (AddressKind::Linked, ALL), 0).unwrap();
    assert_eq!(rounds[0][0].0, [("ant".into(), String::new(), 0, 0)]);
    assert!((8 << 20..64 << 20).contains(&heap.peak()), "{}", heap.peak());
}
