//! The length of any x86-64 instruction, and the effect of those that matter to a scan.
//!
//! ```text
//! prefixes [REX] [0f [38|3a] | VEX | EVEX] opcode [ModRM [SIB] [displacement]] [immediate]
//! ```

use crate::arch::effect::Effect;

const BP: u8 = 6;
const SP: u8 = 7;
/// DWARF's number for each register that an instruction can name.
const REGISTERS: [u8; 16] = [0, 2, 1, 3, SP, BP, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
const REX_W: u8 = 8;

/// What the ModRM byte points to.
#[derive(Clone, Copy, PartialEq)]
enum Operand {
    Register(u8),
    /// A register plus a number.
    Memory(u8, i32),
    FromPc,
    Other,
}

/// The bytes of an instruction that are still to be read.
struct Input<'a>(&'a [u8]);

impl Input<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// Only a number of one or four bytes has its value.
    fn signed(&mut self, len: usize) -> Option<i32> {
        Some(match *self.0.split_off(..len)? {
            [byte] => (byte as i8).into(),
            [a, b, c, d] => i32::from_le_bytes([a, b, c, d]),
            _ => 0,
        })
    }

    /// Returns ModRM's middle field, which is a register or more of the opcode, and its operand.
    fn modrm(&mut self, rex: u8) -> Option<(u8, Operand)> {
        let byte = self.byte()?;
        let (mode, middle, low) = (byte >> 6, byte >> 3 & 7, byte & 7);
        if mode == 3 {
            return Some((middle, Operand::Register(register(low, rex))));
        }
        let sib = if low == 4 { self.byte()? } else { 4 << 3 | low };
        let has_index = sib >> 3 & 7 != 4 || low == 4 && rex & 2 != 0;
        let has_base = mode != 0 || sib & 7 != 5;
        let displacement = self.signed(if has_base { [0, 1, 4][usize::from(mode)] } else { 4 })?;
        let operand = match has_base {
            true if !has_index => Operand::Memory(register(sib, rex), displacement),
            false if low == 5 => Operand::FromPc,
            _ => Operand::Other,
        };
        Some((middle, operand))
    }
}

/// From three bits, and a fourth that is the lowest of `rex`.
fn register(low: u8, rex: u8) -> u8 {
    REGISTERS[usize::from((rex & 1) << 3 | low & 7)]
}

/// The effect and the length of the instruction that `code` starts with. `None` if it is invalid.
pub fn decode(code: &[u8]) -> Option<(Effect, i32)> {
    let input = &mut Input(code);
    let (mut rex, mut is_16_bit) = (0, false);
    let opcode = loop {
        match input.byte()? {
            0x66 => (rex, is_16_bit) = (0, true),
            0x26 | 0x2e | 0x36 | 0x3e | 0x64 | 0x65 | 0x67 | 0xf0 | 0xf2 | 0xf3 => rex = 0,
            byte @ 0x40..0x50 => rex = byte,
            byte => break byte,
        }
    };
    let effect = match opcode {
        0x0f => match input.byte()? {
            0x38 => input.byte().and_then(|opcode| escaped(input, 2, opcode)),
            0x3a => input.byte().and_then(|opcode| escaped(input, 3, opcode)),
            opcode => escaped(input, 1, opcode),
        },
        // VEX with one or two more bytes, and EVEX with three.
        0xc5 | 0xc4 | 0x62 => {
            let map = if opcode == 0xc5 { 1 } else { input.byte()? & 7 };
            input.signed(if opcode == 0x62 { 2 } else { 1 })?;
            input.byte().and_then(|opcode| escaped(input, map, opcode))
        }
        _ => plain(input, opcode, rex, if is_16_bit && rex & REX_W == 0 { 2 } else { 4 }),
    };
    let len = (code.len() - input.0.len()) as i32;
    // So far a jump counts from the end of its instruction.
    Some(match effect? {
        Effect::Jump(by) => (Effect::Jump(by.wrapping_add(len)), len),
        Effect::MayJump(by) => (Effect::MayJump(by.wrapping_add(len)), len),
        other => (other, len),
    })
}

/// An opcode of the maps that start with `0f`, `0f 38` and `0f 3a`, which are numbered from 1.
fn escaped(input: &mut Input<'_>, map: u8, opcode: u8) -> Option<Effect> {
    let immediate = match (map, opcode) {
        (1, 0x0b | 0xb9 | 0xff) => return Some(Effect::DeadEnd),
        (1, 0x80..0x90) => return input.signed(4).map(Effect::MayJump),
        (1, 0x05..=0x09 | 0x0e | 0x30..0x38 | 0x77 | 0xa2 | 0xc8..0xd0) => {
            return Some(Effect::Nothing);
        }
        // Pushes and pops of segment registers.
        (1, 0xa0 | 0xa1 | 0xa8 | 0xa9) => return Some(Effect::Overwrite(SP)),
        (1, 0x70..0x74 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4..=0xc6) | (3, _) => 1,
        _ => 0,
    };
    input.modrm(0)?;
    input.signed(immediate).map(|_| Effect::Nothing)
}

/// An opcode of one byte. `full` is the length of an immediate that is not a byte.
fn plain(input: &mut Input<'_>, opcode: u8, rex: u8, full: usize) -> Option<Effect> {
    let by_width = if opcode & 1 == 0 { 1 } else { full };
    let stack = |by| Effect::Add { to: SP, from: SP, by };
    let (immediate, effect) = match opcode {
        ..0x40 if opcode & 7 >= 6 => return None,
        ..0x40 if opcode & 7 >= 4 => (by_width, Effect::Nothing),
        ..0x40 | 0x63 | 0x69 | 0x6b | 0x80..0x90 | 0xc0 | 0xc1 | 0xc6 | 0xc7 => {
            return with_modrm(input, opcode, rex, full);
        }
        0xd0..0xd4 | 0xd8..0xe0 | 0xf6 | 0xf7 | 0xfe | 0xff => {
            return with_modrm(input, opcode, rex, full);
        }
        0x50..0x58 => (0, Effect::transfer(false, &[register(opcode, rex)], -8, -8)),
        0x58..0x60 => (0, Effect::transfer(true, &[register(opcode, rex)], 0, 8)),
        0x68 => (full, stack(-8)),
        0x6a => (1, stack(-8)),
        0x9c => (0, stack(-8)),
        0x9d => (0, stack(8)),
        0x70..0x80 | 0xe0..0xe4 => return input.signed(1).map(Effect::MayJump),
        0xe9 => return input.signed(4).map(Effect::Jump),
        0xeb => return input.signed(1).map(Effect::Jump),
        0xe8 => (4, Effect::Call),
        0xc3 => (0, Effect::Return),
        0xc9 => (0, Effect::Leave),
        0xa0..0xa4 => (8, Effect::Nothing),
        0xa8 | 0xa9 => (by_width, Effect::Nothing),
        0xb0..0xb8 | 0xcd | 0xe4..0xe8 => (1, Effect::Nothing),
        0xb8..0xc0 => {
            (if rex & REX_W == 0 { full } else { 8 }, Effect::Overwrite(register(opcode, rex)))
        }
        0x6c..0x70 | 0x90..0xb0 | 0xd7 | 0xec..0xf0 | 0xf5 | 0xf8..0xfe => (0, Effect::Nothing),
        // `int3` and `hlt`, and far calls and returns, which compilers do not use.
        _ => (0, Effect::DeadEnd),
    };
    input.signed(immediate).map(|_| effect)
}

fn with_modrm(input: &mut Input<'_>, opcode: u8, rex: u8, full: usize) -> Option<Effect> {
    let (middle, operand) = input.modrm(rex)?;
    let immediate = input.signed(match (opcode, middle) {
        (0x6b | 0x80 | 0x83 | 0xc0 | 0xc1 | 0xc6, _) | (0xf6, 0 | 1) => 1,
        (0x69 | 0x81 | 0xc7, _) | (0xf7, 0 | 1) => full,
        _ => 0,
    })?;
    let named = register(middle, rex >> 2);
    let is_wide = rex & REX_W != 0;
    Some(match (opcode, middle, operand) {
        (0xff, 2, _) => Effect::Call,
        // A tail call through the global offset table. Any other jump may be that of a `switch`.
        (0xff, 4, Operand::FromPc) => Effect::Return,
        (0xff, 3..6, _) => Effect::DeadEnd,
        (0xff, 6, _) => Effect::Add { to: SP, from: SP, by: -8 },
        (0x8f, ..) => Effect::Add { to: SP, from: SP, by: 8 },
        // `add` and `sub` of a constant, `mov` and `lea`
        (0x81 | 0x83, 0 | 5, Operand::Register(to)) if is_wide => {
            let by = if middle == 0 { immediate } else { immediate.wrapping_neg() };
            Effect::Add { to, from: to, by }
        }
        (0x89, _, Operand::Register(to)) if is_wide => Effect::Add { to, from: named, by: 0 },
        (0x8b, _, Operand::Register(from)) if is_wide => Effect::Add { to: named, from, by: 0 },
        (0x8d, _, Operand::Memory(from, by)) if is_wide => Effect::Add { to: named, from, by },
        (0x89 | 0x8b, _, Operand::Memory(SP, at)) if is_wide && named == BP => {
            Effect::transfer(opcode == 0x8b, &[BP], at, 0)
        }
        // Comparisons have no target.
        (0x39 | 0x3b, ..) | (0x81 | 0x83, 7, _) => Effect::Nothing,
        (..0x40, ..) if opcode & 3 == 3 => Effect::Overwrite(named),
        (0x87, _, Operand::Register(SP)) => Effect::Overwrite(SP),
        (0x87 | 0x8b | 0x8d, ..) => Effect::Overwrite(named),
        (..0x40 | 0x81 | 0x83 | 0x89, _, Operand::Register(to)) if opcode & 1 == 1 => {
            Effect::Overwrite(to)
        }
        _ => Effect::Nothing,
    })
}
