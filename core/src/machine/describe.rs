//! Makes the records that bring a reader's machine to the state of this one.
//!
//! A file that begins in the middle of a recording needs threads and mappings of any age. All of them
//! would take megabytes on a phone. So a thread and its process are described just before their first
//! sample, and from then on their changes are passed along. Of the others the file says nothing.

use super::spaces::Space;
use super::threads::{Life, Process};
use super::{Machine, Mapping, naming};
use crate::collections::{HashMap, Vec};
use crate::format::{Comm, CpuMode, Mmap, Record, RecordKind, SampleId, SampleLayout};
use crate::format::{Switch, Task};
use crate::module::{CodeMapping, ModuleId, ModuleKind};
use crate::write::Encoder;
use crate::{Endian, Heap, Result};

const KERNEL_PID: u32 = u32::MAX;
const ANONYMOUS: &[u8] = b"//anon";

/// Knows which threads one file has been told of, and tells it of others.
#[derive(Debug)]
pub struct Describer {
    layout: SampleLayout,
    /// The process of each such thread. A process is told of together with its first thread.
    told: HashMap<u32, u32>,
}

impl Describer {
    /// For a file that knows nothing yet, and whose first event has this layout.
    pub fn new(heap: &Heap, layout: SampleLayout) -> Self {
        Describer { layout, told: HashMap::new(heap) }
    }

    /// Appends the records for the kernel, its modules and its BPF programs.
    pub fn kernel(&self, machine: &Machine, out: &mut Encoder<'_>) -> Result<()> {
        let origin = SampleId { pid: KERNEL_PID, ..SampleId::default() };
        let mut mappings = mappings_in(machine, &machine.kernel_modules)?;
        // What is left of one that another was loaded over is stale.
        mappings.retain(|mapping| mapping.offset == 0);
        let mut all = machine.kernel_image.iter().chain(mappings.iter());
        all.try_for_each(|mapping| self.kernel_mapping(machine, mapping, &origin, out))
    }

    /// Appends the records for the thread of `origin` and its process, as far as they are new.
    pub fn thread(
        &mut self,
        machine: &Machine,
        origin: &SampleId,
        out: &mut Encoder<'_>,
    ) -> Result<()> {
        let SampleId { pid, tid, time, .. } = *origin;
        if pid.cast_signed() <= 0 {
            return Ok(());
        }
        let first = SampleId { pid, tid: pid, time, ..SampleId::default() };
        if !self.knows(pid, pid) {
            self.process(machine, &first, out)?;
        }
        // An exiting thread has lost its ID.
        if tid.cast_signed() <= 0 || self.knows(pid, tid) {
            return Ok(());
        }
        let origin = SampleId { tid, ..first };
        self.fork(&origin, pid, 0, out)?;
        self.name(machine, &origin, out)
    }

    /// Appends what the file needs of a record that is no sample, and that `machine` has taken in.
    pub fn follow(
        &mut self,
        machine: &Machine,
        record: &Record<'_>,
        origin: &SampleId,
        out: &mut Encoder<'_>,
    ) -> Result<()> {
        if let Some(mmap) = Mmap::parse(record).filter(|mmap| !mmap.is_kernel) {
            // The stored names go by the machine's module, which may have an older record's inode.
            let process = process_of(machine, mmap.pid).filter(|_| self.knows(mmap.pid, mmap.pid));
            let Some(mapping) = process.and_then(|it| machine.spaces.find(&it.space, mmap.start))
            else {
                return Ok(());
            };
            let origin = SampleId { pid: mmap.pid, tid: mmap.pid, ..*origin };
            return self.user_mapping(machine, &mapping, &origin, out);
        }
        let is_needed = match (Task::parse(record), Comm::parse(record)) {
            (Some(task), _) if record.kind == RecordKind::FORK => {
                self.told.remove(&task.tid);
                false
            }
            (Some(Task { pid, tid, .. }), _) | (_, Some(Comm { pid, tid, .. })) => {
                self.knows(pid, tid)
            }
            _ => true,
        };
        if let Some(switch) = Switch::parse(record) {
            let other = switch.other.map(|(pid, tid)| SampleId { pid, tid, ..*origin });
            other.iter().chain([origin]).try_for_each(|it| self.thread(machine, it, out))?;
        }
        if is_needed { out.copy_record(record) } else { Ok(()) }
    }

    fn knows(&self, pid: u32, tid: u32) -> bool {
        self.told.get(&tid) == Some(&pid)
    }

    fn process(
        &mut self,
        machine: &Machine,
        origin: &SampleId,
        out: &mut Encoder<'_>,
    ) -> Result<()> {
        let Some(process) = process_of(machine, origin.pid) else {
            return self.fork(origin, 0, 0, out);
        };
        match process.jit {
            Some(code) => self.lineage(machine, code, origin, out)?,
            None => self.fork(origin, 0, process.born, out)?,
        }
        self.name(machine, origin, out)?;
        let mut mappings = mappings_in(machine, &process.space)?;
        // One that was inherited would pass for the process's own.
        mappings.retain(|it| !naming::is_jit_dump(&as_mmap(machine, it, origin)));
        mappings.iter().try_for_each(|mapping| self.user_mapping(machine, mapping, origin, out))
    }

    /// Begins a process that has generated code, after those that it has inherited code from. The
    /// names of that code go by when each of them began.
    fn lineage(
        &mut self,
        machine: &Machine,
        code: ModuleId,
        origin: &SampleId,
        out: &mut Encoder<'_>,
    ) -> Result<()> {
        let modules = &machine.modules;
        // The line ends at one whose ID another program has now.
        let generation = |id: ModuleId| {
            let ModuleKind::Generated(generated) = modules[id].kind else { return None };
            let now = process_of(machine, generated.pid);
            now.is_none_or(|it| it.jit == Some(id)).then_some((id, generated, now.is_some()))
        };
        let lineage = Vec::collect(&machine.heap, modules.ancestors(code).map_while(generation))?;
        let mut parent = 0;
        for &(id, generated, is_there) in lineage.iter().rev() {
            let pid = generated.pid;
            if !(is_there && self.knows(pid, pid)) {
                let origin = SampleId { pid, tid: pid, ..*origin };
                self.fork(&origin, parent, generated.born, out)?;
                // The mapping of its jitdump gives it a module. One that only lends code needs a page.
                let dump = modules.jit_dump(id);
                if let Some(module) = dump.or((id != code).then_some(id)) {
                    let page = CodeMapping::PAGE_SIZE;
                    let start = modules.code_mapping(module).map_or(page, |it| it.start);
                    let end = start.saturating_add(page);
                    let mapping = Mapping { start, end, offset: 0, module, is_executable: true };
                    self.user_mapping(machine, &mapping, &origin, out)?;
                }
                if id != code {
                    self.told.remove(&pid);
                }
            }
            parent = pid;
        }
        Ok(())
    }

    /// A process with the `parent` 0 inherits nothing.
    fn fork(
        &mut self,
        origin: &SampleId,
        parent: u32,
        born: u64,
        out: &mut Encoder<'_>,
    ) -> Result<()> {
        let SampleId { pid, tid, .. } = *origin;
        self.told.insert(tid, pid)?;
        let task = Task {
            pid,
            tid,
            parent_pid: parent,
            parent_tid: parent,
            time: born,
            is_synthesized: true,
        };
        out.task(RecordKind::FORK, &task, &self.layout, origin)
    }

    fn name(&self, machine: &Machine, origin: &SampleId, out: &mut Encoder<'_>) -> Result<()> {
        let SampleId { pid, tid, .. } = *origin;
        let thread = machine.last_thread(tid).map(|id| machine[id]).filter(|it| it.pid == pid);
        let Some(name) = thread.and_then(|thread| thread.name) else { return Ok(()) };
        let comm = Comm { pid, tid, name: &machine.threads.names[name], is_exec: false };
        out.comm(&comm, &self.layout, origin)
    }

    fn user_mapping(
        &self,
        machine: &Machine,
        mapping: &Mapping,
        origin: &SampleId,
        out: &mut Encoder<'_>,
    ) -> Result<()> {
        const MAP_PRIVATE: u32 = 2;
        let mut mmap = Mmap { flags: MAP_PRIVATE, ..as_mmap(machine, mapping, origin) };
        match machine.modules[mapping.module].kind {
            ModuleKind::File(inode) => {
                mmap.inode = inode.number;
                mmap.inode_generation = u64::from(inode.digest) << 32 | u64::from(inode.generation);
            }
            ModuleKind::Generated(_) => mmap.path = ANONYMOUS,
            _ => {}
        }
        out.mmap(RecordKind::MMAP2, &mmap, &self.layout, origin)
    }

    fn kernel_mapping(
        &self,
        machine: &Machine,
        mapping: &Mapping,
        origin: &SampleId,
        out: &mut Encoder<'_>,
    ) -> Result<()> {
        const BPF: u16 = 1;
        const TRAMPOLINE: u16 = 2;
        let mmap = Mmap { is_kernel: true, ..as_mmap(machine, mapping, origin) };
        let (mut path, mut file_offset) = (Vec::from_slice(&machine.heap, mmap.path)?, 0);
        match machine.modules[mapping.module].kind {
            ModuleKind::Kernel { anchor, anchor_address } => {
                path.extend_from_slice(machine.modules.string(anchor))?;
                file_offset = anchor_address;
            }
            ModuleKind::KernelFunction => {
                let kind = (RecordKind::KSYMBOL, CpuMode::Kernel as u16);
                return out.sideband(kind, &self.layout, origin, &mut |out| {
                    out.u64(mmap.start)?;
                    out.u32(mmap.len as u32)?;
                    out.u16(if path.starts_with(b"bpf_") { BPF } else { TRAMPOLINE })?;
                    out.u16(0)?;
                    out.padded_string(&path)
                });
            }
            _ => {}
        }
        out.mmap(RecordKind::MMAP, &Mmap { path: &path, file_offset, ..mmap }, &self.layout, origin)
    }
}

impl Machine {
    /// A machine with the same threads and mappings, which can go on by itself. Its threads and
    /// modules have other numbers.
    pub fn duplicate(&self, layout: SampleLayout) -> Result<Machine> {
        let (mut copy, mut records) = (Machine::new(&self.heap)?, Vec::new(&self.heap));
        let mut describer = Describer::new(&self.heap, layout);
        let mut apply = |records: &mut Vec<u8>| -> Result<()> {
            Record::all(records, Endian::NATIVE).try_for_each(|it| copy.apply(&it).map(drop))?;
            records.clear();
            Ok(())
        };
        describer.kernel(self, &mut Encoder::new(&mut records, Endian::NATIVE))?;
        let threads = self.threads.by_tid.unordered_values().map(|&id| &self[id]);
        // The process of a thread that has ended may have lost its ID to one that runs.
        for thread in threads.chain(self.running_threads()) {
            apply(&mut records)?;
            let origin = SampleId { pid: thread.pid, tid: thread.tid, ..SampleId::default() };
            describer.thread(self, &origin, &mut Encoder::new(&mut records, Endian::NATIVE))?;
        }
        apply(&mut records)?;
        copy.threads.all.iter_mut().for_each(|thread| thread.life = Life::Exited);
        for thread in self.running_threads() {
            let id = copy.threads.find(thread.pid, thread.tid)?;
            copy.threads.all[id.index()].life = Life::Running;
        }
        Ok(copy)
    }
}

fn process_of(machine: &Machine, pid: u32) -> Option<&Process> {
    Some(&machine.threads.processes[*machine.threads.by_pid.get(&pid)? as usize])
}

/// In order of their addresses.
fn mappings_in(machine: &Machine, space: &Space) -> Result<Vec<Mapping>> {
    let (mut mappings, mut outcome) = (Vec::new(&machine.heap), Ok(()));
    machine.spaces.scan(space, &mut |&mapping| {
        outcome = mappings.push(mapping);
        outcome.is_err()
    });
    outcome.map(|()| mappings)
}

fn as_mmap<'a>(machine: &'a Machine, mapping: &Mapping, origin: &SampleId) -> Mmap<'a> {
    const READ: u32 = 1;
    const READ_AND_EXECUTE: u32 = 5;
    Mmap {
        pid: origin.pid,
        tid: origin.tid,
        start: mapping.start,
        len: mapping.end - mapping.start,
        file_offset: mapping.offset,
        build_id: machine.modules[mapping.module].mapped_build_id,
        protection: if mapping.is_executable { READ_AND_EXECUTE } else { READ },
        path: machine.modules.path(mapping.module),
        ..Mmap::default()
    }
}
