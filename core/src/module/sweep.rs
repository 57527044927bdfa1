//! Drops the modules that nothing refers to any more.

use super::{Level, Module, ModuleId, ModuleKind, Modules};
use crate::Result;
use crate::collections::{HashMap, StringId, Strings, Vec};

/// A chain of forks has no bound, so generated code is sought only so far up.
const MOST_ANCESTORS: usize = 16;

const VACANT: Module = Module {
    kind: ModuleKind::Unmapped(Level::User),
    path: StringId::EMPTY,
    name: StringId::EMPTY,
    mapped_build_id: None,
    stamp: 0,
    moved_to: None,
};

impl Modules {
    /// How many there are, without the vacant numbers.
    pub(crate) fn in_use(&self) -> usize {
        self.modules.len() - self.vacant.len()
    }

    /// The module, and then each one whose generated code it may have inherited.
    pub(crate) fn ancestors(&self, id: ModuleId) -> impl Iterator<Item = ModuleId> {
        let parent = |&id: &ModuleId| match self[id].kind {
            ModuleKind::Generated(generated) => generated.parent,
            _ => None,
        };
        core::iter::successors(Some(id), parent).take(MOST_ANCESTORS)
    }

    /// Drops all but the modules that `is_used` and those that they need, and returns for each
    /// number whether it is vacant now. The others keep their numbers. A failure changes nothing.
    pub(crate) fn sweep(&mut self, is_used: &[bool]) -> Result<Vec<bool>> {
        let heap = self.vacant.heap();
        let mut is_vacant = Vec::filled(heap, self.modules.len(), true)?;
        for id in self.ids().filter(|id| is_used[id.index()]).flat_map(|id| self.ancestors(id)) {
            is_vacant[id.index()] = false;
            self.jit_dump(id).into_iter().for_each(|dump| is_vacant[dump.index()] = false);
        }
        let vacant = Vec::collect(heap, self.ids().filter(|id| is_vacant[id.index()]))?;
        if vacant.len() == self.vacant.len() {
            return Ok(is_vacant);
        }

        // Strings cannot be removed, so those that stay are copied.
        let (mut strings, mut listed) = (Strings::new(heap), HashMap::new(heap));
        for id in self.ids().filter(|id| !is_vacant[id.index()]) {
            for string in strings_of(&mut { self[id] }) {
                strings.intern(&self.strings[*string])?;
            }
        }
        for text in self.strings.iter() {
            if let Some(&id) = self.strings.find(text).and_then(|it| self.listed_build_ids.get(&it))
            {
                listed.insert(strings.intern(text)?, id)?;
            }
        }

        self.modules.relist(|index, module| {
            if is_vacant[index] {
                *module = VACANT;
            }
            for string in strings_of(module) {
                *string = strings.find(&self.strings[*string]).unwrap_or_default();
            }
            if let ModuleKind::Generated(generated) = &mut module.kind {
                generated.parent = generated.parent.filter(|parent| !is_vacant[parent.index()]);
            }
            !is_vacant[index]
        });
        self.users.remove_if(|id| is_vacant[id.index()]);
        self.jit_dumps.remove_if(|id| is_vacant[id.index()]);
        (self.strings, self.listed_build_ids, self.vacant) = (strings, listed, vacant);
        Ok(is_vacant)
    }
}

fn strings_of(module: &mut Module) -> impl Iterator<Item = &mut StringId> {
    let anchor = match &mut module.kind {
        ModuleKind::Kernel { anchor, .. } => Some(anchor),
        _ => None,
    };
    [&mut module.path, &mut module.name].into_iter().chain(anchor)
}
