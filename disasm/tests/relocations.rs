//! In an object file, as in a kernel module, relocations name the targets.

#![cfg(all(feature = "x86", feature = "arm64", feature = "arm", feature = "riscv"))]
#![allow(clippy::unwrap_used)]

use std::process::Command;

use perfcore_core::Heap;
use perfcore_core::elf::Elf;
use perfcore_disasm::{CodeMap, Decoder, Flow, Referent, Syntax};

/// Each assembler, with the lines before a function and its instruction for a call.
const ASSEMBLERS: [(&str, &str, &str); 6] = [
    ("x86_64-linux-gnu-as", "", "call"),
    ("x86_64-linux-gnu-as --32", "", "call"),
    ("aarch64-linux-gnu-as", "", "bl"),
    ("arm-linux-gnueabihf-as", ".arm", "bl"),
    ("arm-linux-gnueabihf-as", ".thumb", "bl"),
    ("riscv64-linux-gnu-as", "", "call"),
];

#[test]
#[ignore = "needs compiler, cross"]
fn calls_reach_imports_and_other_sections() {
    let folder = env!("CARGO_TARGET_TMPDIR");
    for (assembler, mode, call) in ASSEMBLERS {
        let source = format!(
            "{mode}\n{call} imported\n{call} helper\n\
             .section .text.unlikely,\"ax\"\nnop\nnop\n.type helper,%function\nhelper: nop\n"
        );
        std::fs::write(format!("{folder}/calls.s"), source).unwrap();
        let line = format!("{assembler} calls.s -o calls.o");
        assert!(
            Command::new("sh").args(["-c", &line]).current_dir(folder).status().unwrap().success()
        );

        let (heap, file) = (Heap::global(), std::fs::read(format!("{folder}/calls.o")).unwrap());
        let source = &file[..];
        let elf = Elf::parse(&heap, &source).unwrap();
        let code = elf.section_bytes(elf.section(".text").unwrap()).unwrap();
        let (code_map, mut calls) = (CodeMap::new(&elf).unwrap(), Vec::new());
        let mut decoder = Decoder::new(elf.header().arch, Syntax::Att).unwrap();
        let listed = code_map.list(&heap, &mut decoder, 0, &code, &mut |listed| {
            calls.extend(listed.place.filter(|_| listed.instruction.flow == Flow::Call));
            Ok(())
        });
        listed.unwrap();
        let helper = elf.address_of_symbol(b"helper").unwrap().unwrap().0 & !1;
        assert_eq!(
            calls,
            [Referent::Import(b"imported", 0), Referent::Address(helper)],
            "{assembler} {mode}"
        );
    }
}
