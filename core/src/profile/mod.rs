//! All the samples of a recording, summed by stack. Its size follows the distinct stacks.

mod batch;
mod budget;
mod counted;
mod filter;
mod history;
mod legend;
mod parallelism;
mod path_table;
mod resolution;
mod rounding;
mod sites;
mod tags;
mod threads_by_comm;
mod timeline;
mod values;
mod view;

use core::ops::AddAssign;

use crate::collections::{HashMap, Interner, Vec, index_type, next_index, sort_pairs};
use crate::format::Metadata;
use crate::machine::ThreadId;
use crate::module::{Frame, Level};
use crate::resolve::{FlatSample, Namer, ResolvedSample};
use crate::wait::{State, Wait};
use crate::{Heap, Result};
pub(crate) use batch::Batch;
pub use budget::Dropped;
use budget::{Budget, SHRUNK};
pub use counted::Counted;
pub use filter::{Filter, without_version};
pub use history::History;
pub use legend::{Legend, Span, ValueType};
use path_table::{Edge, PathTable};
pub use resolution::{Needs, Resolution};
pub use sites::{Detail, Function, FunctionId, Site, Sites};
pub use tags::{ReadTag, TagSource, Tags};
use threads_by_comm::ThreadsByComm;
use timeline::Timeline;
pub use timeline::{Moment, Waited};
use values::Values;
pub use values::{Label, LabelValue, Sum, VALUES, ValuedStack};
pub use view::View;

/// How much was sampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Weight {
    /// The events that the samples stand for. It stops at `u64::MAX`.
    pub period: u64,
    /// The number of samples.
    pub samples: u64,
}

impl AddAssign for Weight {
    #[inline]
    fn add_assign(&mut self, other: Weight) {
        self.period = self.period.saturating_add(other.period);
        self.samples = self.samples.saturating_add(other.samples);
    }
}

/// `part` as a share of `whole`, which may be zero.
pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}

index_type! {
    /// A frame's number in one [`Profile`].
    FrameId
}

index_type! {
    /// The number of a call path: a frame together with all its callers.
    PathId
}

/// The caller of an outermost frame.
const NO_PATH: PathId = PathId(u32::MAX);

/// The tags of a bucket that has none.
const NO_TAGS: u32 = !SHRUNK;

/// What the samples that are summed together have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bucket {
    /// The index of the event, or [`VALUES`].
    pub event: u32,
    /// The thread.
    pub thread: ThreadId,
    /// What else the query tells apart, such as the CPU. See [`Profile::tag`].
    pub tags: u32,
    /// The stack.
    pub path: PathId,
}

impl Bucket {
    /// Whether it is of the event with this index. With none, any but [`VALUES`] will do.
    pub fn is_of(&self, event: Option<usize>) -> bool {
        event.map_or(self.event != VALUES, |event| self.event as usize == event)
    }
}

/// The offset of a frame that stands for no one place in its module. No symbol lies there.
pub const ANYWHERE: u64 = u64::MAX;

/// Whether a frame of a profile tells more than its module.
pub fn has_address(frame: &Frame) -> bool {
    frame.offset != ANYWHERE
}

/// The samples of a recording, summed. It joins a tree of call paths with the weight of each
/// thread's samples on each path, and holds only numbers: a [`View`] adds the names.
#[derive(Debug)]
pub struct Profile {
    /// Those that were first met with no caller are unlisted, and found through `path_table`.
    frames: Interner<Frame>,
    paths: Vec<(PathId, FrameId)>,
    path_table: PathTable,
    buckets: Vec<(Bucket, Weight)>,
    /// The indexes of the buckets that are, or once were, not the last of their paths.
    earlier_buckets: HashMap<Bucket, u32>,
    /// What else tells its buckets apart.
    pub tags: Tags,
    /// Each sample, if the resolution has a timeline.
    pub(crate) timeline: Timeline,
    values: Values,
    resolution: Resolution,
    /// Makes every offset [`ANYWHERE`] if no function is told apart, and else none.
    offset_mask: u64,
    threads_by_comm: Option<ThreadsByComm>,
    budget: Budget,
}

impl Profile {
    /// An empty profile.
    pub fn new(heap: &Heap, resolution: Resolution) -> Result<Self> {
        let merges_threads = !resolution.needs.has(Needs::THREAD_IDS);
        Ok(Profile {
            frames: Interner::new(heap),
            paths: Vec::new(heap),
            path_table: PathTable::new(heap)?,
            buckets: Vec::new(heap),
            earlier_buckets: HashMap::new(heap),
            tags: Tags::new(heap),
            timeline: Timeline::new(heap),
            values: Values::new(heap),
            resolution,
            offset_mask: if resolution.needs.has(Needs::FUNCTIONS) { 0 } else { ANYWHERE },
            threads_by_comm: merges_threads.then(|| ThreadsByComm::new(heap)),
            budget: Budget::Unlimited,
        })
    }

    /// The heap that holds it.
    pub fn heap(&self) -> &Heap {
        self.frames.heap()
    }

    /// What it tells apart.
    pub fn resolution(&self) -> &Resolution {
        &self.resolution
    }

    /// The value of a bucket's tag. `kind` is the number of the sort key that asked for it.
    pub fn tag(&self, bucket: &Bucket, kind: u8) -> Option<u64> {
        let link = |list: u32| self.tags.links.get(list as usize);
        let last = link(bucket.tags & !SHRUNK).filter(|_| bucket.event != VALUES);
        let mut links = core::iter::successors(last, |later| link(later.0));
        links.find(|link| link.1 == kind).map(|link| link.2)
    }

    /// The samples, in the order in which they came. If a budget has left no room for them, each
    /// bucket stands for its own, with no time.
    pub fn moments(&self) -> impl Iterator<Item = Moment> {
        let buckets = if self.timeline.is_dropped { &self.buckets[..] } else { &[] };
        self.timeline.iter().chain(buckets.iter().zip(0..).map(|(&(it, weight), bucket)| Moment {
            time: None,
            thread: it.thread,
            bucket,
            weight,
            wait: None,
        }))
    }

    /// The frame that a bucket's samples were taken in.
    pub fn top(&self, bucket: &Bucket) -> Frame {
        self.frames[self.split(bucket.path).0.index()]
    }

    /// For each of the first `events`, all its samples.
    pub fn totals(&self, events: usize) -> Result<Vec<Weight>> {
        let mut totals = Vec::filled(self.heap(), events, Weight::default())?;
        for (bucket, weight) in self.buckets() {
            totals.get_mut(bucket.event as usize).into_iter().for_each(|total| *total += weight);
        }
        Ok(totals)
    }

    /// Every distinct frame, in order of its number.
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// The frames that `is_wanted` holds for, with neighbours in the code side by side. Naming them
    /// in this order finds each function once, and walks through its table instead of jumping.
    pub fn frames_by_address(
        &self,
        is_wanted: &[bool],
    ) -> Result<impl Iterator<Item = FrameId> + use<>> {
        let mut keys = Vec::with_capacity(self.frames.heap(), is_wanted.len())?;
        for ((frame, &is_wanted), id) in self.frames.iter().zip(is_wanted).zip(0usize..) {
            // Frames of one module that agree in these bits only cost time.
            let place = (frame.module.index() as u64) << 32 | frame.offset >> 4 & 0xffff_ffff;
            if is_wanted {
                keys.push((place, id))?;
            }
        }
        sort_pairs(&mut keys);
        Ok(keys.into_iter().map(|(_, id)| FrameId(id as u32)))
    }

    /// The number of distinct paths. A path's number is higher than its caller's.
    pub fn path_count(&self) -> usize {
        self.paths.len()
    }

    /// The innermost frame of a path, and the path of that frame's caller.
    #[inline]
    pub fn split(&self, path: PathId) -> (FrameId, Option<PathId>) {
        let (caller, frame) = self.paths[path.index()];
        (frame, (caller != NO_PATH).then_some(caller))
    }

    /// The frames of a path, innermost first.
    #[inline]
    pub fn stack(&self, path: PathId) -> impl Iterator<Item = FrameId> {
        let mut next = Some(path);
        core::iter::from_fn(move || {
            let frame;
            (frame, next) = self.split(next?);
            Some(frame)
        })
    }

    /// Every bucket with its weight, in order of first appearance.
    pub fn buckets(&self) -> impl ExactSizeIterator<Item = (Bucket, Weight)> {
        self.buckets.iter().copied()
    }

    /// The bucket at `index` in that order.
    pub fn bucket(&self, index: usize) -> (Bucket, Weight) {
        self.buckets[index]
    }

    /// Adds a sample, and returns its path.
    #[inline]
    pub fn add(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
    ) -> Result<PathId> {
        let mut weight = Weight { period: resolved.period, samples: 1 };
        if let Some(wait) =
            resolved.wait.filter(|it| self.resolution.splits_waits && it.runnable != 0)
        {
            let awake = Wait { state: State::Runnable, ..*wait };
            let awake = &ResolvedSample { wait: Some(&awake), ..*resolved };
            if wait.runnable >= weight.period {
                return self.add_part(metadata, namer, awake, weight);
            }
            // The wait counts as one sample, in the state in which it began.
            self.add_part(metadata, namer, awake, Weight { period: wait.runnable, samples: 0 })?;
            weight.period -= wait.runnable;
        }
        self.add_part(metadata, namer, resolved, weight)
    }

    #[inline]
    fn add_part(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
        weight: Weight,
    ) -> Result<PathId> {
        let mut add = |profile: &mut Profile| profile.add_sample(metadata, namer, resolved, weight);
        let index = match self.budget {
            Budget::Unlimited => add(self)?,
            _ => self.within_budget(&mut add)?,
        };
        Ok(self.buckets[index as usize].0.path)
    }

    /// Returns the index of its bucket.
    #[inline(never)]
    fn add_sample(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
        weight: Weight,
    ) -> Result<u32> {
        // A wait that is split by state is still one sample on the timeline.
        let is_listed = self.resolution.needs.has(Needs::TIMELINE) && weight.samples != 0;
        let moment = if is_listed { self.start_moment(metadata, namer, resolved)? } else { None };
        let top = self.coarse(namer.frame(resolved.thread, resolved.top));
        let tags = self.tags_of(metadata, namer, resolved)?;
        let bucket = self.bucket_of(namer, &resolved.into(), tags)?;
        let index = if self.budget == Budget::Spent {
            self.add_to_module(bucket, top, !resolved.callers().is_empty(), weight)?
        } else {
            let path = self.path_of_callers(namer, resolved)?;
            self.add_to_callee(Bucket { path, ..bucket }, top, weight)?
        };
        if let Some(moment) = moment {
            self.timeline.add(Moment { bucket: index, ..moment })?;
        }
        Ok(index)
    }

    /// Makes room on the timeline for a sample, and returns all of it but its bucket.
    #[inline(never)]
    fn start_moment(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        sample: &ResolvedSample<'_>,
    ) -> Result<Option<Moment>> {
        self.timeline.is_dropped |= self.budget == Budget::Spent;
        if self.timeline.is_dropped {
            return Ok(None);
        }
        self.timeline.reserve()?;
        let mut wait = None;
        if let Some(&Wait { state, runnable, .. }) = sample.wait {
            let tags = &mut self.tags;
            let waker = TagSource { sample, time_quantum: 1, metadata, namer, tags }.waker()?;
            wait = Some(Waited { state, runnable, waker: Some(waker) });
        }
        let (time, weight) =
            (sample.fields.origin.time, Weight { period: sample.period, samples: 1 });
        Ok(Some(Moment { time, thread: sample.thread, bucket: 0, weight, wait }))
    }

    /// Adds samples that come from no record. Their `callers` are innermost first.
    pub fn add_given(
        &mut self,
        event: u32,
        thread: ThreadId,
        top: Frame,
        callers: &[Frame],
        weight: Weight,
    ) -> Result<()> {
        let bucket = Bucket { event, thread, tags: NO_TAGS, path: NO_PATH };
        self.within_budget(&mut |profile| profile.add_frames(bucket, top, callers, weight))
            .map(drop)
    }

    /// The frame, or only its module if no function is told apart.
    #[inline(always)]
    fn coarse(&self, frame: Frame) -> Frame {
        Frame { offset: frame.offset | self.offset_mask, ..frame }
    }

    /// Whether nothing tells samples apart but the text of tracepoints, which needs raw data.
    #[inline]
    fn has_only_text_tag(&self) -> bool {
        self.resolution.tags.count_ones() == u32::from(self.tags.groups_by_text)
    }

    #[inline]
    fn tags_of(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        sample: &ResolvedSample<'_>,
    ) -> Result<u32> {
        let Resolution { tags: kinds @ 1.., tag_readers, time_quantum, .. } = self.resolution
        else {
            return Ok(NO_TAGS);
        };
        if sample.fields.raw.is_empty() && self.has_only_text_tag() {
            return Ok(NO_TAGS);
        }
        let source = &mut TagSource { sample, time_quantum, metadata, namer, tags: &mut self.tags };
        Tags::list(source, tag_readers, kinds)
    }

    #[inline(always)]
    fn bucket_of(&mut self, namer: &Namer<'_>, sample: &FlatSample, tags: u32) -> Result<Bucket> {
        let thread = match &mut self.threads_by_comm {
            Some(threads_by_comm) => threads_by_comm.first(namer.machine, sample.thread)?,
            None => sample.thread,
        };
        Ok(Bucket { event: sample.event as u32, thread, tags, path: NO_PATH })
    }

    /// Each run of callers that lie in no mapping becomes one unknown frame. They are what a walk
    /// of frame pointers picks up in code that has none: data, which differs from sample to sample.
    #[inline]
    fn path_of_callers(
        &mut self,
        namer: &Namer<'_>,
        resolved: &ResolvedSample<'_>,
    ) -> Result<PathId> {
        let (mut path, mut was_unmapped) = (NO_PATH, false);
        let unmapped = namer.machine.unmapped(Level::User);
        let mask = self.offset_mask;
        for &entry in resolved.callers().iter().rev() {
            if was_unmapped && namer.is_surely_unmapped(resolved.thread, entry) {
                continue;
            }
            let mut frame = namer.frame(resolved.thread, entry);
            let is_unmapped = frame.module == unmapped;
            if core::mem::replace(&mut was_unmapped, is_unmapped) && is_unmapped {
                continue;
            }
            frame.offset |= if is_unmapped { ANYWHERE } else { mask };
            path = self.callee(path, frame)?;
        }
        Ok(path)
    }

    /// The path that goes on from `caller` to `frame`, which is added if it is new.
    #[inline(always)]
    fn callee(&mut self, caller: PathId, frame: Frame) -> Result<PathId> {
        match self.path_table.get(Edge::new(caller, frame)) {
            Some(known) => Ok(known),
            None => self.add_path(caller, frame),
        }
    }

    #[inline]
    fn find_frame(&self, frame: Frame) -> Option<FrameId> {
        let as_root = || Some(self.split(self.path_table.get(Edge::new(NO_PATH, frame))?).0);
        self.frames.find(&frame).map(FrameId).or_else(as_root)
    }

    #[inline(never)]
    fn add_path(&mut self, caller: PathId, frame: Frame) -> Result<PathId> {
        let path = PathId(next_index(self.paths.len())?);
        let id = match self.find_frame(frame) {
            Some(known) => known,
            None if caller == NO_PATH => FrameId(self.frames.add_unlisted(frame)?),
            None => FrameId(self.frames.intern(frame)?),
        };
        self.paths.reserve(1)?;
        self.path_table.add(Edge::new(caller, frame), path)?;
        self.paths.push((caller, id)).map(|()| path)
    }

    /// Adds to the bucket that is like `bucket`, but whose path goes on to `frame`. Returns its index.
    #[inline]
    fn add_to_callee(&mut self, bucket: Bucket, frame: Frame, weight: Weight) -> Result<u32> {
        let edge = Edge::new(bucket.path, frame);
        if let Some(child) = self.path_table.get_mut(edge)
            && let Some((last, sum)) = self.buckets.get_mut(child.last_bucket as usize)
            && *last == (Bucket { path: child.path, ..bucket })
        {
            *sum += weight;
            return Ok(child.last_bucket);
        }
        self.add_to_other_bucket(bucket, frame, weight)
    }

    #[inline(never)]
    fn add_to_other_bucket(
        &mut self,
        mut bucket: Bucket,
        frame: Frame,
        weight: Weight,
    ) -> Result<u32> {
        let edge = Edge::new(bucket.path, frame);
        let child = loop {
            match self.path_table.get_mut(edge) {
                Some(child) => break child,
                None => self.add_path(bucket.path, frame)?,
            };
        };
        bucket.path = child.path;
        let last = self.buckets.get(child.last_bucket as usize).map(|&(last, _)| last);
        let new_index = next_index(self.buckets.len())?;
        self.buckets.reserve(1)?;
        let mut known = None;
        if let Some(last) = last {
            self.earlier_buckets.insert(last, child.last_bucket)?;
            known = self.earlier_buckets.get(&bucket).copied();
        }
        if known.is_none() {
            self.buckets.push((bucket, Weight::default()))?;
        }
        child.last_bucket = known.unwrap_or(new_index);
        self.buckets[child.last_bucket as usize].1 += weight;
        Ok(child.last_bucket)
    }
}
