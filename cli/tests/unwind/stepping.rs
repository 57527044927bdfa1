//! The stack at every instruction that a program runs, against the calls that it was seen to make.

use std::collections::HashSet;

use perfcore_core::elf::Elf;
use perfcore_core::module::{Inode, ModuleKind, Modules};
use perfcore_core::symbols::{Accept, Locator, Miss, Request};
use perfcore_core::unwind::{Registers, Unwinder};
use perfcore_core::{Arch, Endian, Heap, LinkAddress, Result, RuntimeAddress};

use crate::gdb::Debugger;
use crate::support::Sandbox;

struct Machine {
    /// The start of its tools' names.
    triple: &'static str,
    qemu: &'static str,
    arch: Arch,
    /// The numbers that gdb gives the program counter, the stack pointer and the link register.
    numbers: [usize; 3],
}

const MIPS: Machine = Machine {
    triple: "mips-linux-gnu",
    qemu: "qemu-mips",
    arch: Arch::Mips,
    numbers: [37, 29, 31],
};
const MIPSEL: Machine =
    Machine { triple: "mipsel-linux-gnu", qemu: "qemu-mipsel", arch: Arch::MipsEl, ..MIPS };
const RISCV: Machine = Machine {
    triple: "riscv64-linux-gnu",
    qemu: "qemu-riscv64",
    arch: Arch::RiscV64,
    numbers: [32, 2, 1],
};
const ARMV5: Machine = Machine {
    triple: "arm-linux-gnueabi",
    qemu: "qemu-arm -cpu arm926",
    arch: Arch::Arm,
    numbers: [15, 13, 14],
};

/// ARM's kernel has helpers on the last page, which are in no file.
const ARM_HELPERS: u64 = 0xffff_0000;

/// A thread, as a sample would hold it, and its true stack as far as `main`.
struct Moment {
    registers: Registers,
    stack: Vec<u8>,
    frames: Vec<u64>,
}

/// The addresses of the instructions whose mnemonics match a pattern, as objdump finds them.
fn addresses_of(sandbox: &Sandbox, machine: &Machine, mnemonics: &str) -> HashSet<u64> {
    let pattern = format!(r"^ *[0-9a-f]+:\s+({mnemonics})\s");
    let objdump = format!("{}-objdump -d --no-show-raw-insn program", machine.triple);
    let addresses = sandbox.shell(&format!("{objdump} | grep -oE '{pattern}' | cut -d: -f1")).ok();
    addresses.split_whitespace().map(|it| u64::from_str_radix(it, 16).unwrap()).collect()
}

/// The first visit to each instruction between `main` and `_exit`.
fn moments(sandbox: &Sandbox, machine: &Machine) -> Vec<Moment> {
    let file = sandbox.read("program");
    let source = &file[..];
    let elf = Elf::parse(&Heap::global(), &source).unwrap();
    let symbol = |name: &[u8]| elf.address_of_symbol(name).unwrap().unwrap().0 & !1;
    let (size, endian): (u8, Endian) = (elf.header().word_size, elf.header().endian);
    let exit = symbol(b"_exit");
    let call_sites = addresses_of(sandbox, machine, "jal[rxc]*|bal|bgezal|bl|blx|bl(eq|ne)");
    let [jumps, branches] =
        ["j|jr|jal[rx]?", "b[a-z0-9]*"].map(|it| addresses_of(sandbox, machine, it));
    let mut debugger = Debugger::start(sandbox, machine.qemu, "./program");
    debugger.run_to(symbol(b"main"));
    let (mut moments, mut seen) = (Vec::new(), HashSet::new());
    let (mut calls, mut last, mut top) = (Vec::new(), 0, 0);
    let mut was_in_slot = false;
    loop {
        let bytes = debugger.registers();
        let mut values: Vec<_> = bytes.chunks(size.into()).map(|it| endian.load(it)).collect();
        let [pc, sp, link] = machine.numbers.map(|number| values[number]);
        let (at, after) = (pc & !1, link & !1);
        if at == exit {
            return moments;
        }
        // QEMU stops in delay slots, where an interrupt never does. MIPS16's branches have none.
        let is_delayed = jumps.contains(&last) || pc == at && branches.contains(&last);
        if machine.triple.starts_with("mips") && is_delayed && !std::mem::take(&mut was_in_slot) {
            was_in_slot = true;
            debugger.step();
            continue;
        }
        top = top.max(sp + 16);
        if calls.last() == Some(&(at, sp)) {
            calls.pop();
        } else if at >= ARM_HELPERS && after == last + 4 {
            // `mov lr, pc` and a jump make a call too.
            calls.push((after, sp));
        } else if call_sites.contains(&last) && at != after && (last..=last + 8).contains(&after) {
            calls.push((after, sp));
        }
        last = at;
        if seen.insert(pc) {
            if machine.arch != Arch::Arm {
                values[0] = pc;
            }
            let mask = if machine.arch == Arch::Arm { 0xffff } else { 0xffff_ffff };
            moments.push(Moment {
                registers: Registers::from_perf(machine.arch, (size / 4).into(), mask, values)
                    .unwrap(),
                stack: debugger.memory(sp..top),
                frames: [at].into_iter().chain(calls.iter().rev().map(|call| call.0)).collect(),
            });
        }
        // QEMU does not stop at the first instruction after one of those.
        if at >= ARM_HELPERS { debugger.run_to(after) } else { debugger.step() }
    }
}

struct OneFile<'a>(&'a [u8]);

impl Locator for OneFile<'_> {
    fn search(&mut self, _: &Request<'_>, accept: &mut Accept<'_>) -> Result<Option<Miss>> {
        accept(&self.0).map(|_| None)
    }
}

/// The moments whose stacks are cut short when unwound with `file`. None may be wrong.
fn cut_stacks(file: &[u8], moments: &[Moment]) -> Vec<String> {
    let heap = Heap::global();
    let elf = Elf::parse(&heap, &file).unwrap();
    let mut modules = Modules::new(&heap);
    let module = modules.add(ModuleKind::File(Inode::default()), b"/program", b"", None).unwrap();
    let locate = &mut |RuntimeAddress(at)| Some((module, elf.extent_of(LinkAddress(at), 1)?.0));
    let (mut unwinder, mut cut, mut wrong) = (Unwinder::new(&heap), Vec::new(), Vec::new());
    for Moment { registers, stack, frames } in moments {
        let mut found = Vec::new();
        let visit = &mut |RuntimeAddress(address), _| {
            found.push(address);
            Ok(())
        };
        unwinder.unwind(&mut OneFile(file), &modules, locate, registers, stack, visit).unwrap();
        found.truncate(frames.len());
        if !frames.starts_with(&found) {
            wrong.push(format!("{found:x?} for {frames:x?}"));
        } else if found != *frames {
            cut.push(format!("{:x}", found[found.len() - 1]));
        }
    }
    assert!(wrong.is_empty(), "{} are wrong: {wrong:#?}", wrong.len());
    cut
}

fn check(machine: &Machine, flags: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("shapes.c", include_str!("shapes.c"));
    let triple = machine.triple;
    let tables = "-R .eh_frame -R .eh_frame_hdr -R .ARM.exidx -R .debug_frame";
    let build = format!(
        "{triple}-gcc -static -fasynchronous-unwind-tables {flags} shapes.c -o program
        {triple}-objcopy {tables} program no-tables
        {triple}-strip no-tables -o stripped"
    );
    sandbox.shell(&build).ok();
    let moments = moments(&sandbox, machine);
    assert!(moments.len() > 3000, "{}", moments.len());
    for (file, percent) in [("program", 1), ("no-tables", 1), ("stripped", 3)] {
        let cut = cut_stacks(&sandbox.read(file), &moments);
        println!("{triple} {flags}, {file}: {} of {} are cut", cut.len(), moments.len());
        assert!(100 * cut.len() <= percent * moments.len(), "{cut:?}");
    }
}

#[test]
#[ignore = "needs cross, qemu-user"]
fn big_endian_mips() {
    check(&MIPS, "-O2");
}

#[test]
#[ignore = "needs cross, qemu-user"]
fn mipsel_without_optimisation() {
    check(&MIPSEL, "-O0");
}

#[test]
#[ignore = "needs cross, qemu-user"]
fn mips16() {
    check(&MIPS, "-Os -mips16");
    check(&MIPSEL, "-O2 -mips16");
}

#[test]
#[ignore = "needs cross, qemu-user"]
fn riscv() {
    check(&RISCV, "-O2");
    check(&RISCV, "-O0");
}

#[test]
#[ignore = "needs cross, qemu-user"]
fn armv5() {
    check(&ARMV5, "-O2");
}
