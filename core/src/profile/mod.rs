//! All the samples of a recording, summed by stack. Its size follows the distinct stacks.

mod batch;
mod budget;
mod filter;
mod given;
mod path_table;
mod rounding;
mod sites;
mod threads_by_comm;

use core::ops::AddAssign;

use crate::collections::{HashMap, Interner, Vec, next_index};
use crate::format::Metadata;
use crate::machine::ThreadId;
use crate::module::{Frame, Level};
use crate::resolve::{FlatSample, Namer, Observer, ResolvedSample};
use crate::{Heap, Result};
pub use batch::Batch;
pub use budget::Shed;
pub use filter::{Filter, without_version};
use path_table::{Edge, PathTable};
pub use rounding::{FunctionsOnly, Needs};
pub use sites::{Detail, Function, FunctionId, Site, Sites};
use threads_by_comm::ThreadsByComm;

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

macro_rules! index_type {
    ($(#[$meta:meta])* $name:ident) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) u32);

        impl $name {
            /// Counts up from 0 in order of first appearance.
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}
pub(crate) use index_type;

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

/// What the samples that are summed together have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bucket {
    /// The index of the event.
    pub event: u32,
    /// The thread.
    pub thread: ThreadId,
    /// The processor, or `u32::MAX` if it was not recorded or not asked for.
    pub cpu: u32,
    /// The stack.
    pub path: PathId,
}

/// The offset of a frame that stands for no one place in its module. No symbol lies there.
const ANYWHERE: u64 = u64::MAX;

/// Whether a frame of a profile tells more than its module.
pub fn has_address(frame: &Frame) -> bool {
    frame.offset != ANYWHERE
}

/// The tree of call paths, and the weight of each thread's samples on each path.
#[derive(Debug)]
pub struct Profile {
    /// Those that were first met with no caller are unlisted, and found through `path_table`.
    frames: Interner<Frame>,
    paths: Vec<(PathId, FrameId)>,
    path_table: PathTable,
    buckets: Vec<(Bucket, Weight)>,
    /// The indexes of the buckets that are, or once were, not the last of their paths.
    earlier_buckets: HashMap<Bucket, u32>,
    threads_by_comm: Option<ThreadsByComm>,
    keeps_cpus: bool,
    merges_unmapped_callers: bool,
    budget: Option<usize>,
    shed: Shed,
}

impl Profile {
    /// An empty profile. With `keeps_cpus`, samples from different processors stay apart.
    pub fn new(heap: &Heap, keeps_cpus: bool) -> Result<Self> {
        Ok(Profile {
            frames: Interner::new(heap),
            paths: Vec::new(heap),
            path_table: PathTable::new(heap)?,
            buckets: Vec::new(heap),
            earlier_buckets: HashMap::new(heap),
            threads_by_comm: None,
            keeps_cpus,
            merges_unmapped_callers: false,
            budget: None,
            shed: Shed::default(),
        })
    }

    /// Makes each run of callers that lie in no mapping one unknown frame. They are what a walk of
    /// frame pointers picks up in code that has none: data, which differs from sample to sample.
    pub fn merge_unmapped_callers(&mut self) {
        self.merges_unmapped_callers = true;
    }

    /// Lets one thread stand for all that have its name, for a report that does not tell them apart.
    pub fn merge_namesakes(&mut self) {
        self.threads_by_comm = Some(ThreadsByComm::new(self.frames.heap()));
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
        for ((frame, &is_wanted), id) in self.frames.iter().zip(is_wanted).zip(0..) {
            // Frames that agree in these bits only cost time.
            let place =
                (frame.module.index() as u32) << 24 | (frame.offset >> 4) as u32 & 0xff_ffff;
            if is_wanted {
                keys.push(u64::from(place) << 32 | id)?;
            }
        }
        keys.sort_unstable();
        Ok(keys.into_iter().map(|key| FrameId(key as u32)))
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
    #[inline(never)]
    pub fn add(&mut self, namer: &Namer<'_>, resolved: &ResolvedSample<'_>) -> Result<PathId> {
        let mut top = namer.frame(resolved.thread, resolved.top);
        let may_grow = self.may_grow();
        let mut caller = self.path_of_callers(namer, resolved, may_grow)?;
        if !may_grow {
            (caller, top) = self.shed_detail(caller, top);
        }
        let bucket = self.bucket_of(namer, &resolved.into(), caller.unwrap_or(NO_PATH))?;
        self.add_to_callee(bucket, top, Weight { period: resolved.period, samples: 1 })
    }

    #[inline(always)]
    fn bucket_of(
        &mut self,
        namer: &Namer<'_>,
        resolved: &FlatSample,
        path: PathId,
    ) -> Result<Bucket> {
        let cpu = resolved.cpu.filter(|_| self.keeps_cpus).unwrap_or(u32::MAX);
        let thread = match &mut self.threads_by_comm {
            Some(threads_by_comm) => threads_by_comm.first(namer.machine, resolved.thread)?,
            None => resolved.thread,
        };
        Ok(Bucket { event: resolved.event as u32, thread, cpu, path })
    }

    /// `None` if the path is new and there is no room for it.
    #[inline]
    fn path_of_callers(
        &mut self,
        namer: &Namer<'_>,
        resolved: &ResolvedSample<'_>,
        may_grow: bool,
    ) -> Result<Option<PathId>> {
        let (mut path, mut was_merged) = (NO_PATH, false);
        for &entry in resolved.callers().iter().rev() {
            let mut frame = namer.frame(resolved.thread, entry);
            let is_merged =
                self.merges_unmapped_callers && frame.module == namer.machine.unmapped(Level::User);
            if core::mem::replace(&mut was_merged, is_merged) && is_merged {
                continue;
            }
            frame.offset = if is_merged { ANYWHERE } else { frame.offset };
            path = match self.path_table.get(Edge::new(path, frame)) {
                Some(known) => known,
                None if may_grow => self.add_path(path, frame)?,
                None => return Ok(None),
            };
        }
        Ok(Some(path))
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

    /// Adds to the bucket that is like `bucket`, but whose path goes on to `frame`.
    #[inline]
    fn add_to_callee(&mut self, bucket: Bucket, frame: Frame, weight: Weight) -> Result<PathId> {
        let edge = Edge::new(bucket.path, frame);
        if let Some(child) = self.path_table.get_mut(edge)
            && let Some((last, sum)) = self.buckets.get_mut(child.last_bucket as usize)
            && *last == (Bucket { path: child.path, ..bucket })
        {
            *sum += weight;
            return Ok(child.path);
        }
        self.add_to_other_bucket(bucket, frame, weight)
    }

    #[inline(never)]
    fn add_to_other_bucket(
        &mut self,
        mut bucket: Bucket,
        frame: Frame,
        weight: Weight,
    ) -> Result<PathId> {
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
        Ok(bucket.path)
    }
}

impl Observer for Profile {
    fn sample(
        &mut self,
        _: &Metadata,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
    ) -> Result<()> {
        self.add(namer, resolved).map(drop)
    }
}
