//! `perfcore version`.

use std::io::{self, Write};

use crate::options::{Command, Flag};
use crate::output;

pub const COMMAND: Command = Command {
    name: "version",
    summary: "Print the version",
    operands: "",
    runs_program: false,
    flags: &[&[Flag::new("build-options", "Also say what this build can do, in perf's terms")]],
    run: |arguments| {
        let mut out = output::stdout();
        write(&mut out, arguments.has("build-options"))?;
        Ok(out.flush().map(|()| 0)?)
    },
};

/// By perf's names, which programs look for. What counts is the ability, and not perf's library for it.
const BUILD_OPTIONS: [(&str, bool); 14] = [
    ("aio", false),
    ("bpf", false),
    ("bpf_skeletons", false),
    ("debuginfod", cfg!(feature = "dwarf")),
    ("dwarf", cfg!(feature = "dwarf")),
    ("dwarf-unwind", true),
    ("libelf", true),
    ("libperl", false),
    ("libpython", false),
    ("libslang", cfg!(feature = "tui")),
    ("libtraceevent", true),
    ("lzma", cfg!(feature = "xz")),
    ("zlib", cfg!(feature = "gzip")),
    ("zstd", cfg!(feature = "zstd")),
];

pub fn write(out: &mut dyn Write, has_options: bool) -> io::Result<()> {
    writeln!(out, "perfcore version {}", env!("CARGO_PKG_VERSION"))?;
    for (name, is_on) in BUILD_OPTIONS.iter().filter(|_| has_options) {
        writeln!(out, "{name:>22}: [ {} ]", if *is_on { "on " } else { "OFF" })?;
    }
    Ok(())
}
