//! Files that a caller holds in memory.

use core::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::bytes::file_name;
use crate::collections::{HashMap, Vec};
use crate::format::Mmap;
use crate::module::{Circumstances, Identity, ModuleId, ModuleKind, Modules};
use crate::symbols::{Accept, Forks, KeptFile, Locator, Miss, Request, Want, with_elf};
use crate::{BuildId, Heap, Result, Source};

/// Tells the numbers of supplied files from those that the fallback keeps.
const SUPPLIED_BIT: u32 = 1 << 31;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Contents {
    /// A separate debug file has no code.
    Elf {
        build_id: Option<BuildId>,
        has_code: bool,
    },
    List(Want),
}

struct File<'a> {
    path: Vec<u8>,
    bytes: &'a [u8],
    contents: Contents,
}

impl File<'_> {
    fn may_be(&self, request: &Request<'_>) -> bool {
        let (path, is_at_path) = (&self.path[..], *self.path == *request.path);
        let Contents::Elf { build_id, has_code } = self.contents else {
            let is_jits = request.want == Want::JitDump;
            return self.contents
                == Contents::List(if is_jits { Want::JitMap } else { request.want })
                && (request.want == Want::Kallsyms || is_at_path);
        };
        let has_id = build_id.is_some() && build_id == request.build_id;
        match request.want {
            // Only the segments of a real binary place the offsets of a mapped file.
            Want::Binary if matches!(request.kind, ModuleKind::File(_)) => {
                has_code && (has_id || is_at_path)
            }
            Want::Binary => has_id || is_at_path || path == request.name,
            Want::DebugFile | Want::Supplement | Want::SplitDwarf => {
                has_id || !request.link.is_empty() && file_name(path) == file_name(request.link)
            }
            Want::DwarfPackage => path.strip_suffix(b".dwp") == Some(request.path),
            Want::Kallsyms | Want::JitMap | Want::JitDump => false,
        }
    }
}

/// A short form of a path, a name or a build ID. Where two are taken for one, it costs only time.
fn key(bytes: &[u8]) -> Option<u32> {
    (!bytes.is_empty()).then(|| FixedState::default().hash_one(bytes) as u32)
}

/// Stands for the path of a copy of kallsyms, which does not matter.
const KALLSYMS: &[u8] = b"kallsyms";

impl File<'_> {
    /// One of these is among the [`wanted_keys`] of each request that it [may be](Self::may_be).
    fn keys(&self) -> [Option<u32>; 4] {
        let (path, id) = match &self.contents {
            Contents::Elf { build_id, .. } => (&self.path[..], build_id.as_ref()),
            Contents::List(Want::Kallsyms) => (KALLSYMS, None),
            Contents::List(_) => (&self.path[..], None),
        };
        let packaged = path.strip_suffix(b".dwp").unwrap_or_default();
        [id.map_or(&[][..], BuildId::as_bytes), path, file_name(path), packaged].map(key)
    }
}

fn wanted_keys(request: &Request<'_>) -> [Option<u32>; 3] {
    let names = match (request.want, request.kind) {
        (Want::Kallsyms, _) => [KALLSYMS, b""],
        (Want::DebugFile | Want::Supplement | Want::SplitDwarf, _) => {
            [file_name(request.link), b""]
        }
        (_, ModuleKind::File(_)) => [request.path, b""],
        _ => [request.path, request.name],
    };
    [request.build_id.as_ref().map_or(&[][..], BuildId::as_bytes), names[0], names[1]].map(key)
}

/// A locator that offers files in memory, the latest first, and then asks another.
pub struct SuppliedFiles<'a, L> {
    files: Vec<File<'a>>,
    accepted: Option<usize>,
    /// The keys of the files that each module has asked for. `None` once they did not fit.
    wanted: Option<HashMap<(ModuleId, u32), ()>>,
    /// Asked when no supplied file will do.
    pub fallback: Option<L>,
}

impl<'a, L> SuppliedFiles<'a, L> {
    /// No files yet.
    pub fn new(heap: &Heap, fallback: Option<L>) -> Self {
        let wanted = Some(HashMap::new(heap));
        SuppliedFiles { files: Vec::new(heap), accepted: None, wanted, fallback }
    }

    /// Whether any file was supplied.
    pub(crate) fn has_lent(&self) -> bool {
        !self.files.is_empty()
    }

    /// For each module, whether the file that was added last may be one that it has asked for.
    pub(crate) fn wanting_last(&self, modules: &Modules) -> Option<Vec<bool>> {
        let (keys, wanted) = (self.files.last()?.keys(), self.wanted.as_ref()?);
        let wants = |id| keys.iter().flatten().any(|&key| wanted.get(&(id, key)).is_some());
        Vec::collect(self.files.heap(), modules.ids().map(wants)).ok()
    }

    /// Adds an ELF file, which may be compressed. It is found by its build ID or by `path`.
    pub fn add_elf(&mut self, path: &[u8], bytes: &'a [u8]) -> Result<()> {
        let (mut build_id, mut has_code) = (None, false);
        with_elf(self.files.heap(), &bytes, &mut |elf| {
            build_id = elf.build_id()?;
            has_code = !elf.lacks_code();
            Ok(true)
        })?;
        self.add(path, bytes, Contents::Elf { build_id, has_code })
    }

    /// Adds a [`Want::Kallsyms`], or as a [`Want::JitMap`] what a JIT compiler wrote to `path`.
    pub fn add_list(&mut self, kind: Want, path: &[u8], bytes: &'a [u8]) -> Result<()> {
        self.add(path, bytes, Contents::List(kind))
    }

    fn add(&mut self, path: &[u8], bytes: &'a [u8], contents: Contents) -> Result<()> {
        let path = Vec::from_slice(self.files.heap(), path)?;
        self.files.push(File { path, bytes, contents })
    }
}

impl<L: Locator> Locator for SuppliedFiles<'_, L> {
    fn search(&mut self, request: &Request<'_>, accept: &mut Accept<'_>) -> Result<Option<Miss>> {
        self.accepted = None;
        for key in wanted_keys(request).into_iter().flatten() {
            self.wanted.take_if(|wanted| wanted.insert((request.module, key), ()).is_err());
        }
        for (index, file) in self.files.iter().enumerate().rev() {
            if file.may_be(request) && accept(&file.bytes)? {
                self.accepted = Some(index);
                return Ok(None);
            }
        }
        self.fallback.as_mut().map_or(Ok(None), |fallback| fallback.search(request, accept))
    }

    fn circumstances(&self) -> Circumstances {
        self.fallback.as_ref().map(L::circumstances).unwrap_or_default()
    }

    fn can_keep(&self) -> bool {
        self.fallback.as_ref().is_none_or(L::can_keep)
    }

    fn keep(&mut self) -> Option<KeptFile> {
        match self.accepted.take() {
            Some(index) => Some(KeptFile(index as u32 | SUPPLIED_BIT)),
            None => self.fallback.as_mut()?.keep(),
        }
    }

    fn kept(&self, file: KeptFile) -> Option<&dyn Source> {
        match file.0.checked_sub(SUPPLIED_BIT) {
            Some(index) => Some(&self.files.get(index as usize)?.bytes),
            None => self.fallback.as_ref()?.kept(file),
        }
    }

    fn identify(&mut self, mmap: &Mmap<'_>, time: Option<u64>) -> Identity {
        self.fallback.as_mut().map(|fallback| fallback.identify(mmap, time)).unwrap_or_default()
    }

    fn has_changed(&self, module: ModuleId) -> bool {
        self.fallback.as_ref().is_some_and(|fallback| fallback.has_changed(module))
    }

    fn fork(&mut self, count: usize, work: &mut dyn FnMut(&mut Forks<'_, '_>)) {
        if let Some(fallback) = self.fallback.as_mut().filter(|_| self.files.is_empty()) {
            fallback.fork(count, work);
        }
    }

    fn release(&mut self, modules: &Modules, is_forgotten: &dyn Fn(ModuleId) -> bool) {
        self.wanted.iter_mut().for_each(|wanted| wanted.remove_if(|&(id, _)| is_forgotten(id)));
        self.fallback.iter_mut().for_each(|fallback| fallback.release(modules, is_forgotten));
    }
}
