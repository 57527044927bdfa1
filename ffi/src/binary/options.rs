//! Says which ELF file is meant, and opens it.

use core::ffi::{c_char, c_void};

use perfcore_core::resolve::SuppliedFiles;
use perfcore_core::symbols::{AddressKind, Binary, BinaryFile, Details, Miss};
use perfcore_core::{BuildId, Error};

use crate::context::perfcore_context;
use crate::raw::{self, Extensible};
use crate::session::symbols::details_of;
use crate::session::{PERFCORE_KEEP_MANGLED, PERFCORE_SEARCH_DISK};
use crate::status::{Failure, Outcome, PERFCORE_SYSTEM_ERROR, PERFCORE_WRONG_FORMAT};

/// A binary's flag: its addresses are file offsets, as a frame's `offset` is. Without it they are
/// link-time addresses, as `nm` shows and `addr2line` takes them.
pub const PERFCORE_FILE_OFFSETS: u32 = 8;

/// A file in memory.
#[repr(C)]
pub struct perfcore_file {
    /// Its path or its name. It may be null if the file has a build ID.
    pub path: *const c_char,
    /// Its contents.
    pub bytes: *const c_void,
    /// Their length.
    pub length: usize,
}

/// An ELF file, and what is wanted of it. Give at least one of `path`, `bytes` and `build_id`.
#[repr(C)]
pub struct perfcore_binary_options {
    /// `sizeof` this struct.
    pub size: usize,
    /// `PERFCORE_FILE_OFFSETS`, `PERFCORE_KEEP_MANGLED` and `PERFCORE_SEARCH_DISK`. The last is
    /// implied if there are no `bytes`, and by `symfs` and `buildid_dir`.
    pub flags: u32,
    /// 0, or `PERFCORE_LINES` and `PERFCORE_INLINES`.
    pub details: u32,
    /// A program, library, vmlinux, kernel module or debug file, which may be compressed.
    pub path: *const c_char,
    /// Its contents, if it is not to be read from disk.
    pub bytes: *const c_void,
    /// Their length.
    pub length: usize,
    /// The ID that it must have, and by which it is found if it is not at `path`.
    pub build_id: *const u8,
    /// Its length, or 0.
    pub build_id_size: usize,
    /// The files that it refers to: a debug file, a `dwz` file, `.dwo` files or a `.dwp`.
    pub files: *const perfcore_file,
    /// Their number.
    pub file_count: usize,
    /// A folder that stands for the root of the system that ran it, or any folder of builds.
    pub symfs: *const c_char,
    /// The cache of binaries, if it is not $PERF_BUILDID_DIR or ~/.debug.
    pub buildid_dir: *const c_char,
}

// SAFETY: every field may be zero, and the last is as aligned as any.
unsafe impl Extensible for perfcore_binary_options {}

/// Opens the file, lends it to `run`, and then gives its warnings.
///
/// # Safety
///
/// The options are as their documentation says.
pub(super) unsafe fn with_binary<T>(
    context: &perfcore_context,
    options: *const perfcore_binary_options,
    run: impl FnOnce(&mut Binary<'_>, Details) -> Outcome<T>,
) -> Outcome<T> {
    // SAFETY: see the function.
    unsafe {
        let options = raw::required(options, "options")?;
        let known = PERFCORE_FILE_OFFSETS | PERFCORE_KEEP_MANGLED | PERFCORE_SEARCH_DISK;
        let flags = raw::known_flags(options.flags, known)?;
        let details = details_of(options.details)?;
        let path = raw::optional_text(options.path).unwrap_or_default();
        let bytes = raw::bytes(options.bytes, options.length, "bytes")?;
        let bytes = (!options.bytes.is_null()).then_some(bytes);
        let id = raw::array(options.build_id, options.build_id_size, "build_id")?;
        let build_id = BuildId::new(id);
        if path.is_empty() && bytes.is_none() && build_id.is_none() {
            return Err(Failure::invalid("give the binary's `path`, `bytes` or `build_id`"));
        }
        let folders = [options.symfs, options.buildid_dir].map(|path| raw::optional_text(path));
        let searches = flags & PERFCORE_SEARCH_DISK != 0 || bytes.is_none() || folders != [None; 2];
        let (disk, full_path) = searches.then(|| search_disk(path, folders)).transpose()?.unzip();
        let mut files = SuppliedFiles::new(&context.heap, disk);
        for file in raw::array(options.files, options.file_count, "files")? {
            let path = raw::optional_text(file.path).unwrap_or_default();
            files.add_elf(path, raw::bytes(file.bytes, file.length, "bytes")?)?;
        }
        let kind = match flags & PERFCORE_FILE_OFFSETS {
            0 => AddressKind::Linked,
            _ => AddressKind::FileOffset,
        };
        let wanted = BinaryFile { path: full_path.as_deref().unwrap_or(path), bytes, build_id };
        let mut binary = Binary::open(&context.heap, wanted, kind, &mut files)?
            .map_err(|miss| unusable(BinaryFile { path, ..wanted }, miss))?;
        binary.set_demangling(flags & PERFCORE_KEEP_MANGLED == 0);
        let result = run(&mut binary, details)?;
        binary.warnings().for_each(|warning| context.warn(&format_args!("{warning:#}")));
        Ok(result)
    }
}

/// A locator, and the path as /proc/PID/maps would have it, beside which debug files are sought.
#[cfg(feature = "linux")]
fn search_disk(
    path: &[u8],
    [symfs, buildid_dir]: [Option<&[u8]>; 2],
) -> Outcome<(perfcore_linux::locate::DiskLocator, std::vec::Vec<u8>)> {
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    let options = crate::session::disk::search_options([symfs, None, None, buildid_dir])?;
    let given = std::path::Path::new(std::ffi::OsStr::from_bytes(path));
    let full = given.canonicalize().or_else(|_| std::path::absolute(given));
    let full = full.ok().filter(|_| symfs.is_none()).unwrap_or_else(|| given.into());
    Ok((perfcore_linux::locate::DiskLocator::new(options), full.into_os_string().into_vec()))
}

#[cfg(not(feature = "linux"))]
fn search_disk(
    _: &[u8],
    _: [Option<&[u8]>; 2],
) -> Outcome<(perfcore_core::symbols::NoFiles, perfcore_core::collections::Vec<u8>)> {
    Err(Error::NotBuilt("linux").into())
}

#[cfg_attr(not(feature = "linux"), allow(unused_variables))]
fn unusable(wanted: BinaryFile<'_>, miss: Miss) -> Failure {
    let failure = match miss {
        Miss::Unreadable(error @ Error::OutOfMemory) => return error.into(),
        Miss::Unreadable(error) => error.into(),
        Miss::OtherBuild { .. } => Failure::Fixed(
            PERFCORE_WRONG_FORMAT,
            "the file has another build ID; give the build that ran",
        ),
        Miss::Denied => Failure::Fixed(
            PERFCORE_SYSTEM_ERROR,
            "the file may not be read; run as a user who may read it",
        ),
        _ => Failure::Fixed(
            PERFCORE_SYSTEM_ERROR,
            "the file was not found; check `path`, or give a `symfs` that has it",
        ),
    };
    #[cfg(feature = "linux")]
    let failure = {
        let subject = match wanted {
            BinaryFile { path: [], build_id: Some(id), .. } => std::format!("build ID {id}"),
            BinaryFile { path: [], .. } => "`bytes`".into(),
            BinaryFile { path, .. } => std::format!("{}", perfcore_core::escape::Text(path)),
        };
        Failure::Described(failure.status(), std::format!("{subject}: {failure}"))
    };
    failure
}
