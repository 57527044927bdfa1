//! Sums up `wall-time` by thread, and there by state, place and waker.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use perfcore_core::collections::CompactSort;
use perfcore_core::module::Level;
use perfcore_core::profile::{Bucket, Needs, View, without_version};
use perfcore_core::wait::{State, Waker};
use perfcore_core::{Key, Query};

use crate::{Recording, Result};

/// The most functions that tell one place of waiting from another.
const WAIT_DEPTH: usize = 4;
/// Running is spread over many more stacks.
const RUN_DEPTH: usize = 2;

/// The time of the threads that have one name.
#[derive(Debug, Default)]
#[allow(missing_docs)]
pub struct ThreadTime {
    pub name: Vec<u8>,
    pub count: usize,
    pub first_tid: u32,
    pub nanoseconds: u64,
    /// The longest first.
    pub activities: Vec<Activity>,
}

/// The time that they spent in one state at one place.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Activity {
    pub state: State,
    /// The innermost functions outside the kernel.
    pub functions: Vec<Vec<u8>>,
    /// Empty if the threads did not sleep, or if it is not known who woke them.
    pub waker: Vec<u8>,
    pub nanoseconds: u64,
}

/// What [`Recording::thread_times`] must be asked with.
pub fn query() -> Query {
    let needs = Needs::THREAD_IDS | Needs::ADDRESSES;
    Query::by([Key::State, Key::Waker]).call_graphs(true).keeping(needs).inlines(false)
}

#[doc(hidden)]
impl Recording {
    /// The thread that was seen first leads, as that is the command's. The others follow by their
    /// time on a CPU, since a pool of idle workers has much time and explains nothing.
    pub fn thread_times(&mut self, query: &Query) -> Result<Vec<ThreadTime>> {
        self.read(query)?;
        self.session.prepare(query, &mut |view| sum(view).map(drop))?;
        let threads = sum(&mut self.session.view(query)?)?;
        self.session.find_gaps(query)?;
        Ok(threads)
    }
}

fn sum(view: &mut View<'_>) -> perfcore_core::Result<Vec<ThreadTime>> {
    let (profile, machine) = (view.profile, view.namer.machine);
    let event = view.metadata.waits().and_then(|events| events.wall_time).map(|(event, _)| event);
    let mut by_name = BTreeMap::<_, (BTreeSet<_>, BTreeMap<_, u64>)>::new();
    for (bucket, weight) in profile.buckets().filter(|it| Some(it.0.event as usize) == event) {
        let state = State::from_number(profile.tag(&bucket, Key::State.index()).unwrap_or(0));
        let (threads, activities) =
            by_name.entry(machine.thread_label(bucket.thread).to_vec()).or_default();
        threads.insert((bucket.thread, machine[bucket.thread].tid));
        let (functions, waker) = match state {
            State::Running => (functions(view, &bucket, false)?, Vec::new()),
            State::Runnable => (functions(view, &bucket, true)?, Vec::new()),
            _ => (functions(view, &bucket, true)?, waker(view, &bucket)?),
        };
        *activities.entry((state as u64, functions, waker)).or_default() += weight.period;
    }
    let first = by_name.values().filter_map(|(threads, _)| threads.first().copied()).min();
    let mut all = Vec::new();
    for (name, (threads, activities)) in by_name {
        let activities = activities.into_iter().map(|((state, functions, waker), nanoseconds)| {
            Activity { state: State::from_number(state), functions, waker, nanoseconds }
        });
        let mut activities = Vec::from_iter(activities);
        activities.sort_compactly_by_key(|activity| Reverse(activity.nanoseconds));
        let nanoseconds = activities.iter().map(|activity| activity.nanoseconds).sum();
        let tids = BTreeSet::from_iter(threads.iter().map(|&(_, tid)| tid));
        let first_tid = threads.first().map_or(0, |&(_, tid)| tid);
        all.push(ThreadTime { name, count: tids.len(), first_tid, nanoseconds, activities });
    }
    // A thread has its parent's name until it takes its own, or starts a program.
    let longest =
        all.iter().map(|thread| thread.nanoseconds / thread.count as u64).max().unwrap_or(0);
    all.retain(|thread| thread.nanoseconds >= longest / 1000);
    all.sort_compactly_by_key(|thread| {
        let running = thread.activities.iter().filter(|activity| activity.state == State::Running);
        let running: u64 = running.map(|activity| activity.nanoseconds).sum();
        (
            Some(thread.first_tid) != first.map(|it| it.1),
            Reverse(running),
            Reverse(thread.nanoseconds),
        )
    });
    Ok(all)
}

/// For a wait, a library's own functions are left out, up to the one that the program called.
fn functions(
    view: &mut View<'_>,
    bucket: &Bucket,
    is_wait: bool,
) -> perfcore_core::Result<Vec<Vec<u8>>> {
    let (profile, machine) = (view.profile, view.namer.machine);
    let mut stack = Vec::new();
    for frame in profile.stack(bucket.path) {
        let id = view.load(frame)?.last().map(|site| site.function);
        let function = id.map(|id| (id, *view.sites.function(id)));
        stack.extend(function.filter(|(_, it)| {
            it.level == Level::User && it.module != machine.unmapped(Level::User)
        }));
    }
    let module = stack.first().map(|(_, function)| function.module);
    let caller = stack.iter().position(|(_, function)| Some(function.module) != module);
    let is_library =
        module.is_some_and(|id| machine.modules().name(id).windows(3).any(|part| part == b".so"));
    let first = caller.filter(|_| is_wait && is_library).map_or(0, |caller| caller - 1);
    let mut names = Vec::new();
    for &(id, function) in
        stack.iter().skip(first).take(if is_wait { WAIT_DEPTH } else { RUN_DEPTH })
    {
        let unnamed = || [b"[", machine.modules().name(function.module), b"]"].concat();
        names.push(view.name(id)?.map_or_else(unnamed, |name| without_version(name).to_vec()));
    }
    Ok(names)
}

/// A thread with the waiter's own name needs its ID too.
fn waker(view: &mut View<'_>, bucket: &Bucket) -> perfcore_core::Result<Vec<u8>> {
    let (profile, machine) = (view.profile, view.namer.machine);
    let Some(tag) = profile.tag(bucket, Key::Waker.index()) else { return Ok(Vec::new()) };
    match profile.tags.waker(tag) {
        Ok(Waker::Unknown) => Ok(Vec::new()),
        Ok(waker) => {
            let mut name = perfcore_core::collections::Vec::new(view.heap());
            view.namer.write_waker(&waker, bucket.thread, &mut name).map(|()| name.to_vec())
        }
        Err(thread) => {
            let name = machine.thread_label(thread);
            let is_ambiguous = *name == *machine.thread_label(bucket.thread);
            let tid =
                if is_ambiguous { format!(" ({})", machine[thread].tid) } else { String::new() };
            Ok([&name, tid.as_bytes()].concat())
        }
    }
}
