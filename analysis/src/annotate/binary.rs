//! The file that holds a module's code.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use perfcore_core::elf::{Elf, Header, Section};
use perfcore_core::format::Metadata;
use perfcore_core::module::{ModuleId, Modules};
use perfcore_core::resolve::Namer;
use perfcore_core::symbols::{Miss, Placement, Want, with_image};
use perfcore_core::{Error, Heap, LinkAddress, Result, Source};
use perfcore_disasm::CodeMap;
use perfcore_linux::file::FileSource;
use perfcore_linux::locate::{self, Cache, Role, build_id_of};

use super::kcore::KernelCore;
use super::{Name, objdump};
use crate::elf_image;

/// The file that holds a module's code: what is read of it once for all the module's functions.
pub struct CodeFile {
    pub module: ModuleId,
    pub header: Header,
    pub is_relocatable: bool,
    pub placement: Placement,
    pub code_map: CodeMap,
    /// Those that are loaded, in order of address.
    sections: Vec<(Section, Name)>,
    /// A kernel module's whole file, which would otherwise be decompressed for each function, or the
    /// file that was made for generated code.
    image: Option<perfcore_core::collections::Vec<u8>>,
    /// The kernel's memory, if the code comes from there.
    kcore: Option<FileSource>,
    /// The file in a form that an outside disassembler can read.
    copy: Option<File>,
    pub built: Option<SystemTime>,
}

fn visit(
    heap: &Heap,
    namer: &mut Namer<'_>,
    (module, want): (ModuleId, Want),
    visit: &mut dyn FnMut(&Elf<'_>) -> Result<bool>,
) -> Result<Option<Miss>> {
    let files = &mut namer.symbolizer.files(namer.locator);
    with_image(heap, files, namer.machine.modules(), module, want, visit)
}

impl CodeFile {
    pub fn open(
        heap: &Heap,
        namer: &mut Namer<'_>,
        module: ModuleId,
        needs_copy: bool,
        (files, metadata): (&locate::Options, &Metadata),
    ) -> Result<std::result::Result<Self, Miss>> {
        let (modules, mut found, mut is_stripped) = (namer.machine.modules(), None, false);
        let miss = visit(heap, namer, (module, Want::Binary), &mut |elf| {
            let mut code = elf.sections().iter().filter(|section| section.is_code()).peekable();
            if code.peek().is_some() && !code.any(Section::has_contents) {
                return Err(Error::NotThisFormat("a binary, but only its debug file"));
            }
            let loaded =
                elf.sections().iter().filter(|section| section.is_loaded() && section.size != 0);
            let by_address = std::collections::BTreeMap::from_iter(
                loaded.map(|section| (section.address, section)),
            );
            let named = |section: &Section| (*section, elf.section_name(section).into());
            let (source, is_relocatable) = (elf.source(), elf.is_relocatable());
            is_stripped = elf.full_symbols().is_none();
            found = Some(CodeFile {
                module,
                built: build_time(files, modules, module),
                header: *elf.header(),
                is_relocatable,
                placement: Placement::new(elf, modules, module)?,
                code_map: CodeMap::new(elf)?,
                sections: by_address.into_values().map(named).collect(),
                image: is_relocatable
                    .then(|| source.read_vec(heap, 0, source.size(), "the module"))
                    .transpose()?,
                kcore: None,
                copy: needs_copy.then(|| objdump::copy(source)).transpose()?,
            });
            Ok(true)
        })?;
        let Some(mut binary) = found else {
            let core = KernelCore::find(files, metadata, modules, module);
            let in_core = core.map_or(Ok(None), |core| Self::in_core(heap, core, module))?;
            return Ok(in_core.ok_or(miss.unwrap_or(Miss::NotFound)));
        };
        if is_stripped {
            visit(heap, namer, (module, Want::DebugFile), &mut |debug_file| {
                binary.code_map.read_symbols(debug_file).map(|()| true)
            })?;
        }
        Ok(Ok(binary))
    }

    fn in_core(heap: &Heap, core: KernelCore, module: ModuleId) -> Result<Option<Self>> {
        let elf = match Elf::parse(heap, &core.file) {
            Err(Error::OutOfMemory) => return Err(Error::OutOfMemory),
            Err(_) => return Ok(None),
            Ok(elf) => elf,
        };
        let Some(placement) = core.placement(&elf)? else { return Ok(None) };
        let bare = Self::bare(&elf, module, placement)?;
        drop(elf);
        Ok(Some(CodeFile { kcore: Some(core.file), ..bare }))
    }

    /// A file with only the generated function at `address`, if a jitdump has its code.
    pub fn generated(
        heap: &Heap,
        namer: &mut Namer<'_>,
        (module, address): (ModuleId, u64),
        needs_copy: bool,
    ) -> Result<Option<Self>> {
        let modules = namer.machine.modules();
        let code = namer.symbolizer.generated_code(namer.locator, modules, module, address)?;
        let Some(code) = code else { return Ok(None) };
        let image = elf_image::around(&code.bytes, address, code.processor);
        let image = perfcore_core::collections::Vec::from_slice(heap, &image)?;
        let bare = Self::bare(&Elf::parse(heap, &image)?, module, Placement::Shifted(0))?;
        let copy = needs_copy.then(|| objdump::copy(&image)).transpose()?;
        Ok(Some(CodeFile { image: Some(image), copy, ..bare }))
    }

    /// For code that has no sections and no symbols.
    fn bare(elf: &Elf<'_>, module: ModuleId, placement: Placement) -> Result<Self> {
        Ok(CodeFile {
            module,
            header: *elf.header(),
            is_relocatable: false,
            placement,
            code_map: CodeMap::new(elf)?,
            sections: Vec::new(),
            image: None,
            kcore: None,
            copy: None,
            built: None,
        })
    }

    /// A file in which an outside disassembler finds `code` at `address`.
    pub fn copy_with(&self, heap: &Heap, address: u64, code: &[u8]) -> Result<File> {
        match (&self.kcore, &self.copy) {
            (Some(core), _) => {
                let Header { endian, word_size, .. } = self.header;
                let machine = (core as &dyn Source).read_vec(heap, 18, 2, "the ELF header")?;
                let processor = (endian.load(&machine) as u16, endian, word_size);
                objdump::copy(&&elf_image::around(code, address, processor)[..])
            }
            // objdump looks only in sections, which `sstrip` removes.
            (None, Some(copy)) if self.sections.is_empty() && self.image.is_none() => {
                let Header { endian, word_size, .. } = self.header;
                let mut header = [0; 52];
                copy.read_exact_at(&mut header, 0).map_err(|_| Error::Io)?;
                let processor = (endian.load(&header[18..20]) as u16, endian, word_size);
                let mut file = elf_image::around(code, address, processor);
                // The flags tell the version of the instruction set.
                let flags = 24 + 3 * usize::from(word_size)..28 + 3 * usize::from(word_size);
                file[flags.clone()].copy_from_slice(&header[flags]);
                objdump::copy(&&file[..])
            }
            (None, copy) => copy.as_ref().and_then(|it| it.try_clone().ok()).ok_or(Error::Io),
        }
    }

    /// Up to `len` bytes from `address` on. Empty if the file does not hold them.
    pub fn read(
        &self,
        heap: &Heap,
        namer: &mut Namer<'_>,
        address: u64,
        len: u64,
    ) -> Result<Vec<u8>> {
        // The last symbol in kallsyms has no end, and in memory other things follow its module.
        let len = match (&self.kcore, &self.placement) {
            (Some(_), Placement::Segments(loads)) => loads.first().map_or(0, |load| {
                len.min(load.file_size.saturating_sub(address.wrapping_sub(load.address.0)))
            }),
            _ => len,
        };
        let mut code = Vec::new();
        let mut read = |elf: &Elf<'_>| {
            code = elf.read_loaded(LinkAddress(address), len)?.to_vec();
            Ok(!code.is_empty())
        };
        match (&self.image, &self.kcore) {
            (Some(image), _) => read(&Elf::parse(heap, image)?).map(drop)?,
            // A copy may be cut short, and the kernel may refuse a read.
            (_, Some(core)) => match read(&Elf::parse(heap, core)?) {
                Err(Error::Io | Error::Truncated(_)) => {}
                outcome => outcome.map(drop)?,
            },
            _ => visit(heap, namer, (self.module, Want::Binary), &mut read).map(drop)?,
        }
        Ok(code)
    }

    pub fn section_at(&self, address: u64) -> Option<&(Section, Name)> {
        let after = self.sections.partition_point(|(section, _)| section.address.0 <= address);
        self.sections[..after].last().filter(|(section, _)| address < section.end().0)
    }
}

/// The time of the recorded build's file. The cache comes last, since its copy was made later.
fn build_time(files: &locate::Options, modules: &Modules, module: ModuleId) -> Option<SystemTime> {
    let path = Path::new(OsStr::from_bytes(modules.path(module)));
    let id = modules.build_id(module);
    let in_symfs = |root: &Path| root.join(path.strip_prefix("/").unwrap_or(path));
    let own = files.symfs.is_none().then(|| path.to_owned());
    let placed = files.symfs_folders().into_iter().map(in_symfs).chain(own);
    let cached = id.and_then(|id| Cache::new(files.buildid_dir.clone())?.find(id, Role::Binary));
    let is_that_build =
        |path: &PathBuf| path.is_file() && (id.is_none() || build_id_of(path) == id);
    placed.chain(cached).find(is_that_build)?.metadata().ok()?.modified().ok()
}
