//! `/proc/kallsyms` and `System.map`, whose lines are `ADDRESS TYPE name [module]`.

use super::lines::{hexadecimal, visit_lines};
use super::table::{Binding, SymbolIndex, is_marker};
use crate::module::{ModuleId, ModuleKind, Modules};
use crate::{Heap, Result, Source};

/// The list has no sizes, so a symbol reaches to the next. None reaches further than this.
const SIZE_LIMIT: u64 = 256 << 10;
/// The smallest page. A module's code starts one, and its first function is usually in it.
const PAGE_SIZE: u64 = 4096;
const USUAL_LINE_LEN: usize = 36;

/// One symbol of the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KallsymsLine<'a> {
    pub address: u64,
    kind: u8,
    pub name: &'a [u8],
    /// With its brackets. Empty for the kernel image.
    pub module: &'a [u8],
}

impl<'a> KallsymsLine<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let (address, &[kind, b' ' | b'\t', ref rest @ ..]) = hexadecimal(line)? else {
            return None;
        };
        let bracket =
            if rest.ends_with(b"]") { rest.iter().rposition(|&byte| byte == b'[') } else { None };
        let (name, module) = rest.split_at(bracket.unwrap_or(rest.len()));
        Some(KallsymsLine { address, kind, name: name.trim_ascii(), module })
    }

    /// Whether code starts here, as opposed to data or the end of the code.
    pub fn is_code(&self) -> bool {
        matches!(self.kind, b't' | b'T' | b'w' | b'W')
            && !matches!(self.name, b"_etext" | b"_einittext")
    }

    /// Adds the symbol as if it were at `address`.
    pub(super) fn add_to(&self, table: &mut SymbolIndex, address: u64) -> Result<()> {
        table.prefers_last_alias = true;
        let binding = match self.kind {
            _ if !self.is_code() => return table.add_boundary(address),
            b'T' => Binding::Global,
            b't' => Binding::Local,
            _ => Binding::Weak,
        };
        table.add(address, SIZE_LIMIT, self.name, binding, 0)
    }
}

/// Visits each symbol until `visit` returns false. Where the kernel hides addresses, there is none.
pub fn visit(
    heap: &Heap,
    source: &dyn Source,
    visit: &mut dyn FnMut(KallsymsLine<'_>) -> Result<bool>,
) -> Result<()> {
    visit_lines(heap, source, &mut |line| match KallsymsLine::parse(line) {
        // Data for each processor starts at 0, but code does not.
        Some(line) if line.address == 0 => Ok(!line.is_code()),
        Some(line) if !is_marker(line.name) => visit(line),
        _ => Ok(true),
    })
}

/// The symbols of the kernel image, and the address of `anchor` among them.
pub(super) fn read_kernel(
    heap: &Heap,
    source: &dyn Source,
    anchor: &[u8],
) -> Result<(SymbolIndex, Option<u64>)> {
    let mut table = SymbolIndex::new(heap);
    // Growing step by step takes longer than parsing. A file of /proc does not know its size.
    if let Ok(size @ ..=0x1000_0000) = usize::try_from(source.size())
        && !heap.is_limited()
    {
        table.entries.reserve(size / USUAL_LINE_LEN)?;
        table.text.reserve(size / 2)?;
    }
    let mut anchor_address = None;
    visit(heap, source, &mut |line| {
        if line.module.is_empty() {
            if anchor_address.is_none() && line.name == anchor {
                anchor_address = Some(line.address);
            }
            line.add_to(&mut table, line.address)?;
        }
        Ok(true)
    })?;
    table.finish();
    Ok((table, anchor_address))
}

/// The symbols of a module, by their offsets from `start`. Empty if it was loaded elsewhere.
///
/// The list does not say where a module starts. Stubs, padding and stripped functions may put its
/// first symbol pages from there, but so may loading it again. So such a distance is believed only
/// if the kernel has not moved, and no other module lies in between.
pub(super) fn read_module(
    heap: &Heap,
    source: &dyn Source,
    modules: &Modules,
    id: ModuleId,
    start: u64,
) -> Result<SymbolIndex> {
    let anchor = modules.system(id).kernel.and_then(|id| match modules[id].kind {
        ModuleKind::Kernel { anchor, anchor_address } => {
            Some((modules.string(anchor), anchor_address))
        }
        _ => None,
    });
    let mut table = SymbolIndex::new(heap);
    let (mut is_same_boot, mut to_other_module) = (false, u64::MAX);
    visit(heap, source, &mut |line| {
        if is_same_module(line.module, modules.name(id)) {
            line.add_to(&mut table, line.address)?;
        } else {
            is_same_boot |= anchor == Some((line.name, line.address));
            to_other_module = to_other_module.min(line.address.wrapping_sub(start));
        }
        Ok(true)
    })?;
    rebase_module(&mut table, start);
    let reach = if is_same_boot { to_other_module.max(PAGE_SIZE) } else { PAGE_SIZE };
    if table.entries.first().is_some_and(|first| first.address >= reach) {
        table.entries.clear();
    }
    Ok(table)
}

/// Turns a module's addresses into offsets. Empties the table if it cannot have started at `start`.
pub(super) fn rebase_module(table: &mut SymbolIndex, start: u64) {
    table.finish();
    // A module that is still being initialised has more code, far from the rest.
    let near = start.saturating_sub(SIZE_LIMIT);
    table.entries.retain(|entry| entry.address >= near);
    if table.entries.first().is_none_or(|first| first.address.wrapping_sub(start) >= SIZE_LIMIT) {
        table.entries.clear();
    }
    table.entries.iter_mut().for_each(|entry| entry.address -= start);
    table.finish();
}

pub(super) fn is_same_module(a: &[u8], b: &[u8]) -> bool {
    let plain = |&byte: &u8| if byte == b'-' { b'_' } else { byte };
    a.len() == b.len() && a.iter().map(plain).eq(b.iter().map(plain))
}
