//! `PERF_RECORD_MMAP` and `PERF_RECORD_MMAP2`.

use super::{CpuMode, Record, RecordKind};
use crate::BuildId;
use crate::bytes::until_nul;

/// A new mapping. The fields that only `MMAP2` has are zero or guessed for `MMAP`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mmap<'a> {
    /// The process.
    pub pid: u32,
    /// The thread that mapped it.
    pub tid: u32,
    /// Whether the mapping is the kernel's or a module's.
    pub is_kernel: bool,
    /// The first address.
    pub start: u64,
    /// The length in bytes.
    pub len: u64,
    /// The file offset of `start`. For the kernel image, the address of the symbol in `path`.
    pub file_offset: u64,
    /// The major and minor number of the file's device.
    pub device: (u32, u32),
    /// The file's inode.
    pub inode: u64,
    /// The inode's generation.
    pub inode_generation: u64,
    /// The file's build ID. A record has either this or a device and an inode.
    pub build_id: Option<BuildId>,
    /// The `PROT_` bits of `mmap(2)`.
    pub protection: u32,
    /// The `MAP_` bits of `mmap(2)`.
    pub flags: u32,
    /// The file, or a name such as `[vdso]` or `//anon`.
    pub path: &'a [u8],
}

impl<'a> Mmap<'a> {
    pub(crate) const MISC_DATA: u16 = 1 << 13;
    pub(crate) const MISC_BUILD_ID: u16 = 1 << 14;
    const PROT_READ: u32 = 1;
    const PROT_EXEC: u32 = 4;

    /// Parses either version of the record.
    pub fn parse(record: &Record<'a>) -> Option<Self> {
        let mut bytes = record.bytes_if(&[RecordKind::MMAP, RecordKind::MMAP2])?;
        let is_code = record.misc & Self::MISC_DATA == 0;
        let mut mmap = Mmap {
            pid: bytes.u32()?,
            tid: bytes.u32()?,
            is_kernel: record.cpu_mode() == CpuMode::Kernel,
            start: bytes.u64()?,
            len: bytes.u64()?,
            file_offset: bytes.u64()?,
            protection: Self::PROT_READ | if is_code { Self::PROT_EXEC } else { 0 },
            ..Mmap::default()
        };
        if record.kind == RecordKind::MMAP2 {
            if record.misc & Self::MISC_BUILD_ID != 0 {
                let [len, _, _, _, id @ ..] = bytes.array::<24>()?;
                mmap.build_id = BuildId::new(id.get(..usize::from(*len)).unwrap_or(id));
            } else {
                mmap.device = (bytes.u32()?, bytes.u32()?);
                (mmap.inode, mmap.inode_generation) = (bytes.u64()?, bytes.u64()?);
            }
            (mmap.protection, mmap.flags) = (bytes.u32()?, bytes.u32()?);
        }
        mmap.path = until_nul(bytes.rest());
        Some(mmap)
    }

    /// Whether code may run there.
    pub fn is_executable(&self) -> bool {
        self.protection & Self::PROT_EXEC != 0
    }
}
