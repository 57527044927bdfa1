//! Finds the kernel's names for some frames in one pass, where its whole table does not fit in memory.

use super::embedded::{SYMBOLS, add_block};
use crate::collections::{CompactSort, Vec};
use crate::format::encoder::Encoder;
use crate::module::{Frame, ModuleId, ModuleKind, Modules};
use crate::symbols::kallsyms::{self, KallsymsLine};
use crate::symbols::table::SymbolIndex;
use crate::symbols::{NoFiles, alias};
use crate::{Endian, Heap, Result, Source};

/// The blocks that name those of `frames` which are in the kernel or a module.
///
/// `kallsyms` is read once, only as far as is needed, and never held in memory.
pub fn encode_names(
    heap: &Heap,
    modules: &Modules,
    frames: &[Frame],
    kallsyms: &dyn Source,
) -> Result<Vec<u8>> {
    let mut places = Vec::new(heap);
    for frame in frames {
        if let ModuleKind::Kernel { .. } | ModuleKind::KernelModule { .. } =
            modules[frame.module].kind
        {
            places.push((frame.module, frame.offset.wrapping_sub(frame.role.call_adjustment())))?;
        }
    }
    places.sort_compactly();
    // The list has only the last instance of a module that was loaded again.
    let is_last =
        |id: ModuleId| !modules.ids().any(|it| it > id && modules[it].name == modules[id].name);
    let groups = places.chunk_by(|a, b| a.0 == b.0).filter(|places| is_last(places[0].0));
    let mut wanted = Vec::collect(heap, groups.map(|places| Wanted::new(heap, modules, places)))?;
    if !wanted.is_empty() {
        kallsyms::visit(heap, kallsyms, &mut |line| {
            wanted.iter_mut().try_fold(false, |more, wanted| Ok(wanted.offer(line)? || more))
        })?;
    }
    let mut out = Vec::new(heap);
    for wanted in wanted {
        add_block(&mut out, SYMBOLS, &wanted.encode()?)?;
    }
    Ok(out)
}

/// Collects the symbols for the places that were hit in the kernel or in one module.
struct Wanted<'a> {
    name: &'a [u8],
    /// In order.
    places: &'a [(ModuleId, u64)],
    table: SymbolIndex,
    progress: KernelPart<'a>,
}

enum KernelPart<'a> {
    /// A module's symbols are in no order, so all are kept.
    Module { start: u64 },
    /// The list may be from another boot, so nothing can be judged before the anchor.
    BeforeAnchor { anchor: &'a [u8], address: u64 },
    /// The kernel's are in order. Those beyond `kept` entries and bytes share the latest address,
    /// and stay only if a place lies before the next.
    Kernel { shift: u64, passed: usize, kept: (usize, usize) },
}

impl<'a> Wanted<'a> {
    fn new(heap: &Heap, modules: &'a Modules, places: &'a [(ModuleId, u64)]) -> Self {
        let id = places[0].0;
        let progress = match modules[id].kind {
            ModuleKind::KernelModule { start } => KernelPart::Module { start },
            ModuleKind::Kernel { anchor, anchor_address: address @ 1.. }
                if !modules.string(anchor).is_empty() =>
            {
                KernelPart::BeforeAnchor { anchor: modules.string(anchor), address }
            }
            _ => KernelPart::Kernel { shift: 0, passed: 0, kept: (0, 0) },
        };
        Wanted { name: modules.name(id), places, table: SymbolIndex::new(heap), progress }
    }

    /// Returns whether later lines may still matter.
    fn offer(&mut self, line: KallsymsLine<'_>) -> Result<bool> {
        let table = &mut self.table;
        match &mut self.progress {
            KernelPart::Module { .. } if kallsyms::is_same_module(line.module, self.name) => {
                line.add_to(table, line.address)?;
            }
            KernelPart::Module { .. } => {}
            _ if !line.module.is_empty() => return Ok(false),
            KernelPart::BeforeAnchor { anchor, address } if line.name == *anchor => {
                let shift = address.wrapping_sub(line.address);
                self.progress = KernelPart::Kernel { shift, passed: 0, kept: (0, 0) };
                return self.offer(line);
            }
            KernelPart::BeforeAnchor { .. } => {}
            KernelPart::Kernel { passed, .. } if *passed == self.places.len() => return Ok(false),
            KernelPart::Kernel { shift, passed, kept } => {
                let address = line.address.wrapping_add(*shift);
                let below =
                    self.places[*passed..].iter().take_while(|place| place.1 < address).count();
                if below > 0 {
                    *passed += below;
                    table.add_boundary(address)?;
                    *kept = (table.entries.len(), table.text.len());
                } else if table.entries.last().is_some_and(|last| last.address != address) {
                    table.entries.truncate(kept.0);
                    table.text.truncate(kept.1);
                }
                line.add_to(table, address)?;
            }
        }
        Ok(true)
    }

    /// The contents of a block, or nothing if no symbol was found.
    fn encode(mut self) -> Result<Vec<u8>> {
        let start = if let KernelPart::Module { start } = self.progress {
            kallsyms::rebase_module(&mut self.table, start);
            start
        } else {
            self.table.finish();
            0
        };
        let mut block = Vec::new(self.table.text.heap());
        let mut previous = None;
        for aliases in self.places.iter().filter_map(|place| self.table.find(place.1)) {
            if previous.replace(aliases[0].address) == Some(aliases[0].address) {
                continue;
            }
            let Some((entry, name)) = alias::choose(&self.table, &NoFiles, aliases)? else {
                continue;
            };
            let is_first = block.is_empty();
            let mut out = Encoder::new(&mut block, Endian::Little);
            if is_first {
                out.c_string(self.name)?;
                out.u64(start)?;
            }
            out.u64(entry.address)?;
            out.u32(entry.size() as u32)?;
            out.c_string(&name)?;
        }
        Ok(block)
    }
}
