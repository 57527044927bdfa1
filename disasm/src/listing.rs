//! Walks through a function.

use core::ops::Range;

use perfcore_core::collections::Vec;
use perfcore_core::{Arch, Endian, Heap, Result};

use crate::{CodeMap, Decoder, Flow, Instruction, Mode, Referent};

/// An instruction of a function.
#[derive(Debug)]
pub struct Listed<'a> {
    /// Where it starts.
    pub address: u64,
    /// What it was decoded as.
    pub mode: Mode,
    /// The instruction, whose own reference has not been relocated.
    pub instruction: Instruction,
    /// What is to be written after its text.
    pub place: Option<Referent<'a>>,
}

impl CodeMap {
    /// Shows `visit` each instruction of `code`, which lies at `start`. Together they cover it all.
    pub fn list<'a>(
        &'a self,
        heap: &Heap,
        decoder: &mut Decoder,
        start: u64,
        code: &[u8],
        visit: &mut dyn FnMut(Listed<'a>) -> Result<()>,
    ) -> Result<()> {
        let mut pools = Pools { is_data: Vec::new(heap), highest_case: None };
        if self.arch == Arch::Arm && !self.has_mapping_symbols {
            pools.is_data.resize(code.len(), false)?;
        }
        let mut at = 0;
        let mut previous = None;
        while at < code.len() {
            let address = start.wrapping_add(at as u64);
            let (mode, end) = self.mode_at(address);
            let is_pooled = pools.is_data.get(at) == Some(&true);
            let mode = if is_pooled { Mode::Data } else { mode.unwrap_or(Mode::Code) };
            let room =
                if mode == Mode::Data { 4 - address % 4 } else { 16 }.min(end - address).max(1);
            let bytes = &code[at..pools.run_end(at..code.len().min(at + room as usize))];
            let mut instruction = match mode {
                Mode::Data => Instruction::data(bytes, self.endian),
                _ => decoder.decode(mode, address, bytes),
            };
            let place = match previous {
                Some(place) if instruction.is_paired => Some(place),
                _ => self.relocate(address, &mut instruction),
            };
            previous = place;
            at += instruction.len;
            pools.note(&instruction, start, at, code);
            let place = place.or(instruction.reference.map(Referent::Address));
            visit(Listed { address, mode, instruction, place })?;
        }
        Ok(())
    }

    /// What the kernel makes an instruction refer to when it loads the module.
    fn relocate(&self, address: u64, instruction: &mut Instruction) -> Option<Referent<'_>> {
        let end = address.saturating_add(instruction.len as u64);
        let relocation = self.relocation_in(address..end)?;
        let offset = match (relocation.addend, instruction.reference) {
            // x86 counts from the end of the instruction.
            (Some(addend), Some(_)) if self.arch == Arch::X86_64 => {
                addend.wrapping_add((end - relocation.address) as i64)
            }
            (Some(addend), _) => addend,
            (None, Some(target)) if instruction.flow != Flow::Next => {
                (target.wrapping_sub(relocation.address) as i32).into()
            }
            // The addend is spread over the operands. Without it, only an import is worth naming.
            (None, _) if matches!(self.place(relocation, 0), Referent::Address(_)) => return None,
            (None, _) => 0,
        };
        if instruction.reference.is_none() {
            let marker = match self.arch {
                Arch::Arm => "@",
                Arch::Arm64 => "//",
                _ => "#",
            };
            instruction.comment(marker, 0)?;
        }
        Some(match self.place(relocation, offset) {
            Referent::Address(target) if self.arch == Arch::Arm => Referent::Address(target & !1),
            place => place,
        })
    }
}

/// The constants and branch tables in a stripped ARM function, found from the code that uses them.
struct Pools {
    /// For each byte of the function. Empty if the binary marks its data.
    is_data: Vec<bool>,
    /// The constant that was compared with just before, which a branch may have followed.
    highest_case: Option<usize>,
}

impl Pools {
    /// Where in `range` code turns into data, or data into code.
    fn run_end(&self, range: Range<usize>) -> usize {
        let kind = self.is_data.get(range.start);
        range.clone().find(|&at| self.is_data.get(at) != kind).unwrap_or(range.end)
    }

    /// `next` is the offset of the instruction after this one.
    fn note(&mut self, instruction: &Instruction, start: u64, next: usize, code: &[u8]) {
        if self.is_data.is_empty() {
            return;
        }
        let literal = instruction
            .reference
            .and_then(|address| usize::try_from(address.checked_sub(start)?).ok());
        if let Some(at) = literal {
            self.mark_data(at, instruction.literal_size.into());
        }
        if instruction.table_entry_size == 0 {
            if !instruction.text.starts_with("bhi") {
                let compared =
                    instruction.text.strip_prefix("cmp").and_then(|rest| rest.split_once(", #"));
                self.highest_case = compared.and_then(|(_, constant)| constant.parse().ok());
            }
            return;
        }
        // A table ends after its highest case, or else where the nearest of its targets starts.
        let cases =
            self.highest_case.take().map_or(usize::MAX, |highest| highest.saturating_add(1));
        let size = usize::from(instruction.table_entry_size);
        let mut len = 0;
        let mut end = usize::MAX;
        for entry in code[next..].chunks_exact(size).take(cases) {
            let target = 2 * Endian::Little.load(entry) as usize;
            if len >= end || target <= len {
                break;
            }
            (len, end) = (len + size, end.min(target));
        }
        self.mark_data(next, len.next_multiple_of(2));
    }

    fn mark_data(&mut self, start: usize, len: usize) {
        self.is_data.iter_mut().skip(start).take(len).for_each(|byte| *byte = true);
    }
}
