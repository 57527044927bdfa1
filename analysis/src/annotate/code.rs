//! Turns a function's bytes into instructions.

use std::collections::BTreeSet;

use perfcore_disasm::{Decoder, Flow, Mode};

use super::references::References;
use super::{AnnotateOptions, AnnotatedInstruction, objdump};
use crate::Result;

const LONGEST_INSTRUCTION: usize = 15;

/// The instructions of `code`, which lies at `address`. They have no weights or lines yet.
///
/// An instruction is known to begin at each offset in `starts`. Whatever would span one is data.
pub fn disassemble(
    mut references: References<'_, '_>,
    decoder: Option<Decoder>,
    options: &AnnotateOptions,
    address: u64,
    code: &[u8],
    starts: &BTreeSet<usize>,
) -> Result<Vec<AnnotatedInstruction>> {
    let (heap, binary, mut instructions) = (references.heap, references.binary, Vec::new());
    if let Some(mut decoder) = decoder {
        let mut at = 0;
        for &end in starts.range(..code.len()).chain([&code.len()]) {
            let bytes = &code[at..code.len().min(end + LONGEST_INSTRUCTION)];
            let start = address + at as u64;
            binary.code_map.list(heap, &mut decoder, start, bytes, &mut |listed| {
                let next = (listed.address - address) as usize + listed.instruction.len;
                if next <= end {
                    instructions.push(references.describe(&listed)?);
                    at = next;
                }
                Ok(())
            })?;
            for at in std::mem::replace(&mut at, end)..end {
                let address = address + at as u64;
                let data = decoder.decode(Mode::Data, address, &code[at..=at]);
                instructions.push(AnnotatedInstruction::new(
                    address,
                    String::from(&*data.text),
                    data.flow,
                ));
            }
        }
    }
    if let Some(program) = &options.objdump {
        let style = (options.syntax.as_deref(), references.namer.symbolizer.demangles());
        let file = (binary, binary.copy_with(heap, address, code)?);
        let theirs = objdump::run(program, style, file, address..address + code.len() as u64)?;
        instructions = reworded(&instructions, theirs);
    }
    let mut rest = code;
    for instruction in instructions.iter_mut().rev() {
        let bytes;
        (rest, bytes) = rest.split_at((instruction.address - address) as usize);
        instruction.bytes = bytes.to_vec();
    }
    Ok(instructions)
}

/// Another disassembler's instructions, with the targets that ours found at the same addresses.
fn reworded(
    ours: &[AnnotatedInstruction],
    theirs: impl IntoIterator<Item = (u64, String)>,
) -> Vec<AnnotatedInstruction> {
    let reword = |(address, text)| match ours.binary_search_by_key(&address, |own| own.address) {
        Ok(at) => AnnotatedInstruction {
            target: ours[at].target.clone(),
            ..AnnotatedInstruction::new(address, text, ours[at].flow)
        },
        Err(_) => AnnotatedInstruction::new(address, text, Flow::Next),
    };
    theirs.into_iter().map(reword).collect()
}
