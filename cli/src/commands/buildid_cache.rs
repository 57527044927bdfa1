//! `perfcore buildid-cache`.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perfcore_core::escape::Text;
use perfcore_core::module::ModuleKind;
use perfcore_linux::file::shown;
use perfcore_linux::locate::{self, Cache, Role};

use crate::binaries::cache;
use crate::failure::{Failure, Result};
use crate::options::{Arguments, Command, Flag};
use crate::output;
use crate::recording;
use perfcore::{Input, Recording};

pub static COMMAND: Command = Command {
    name: "buildid-cache",
    summary: "Keep binaries by build ID, so that recordings outlive their next build",
    operands: "",
    runs_program: false,
    flags: &[&[
        Flag::new("add", "Add binaries or debug files").short('a').value("FILE,…"),
        Flag::new("update", "Add files, in place of the cached ones").short('u').value("FILE,…"),
        Flag::new("remove", "Remove the builds that these files are").short('r').value("FILE,…"),
        Flag::new("purge", "Remove every build of these paths").short('p').value("FILE,…"),
        Flag::new("purge-all", "Remove every build").short('P'),
        Flag::new("list", "List the cached builds").short('l'),
        Flag::new("missing", "List a recording's builds that are not cached")
            .short('M')
            .value("FILE"),
        Flag::new("buildid-dir", "The cache of binaries (default: ~/.debug)").value("DIR"),
        Flag::ignored("force").short('f'),
        Flag::ignored("verbose").short('v'),
    ]],
    run,
};

type Change = fn(&Cache, &Path) -> io::Result<()>;

const CHANGES: [(&str, Change); 4] =
    [("add", add), ("update", update), ("remove", remove), ("purge", purge)];

fn run(arguments: &Arguments) -> Result<u8> {
    let actions = CHANGES.iter().map(|(flag, _)| *flag).chain(["purge-all", "list", "missing"]);
    if !actions.into_iter().any(|flag| arguments.has(flag)) {
        return Err(arguments.wrong_call("say what to do, as with -a FILE or -l"));
    }
    let (cache, mut status) = (cache(arguments)?, 0);
    if arguments.has("purge-all") {
        let removed = cache.builds().iter().try_for_each(|build| cache.remove(build.id).map(drop));
        removed.map_err(Failure::io(cache.root()))?;
    }
    for (flag, change) in CHANGES {
        for path in arguments.values(flag).flat_map(paths) {
            // One bad file does not keep the others out.
            if let Err(Failure::NoResult(message)) = change(&cache, path).map_err(Failure::io(path))
            {
                output::say(message);
                status = 1;
            }
        }
    }
    let mut out = output::stdout();
    if let Some(path) = arguments.path("missing") {
        write_missing(&mut out, &cache, recording::with_input(Input::open(&path)?, arguments)?)?;
    }
    for build in if arguments.has("list") { cache.builds() } else { Vec::new() } {
        writeln!(out, "{} {}", build.id, shown(&build.path))?;
    }
    out.flush()?;
    Ok(status)
}

/// Commas separate paths, unless the whole names a file.
fn paths(list: &OsStr) -> impl Iterator<Item = &Path> {
    let is_one = Path::new(list).exists();
    let parts = list.as_bytes().split(move |&byte| byte == b',' && !is_one);
    parts.map(|part| Path::new(OsStr::from_bytes(part)))
}

/// Nothing that is cached is lost. Of a stripped and a whole copy of a build, the larger is the one
/// with symbols, and can serve as the other's debug file.
fn add(cache: &Cache, path: &Path) -> io::Result<()> {
    locate::collect_file(path, &mut |build, role, contents| {
        let role = cache.role_for(build.id, role, contents);
        let size = |role| Some(cache.find(build.id, role)?.metadata().ok()?.len());
        match (size(role), size(Role::DebugFile)) {
            (None, _) => cache.store(build, role, contents),
            (Some(cached), None) if cached < contents.size() => {
                cache.store(build, Role::DebugFile, contents)
            }
            _ => Ok(()),
        }
    })
}

fn update(cache: &Cache, path: &Path) -> io::Result<()> {
    locate::collect_file(path, &mut |build, role, contents| cache.store(build, role, contents))
}

fn remove(cache: &Cache, path: &Path) -> io::Result<()> {
    let unknown = || io::Error::other("its build ID cannot be read; --purge removes by path");
    let is_removed = cache.remove(locate::build_id_of(path).ok_or_else(unknown)?)?;
    if is_removed { Ok(()) } else { Err(not_cached()) }
}

fn purge(cache: &Cache, path: &Path) -> io::Result<()> {
    let spellings = [path.to_owned(), path.canonicalize().or_else(|_| std::path::absolute(path))?];
    let mut builds = cache.builds();
    builds.retain(|build| spellings.contains(&build.path));
    builds.iter().try_for_each(|build| cache.remove(build.id).map(drop))?;
    if builds.is_empty() { Err(not_cached()) } else { Ok(()) }
}

fn not_cached() -> io::Error {
    io::Error::other("it is not in the cache; --list shows what is")
}

fn write_missing(out: &mut dyn Write, cache: &Cache, mut recording: Recording) -> Result<()> {
    let (hit, mut seen) = (recording.sampled_modules()?, HashSet::new());
    recording.warnings().for_each(output::warn);
    let modules = recording.session.machine().modules();
    for (id, build_id) in hit.into_iter().filter_map(|id| Some((id, modules.build_id(id)?))) {
        let is_cached = match modules[id].kind {
            ModuleKind::File(_) => cache.has_binary(modules, id),
            _ => Role::ALL.iter().any(|&role| cache.find(build_id, role).is_some()),
        };
        if !is_cached && seen.insert(build_id) {
            writeln!(out, "{build_id} {}", Text(modules.path(id)))?;
        }
    }
    Ok(())
}
