//! The locator that searches this machine.

use std::fs::{File, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use perfcore_core::module::{Inode, ModuleId, ModuleKind, Modules};
use perfcore_core::symbols::{Accept, KeptFile, Locator, Miss, Request, Want};
use perfcore_core::{Result, Source};

use super::candidates::{Candidates, recorded_path};
use super::inode::{birth_time, change_time, has_inode};
use super::jit::{self, JitProcess};
use super::running::{self, WithStubs};
use super::{HeldFiles, build_id_in, vdso_image};
use crate::file::{FileSource, is_same_file};

/// Well below the usual limit on open files.
const KEPT_LIMIT: usize = 64;

/// Where to search.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// A folder that stands for the root of the recorded system.
    pub symfs: Option<PathBuf>,
    /// The kernel image.
    pub vmlinux: Option<PathBuf>,
    /// A copy of the recorded system's `/proc/kallsyms`.
    pub kallsyms: Option<PathBuf>,
    /// The cache of binaries, if it is not `$PERF_BUILDID_DIR` or `~/.debug`.
    pub buildid_dir: Option<PathBuf>,
    /// The recording's own file. Its times show which binaries were replaced during or after it.
    pub recording: Option<PathBuf>,
}

/// Finds files on disk, in `/proc` and in the cache.
#[derive(Debug)]
pub struct DiskLocator {
    candidates: Candidates,
    recording: Option<Metadata>,
    began: Option<SystemTime>,
    is_live: bool,
    /// The files that a recorder has got hold of, which come before all others.
    pub held: Option<HeldFiles>,
    accepted: Option<FileSource>,
    kept: Vec<FileSource>,
}

impl DiskLocator {
    /// A locator that has opened nothing yet.
    pub fn new(options: Options) -> Self {
        let recording = options.recording.as_ref().and_then(|path| path.metadata().ok());
        let recording = recording.filter(Metadata::is_file);
        let began = options.recording.as_deref().and_then(birth_time);
        let candidates = Candidates::new(options);
        DiskLocator {
            candidates,
            recording,
            began,
            is_live: false,
            held: None,
            accepted: None,
            kept: Vec::new(),
        }
    }

    /// A locator for samples that this system is taking now, whose origin needs no proof.
    pub fn live() -> Self {
        DiskLocator { is_live: true, ..Self::new(Options::default()) }
    }

    /// The same for a recorder. It takes the kernel's names only from kallsyms, which is always right
    /// and needs no decompressing.
    pub fn for_recorder() -> Self {
        DiskLocator { held: Some(HeldFiles::default()), ..Self::live() }
    }

    /// The first file that may be the binary of a module, and that `is_it`.
    pub(crate) fn open_binary(
        &mut self,
        modules: &Modules,
        id: ModuleId,
        is_it: &mut dyn FnMut(&dyn Source) -> bool,
    ) -> Option<FileSource> {
        self.search(&Request::new(modules, id, Want::Binary), &mut |file| Ok(is_it(file))).ok()?;
        self.accepted.take()
    }

    /// Whether a perf map or a jitdump is not that of the recorded process.
    fn is_foreign(&self, request: &Request<'_>, file: &FileSource) -> bool {
        let is_jits = matches!(request.want, Want::JitMap | Want::JitDump);
        if !is_jits || self.candidates.options.symfs.is_some() {
            return false;
        }
        let held = self.held.as_ref().and_then(|held| held.jit_process(request));
        let process = held.map(|it| it.0).or_else(|| JitProcess::running_for(request));
        let recording = self.recording.as_ref().map(|about| (about, self.began));
        let inode = self.recorded_inode(request);
        file.file().metadata().is_ok_and(|about| {
            inode.is_some_and(|inode| inode.number as u32 != about.ino() as u32)
                || jit::is_foreign(request, &about, process, recording)
        })
    }

    /// The inode that a wanted binary had, where that can be compared with those of this machine.
    fn recorded_inode(&self, request: &Request<'_>) -> Option<Inode> {
        let ModuleKind::File(inode) = request.kind else { return None };
        (inode.number != 0 && self.candidates.options.symfs.is_none()).then_some(inode)
    }

    /// Whether a binary with no build ID to check is known not to be the one that ran.
    fn is_stale(&self, request: &Request<'_>, path: &Path) -> bool {
        let unchecked = request.want == Want::Binary
            && request.build_id.is_none()
            && request.digest().is_none();
        if !unchecked || self.candidates.options.symfs.is_some() {
            return false;
        }
        let Ok(found) = path.metadata() else { return false };
        let ended = self.recording.as_ref().and_then(|recording| recording.modified().ok());
        let is_newer = ended.zip(found.modified().ok()).is_some_and(|(end, written)| written > end);
        is_newer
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
        let is_listed =
            || FileSource::open(path).is_ok_and(|file| build_id_in(&file) == request.build_id);
        (has_changed && is_listed()).then_some(())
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
                let same_word_size = low == cfg!(target_pointer_width = "32");
                let may_fit = request.build_id.is_some()
                    || same_word_size && (self.is_live || running::is_origin(&request.origin));
                if may_fit && let Some(image) = vdso_image() {
                    accept(&image)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Locator for DiskLocator {
    fn search(&mut self, request: &Request<'_>, accept: &mut Accept<'_>) -> Result<Option<Miss>> {
        self.accepted = None;
        if request.want == Want::Binary && self.has_successors_id(request).is_some() {
            return Ok(Some(Miss::Replaced));
        }
        let is_kernels =
            matches!(request.kind, ModuleKind::Kernel { .. } | ModuleKind::KernelModule { .. });
        let only_running = is_kernels && self.held.is_some();
        let mut held_back = None;
        let held = self.held.as_ref().map(|held| held.paths(request)).unwrap_or_default();
        for path in
            held.into_iter().chain(self.candidates.paths(request)).take_while(|_| !only_running)
        {
            match FileSource::open(&path) {
                Ok(_) if self.is_stale(request, &path) => held_back = Some(Miss::Replaced),
                Ok(file) if self.is_foreign(request, &file) => {
                    held_back = Some(Miss::ForeignJitFile)
                }
                Ok(file) => {
                    if accept(&file)? {
                        self.accepted = Some(file);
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

    fn can_keep(&self) -> bool {
        self.kept.len() < KEPT_LIMIT
    }

    fn keep(&mut self) -> Option<KeptFile> {
        self.kept.push(self.accepted.take()?);
        Some(KeptFile(self.kept.len() as u32 - 1))
    }

    fn kept(&self, file: KeptFile) -> Option<&dyn Source> {
        // A recorder's programs may be written over as soon as they end.
        Some(
            self.kept
                .get(file.0 as usize)
                .filter(|file| self.held.is_none() || !file.has_changed())?,
        )
    }
}
