//! Names what instructions refer to.

use std::fmt::Write;

use perfcore_core::escape::Text;
use perfcore_core::module::Frame;
use perfcore_core::resolve::Namer;
use perfcore_core::symbols::{SymbolId, demangle};
use perfcore_core::{AddressRole, Heap, LinkAddress, Result};
use perfcore_disasm::{Flow, Listed, Referent};

use super::binary::CodeFile;
use super::model::{AnnotatedInstruction, BranchTarget, Name};

/// Joins a module's file with its symbols, to name the operands of its instructions.
pub struct References<'a, 'n> {
    pub heap: &'a Heap,
    pub namer: &'a mut Namer<'n>,
    pub binary: &'a CodeFile,
}

impl References<'_, '_> {
    /// An instruction with its whole text, and where it goes.
    pub fn describe(&mut self, listed: &Listed<'_>) -> Result<AnnotatedInstruction> {
        let instruction = &listed.instruction;
        let mut described = AnnotatedInstruction::new(
            listed.address,
            String::from(&*instruction.text),
            instruction.flow,
        );
        let Some(mut place) = listed.place else { return Ok(described) };
        let text = &mut described.text;
        let (mut suffix, mut is_known) = ("", !instruction.is_indirect);
        if let Referent::Address(address) = place {
            // Only the code of a kernel module has an address before it is loaded.
            if !self.binary.is_relocatable || self.is_code(address) {
                write!(text, "{address:x} ")?;
            }
            if let Some(stored) =
                self.binary.code_map.stored_at(address).filter(|_| !self.binary.is_relocatable)
            {
                (place, suffix, is_known) = (stored, "@got", true);
            }
        }
        let name = match place {
            Referent::Import(name, offset) => Some((self.demangled(name)?, offset)),
            Referent::Address(address) => {
                let found = self.function_at(address)?;
                if is_known && matches!(instruction.flow, Flow::Jump | Flow::Call) {
                    let function = found.clone().map(|(symbol, name, _)| (symbol, name));
                    described.target = Some(BranchTarget { address, function });
                }
                match found {
                    Some((_, name, offset)) => Some((name.to_vec(), offset as i64)),
                    None => self.data_at(address)?,
                }
            }
        };
        match name {
            Some((name, 0)) => write!(text, "<{}{suffix}>", Text(&name))?,
            Some((name, offset)) => {
                let sign = if offset < 0 { '-' } else { '+' };
                write!(text, "<{}{sign}{:#x}{suffix}>", Text(&name), offset.unsigned_abs())?;
            }
            None => text.truncate(text.trim_end().len()),
        }
        Ok(described)
    }

    fn is_code(&self, address: u64) -> bool {
        self.binary.section_at(address).is_none_or(|(section, _)| section.is_code())
    }

    fn function_at(&mut self, address: u64) -> Result<Option<(SymbolId, Name, u64)>> {
        let offset = self.binary.placement.offset(LinkAddress(address));
        let Some(offset) = offset.filter(|_| self.is_code(address)) else { return Ok(None) };
        let frame = Frame { module: self.binary.module, offset, role: AddressRole::ProgramCounter };
        let lookup = self.namer.lookup(frame)?;
        let Some(symbol) = lookup.symbol else { return Ok(None) };
        Ok(Some((symbol, self.namer.symbolizer.distinct_name(symbol)?.into(), lookup.offset)))
    }

    /// The variable at `address`, or else the section.
    fn data_at(&self, address: u64) -> Result<Option<(Vec<u8>, i64)>> {
        if let Some((name, offset)) = self.binary.code_map.variable_at(address) {
            return Ok(Some((self.demangled(name)?, offset as i64)));
        }
        let section = self.binary.section_at(address);
        Ok(section.map(|(section, name)| (name.to_vec(), (address - section.address.0) as i64)))
    }

    fn demangled(&self, name: &[u8]) -> Result<Vec<u8>> {
        let mut text = perfcore_core::collections::Vec::new(self.heap);
        let demangles = self.namer.symbolizer.demangles();
        Ok(if demangles && demangle(name, &mut text)? { &text } else { name }.to_vec())
    }
}
