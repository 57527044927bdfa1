//! The identity of the running kernel, its modules and its vDSO.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use perfcore_core::elf::build_id_in_notes;
use perfcore_core::module::ModuleKind;
use perfcore_core::symbols::{Origin, Request};
use perfcore_core::{BuildId, Endian, Error, Source};

use super::{as_path, beneath, build_id_in};
use crate::file::{mapped_range, text_of};

/// The build ID of the running kernel.
pub fn kernel_build_id() -> Option<BuildId> {
    build_id_in_notes(&fs::read("/sys/kernel/notes").ok()?, Endian::NATIVE)
}

/// The build ID of a loaded module, such as `snd_pcm` or `[snd-pcm]`.
pub fn module_build_id(name: &[u8]) -> Option<BuildId> {
    build_id_in_notes(&module_file(name, "notes/.note.gnu.build-id")?, Endian::NATIVE)
}

fn module_file(name: &[u8], file: &str) -> Option<Vec<u8>> {
    fs::read(beneath(Path::new("/sys/module"), as_path(&module_key(name))).join(file)).ok()
}

/// A module's name as the kernel spells it, from its name in a report or the name of its file.
pub(super) fn module_key(name: &[u8]) -> Vec<u8> {
    let stem = name.iter().filter(|byte| !b"[]".contains(byte)).take_while(|&&byte| byte != b'.');
    stem.map(|&byte| if byte == b'-' { b'_' } else { byte }).collect()
}

/// The build ID of this process's vDSO.
pub fn vdso_build_id() -> Option<BuildId> {
    build_id_in(&vdso_image()?)
}

/// This process's vDSO.
pub fn vdso_image() -> Option<&'static [u8]> {
    let maps = text_of("/proc/self/maps");
    // SAFETY: the call has no conditions.
    let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as usize;
    let lines = maps.lines().filter(|line| line.ends_with("[vdso]")).map(str::as_bytes);
    let end = lines.filter_map(mapped_range).find(|range| range.0 == start as u64)?.1 as usize;
    // SAFETY: the kernel keeps this range mapped, readable and unchanged while the process lives.
    Some(unsafe { std::slice::from_raw_parts(start as *const u8, end - start) })
}

/// Whether a recording was made under the kernel that is running.
///
/// Recordings in pipe form often have no build IDs. The names of the release and of the host stand
/// in then.
pub(super) fn is_origin(origin: &Origin<'_>) -> bool {
    let says = |path: &str, recorded: &[u8]| {
        !recorded.is_empty() && fs::read(path).is_ok_and(|text| text.trim_ascii_end() == recorded)
    };
    match origin.kernel_build_id {
        Some(recorded) => kernel_build_id() == Some(recorded),
        None => {
            says("/proc/sys/kernel/osrelease", origin.release)
                && says("/proc/sys/kernel/hostname", origin.hostname)
        }
    }
}

/// Whether `/proc/kallsyms` describes the kernel or the module of a request.
pub(super) fn has_symbols_for(request: &Request<'_>) -> bool {
    let same_module = match (request.kind, request.build_id) {
        (ModuleKind::KernelModule { .. }, Some(id)) => module_build_id(request.name) == Some(id),
        _ => true,
    };
    let origin = &request.origin;
    // With no anchor, there is no telling how far another boot has moved the kernel.
    let is_placed = origin.anchor_address != 0;
    same_module
        && is_placed
        && is_origin(origin)
        && (origin.kernel_build_id.is_some() || is_at_anchor(origin))
}

/// Whether the running kernel's memory still holds the code that a recording's addresses are in.
///
/// A recording has no ID of its boot. So the host and the kernel must be the same, KASLR must have
/// put the kernel at the same address, and the file, if there is one, must be younger than the boot.
pub fn is_recorded_boot(origin: &Origin<'_>, recording: Option<&Path>) -> bool {
    let stat = text_of("/proc/stat");
    let booted = stat.lines().find_map(|line| line.strip_prefix("btime ")?.parse::<i64>().ok());
    let is_since_boot = |path: &Path| {
        path.metadata().is_ok_and(|about| booted.is_some_and(|booted| booted <= about.mtime()))
    };
    let is_this_host =
        text_of("/proc/sys/kernel/hostname").as_bytes().trim_ascii_end() == origin.hostname;
    origin.anchor_address != 0
        && (is_this_host || origin.hostname.is_empty())
        && is_origin(origin)
        && recording.is_none_or(is_since_boot)
        && is_at_anchor(origin)
}

fn is_at_anchor(origin: &Origin<'_>) -> bool {
    let Ok(file) = File::open("/proc/kallsyms") else { return false };
    let ending = [b" ", origin.anchor].concat();
    let mut lines = BufReader::new(file).lines().map_while(Result::ok);
    lines.find(|line| line.as_bytes().ends_with(&ending)).is_some_and(|line| {
        let address = line.split(' ').next().unwrap_or_default();
        u64::from_str_radix(address, 16) == Ok(origin.anchor_address)
    })
}

/// This kernel's kallsyms, with more lines before it for the stubs that it puts after a module's
/// code. It lists no symbol for those, so they would count as part of the last function.
pub(super) struct WithStubs {
    stubs: Vec<u8>,
    list: File,
}

impl WithStubs {
    pub fn new<'a>(list: File, modules: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut stubs = Vec::new();
        for module in modules {
            for section in [".plt", ".text.ftrace_trampoline"] {
                let address = module_file(module, &format!("sections/{section}"));
                // The kernel hides an address by printing zeros.
                let is_shown = |text: &Vec<u8>| text.iter().any(|byte| !b"0x\n".contains(byte));
                if let Some(address) = address.filter(is_shown) {
                    let fields = [address.trim_ascii(), b"t", section.as_bytes(), module];
                    stubs.extend(fields.join(&b' ').into_iter().chain([b'\n']));
                }
            }
        }
        WithStubs { stubs, list }
    }
}

impl Source for WithStubs {
    /// The length of a file in `/proc` is not known until it has been read.
    fn size(&self) -> u64 {
        u64::MAX
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> perfcore_core::Result<usize> {
        let filled = self.stubs.as_slice().read_at(offset, buffer)?;
        let in_list = offset.saturating_sub(self.stubs.len() as u64);
        (&self.list).seek(SeekFrom::Start(in_list)).map_err(|_| Error::Io)?;
        let mut rest = &mut buffer[filled..];
        let copied = io::copy(&mut (&self.list).take(rest.len() as u64), &mut rest);
        copied.map(|len| filled + len as usize).map_err(|_| Error::Io)
    }
}
