//! The paths at which a wanted file may be.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use perfcore_core::BuildId;
use perfcore_core::module::ModuleKind;
use perfcore_core::symbols::{Request, Want};

use super::debuginfod::{self, Servers};
use super::jit::{ANDROID_FOLDERS, JitProcess};
use super::running::{self, module_key};
use super::symfs::SymfsIndex;
use super::{
    Cache, Options, Role, as_path, beneath, fanned_out, key, name_of, recorded_path, spellings,
    uncompressed,
};
use crate::advice::is_android;
use crate::file::{children, mapped_range, with_suffix};

const DEBUG_ROOT: &str = "usr/lib/debug";
const MODULE_ROOTS: [&str; 3] = ["lib/modules", "usr/lib/modules", "vendor/lib/modules"];
/// Deeper than any tree of modules.
const DEPTH_LIMIT: usize = 12;

/// Knows where systems, packages and perf put files.
#[derive(Debug)]
pub(super) struct Candidates {
    pub options: Options,
    cache: Option<Cache>,
    /// Every installed kernel module by its name. Listed only if one is not at its recorded path.
    modules: OnceCell<HashMap<Vec<u8>, Vec<PathBuf>>>,
    /// Made only if a file is in none of the usual places.
    pub symfs_index: OnceCell<SymfsIndex>,
    pub servers: Option<Servers>,
    fingerprint: OnceCell<Option<u64>>,
}

impl Candidates {
    pub fn new(options: Options) -> Self {
        let cache = Cache::new(options.buildid_dir.clone());
        let (modules, symfs_index, fingerprint) = Default::default();
        Candidates { options, cache, modules, symfs_index, servers: None, fingerprint }
    }

    /// The paths for a request, best first.
    pub fn paths<'a>(&'a self, request: &'a Request<'_>) -> impl Iterator<Item = PathBuf> + 'a {
        let likely = match (request.want, request.kind) {
            (Want::Binary, ModuleKind::Kernel { .. }) => self.kernels(request),
            (Want::Binary, ModuleKind::Vdso { .. }) => {
                self.cached(request, &[Role::Vdso, Role::Binary])
            }
            (Want::Binary, ModuleKind::File(_) | ModuleKind::KernelModule { .. }) => {
                self.binaries(request)
            }
            (Want::Binary, _) => Vec::new(),
            (Want::DebugFile, _) => self.debug_files(request),
            (Want::Supplement | Want::SplitDwarf, _) => self.linked_files(request),
            (Want::DwarfPackage, _) => self.packages(request),
            (Want::Kallsyms, _) => self.kallsyms(request),
            (Want::JitMap | Want::JitDump, _) => self.jit_files(request),
        };
        // Each of these costs more than the one before, and is tried only if that has failed.
        let further: &[fn(&Self, &Request<'_>) -> Vec<PathBuf>] = &[
            Self::installed_modules,
            Self::anywhere_in_symfs,
            Self::debuginfod_files,
            Self::downloads,
        ];
        // With no anchor, an image that nobody has vouched for cannot be placed.
        let is_unplaced = matches!(request.kind, ModuleKind::Kernel { anchor_address: 0, .. });
        let further = if is_unplaced { &[] } else { further };
        [self.archived(request), likely]
            .concat()
            .into_iter()
            .chain(further.iter().flat_map(|paths| paths(self, request)))
    }

    /// What a cache files a module under: its build ID, or else one that stands in for it.
    pub fn cache_key(&self, request: &Request<'_>) -> Option<BuildId> {
        let fingerprint = || key::fingerprint(&self.options.recording_file()?);
        (request.module_build_id)
            .or_else(|| key::stand_in((*self.fingerprint.get_or_init(fingerprint))?, request))
    }

    /// Where `archive` has put a file that has no build ID to be found by.
    pub fn archived(&self, request: &Request<'_>) -> Vec<PathBuf> {
        let filed = key::role_beside_binary(request)
            .and_then(|role| Some((self.cache_key(request)?, role)));
        filed.map_or_else(Vec::new, |(key, role)| self.in_caches(key, &[role]))
    }

    fn anywhere_in_symfs(&self, request: &Request<'_>) -> Vec<PathBuf> {
        if !SymfsIndex::can_serve(request) {
            return Vec::new();
        }
        self.symfs_index
            .get_or_init(|| SymfsIndex::of(&self.options.symfs_folders()))
            .paths(request)
    }

    fn debuginfod_files(&self, request: &Request<'_>) -> Vec<PathBuf> {
        Vec::from_iter(debuginfod::cached(request))
    }

    fn downloads(&self, request: &Request<'_>) -> Vec<PathBuf> {
        let is_kernel = !matches!(request.kind, ModuleKind::File(_) | ModuleKind::Vdso { .. });
        // A kernel's image has hundreds of megabytes, and a list of its symbols gives the same names.
        let has_list = || {
            self.kallsyms(request).iter().any(|list| list.exists())
                || running::has_symbols_for(request)
        };
        let servers = self.servers.as_ref().filter(|_| !(is_kernel && has_list()));
        Vec::from_iter(servers.and_then(|servers| servers.download(request)))
    }

    /// The folders that stand for the recorded system's root.
    fn system_roots(&self) -> Vec<&Path> {
        let folders = self.options.symfs_folders();
        if folders.is_empty() { vec![self.root()] } else { folders }
    }

    fn root(&self) -> &Path {
        self.options.symfs.as_deref().unwrap_or(Path::new("/"))
    }

    /// The folders that may be the recorded process's root.
    fn roots(&self, request: &Request<'_>) -> Vec<PathBuf> {
        let process = request.pid.filter(|_| self.options.symfs.is_none());
        let process = process.map(|pid| PathBuf::from(format!("/proc/{pid}/root")));
        self.system_roots().into_iter().map(Path::to_owned).chain(process).collect()
    }

    fn in_roots(&self, request: &Request<'_>, path: &Path) -> Vec<PathBuf> {
        self.roots(request).iter().map(|root| beneath(root, path)).collect()
    }

    /// Where a file would be if each symfs were a folder of loose files.
    fn loose(&self, name: impl AsRef<Path>) -> Vec<PathBuf> {
        self.options.symfs_folders().iter().map(|symfs| beneath(symfs, name.as_ref())).collect()
    }

    fn caches(&self) -> impl Iterator<Item = Cache> {
        self.loose(".debug")
            .into_iter()
            .filter_map(|root| Cache::new(Some(root)))
            .chain(self.cache.clone())
    }

    fn cached(&self, request: &Request<'_>, roles: &[Role]) -> Vec<PathBuf> {
        request.build_id.map_or_else(Vec::new, |id| self.in_caches(id, roles))
    }

    fn in_caches(&self, id: BuildId, roles: &[Role]) -> Vec<PathBuf> {
        let in_cache = |cache: Cache| roles.iter().flat_map(move |&role| cache.paths(id, role));
        self.caches().flat_map(in_cache).collect()
    }

    /// The places where debug packages put files by build ID.
    fn packaged(&self, request: &Request<'_>) -> Vec<PathBuf> {
        let mut roots = self.roots(request);
        // The ID proves a file right, so this machine's packages may serve another machine.
        roots.extend(self.options.symfs.is_some().then(|| PathBuf::from("/")));
        let mut paths = Vec::new();
        for id in request.build_id.into_iter().flat_map(spellings) {
            let name = format!("{DEBUG_ROOT}/.build-id/{}.debug", fanned_out(id));
            paths.extend(roots.iter().map(|root| root.join(&name)));
        }
        paths
    }

    fn binaries(&self, request: &Request<'_>) -> Vec<PathBuf> {
        let path = recorded_path(request);
        let mut paths = Vec::new();
        if path.is_absolute() {
            paths = self.in_roots(request, path);
        }
        if self.options.symfs.is_some() {
            if path.is_relative() {
                paths = self.loose(path);
            }
            // A folder of loose files will do, if the build ID can tell them apart.
            let name = path.file_name().filter(|_| request.build_id.is_some());
            paths.extend(name.into_iter().flat_map(|name| self.loose(name)));
        } else if let Some(pid) = request.pid {
            paths.extend(still_mapped(pid, path));
        }
        paths.extend(self.cached(request, &[Role::Binary]));
        paths
    }

    fn kernels(&self, request: &Request<'_>) -> Vec<PathBuf> {
        let mut paths = Vec::from_iter(self.options.vmlinux.clone());
        if request.build_id.is_none() || request.origin.anchor_address == 0 {
            return paths;
        }
        paths.extend(self.cached(request, &[Role::Binary, Role::DebugFile]));
        paths.extend(self.packaged(request));
        paths.extend(self.options.symfs.is_none().then(|| "vmlinux".into()));
        paths.extend(self.loose("vmlinux"));
        paths.extend(self.in_roots(request, recorded_path(request)));
        for root in self.system_roots().iter().flat_map(|root| [root.into(), root.join(DEBUG_ROOT)])
        {
            let is_kernel = |path: &PathBuf| name_of(path).starts_with(b"vmlinux");
            paths.extend(children(&root.join("boot")).into_iter().filter(is_kernel));
            for release in children(&root.join("lib/modules")) {
                paths.extend([release.join("vmlinux"), release.join("build/vmlinux")]);
            }
        }
        paths
    }

    fn debug_files(&self, request: &Request<'_>) -> Vec<PathBuf> {
        let mut paths = self.packaged(request);
        paths.extend(self.cached(request, &[Role::DebugFile, Role::Binary]));
        let path = recorded_path(request);
        let folder = path.parent().unwrap_or(path);
        for root in self.roots(request) {
            let mirror = beneath(&root.join(DEBUG_ROOT), path);
            if let Some(link) = as_path(request.link).file_name() {
                let beside = beneath(&root, folder);
                paths.extend([beside.join(link), beside.join(".debug").join(link)]);
                paths.push(mirror.with_file_name(link));
                paths.extend(self.loose(link));
            }
            let mirror = uncompressed(&mirror).to_owned();
            paths.extend([
                with_suffix(&beneath(&root, path), ".debug"),
                with_suffix(&mirror, ".debug"),
            ]);
            paths.push(mirror);
        }
        paths
    }

    fn linked_files(&self, request: &Request<'_>) -> Vec<PathBuf> {
        let (binary, link) = (recorded_path(request), as_path(request.link));
        let folder = binary.parent().unwrap_or(binary);
        let mut paths = self.packaged(request);
        paths.extend(self.cached(request, &[Role::DebugFile, Role::Binary]));
        paths.extend(self.in_roots(request, &folder.join(link)));
        if let Some(name) = link.file_name() {
            paths.extend(self.in_roots(request, &folder.join(name)));
            paths.extend(self.in_roots(request, &Path::new(DEBUG_ROOT).join(".dwz").join(name)));
            paths.extend(self.loose(name));
        }
        // An ID proves these too, and this may be the machine that built for the recorded one.
        paths.extend(link.is_absolute().then(|| link.to_owned()));
        paths
    }

    fn packages(&self, request: &Request<'_>) -> Vec<PathBuf> {
        let package = with_suffix(recorded_path(request), ".dwp");
        let mut paths = self.in_roots(request, &package);
        paths.extend(self.in_roots(request, &beneath(Path::new(DEBUG_ROOT), &package)));
        paths
    }

    /// Copies of kallsyms. The running kernel's own is not among them.
    fn kallsyms(&self, request: &Request<'_>) -> Vec<PathBuf> {
        let mut paths = Vec::from_iter(self.options.kallsyms.clone());
        paths.extend(self.options.kcore_dir().map(|folder| folder.join("kallsyms")));
        // A copy is filed under the kernel's ID, which says nothing about a module in it.
        if matches!(request.kind, ModuleKind::Kernel { anchor_address: 1.., .. }) {
            paths.extend(self.cached(request, &[Role::Kallsyms]));
        }
        paths
    }

    fn jit_files(&self, request: &Request<'_>) -> Vec<PathBuf> {
        let path = recorded_path(request);
        let mut paths = Vec::new();
        let is_own_map = request.want == Want::JitMap && self.options.symfs.is_none();
        if let Some(process) = is_own_map.then(|| JitProcess::running_for(request)).flatten() {
            for folder in process.map_folders() {
                paths.push(process.in_root(&folder).join(process.map_name()));
            }
        }
        paths.extend(self.in_roots(request, path));
        if let Some(name) = path.file_name().filter(|_| is_own_map && is_android()) {
            paths.extend(ANDROID_FOLDERS.map(|folder| Path::new(folder).join(name)));
        }
        paths.extend(path.file_name().into_iter().flat_map(|name| self.loose(name)));
        paths
    }

    fn installed_modules(&self, request: &Request<'_>) -> Vec<PathBuf> {
        let is_module = matches!(request.kind, ModuleKind::KernelModule { .. });
        let may_check = request.build_id.is_some();
        if !is_module || request.want != Want::Binary || !may_check && self.options.symfs.is_none()
        {
            return Vec::new();
        }
        let modules = self.modules.get_or_init(|| {
            let mut modules = HashMap::new();
            let in_root = |root: &Path| MODULE_ROOTS.map(|folder| root.join(folder).canonicalize());
            let mut roots: Vec<_> =
                self.system_roots().into_iter().flat_map(in_root).flatten().collect();
            roots.dedup();
            roots.iter().for_each(|root| list_modules(root, DEPTH_LIMIT, &mut modules));
            self.options
                .symfs_folders()
                .iter()
                .for_each(|symfs| list_modules(symfs, 0, &mut modules));
            modules
        });
        let paths = modules.get(&module_key(request.name));
        paths.filter(|paths| may_check || paths.len() == 1).cloned().unwrap_or_default()
    }
}

/// The ways to a deleted file that a live process still has mapped.
fn still_mapped(pid: u32, path: &Path) -> Vec<PathBuf> {
    let Ok(maps) = fs::read(format!("/proc/{pid}/maps")) else { return Vec::new() };
    let ending = [b" ", path.as_os_str().as_bytes(), b" (deleted)"].concat();
    // Unlike the lines, the links are named with no leading zeros.
    let link = |(start, end): (u64, u64)| format!("/proc/{pid}/map_files/{start:x}-{end:x}").into();
    let lines = maps.split(|&byte| byte == b'\n').filter(|line| line.ends_with(&ending));
    let mut paths: Vec<_> = lines.filter_map(mapped_range).map(link).collect();
    // Those links need privilege, and this one does not.
    let program = PathBuf::from(format!("/proc/{pid}/exe"));
    if program.read_link().is_ok_and(|target| target.as_os_str().as_bytes() == &ending[1..]) {
        paths.push(program);
    }
    paths
}

fn list_modules(folder: &Path, depth: usize, modules: &mut HashMap<Vec<u8>, Vec<PathBuf>>) {
    for path in children(folder) {
        if uncompressed(&path).extension().is_some_and(|extension| extension == "ko") {
            modules.entry(module_key(name_of(&path))).or_default().push(path);
        } else if depth > 0 && path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            list_modules(&path, depth - 1, modules);
        }
    }
}
