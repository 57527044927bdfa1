//! What is done before and after each run, outside its counts.

use crate::failure::{Failure, Result};
use crate::options::{Arguments, Flag};

pub const FLAGS: &[Flag] = &[
    Flag::new("pre", "Run this shell line before each run").value("LINE").drop_in(),
    Flag::new("post", "Run this shell line after each run").value("LINE").drop_in(),
    Flag::new("sync", "Write cached files to disk before each run").short('S'),
];

pub fn before(arguments: &Arguments) -> Result<()> {
    shell(arguments, "pre")?;
    if arguments.has("sync") {
        // SAFETY: it touches no memory.
        unsafe { libc::sync() };
    }
    Ok(())
}

pub fn after(arguments: &Arguments) -> Result<()> {
    shell(arguments, "post")
}

fn shell(arguments: &Arguments, flag: &str) -> Result<()> {
    let Some(line) = arguments.value(flag).filter(|_| cfg!(feature = "drop-in")) else {
        return Ok(());
    };
    let problem = match std::process::Command::new("sh").arg("-c").arg(line).status() {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => format!("failed ({status}); end it with `|| true` to go on"),
        Err(error) => format!("needs `sh` on PATH: {}", crate::output::cause(&error)),
    };
    Err(Failure::NoResult(format!("the line of --{flag} {problem}")))
}
