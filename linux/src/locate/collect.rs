//! Gathers the files of one build, for a cache or an archive.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perfcore_core::bytes::file_name;
use perfcore_core::module::{Frame, Inode, ModuleId, ModuleKind, Modules};
use perfcore_core::resolve::Namer;
use perfcore_core::symbols::{Accept, Locator, Miss, Request, Want, with_elf, with_image};
use perfcore_core::{Error, Heap, Source};

use super::key::role_beside_binary;
use super::{Build, DiskLocator, Options, Role, as_path, knowledge};
use crate::file::FileSource;

/// Takes one of a build's files.
pub type Store<'a> = dyn FnMut(&Build, Role, &dyn Source) -> io::Result<()> + 'a;

/// Gives `store` every file that can be found for a module: its binary, decompressed, and its debug
/// file, or for the kernel its list of symbols.
///
/// Returns the reason if there was none. An error comes from `store`, or from lack of memory.
pub fn collect(
    locator: &mut dyn Locator,
    modules: &Modules,
    id: ModuleId,
    build: &Build,
    store: &mut Store<'_>,
) -> io::Result<Option<Miss>> {
    let (mut failure, mut found_any) = (None, false);
    let mut take = |role, contents: &dyn Source| {
        found_any = true;
        failure = store(build, role, contents).err();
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
    if modules.path(id).ends_with(b".apk") {
        // Its libraries are known only by their offsets in it.
        let request = Request::new(modules, id, Want::Binary);
        let held_back = locator.search(&request, &mut |apk| take(role, apk))?;
        return Ok(held_back.or(Some(Miss::NotFound)));
    }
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

/// Gives `store` the further files that the lines of `frames` need: `.dwo` and `.dwp` files, and
/// `dwz` supplements. The frames are in `build`, whose DWARF `namer` must not have read yet.
pub fn collect_dwarf(
    namer: &mut Namer<'_>,
    frames: &[Frame],
    build: &Build,
    store: &mut Store<'_>,
) -> io::Result<()> {
    let mut copier = DwarfCopier { locator: namer.locator, build, store, stored: Ok(()) };
    let visited = frames.iter().try_for_each(|&frame| {
        namer.symbolizer.locations(&mut copier, namer.machine.modules(), frame, &mut |_| Ok(()))
    });
    copier.stored.and(visited.map_err(io::Error::other))
}

/// Stores the further files of DWARF that the core accepts from another locator.
struct DwarfCopier<'a, 's> {
    locator: &'a mut dyn Locator,
    build: &'a Build,
    store: &'a mut Store<'s>,
    stored: io::Result<()>,
}

impl Locator for DwarfCopier<'_, '_> {
    fn search(
        &mut self,
        request: &Request<'_>,
        accept: &mut Accept<'_>,
    ) -> perfcore_core::Result<Option<Miss>> {
        let filed = match (request.want, request.build_id) {
            (Want::Binary | Want::DebugFile, _) => None,
            // Many binaries may share it.
            (Want::Supplement, Some(id)) => {
                Some((Build { id, path: as_path(request.link).to_owned() }, Role::DebugFile))
            }
            _ => role_beside_binary(request).map(|role| (self.build.clone(), role)),
        };
        self.locator.search(request, &mut |file| {
            let is_it = accept(file)?;
            if let Some((build, role)) = filed.as_ref().filter(|_| is_it) {
                self.stored = (self.store)(build, *role, file);
            }
            if self.stored.is_ok() { Ok(is_it) } else { Err(Error::Stopped) }
        })
    }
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
        let role = if file.lacks_code() { Role::DebugFile } else { Role::Binary };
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
