//! The records that a recorder makes itself, for what existed before it started.

use super::Encoder;
use crate::format::sideband::MISC_VARIANT;
use crate::format::{BuildIdEntry, Comm, CpuMode, Mmap, RecordKind};
use crate::format::{SampleId, SampleLayout, SampleType as S, Task};
use crate::{BuildId, Result};

impl Encoder<'_> {
    /// Appends a kernel record that is not a sample: a body, and the trailer that `layout` asks for.
    pub fn sideband(
        &mut self,
        (kind, misc): (RecordKind, u16),
        layout: &SampleLayout,
        origin: &SampleId,
        write_body: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.record(kind, misc, &mut |out| {
            write_body(out)?;
            out.origin_start(origin, layout.trailer_fields)?;
            out.origin_end(origin, layout.trailer_fields)?;
            out.word_if(layout.trailer_fields.has(S::IDENTIFIER), origin.id)
        })
    }

    /// Appends an `MMAP2` record, or with [`RecordKind::MMAP`] the older form.
    pub fn mmap(
        &mut self,
        kind: RecordKind,
        mmap: &Mmap<'_>,
        layout: &SampleLayout,
        origin: &SampleId,
    ) -> Result<()> {
        let build_id = mmap.build_id.filter(|_| kind == RecordKind::MMAP2);
        let misc = if mmap.is_kernel { CpuMode::Kernel } else { CpuMode::User } as u16
            | if mmap.is_executable() || mmap.is_kernel { 0 } else { Mmap::MISC_DATA }
            | if build_id.is_some() { Mmap::MISC_BUILD_ID } else { 0 };
        self.sideband((kind, misc), layout, origin, &mut |out| {
            out.pair(mmap.pid, mmap.tid)?;
            out.words([mmap.start, mmap.len, mmap.file_offset])?;
            if kind == RecordKind::MMAP2 {
                if let Some(build_id) = &build_id {
                    out.bytes(&[build_id.as_bytes().len() as u8, 0, 0, 0])?;
                    out.padded_build_id(build_id)?;
                } else {
                    out.pair(mmap.device.0, mmap.device.1)?;
                    out.words([mmap.inode, mmap.inode_generation])?;
                }
                out.pair(mmap.protection, mmap.flags)?;
            }
            out.padded_string(mmap.path)
        })
    }

    /// Appends a `COMM` record.
    pub fn comm(
        &mut self,
        comm: &Comm<'_>,
        layout: &SampleLayout,
        origin: &SampleId,
    ) -> Result<()> {
        let misc = if comm.is_exec { MISC_VARIANT } else { 0 };
        self.sideband((RecordKind::COMM, misc), layout, origin, &mut |out| {
            out.pair(comm.pid, comm.tid)?;
            out.padded_string(comm.name)
        })
    }

    /// Appends a `FORK` or `EXIT` record.
    pub fn task(
        &mut self,
        kind: RecordKind,
        task: &Task,
        layout: &SampleLayout,
        origin: &SampleId,
    ) -> Result<()> {
        let misc = if task.is_synthesized { MISC_VARIANT } else { 0 };
        self.sideband((kind, misc), layout, origin, &mut |out| {
            out.pair(task.pid, task.parent_pid)?;
            out.pair(task.tid, task.parent_tid)?;
            out.u64(task.time)
        })
    }

    /// Appends a `BUILD_ID` record. The feature section of that name is a series of them.
    pub fn build_id(&mut self, entry: &BuildIdEntry<'_>) -> Result<()> {
        const HOST_MACHINE: u32 = u32::MAX;
        let misc = entry.cpu_mode as u16 | BuildIdEntry::MISC_HAS_LEN;
        self.record(RecordKind::BUILD_ID, misc, &mut |out| {
            out.u32(HOST_MACHINE)?;
            out.padded_build_id(&entry.build_id)?;
            out.bytes(&[entry.build_id.as_bytes().len() as u8, 0, 0, 0])?;
            out.padded_string(entry.path)?;
            // The fixed fields take 36 bytes.
            out.zeros(4)
        })
    }

    /// Appends the promise that every ring buffer was drained once since the last such record.
    pub fn finished_round(&mut self) -> Result<()> {
        self.record(RecordKind::FINISHED_ROUND, 0, &mut |_| Ok(()))
    }

    fn padded_build_id(&mut self, build_id: &BuildId) -> Result<()> {
        self.bytes(build_id.as_bytes())?;
        self.zeros(BuildId::MAX_LEN - build_id.as_bytes().len())
    }
}
