//! The samples, and before each the records that tell of its thread and its mappings.

use super::layout::{NOWHERE, PAGE_SIZE, Place, is_scattered};
use super::{Location, path_of};
use crate::collections::{HashMap, Vec};
use crate::decompress::ByteSink;
use crate::format::encoder::Encoder;
use crate::format::{Comm, Context, CpuMode, Metadata, Mmap, RecordKind};
use crate::format::{Sample, SampleId, SampleLayout, Task, Words};
use crate::machine::ThreadId;
use crate::module::{Level, ModuleId, ModuleKind};
use crate::profile::{Bucket, View, Weight};
use crate::write::Builder;
use crate::{Endian, Result};

/// The most words of a callchain that fit in a record.
const MAX_WORDS: usize = 8000;
const PIECE_SIZE: usize = 4096;
const READ: u32 = 1;
const READ_AND_EXECUTE: u32 = 5;
const MAP_PRIVATE: u32 = 2;

/// Writes the data section, and remembers what a reader has been told so far.
pub(super) struct RecordWriter<'a, 'v, 'o> {
    view: &'a View<'v>,
    file: &'a Metadata,
    /// All events have the same.
    layout: &'a SampleLayout,
    places: &'a [Option<Place>],
    locations: &'a [Location],
    out: &'a mut ByteSink<'o>,
    pending: Vec<u8>,
    /// For each TID, the thread that it stands for now.
    threads: HashMap<u32, ThreadId>,
    /// For a process and a start, the module that is mapped there.
    mapped: HashMap<(u32, u64), ModuleId>,
}

impl<'a, 'v, 'o> RecordWriter<'a, 'v, 'o> {
    pub fn new(
        view: &'a View<'v>,
        file: &'a Metadata,
        places: &'a [Option<Place>],
        locations: &'a [Location],
        out: &'a mut ByteSink<'o>,
    ) -> Self {
        RecordWriter {
            view,
            file,
            layout: file.events()[0].layout(),
            places,
            locations,
            out,
            pending: Vec::new(view.heap()),
            threads: HashMap::new(view.heap()),
            mapped: HashMap::new(view.heap()),
        }
    }

    pub fn encode(&mut self, write: &mut dyn FnMut(&mut Encoder<'_>) -> Result<()>) -> Result<()> {
        if self.pending.len() >= PIECE_SIZE {
            (self.out)(&self.pending)?;
            self.pending.clear();
        }
        write(&mut Encoder::new(&mut self.pending, self.file.endian()))
    }

    /// A file with no record at all would read as unfinished.
    pub fn finish(mut self) -> Result<()> {
        self.encode(&mut |out| out.finished_round())?;
        (self.out)(&self.pending)
    }

    pub fn map_kernel(&mut self) -> Result<()> {
        let modules = self.view.namer.machine.modules();
        for id in modules.ids().filter(|&id| modules[id].level() == Level::Kernel) {
            if let Some(place) = self.places[id.index()] {
                self.map(u32::MAX, id, place)?;
            }
        }
        Ok(())
    }

    fn map(&mut self, pid: u32, id: ModuleId, place: Place) -> Result<()> {
        let (modules, layout) = (self.view.namer.machine.modules(), self.layout);
        let (module, origin) = (&modules[id], origin(0, pid, pid));
        let mut path = path_of(self.view, id, &place)?;
        let mut mmap = Mmap {
            pid,
            tid: pid,
            is_kernel: module.level() == Level::Kernel,
            start: place.start,
            len: place.len,
            file_offset: place.offset,
            build_id: module.mapped_build_id,
            protection: READ_AND_EXECUTE,
            flags: MAP_PRIVATE,
            ..Mmap::default()
        };
        match module.kind {
            ModuleKind::Unmapped(_) => return Ok(()),
            ModuleKind::KernelFunction => return self.map_kernel_function(&path, place),
            ModuleKind::File(inode) => {
                mmap.inode = inode.number;
                mmap.inode_generation = u64::from(inode.digest) << 32 | u64::from(inode.generation);
            }
            ModuleKind::Anonymous { .. } => mmap.protection = READ,
            ModuleKind::Generated(_) => path = Vec::from_slice(self.view.heap(), b"//anon")?,
            ModuleKind::Kernel { anchor, anchor_address } => {
                path.extend_from_slice(modules.string(anchor))?;
                mmap.file_offset = anchor_address;
            }
            ModuleKind::Vdso { .. } | ModuleKind::KernelModule { .. } => {}
        }
        mmap.path = &path;
        self.encode(&mut |out| out.mmap(RecordKind::MMAP2, &mmap, layout, &origin))
    }

    fn map_kernel_function(&mut self, name: &[u8], place: Place) -> Result<()> {
        const OUT_OF_LINE: u16 = 2;
        let (layout, origin) = (self.layout, origin(0, u32::MAX, u32::MAX));
        self.encode(&mut |out| {
            out.sideband((RecordKind::KSYMBOL, 0), layout, &origin, &mut |out| {
                out.u64(place.start)?;
                out.u32(place.len.min(u32::MAX.into()) as u32)?;
                out.u16(OUT_OF_LINE)?;
                out.u16(0)?;
                out.padded_string(name)
            })
        })
    }

    /// Makes sure that `address` of a process lies in the module.
    fn map_for(&mut self, pid: u32, id: ModuleId, address: u64) -> Result<()> {
        let kind = self.view.namer.machine.modules()[id].kind;
        let Some(mut place) = self.places[id.index()] else { return Ok(()) };
        if is_scattered(kind) {
            let start = address & !(PAGE_SIZE - 1);
            place = Place { start, offset: start, len: PAGE_SIZE, ..place };
        }
        let is_mapped = self.mapped.insert((pid, place.start), id)? == Some(id);
        if is_mapped { Ok(()) } else { self.map(pid, id, place) }
    }

    fn introduce(&mut self, thread: ThreadId) -> Result<()> {
        let (machine, layout) = (self.view.namer.machine, self.layout);
        let (pid, tid) = (machine[thread].pid, machine[thread].tid);
        let (name, origin) = (machine.thread_label(thread), origin(0, pid, tid));
        match self.threads.insert(tid, thread)? {
            Some(last) if machine[last].pid != pid => {
                // Only a fork moves a TID to another process. It may empty that process's mappings.
                let (parent_pid, parent_tid) = (pid, pid);
                let task = Task { pid, tid, parent_pid, parent_tid, time: 0, is_synthesized: true };
                self.encode(&mut |out| out.task(RecordKind::FORK, &task, layout, &origin))?;
                self.mapped.clear();
            }
            Some(last) if *machine.thread_label(last) == *name => return Ok(()),
            _ => {}
        }
        let comm = Comm { pid, tid, name: &name, is_exec: false };
        self.encode(&mut |out| out.comm(&comm, layout, &origin))
    }

    /// Writes `weight.samples` samples of a bucket's thread and stack.
    pub fn samples(&mut self, event: usize, bucket: &Bucket, weight: Weight) -> Result<()> {
        if weight.samples == 0 {
            return Ok(());
        }
        let (profile, layout) = (self.view.profile, self.layout);
        let thread = self.view.namer.machine[bucket.thread];
        self.introduce(bucket.thread)?;
        let (mut words, mut level) = (Vec::new(self.view.heap()), None);
        for id in profile.stack(bucket.path) {
            if words.len() >= 8 * MAX_WORDS {
                break;
            }
            let location = self.locations[id.index()];
            // The first address after a marker is an instruction, and the others follow calls.
            let is_first = level.replace(location.level) != Some(location.level);
            if is_first {
                words.extend_from_slice(&context(location.level).1.to_ne_bytes())?;
            }
            let address = if is_first { location.exact } else { location.as_caller };
            words.extend_from_slice(&address.to_ne_bytes())?;
            if location.level == Level::User && address != NOWHERE {
                let module = profile.frames()[id.index()].module;
                self.map_for(thread.pid, module, location.exact)?;
                self.map_for(thread.pid, module, address)?;
            }
        }
        let top = self.locations[profile.split(bucket.path).0.index()];
        let mut sample = Sample {
            origin: origin(event, thread.pid, thread.tid),
            ip: Some(top.exact),
            callchain: Words::new(&words, Endian::NATIVE),
            ..Sample::default()
        };
        for index in 0..weight.samples {
            let rest = weight.period % weight.samples;
            sample.period = weight.period / weight.samples + u64::from(index < rest);
            self.encode(&mut |out| out.sample(context(top.level).0 as u16, &sample, layout))?;
        }
        Ok(())
    }
}

fn origin(event: usize, pid: u32, tid: u32) -> SampleId {
    SampleId { pid, tid, id: Some(Builder::id_of(event)), ..SampleId::default() }
}

/// The mode of a sample at this level, and the marker before its part of a callchain.
fn context(level: Level) -> (CpuMode, u64) {
    match level {
        Level::User => (CpuMode::User, Context::USER),
        Level::Kernel => (CpuMode::Kernel, Context::KERNEL),
        Level::GuestUser => (CpuMode::GuestUser, Context::GUEST_USER),
        Level::GuestKernel => (CpuMode::GuestKernel, Context::GUEST_KERNEL),
        Level::Hypervisor => (CpuMode::Hypervisor, Context::HYPERVISOR),
    }
}
