//! Names what instructions refer to.

use std::fmt::Write;

use perfcore_core::escape::Text;
use perfcore_core::module::{Frame, ModuleId};
use perfcore_core::resolve::Namer;
use perfcore_core::symbols::{SymbolId, demangle};
use perfcore_core::{AddressRole, Heap, LinkAddress, Result};
use perfcore_disasm::{Flow, Listed, Referent};

use super::binary::Binary;
use super::model::Target;

pub struct References<'a, 'n> {
    pub heap: &'a Heap,
    pub namer: &'a mut Namer<'n>,
    pub binary: &'a Binary,
    pub module: ModuleId,
    pub demangles: bool,
}

impl References<'_, '_> {
    /// An instruction's whole text, and where it goes.
    pub fn describe(&mut self, listed: &Listed<'_>) -> Result<(String, Option<Target>)> {
        let (instruction, mut text) =
            (&listed.instruction, String::from(&*listed.instruction.text));
        let Some(mut place) = listed.place else { return Ok((text, None)) };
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
        let (name, target) = match place {
            Referent::Import(name, offset) => (Some((self.demangled(name)?, offset)), None),
            Referent::Address(address) => {
                let function = self.function_at(address)?;
                let name = match function {
                    Some((symbol, offset)) => {
                        Some((self.namer.symbolizer.name(symbol)?.to_vec(), offset as i64))
                    }
                    None => self.data_at(address)?,
                };
                (name, Some(Target { address, symbol: function.map(|(symbol, _)| symbol) }))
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
        Ok((
            text,
            target.filter(|_| is_known && matches!(instruction.flow, Flow::Jump | Flow::Call)),
        ))
    }

    fn is_code(&self, address: u64) -> bool {
        self.binary.section_at(address).is_none_or(|(section, _)| section.is_code())
    }

    fn function_at(&mut self, address: u64) -> Result<Option<(SymbolId, u64)>> {
        let offset = self.binary.placement.offset(LinkAddress(address));
        let Some(offset) = offset.filter(|_| self.is_code(address)) else { return Ok(None) };
        let lookup = self.namer.lookup(Frame {
            module: self.module,
            offset,
            role: AddressRole::ProgramCounter,
        })?;
        Ok(lookup.symbol.map(|symbol| (symbol, lookup.offset)))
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
        Ok(if self.demangles && demangle(name, &mut text)? { &text } else { name }.to_vec())
    }
}
