//! Gathers the files of one build, for a cache or an archive.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perfcore_core::bytes::file_name;
use perfcore_core::elf::{Elf, Section};
use perfcore_core::module::{Inode, ModuleId, ModuleKind, Modules};
use perfcore_core::symbols::{Locator, Miss, Request, Want, with_elf, with_image};
use perfcore_core::{Error, Heap, Source};

use super::{Build, DiskLocator, Options, Role, as_path};
use crate::file::FileSource;

/// Takes one of a build's files.
pub type Store<'a> = dyn FnMut(&Build, Role, &dyn Source) -> io::Result<()> + 'a;

/// Gives `store` every file that can be found for a module: its binary, decompressed, and its debug
/// file, or for the kernel its list of symbols. A module with no build ID has none.
///
/// Returns the reason if there was none. An error comes from `store`, or from lack of memory.
pub fn collect(
    locator: &mut dyn Locator,
    modules: &Modules,
    id: ModuleId,
    store: &mut Store<'_>,
) -> io::Result<Option<Miss>> {
    let Some(build_id) = modules.build_id(id) else { return Ok(Some(Miss::NotFound)) };
    let build = Build { id: build_id, path: as_path(modules.path(id)).to_owned() };
    let (mut failure, mut found_any) = (None, false);
    let mut take = |role, contents: &dyn Source| {
        found_any = true;
        failure = store(&build, role, contents).err();
        if failure.is_some() { Err(Error::Stopped) } else { Ok(true) }
    };
    let searched = search(locator, modules, id, &mut take);
    match failure {
        Some(failure) => Err(failure),
        None => searched.map(|miss| miss.filter(|_| !found_any)).map_err(io::Error::other),
    }
}

fn search(
    locator: &mut dyn Locator,
    modules: &Modules,
    id: ModuleId,
    take: &mut dyn FnMut(Role, &dyn Source) -> perfcore_core::Result<bool>,
) -> perfcore_core::Result<Option<Miss>> {
    let (heap, kind) = (&Heap::global(), modules[id].kind);
    let role = if matches!(kind, ModuleKind::Vdso { .. }) { Role::Vdso } else { Role::Binary };
    let mut known = 0;
    let miss = with_image(heap, locator, modules, id, Want::Binary, &mut |binary| {
        known = knowledge(binary);
        take(role, binary.source())
    })?;
    with_image(heap, locator, modules, id, Want::DebugFile, &mut |debug_file| {
        Ok(knowledge(debug_file) > known && take(Role::DebugFile, debug_file.source())?)
    })?;
    if matches!(kind, ModuleKind::Kernel { .. }) {
        let request = Request::new(modules, id, Want::Kallsyms);
        locator.search(&request, &mut |list| {
            Ok(shows_addresses(list) && take(Role::Kallsyms, list)?)
        })?;
    }
    Ok(miss)
}

/// Greater for a file that tells more about its code.
fn knowledge(file: &Elf<'_>) -> u8 {
    u8::from(file.full_symbols().is_some()) + u8::from(file.section(".debug_info").is_some())
}

/// A copy of kallsyms that was made without the right to see addresses has only zeros.
pub(super) fn shows_addresses(kallsyms: &dyn Source) -> bool {
    let mut start = [0; 4096];
    let len = kallsyms.read_at(0, &mut start).unwrap_or(0);
    let lines = start[..len].split(|&byte| byte == b'\n');
    lines.flat_map(|line| line.iter().take_while(|&&byte| byte != b' ')).any(|&digit| digit != b'0')
}

/// Gives `store` the ELF file at `path`, which may be a binary or a debug file. A binary's debug
/// file follows, if one can be found.
pub fn collect_file(path: &Path, store: &mut Store<'_>) -> io::Result<()> {
    let (heap, path) = (Heap::global(), path.canonicalize()?);
    let mut stored = None;
    with_elf(&heap, &FileSource::open(&path)?, &mut |file| {
        let is_missing = |it: &Section| it.is_code() && it.size != 0 && !it.has_contents();
        let lacks_code = file.sections().iter().any(is_missing);
        let role = if lacks_code { Role::DebugFile } else { Role::Binary };
        stored = file.build_id()?.map(|id| {
            let build = Build { id, path: path.clone() };
            store(&build, role, file.source()).map(|()| (build, knowledge(file)))
        });
        Ok(true)
    })
    .map_err(io::Error::other)?;
    let no_id = || io::Error::other("it has no build ID; link it with -Wl,--build-id");
    let (build, known) = stored.ok_or_else(no_id)??;
    let (mut modules, path) = (Modules::new(&heap), path.as_os_str().as_bytes());
    let mut outcome = Ok(());
    let locator = &mut DiskLocator::new(Options::default());
    let id = modules.add(ModuleKind::File(Inode::default()), path, file_name(path), Some(build.id));
    let id = id.map_err(io::Error::other)?;
    let searched = with_image(&heap, locator, &modules, id, Want::DebugFile, &mut |debug_file| {
        let tells_more = knowledge(debug_file) > known;
        if tells_more {
            outcome = store(&build, Role::DebugFile, debug_file.source());
        }
        Ok(tells_more)
    });
    searched.map_err(io::Error::other).and(outcome)
}
