//! The cache of binaries by build ID, laid out as perf's `~/.debug` is.
//!
//! ```text
//! usr/bin/ls/abcdef…/elf          the binary; also `debug`, `vdso`, `kallsyms` and the other roles
//! .build-id/ab/cdef…  ->  ../../usr/bin/ls/abcdef…
//! ```

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use perfcore_core::elf::Elf;
use perfcore_core::module::{ModuleId, Modules};
use perfcore_core::symbols::{Accept, Locator, Miss, Request, Want, with_image};
use perfcore_core::{BuildId, Heap, Source};

use super::{beneath, build_id_in, fanned_out, spellings, storage, variable};
use crate::file::{FileSource, children, copy, is_same_file};
use crate::output::{Hidden, OutputFile, Replace};

const LINKS: &str = ".build-id";

/// Which of a build's files one is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A program, library, kernel or module.
    Binary,
    /// Its symbols and DWARF.
    DebugFile,
    /// The image of a vDSO.
    Vdso,
    /// A copy of `/proc/kallsyms`.
    Kallsyms,
    /// A binary with the same build ID whose code is at another offset, this one.
    Moved(u64),
    /// The DWARF that `dwz -5` shares with other files.
    Supplement,
    /// A `.dwo` file, by a hash of its path.
    SplitDwarf(u64),
    /// The `.dwp` file.
    DwarfPackage,
}

impl Role {
    /// The roles that perf knows too.
    pub const ALL: [Role; 4] = [Role::Binary, Role::DebugFile, Role::Vdso, Role::Kallsyms];

    /// The name of the file in its build's folder.
    pub fn file_name(self) -> String {
        match self {
            Role::Binary => "elf",
            Role::DebugFile => "debug",
            Role::Vdso => "vdso",
            Role::Kallsyms => "kallsyms",
            Role::Moved(offset) => return format!("elf-{offset:x}"),
            Role::Supplement => "sup",
            Role::SplitDwarf(hash) => return format!("dwo-{hash:x}"),
            Role::DwarfPackage => "dwp",
        }
        .to_owned()
    }

    /// The role of the file at `path` in a build's folder.
    pub(super) fn of(path: &Path) -> Option<Role> {
        let name = path.file_name()?.to_str()?;
        let number =
            name.get(4..).and_then(|digits| u64::from_str_radix(digits, 16).ok()).unwrap_or(0);
        let others =
            [Role::Moved(number), Role::Supplement, Role::SplitDwarf(number), Role::DwarfPackage];
        Role::ALL.into_iter().chain(others).find(|role| role.file_name() == name)
    }

    /// The role that lets `contents` lie beside a binary whose code is at `taken`.
    pub(super) fn beside(self, taken: Option<u64>, contents: &dyn Source) -> Role {
        let moved = taken
            .filter(|_| self == Role::Binary)
            .and_then(|taken| code_offset(contents).filter(|&offset| offset != taken));
        moved.map_or(self, Role::Moved)
    }
}

/// Where a binary's code starts in its file.
pub(super) fn code_offset(binary: &dyn Source) -> Option<u64> {
    let elf = Elf::parse(&Heap::global(), binary).ok().filter(|elf| !elf.is_relocatable())?;
    Some(elf.loads().find(|segment| segment.executable)?.offset.0)
}

/// One build of one binary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Build {
    /// Its ID.
    pub id: BuildId,
    /// The binary's path, or a name such as `[vdso]`. It may come from a recording.
    pub path: PathBuf,
}

impl Build {
    /// The build whose [`folder`](Self::folder) this is.
    pub(super) fn in_folder(folder: &Path) -> Option<Build> {
        let id = parse_id(folder.file_name()?.to_str()?)?;
        let path = folder.parent()?;
        let is_name = path.as_os_str().as_encoded_bytes().starts_with(b"[");
        Some(Build {
            id,
            path: if is_name { path.to_owned() } else { beneath(Path::new("/"), path) },
        })
    }

    /// The folder of its files, relative to a cache. It never leads out, or in among the links.
    pub(super) fn folder(&self) -> PathBuf {
        let path = beneath(Path::new(""), &self.path);
        let shelter = if path.starts_with(LINKS) { "_" } else { "" };
        Path::new(shelter).join(path).join(self.id.to_string())
    }

    /// The link to that folder, relative to a cache, and its target.
    pub(super) fn link(&self) -> (PathBuf, PathBuf) {
        (link_to(self.id), Path::new("../..").join(self.folder()))
    }
}

fn link_to(id: BuildId) -> PathBuf {
    Path::new(LINKS).join(fanned_out(id))
}

fn parse_id(text: &str) -> Option<BuildId> {
    let bytes =
        (0..text.len()).step_by(2).map(|at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok());
    BuildId::new(&bytes.collect::<Option<Vec<u8>>>()?).filter(|id| id.as_bytes().len() > 1)
}

/// A folder of binaries by build ID.
#[derive(Clone, Debug)]
pub struct Cache {
    root: PathBuf,
}

impl Cache {
    /// The cache in `root`, or else in `$PERF_BUILDID_DIR` or `~/.debug`. It need not exist.
    pub fn new(root: Option<PathBuf>) -> Option<Self> {
        let root = root
            .or_else(|| variable("PERF_BUILDID_DIR").map(PathBuf::from))
            .or_else(|| variable("HOME").map(|home| PathBuf::from(home).join(".debug")))?;
        Some(Cache { root })
    }

    /// The cache's folder.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where one of a build's files may be.
    pub(super) fn paths(&self, id: BuildId, role: Role) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for folder in spellings(id).map(|id| self.root.join(link_to(id))) {
            paths.push(folder.join(role.file_name()));
            if role == Role::Binary {
                let is_moved = |path: &PathBuf| matches!(Role::of(path), Some(Role::Moved(_)));
                paths.extend(children(&folder).into_iter().filter(is_moved));
            }
        }
        paths
    }

    /// Whether it has a binary that a module can use: of its build, and in its layout.
    pub fn has_binary(&self, modules: &Modules, id: ModuleId) -> bool {
        let any = &mut |_: &Elf<'_>| Ok(true);
        with_image(&Heap::global(), &mut Binaries(self), modules, id, Want::Binary, any) == Ok(None)
    }

    /// The role in which `contents` is stored. `patchelf` keeps the build ID, and neither its file
    /// nor the original can serve for the other, so both are kept.
    pub fn role_for(&self, id: BuildId, role: Role, contents: &dyn Source) -> Role {
        let cached = self.find(id, role).and_then(|path| FileSource::open(&path).ok());
        let cached = cached
            .filter(|file| role == Role::Binary && build_id_in(file).is_none_or(|it| it == id));
        role.beside(cached.and_then(|file| code_offset(&file)), contents)
    }

    /// One of a build's files, if the cache has it.
    pub fn find(&self, id: BuildId, role: Role) -> Option<PathBuf> {
        self.paths(id, role).into_iter().find(|path| path.is_file())
    }

    /// Every build, in order of its ID.
    pub fn builds(&self) -> Vec<Build> {
        let links = children(&self.root.join(LINKS)).into_iter().flat_map(|fan| children(&fan));
        links.filter_map(|link| self.follow(&link)).collect()
    }

    /// The build that a link leads to, if that is inside the cache.
    fn follow(&self, link: &Path) -> Option<Build> {
        let (target, root) = (link.canonicalize().ok()?, self.root.canonicalize().ok()?);
        Build::in_folder(target.strip_prefix(root).ok().filter(|_| target.is_dir())?)
    }

    /// Stores a copy of `contents`, in place of any that is there. If the ID is already known under
    /// another path, the file joins those.
    pub fn store(&self, build: &Build, role: Role, contents: &dyn Source) -> io::Result<()> {
        self.add(build, self.role_for(build.id, role, contents), &mut |path| {
            let mut file = OutputFile::create_here(path, Replace::Anything)?;
            copy(contents, &mut file)?;
            file.commit()
        })
    }

    /// Stores a hard link to `file`, which is at the build's path. Fails where that is not safe.
    pub(crate) fn link(&self, build: &Build, file: &FileSource) -> io::Result<()> {
        if !storage::is_safe_to_link(&build.path, file.file()) {
            return Err(ErrorKind::Unsupported.into());
        }
        self.add(build, self.role_for(build.id, Role::Binary, file), &mut |path| {
            let (link, ()) = Hidden::make(path, &mut |name| fs::hard_link(&build.path, name))?;
            // In a container, the path stands for another file than it does here.
            match is_same_file(&link.name.symlink_metadata()?, &file.file().metadata()?) {
                true => link.rename(),
                false => Err(ErrorKind::NotFound.into()),
            }
        })
    }

    /// Has `make` put one of a build's files at the path that it is given.
    fn add(
        &self,
        build: &Build,
        role: Role,
        make: &mut dyn FnMut(&Path) -> io::Result<()>,
    ) -> io::Result<()> {
        let known = self.follow(&self.root.join(link_to(build.id)));
        let folder = self.make_folder(&known.as_ref().unwrap_or(build).folder())?;
        make(&folder.join(role.file_name())).inspect_err(|_| self.remove_if_empty(&folder))?;
        if known.is_none() {
            let (link, target) = build.link();
            self.make_folder(link.parent().unwrap_or(&link))?;
            ignore_absence(fs::remove_file(self.root.join(&link)))?;
            symlink(target, self.root.join(link))?;
        }
        Ok(())
    }

    /// Makes a folder inside the cache. It follows no link, since one might lead out. The folder is
    /// private, since its name tells what was run.
    fn make_folder(&self, inside: &Path) -> io::Result<PathBuf> {
        DirBuilder::new().mode(0o700).recursive(true).create(&self.root)?;
        let mut folder = self.root.clone();
        for name in inside {
            folder.push(name);
            match DirBuilder::new().mode(0o700).create(&folder) {
                Err(_) if folder.symlink_metadata().is_ok_and(|found| found.is_dir()) => {}
                result => result?,
            }
        }
        Ok(folder)
    }

    /// Removes all of a build's files. Returns whether the cache had it.
    pub fn remove(&self, id: BuildId) -> io::Result<bool> {
        let link = self.root.join(link_to(id));
        let Some(build) = self.follow(&link) else { return Ok(false) };
        let folder = self.root.join(build.folder());
        fs::remove_file(link)?;
        // Another build's path may lead through this folder, so only files go.
        for path in children(&folder).iter().filter(|path| !path.is_dir()) {
            fs::remove_file(path)?;
        }
        self.remove_if_empty(&folder);
        Ok(true)
    }

    /// Removes a folder inside the cache and those above it, as far as they are empty.
    fn remove_if_empty(&self, folder: &Path) {
        _ = folder
            .ancestors()
            .take_while(|folder| *folder != self.root)
            .try_for_each(fs::remove_dir);
    }
}

/// Offers the binaries of one cache, and nothing else.
struct Binaries<'a>(&'a Cache);

impl Locator for Binaries<'_> {
    fn search(
        &mut self,
        request: &Request<'_>,
        accept: &mut Accept<'_>,
    ) -> perfcore_core::Result<Option<Miss>> {
        for path in request.build_id.iter().flat_map(|&id| self.0.paths(id, Role::Binary)) {
            if FileSource::open(&path).map_or(Ok(false), |file| accept(&file))? {
                break;
            }
        }
        Ok(None)
    }
}

fn ignore_absence(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
