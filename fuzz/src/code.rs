//! The disassemblers.

use perfcore_core::Arch;
use perfcore_disasm::{Decoder, Mode, Syntax};

pub fn disassemble(input: &[u8]) {
    let Some((&choice, mut code)) = input.split_first() else { return };
    let (arch, syntax, mode) = [
        (Arch::X86, Syntax::Intel, Mode::Code),
        (Arch::X86_64, Syntax::Att, Mode::Code),
        (Arch::X86_64, Syntax::Intel, Mode::Code),
        (Arch::Arm, Syntax::Att, Mode::Code),
        (Arch::Arm, Syntax::Att, Mode::Thumb),
        (Arch::Arm64, Syntax::Att, Mode::Code),
        (Arch::RiscV32, Syntax::Att, Mode::Code),
        (Arch::RiscV64, Syntax::Att, Mode::Code),
    ][usize::from(choice % 8)];
    let mut address = [0, 0xffff_fff8, u64::MAX >> 1, !7][usize::from(choice >> 6)];
    let mut decoder = Decoder::new(arch, syntax).unwrap();
    while !code.is_empty() {
        let instruction = decoder.decode(mode, address, code);
        assert!((1..=code.len()).contains(&instruction.len));
        assert!(!instruction.mnemonic().is_empty());
        (code, address) = (&code[instruction.len..], address.wrapping_add(instruction.len as u64));
    }
}
