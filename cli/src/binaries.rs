//! What `archive` and `buildid-cache` share.

use perfcore_core::collections::CompactSort;
use perfcore_core::module::ModuleId;
use perfcore_linux::locate::Cache;
use perfcore_linux::output::remove_unfinished_on_signal;

use crate::failure::Result;
use crate::options::Arguments;
use crate::output;
use crate::recording::Recording;

pub fn cache(arguments: &Arguments) -> Result<Cache> {
    remove_unfinished_on_signal();
    let no_home = || arguments.wrong_call("HOME is not set, so give --buildid-dir");
    Cache::new(arguments.path("buildid-dir")).ok_or_else(no_home)
}

/// Reads a recording, and returns the modules that a sample or its stack is in.
pub fn hit_modules(recording: &mut Recording) -> Result<Vec<ModuleId>> {
    let profile = recording.profile(false)?;
    recording.warnings().iter().for_each(output::warn);
    let mut modules: Vec<_> = profile.frames().iter().map(|frame| frame.module).collect();
    modules.sort_compactly();
    modules.dedup();
    Ok(modules)
}
