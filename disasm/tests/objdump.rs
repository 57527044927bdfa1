//! Debian's libc for each architecture, against objdump. `--nocapture` shows the shares undecoded.

#![cfg(all(feature = "x86", feature = "arm64", feature = "arm", feature = "riscv"))]
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::process::Command;

use perfcore_core::Heap;
use perfcore_core::elf::Elf;
use perfcore_disasm::{CodeMap, Decoder, Flow, Mode, Referent, Syntax};

fn run(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn objdump(triple: &str, path: &str) -> BTreeMap<u64, String> {
    let text = run(&format!("{triple}-objdump"), &["-dz", "-j.text", "--no-show-raw-insn", path]);
    let parse = |line: &str| {
        let (address, text) = line.trim_start().split_once(":\t")?;
        Some((u64::from_str_radix(address, 16).ok()?, text.to_owned()))
    };
    text.lines().filter_map(parse).collect()
}

struct Found {
    mode: Mode,
    flow: Flow,
    place: Option<u64>,
}

fn list(path: &str) -> BTreeMap<u64, Found> {
    let (heap, file, mut found) = (Heap::global(), std::fs::read(path).unwrap(), BTreeMap::new());
    let source = &file[..];
    let elf = Elf::parse(&heap, &source).unwrap();
    let (code_map, text) = (CodeMap::new(&elf).unwrap(), elf.section(".text").unwrap());
    let mut decoder = Decoder::new(elf.header().arch, Syntax::Att).unwrap();
    let listed = code_map.list(
        &heap,
        &mut decoder,
        text.address.0,
        &elf.section_bytes(text).unwrap(),
        &mut |listed| {
            let place = if let Some(Referent::Address(address)) = listed.place {
                Some(address)
            } else {
                None
            };
            found.insert(
                listed.address,
                Found { mode: listed.mode, flow: listed.instruction.flow, place },
            );
            Ok(())
        },
    );
    listed.map(|()| found).unwrap()
}

fn assert_agrees(triple: &str, path: &str) {
    let (ours, theirs) = (list(path), objdump(triple, path));
    assert!(theirs.len() > 100_000);
    assert_eq!(ours.keys().zip(theirs.keys()).find(|(ours, theirs)| ours != theirs), None);
    assert_eq!(ours.len(), theirs.len());
    for ((address, found), text) in ours.iter().zip(theirs.values()) {
        if let (Flow::Jump | Flow::Call, Some(target)) = (found.flow, found.place) {
            assert!(text.contains(&format!("{target:x}")), "{address:x}: {text}, not {target:x}");
        }
    }
    let code = ours.values().filter(|found| found.mode != Mode::Data);
    let (count, undecoded) =
        (code.clone().count(), code.filter(|found| found.flow == Flow::Data).count());
    println!("{path}: {undecoded} of {count} undecoded");
    assert!(undecoded * 1000 < count);
}

#[test]
#[ignore = "needs compiler, cross"]
fn x86() {
    assert_agrees("x86_64-linux-gnu", "/lib/x86_64-linux-gnu/libc.so.6");
    assert_agrees("x86_64-linux-gnu", "/usr/i686-linux-gnu/lib/libc.so.6");
}

#[test]
#[ignore = "needs cross"]
fn arm64() {
    assert_agrees("aarch64-linux-gnu", "/usr/aarch64-linux-gnu/lib/libc.so.6");
}

#[test]
#[ignore = "needs cross"]
fn riscv() {
    assert_agrees("riscv64-linux-gnu", "/usr/riscv64-linux-gnu/lib/libc.so.6");
}

/// The shared library is stripped, so objdump takes its constants for code. The static one is not.
fn link_libc(triple: &str, name: &str) -> String {
    let (archive, path) =
        (format!("/usr/{triple}/lib/libc.a"), format!("{}/{name}", env!("CARGO_TARGET_TMPDIR")));
    run(
        "arm-linux-gnueabihf-ld",
        &[
            "-zmuldefs",
            "--defsym=_init=0",
            "--defsym=_fini=0",
            "--unresolved-symbols=ignore-all",
            "--whole-archive",
            &archive,
            "-o",
            &path,
        ],
    );
    path
}

#[test]
#[ignore = "needs cross"]
fn arm_and_thumb() {
    for triple in ["arm-linux-gnueabi", "arm-linux-gnueabihf"] {
        assert_agrees("arm-linux-gnueabihf", &link_libc(triple, triple));
    }
}

#[test]
#[ignore = "needs cross"]
fn thumb_stays_in_step_without_mapping_symbols() {
    let path = link_libc("arm-linux-gnueabihf", "unmarked");
    let marked = list(&path);
    run("arm-linux-gnueabihf-objcopy", &["-N$a", "-N$t", "-N$d", &path]);
    assert!(!run("arm-linux-gnueabihf-readelf", &["-s", &path]).contains("$d"));
    let unmarked = list(&path);
    let code = marked.iter().filter(|(_, found)| found.mode != Mode::Data);
    let lost = code.clone().filter(|(address, found)| {
        unmarked.get(address).is_none_or(|other| other.mode != found.mode)
    });
    let (lost, count) = (lost.count(), code.count());
    println!("without mapping symbols: {lost} of {count} lost");
    assert!(lost * 10_000 < count);
}
