//! Drops what the unwinder knows of some modules.

use super::RuleCache;
use crate::module::ModuleId;
use crate::unwind::Unwinder;

impl Unwinder {
    /// Their tables are read again if they are needed again.
    #[doc(hidden)]
    pub fn forget_modules(&mut self, is_forgotten: &dyn Fn(ModuleId) -> bool) {
        self.known.clear();
        let binaries = &mut self.cache.binaries;
        let before = binaries.loaded.len();
        binaries.loaded.remove_if(|&(module, _)| is_forgotten(module));
        binaries.libraries.retain(|image| !is_forgotten(image.module));
        if binaries.loaded.len() != before {
            // Modules share their rules, which are soon found again in the tables that stay.
            let old = core::mem::replace(&mut self.cache, RuleCache::new(&self.heap));
            self.cache.binaries = old.binaries;
        }
    }

    /// Lets it search for callers again, however much it has searched. The limit on that is meant
    /// for one recording, and not for all the programs that an agent will ever meet.
    #[doc(hidden)]
    pub fn renew_search_limit(&mut self) {
        self.searched = 0;
    }
}
