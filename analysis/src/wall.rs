//! Sums up `wall-time` by thread, and there by state, place and waker.

use std::cmp::Reverse;

use perfcore_core::collections::{CompactSort, Strings};
use perfcore_core::module::Level;
use perfcore_core::profile::{Bucket, Function, FunctionId, Needs, View, without_version};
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

/// Counts from 0, in the order in which keys are first given.
fn index_of(keys: &mut Strings, parts: &[&[u8]]) -> perfcore_core::Result<usize> {
    // The empty string is there from the start, and the last byte keeps a key from being that.
    Ok(keys.intern(&[&parts.join(&0)[..], b"\0"].concat())?.index() - 1)
}

fn sum(view: &mut View<'_>) -> perfcore_core::Result<Vec<ThreadTime>> {
    let (profile, machine) = (view.profile, view.namer.machine);
    let event = view.metadata.waits().and_then(|events| events.wall_time).map(|(event, _)| event);
    let [mut names, mut rows, mut tids] = [(); 3].map(|()| Strings::new(view.heap()));
    let (mut all, mut activities) = (Vec::<ThreadTime>::new(), Vec::new());
    let (mut threads, mut first) = (0, None);
    for (bucket, weight) in profile.buckets().filter(|it| Some(it.0.event as usize) == event) {
        let (name, tid) = (machine.thread_label(bucket.thread), machine[bucket.thread].tid);
        let at = index_of(&mut names, &[&name])?;
        if at == all.len() {
            all.push(ThreadTime { name: name.to_vec(), first_tid: tid, ..ThreadTime::default() });
        }
        // A thread has its parent's name until it takes its own, or starts a program.
        let is_last_name = machine
            .last_thread_beside(bucket.thread, tid)
            .is_some_and(|it| *machine.thread_label(it) == *name);
        if is_last_name && index_of(&mut tids, &[&name, &tid.to_ne_bytes()])? == threads {
            threads += 1;
            all[at].count += 1;
            all[at].first_tid = if all[at].count == 1 { tid } else { all[at].first_tid.min(tid) };
        }
        all[at].nanoseconds = all[at].nanoseconds.saturating_add(weight.period);
        first = Some(first.unwrap_or((bucket.thread, tid)).min((bucket.thread, tid)));

        let state = State::from_number(profile.tag(&bucket, Key::State.index()).unwrap_or(0));
        let functions = functions(view, &bucket, state != State::Running)?;
        let is_awake = matches!(state, State::Running | State::Runnable);
        let waker = if is_awake { Vec::new() } else { waker(view, &bucket)? };
        let row = index_of(&mut rows, &[&name, &[state as u8], &waker, &functions.join(&0)])?;
        if row == activities.len() {
            activities.push((at, Activity { state, functions, waker, nanoseconds: 0 }));
        }
        activities[row].1.nanoseconds += weight.period;
    }
    activities.sort_compactly_by_key(|(_, activity)| Reverse(activity.nanoseconds));
    activities.into_iter().for_each(|(at, activity)| all[at].activities.push(activity));
    all.iter_mut().for_each(|thread| thread.count = thread.count.max(1));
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

/// The functions of a bucket's stack that are outside the kernel, innermost first, and how many at
/// the start are those of a library that the others called.
pub(crate) fn user_stack(
    view: &mut View<'_>,
    bucket: &Bucket,
) -> perfcore_core::Result<(Vec<(FunctionId, Function)>, usize)> {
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
    Ok((stack, caller.filter(|_| is_library).unwrap_or(0)))
}

/// For a wait, a library's own functions are left out, up to the one that the program called.
fn functions(
    view: &mut View<'_>,
    bucket: &Bucket,
    is_wait: bool,
) -> perfcore_core::Result<Vec<Vec<u8>>> {
    let (machine, (stack, in_library)) = (view.namer.machine, user_stack(view, bucket)?);
    let first = if is_wait { in_library.saturating_sub(1) } else { 0 };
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
            let era = perfcore_core::profile::Tags::era_of_waker(tag);
            view.namer.write_waker_in(&waker, era, &mut name).map(|()| name.to_vec())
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
