//! Fills a table from ELF symbol tables.

use object::elf::{STB_LOCAL, STB_WEAK, STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE, STT_OBJECT};

use super::image::{tolerate, with_elf};
use super::table::{Binding, SymbolIndex, SymbolRow, is_marker, read_string};
use crate::Result;
use crate::collections::{Vec, next_index};
use crate::elf::{Elf, SymbolTable};

/// Strings up to this size are read at once. Of larger ones, few are ever needed.
const DEFER_ABOVE: u64 = 128 << 10;

/// Whether the strings of `symbols` are better left in the file.
pub(super) fn is_worth_deferring(symbols: &SymbolTable) -> bool {
    let strings = &symbols.strings;
    strings.size > DEFER_ABOVE && !strings.flags.contains(object::elf::SHF_COMPRESSED)
}

/// Adds the symbols of one of the file's tables. If `defer` is set, their names stay in the file.
pub(super) fn add(
    table: &mut SymbolIndex,
    elf: &Elf<'_>,
    symbols: &SymbolTable,
    defer: bool,
) -> Result<()> {
    let (first_name, strings_len) = if defer {
        (0, symbols.strings.size)
    } else {
        let first_name = table.text.len();
        let strings = elf.section_bytes(&symbols.strings)?;
        next_index(first_name.saturating_add(strings.len()))?;
        table.text.reserve(strings.len() + 1)?;
        table.text.extend_from_slice(&strings)?;
        table.text.push(0)?;
        (first_name as u32, strings.len() as u64)
    };
    let is_complete = symbols.entries.kind == object::elf::SHT_SYMTAB;
    let thumb_bit = elf.header().arch.info().thumb_bit;
    let entry_size = if elf.header().word_size == 8 { 24 } else { 16 };
    let count = symbols.entries.size.min(elf.source().size()) / entry_size;
    table.entries.reserve(usize::try_from(count).unwrap_or(usize::MAX))?;
    elf.visit_symbols(symbols, &mut |symbol| {
        let has_name = symbol.name != 0 && u64::from(symbol.name) < strings_len;
        let Some(section) = elf.section_of(&symbol).filter(|found| found.is_loaded() && has_name)
        else {
            return Ok(());
        };
        let (address, mut flags) = match symbol.kind {
            STT_FUNC | STT_GNU_IFUNC => (symbol.address.0 & !thumb_bit, 0),
            STT_NOTYPE if section.is_code() => (symbol.address.0 & !thumb_bit, SymbolRow::LABEL),
            STT_OBJECT if symbol.size != 0 => (symbol.address.0, 0),
            _ => return Ok(()),
        };
        let size = match symbol.size {
            0 if address < section.address.0 => 0,
            0 if is_complete => section.end().0.saturating_sub(address),
            // What follows may be a function whose name was stripped.
            0 => 1,
            size => {
                flags = SymbolRow::SIZED;
                size
            }
        };
        let binding = match symbol.binding {
            STB_LOCAL => Binding::Local,
            STB_WEAK => Binding::Weak,
            _ => Binding::Global,
        };
        let flags = if defer { flags | SymbolRow::DEFERRED } else { flags };
        table.entries.push(SymbolRow::new(address, size, first_name + symbol.name, binding, flags))
    })?;
    drop_markers(table, elf, symbols)
}

/// Sorting drops nearly all markers, since they lie inside functions. The rest are known by name.
fn drop_markers(table: &mut SymbolIndex, elf: &Elf<'_>, symbols: &SymbolTable) -> Result<()> {
    table.sort();
    let mut entries = table.entries.take();
    let mut name = Vec::new(elf.heap());
    let mut result = Ok(());
    entries.retain(|entry| {
        if !entry.has(SymbolRow::LABEL) {
            return true;
        }
        if !entry.has(SymbolRow::DEFERRED) {
            return !is_marker(table.stored_name(entry));
        }
        name.clear();
        let offset = symbols.strings.offset.0.saturating_add(entry.name.into());
        result = result.and_then(|()| read_string(elf.source(), offset, &mut name));
        !is_marker(&name)
    });
    table.entries = entries;
    result
}

/// Adds the symbols of MiniDebugInfo: a compressed ELF file in a section, which lists the functions
/// that are not exported.
pub(super) fn add_mini_debug_info(table: &mut SymbolIndex, binary: &Elf<'_>) -> Result<()> {
    let Some(section) = binary.section(".gnu_debugdata") else { return Ok(()) };
    let added = binary.section_bytes(section).and_then(|compressed| {
        with_elf(binary.heap(), &compressed, &mut |inner| match inner.full_symbols() {
            Some(symbols) => add(table, inner, &symbols, false).map(|()| true),
            None => Ok(false),
        })
    });
    tolerate(added).map(drop)
}
