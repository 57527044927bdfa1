//! An outside disassembler.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use perfcore_core::escape::Text;
use perfcore_core::{Error, Source};
use perfcore_linux::file::cause;

use super::binary::CodeFile;
use super::sources::expand_tabs;
use crate::Result;

/// Puts a binary in a file that has no name, since it may have come from an archive or a recording.
pub fn copy(source: &dyn Source) -> perfcore_core::Result<File> {
    // SAFETY: The name is a C string.
    let descriptor =
        unsafe { libc::syscall(libc::SYS_memfd_create, c"binary".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(Error::Io);
    }
    // SAFETY: The descriptor is new, and nothing else owns it.
    let mut file = unsafe { File::from_raw_fd(descriptor as i32) };
    let mut buffer = vec![0; 1 << 16];
    for offset in (0..source.size()).step_by(buffer.len()) {
        let len = source.read_at(offset, &mut buffer)?;
        file.write_all(&buffer[..len]).map_err(|_| Error::Io)?;
    }
    Ok(file)
}

/// The text of each instruction in `range`, by its address. Never empty. `style` is passed on as
/// `-M`.
pub fn run(
    program: &Path,
    (style, demangles): (Option<&str>, bool),
    (binary, copy): (&CodeFile, File),
    range: Range<u64>,
) -> Result<BTreeMap<u64, String>> {
    let failed = |cause: &str| crate::Error::about(program, cause).advising("check --objdump");
    let unstarted = |error: io::Error| failed(&cause(&error));
    let (mut command, mut base) = (Command::new(program), 0);
    command.args(["-d", "-z", "--no-show-raw-insn"]).args(demangles.then_some("-C"));
    command.args(style.into_iter().flat_map(|style| ["-M", style]));
    // In an object file, every section starts at 0.
    if let Some((section, name)) = binary.section_at(range.start).filter(|_| binary.is_relocatable)
    {
        base = section.address.0;
        command.arg(OsStr::from_bytes(&[b"--section=", &name[..]].concat()));
    }
    command.arg(format!("--start-address={:#x}", range.start - base));
    command.arg(format!("--stop-address={:#x}", range.end - base)).arg("/proc/self/fd/0");
    let ran = command.stdin(copy).output().map_err(unstarted)?;
    let lines = ran.stdout.split(|&byte| byte == b'\n').filter_map(|line| {
        let (address, text) = line.split_at(line.iter().position(|&byte| byte == b':')?);
        let address = u64::from_str_radix(str::from_utf8(address).ok()?.trim_ascii(), 16)
            .ok()?
            .checked_add(base)?;
        range
            .contains(&address)
            .then(|| (address, Text(&expand_tabs(text[1..].trim_ascii())).to_string()))
    });
    let lines = BTreeMap::from_iter(lines);
    match ran.stderr.trim_ascii() {
        _ if ran.status.success() && !lines.is_empty() => Ok(lines),
        b"" => Err(failed("it gave no disassembly")),
        complaint => Err(failed(&Text(complaint).to_string())),
    }
}
