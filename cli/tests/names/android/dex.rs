//! Interpreted methods that are named from their dex files.

use std::fmt::Write;

use perfcore::{Key, Query, Recording};
use perfcore_core::Endian;

use super::dex_builder::{Form, dex};
use super::{App, DEX, ELF, Symbol, stacks};
use crate::support::{Sandbox, assert_has};

const START: u64 = 0x100_0000;
const METHODS: [(&str, usize); 4] = [("<init>", 3), ("long", 70_000), ("get", 2), ("same", 0)];

/// A recording with a sample at each of these offsets in a file that has dex files at `starts`.
fn recording(path: &str, starts: &[u64], stored: &[Symbol], offsets: &[u64]) -> App {
    let mut app = App::new();
    app.map(path, [START, START, 0], Some(1));
    app.list(path, DEX, 0, stored, starts);
    offsets.iter().for_each(|offset| _ = app.builder.sample(1, &[START + offset]));
    app
}

/// The first and the last unit of each method's code, and the one after it.
fn edges(places: &[(u64, u32)]) -> Vec<u64> {
    let around = |&(at, size): &(u64, u32)| [at, at + u64::from(size) - 2, at + u64::from(size)];
    places.iter().flat_map(around).collect()
}

#[test]
fn each_form_is_read_at_its_offset() {
    for form in [Form::Plain, Form::Compact, Form::Contained(0x200)] {
        let ((first, early), (second, late)) =
            (dex(Form::Plain, &[("other", 1)]), dex(form, &METHODS));
        let at = 40 + first.len() as u64;
        let start = if form == Form::Contained(0x200) { at + 0x200 } else { at };
        let mut offsets = Vec::from_iter(edges(&late[..3]).iter().map(|offset| at + offset));
        offsets.push(40 + early[0].0);
        let sandbox = recording("/oat/base.vdex", &[start, 40], &[], &offsets).sandbox();
        sandbox.write("root/oat/base.vdex", [vec![7; 40], first, second].concat());
        let names = ["a.B.<init>", "a.B.long", "a.B.get [DEDUPED]"].map(|it| [it, it, "[unknown]"]);
        assert_eq!(
            stacks(&sandbox, "--symfs root"),
            [names.as_flattened(), &["a.B.other"]].concat()
        );
    }
}

#[test]
fn compiled_code_joins_a_method_that_only_the_file_has() {
    let mut app = recording("/a.dex", &[0], &[], &[]);
    app.map("/TemporaryFile-a", [0x1000, 16, 0], Some(0x4000));
    app.list("/TemporaryFile-a", ELF, 0, &[(0x1000, 16, "int a.B.long(int)")], &[]);
    app.builder.sample(1, &[0x1000]);
    // Another app has no such file, though it has the name.
    app.builder.thread(2, 2);
    app.map("/TemporaryFile-a", [0x1000, 16, 0], Some(0x4000));
    app.builder.sample(1, &[0x1000]);
    let sandbox = app.sandbox();
    sandbox.write("root/a.dex", dex(Form::Plain, &METHODS).0);
    assert_eq!(stacks(&sandbox, "--symfs root"), ["a.B.long", "int a.B.long(int)"]);
}

#[test]
fn a_file_that_contradicts_the_recording_names_nothing() {
    let (file, places) = dex(Form::Plain, &METHODS);
    let ((at, size), hit) = (places[3], places[0].0);
    let other = "the file has other code than what ran";
    let cases: [(u64, Symbol, usize, &str); 6] = [
        (0, (at, size, "a.B.same"), file.len(), ""),
        (0, (at, size, "a.B.renamed"), file.len(), other),
        (0, (at, size + 2, "a.B.get"), file.len(), other),
        (0, (at + 2, size, "a.B.get"), file.len(), other),
        (4, (at, size, "a.B.get"), file.len(), other),
        (0, (at, size, "a.B.get"), 999, "the dex file is truncated; copy it again"),
    ];
    for (start, stored, len, warning) in cases {
        let sandbox = recording("/a.dex", &[start], &[stored], &[hit, stored.0]).sandbox();
        sandbox.write("root/a.dex", &file[..len]);
        let name = if warning.is_empty() { "a.B.<init>" } else { "[unknown]" };
        assert_eq!(stacks(&sandbox, "--symfs root"), [name, stored.2]);
        assert_has(&sandbox.perfcore("report --stdio --symfs root").stderr, warning);
    }
}

#[test]
fn damage_costs_no_sample() {
    for seed in 0..300 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let form = [Form::Plain, Form::Compact, Form::Contained(0)][seed as usize % 3];
        let (mut file, places) = dex(form, &[("one", 2), ("two", 3), ("same", 0)]);
        for _ in 0..random.usize(1..6) {
            let at = random.usize(..file.len());
            file[at] = [0, 0x7f, 0xff, random.u8(..)][random.usize(..4)];
        }
        let sandbox = recording("/a.dex", &[0], &[], &edges(&places)).sandbox();
        sandbox.write("a.dex", file);
        let mut recording =
            Recording::builder().symfs(sandbox.path("")).open(sandbox.path("perf.data")).unwrap();
        let mut samples = 0;
        recording
            .samples(Query::by([Key::Function]), |_| {
                samples += 1;
                perfcore::Result::Ok(())
            })
            .unwrap();
        assert_eq!(samples, 9, "seed {seed}");
    }
}

/// The name, offset and size of each method's code, by `dexdump`.
fn dumped(sandbox: &Sandbox, file: &str) -> Vec<(String, (u64, u32))> {
    let text = sandbox.shell(&format!("dexdump -d -i -j {file}")).ok();
    // In a compact file its offsets count from the data, and as if code items had 16 bytes, not 4.
    let header = sandbox.read(file);
    let data =
        if header.starts_with(b"cdex") { Endian::Little.load(&header[0x6c..0x70]) - 12 } else { 0 };
    let method = |text: &str| {
        let mut lines = text.lines();
        let units: u32 = lines.next()?.split(' ').next()?.parse().ok()?;
        let name = lines.next()?.split_once("] ")?.1.split(':').next()?;
        let offset = u64::from_str_radix(lines.next()?.split(':').next()?, 16).ok()?;
        Some((name.to_owned(), (data + offset, 2 * units)))
    };
    text.split("insns size    : ").skip(1).map(|text| method(text).unwrap()).collect()
}

/// Classes with fields, and with methods of every kind.
fn write_sources(sandbox: &Sandbox) {
    let random = &mut fastrand::Rng::with_seed(3);
    for class in 0..60 {
        let package = ["", "a/", "com/example/größe/"][class % 3];
        let mut text =
            format!(".class public abstract L{package}C{class}$In;\n.super Ljava/lang/Object;\n");
        for field in 0..random.usize(..4) {
            writeln!(text, ".field {} f{field}:I", ["static", "private"][field % 2]).unwrap();
        }
        for method in 0..random.usize(..20) {
            let kind = ["static", "private", "public", "abstract", "native"][random.usize(..5)];
            // Some are overloads.
            writeln!(text, ".method {kind} m{}({})V", method / 2, ["", "I"][method % 2]).unwrap();
            if !["abstract", "native"].contains(&kind) {
                let body = "const/16 v0, 7\n".repeat(random.usize(..200));
                writeln!(text, ".registers 3\n{body}return-void").unwrap();
            }
            text += ".end method\n";
        }
        sandbox.write(&format!("source/{class}.smali"), text);
    }
}

#[test]
#[ignore = "needs dex"]
fn names_and_places_are_those_of_dexdump() {
    let tools = Sandbox::new();
    write_sources(&tools);
    tools.shell("smali assemble -o classes.dex source; zip -X0 stored.jar classes.dex; zip -X9 packed.apk classes.dex").ok();
    tools.write("compact.dex", dex(Form::Compact, &METHODS[..3]).0);
    // A member follows its header of 30 bytes and its name.
    let cases = [
        ("classes.dex", "classes.dex", 0),
        ("classes.dex", "stored.jar", 41),
        ("classes.dex", "stored.jar!/classes.dex", 0),
        ("classes.dex", "packed.apk!/classes.dex", 0),
        ("compact.dex", "compact.dex", 0),
    ];
    for (original, path, start) in cases {
        let (names, places): (Vec<_>, Vec<_>) = dumped(&tools, original).into_iter().unzip();
        assert!(names.len() > if original == "classes.dex" { 300 } else { 2 });
        let offsets = Vec::from_iter(edges(&places).iter().map(|offset| start + offset));
        let sandbox = recording(&format!("/{path}"), &[start], &[], &offsets).sandbox();
        let expected = Vec::from_iter(names.iter().flat_map(|name| [name, name, "[unknown]"]));
        assert_eq!(
            stacks(&sandbox, &format!("--symfs {}", tools.path("").display())),
            expected,
            "{path}"
        );
    }
}
