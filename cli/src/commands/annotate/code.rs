//! Turns a function's bytes into instructions.

use std::collections::BTreeSet;

use perfcore_disasm::{Decoder, Flow, Mode};

use super::model::Instruction;
use super::objdump::Objdump;
use super::references::References;
use crate::failure::Result;

const LONGEST_INSTRUCTION: usize = 15;

/// The instructions of `code`, which lies at `address`. They have no weights or lines yet.
///
/// An instruction is known to begin at each offset in `starts`. Whatever would span one is data.
pub fn disassemble(
    mut references: References<'_, '_>,
    decoder: Option<Decoder>,
    objdump: Option<&Objdump>,
    address: u64,
    code: &[u8],
    starts: &BTreeSet<usize>,
) -> Result<Vec<Instruction>> {
    let (heap, binary, mut instructions) = (references.heap, references.binary, Vec::new());
    if let Some(mut decoder) = decoder {
        let mut at = 0;
        for &end in starts.range(..code.len()).chain([&code.len()]) {
            let bytes = &code[at..code.len().min(end + LONGEST_INSTRUCTION)];
            binary.code_map.list(
                heap,
                &mut decoder,
                address + at as u64,
                bytes,
                &mut |listed| {
                    let next = (listed.address - address) as usize + listed.instruction.len;
                    if next <= end {
                        let (text, target) = references.describe(&listed)?;
                        let plain = Instruction::new(listed.address, text, listed.instruction.flow);
                        instructions.push(Instruction { target, ..plain });
                        at = next;
                    }
                    Ok(())
                },
            )?;
            for at in std::mem::replace(&mut at, end)..end {
                let address = address + at as u64;
                let data = decoder.decode(Mode::Data, address, &code[at..=at]);
                instructions.push(Instruction::new(address, String::from(&*data.text), data.flow));
            }
        }
    }
    if let Some(objdump) = objdump {
        instructions =
            reworded(&instructions, objdump.run(binary, address..address + code.len() as u64)?);
    }
    let mut rest = code;
    for instruction in instructions.iter_mut().rev() {
        let bytes;
        (rest, bytes) = rest.split_at((instruction.address - address) as usize);
        instruction.bytes = bytes.to_vec();
    }
    Ok(instructions)
}

impl Instruction {
    fn new(address: u64, text: String, flow: Flow) -> Self {
        Instruction {
            address,
            bytes: Vec::new(),
            text,
            flow,
            target: None,
            weights: Vec::new(),
            line: None,
        }
    }
}

/// Another disassembler's instructions, with the targets that ours found at the same addresses.
fn reworded(
    ours: &[Instruction],
    theirs: impl IntoIterator<Item = (u64, String)>,
) -> Vec<Instruction> {
    let reword = |(address, text)| match ours.binary_search_by_key(&address, |own| own.address) {
        Ok(at) => Instruction {
            target: ours[at].target,
            ..Instruction::new(address, text, ours[at].flow)
        },
        Err(_) => Instruction::new(address, text, Flow::Next),
    };
    theirs.into_iter().map(reword).collect()
}
