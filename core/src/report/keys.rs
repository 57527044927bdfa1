//! The values by which rows differ. They are worked out once for each thread and each frame.

use core::cmp::Ordering;

use super::Layout;
use crate::collections::{HashMap, Interner, StringId, Strings, Vec, next_index};
use crate::machine::{Machine, ThreadId};
use crate::profile::{Bucket, Filter, FrameId, FunctionId, Profile, Site, Sites};
use crate::resolve::Namer;
use crate::{Heap, Result};

/// A column that tells rows apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SortKey {
    /// The thread's name.
    Comm,
    /// The process.
    Pid,
    /// The thread.
    Tid,
    /// The processor.
    Cpu,
    /// The module.
    Dso,
    /// The function.
    Symbol,
    /// The source file and line.
    SourceLine,
    /// The source file.
    SourceFile,
}

/// Who ran. What is no sort key is left at its default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Context {
    /// The thread's name.
    pub comm: StringId,
    /// The process, and the last name of its first thread.
    pub pid: (u32, StringId),
    /// The thread, and its last name.
    pub tid: (u32, StringId),
    /// The processor, or `u32::MAX` if it was not recorded.
    pub cpu: u32,
}

/// What ran. What is no sort key is left at its default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    /// The module's name.
    pub dso: StringId,
    /// The function. When sorting by line, it also stands in for a line that is not known.
    pub function: Option<FunctionId>,
    /// The source file, in [`Sites::text`].
    pub file: StringId,
    /// The line in it.
    pub line: u32,
}

const FILTERED: u32 = u32::MAX;

#[derive(Debug)]
pub(super) struct Keys {
    /// One bit for each [`SortKey`].
    chosen: u8,
    strings: Strings,
    module_names: Vec<Option<StringId>>,
    contexts: Interner<Context>,
    places: Interner<Place>,
    by_thread: HashMap<(ThreadId, u32), u32>,
    /// The last thread with each ID.
    last_threads: HashMap<u32, ThreadId>,
    /// For each frame, its range of `frame_places`, which is empty until it is needed.
    by_frame: Vec<(u32, u32)>,
    frame_places: Vec<u32>,
}

impl Keys {
    pub fn new(
        heap: &Heap,
        profile: &Profile,
        machine: &Machine,
        layout: Layout<'_>,
    ) -> Result<Self> {
        let mut last_threads = HashMap::new(heap);
        for (id, thread) in machine.thread_ids().zip(machine.threads()) {
            last_threads.insert(thread.tid, id)?;
        }
        Ok(Keys {
            chosen: layout.keys.iter().fold(0, |chosen, &key| chosen | 1 << key as u8),
            strings: Strings::new(heap),
            module_names: Vec::filled(heap, machine.modules().ids().len(), None)?,
            contexts: Interner::new(heap),
            places: Interner::new(heap),
            by_thread: HashMap::new(heap),
            last_threads,
            by_frame: Vec::filled(heap, profile.frames().len(), (0, 0))?,
            frame_places: Vec::new(heap),
        })
    }

    fn has(&self, key: SortKey) -> bool {
        self.chosen >> key as u8 & 1 != 0
    }

    /// The number of a bucket's context, if it was added and its thread is wanted.
    #[inline]
    pub fn context(&self, bucket: &Bucket) -> Option<u32> {
        self.by_thread.get(&(bucket.thread, bucket.cpu)).copied().filter(|&found| found != FILTERED)
    }

    #[inline]
    pub fn add_context(
        &mut self,
        machine: &Machine,
        filter: &Filter,
        bucket: &Bucket,
    ) -> Result<Option<u32>> {
        let key = (bucket.thread, bucket.cpu);
        if self.by_thread.get(&key).is_none() {
            let is_wanted = filter.keeps_thread(machine, bucket.thread);
            let context = if is_wanted { self.new_context(machine, bucket)? } else { FILTERED };
            self.by_thread.insert(key, context)?;
        }
        Ok(self.context(bucket))
    }

    fn new_context(&mut self, machine: &Machine, bucket: &Bucket) -> Result<u32> {
        let (thread, mut context) = (machine.threads()[bucket.thread.index()], Context::default());
        let [comm, pid, tid, cpu] =
            [SortKey::Comm, SortKey::Pid, SortKey::Tid, SortKey::Cpu].map(|key| self.has(key));
        let mut label = |id: Option<&ThreadId>| match id {
            Some(&id) => self.strings.intern(&machine.thread_label(id)),
            None => Ok(StringId::EMPTY),
        };
        if comm {
            context.comm = label(Some(&bucket.thread))?;
        }
        if pid {
            context.pid = (thread.pid, label(self.last_threads.get(&thread.pid))?);
        }
        if tid {
            context.tid = (thread.tid, label(self.last_threads.get(&thread.tid))?);
        }
        context.cpu = if cpu { bucket.cpu } else { 0 };
        self.contexts.intern(context)
    }

    #[inline]
    pub fn add_places(
        &mut self,
        profile: &Profile,
        sites: &mut Sites,
        namer: &mut Namer<'_>,
        filter: &Filter,
        frame: FrameId,
    ) -> Result<()> {
        let start = next_index(self.frame_places.len())?;
        let mut place = Place::default();
        if self.has(SortKey::Dso) {
            let module = profile.frames()[frame.index()].module;
            place.dso = match &mut self.module_names[module.index()] {
                Some(name) => *name,
                none => *none.insert(self.strings.intern(namer.machine.modules().name(module))?),
            };
        }
        // Symbols are not even read if nothing depends on them.
        if self.chosen >> SortKey::Symbol as u8 == 0 && !filter.filters_code() {
            self.frame_places.push(self.places.intern(place)?)?;
        } else {
            for index in 0..sites.load(profile, namer, frame)?.len() {
                let site = sites.of(frame)[index];
                let number = match filter.keeps_function(sites, namer, site.function)? {
                    true => self.places.intern(self.with_site(place, site))?,
                    false => FILTERED,
                };
                self.frame_places.push(number)?;
            }
        }
        self.by_frame[frame.index()] = (start, next_index(self.frame_places.len())?);
        Ok(())
    }

    fn with_site(&self, place: Place, site: Site) -> Place {
        let by_line = self.has(SortKey::SourceLine);
        let by_function = self.has(SortKey::Symbol) || by_line && site.file == StringId::EMPTY;
        Place {
            function: by_function.then_some(site.function),
            file: if by_line || self.has(SortKey::SourceFile) {
                site.file
            } else {
                StringId::EMPTY
            },
            line: if by_line { site.line } else { 0 },
            ..place
        }
    }

    /// The places of a frame that was added, innermost first. `None` for one that is not wanted.
    #[inline]
    pub fn places(&self, frame: FrameId) -> impl DoubleEndedIterator<Item = Option<u32>> {
        let (start, end) = self.by_frame[frame.index()];
        let places = self.frame_places[start as usize..end as usize].iter();
        places.map(|&place| (place != FILTERED).then_some(place))
    }

    /// The place that a sample in this frame is its own of: the innermost line, but the function
    /// that others were inlined into.
    #[inline]
    pub fn own_place(&self, frame: FrameId) -> Option<u32> {
        let by_source = self.has(SortKey::SourceLine) || self.has(SortKey::SourceFile);
        if by_source { self.places(frame).next()? } else { self.places(frame).next_back()? }
    }

    pub fn get(&self, (context, place): (u32, u32)) -> (&Context, &Place) {
        (&self.contexts[context as usize], &self.places[place as usize])
    }

    pub fn text(&self, id: StringId) -> &[u8] {
        &self.strings[id]
    }

    /// Makes the names of all functions in rows available from [`Sites::loaded_name`].
    pub fn load_names(&self, sites: &mut Sites, namer: &mut Namer<'_>) -> Result<()> {
        let mut functions = self.places.iter().filter_map(|place| place.function);
        functions.try_for_each(|function| sites.name(namer, function).map(drop))
    }

    /// Orders rows of equal weight.
    pub fn compare(&self, sites: &Sites, by: &[SortKey], rows: [(u32, u32); 2]) -> Ordering {
        let [(a, a_place), (b, b_place)] = rows.map(|row| self.get(row));
        let function = |place: &Place| {
            let id = place.function?;
            Some((
                sites.loaded_name(id).is_none(),
                sites.loaded_name(id),
                sites.function(id).address,
            ))
        };
        let source = |place: &Place| (sites.text(place.file), place.line);
        let mut orderings = by.iter().map(|key| match key {
            SortKey::Comm => self.text(a.comm).cmp(self.text(b.comm)),
            SortKey::Pid => a.pid.0.cmp(&b.pid.0),
            SortKey::Tid => a.tid.0.cmp(&b.tid.0),
            SortKey::Cpu => a.cpu.cmp(&b.cpu),
            SortKey::Dso => self.text(a_place.dso).cmp(self.text(b_place.dso)),
            SortKey::Symbol => function(a_place).cmp(&function(b_place)),
            SortKey::SourceLine | SortKey::SourceFile => source(a_place).cmp(&source(b_place)),
        });
        orderings.find(|ordering| ordering.is_ne()).unwrap_or(rows[0].cmp(&rows[1]))
    }
}
