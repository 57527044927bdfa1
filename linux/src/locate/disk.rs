//! The locator that searches this machine.

use std::fs::{File, Metadata};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use perfcore_core::elf::Elf;
use perfcore_core::format::Mmap;
use perfcore_core::machine::is_generated;
use perfcore_core::module::{Circumstances, Identity, Inode, ModuleId, ModuleKind, Modules};
use perfcore_core::symbols::{Accept, KeptFile, Locator, Miss, Request, Want, with_image};
use perfcore_core::{BuildId, Heap, Result, Source, Warning, WarningKind};

use super::candidates::Candidates;
use super::debuginfod::Servers;
use super::inode::{birth_time, change_time, has_inode};
use super::jit::{self, JitProcess};
use super::running::{self, WithStubs};
use super::watched::{Search, Watched};
use super::{HeldFiles, build_id_of, key, recorded_path, vdso_build_id, vdso_image};
use crate::file::{FileSource, children, is_same_file};
use crate::sys;

/// Well below the usual limit on open files.
const KEPT_LIMIT: usize = 64;
/// The most unverified files that get a warning of their own.
const MOST_LISTED: usize = 8;

/// Where to search.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// A folder that stands for the root of the recorded system.
    pub symfs: Option<PathBuf>,
    /// Further such folders, which are searched after it.
    pub more_symfs: Vec<PathBuf>,
    /// The kernel image.
    pub vmlinux: Option<PathBuf>,
    /// A copy of the recorded system's `/proc/kallsyms`.
    pub kallsyms: Option<PathBuf>,
    /// The cache of binaries, if it is not `$PERF_BUILDID_DIR` or `~/.debug`.
    pub buildid_dir: Option<PathBuf>,
    /// The recording's own file. Its times show which binaries were replaced during or after it.
    pub recording: Option<PathBuf>,
    /// Where several files are read as one, all of them. Each has those times for its own binaries.
    pub parts: Vec<PathBuf>,
}

impl Options {
    /// Every `--symfs`, in order.
    pub fn symfs_folders(&self) -> Vec<&Path> {
        self.symfs.iter().chain(&self.more_symfs).map(PathBuf::as_path).collect()
    }

    /// The recording, or the file with its header if it is a folder.
    pub fn recording_file(&self) -> Option<PathBuf> {
        let path = self.recording.as_ref()?;
        Some(if path.is_dir() { path.join("data") } else { path.clone() })
    }

    /// Where `perf record --kcore` has put copies of `/proc/kcore`, `kallsyms` and `modules`.
    pub fn kcore_dir(&self) -> Option<PathBuf> {
        Some(self.recording.as_ref()?.join("kcore_dir")).filter(|folder| folder.is_dir())
    }

    /// The advice that has been followed already.
    pub fn circumstances(&self) -> Circumstances {
        Circumstances {
            has_symfs: self.symfs.is_some(),
            has_vmlinux: self.vmlinux.is_some(),
            has_kallsyms: self.kallsyms.is_some(),
            ..Circumstances::default()
        }
    }
}

/// Finds files on disk, in `/proc` and in the cache.
#[derive(Debug)]
pub struct DiskLocator {
    candidates: Candidates,
    recording: Option<Metadata>,
    began: Option<SystemTime>,
    is_recorders: bool,
    /// Whether it has been shown mappings of the running system.
    is_live: bool,
    /// The clock of the times at which those were made.
    clock: libc::clockid_t,
    /// The build ID of this process's vDSO, once it has been read.
    vdso: Option<Option<BuildId>>,
    /// The files that were got hold of as they were mapped, which come before all others.
    pub held: Option<HeldFiles>,
    accepted: Option<(ModuleId, FileSource)>,
    kept: Vec<Option<(ModuleId, FileSource)>>,
    /// The places in `kept` before this one belong to other locators.
    first_place: usize,
    watched: Watched,
    /// The binaries that were used with nothing to prove them right, in order.
    unverified: Vec<PathBuf>,
}

impl DiskLocator {
    /// A locator that has opened nothing yet.
    pub fn new(options: Options) -> Self {
        let recording = options.recording_file().and_then(|path| path.metadata().ok());
        let recording = recording.filter(Metadata::is_file);
        let began = options.recording_file().as_deref().and_then(birth_time);
        let candidates = Candidates::new(options);
        DiskLocator {
            candidates,
            recording,
            began,
            is_recorders: false,
            is_live: false,
            clock: libc::CLOCK_MONOTONIC,
            vdso: None,
            watched: Watched::default(),
            held: None,
            accepted: None,
            kept: Vec::new(),
            first_place: 0,
            unverified: Vec::new(),
        }
    }

    /// Gets ready for a sampler whose times are by `clock`. Files are held open from the moment that
    /// they are mapped, unless a symfs stands in for them.
    pub fn follow_sampler(&mut self, clock: libc::clockid_t) {
        self.clock = clock;
        self.held = self.candidates.options.symfs.is_none().then(HeldFiles::default);
    }

    /// What the monotonic clock showed at a time of the sampler's.
    fn monotonic(&self, time: u64) -> u64 {
        if self.clock == libc::CLOCK_MONOTONIC || time == 0 {
            return time;
        }
        let age = sys::clock(self.clock).saturating_sub(Duration::from_nanos(time));
        sys::clock(libc::CLOCK_MONOTONIC).saturating_sub(age).as_nanos() as u64
    }

    /// Runs `debuginfod-find` for the files that are nowhere else, if `DEBUGINFOD_URLS` is set.
    /// A search may then take minutes.
    pub fn allow_downloads(&mut self) {
        self.candidates.servers = Servers::new();
    }

    /// Whether it may download files.
    pub fn downloads(&self) -> bool {
        self.candidates.servers.is_some()
    }

    /// Warns of the files that `other` has used, as of its own.
    pub fn adopt_warnings(&mut self, other: &DiskLocator) {
        for path in &other.unverified {
            if let Err(at) = self.unverified.binary_search(path) {
                self.unverified.insert(at, path.clone());
            }
        }
    }

    /// Starts no download while `is_paused`.
    pub fn pause_downloads(&self, is_paused: bool) {
        self.candidates.servers.iter().for_each(|servers| servers.is_paused.set(is_paused));
    }

    /// What a cache files a module under. `None` if it has no build ID, and nothing can stand in.
    pub fn cache_key(&self, request: &Request<'_>) -> Option<BuildId> {
        self.candidates.cache_key(request)
    }

    /// What was doubtful or left undone in the searches so far.
    pub fn warnings(&self) -> Vec<Warning<'_>> {
        let Candidates { symfs_index, servers, .. } = &self.candidates;
        let mut warnings = Vec::new();
        if let Some(folder) = symfs_index.get().and_then(|index| index.too_large.as_ref()) {
            warnings.push(Warning::new(
                WarningKind::SymfsTooLarge,
                folder.as_os_str().as_bytes(),
                0,
            ));
        }
        let failure = servers.as_ref().and_then(|servers| servers.failure.get());
        warnings.extend(failure.map(|kind| Warning::new(kind, b"", 0)));
        for (path, place) in self.unverified.iter().zip(1..=MOST_LISTED) {
            let others = if place == MOST_LISTED { self.unverified.len() - place } else { 0 };
            warnings.push(Warning::new(
                WarningKind::Unverified,
                path.as_os_str().as_bytes(),
                1 + others as u64,
            ));
        }
        warnings
    }

    /// A locator for a recorder, whose samples need no proof of their origin. It takes the kernel's
    /// names only from kallsyms, which is always right and needs no decompressing.
    pub fn for_recorder() -> Self {
        let held = Some(HeldFiles::default());
        DiskLocator { held, is_recorders: true, ..Self::new(Options::default()) }
    }

    /// The first file that may be the binary of a module, and that `is_it`.
    pub(crate) fn open_binary(
        &mut self,
        modules: &Modules,
        id: ModuleId,
        is_it: &mut dyn FnMut(&dyn Source) -> bool,
    ) -> Option<FileSource> {
        let visit = &mut |binary: &Elf<'_>| Ok(is_it(binary.source()));
        with_image(&Heap::global(), self, modules, id, Want::Binary, visit).ok()?;
        Some(self.accepted.take()?.1)
    }

    /// Whether a perf map or a jitdump is not that of the recorded process.
    fn is_foreign(&self, request: &Request<'_>, file: &FileSource) -> bool {
        let is_jits = matches!(request.want, Want::JitMap | Want::JitDump);
        if !is_jits || self.candidates.options.symfs.is_some() {
            return false;
        }
        let held = self.held.as_ref().and_then(|held| held.jit_process(request));
        let process = held.or_else(|| JitProcess::running_for(request));
        let recording = self.recording.as_ref().map(|about| (about, self.began));
        let inode = self.recorded_inode(request);
        file.file().metadata().is_ok_and(|about| {
            inode.is_some_and(|inode| inode.number as u32 != about.ino() as u32)
                || jit::is_foreign(request, &about, process, recording)
                || self.is_live && self.is_successors(request, &about)
        })
    }

    /// Whether a perf map is that of a later process which got the same number.
    fn is_successors(&self, request: &Request<'_>, map: &Metadata) -> bool {
        request.want == Want::JitMap
            && JitProcess::running_for(request).is_some_and(|it| it.has_taken_over(request, map))
    }

    /// Whether a binary of the running system is no longer as it was when it was mapped.
    fn has_other_stamp(&self, request: &Request<'_>, file: &FileSource) -> bool {
        request.want == Want::Binary
            && request.stamp != 0
            && request.build_id.is_none()
            && matches!(request.kind, ModuleKind::File(_))
            && self.candidates.options.symfs.is_none()
            && key::stamp(file) != request.stamp
    }

    /// The inode that a wanted binary had, where that can be compared with those of this machine.
    fn recorded_inode(&self, request: &Request<'_>) -> Option<Inode> {
        let ModuleKind::File(inode) = request.kind else { return None };
        (inode.number != 0 && self.candidates.options.symfs.is_none()).then_some(inode)
    }

    /// Whether a binary has no build ID or digest to check, and did not come in this recording's archive.
    fn is_unchecked(&self, request: &Request<'_>, path: &Path) -> bool {
        request.want == Want::Binary
            && request.build_id.is_none()
            && request.digest().is_none()
            && !self.candidates.archived(request).iter().any(|archived| archived == path)
    }

    /// Whether a file was written after the recording.
    fn is_newer(&self, file: &Metadata) -> bool {
        let ended = self.recording.as_ref().and_then(|recording| recording.modified().ok());
        ended.zip(file.modified().ok()).is_some_and(|(end, written)| written > end)
    }

    /// Whether nothing ties a binary to the recording but its path.
    fn is_unverified(&self, request: &Request<'_>, path: &Path) -> bool {
        let is_recorded_file = || match request.kind {
            ModuleKind::File(inode @ Inode { number: 1.., .. }) => {
                has_inode(path, inode, self.began)
                    && path.metadata().is_ok_and(|it| !self.is_newer(&it))
            }
            _ => false,
        };
        self.is_unchecked(request, path) && !is_recorded_file()
    }

    /// Whether a binary with no build ID to check is known not to be the one that ran.
    fn is_stale(&self, request: &Request<'_>, path: &Path) -> bool {
        if !self.is_unchecked(request, path) || self.candidates.options.symfs.is_some() {
            return false;
        }
        let Ok(found) = path.metadata() else { return false };
        self.is_newer(&found)
            || match self.recorded_inode(request) {
                Some(inode) => !has_inode(path, inode, self.began),
                None => {
                    request.path.ends_with(b" (deleted)")
                        && recorded_path(request)
                            .metadata()
                            .is_ok_and(|it| is_same_file(&it, &found))
                }
            }
    }

    /// perf reads build IDs when a recording ends. If a binary was replaced or written over before
    /// then, the ID is that of its successor, and no file with that ID is right.
    fn has_successors_id(&self, request: &Request<'_>) -> Option<()> {
        let inode = self.recorded_inode(request).filter(|_| !request.build_id_is_certain)?;
        let (ended, path) = (self.recording.as_ref()?.modified().ok()?, recorded_path(request));
        let (began, found) = (self.began?, path.metadata().ok()?);
        // perf's link from its cache changes the file too, often in the recording's last tick.
        let is_meanwhile = |time: SystemTime| began < time && time <= ended;
        let born = birth_time(path);
        let has_changed = match has_inode(path, inode, self.began) {
            // One that was made meanwhile was most likely built and then run.
            true => {
                born.is_some_and(|born| born < began) && found.modified().is_ok_and(is_meanwhile)
            }
            false => {
                born.is_some_and(is_meanwhile) || change_time(&found).is_some_and(is_meanwhile)
            }
        };
        let is_listed = |path: &Path| build_id_of(path) == request.build_id;
        // On overlayfs, perf's link copies the file up. If it had other names it gets a new inode,
        // and they keep the one that ran.
        let is_original = |other: &PathBuf| {
            has_inode(other, inode, self.began)
                && birth_time(other).is_some_and(|born| born < began)
                && other.metadata().and_then(|it| it.modified()).is_ok_and(|time| time < began)
                && is_listed(other)
        };
        (has_changed && is_listed(path) && !children(path.parent()?).iter().any(is_original))
            .then_some(())
    }

    /// Offers what the running kernel has, if the recording was made under it.
    fn offer_running(&self, request: &Request<'_>, accept: &mut Accept<'_>) -> Result<()> {
        match (request.want, request.kind) {
            (Want::Kallsyms, _) if running::has_symbols_for(request) => {
                if let Ok(file) = File::open("/proc/kallsyms") {
                    let is_module = matches!(request.kind, ModuleKind::KernelModule { .. });
                    accept(&WithStubs::new(file, is_module.then_some(request.name)))?;
                }
            }
            (Want::Binary, ModuleKind::Vdso { low }) => {
                let is_live = self.is_recorders || request.stamp != 0;
                let may_fit = request.build_id.is_some()
                    || has_own_word_size(low) && (is_live || running::is_origin(&request.origin));
                if may_fit && let Some(image) = vdso_image() {
                    accept(&image)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Notes in `watch` each path that it tries.
    fn try_paths(
        &mut self,
        request: &Request<'_>,
        accept: &mut Accept<'_>,
        mut watch: Option<&mut Search>,
    ) -> Result<Option<Miss>> {
        self.accepted = None;
        if request.want == Want::Binary && self.has_successors_id(request).is_some() {
            return Ok(Some(Miss::Replaced));
        }
        let is_kernels =
            matches!(request.kind, ModuleKind::Kernel { .. } | ModuleKind::KernelModule { .. });
        let only_running = is_kernels && self.is_recorders;
        let (mut held_back, mut tried) = (None, Vec::new());
        let held = self.held.as_ref().map(|held| held.paths(request)).unwrap_or_default();
        for path in
            held.into_iter().chain(self.candidates.paths(request)).take_while(|_| !only_running)
        {
            if tried.contains(&path) {
                continue;
            }
            tried.push(path.clone());
            watch.iter_mut().for_each(|search| search.add(&path));
            match FileSource::open(&path) {
                Ok(file)
                    if self.is_stale(request, &path) || self.has_other_stamp(request, &file) =>
                {
                    held_back = Some(Miss::Replaced)
                }
                Ok(file) if self.is_foreign(request, &file) => {
                    held_back = Some(Miss::ForeignJitFile)
                }
                Ok(file) => {
                    if accept(&file)? {
                        if let Err(at) = self.unverified.binary_search(&path)
                            && self.is_unverified(request, &path)
                        {
                            self.unverified.insert(at, path);
                        }
                        self.accepted = Some((request.module, file));
                        return Ok(None);
                    }
                }
                // The process with that number may be a stranger's by now.
                Err(_) if path.starts_with("/proc") => {}
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    held_back = held_back.or(Some(Miss::Denied));
                }
                Err(_) => {}
            }
        }
        self.offer_running(request, accept)?;
        let is_hidden = request.origin.anchor_address == 0 && !request.origin.anchor.is_empty();
        if request.want == Want::Kallsyms && is_hidden {
            return Ok(Some(Miss::KernelHidden));
        }
        Ok(held_back)
    }
}

/// Whether a vDSO that is mapped `low` belongs to a process of this one's kind, and so equals its own.
fn has_own_word_size(low: bool) -> bool {
    low == cfg!(target_pointer_width = "32")
}

impl Locator for DiskLocator {
    fn search(&mut self, request: &Request<'_>, accept: &mut Accept<'_>) -> Result<Option<Miss>> {
        if let Some(part) = self.candidates.options.parts.get(usize::from(request.origin.file)) {
            let file = if part.is_dir() { part.join("data") } else { part.clone() };
            (self.recording, self.began) = (file.metadata().ok(), birth_time(&file));
        }
        if self.is_recorders || !matches!(request.want, Want::JitMap | Want::JitDump) {
            return self.try_paths(request, accept, None);
        }
        let (mut request, mut search) = (*request, Search::new(request.module));
        if let ModuleKind::Generated(generated) = &mut request.kind {
            generated.born = self.monotonic(generated.born);
        }
        let outcome = self.try_paths(&request, accept, Some(&mut search));
        self.watched.add(search);
        outcome
    }

    fn circumstances(&self) -> Circumstances {
        self.candidates.options.circumstances()
    }

    fn can_keep(&self) -> bool {
        self.kept.iter().flatten().count() < KEPT_LIMIT
    }

    fn keep(&mut self) -> Option<KeptFile> {
        let (module, file) = self.accepted.take()?;
        // Under a limit on memory, a module's tables are read again and again.
        let is_same = |kept: &(ModuleId, FileSource)| kept.0 == module && kept.1.is_same(&file);
        let same = self.kept.iter().position(|kept| kept.as_ref().is_some_and(is_same));
        let is_free = |&place: &usize| self.kept.get(place).is_none_or(Option::is_none);
        let place = same.or_else(|| (self.first_place..).find(is_free))?;
        self.kept.resize_with(self.kept.len().max(place + 1), || None);
        self.kept[place] = Some((module, file));
        Some(KeptFile(place as u32))
    }

    fn kept(&self, file: KeptFile) -> Option<&dyn Source> {
        let (_, file) = self.kept.get(file.0 as usize)?.as_ref()?;
        // The running system's programs may be written over as soon as they end.
        (!((self.is_recorders || self.is_live) && file.has_changed())).then_some(file)
    }

    #[cfg(feature = "threads")]
    fn fork(
        &mut self,
        count: usize,
        work: &mut dyn FnMut(&mut perfcore_core::symbols::Forks<'_, '_>),
    ) {
        let options = &self.candidates.options;
        // Each would download, or list a whole symfs, for itself.
        if self.is_recorders || self.is_live || self.downloads() || options.symfs.is_some() {
            return;
        }
        let count = count.min(KEPT_LIMIT.saturating_sub(self.kept.iter().flatten().count()));
        let fork = |first_place| DiskLocator { first_place, ..DiskLocator::new(options.clone()) };
        let mut forks = Vec::from_iter((self.kept.len()..).take(count).map(fork));
        work(&mut forks.iter_mut().map(|fork| fork as _));
        for mut fork in forks {
            self.kept.push(fork.kept.pop().flatten());
            self.adopt_warnings(&fork);
        }
    }

    fn identify(&mut self, mmap: &Mmap<'_>, time: Option<u64>) -> Identity {
        self.is_live = true;
        if mmap.path == b"[vdso]" && has_own_word_size(mmap.start >> 32 == 0) {
            let build_id = *self.vdso.get_or_insert_with(vdso_build_id);
            return Identity { build_id, digest: 0, stamp: 1 };
        }
        // Whoever reads a process anew wants its latest code, whatever that costs.
        if time.is_none() && is_generated(mmap) {
            self.watched.end_pauses();
        }
        let time = time.map(|time| self.monotonic(time));
        self.held.as_mut().unwrap_or(&mut HeldFiles::default()).hold(mmap, time, true)
    }

    fn has_changed(&self, module: ModuleId) -> bool {
        self.watched.has_changed(module)
    }

    fn release(&mut self, modules: &Modules, is_forgotten: &dyn Fn(ModuleId) -> bool) {
        self.accepted = None;
        self.kept.iter_mut().for_each(|kept| drop(kept.take_if(|kept| is_forgotten(kept.0))));
        self.watched.release(is_forgotten);
        self.held.iter_mut().for_each(|held| held.release(modules));
        self.unverified.truncate(if self.is_live { MOST_LISTED } else { usize::MAX });
    }
}
