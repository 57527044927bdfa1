//! The step from one of several files to the next, and what stays of the earlier ones.

use super::spaces::Space;
use super::threads::Process;
use super::{Machine, Mapping, ThreadId};
use crate::collections::{HashMap, Interner, Vec};
use crate::format::{Metadata, Part};
use crate::module::{FileScopes, Frame, Level};
use crate::{AddressRole, Result, RuntimeAddress};

/// What a view may still ask of a file that has been read.
#[derive(Debug)]
pub(super) struct EarlierFile {
    /// How many threads and processes there were at its end.
    threads: usize,
    processes: usize,
    by_tid: HashMap<u32, ThreadId>,
    kernel_image: Option<Mapping>,
    kernel_modules: Space,
}

impl Machine {
    /// The scopes of a file whose records have not begun.
    #[cold]
    pub(crate) fn scopes_of(&self, part: Part, metadata: &Metadata) -> Result<FileScopes> {
        let mut scopes = FileScopes::new(&self.heap, part);
        for entry in metadata.build_ids() {
            if let Some(key) = super::naming::listing_key(&self.heap, &entry)? {
                scopes.list(&key, entry.build_id)?;
            }
        }
        Ok(scopes)
    }

    /// Ends every thread and mapping. Threads and modules keep their numbers and names.
    #[cold]
    pub(crate) fn enter_file(&mut self, scopes: FileScopes) -> Result<()> {
        let threads = &mut self.threads;
        for process in self.earlier.last().map_or(0, |it| it.processes)..threads.processes.len() {
            threads.set_mappings(process as u32, Process::new(0), &mut self.spaces);
        }
        threads.by_pid.clear();
        threads.forget_recent();
        self.earlier.push(EarlierFile {
            threads: threads.all.len(),
            processes: threads.processes.len(),
            by_tid: core::mem::replace(&mut threads.by_tid, HashMap::new(&self.heap)),
            kernel_image: self.kernel_image.take(),
            kernel_modules: core::mem::replace(&mut self.kernel_modules, Space::EMPTY),
        })?;
        self.kernel_version = self.next_version();
        self.listed_code.clear();
        self.modules.enter_file(scopes)
    }

    /// How many files it has entered, which is 0 for a recording that is a single one.
    #[inline]
    pub fn era(&self) -> usize {
        self.earlier.len()
    }

    /// The era that a thread is from.
    pub fn era_of(&self, thread: ThreadId) -> usize {
        self.earlier.partition_point(|file| file.threads <= thread.index())
    }

    /// The last thread that had the ID `tid` in the file that `thread` is from.
    pub fn last_thread_beside(&self, thread: ThreadId, tid: u32) -> Option<ThreadId> {
        let file = self.earlier.get(self.era_of(thread));
        file.map_or(&self.threads.by_tid, |file| &file.by_tid).get(&tid).copied()
    }

    /// For each thread, the one that stands for it on a timeline, under its last name. Here each
    /// name that a thread has had, in each file that it is in, is a thread of its own.
    pub fn timeline_threads(&self) -> Result<Vec<ThreadId>> {
        let (mut identities, mut firsts) = (Interner::new(&self.heap), Vec::new(&self.heap));
        let mut all = Vec::with_capacity(&self.heap, self.threads().len())?;
        for (thread, id) in self.threads().iter().zip((0..).map(ThreadId)) {
            let last = self.last_thread_beside(id, thread.tid);
            let last = last.filter(|&last| self[last].pid == thread.pid).unwrap_or(id);
            let name = self[last].name.map_or(0, |name| name.index() as u64);
            let index =
                identities.intern((u64::from(thread.pid) << 32 | u64::from(thread.tid), name))?;
            firsts.resize(identities.len(), last)?;
            all.push(firsts[index as usize])?;
        }
        Ok(all)
    }

    /// The place in the kernel that a return address stood for at the end of an [era](Self::era).
    pub(crate) fn kernel_caller_in(&self, era: usize, address: u64) -> Frame {
        let role = AddressRole::ReturnAddress;
        let Some(file) = self.earlier.get(era) else {
            return self.kernel_frame(RuntimeAddress(address), role);
        };
        let inside = address.wrapping_sub(role.call_adjustment());
        let in_image = file.kernel_image.filter(|image| image.contains(inside));
        match self.spaces.find(&file.kernel_modules, inside).or(in_image) {
            Some(found) => Frame { module: found.module, offset: found.offset_of(address), role },
            None => Frame { module: self.unmapped(Level::Kernel), offset: address, role },
        }
    }
}
