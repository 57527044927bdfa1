//! What a binary's tables say about its code: which parts are Thumb or data, and what it refers to.

use core::ops::Range;

use object::elf;
use perfcore_core::bytes::until_nul;
use perfcore_core::collections::{CompactSort, Vec, sort_pairs};
use perfcore_core::elf::{Elf, Relocation, SymbolTable};
use perfcore_core::{Arch, Endian, Result};

use crate::Mode;

/// Something that code refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Referent<'a> {
    /// An address in the same binary.
    Address(u64),
    /// A symbol of another binary, and an offset from it.
    Import(&'a [u8], i64),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct CodeRelocation {
    pub address: u64,
    /// The symbol's address, or else where its name starts in `imports`.
    symbol: core::result::Result<u64, u32>,
    /// `None` if it is held in the instruction.
    pub addend: Option<i64>,
}

/// A map of one binary's code: which ranges are ARM, Thumb or data, and which symbols and relocations
/// its instructions refer to. It joins an [`Elf`] to a [`Decoder`](crate::Decoder), is read once, and
/// lists each of the binary's functions.
#[derive(Debug)]
pub struct CodeMap {
    pub(crate) arch: Arch,
    pub(crate) endian: Endian,
    /// Where each range of one mode starts. In order, as are the other tables.
    modes: Vec<(u64, Mode)>,
    /// Whether the binary marks the data in its code.
    pub(crate) has_mapping_symbols: bool,
    /// The size of each variable, and where its name starts.
    variables: Vec<(u64, u32)>,
    /// The address of each, and its index there.
    by_address: Vec<(u64, usize)>,
    names: Vec<u8>,
    /// Those in a kernel module's code, or in a program's global offset table.
    relocations: Vec<CodeRelocation>,
    imports: Vec<u8>,
}

impl CodeMap {
    /// Reads the tables of `binary`.
    pub fn new(binary: &Elf<'_>) -> Result<Self> {
        let heap = binary.heap();
        let mut code_map = CodeMap {
            arch: binary.header().arch,
            endian: binary.header().endian,
            modes: Vec::new(heap),
            has_mapping_symbols: false,
            variables: Vec::new(heap),
            by_address: Vec::new(heap),
            names: Vec::new(heap),
            relocations: Vec::new(heap),
            imports: Vec::new(heap),
        };
        code_map.read_symbols(binary)?;
        code_map.read_relocations(binary)?;
        Ok(code_map)
    }

    /// Takes the symbols of `file`, such as a stripped binary's debug file, if it has any.
    pub fn read_symbols(&mut self, file: &Elf<'_>) -> Result<()> {
        let Some(table) = file.full_symbols().or(file.dynamic_symbols()) else { return Ok(()) };
        let heap = file.heap();
        let names = file.section_bytes(&table.strings)?;
        let (mut marks, mut functions) = (Vec::new(heap), Vec::new(heap));
        let (mut variables, mut by_address) = (Vec::new(heap), Vec::new(heap));
        file.visit_symbols(&table, &mut |symbol| {
            let Some(section) = file.section_of(&symbol) else { return Ok(()) };
            let address = symbol.address.0;
            match (symbol.kind, names.get(symbol.name as usize..).unwrap_or_default()) {
                (elf::STT_OBJECT, _) => {
                    by_address.push((address, variables.len()))?;
                    variables.push((symbol.size, symbol.name))
                }
                _ if !section.is_code() => Ok(()),
                (elf::STT_NOTYPE, [b'$', b'd', 0 | b'.', ..]) => marks.push((address, Mode::Data)),
                (elf::STT_NOTYPE, [b'$', b't', 0 | b'.', ..]) => marks.push((address, Mode::Thumb)),
                (elf::STT_NOTYPE, [b'$', b'a' | b'x', ..]) => marks.push((address, Mode::Code)),
                (elf::STT_FUNC | elf::STT_GNU_IFUNC, _) if self.arch == Arch::Arm => functions
                    .push((address & !1, if address & 1 == 1 { Mode::Thumb } else { Mode::Code })),
                _ => Ok(()),
            }
        })?;
        self.has_mapping_symbols = !marks.is_empty();
        self.modes = if marks.is_empty() { functions } else { marks };
        self.modes.sort_compactly();
        sort_pairs(&mut by_address);
        (self.variables, self.by_address, self.names) = (variables, by_address, names);
        Ok(())
    }

    fn read_relocations(&mut self, binary: &Elf<'_>) -> Result<()> {
        let table =
            if binary.is_relocatable() { binary.full_symbols() } else { binary.dynamic_symbols() };
        let Some(table @ SymbolTable { strings, .. }) = table else { return Ok(()) };
        let mut symbols = Vec::new(binary.heap());
        binary.visit_symbols(&table, &mut |symbol| symbols.push(symbol))?;
        self.imports = binary.section_bytes(&strings)?;
        let got = binary.section(".got").map_or(0..0, |got| got.address.0..got.end().0);
        let is_wide = binary.header().word_size == 8;
        // Sections may overlap, but what is read from them is no more than the file.
        let mut unread = binary.source().size();
        for section in binary.sections().iter().filter(|section| section.holds_relocations()) {
            let (base, wanted) = match binary.sections().get(section.info as usize) {
                _ if !binary.is_relocatable() => (0, got.clone()),
                Some(code) if code.is_code() => (code.address.0, code.address.0..code.end().0),
                _ => continue,
            };
            let Some(left) = unread.checked_sub(section.size) else { break };
            unread = left;
            binary.visit_relocations(section, &mut |relocation| {
                let Relocation { place, symbol: index, addend, .. } = relocation;
                let address = base.wrapping_add(place);
                let symbol = match symbols.get(index as usize).filter(|_| wanted.contains(&address))
                {
                    Some(_) if index == 0 && !binary.is_relocatable() => Ok(0),
                    Some(symbol) if binary.section_of(symbol).is_some() => Ok(symbol.address.0),
                    Some(symbol) if index != 0 => Err(symbol.name),
                    _ => return Ok(()),
                };
                let addend = addend.map(|it| if is_wide { it as i64 } else { (it as i32).into() });
                self.relocations.push(CodeRelocation { address, symbol, addend })
            })?;
        }
        self.relocations.sort_compactly_by_key(|relocation| relocation.address);
        Ok(())
    }

    /// The mode at `address`, if it is known, and where the next range starts.
    pub(crate) fn mode_at(&self, address: u64) -> (Option<Mode>, u64) {
        let (before, after) =
            self.modes.split_at(self.modes.partition_point(|mark| mark.0 <= address));
        (before.last().map(|mark| mark.1), after.first().map_or(u64::MAX, |mark| mark.0))
    }

    /// The first relocation in `range`.
    pub(crate) fn relocation_in(&self, range: Range<u64>) -> Option<&CodeRelocation> {
        let index = self.relocations.partition_point(|relocation| relocation.address < range.start);
        self.relocations.get(index).filter(|relocation| relocation.address < range.end)
    }

    /// The place that lies `offset` bytes after a relocation's symbol.
    pub(crate) fn place(&self, relocation: &CodeRelocation, offset: i64) -> Referent<'_> {
        match relocation.symbol {
            Ok(address) => Referent::Address(address.wrapping_add_signed(offset)),
            Err(name) => Referent::Import(
                until_nul(self.imports.get(name as usize..).unwrap_or_default()),
                offset,
            ),
        }
    }

    /// What the loader stores in the slot of the global offset table at `address`.
    pub fn stored_at(&self, address: u64) -> Option<Referent<'_>> {
        let relocation = self.relocation_in(address..address.saturating_add(1))?;
        Some(self.place(relocation, relocation.addend.unwrap_or(0)))
    }

    /// The name of the variable that holds `address`, and the offset into it.
    pub fn variable_at(&self, address: u64) -> Option<(&[u8], u64)> {
        const MOST_ALIASES: usize = 64;
        let before = &self.by_address[..self.by_address.partition_point(|it| it.0 <= address)];
        let start = before.last()?.0;
        let aliases = before.iter().rev().take(MOST_ALIASES).take_while(|it| it.0 == start);
        let (size, name) = aliases.map(|it| self.variables[it.1]).max()?;
        let (offset, name) = (address - start, self.names.get(name as usize..)?);
        (offset < size.max(1)).then(|| (until_nul(name), offset))
    }
}
