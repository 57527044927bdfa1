//! Gives generated code its module.
//!
//! Each process has one for all its generated code. Where a JIT compiler puts new code at the address
//! of old code, the new code gets a further module, so that frames tell the two apart.

use core::fmt::Write;

use super::{Machine, Mapping, ThreadId};
use crate::collections::{CompactSort, Vec};
use crate::module::{Generated, ModuleId, ModuleKind};
use crate::{Error, Result};

impl Machine {
    /// The module of the code that a thread's process has generated, if it has any.
    #[inline]
    pub(crate) fn jit_module(&self, thread: ThreadId) -> Option<ModuleId> {
        self.process(thread).jit
    }

    /// The same for the process at `index`, whose module is added if it is new.
    pub(super) fn add_jit_module(
        &mut self,
        index: usize,
        pid: u32,
        parent: Option<ModuleId>,
        stamp: u32,
    ) -> Result<ModuleId> {
        let process = &self.threads.processes[index];
        if let Some(module) = process.jit {
            return Ok(module);
        }
        let generated = Generated { pid, born: process.born, parent, loaded: 0 };
        let module = self.generated_module(generated, stamp)?;
        Ok(*self.threads.processes[index].jit.insert(module))
    }

    fn generated_module(&mut self, generated: Generated, stamp: u32) -> Result<ModuleId> {
        let (mut path, mut name) = (Vec::new(&self.heap), Vec::new(&self.heap));
        let pid = generated.pid;
        let written = write!(path, "/tmp/perf-{pid}.map").and(write!(name, "[JIT] tid {pid}"));
        written.map_err(|_| Error::OutOfMemory)?;
        self.modules.add_stamped(ModuleKind::Generated(generated), (&path, &name), None, stamp)
    }

    /// Takes the process, start and end of generated functions that may have no recorded mapping.
    /// simpleperf stores a perf map so.
    #[cold]
    pub(crate) fn list_code(&mut self, functions: &[(u32, u64, u64)]) -> Result<()> {
        for &(pid, start, end) in functions {
            let module = self.generated_module(Generated { pid, ..Generated::default() }, 0)?;
            let mapping = Mapping { start, end, offset: start, module, is_executable: true };
            self.listed_code.push((pid, mapping))?;
        }
        self.listed_code.sort_compactly_by_key(|(pid, mapping)| (*pid, mapping.start));
        Ok(())
    }

    /// The one of those that holds an address of `thread`.
    pub(super) fn listed_mapping(&self, thread: ThreadId, address: u64) -> Option<Mapping> {
        let wanted = (self[thread].pid, address);
        let before = self.listed_code.partition_point(|(pid, it)| (*pid, it.start) <= wanted);
        let &(pid, mapping) = self.listed_code[..before].last()?;
        (pid == wanted.0 && mapping.contains(address)).then_some(mapping)
    }

    /// From now on, `start..end` of a thread's process holds the code that was `loaded` then.
    pub(crate) fn reuse_addresses(
        &mut self,
        thread: ThreadId,
        (start, end): (u64, u64),
        loaded: u64,
    ) -> Result<()> {
        let Some(parent) = self.jit_module(thread) else { return Ok(()) };
        let module = self.modules.add_later_code(parent, loaded)?;
        let (index, version) = (self[thread].process as usize, self.next_version());
        let process = &mut self.threads.processes[index];
        process.version = version;
        let mapping = Mapping { start, end, offset: start, module, is_executable: true };
        self.spaces.replace(&mut process.reused, start, end, Some(mapping))
    }

    /// What `address` stands for in memory that was mapped for generated code. That mapping may be
    /// a parent's, and the kernel reports it anew whenever its protection changes.
    pub(super) fn jit_mapping(&self, thread: ThreadId, mapped: Mapping, address: u64) -> Mapping {
        let process = self.process(thread);
        let own = Mapping { module: process.jit.unwrap_or(mapped.module), ..mapped };
        if process.reused.is_empty() {
            return own;
        }
        // Later code may lie on either side, so only this address is vouched for.
        let alone = Mapping { start: address, end: address + 1, offset: address, ..own };
        self.spaces.find(&process.reused, address).unwrap_or(alone)
    }
}
