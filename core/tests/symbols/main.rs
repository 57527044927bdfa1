//! Names, from files that the tests assemble in memory.

#![allow(clippy::disallowed_types, clippy::disallowed_macros, clippy::disallowed_methods)]
#![allow(clippy::unwrap_used)]

#[cfg(feature = "dwarf")]
mod binaries;
mod builder;
mod demangling;
mod elf_files;
mod hostile;
mod jit_dumps;
mod lists;
mod queries;
mod recorded;
mod stripped;

use perfcore_core::module::{Frame, Inode, KERNEL_NAME, ModuleId, ModuleKind, Modules};
use perfcore_core::symbols::{Accept, Locator, Lookup, Miss, Request, Symbolizer, Want};
use perfcore_core::{AddressRole, BuildId, Heap, Result};

/// Offers every file of the wanted kind, in order.
#[derive(Clone)]
struct Files(Vec<(Want, Vec<u8>)>);

impl Locator for Files {
    fn search(&mut self, request: &Request<'_>, accept: &mut Accept<'_>) -> Result<Option<Miss>> {
        for (_, file) in self.0.iter().filter(|(want, _)| *want == request.want) {
            if accept(&&file[..])? {
                break;
            }
        }
        Ok(None)
    }
}

/// A symbolizer with all that it is given.
struct Scene {
    files: Files,
    modules: Modules,
    symbolizer: Symbolizer,
}

impl Scene {
    fn new(files: impl IntoIterator<Item = (Want, Vec<u8>)>) -> Self {
        let heap = Heap::global();
        let files = Files(files.into_iter().collect());
        Scene { files, modules: Modules::new(&heap), symbolizer: Symbolizer::new(&heap) }
    }

    fn library(&mut self, path: &str, build_id: &[u8]) -> ModuleId {
        let kind = ModuleKind::File(Inode::default());
        self.modules.add(kind, path.as_bytes(), b"library", BuildId::new(build_id)).unwrap()
    }

    fn kernel(&mut self, anchor_address: u64) -> ModuleId {
        let kind =
            ModuleKind::Kernel { anchor: self.modules.intern(b"_text").unwrap(), anchor_address };
        self.modules.add(kind, KERNEL_NAME, KERNEL_NAME, None).unwrap()
    }

    fn kernel_module(&mut self, name: &str, start: u64) -> ModuleId {
        let name = name.as_bytes();
        self.modules.add(ModuleKind::KernelModule { start }, name, name, None).unwrap()
    }

    fn lookup(&mut self, frame: Frame) -> Lookup {
        self.symbolizer.lookup(&mut self.files, &self.modules, frame).unwrap()
    }

    /// `name+offset`, or `?`.
    fn describe(&mut self, frame: Frame) -> String {
        let Lookup { symbol: Some(symbol), offset, .. } = self.lookup(frame) else {
            return "?".into();
        };
        format!("{}+{offset}", String::from_utf8_lossy(self.symbolizer.name(symbol).unwrap()))
    }

    fn at<const N: usize>(&mut self, module: ModuleId, offsets: [u64; N]) -> [String; N] {
        offsets.map(|offset| self.describe(frame(module, offset)))
    }
}

fn frame(module: ModuleId, offset: u64) -> Frame {
    Frame { module, offset, role: AddressRole::ProgramCounter }
}
