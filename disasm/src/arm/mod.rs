//! 32-bit ARM and Thumb, with VFP and NEON.

mod arm_forms;
mod integer;
mod template;
mod thumb_forms;
mod vector;
mod vector_forms;

use template::{CONDITIONS, Form, Writer};

use crate::{Flow, Instruction};

#[derive(Default)]
pub struct Decoder {
    /// The processor's ITSTATE: the next instruction's condition, then the mask of those after it.
    if_then: u8,
}

pub fn thumb_len(bytes: &[u8]) -> usize {
    if bytes.get(1).is_some_and(|&high| high >= 0xe8) { 4 } else { 2 }
}

pub fn decode(address: u64, bytes: &[u8]) -> Option<Instruction> {
    let word = u32::from_le_bytes(*bytes.first_chunk()?);
    let is_shared = matches!(word >> 24 & 15, 12..=14)
        || word >> 25 == 0x79
        || word & 0xff10_0000 == 0xf400_0000;
    let forms = if is_shared { vector_forms::FORMS } else { arm_forms::FORMS };
    let pc = (address as u32).wrapping_add(8);
    let condition = CONDITIONS[word as usize >> 28];
    describe(Writer { word, ..Writer::default() }, forms, condition, pc, 4)
}

impl Decoder {
    pub fn decode_thumb(&mut self, address: u64, bytes: &[u8]) -> Option<Instruction> {
        let (bytes, state) = (bytes.get(..thumb_len(bytes))?, self.if_then);
        self.if_then = match *bytes {
            [block, 0xbf] if block & 15 != 0 => block,
            _ if state & 7 == 0 => 0,
            _ => state & 0xe0 | state << 1 & 0x1f,
        };
        // The shared instructions differ from ARM's only in their first byte.
        let (forms, word) = match *bytes {
            [a, 0xef, c, d] => (vector_forms::FORMS, [0xf2, a, d, c]),
            [a, 0xff, c, d] => (vector_forms::FORMS, [0xf3, a, d, c]),
            [a, 0xf9, c, d] if a & 0x10 == 0 => (vector_forms::FORMS, [0xf4, a, d, c]),
            [a, b @ (0xec..=0xee | 0xfc..=0xfe), c, d] => (vector_forms::FORMS, [b, a, d, c]),
            [a, b, c, d] => (thumb_forms::LONG, [b, a, d, c]),
            _ => (thumb_forms::SHORT, [0, 0, bytes[1], bytes[0]]),
        };
        let is_in_block = state != 0;
        let writer = Writer { word: u32::from_be_bytes(word), is_in_block, ..Writer::default() };
        let condition = if is_in_block { CONDITIONS[usize::from(state >> 4)] } else { "" };
        describe(writer, forms, condition, (address as u32).wrapping_add(4), bytes.len())
    }
}

/// `pc` is what the instruction reads from the program counter.
fn describe(
    mut writer: Writer,
    forms: &[Form],
    condition: &str,
    pc: u32,
    len: usize,
) -> Option<Instruction> {
    writer.write(forms)?;
    let (mnemonic, rest) =
        writer.text.split_at(writer.text.find(['.', ' ']).unwrap_or(writer.text.len()));
    let (rest, close) = rest.strip_suffix(", #0]").map_or((rest, ""), |rest| (rest, "]"));
    let mut instruction =
        Instruction::new(len, &format_args!("{mnemonic}{condition}{rest}{close}"))?;
    let operands = rest.split_once(' ').unwrap_or_default().1;
    instruction.flow = match mnemonic {
        "bl" | "blx" => Flow::Call,
        _ if operands.ends_with("pc}") || matches!(operands, "lr" | "pc, lr" | "pc, [sp], #4") => {
            Flow::Return
        }
        "bx" | "tbb" | "tbh" => Flow::Jump,
        _ if writer.branch.is_some() || operands.starts_with("pc,") => Flow::Jump,
        _ => Flow::Next,
    };
    let from = |base: u32, offset| u64::from(base.wrapping_add_signed(offset));
    instruction.reference =
        writer.branch.map(|offset| from(if mnemonic == "blx" { pc & !3 } else { pc }, offset));
    let Some((_, index)) = writer.text.split_once("[pc, ") else { return Some(instruction) };
    if let Some(offset) =
        index.strip_prefix('#').and_then(|index| index.strip_suffix(']')?.parse().ok())
    {
        instruction.literal_size = match mnemonic {
            "ldrd" | "vldr" if !operands.starts_with('s') => 8,
            "ldr" | "vldr" => 4,
            _ => 0,
        };
        instruction.comment("@", from(pc & !3, offset))?;
    }
    instruction.table_entry_size = u8::from(mnemonic == "tbb") + 2 * u8::from(mnemonic == "tbh");
    Some(instruction)
}
