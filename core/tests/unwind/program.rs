//! A process with one small binary, whose bytes a test assembles.

use perfcore_core::module::{Inode, ModuleId, ModuleKind, Modules};
use perfcore_core::symbols::{Accept, KeptFile, Locator, Miss, Request};
use perfcore_core::unwind::{End, Registers, Unwinder};
use perfcore_core::{AddressRole, Arch, FileOffset, Heap, Result, RuntimeAddress, Source};

/// The binary is mapped where it was linked, and so an offset in it is an address less this.
pub const BASE: u64 = 0x1_0000;
pub const ENTRY: u64 = BASE + 0xf00;
pub const TABLES: u64 = BASE + 0x1000;
pub const INDEX: u64 = BASE + 0x1800;
pub const JIT: u64 = 0x20_0000;
pub const VDSO: u64 = 0x30_0000;
pub const SP: u64 = 0x7000_0000;

pub struct Program {
    pub arch: Arch,
    pub file: Vec<u8>,
    segments: Vec<(u64, u64, usize)>,
    sections: Vec<(&'static str, u64, usize)>,
}

fn word_size(arch: Arch) -> usize {
    if matches!(arch, Arch::X86 | Arch::Arm | Arch::MipsEl | Arch::RiscV32) { 4 } else { 8 }
}

pub fn words(size: usize, values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(size)).collect()
}

impl Program {
    pub fn new(arch: Arch) -> Self {
        Program { arch, file: vec![0; 0x2000], segments: vec![], sections: vec![] }
    }

    pub fn put(mut self, address: u64, bytes: &[u8]) -> Self {
        self.file[(address - BASE) as usize..][..bytes.len()].copy_from_slice(bytes);
        self
    }

    pub fn section(mut self, name: &'static str, address: u64, bytes: &[u8]) -> Self {
        self.sections.push((name, address, bytes.len()));
        self.put(address, bytes)
    }

    pub fn segment(mut self, kind: u64, address: u64, bytes: &[u8]) -> Self {
        self.segments.push((kind, address, bytes.len()));
        self.put(address, bytes)
    }

    /// Writes the headers, and maps the file.
    pub fn start(mut self) -> Process {
        let (size, arch) = (word_size(self.arch), self.arch);
        let (mut names, mut sections) = (vec![0], vec![0; 16 + 6 * size]);
        self.sections.push((".shstrtab", BASE + 0x380, 0x80));
        for &(name, address, len) in &self.sections {
            sections.extend(words(4, &[names.len() as u64, 1]));
            sections.extend(words(size, &[2, address, address - BASE, len as u64]));
            sections.extend(vec![0; 8 + 2 * size]);
            names.extend(name.bytes().chain([0]));
        }
        self.segments.push((1, BASE, self.file.len()));
        let segments = self.segments.iter().flat_map(|&(kind, address, len)| {
            let place = words(size, &[address - BASE, address, address, len as u64, len as u64]);
            let [kind, flags] = [kind, 5].map(|field| words(4, &[field]));
            let fields = if size == 4 { [kind, place, flags] } else { [kind, flags, place] };
            [fields.concat(), words(size, &[1])].concat()
        });
        let segments: Vec<u8> = segments.collect();
        let machine = match arch {
            Arch::X86 => 3,
            Arch::X86_64 => 62,
            Arch::Arm => 40,
            Arch::Arm64 => 183,
            Arch::MipsEl => 8,
            _ => 243,
        };
        let [word, loads, count] =
            [size, self.segments.len(), self.sections.len()].map(|n| n as u64);
        let header = [
            [b"\x7fELF", &[size as u8 / 4, 1, 1][..], &[0; 9]].concat(),
            words(2, &[2, machine, 1, 0]),
            words(size, &[ENTRY, 0x40, 0x180]),
            words(2, &[0, 0, 40 + 3 * word, 8 + 6 * word, loads, 16 + 6 * word, count + 1, count]),
        ];
        let done = self.put(BASE, &header.concat()).put(BASE + 0x40, &segments);
        Process::new(arch, done.put(BASE + 0x180, &sections).put(BASE + 0x380, &names).file)
    }
}

/// Offers the file for the module `/program`, and keeps it open if asked to.
pub struct Disk {
    pub file: perfcore_core::collections::Vec<u8>,
    pub searches: usize,
    pub can_keep: bool,
}

impl Locator for Disk {
    fn search(&mut self, request: &Request<'_>, accept: &mut Accept<'_>) -> Result<Option<Miss>> {
        self.searches += 1;
        if request.path.starts_with(b"/program") {
            accept(&self.file)?;
        }
        Ok(None)
    }

    fn can_keep(&self) -> bool {
        self.can_keep
    }

    fn keep(&mut self) -> Option<KeptFile> {
        Some(KeptFile(0))
    }

    fn kept(&self, _: KeptFile) -> Option<&dyn Source> {
        Some(&self.file)
    }
}

pub struct Process {
    arch: Arch,
    pub disk: Disk,
    modules: Modules,
    mappings: [(u64, ModuleId); 3],
    pub unwinder: Unwinder,
    /// Those of the last stack.
    pub roles: Vec<AddressRole>,
}

impl Process {
    fn new(arch: Arch, file: Vec<u8>) -> Self {
        let heap = Heap::global();
        let mut modules = Modules::new(&heap);
        let mappings = [
            (BASE, ModuleKind::File(Inode::default()), "/program"),
            (JIT, ModuleKind::Anonymous { pid: 1 }, "//anon"),
            (VDSO, ModuleKind::Vdso { low: true }, "[vdso]"),
        ]
        .map(|(start, kind, path)| (start, modules.add(kind, path.as_bytes(), b"", None).unwrap()));
        let file = perfcore_core::collections::Vec::from_slice(&heap, &file).unwrap();
        let disk = Disk { file, searches: 0, can_keep: true };
        Process { arch, disk, modules, mappings, unwinder: Unwinder::new(&heap), roles: vec![] }
    }

    /// `others` are registers, by perf's numbers. The stack pointer is [`SP`].
    pub fn try_unwind(
        &mut self,
        pc: u64,
        others: &[(usize, u64)],
        stack: &[u64],
    ) -> Result<(Vec<u64>, End)> {
        // 32-bit processes run under a 64-bit kernel.
        let (kernel, sp_bit, pc_bit) = match self.arch {
            Arch::X86 | Arch::X86_64 => (Arch::X86_64, 7, 8),
            Arch::Arm => (Arch::Arm64, 13, 32),
            Arch::Arm64 => (Arch::Arm64, 31, 32),
            Arch::MipsEl => (Arch::Mips64El, 29, 0),
            _ => (Arch::RiscV64, 2, 0),
        };
        let mut values = [0; 33];
        for &(bit, value) in [(sp_bit, SP), (pc_bit, pc)].iter().chain(others) {
            values[bit] = value;
        }
        let size = word_size(self.arch);
        let registers =
            Registers::from_perf(kernel, size as u64 / 4, (1 << 33) - 1, values).unwrap();
        let mut locate = |RuntimeAddress(address)| {
            let holds = |start: u64| (start..start + 0x10_0000).contains(&address);
            let (start, module) = self.mappings.into_iter().find(|mapping| holds(mapping.0))?;
            Some((module, FileOffset(address - start)))
        };
        let (mut frames, stack) = (Vec::new(), words(size, stack));
        self.roles.clear();
        let mut visit = |RuntimeAddress(address), role| {
            frames.push(address);
            self.roles.push(role);
            Ok(())
        };
        let (disk, modules) = (&mut self.disk, &self.modules);
        let end =
            self.unwinder.unwind(disk, modules, &mut locate, &registers, &stack, &mut visit)?;
        Ok((frames, end))
    }

    pub fn unwind(&mut self, pc: u64, others: &[(usize, u64)], stack: &[u64]) -> (Vec<u64>, End) {
        self.try_unwind(pc, others, stack).unwrap()
    }
}
