//! The options that Linux perf takes before its command.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::failure::{Failure, Result};

pub const OPTIONS: &str = "--help --version --paginate --no-pager --buildid-dir --list-cmds \
    --list-opts --debug --debug-file";

/// Removes them from the start of `words`, and obeys them.
pub fn take_options(words: &mut Vec<OsString>) -> Result<()> {
    while let Some(word) = words.first().cloned() {
        let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=');
        let (name, joined) = (parts.next().unwrap_or_default(), parts.next());
        match name {
            // There is never a pager.
            b"-p" | b"--paginate" | b"--no-pager" => _ = words.remove(0),
            // The last two only steer perf's messages about itself.
            b"--buildid-dir" | b"--debug" | b"--debug-file" => {
                words.remove(0);
                let next = || (!words.is_empty()).then(|| words.remove(0));
                let Some(value) = joined.map(|it| OsStr::from_bytes(it).into()).or_else(next)
                else {
                    return Err(Failure::WrongCall(format!("{} needs a value", word.display())));
                };
                if name == b"--buildid-dir" {
                    crate::options::choose_cache(&value);
                }
            }
            _ => break,
        }
    }
    Ok(())
}
