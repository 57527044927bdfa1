//! Synthesizes a recording in memory, record by record.

use super::Encoder;
use crate::collections::Vec;
use crate::format::{Attr, AttrFlags, Comm, Context, CpuMode, Metadata, Mmap, RecordKind};
use crate::format::{Sample, SampleId, SampleLayout, SampleType as S, Task, Words};
use crate::{Endian, Heap, Result};

/// A recording under construction. Calls can be chained, and the first failure comes out at the end.
#[derive(Debug)]
pub struct Builder {
    /// The events and features.
    pub metadata: Metadata,
    /// The records so far.
    pub records: Vec<u8>,
    /// Who makes the next record, and when. Each record advances the time by a microsecond.
    pub origin: SampleId,
    /// The index of the event that makes it.
    pub event: usize,
    status: Result<()>,
}

impl Builder {
    /// A recording with no events, of thread 1 on processor 0.
    pub fn new(heap: &Heap, endian: Endian) -> Self {
        let origin = SampleId {
            pid: 1,
            tid: 1,
            time: Some(1_000_000_000),
            cpu: Some(0),
            ..SampleId::default()
        };
        let (metadata, records) = (Metadata::new(heap, endian), Vec::new(heap));
        Builder { metadata, records, origin, event: 0, status: Ok(()) }
    }

    /// `cpu-clock` with the usual fields, and `more`.
    pub fn usual_attr(more: S) -> Attr {
        Attr {
            kind: Attr::KIND_SOFTWARE,
            period_or_frequency: 1000,
            sample_type: S::IDENTIFIER | S::IP | S::TID | S::TIME | S::CPU | S::PERIOD | more,
            flags: AttrFlags::SAMPLE_ID_ALL | AttrFlags::MMAP | AttrFlags::MMAP2 | AttrFlags::COMM,
            ..Attr::default()
        }
    }

    /// The ID of the one counter that the event at `index` has.
    pub fn id_of(index: usize) -> u64 {
        100 + index as u64
    }

    /// Adds an event.
    pub fn add_event(&mut self, name: &[u8], attr: Attr) -> &mut Self {
        self.status = self.status.and_then(|()| {
            let index = self.metadata.add_event(attr)?;
            self.metadata.add_id(index, Self::id_of(index))?;
            self.metadata.set_name(index, name)
        });
        self
    }

    /// Makes the next records those of this thread.
    pub fn thread(&mut self, pid: u32, tid: u32) -> &mut Self {
        (self.origin.pid, self.origin.tid) = (pid, tid);
        self
    }

    /// Adds whatever `write` encodes. It is given the current event's layout, and the origin.
    pub fn encode(
        &mut self,
        write: impl FnOnce(&mut Encoder<'_>, &SampleLayout, &SampleId) -> Result<()>,
    ) -> &mut Self {
        let origin = SampleId { id: Some(Self::id_of(self.event)), ..self.origin };
        self.origin.time = origin.time.map(|time| time.wrapping_add(1000));
        let out = &mut Encoder::new(&mut self.records, self.metadata.endian());
        self.status = self.status.and_then(|()| match self.metadata.events().get(self.event) {
            Some(event) => write(out, event.layout(), &origin),
            None => Err(crate::Error::Corrupt("a record before its event")),
        });
        self
    }

    /// Names the thread, as an exec does if `is_exec`.
    pub fn comm(&mut self, name: &[u8], is_exec: bool) -> &mut Self {
        self.encode(|out, layout, origin| {
            out.comm(&Comm { pid: origin.pid, tid: origin.tid, name, is_exec }, layout, origin)
        })
    }

    /// Lets the thread start another, and goes on as that one.
    pub fn fork(&mut self, pid: u32, tid: u32) -> &mut Self {
        let SampleId { pid: parent_pid, tid: parent_tid, time, .. } = self.origin;
        let task = Task {
            pid,
            tid,
            parent_pid,
            parent_tid,
            time: time.unwrap_or(0),
            is_synthesized: false,
        };
        self.encode(|out, layout, origin| out.task(RecordKind::FORK, &task, layout, origin))
            .thread(pid, tid)
    }

    /// Maps code from the start of a file. Addresses in the upper half are the kernel's.
    pub fn map(&mut self, start: u64, len: u64, path: &[u8]) -> &mut Self {
        const READ_AND_EXECUTE: u32 = 5;
        let (SampleId { pid, tid, .. }, is_kernel) =
            (self.origin, mode_of(start) == CpuMode::Kernel);
        let (pid, file_offset) = if is_kernel { (u32::MAX, start) } else { (pid, 0) };
        let protection = READ_AND_EXECUTE;
        let mmap = Mmap {
            pid,
            tid,
            is_kernel,
            start,
            len,
            file_offset,
            protection,
            path,
            ..Mmap::default()
        };
        self.encode(|out, layout, origin| out.mmap(RecordKind::MMAP2, &mmap, layout, origin))
    }

    /// Adds a sample with this stack, innermost first. Context markers are put in as needed.
    pub fn sample(&mut self, period: u64, stack: &[u64]) -> &mut Self {
        let (mut words, mut mode) = (Vec::new(self.records.heap()), CpuMode::Unknown);
        let mut chain = Encoder::new(&mut words, Endian::NATIVE);
        let chained = stack.iter().try_for_each(|&address| {
            if core::mem::replace(&mut mode, mode_of(address)) != mode {
                chain.u64(if mode == CpuMode::User { Context::USER } else { Context::KERNEL })?;
            }
            chain.u64(address)
        });
        let (ip, callchain) = (stack.first().copied(), Words::new(&words, Endian::NATIVE));
        self.encode(|out, layout, &origin| {
            let sample = Sample { origin, ip, period, callchain, ..Sample::default() };
            chained.and_then(|()| out.sample(mode_of(ip.unwrap_or(0)) as u16, &sample, layout))
        })
    }

    /// The recording in the file form.
    pub fn file(&mut self) -> Result<Vec<u8>> {
        self.framed(|out, metadata, records| {
            out.file_start(metadata, records.len() as u64)?;
            out.bytes(records)?;
            if records.is_empty() { Ok(()) } else { out.file_end(metadata, records.len() as u64) }
        })
    }

    /// The recording in the pipe form.
    pub fn pipe(&mut self) -> Result<Vec<u8>> {
        self.framed(|out, metadata, records| {
            out.pipe_start(metadata).and_then(|()| out.bytes(records))
        })
    }

    fn framed(
        &mut self,
        write: fn(&mut Encoder<'_>, &Metadata, &[u8]) -> Result<()>,
    ) -> Result<Vec<u8>> {
        self.status?;
        self.metadata.describe_events()?;
        let mut whole = Vec::new(self.records.heap());
        write(
            &mut Encoder::new(&mut whole, self.metadata.endian()),
            &self.metadata,
            &self.records,
        )?;
        Ok(whole)
    }
}

fn mode_of(address: u64) -> CpuMode {
    if address >> 63 == 0 { CpuMode::User } else { CpuMode::Kernel }
}
