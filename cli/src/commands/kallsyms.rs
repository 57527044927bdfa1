//! `perfcore kallsyms`.

use std::io::Write;
use std::path::Path;

use perfcore_core::Heap;
use perfcore_core::collections::CompactSort;
use perfcore_core::escape::Text;
use perfcore_core::symbols::kallsyms;

use crate::failure::{Failure, Result};
use crate::options::{Arguments, Command, Flag};
use crate::output;

pub const COMMAND: Command = Command {
    name: "kallsyms",
    summary: "Find symbols in the running kernel",
    operands: "SYMBOL...",
    runs_program: false,
    flags: &[&[Flag::ignored("verbose").short('v')]],
    run,
};

fn run(arguments: &Arguments) -> Result<u8> {
    if arguments.operands.is_empty() {
        return Err(arguments.wrong_call("name a symbol"));
    }
    let path = Path::new("/proc/kallsyms");
    let text = std::fs::read(path).map_err(Failure::io(path))?;
    let (mut starts, mut found) = (Vec::new(), Vec::new());
    kallsyms::visit(&Heap::global(), &&text[..], &mut |line| {
        starts.push(line.address);
        if arguments.operands.iter().any(|name| name.as_encoded_bytes() == line.name) {
            found.push((line.name.to_vec(), line.module.to_vec(), line.address));
        }
        Ok(true)
    })?;
    if starts.is_empty() {
        return Err(Failure::about(path, "the kernel hides its addresses; run as root"));
    }
    starts.sort_compactly();
    let mut out = output::stdout();
    for name in arguments.operands.iter().map(|name| Text(name.as_encoded_bytes())) {
        let mut namesakes = found.iter().filter(|it| it.0 == name.0).peekable();
        if namesakes.peek().is_none() {
            writeln!(out, "{name}: not found")?;
        }
        for (_, module, start) in namesakes {
            // The list has no sizes, so a symbol reaches to the next.
            let end = starts.get(starts.partition_point(|other| other <= start)).unwrap_or(start);
            let [short, long] = match &module[..] {
                b"" => [Text(b"[kernel]"), Text(b"[kernel.kallsyms]")],
                module => [Text(module); 2],
            };
            writeln!(out, "{name}: {short} {long} {start:#x}-{end:#x} ({start:#x}-{end:#x})")?;
        }
    }
    Ok(out.flush().map(|()| 0)?)
}
