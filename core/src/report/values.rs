//! The values by which rows differ. They are worked out once for each thread and each frame.
//!
//! A row is a pair of numbers: one for the values of the keys about threads and samples, and one
//! for those of the keys about code. Each number stands for a list, whose last link it indexes.

use core::cmp::Ordering;

use crate::Result;
use crate::collections::{HashMap, Interner, Strings, Vec, next_index};
use crate::machine::ThreadId;
use crate::module::Frame;
use crate::profile::{Bucket, FrameId, FunctionId, Needs, PathId, View};
use crate::query::{Code, Field, Key, KeySource, KeyValue, MOST_KEYS, Query, Texts};

/// The number of the list of no values.
const EMPTY: u32 = u32::MAX;
/// Stands for a thread or a function that the filter rejects.
const FILTERED: u32 = u32::MAX - 1;

/// Joins the buckets and frames of one profile with their values for the keys of one query.
#[derive(Debug)]
pub(super) struct Values {
    pub keys: heapless::Vec<Key, MOST_KEYS>,
    pub field_names: Strings,
    groups_by_text: bool,
    /// What the keys themselves need.
    needs: Needs,
    texts: Texts,
    /// The list before each value.
    links: Interner<(u32, Key, KeyValue)>,
    /// By a bucket's thread, its tags and its parent.
    of_threads: HashMap<(ThreadId, u32, Option<FunctionId>), u32>,
    /// For each path, its parent. Empty if no key asks for that.
    parents: Vec<Option<FunctionId>>,
    hides_orphans: bool,
    /// For each frame, its range of `of_sites`, which is empty until it is needed.
    by_frame: Vec<(u32, u32)>,
    of_sites: Vec<u32>,
    /// Frames come in the order of their addresses, so most have the values of the one before.
    last: Option<(Code, u32)>,
}

/// For each path, its innermost function that the query takes for a parent.
fn find_parents(view: &mut View<'_>, query: &Query) -> Result<Vec<Option<FunctionId>>> {
    let (profile, mut parents) = (view.profile, Vec::new(view.heap()));
    let is_asked =
        query.keys().iter().any(|key| matches!(key.definition().source, KeySource::Parent));
    if !cfg!(feature = "drop-in") || !is_asked {
        return Ok(parents);
    }
    let mut of_frames = Vec::filled(view.heap(), profile.frames().len(), None)?;
    let mut is_parent = HashMap::new(view.heap());
    for id in profile.frames_by_address(&Vec::filled(view.heap(), of_frames.len(), true)?)? {
        for index in (0..view.load(id)?.len()).rev() {
            let function = view.sites.of(id)[index].function;
            let is_it = match is_parent.get(&(function.index() as u32)) {
                Some(&known) => known != 0,
                None => view.name(function)?.is_some_and(|name| query.parents.include(name)),
            };
            is_parent.insert(function.index() as u32, u32::from(is_it))?;
            of_frames[id.index()] = is_it.then_some(function).or(of_frames[id.index()]);
        }
    }
    // A path comes after that of its caller.
    for path in (0..profile.path_count() as u32).map(PathId) {
        let (frame, caller) = profile.split(path);
        parents.push(of_frames[frame.index()].or_else(|| parents[caller?.index()]))?;
    }
    Ok(parents)
}

impl Values {
    pub fn new(view: &mut View<'_>, query: &Query) -> Result<Self> {
        let heap = view.heap();
        let needs = query.keys().iter().map(|key| key.definition().needs);
        Ok(Values {
            keys: query.keys().iter().copied().collect(),
            field_names: query.field_names().copy_to(heap)?,
            groups_by_text: query.groups_by_text(),
            needs: needs.fold(Needs::NOTHING, |all, more| all | more),
            texts: Texts { strings: Strings::new(heap), scratch: Vec::new(heap) },
            links: Interner::new(heap),
            of_threads: HashMap::new(heap),
            parents: find_parents(view, query)?,
            hides_orphans: query.parents.hides_others,
            by_frame: Vec::filled(heap, view.profile.frames().len(), (0, 0))?,
            of_sites: Vec::new(heap),
            last: None,
        })
    }

    pub fn shows_functions(&self) -> bool {
        self.needs.has(Needs::FUNCTIONS)
    }

    #[inline]
    fn key_of(&self, bucket: &Bucket) -> (ThreadId, u32, Option<FunctionId>) {
        (bucket.thread, bucket.tags, self.parents.get(bucket.path.index()).copied().flatten())
    }

    /// The values of a bucket's thread and tags, if it was added and its thread is wanted.
    #[inline]
    pub fn of_thread(&self, bucket: &Bucket) -> Option<u32> {
        let found = self.of_threads.get(&self.key_of(bucket));
        found.copied().filter(|&list| list != FILTERED)
    }

    pub fn add_thread(&mut self, view: &mut View<'_>, bucket: &Bucket) -> Result<Option<u32>> {
        let machine = view.namer.machine;
        let known_as @ (.., parent) = self.key_of(bucket);
        if self.of_threads.get(&known_as).is_none() {
            let is_wanted = view.filter.keeps_thread(machine, bucket.thread)
                && (parent.is_some() || !self.hides_orphans);
            let mut list = if is_wanted { EMPTY } else { FILTERED };
            let is_by_text =
                self.groups_by_text && view.profile.tag(bucket, Key::Trace.index()).is_some();
            for &key in
                self.keys.iter().filter(|&&key| is_wanted && (!is_by_text || key == Key::Trace))
            {
                let value = match key.definition().source {
                    KeySource::Thread(extract) => extract(&mut self.texts, machine, bucket.thread)?,
                    KeySource::Sample(_, name) => match view.profile.tag(bucket, key.index()) {
                        Some(tag) => name(&mut self.texts, view, tag)?,
                        None if key.is_number() => KeyValue::number(u64::MAX),
                        None => continue,
                    },
                    KeySource::Parent => {
                        let name = parent.map_or(Ok(None), |parent| view.name(parent))?;
                        self.texts.named(name.unwrap_or(b"[other]"))?
                    }
                    KeySource::Code(_) => continue,
                };
                list = self.links.intern((list, key, value))?;
            }
            self.of_threads.insert(known_as, list)?;
        }
        Ok(self.of_thread(bucket))
    }

    /// The row of a thread's and a site's values. A row that has only a text takes in all code.
    #[inline]
    pub fn row(&self, of_thread: u32, of_code: u32) -> (u32, u32) {
        let is_by_text = self.groups_by_text
            && self.links.get(of_thread as usize).is_some_and(|link| link.1 == Key::Trace);
        (of_thread, if is_by_text { EMPTY } else { of_code })
    }

    #[inline]
    pub fn add_frame(&mut self, view: &mut View<'_>, id: FrameId) -> Result<()> {
        let start = next_index(self.of_sites.len())?;
        let mut frame = view.profile.frames()[id.index()];
        if !self.needs.has(Needs::ADDRESSES) {
            frame = Frame { offset: 0, ..frame };
        }
        // Symbols are not even read if nothing depends on them.
        if self.needs.has(Needs::FUNCTIONS) || view.filter.filters_functions() {
            for index in 0..view.load(id)?.len() {
                let sites = view.sites.of(id);
                self.add_site(
                    view,
                    Code { frame, site: Some(sites[index]), host: sites.last().copied() },
                )?;
            }
        } else {
            self.add_site(view, Code { frame, site: None, host: None })?;
        }
        self.by_frame[id.index()] = (start, next_index(self.of_sites.len())?);
        Ok(())
    }

    fn add_site(&mut self, view: &mut View<'_>, code: Code) -> Result<()> {
        if let Some((_, list)) = self.last.filter(|(last, _)| *last == code) {
            return self.of_sites.push(list);
        }
        let is_wanted = match code.site {
            Some(site) => view.keeps_function(site.function)?,
            None => view.filter.keeps_module(view.namer.machine.modules(), code.frame.module),
        };
        let mut list = if is_wanted { EMPTY } else { FILTERED };
        for &key in self.keys.iter().filter(|_| is_wanted) {
            if let KeySource::Code(extract) = key.definition().source {
                list = self.links.intern((list, key, extract(&mut self.texts, view, code)?))?;
            }
        }
        self.last = Some((code, list));
        self.of_sites.push(list)
    }

    /// The values of each site of a frame that was added, innermost first. `None` for a site that
    /// is not wanted.
    #[inline]
    pub fn of_frame(&self, frame: FrameId) -> impl DoubleEndedIterator<Item = Option<u32>> {
        let (start, end) = self.by_frame[frame.index()];
        let lists = self.of_sites[start as usize..end as usize].iter();
        lists.map(|&list| (list != FILTERED).then_some(list))
    }

    /// The values of a sample that was taken in this frame: those of the innermost line, but of
    /// the function that others were inlined into.
    #[inline]
    pub fn of_own_site(&self, frame: FrameId) -> Option<u32> {
        let mut lists = self.of_frame(frame);
        if self.needs.has(Needs::LINES) { lists.next()? } else { lists.next_back()? }
    }

    pub fn field(&self, (of_thread, of_code): (u32, u32), key: Key) -> Option<Field<'_>> {
        let is_of_code = matches!(key.definition().source, KeySource::Code(_));
        let mut link = self.links.get(if is_of_code { of_code } else { of_thread } as usize)?;
        while link.1 != key {
            link = self.links.get(link.0 as usize)?;
        }
        Some(Field { key, value: &link.2, strings: &self.texts.strings })
    }

    /// Orders two rows by their values, key by key.
    pub fn compare(&self, [one, other]: [(u32, u32); 2]) -> Ordering {
        for &key in &self.keys {
            let is_of_code = matches!(key.definition().source, KeySource::Code(_));
            if if is_of_code { one.1 == other.1 } else { one.0 == other.0 } {
                continue;
            }
            let order = match (self.field(one, key), self.field(other, key)) {
                (Some(one), Some(other)) if one.value == other.value => continue,
                (one, other) => one.map(|it| it.order()).cmp(&other.map(|it| it.order())),
            };
            if order.is_ne() {
                return order;
            }
        }
        Ordering::Equal
    }

    /// `None` if the query lacks the key.
    pub fn empty_field(&self, key: Key) -> Option<Field<'_>> {
        let empty = Field { key, value: &KeyValue::EMPTY, strings: &self.texts.strings };
        self.keys.contains(&key).then_some(empty)
    }
}
