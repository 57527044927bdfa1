//! ELF files, kernel modules, unwind rules and APKs.

use perfcore_core::elf::Elf;
use perfcore_core::module::{Frame, Inode, ModuleKind, Modules};
use perfcore_core::symbols::{Symbolizer, with_elf};
use perfcore_core::unwind::{FRAME_LIMIT, Registers, Unwinder};
use perfcore_core::{AddressRole, Arch, FileOffset, Heap, Result, RuntimeAddress};
use perfcore_disasm::{CodeMap, Decoder, Syntax};

use crate::{OneFile, budget, random, within};

/// Looks up `offsets` in a module whose every file is `file`, and returns the names.
pub(crate) fn names(
    heap: &Heap,
    file: &[u8],
    kind: impl FnOnce(&mut Modules) -> Result<ModuleKind>,
    path: &[u8],
    offsets: impl Iterator<Item = u64>,
) -> Result<Vec<Option<Vec<u8>>>> {
    let (mut modules, mut symbolizer) = (Modules::new(heap), Symbolizer::new(heap));
    let kind = kind(&mut modules)?;
    let (module, files) = (modules.add(kind, path, path, None)?, &mut OneFile(file));
    let name = |offset| {
        let frame = Frame { module, offset, role: AddressRole::ProgramCounter };
        symbolizer.locations(files, &modules, frame, &mut |_| Ok(()))?;
        let lookup = symbolizer.lookup(files, &modules, frame)?;
        assert_ne!(lookup.symbol.is_some(), lookup.miss.is_some());
        let Some(symbol) = lookup.symbol else { return Ok(None) };
        assert!(lookup.offset < symbolizer.size(symbol), "the symbol does not hold the frame");
        Ok(Some(symbolizer.name(symbol)?.to_vec()))
    };
    offsets.map(name).collect()
}

pub(crate) fn kernel(modules: &mut Modules, anchor_address: u64) -> Result<ModuleKind> {
    Ok(ModuleKind::Kernel { anchor: modules.intern(b"_text")?, anchor_address })
}

/// Offsets in each section of code, where they are likely to find something.
fn code_offsets(binary: &Elf<'_>) -> Vec<u64> {
    let code = binary.sections().iter().filter(|section| section.is_code()).take(4);
    let offsets = code.flat_map(|section| {
        (0..8).map(|eighth| section.offset.0.wrapping_add(section.size / 8 * eighth) & !1)
    });
    offsets.chain([0, 16, 64, u64::MAX]).collect()
}

pub fn elf(input: &[u8]) {
    let mut offsets = vec![0];
    _ = within(budget(input), |heap| {
        with_elf(heap, &input, &mut |binary| {
            offsets = code_offsets(binary);
            list_code(binary).map(|()| true)
        })
    });
    for kind in [
        |_: &mut Modules| Ok(ModuleKind::File(Inode::default())),
        |_: &mut Modules| Ok(ModuleKind::Vdso { low: false }),
        |_: &mut Modules| Ok(ModuleKind::KernelModule { start: 0x1000 }),
        |modules: &mut Modules| kernel(modules, 0x100),
    ] {
        _ = within(budget(input), |heap| names(heap, input, kind, b"/a", offsets.iter().copied()));
    }
}

fn list_code(binary: &Elf<'_>) -> Result<()> {
    let mut code_map = CodeMap::new(binary)?;
    code_map.read_symbols(binary)?;
    let Some(text) = binary.section(".text") else { return Ok(()) };
    let (code, start) = (binary.section_bytes(text)?, text.address.0);
    let decoder = &mut Decoder::new(binary.header().arch, Syntax::Att)?;
    code_map.list(binary.heap(), decoder, start, &code[..code.len().min(128)], &mut |_| Ok(()))
}

pub fn apk(input: &[u8]) {
    crate::names::dex(input);
    for path in [&b"/base.apk"[..], b"/base.apk!/lib/arm64-v8a/liba.so"] {
        let (kind, offsets) = (ModuleKind::File(Inode::default()), (0..16).map(|step| step * 200));
        _ = within(budget(input), |heap| names(heap, input, |_| Ok(kind), path, offsets));
    }
}

pub fn unwind(input: &[u8]) {
    _ = within(budget(input), |heap| unwind_stacks(heap, input));
}

/// Unwinds from places in the code, with registers and stacks that point at code and stack.
fn unwind_stacks(heap: &Heap, input: &[u8]) -> Result<()> {
    const BASE: u64 = 0x10_0000;
    let binary = Elf::parse(heap, &input)?;
    let (header, offsets, mut random) = (binary.header(), code_offsets(&binary), random(input));
    let (sp_bit, pc_bit) = match header.arch {
        Arch::Arm => (13, 15),
        Arch::Arm64 => (31, 32),
        Arch::Mips | Arch::MipsEl => (29, 0),
        Arch::RiscV32 | Arch::RiscV64 => (2, 0),
        _ => (7, 8),
    };
    let (mut modules, mut unwinder) = (Modules::new(heap), Unwinder::new(heap));
    let module = modules.add(ModuleKind::File(Inode::default()), b"/a", b"a", None)?;
    let mut locate = |RuntimeAddress(address): RuntimeAddress| {
        address.checked_sub(BASE).map(|offset| (module, FileOffset(offset)))
    };
    for offset in &offsets {
        let sp = random.choice([0x7000_0000, 0x7000_0000, 0, 0xffff_ff80, !0x7f]).unwrap();
        let mut value = || match random.u8(..8) {
            0 => u64::MAX - random.u64(..16),
            1..4 => sp + random.u64(..16) * 8,
            _ => offsets[random.usize(..offsets.len())].wrapping_add(BASE + random.u64(..8)),
        };
        let (mut values, words) = ([(); 33].map(|()| value()), [(); 32].map(|()| value()));
        (values[sp_bit], values[pc_bit]) = (sp, offset.wrapping_add(BASE + random.u64(..2)));
        let size = usize::from(header.word_size);
        let stack = words.map(u64::to_le_bytes);
        let stack = stack.each_ref().map(|word| &word[..size]).concat();
        let Some(registers) = Registers::from_perf(header.arch, size as u64 / 4, !0, values) else {
            break;
        };
        let (files, mut frames) = (&mut OneFile(input), 0);
        unwinder.unwind(files, &modules, &mut locate, &registers, &stack, &mut |_, _| {
            frames += 1;
            Ok(())
        })?;
        assert!((1..=FRAME_LIMIT).contains(&frames));
    }
    Ok(())
}
