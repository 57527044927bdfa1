//! Files and mappings that the caller knows of.

use core::ffi::{c_char, c_void};

use perfcore_core::BuildId;
use perfcore_core::format::Mmap;
use perfcore_core::module::KERNEL_NAME;

use super::perfcore_session;
use crate::context::checked;
use crate::raw::{self, Extensible};
use crate::status::{Failure, perfcore_status};

/// The `pid` that stands for the kernel.
pub const PERFCORE_KERNEL: u32 = 0xffff_ffff;

/// A kind of file: a program, library, debug file, vmlinux or kernel module. It may be compressed.
pub const PERFCORE_FILE_ELF: u32 = 0;
/// A kind of file: the text of /proc/kallsyms or System.map. Its path does not matter.
pub const PERFCORE_FILE_KALLSYMS: u32 = 1;
/// A kind of file: the text that a JIT compiler wrote. Its path is "/tmp/perf-PID.map".
pub const PERFCORE_FILE_JIT_MAP: u32 = 2;

/// Lends the session a file of a `PERFCORE_FILE_` kind. It is not copied: keep `bytes` unchanged
/// until the session and its sampler are freed.
///
/// A module gets the file that has its build ID, or else the one at its path. The kernel image has
/// the path "[kernel.kallsyms]". Only the modules that have a use for it are read afresh.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_add_file(
    session: *mut perfcore_session,
    kind: u32,
    path: *const c_char,
    bytes: *const c_void,
    size: usize,
) -> perfcore_status {
    checked!(session, {
        let (path, bytes) = (raw::text(path, "path")?, raw::bytes(bytes, size, "bytes")?);
        let core = &mut session.state()?.core;
        Ok(match kind {
            PERFCORE_FILE_ELF => core.add_file(path, bytes),
            PERFCORE_FILE_KALLSYMS => core.add_kallsyms(bytes),
            PERFCORE_FILE_JIT_MAP => core.add_jit_map(path, bytes),
            _ => return Err(Failure::invalid("`kind` is no PERFCORE_FILE_ value")),
        }?)
    })
}

/// Code in a process or in the kernel, as a line of /proc/PID/maps describes it.
#[repr(C)]
pub struct perfcore_mapping {
    /// `sizeof` this struct.
    pub size: usize,
    /// The file, "[vdso]", "//anon" for generated code, or "[kernel.kallsyms]".
    pub path: *const c_char,
    /// The ID that the file must have, if that is known.
    pub build_id: *const u8,
    /// Its length, or 0.
    pub build_id_size: usize,
    /// The process, or `PERFCORE_KERNEL`.
    pub pid: u32,
    /// 0.
    pub flags: u32,
    /// The first address.
    pub start: u64,
    /// The length in bytes.
    pub length: u64,
    /// The file offset of `start`. For the kernel image, the address of `_text` or 0.
    pub file_offset: u64,
}

// SAFETY: every field may be zero, and the last is as aligned as any.
unsafe impl Extensible for perfcore_mapping {}

/// Adds a mapping, in place of whatever it overlaps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_add_mapping(
    session: *mut perfcore_session,
    mapping: *const perfcore_mapping,
) -> perfcore_status {
    const READ_AND_EXECUTE: u32 = 5;
    checked!(session, {
        let given = raw::required(mapping, "mapping")?;
        raw::known_flags(given.flags, 0)?;
        if given.length == 0 {
            return Err(Failure::invalid("the mapping's `length` is 0"));
        }
        let mut mmap = Mmap::default();
        (mmap.pid, mmap.tid, mmap.is_kernel) = (given.pid, given.pid, given.pid == PERFCORE_KERNEL);
        (mmap.start, mmap.len, mmap.file_offset) = (given.start, given.length, given.file_offset);
        mmap.build_id = BuildId::new(raw::array(given.build_id, given.build_id_size, "build_id")?);
        mmap.protection = READ_AND_EXECUTE;
        mmap.path = match raw::text(given.path, "path")? {
            KERNEL_NAME => b"[kernel.kallsyms]_text",
            path => path,
        };
        Ok(session.state()?.core.machine_mut().map_described(&mmap)?)
    })
}

/// Drops the mappings of a process that has ended. Its frames stay valid.
///
/// A session learns that by itself, but not of a process that `perfcore_session_add_mapping` made.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_remove_process(
    session: *mut perfcore_session,
    pid: u32,
) -> perfcore_status {
    checked!(session, {
        if pid == PERFCORE_KERNEL {
            return Err(Failure::invalid("the kernel cannot be removed"));
        }
        Ok(session.state()?.core.machine_mut().end_process(pid)?)
    })
}
