//! Holds files open from the moment that they are mapped. By the time of a sample, a library may be
//! unlinked, a program rebuilt, or their whole container gone.

use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use perfcore_core::Heap;
use perfcore_core::format::Mmap;
use perfcore_core::machine::{is_generated, is_jit_dump};
use perfcore_core::module::{Identity, Inode, ModuleKind, Modules};
use perfcore_core::symbols::{Request, Want, with_elf};

use super::inode::{change_time, has_inode};
use super::jit::JitProcess;
use super::{build_id_in, key, own_path, recorded_path};
use crate::file::{FileSource, is_same_file};
use crate::sys::{self, clock};

/// The most files that are held, if the limit on descriptors allows.
const HELD_LIMIT: u64 = 256;
/// So many descriptors are left for reading symbols, and for the program that a library is part of.
const SPARE_DESCRIPTORS: u64 = 32;
/// The digest of a file that was written over before it could be read. No other is likely to have it.
const UNKNOWN_DIGEST: u32 = u32::MAX;

#[derive(Debug)]
enum Contents {
    Mapped {
        device: (u32, u32),
        inode: Inode,
        identity: Identity,
        written: Option<SystemTime>,
    },
    /// A folder in which a process that generates code may write its perf map.
    Tmp(JitProcess),
}

#[derive(Debug)]
struct HeldFile {
    file: File,
    /// As the process knows it.
    path: PathBuf,
    contents: Contents,
}

impl HeldFile {
    /// A path that leads to it whatever has become of its own.
    fn handle(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.file.as_raw_fd()).into()
    }

    /// Whether it may be the wanted file, or the folder that has it.
    fn may_be(&self, request: &Request<'_>) -> bool {
        match (&self.contents, request.want, request.kind) {
            (Contents::Tmp(process), Want::JitMap, _) => process.may_be(request),
            (
                Contents::Mapped { inode, identity, .. },
                Want::Binary | Want::JitDump,
                ModuleKind::File(wanted),
            ) => {
                let has_id = request.build_id.is_some() && identity.build_id == request.build_id;
                (has_id || inode.number == wanted.number) && self.path == recorded_path(request)
            }
            _ => false,
        }
    }

    fn is_same(&self, other: &HeldFile) -> bool {
        let key = |held: &HeldFile| match held.contents {
            Contents::Mapped { inode, identity, .. } => Some((inode, identity)),
            Contents::Tmp(_) => None,
        };
        let files = || self.file.metadata().ok().zip(other.file.metadata().ok());
        (key(self), &self.path) == (key(other), &other.path)
            && files().is_some_and(|(one, other)| is_same_file(&one, &other))
    }

    fn is_at_its_path(&self) -> bool {
        let both = self.path.metadata().ok().zip(self.file.metadata().ok());
        both.is_some_and(|(there, held)| is_same_file(&there, &held))
    }
}

/// The files that a recorder or a live session holds, the least recently mapped first.
#[derive(Debug, Default)]
pub struct HeldFiles(VecDeque<HeldFile>);

/// When a file may last have been written. `cp -p` sets one of its times back, and unlinking it moves
/// the other.
fn written(about: std::io::Result<Metadata>) -> Option<SystemTime> {
    let about = about.ok()?;
    if about.nlink() == 0 { about.modified().ok() } else { change_time(&about) }
}

impl HeldFiles {
    /// Gets hold of what a process has mapped as code, at `time` by the monotonic clock if that is
    /// known, and returns which build it is. Without `uses_id`, that is told by a digest in any case.
    pub fn hold(&mut self, mmap: &Mmap<'_>, time: Option<u64>, uses_id: bool) -> Identity {
        if mmap.is_kernel || !mmap.is_executable() {
            return Identity::default();
        }
        if is_jit_dump(mmap) {
            self.hold_tmp(mmap.pid);
        } else if is_generated(mmap) {
            return Identity { stamp: self.hold_tmp(mmap.pid).unwrap_or(0), ..Identity::default() };
        }
        let path = own_path(mmap.path);
        let is_it = |held: &HeldFile| match held.contents {
            Contents::Mapped { device, inode, identity, written: then } => {
                let is_same = match mmap.build_id {
                    Some(_) => identity.build_id == mmap.build_id,
                    None => (device, inode) == (mmap.device, Inode::from(mmap)),
                };
                is_same && held.path == path && written(held.file.metadata()) == then
            }
            Contents::Tmp(_) => false,
        };
        let known = self.0.iter().position(is_it).and_then(|at| self.0.remove(at));
        let is_new = known.is_none();
        let Some(held) = known.or_else(|| open(mmap, uses_id)) else { return Identity::default() };
        if is_new {
            // A new link to a file changes its time, and is no reason to hold it twice.
            self.0.retain(|other| !other.is_same(&held));
        }
        let Contents::Mapped { identity, written, .. } = held.contents else {
            return Identity::default();
        };
        self.add(held);
        // `cp` writes a new build into the old file, which keeps its inode.
        let age = time
            .and_then(|time| clock(libc::CLOCK_MONOTONIC).checked_sub(Duration::from_nanos(time)));
        // This clock is read second, so that a wait between the two cannot make the file look newer.
        let now = SystemTime::now();
        let since = written.and_then(|written| now.duration_since(written).ok());
        let is_binary = identity != Identity::default();
        match since.zip(age).is_some_and(|(since, age)| since < age) && is_binary {
            true => Identity { digest: UNKNOWN_DIGEST, ..Identity::default() },
            false => identity,
        }
    }

    /// Returns the stamp of the process, if it still runs.
    fn hold_tmp(&mut self, pid: u32) -> Option<u32> {
        // Some JIT compilers change a mapping's protection thousands of times a second.
        let known = self.0.iter().find_map(|held| match held.contents {
            Contents::Tmp(process) if process.is_surely(pid) => Some(process.stamp()),
            _ => None,
        });
        if known.is_some() {
            return known;
        }
        let process = JitProcess::running(pid)?;
        for path in process.map_folders() {
            let Ok(file) = process.open_folder(&path) else { continue };
            self.0.retain(|held| {
                !matches!(held.contents, Contents::Tmp(it) if it.is_same(&process) && held.path == path)
            });
            self.add(HeldFile { file, path, contents: Contents::Tmp(process) });
        }
        Some(process.stamp())
    }

    /// Closes the files that none of `modules` may want.
    pub(super) fn release(&mut self, modules: &Modules) {
        if self.0.is_empty() {
            return;
        }
        let mut is_wanted = vec![false; self.0.len()];
        for id in modules.ids() {
            let is_generated = matches!(modules[id].kind, ModuleKind::Generated(_));
            let request =
                Request::new(modules, id, if is_generated { Want::JitMap } else { Want::Binary });
            for (held, is_wanted) in self.0.iter().zip(&mut is_wanted) {
                *is_wanted = *is_wanted || held.may_be(&request);
            }
        }
        let mut is_wanted = is_wanted.into_iter();
        self.0.retain(|_| is_wanted.next() == Some(true));
    }

    /// Over the limit, a file that can be opened again goes before one that cannot.
    fn add(&mut self, held: HeldFile) {
        // A new descriptor has the lowest number that is free, which shows how few are left.
        if held.file.as_raw_fd() as u64 + SPARE_DESCRIPTORS >= sys::descriptor_limit() {
            return;
        }
        if self.0.len() as u64 >= HELD_LIMIT.min(sys::descriptor_limit() / 8) {
            self.0.remove(self.0.iter().position(HeldFile::is_at_its_path).unwrap_or(0));
        }
        self.0.push_back(held);
    }

    /// What is known of the process that wrote a wanted map or dump.
    pub(super) fn jit_process(&self, request: &Request<'_>) -> Option<JitProcess> {
        self.0.iter().rev().find_map(|held| match held.contents {
            Contents::Tmp(process) if process.may_be(request) => Some(process),
            _ => None,
        })
    }

    /// The paths of those that may be the wanted file.
    pub(super) fn paths(&self, request: &Request<'_>) -> Vec<PathBuf> {
        let latest = self.jit_process(request);
        let path = |held: &HeldFile| match held.contents {
            Contents::Tmp(process) => {
                latest.filter(|it| it.is_same(&process)).map(|it| held.handle().join(it.map_name()))
            }
            Contents::Mapped { .. } => Some(held.handle()),
        };
        self.0.iter().rev().filter(|held| held.may_be(request)).filter_map(path).collect()
    }
}

/// Opens the file of a mapping, and never one that has taken its path.
fn open(mmap: &Mmap<'_>, uses_id: bool) -> Option<HeldFile> {
    let (path, inode) = (own_path(mmap.path), Inode::from(mmap));
    if !path.is_absolute() {
        return None;
    }
    let range = format!("map_files/{:x}-{:x}", mmap.start, mmap.start.wrapping_add(mmap.len));
    // Either thread may have ended, and its folder in /proc shows no files then.
    let [process, thread] = [mmap.pid, mmap.tid].map(|id| PathBuf::from(format!("/proc/{id}")));
    let in_root = |task: &Path| task.join("root").join(path.strip_prefix("/").unwrap_or(path));
    let places = [
        in_root(&process),
        path.into(),
        in_root(&thread),
        process.join(&range),
        process.join("exe"),
        thread.join(&range),
        thread.join("exe"),
    ];
    // With neither an inode nor an ID, the path is all that there is to go by.
    let is_known = inode.number != 0 || mmap.build_id.is_some();
    places.iter().take(if is_known { places.len() } else { 3 }).find_map(|place| {
        if inode.number != 0 && !has_inode(place, inode, None) {
            return None;
        }
        let source = FileSource::open(place).ok()?;
        let written = written(source.file().metadata());
        let mut identity = Identity { build_id: build_id_in(&source), ..Identity::default() };
        if mmap.build_id.is_some_and(|id| identity.build_id != Some(id)) {
            return None;
        } else if identity.build_id.is_none() || !uses_id {
            _ = with_elf(&Heap::global(), &source, &mut |elf| {
                identity.digest = elf.digest()?;
                identity.stamp = key::stamp(&source);
                Ok(true)
            });
        } else {
            identity.stamp = key::quick_stamp(&source);
        }
        let contents = Contents::Mapped { device: mmap.device, inode, identity, written };
        Some(HeldFile { file: source.file().try_clone().ok()?, path: path.into(), contents })
    })
}
