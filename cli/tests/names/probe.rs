//! Looks up addresses in a file that need not run here.

use perfcore_core::elf::Elf;
use perfcore_core::module::{Frame, Inode, ModuleKind, Modules};
use perfcore_core::symbols::{Location, Symbolizer};
use perfcore_core::{AddressRole, Heap, LinkAddress};
use perfcore_linux::file::FileSource;
use perfcore_linux::locate::{DiskLocator, Options};

use crate::support::Sandbox;

pub struct Probe {
    file: FileSource,
    modules: Modules,
    locator: DiskLocator,
    symbolizer: Symbolizer,
}

impl Probe {
    pub fn new(sandbox: &Sandbox, name: &str) -> Self {
        let (heap, path) = (Heap::global(), sandbox.path(name));
        let kind = match name.ends_with(".ko") {
            true => ModuleKind::KernelModule { start: 0xffff_0000 },
            false => ModuleKind::File(Inode::default()),
        };
        let mut modules = Modules::new(&heap);
        modules.add(kind, path.to_str().unwrap().as_bytes(), name.as_bytes(), None).unwrap();
        let options = Options { buildid_dir: Some(sandbox.path(".debug")), ..Options::default() };
        let (locator, symbolizer) = (DiskLocator::new(options), Symbolizer::new(&heap));
        Probe { file: FileSource::open(&path).unwrap(), modules, locator, symbolizer }
    }

    fn frame(&self, address: u64) -> Frame {
        let elf = Elf::parse(&Heap::global(), &self.file).unwrap();
        let offset = if elf.is_relocatable() {
            address
        } else {
            elf.extent_of(LinkAddress(address), 1).unwrap().0.0
        };
        Frame {
            module: self.modules.ids().next().unwrap(),
            offset,
            role: AddressRole::ProgramCounter,
        }
    }

    /// The name of a symbol.
    pub fn name(&mut self, address: u64) -> Option<String> {
        self.function(address, false)
    }

    /// What a function without one goes by.
    pub fn range(&mut self, address: u64) -> Option<String> {
        self.function(address, true)
    }

    fn function(&mut self, address: u64, is_range: bool) -> Option<String> {
        let frame = self.frame(address);
        let lookup = self.symbolizer.lookup(&mut self.locator, &self.modules, frame).unwrap();
        let symbol = lookup.symbol.filter(|&it| self.symbolizer.is_range(it) == is_range)?;
        Some(String::from_utf8(self.symbolizer.name(symbol).unwrap().to_vec()).unwrap())
    }

    /// `function file:line` for each location, with a star for an inlined one.
    pub fn locations(&mut self, address: u64) -> String {
        let (frame, mut found) = (self.frame(address), Vec::new());
        let visit = &mut |at: &Location<'_>| {
            let [function, path] = [at.function, at.file].map(String::from_utf8_lossy);
            let (star, file) =
                (if at.is_inlined { "*" } else { "" }, path.rsplit('/').next().unwrap());
            found.push(format!("{star}{function} {file}:{}", at.line));
            Ok(())
        };
        self.symbolizer.locations(&mut self.locator, &self.modules, frame, visit).unwrap();
        found.join(", ")
    }
}

/// The addresses of a function, as binutils see them.
pub fn extent(sandbox: &Sandbox, file: &str, function: &str) -> std::ops::Range<u64> {
    let line = sandbox.shell(&format!("readelf -sW {file} | grep ' {function}$'")).ok();
    let fields: Vec<_> = line.split_whitespace().collect();
    let start = u64::from_str_radix(fields[1], 16).unwrap()
        & !u64::from(fields[1].len() == 8 && has_thumb_bit(sandbox, file));
    start..start + fields[2].parse::<u64>().unwrap()
}

/// ARM, or little-endian MIPS.
fn has_thumb_bit(sandbox: &Sandbox, file: &str) -> bool {
    matches!(sandbox.read(file)[18], 40 | 8)
}
