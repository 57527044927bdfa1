//! Tells from a mapping's path what kind of module it holds, and what to call it.

use crate::bytes::file_name;
use crate::collections::Vec;
use crate::format::{BuildIdEntry, CpuMode, Mmap};
use crate::module::{Inode, KERNEL_NAME, ModuleId, ModuleKind, Modules};
use crate::{Heap, Result};

/// The bit of `prot` by which simpleperf marks compiled Java, whose symbols have runtime addresses.
const SIMPLEPERF_JIT: u32 = 0x4000;

/// Whether the path stands for memory with no file behind it.
pub(super) fn is_anonymous(path: &[u8]) -> bool {
    const PREFIXES: [&[u8]; 6] =
        [b"/anon_hugepage", b"/dev/zero", b"[heap]", b"[stack", b"[anon:", b"/SYSV"];
    path == b"//anon" || PREFIXES.iter().any(|prefix| path.starts_with(prefix))
}

/// Whether the mapping is for code that its process generates. A JIT compiler that may not write and
/// execute the same pages maps a nameless file twice, and so must share it, which no loader does.
pub fn is_generated(mmap: &Mmap<'_>) -> bool {
    const MAP_SHARED: u32 = 1;
    let Mmap { path, flags, build_id, protection, .. } = *mmap;
    let is_nameless = path.starts_with(b"/memfd:") || path.ends_with(b" (deleted)");
    let is_mapped_twice = is_nameless && flags & MAP_SHARED != 0 && build_id.is_none();
    mmap.is_executable()
        && (is_anonymous(path) || is_mapped_twice && protection & SIMPLEPERF_JIT == 0)
}

/// Whether the mapping announces a jitdump, as a JIT compiler does by mapping `jit-PID.dump`.
pub fn is_jit_dump(mmap: &Mmap<'_>) -> bool {
    let name = file_name(mmap.path.strip_suffix(b" (deleted)").unwrap_or(mmap.path));
    name.starts_with(b"jit-") && name.ends_with(b".dump")
}

/// The name of the kernel image or of a loadable module, as in `[zram]`, from a mapping's path or
/// from the table of build IDs.
pub(super) fn kernel_code_name(heap: &Heap, path: &[u8]) -> Result<Vec<u8>> {
    if kernel_anchor(path).is_some() {
        return Vec::from_slice(heap, KERNEL_NAME);
    }
    let name = file_name(path);
    let suffixes: [&[u8]; 4] = [b".ko", b".ko.gz", b".ko.xz", b".ko.zst"];
    let Some(stem) = suffixes.iter().find_map(|suffix| name.strip_suffix(*suffix)) else {
        return Vec::from_slice(heap, name);
    };
    // The kernel turns dashes into underscores when it loads a module.
    let stem = stem.iter().map(|&byte| if byte == b'-' { b'_' } else { byte });
    Vec::collect(heap, [b'['].into_iter().chain(stem).chain([b']']))
}

/// The path or the kernel's name that an entry of the table of build IDs is for. `None` for a guest's.
pub(super) fn listing_key(heap: &Heap, entry: &BuildIdEntry<'_>) -> Result<Option<Vec<u8>>> {
    let key = match entry.cpu_mode {
        CpuMode::GuestKernel | CpuMode::GuestUser => return Ok(None),
        CpuMode::Kernel => match kernel_code_name(heap, entry.path)? {
            name if name.starts_with(b"[") => return Ok(Some(name)),
            // perf lists the image by the path of its vmlinux, whatever that is called.
            _ => KERNEL_NAME,
        },
        _ => entry.path,
    };
    Vec::from_slice(heap, key).map(Some)
}

/// If the path stands for the kernel image, the symbol named after it, which may be empty.
fn kernel_anchor(path: &[u8]) -> Option<&[u8]> {
    let named: [&[u8]; 2] = [KERNEL_NAME, b"[kernel.vmlinux]"];
    let anchor = named.iter().find_map(|name| path.strip_prefix(*name));
    anchor.or_else(|| file_name(path).starts_with(b"vmlinux").then_some(b""))
}

/// The module of a kernel mapping, and the offset that the mapping's start stands for.
pub(super) fn kernel_module(
    heap: &Heap,
    modules: &mut Modules,
    mmap: &Mmap<'_>,
) -> Result<(ModuleId, u64)> {
    let name = kernel_code_name(heap, mmap.path)?;
    let (kind, path, offset) = match kernel_anchor(mmap.path) {
        Some(anchor) => {
            let (anchor, anchor_address) = (modules.intern(anchor)?, mmap.file_offset);
            (ModuleKind::Kernel { anchor, anchor_address }, KERNEL_NAME, mmap.start)
        }
        None => (ModuleKind::KernelModule { start: mmap.start }, mmap.path, 0),
    };
    Ok((modules.add(kind, path, &name, mmap.build_id)?, offset))
}

/// The same for a mapping in a process, other than one of generated code.
pub(super) fn user_module(
    modules: &mut Modules,
    mmap: &Mmap<'_>,
    stamp: u32,
) -> Result<(ModuleId, u64)> {
    let Mmap { pid, path, start, build_id, .. } = *mmap;
    if is_anonymous(path) {
        let name = path.strip_prefix(b"//").unwrap_or(path);
        return Ok((modules.add(ModuleKind::Anonymous { pid }, path, name, None)?, start));
    }
    // Old kernels state the vDSO's address as its offset.
    let (kind, offset) = match path {
        b"[vdso]" => (ModuleKind::Vdso { low: start >> 32 == 0 }, 0),
        _ if mmap.protection & SIMPLEPERF_JIT != 0 => (ModuleKind::File(Inode::default()), start),
        _ => (ModuleKind::File(mmap.into()), mmap.file_offset),
    };
    let name = file_name(path);
    #[cfg(feature = "java")]
    let name = match modules.joins_jit_caches && mmap.protection & SIMPLEPERF_JIT != 0 {
        true => crate::module::jit_cache_name(path).unwrap_or(name),
        false => name,
    };
    Ok((modules.add_stamped(kind, (path, name), build_id, stamp)?, offset))
}
