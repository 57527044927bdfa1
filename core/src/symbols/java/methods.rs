//! Finds the bytecode of a JIT-compiled method, by its name.

use core::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::{CodeKind, without_signature};
use crate::collections::{HashMap, StringId, Vec, next_index};
use crate::machine::{Machine, ThreadId};
use crate::module::{Frame, Level, ModuleId, Modules};
use crate::symbols::sampled::ModuleOffset;
use crate::symbols::table::SymbolIndex;
use crate::symbols::{Locator, Symbolizer};
use crate::{Heap, Result, RuntimeAddress};

/// Many apps have a method of one name, since each brings its own copy of a library.
const MOST_NAMESAKES: usize = 256;
/// How many mappings all searches together may look at.
const MOST_STEPS: u64 = 1 << 29;
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
struct Method {
    /// Of the dex file, in [`Modules`].
    path: StringId,
    offset: u64,
    /// The method of the same name in another file.
    next: u32,
}

/// The methods of all dex files that were mapped.
#[derive(Debug)]
pub(super) struct DexMethods {
    all: Vec<Method>,
    /// By the hash of the name, since the tables have the text.
    by_name: HashMap<u64, u32>,
    /// How many modules have been looked at, and the paths of those that were taken in.
    seen: usize,
    paths: HashMap<u64, ()>,
    /// Where a method is in a process, by its index and the PID. 0 if it is not mapped there.
    addresses: HashMap<(u64, u32), u64>,
    steps: u64,
}

impl DexMethods {
    #[cold]
    pub fn new(heap: &Heap) -> Self {
        DexMethods {
            all: Vec::new(heap),
            by_name: HashMap::new(heap),
            seen: 0,
            paths: HashMap::new(heap),
            addresses: HashMap::new(heap),
            steps: 0,
        }
    }

    #[cold]
    fn add(&mut self, path: StringId, table: &SymbolIndex) -> Result<()> {
        for entry in &table.entries {
            let name = hash_of(table.stored_name(entry));
            let first = self.by_name.get_or_insert(name, NONE)?;
            match self.all.get_mut(*first as usize).filter(|known| known.path == path) {
                // Overloads have one name, and the first in the file stands for all.
                Some(overload) => overload.offset = overload.offset.min(entry.address),
                None => {
                    let index = next_index(self.all.len())?;
                    self.all.push(Method { path, offset: entry.address, next: *first })?;
                    *first = index;
                }
            }
        }
        Ok(())
    }

    /// The address of a method's bytecode in the process of `thread`.
    fn address(&mut self, machine: &Machine, thread: ThreadId, name: &[u8]) -> Result<Option<u64>> {
        let modules = machine.modules();
        let first = self.by_name.get(&hash_of(name));
        let mut index = first.copied().unwrap_or(NONE);
        for _ in 0..MOST_NAMESAKES {
            let Some(&Method { path, offset, next }) = self.all.get(index as usize) else { break };
            let key = (index.into(), machine[thread].pid);
            index = next;
            let is_there = |address| {
                let mapping = machine.mapping(thread, Level::User, RuntimeAddress(address));
                mapping.is_some_and(|it| {
                    (modules[it.module].path, it.offset_of(address)) == (path, offset)
                })
            };
            match self.addresses.get(&key) {
                Some(0) => continue,
                Some(&address) if is_there(address) => return Ok(Some(address)),
                _ if self.steps > MOST_STEPS => continue,
                _ => {}
            }
            let holder = machine.find_mapping(thread, &mut |it| {
                self.steps += 1;
                modules[it.module].path == path
                    && offset.wrapping_sub(it.offset) < it.end - it.start
            });
            let address = holder.map(|it| it.start + offset.wrapping_sub(it.offset));
            self.addresses.insert(key, address.unwrap_or(0))?;
            if address.is_some() {
                return Ok(address);
            }
        }
        Ok(None)
    }
}

#[inline(never)]
fn hash_of(name: &[u8]) -> u64 {
    FixedState::default().hash_one(name)
}

impl Symbolizer {
    /// Where the process of `thread` has the bytecode of the JIT-compiled method at `frame`.
    pub(crate) fn bytecode_of(
        &mut self,
        locator: &mut dyn Locator,
        machine: &Machine,
        thread: ThreadId,
        frame: Frame,
    ) -> Result<Option<RuntimeAddress>> {
        let modules = machine.modules();
        // An earlier file may have had another build at the same path.
        for index in self.java_cache.methods.seen.max(modules.earlier())..modules.ids().len() {
            self.java_cache.methods.seen = index + 1;
            self.add_dex_methods(locator, modules, ModuleId(index as u32))?;
        }
        // The table has the name as the dex file does, whatever a mapping makes of it.
        let offset = frame.offset.wrapping_sub(frame.role.call_adjustment());
        let found = self.recorded.find(modules, frame.module, offset);
        let name = found.and_then(|(table, at)| Some(table.stored_name(table.find(at)?.first()?)));
        let Some(name) = name.map(without_signature) else { return Ok(None) };
        Ok(self.java_cache.methods.address(machine, thread, name)?.map(RuntimeAddress))
    }

    #[cold]
    fn add_dex_methods(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        module: ModuleId,
    ) -> Result<()> {
        let path = modules[module].path;
        if self.code_kind(modules, module)? != CodeKind::Interpreted
            || self.java_cache.methods.paths.insert(path.index() as u64, ())?.is_some()
        {
            return Ok(());
        }
        // No method is at offset 0, so this only reads the file.
        _ =
            self.find_in_file(locator, modules, module, ModuleOffset { module, offset: 0 }, false)?;
        let stored = self.recorded.dex_file(modules, module).map(|(_, table)| table);
        let whole = self.loaded.get(&(module, 0)).and_then(|it| Some(&it.as_ref().ok()?.table));
        [stored, whole].iter().flatten().try_for_each(|it| self.java_cache.methods.add(path, it))
    }
}
