//! What a view wants to know of a recording.

mod filters;
mod key;

use core::hash::BuildHasher;
use core::ops::{Range, RangeInclusive};

use foldhash::quality::FixedState;

use crate::collections::{Strings, Vec};
use crate::format::Metadata;
use crate::format::SampleId;
use crate::profile::{Counted, Detail, Filter, Needs, Resolution, Tags};
use crate::{Error, Heap, Result};
pub use filters::Filters;
pub(crate) use key::{Code, KeySource, KeyValue, MOST_KEYS, Texts};
pub use key::{Field, Key, NamedFunction};

/// Says which samples are wanted, and what is to be told apart in them.
///
/// A session keeps no more than its query needs. A report by module reads no symbols, and one that
/// does not tell threads apart takes no memory for each.
///
/// ```
/// use perfcore_core::{Key, Query};
///
/// let query = Query::by([Key::Module, Key::Function]).children(true).only_comm("server")?;
/// # Ok::<(), perfcore_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Query {
    keys: heapless::Vec<Key, MOST_KEYS>,
    /// The names of the keys that are fields of tracepoints.
    field_names: Strings,
    groups_by_text: bool,
    needs: Needs,
    counted: Counted,
    has_latency: bool,
    pub(crate) parents: Parents,
    has_children: bool,
    has_call_graphs: bool,
    max_stack: usize,
    inlines: Option<bool>,
    full_paths: bool,
    time_quantum: u64,
    pub(crate) times: Vec<RangeInclusive<u64>>,
    pub(crate) cpus: Vec<RangeInclusive<u32>>,
    /// Whether events share a table: all of them, none, or by default those of one group.
    #[doc(hidden)]
    pub grouping: Option<bool>,
    #[doc(hidden)]
    pub filter: Filter,
    /// Whether an observer sees every frame of Android's Java as it was recorded.
    #[doc(hidden)]
    pub keeps_recorded_stacks: bool,
}

/// Tells by a function's name whether it counts as a parent.
pub type IsParent = dyn Fn(&[u8]) -> bool + Sync + core::panic::RefUnwindSafe;

/// Which functions are parents, and what becomes of the samples that have none.
#[derive(Clone, Copy)]
pub(crate) struct Parents {
    is_parent: Option<&'static IsParent>,
    pub hides_others: bool,
}

impl Parents {
    pub fn include(&self, name: &[u8]) -> bool {
        let as_in_perf = || name.starts_with(b"sys_") || name.starts_with(b"do_page_fault");
        self.is_parent.map_or_else(as_in_perf, |is_parent| is_parent(name))
    }
}

impl core::fmt::Debug for Parents {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str("Parents")
    }
}

/// All samples, with nothing told apart.
impl Default for Query {
    fn default() -> Self {
        Query::by([])
    }
}

impl Query {
    /// All samples, with a row for each combination of `keys`.
    ///
    /// The lists of the `only_` methods come from the global allocator. Without them, a query
    /// allocates nothing.
    pub fn by(keys: impl IntoIterator<Item = Key>) -> Query {
        let heap = &Heap::global();
        let query = Query {
            keys: heapless::Vec::new(),
            field_names: Strings::new(heap),
            groups_by_text: false,
            needs: Needs::NOTHING,
            counted: Counted::Periods,
            has_latency: false,
            parents: Parents { is_parent: None, hides_others: false },
            has_children: false,
            has_call_graphs: false,
            max_stack: usize::MAX,
            inlines: None,
            full_paths: false,
            time_quantum: 100_000_000,
            times: Vec::new(heap),
            cpus: Vec::new(heap),
            grouping: Some(false),
            filter: Filter::new(heap),
            keeps_recorded_stacks: false,
        };
        keys.into_iter().fold(query, Query::and_by)
    }

    /// Adds a key after the others.
    pub fn and_by(mut self, key: Key) -> Query {
        // There is room for each key once.
        let is_named = !matches!(key, Key::TraceField(index) if self.field_names.iter().count() <= usize::from(index) + 1);
        if is_named && !self.keys.contains(&key) {
            let _ = self.keys.push(key);
        }
        if key.definition().is_of_branch {
            self.counted = Counted::Branches;
        }
        self.keeping(key.definition().needs)
    }

    /// Adds a field of a tracepoint as a key, such as `next_comm`, or `sched_switch.next_comm` for
    /// that event alone. [`Row::trace_field`](crate::Row::trace_field) gives its value. There may be 16.
    pub fn and_by_field(mut self, name: impl AsRef<[u8]>) -> Result<Query> {
        match self.field_names.intern(some(name.as_ref())?)?.index() - 1 {
            key::MOST_FIELDS.. => Err(Error::OverLimit("the number of fields to sort by")),
            index => Ok(self.and_by(Key::TraceField(index as u8))),
        }
    }

    /// Whether callers are also credited with the samples of what they call. At first they are not.
    pub fn children(self, has_children: bool) -> Query {
        Query { has_children, ..self }
    }

    /// Keeps only the innermost `frames` of each stack. With 0, nothing is unwound.
    pub fn max_stack(self, frames: usize) -> Query {
        Query { max_stack: frames, ..self }
    }

    /// Whether inlined functions are frames of their own. By default they are, where there are stacks.
    pub fn inlines(self, inlines: bool) -> Query {
        Query { inlines: Some(inlines), ..self }
    }

    /// Whether source files keep their folders. At first they do not.
    pub fn full_paths(self, full_paths: bool) -> Query {
        Query { full_paths, ..self }
    }

    /// Sets the length of a slice of time. At first it is a tenth of a second.
    pub fn time_quantum(self, nanoseconds: u64) -> Query {
        Query { time_quantum: nanoseconds.max(1), ..self }
    }

    /// Takes only samples from these nanoseconds, and from those of other calls. The others do not
    /// even count towards the totals.
    pub fn only_times(mut self, nanoseconds: RangeInclusive<u64>) -> Result<Query> {
        self.times.push(nanoseconds).map(|()| self)
    }

    /// The same for processors.
    pub fn only_cpus(mut self, cpus: RangeInclusive<u32>) -> Result<Query> {
        self.cpus.push(cpus).map(|()| self)
    }

    /// Shows only the threads with this name, and those of other calls. The others still count
    /// towards the totals.
    pub fn only_comm(mut self, name: impl AsRef<[u8]>) -> Result<Query> {
        self.filter.comms.intern(some(name.as_ref())?).map(|_| self)
    }

    /// The same for a process.
    pub fn only_pid(mut self, pid: u32) -> Result<Query> {
        self.filter.pids.push(pid).map(|()| self)
    }

    /// The same for a thread.
    pub fn only_tid(mut self, tid: u32) -> Result<Query> {
        self.filter.tids.push(tid).map(|()| self)
    }

    /// The same for the code of a module, given its name or its path.
    pub fn only_module(mut self, name: impl AsRef<[u8]>) -> Result<Query> {
        self.filter.dsos.intern(some(name.as_ref())?).map(|_| self)
    }

    /// The same for a function, given its name as it is shown or as it is mangled.
    pub fn only_function(mut self, name: impl AsRef<[u8]>) -> Result<Query> {
        self.filter.symbols.intern(some(name.as_ref())?).map(|_| self)
    }

    /// A copy, for the calls that take a query by value.
    pub fn try_clone(&self) -> Result<Query> {
        Ok(Query {
            keys: self.keys.clone(),
            field_names: self.field_names.copy_to(self.cpus.heap())?,
            times: Vec::collect(self.times.heap(), self.times.iter().cloned())?,
            cpus: Vec::collect(self.cpus.heap(), self.cpus.iter().cloned())?,
            filter: Filter::new(self.cpus.heap()).or(&self.filter)?,
            ..*self
        })
    }

    /// The keys, in the order of their columns.
    pub fn keys(&self) -> &[Key] {
        &self.keys
    }
}

/// An empty name would be no filter at all.
fn some(name: &[u8]) -> Result<&[u8]> {
    if name.is_empty() { Err(Error::Unsupported("an empty name")) } else { Ok(name) }
}

/// What the project's own views ask, and what a session works out from it.
#[doc(hidden)]
impl Query {
    /// Also keeps what a view needs besides the keys.
    pub fn keeping(self, needs: Needs) -> Query {
        Query { needs: self.needs | needs, ..self }
    }

    /// Makes [`Key::Trace`] the only key of a recording that has nothing but tracepoints, as is
    /// perf's default. The other keys still serve other recordings, and derived events.
    pub fn grouping_by_text(self) -> Query {
        Query { groups_by_text: true, ..self.and_by(Key::Trace) }
    }

    /// Counts something else than periods.
    pub fn counting(self, counted: Counted) -> Query {
        Query { counted, ..self }
    }

    /// What it counts.
    pub fn counted(&self) -> Counted {
        self.counted
    }

    /// Whether each row also gets its [share of the elapsed time](crate::report::Cell::latency).
    pub fn latency(self, has_latency: bool) -> Query {
        Query { has_latency, ..self }
    }

    /// The kind of the tag that says how many threads ran, if that is needed.
    pub(crate) fn parallelism_tag(&self) -> Option<u8> {
        let key = Key::from_name("parallelism")?;
        (self.has_latency || self.keys.contains(&key)).then(|| key.index())
    }

    /// Chooses the functions that count as parents.
    pub fn parents(mut self, is_parent: &'static IsParent) -> Query {
        self.parents.is_parent = Some(is_parent);
        self
    }

    /// Whether samples with no parent are left out of the rows.
    pub fn only_with_parent(mut self, hides_others: bool) -> Query {
        self.parents.hides_others = hides_others;
        self
    }

    /// What it leaves out.
    pub fn filters(&self) -> Filters<'_> {
        Filters(self)
    }

    /// Whether a record is from its times and CPUs.
    pub fn selects(&self, origin: &SampleId) -> bool {
        origin.is_within(&self.times, &self.cpus)
    }

    /// See [`grouping_by_text`](Self::grouping_by_text).
    pub fn groups_by_text(&self) -> bool {
        self.groups_by_text
    }

    /// The names of the fields among its keys, after the empty string.
    pub fn field_names(&self) -> &Strings {
        &self.field_names
    }

    /// Tells a new profile's tags what its resolution has only a hash of.
    pub(crate) fn describe_tags(&self, tags: &mut Tags) -> Result<()> {
        tags.field_names = self.field_names.copy_to(tags.field_names.heap())?;
        tags.groups_by_text = self.groups_by_text;
        if self.parallelism_tag().is_some() {
            tags.follow_switches();
        }
        Ok(())
    }

    /// Whether stacks are shown, with the names of their functions.
    pub fn call_graphs(self, has_call_graphs: bool) -> Query {
        Query { has_call_graphs, ..self }
    }

    /// Whether callers were asked to be credited.
    pub fn has_children(&self) -> bool {
        self.has_children
    }

    /// The most frames that are read of a stack.
    pub fn depth(&self) -> usize {
        let reads = self.has_children || self.has_call_graphs || self.needs.has(Needs::STACKS);
        if reads { self.max_stack } else { 0 }
    }

    /// Whether sums give a sample in Android's runtime to its Java method. A table that has neither
    /// functions nor callers tells whose machine code ran, as Linux perf's does.
    #[cfg(feature = "java")]
    pub(crate) fn credits_java(&self) -> bool {
        self.depth() != 0 || self.resolution(false).needs.has(Needs::FUNCTIONS)
    }

    /// How frames are named, in a recording that has stacks or has none.
    pub fn detail(&self, has_stacks: bool) -> Detail {
        Detail {
            inlines: self.inlines.unwrap_or(has_stacks && self.depth() != 0),
            lines: self.needs.has(Needs::LINES),
            full_paths: self.full_paths,
        }
    }

    /// The least that a profile of such a recording must tell apart.
    pub fn resolution(&self, has_stacks: bool) -> Resolution {
        let (filter, mut needs) = (&self.filter, self.needs);
        let mut add = |is_needed, more| needs = if is_needed { needs | more } else { needs };
        let names_functions = self.needs.has(Needs::FUNCTIONS)
            || self.has_call_graphs && has_stacks
            || filter.filters_functions();
        add(self.has_children || self.has_call_graphs, Needs::STACKS);
        add(names_functions, Needs::FUNCTIONS);
        add(names_functions && self.detail(has_stacks).inlines, Needs::ADDRESSES);
        add(!filter.pids.is_empty() || !filter.tids.is_empty(), Needs::THREAD_IDS);

        let hasher = FixedState::default();
        let code = [&filter.dsos, &filter.symbols].into_iter().flat_map(|names| names.iter());
        // Any function may hold an inlined one that is wanted.
        let seeks_inlined = self.detail(has_stacks).inlines && !filter.symbols.is_empty();
        let is_focused = filter.filters_code() && !needs.has(Needs::ALL_CODE) && !seeks_inlined;
        let tagged = self.keys.iter().filter(|key| key.is_of_sample()).map(|key| key.index());
        Resolution {
            needs,
            counted: self.counted,
            max_stack: self.depth(),
            tag_readers: &key::TAG_READERS,
            tags: tagged.chain(self.parallelism_tag()).fold(0, |tags, kind| tags | 1 << kind),
            fields: match self.keys.contains(&Key::Trace) || !self.field_names.is_empty() {
                true => {
                    self.field_names.iter().fold(self.groups_by_text.into(), |hash: u64, name| {
                        hasher.hash_one((hash, name))
                    })
                }
                false => 0,
            },
            splits_waits: self.keys.contains(&Key::State),
            time_quantum: self.time_quantum,
            selection: hasher.hash_one((&self.times[..], &self.cpus[..])),
            focus: is_focused.then(|| code.fold(0, |hash, name| hasher.hash_one((hash, name)))),
        }
    }

    /// The events of each table.
    pub fn tables(&self, metadata: &Metadata) -> Result<Vec<Range<usize>>> {
        let (heap, all) = (metadata.heap(), 0..metadata.events().len());
        match self.grouping {
            Some(false) => Vec::collect(heap, all.map(|event| event..event + 1)),
            Some(true) if metadata.groups().all(|members| members.len() == 1) => {
                Vec::collect(heap, [all])
            }
            _ => Vec::collect(heap, metadata.groups()),
        }
    }
}
