//! `--app`: measures an Android app, as simpleperf does.
//!
//! Only root and the app's own user may. So the shell's user has a copy of perfcore do the work:
//!
//! ```text
//! perfcore record --app P                  run-as P ./.perfcore-app-PID --in-app FDS record --app P
//! (outside.rs)  opens the output  ------>  (inside.rs)  writes to its descriptor
//!               catches signals   -pipe->               stops when the pipe closes
//!                                          (find.rs)    waits for the app's processes
//! ```

mod find;
mod inside;
mod outside;

pub use find::{await_processes, warn_of_latecomers};
pub use inside::{enter, is_inside};
pub use outside::delegate;

use crate::failure::Result;
use crate::options::Arguments;

/// Comes before the command's name in the copy's arguments.
pub const INSIDE_FLAG: &str = "--in-app";
/// The start of the copy's name in the app's folder.
const COPY_PREFIX: &str = "./.perfcore-app-";

/// The value of `--app`. Android's rule for these names also keeps `run-as` from seeing a flag.
fn package(arguments: &Arguments) -> Result<Option<String>> {
    arguments.converted("app", "the name of a package, such as com.example.app", |name| {
        let is_name = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte));
        is_name.then(|| name.to_owned())
    })
}
