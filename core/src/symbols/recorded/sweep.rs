//! Drops the paths of the mappings of modules that no longer exist.

use super::Recorded;
use crate::Result;
use crate::collections::{HashMap, Strings};
use crate::module::Modules;

impl Recorded {
    /// A recording that carries names of its own keeps all, since their tables share the strings.
    pub fn sweep(&mut self, modules: &Modules) -> Result<()> {
        let has_names = !self.listed.is_empty()
            || !self.excerpts.is_empty()
            || self.stored.iter().any(|stored| !stored.is_empty());
        if has_names || self.code_offsets.len() <= modules.in_use() {
            return Ok(());
        }
        let heap = self.vdso.heap();
        let (mut strings, mut offsets) = (Strings::new(heap), HashMap::new(heap));
        for path in modules.ids().map(|id| modules.path(id)) {
            if let Some(&offset) = self.strings.find(path).and_then(|it| self.code_offsets.get(&it))
            {
                offsets.insert(strings.intern(path)?, offset)?;
            }
        }
        let release = strings.intern(&self.strings[self.release])?;
        self.hostname = strings.intern(&self.strings[self.hostname])?;
        (self.release, self.strings, self.code_offsets) = (release, strings, offsets);
        Ok(())
    }
}
