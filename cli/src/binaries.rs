//! What `archive` and `buildid-cache` share.

use perfcore_linux::locate::Cache;
use perfcore_linux::output::remove_unfinished_on_signal;

use crate::failure::Result;
use crate::options::Arguments;

pub fn cache(arguments: &Arguments) -> Result<Cache> {
    remove_unfinished_on_signal();
    let no_home = || arguments.wrong_call("HOME is not set, so give --buildid-dir");
    Cache::new(arguments.path("buildid-dir")).ok_or_else(no_home)
}
