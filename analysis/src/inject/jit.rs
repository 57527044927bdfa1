//! Turns the generated functions that were hit into libraries, and works out when to map each.
//!
//! A function is mapped just before the first sample that needs it, and again if something else has
//! been mapped there since. So other readers see at each sample what perfcore's own names say.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use perfcore_core::format::{Comm, Metadata, Mmap, RecordKind, SampleId, Task};
use perfcore_core::module::{Frame, ModuleId, ModuleKind};
use perfcore_core::read::Entry;
use perfcore_core::resolve::{Namer, Observer, ResolvedSample};
use perfcore_core::{BuildId, Error, Result};

use super::library::{self, Function};

/// Writes a library under the name that it is given, and returns its path. `None` stops the reading.
pub type SaveLibrary<'a> = dyn FnMut(&str, &[u8]) -> Option<Vec<u8>> + 'a;

/// A library that was written.
pub struct Library {
    pub path: Vec<u8>,
    pub build_id: BuildId,
    len: u64,
}

/// A mapping to add before a sample.
pub struct Injection {
    pub event: usize,
    pub origin: SampleId,
    pub start: u64,
    pub len: u64,
    /// The index of the library. With none, the range is anonymous memory again.
    pub library: Option<usize>,
}

/// The injected mappings that one process has now. By its start, each one's end and library.
type Space = BTreeMap<u64, (u64, usize)>;

pub struct JitPlan<'a> {
    save: &'a mut SaveLibrary<'a>,
    pub libraries: Vec<Library>,
    /// In the order of their samples.
    pub injections: Vec<Injection>,
    /// By a function's module and address: its library, unless no dump has its code.
    known: HashMap<(ModuleId, u64), Option<usize>>,
    spaces: BTreeMap<u32, Space>,
}

fn unmap(space: &mut Space, start: u64, end: u64) {
    while let Some((&first, _)) = space.range(..end).next_back().filter(|it| it.1.0 > start) {
        space.remove(&first);
    }
}

impl<'a> JitPlan<'a> {
    pub fn new(save: &'a mut SaveLibrary<'a>) -> Self {
        let (known, spaces) = (HashMap::new(), BTreeMap::new());
        JitPlan { save, libraries: Vec::new(), injections: Vec::new(), known, spaces }
    }

    /// The address of a frame's function, and its library.
    fn library_of(
        &mut self,
        namer: &mut Namer<'_>,
        frame: Frame,
        pid: u32,
    ) -> Result<Option<(u64, usize)>> {
        let Some(symbol) = namer.lookup(frame)?.symbol else { return Ok(None) };
        let start = namer.symbolizer.start(symbol);
        if let Some(known) = self.known.get(&(frame.module, start)) {
            return Ok(known.map(|library| (start, library)));
        }
        let (modules, symbolizer) = (namer.machine.modules(), &mut *namer.symbolizer);
        let name = symbolizer.raw_name(symbol).to_vec();
        let mut library = None;
        if let Some(code) =
            symbolizer.generated_code(namer.locator, modules, frame.module, start)?
        {
            let mut lines = BTreeMap::new();
            symbolizer.generated_lines(
                namer.locator,
                modules,
                (frame.module, start),
                &mut |at, file, line| {
                    lines.insert(at, (file.to_vec(), line));
                },
            )?;
            let inside = lines.into_iter().filter(|&(at, _)| at < code.bytes.len() as u64);
            let lines = inside.map(|(at, (file, line))| (at, file, line)).collect();
            let function =
                Function { processor: code.processor, name, code: code.bytes.to_vec(), lines };
            library = Some(self.add_library(&function, pid)?);
        }
        self.known.insert((frame.module, start), library);
        Ok(library.map(|library| (start, library)))
    }

    fn add_library(&mut self, function: &Function, pid: u32) -> Result<usize> {
        let hash = |part: u8| {
            let mut hasher = DefaultHasher::new();
            (part, function).hash(&mut hasher);
            hasher.finish().to_be_bytes()
        };
        let digest = [0, 1, 2].map(hash);
        let build_id = BuildId::new(&digest.as_flattened()[..20]).ok_or(Error::Stopped)?;
        // The number comes from the contents, so no run replaces another's library with a different one.
        let name = format!("jitted-{pid}-{}.so", u64::from_be_bytes(digest[0]) >> 16);
        let path =
            (self.save)(&name, &library::around(function, build_id)).ok_or(Error::Stopped)?;
        self.libraries.push(Library { path, build_id, len: function.code.len() as u64 });
        Ok(self.libraries.len() - 1)
    }
}

impl Observer for JitPlan<'_> {
    fn sample(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        sample: &ResolvedSample<'_>,
    ) -> Result<()> {
        // Its frames are those of a recorded sample.
        if metadata.events()[sample.event].is_derived() {
            return Ok(());
        }
        let (origin, event) = (sample.fields.origin, sample.entry.event.unwrap_or(0));
        for entry in std::iter::once(&sample.top).chain(sample.stack) {
            let frame = namer.frame(sample.thread, *entry);
            if !matches!(namer.machine.modules()[frame.module].kind, ModuleKind::Generated(_)) {
                continue;
            }
            let wanted = self.library_of(namer, frame, origin.pid)?;
            let space = self.spaces.entry(origin.pid).or_default();
            let address = frame.offset.wrapping_sub(frame.role.call_adjustment());
            let mapped = space.range(..=address).next_back().filter(|it| address < it.1.0);
            let mapped = mapped.map(|(&start, &(_, library))| (start, library));
            let Some((start, library)) = wanted.or(mapped).filter(|_| wanted != mapped) else {
                continue;
            };
            let len = self.libraries[library].len;
            let end = start.saturating_add(len);
            // What is left of a function that this one overlaps would name code that has replaced it.
            let overlapped = space.range(..end).rev().take_while(|it| it.1.0 > start);
            for (&start, &(end, _)) in overlapped {
                self.injections.push(Injection {
                    event,
                    origin,
                    start,
                    len: end - start,
                    library: None,
                });
            }
            unmap(space, start, end);
            if wanted.is_some() {
                space.insert(start, (end, library));
                self.injections.push(Injection {
                    event,
                    origin,
                    start,
                    len,
                    library: Some(library),
                });
            }
        }
        Ok(())
    }

    fn record(&mut self, _: &Metadata, _: &mut Namer<'_>, entry: &Entry<'_>) -> Result<()> {
        let record = &entry.record;
        if let Some(mmap) = Mmap::parse(record) {
            let end = mmap.start.saturating_add(mmap.len);
            self.spaces.get_mut(&mmap.pid).into_iter().for_each(|it| unmap(it, mmap.start, end));
        } else if let Some(comm) = Comm::parse(record).filter(|comm| comm.is_exec) {
            self.spaces.remove(&comm.pid);
        } else if let Some(task) = Task::parse(record).filter(|task| task.pid == task.tid) {
            let inherited =
                self.spaces.get(&task.parent_pid).filter(|_| record.kind == RecordKind::FORK);
            match inherited.cloned() {
                Some(space) => self.spaces.insert(task.pid, space),
                None => self.spaces.remove(&task.pid),
            };
        }
        Ok(())
    }
}
