//! Where the kernel, its modules and its BPF programs lie.

mod bpf;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use perfcore_core::collections::CompactSort;
use perfcore_core::format::{BuildIdEntry, CpuMode, Mmap, RecordKind, SampleId, SampleLayout};
use perfcore_core::module::KERNEL_NAME;
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Heap};

use crate::advice::{become_root, set_sysctl};
use crate::locate::{kernel_build_id, module_build_id};
use crate::measure::{Records, Result, sysctl};
use crate::sys;

/// More than any kernel's code. Its real end is late in kallsyms, which takes 50 ms to read.
const IMAGE_SPAN: u64 = 128 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadedModule {
    start: u64,
    len: u64,
    name: String,
}

/// The kernel's mappings. It sends no record when a module is loaded, so they must be watched.
#[derive(Debug)]
pub struct KernelMappings {
    /// The first symbol of the image and its address, unless that is hidden.
    anchor: Option<(&'static str, u64)>,
    /// The modules at the last call. With `None`, the image is new too.
    pub described: Option<Vec<LoadedModule>>,
}

impl KernelMappings {
    /// Finds the running kernel.
    pub fn find() -> Self {
        let anchor = File::open("/proc/kallsyms")
            .ok()
            .and_then(|file| find_anchor(&mut BufReader::new(file)));
        KernelMappings { anchor, described: None }
    }

    /// Why the kernel's addresses are hidden and what to do, if they are.
    pub fn warning(&self) -> Option<String> {
        let cause = || match sysctl("kptr_restrict") {
            Some(level @ 1..) => {
                format!(
                    "kernel.kptr_restrict is {level}; run {}",
                    set_sysctl("kernel.kptr_restrict", &0)
                )
            }
            _ => format!("/proc/kallsyms gives no addresses; {}", become_root()),
        };
        self.anchor.is_none().then(|| format!("kernel functions will have no names: {}", cause()))
    }

    /// Makes a record for each mapping that no earlier call did, and one for its build ID, so
    /// that no other build's names or code are ever shown.
    pub fn synthesize_new(&mut self, heap: &Heap, layout: &SampleLayout) -> Result<Records> {
        let mut records = Records::new(heap);
        let mut out = Encoder::new(&mut records, Endian::NATIVE);
        let modules = parse_modules(&fs::read_to_string("/proc/modules").unwrap_or_default());
        let mut describe = |start: u64, len: u64, file_offset, path: &str, name: &[u8]| {
            let id = if name == KERNEL_NAME { kernel_build_id() } else { module_build_id(name) };
            if let Some(id) = id {
                out.build_id(&BuildIdEntry::new(id, name, CpuMode::Kernel))?;
            }
            // Since Linux 6.4 a module's size includes its data, which lies elsewhere.
            let later = modules.iter().map(|module| module.start).find(|&next| next > start);
            let mut mmap = Mmap::default();
            let mut origin = SampleId::default();
            (mmap.pid, origin.pid, mmap.is_kernel) = (u32::MAX, u32::MAX, true);
            (mmap.start, mmap.file_offset, mmap.path) = (start, file_offset, path.as_bytes());
            mmap.len = len.min(later.unwrap_or(u64::MAX) - start);
            out.mmap(RecordKind::MMAP, &mmap, layout, &origin)
        };
        if self.described.is_none() {
            let (symbol, start) = self.anchor.unwrap_or(("_text", 0));
            let len = if self.anchor.is_some() { IMAGE_SPAN } else { u64::MAX };
            describe(start, len, start, &format!("[kernel.kallsyms]{symbol}"), KERNEL_NAME)?;
        }
        let known = self.described.as_deref().unwrap_or_default();
        let mut files = None;
        for module in modules.iter().filter(|module| !known.contains(module)) {
            let path = files.get_or_insert_with(ModuleFiles::read).path(&module.name);
            describe(module.start, module.len, 0, &path, format!("[{}]", module.name).as_bytes())?;
        }
        // Android kills an app for `bpf(2)`, so only a caller that it can serve tries it.
        if self.described.is_none() && self.anchor.is_some() && sys::effective_user() == 0 {
            bpf::synthesize(&mut out, layout)?;
        }
        self.described = Some(modules);
        Ok(records)
    }
}

/// `_text`, or where kallsyms lacks it `_stext`.
fn find_anchor(kallsyms: &mut dyn BufRead) -> Option<(&'static str, u64)> {
    let mut found: Option<(&str, u64)> = None;
    for line in kallsyms.lines().map_while(|line| line.ok()) {
        let (address, rest) = line.split_once(' ')?;
        let address = u64::from_str_radix(address, 16).ok()?;
        match rest.get(2..)? {
            "_text" => return (address != 0).then_some(("_text", address)),
            "_stext" if address == 0 => return None,
            "_stext" => found = Some(("_stext", address)),
            _ if found.is_some_and(|(_, start)| address > start) => break,
            _ => {}
        }
    }
    found
}

/// The modules whose addresses are shown, lowest first.
fn parse_modules(text: &str) -> Vec<LoadedModule> {
    let parse = |line: &str| {
        let [name, len, _, _, _, start, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let start =
            u64::from_str_radix(start.strip_prefix("0x")?, 16).ok().filter(|&start| start != 0)?;
        Some(LoadedModule { start, len: len.parse().ok()?, name: name.to_owned() })
    };
    let mut modules: Vec<_> = text.lines().filter_map(parse).collect();
    modules.sort_compactly_by_key(|module| module.start);
    modules
}

/// The running kernel's `modules.dep`.
struct ModuleFiles {
    folder: String,
    index: String,
}

impl ModuleFiles {
    fn read() -> Self {
        let folder = format!("/lib/modules/{}", String::from_utf8_lossy(&sys::uname().release));
        ModuleFiles {
            index: fs::read_to_string(format!("{folder}/modules.dep")).unwrap_or_default(),
            folder,
        }
    }

    /// The module's file, or else its name in brackets.
    fn path(&self, name: &str) -> String {
        let is_named = |path: &&str| {
            let stem =
                path.rsplit('/').next().and_then(|file| file.split('.').next()).unwrap_or("");
            stem.len() == name.len() && stem.replace('-', "_") == name
        };
        match self.index.lines().filter_map(|line| line.split(':').next()).find(is_named) {
            Some(path) if path.starts_with('/') => path.to_owned(),
            Some(path) => format!("{}/{path}", self.folder),
            None => format!("[{name}]"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_anchor_is_the_first_symbol_of_the_code() {
        let anchor = |text: &str| find_anchor(&mut text.as_bytes());
        assert_eq!(
            anchor("0 A fixed_percpu_data\nc0 T _stext\nc0 T _text\n"),
            Some(("_text", 0xc0))
        );
        assert_eq!(anchor("c0 T _stext\nc8 t next\nbroken"), Some(("_stext", 0xc0)));
        assert_eq!(anchor("00 T _text\n"), None);
    }

    #[test]
    fn modules_are_found_by_either_spelling() {
        let modules = parse_modules(
            "b 9 0 - Live 0x20 (O)\nsnd_hda 8 1 b, Live 0x10\nhidden 1 0 - Live 0x0\n",
        );
        let files = ModuleFiles { folder: "/m".into(), index: "k/snd-hda.ko.xz: k/b.ko\n".into() };
        let paths: Vec<_> = modules.iter().map(|module| files.path(&module.name)).collect();
        assert_eq!(paths, ["/m/k/snd-hda.ko.xz", "[b]"]);
    }
}
