//! Drops the DWARF of some modules.

use super::DebugInfo;
use crate::collections::Strings;
use crate::module::ModuleId;

impl DebugInfo {
    /// It is read again if it is needed again, and what is missing then is noted again.
    pub fn forget_modules(&mut self, is_forgotten: &dyn Fn(ModuleId) -> bool) {
        let before = self.modules.len();
        self.modules.remove_if(|&id| is_forgotten(id));
        if self.modules.len() == before {
            return;
        }
        self.held = 0;
        self.modules.retain(|info| {
            self.held += u64::from(info.is_some());
            true
        });
        self.missing_units = Strings::new(&self.heap);
        self.missing_supplements = Strings::new(&self.heap);
    }
}
