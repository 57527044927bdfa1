//! The names that a recorder stores, so that its recording needs no other file.

use std::fs::File;
use std::time::Instant;

use perfcore_core::collections::Vec;
use perfcore_core::format::Metadata;
use perfcore_core::module::{Frame, ModuleId, ModuleKind, Modules};
use perfcore_core::symbols::NameWriter;
use perfcore_core::write::Encoder;
use perfcore_core::{Heap, Result};

use super::running::WithStubs;
use super::{DiskLocator, vdso_image};
use crate::memory::Memory;

/// Reading perf maps and jitdumps again takes no more than one part in so many of the time.
const JIT_PAUSE: u32 = 50;

/// Joins a [`NameWriter`] to this machine's files and clock.
#[derive(Debug)]
pub struct StoredNames {
    /// Holds the names.
    pub writer: NameWriter,
    /// Finds the files of the processes that are being recorded.
    pub locator: DiskLocator,
    next_jit_search: Instant,
}

impl StoredNames {
    /// Its tables take at most a third of the memory that is free now.
    pub fn new(metadata: &Metadata, is_pipe: bool) -> Result<Self> {
        let limit = usize::try_from(Memory::now().free / 3).unwrap_or(usize::MAX);
        let heap = Heap::with_limit(limit.clamp(1 << 20, 1 << 30))?;
        let writer = NameWriter::new(&heap, metadata, vdso_image(), is_pipe)?;
        Ok(StoredNames {
            writer,
            locator: DiskLocator::for_recorder(),
            next_jit_search: Instant::now(),
        })
    }

    /// Takes a frame of a sample from `time`.
    #[inline]
    pub fn note(&mut self, modules: &Modules, frame: Frame, time: u64) -> Result<()> {
        self.writer.note(&mut self.locator, modules, frame, time)
    }

    /// Appends records with what is newly known of generated code, unless that was done just now.
    pub fn write_generated(&mut self, modules: &Modules, out: &mut Encoder<'_>) -> Result<()> {
        let start = Instant::now();
        if self.writer.has_generated_code() && start >= self.next_jit_search {
            self.writer.find_generated(&mut self.locator, modules, out, false)?;
            self.next_jit_search = start + start.elapsed() * JIT_PAUSE;
        }
        Ok(())
    }

    /// Returns the contents of [`EMBEDDED_NAMES_FEATURE`](perfcore_core::symbols::EMBEDDED_NAMES_FEATURE),
    /// which may be empty. `out` takes the last records.
    pub fn finish(&mut self, modules: &Modules, out: &mut Encoder<'_>) -> Result<Vec<u8>> {
        self.writer.find_generated(&mut self.locator, modules, out, true)?;
        let Ok(kallsyms) = File::open("/proc/kallsyms") else {
            return self.writer.section(modules, &&[][..]);
        };
        let is_module =
            |&id: &ModuleId| matches!(modules[id].kind, ModuleKind::KernelModule { .. });
        let lacking = modules.ids().filter(is_module).filter(|&id| self.writer.lacks_names_of(id));
        let kallsyms = WithStubs::new(kallsyms, lacking.map(|id| modules.name(id)));
        self.writer.section(modules, &kallsyms)
    }
}
