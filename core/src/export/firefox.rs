//! The Firefox Profiler's Gecko format, in version 27. The profiler upgrades old versions itself.

use core::fmt::{self, Write};

use super::tree::Placer;
use super::{Kind, NameTree, NodeLabel, Shape, View};
use crate::Result;
use crate::collections::{CompactSort, Vec, next_index};
use crate::escape::JsonString;
use crate::machine::ThreadId;
use crate::profile::{Bucket, Moment, Profile};

const CATEGORIES: [(&str, &str); 3] = [("User", "yellow"), ("Kernel", "orange"), ("Other", "grey")];
/// In nanoseconds. It spaces out samples that have no time.
const DEFAULT_INTERVAL: u64 = 1_000_000;

/// An event with waits gets a longer interval than usual if it would have more samples than this.
const MOST_REPEATS: u64 = 1_000_000;

/// The time and the bucket of the sample at `index` in a profile's timeline.
fn sample(profile: &Profile, index: u32) -> (u64, Bucket) {
    let Moment { time, bucket, .. } = profile.timeline()[index as usize];
    let time = if time == u64::MAX { u64::from(index) * DEFAULT_INTERVAL } else { time };
    (time, profile.bucket(bucket as usize).0)
}

/// The nanoseconds before its time that such a sample stands for.
fn length(profile: &Profile, index: u32) -> u64 {
    u64::from(profile.timeline()[index as usize].microseconds) * 1000
}

/// Writes the wanted samples of the event with this index. The profile must have a timeline.
pub fn write(view: &mut View<'_>, event: usize, title: &[u8], out: &mut dyn Write) -> Result<()> {
    let profile = view.profile;
    let has_waits = view.metadata.events().get(event).is_some_and(|event| event.has_waits());
    // The format lists samples by thread.
    let mut samples = Vec::with_capacity(view.heap(), profile.timeline().len())?;
    let (mut start, mut total) = (u64::MAX, 0u64);
    for index in 0..next_index(profile.timeline().len())? {
        let (time, bucket) = sample(profile, index);
        if bucket.event as usize == event {
            let length = if has_waits { length(profile, index) } else { 0 };
            samples.push((bucket.thread, index))?;
            (start, total) = (start.min(time.saturating_sub(length)), total.saturating_add(length));
        }
    }
    // The format has no weights, so a wait is sampled as a clock would have sampled it.
    let step = has_waits.then_some((total / MOST_REPEATS).max(DEFAULT_INTERVAL / 4));
    samples.sort_unstable();
    for own in samples.chunk_by_mut(|a, b| a.0 == b.0) {
        let time = |&(_, index): &(ThreadId, u32)| (sample(profile, index).0, index);
        if !own.is_sorted_by_key(time) {
            own.sort_compactly_by_key(time);
        }
    }
    view.meet_names_of_stacks(event)?;
    let interval = Milliseconds(step.unwrap_or_else(|| usual_interval(profile, &samples)));
    write!(
        out,
        "{{\"meta\":{{\"version\":27,\"product\":{},\"interval\":{interval},\"startTime\":0,\
         \"shutdownTime\":null,\"processType\":0,\"stackwalk\":1,\"debug\":0,\"gcpoison\":0,\
         \"asyncstack\":0,\"presymbolicated\":true,\"markerSchema\":[],\"categories\":[",
        JsonString(title)
    )?;
    let mut comma = Comma::default();
    for (name, color) in CATEGORIES {
        let comma = comma.next();
        write!(out, r#"{comma}{{"name":"{name}","color":"{color}","subcategories":["Other"]}}"#)?;
    }
    out.write_str("]},\n\"libs\":[],\"processes\":[],\"pausedRanges\":[],\"threads\":[")?;
    let mut comma = Comma::default();
    for samples in samples.chunk_by(|a, b| a.0 == b.0) {
        write_thread(view, samples, (start, step), &mut comma, out)?;
    }
    Ok(out.write_str("]}\n")?)
}

/// The median of some gaps between a thread's samples, which leaves out the times that it slept.
fn usual_interval(profile: &Profile, samples: &[(ThreadId, u32)]) -> u64 {
    const MOST_GAPS: usize = 255;
    let pairs = samples.windows(2).step_by(samples.len() / MOST_GAPS + 1);
    let pairs = pairs.map(|pair| [0, 1].map(|at| sample(profile, pair[at].1)));
    let pairs = pairs.filter(|pair| pair[0].1.thread == pair[1].1.thread);
    let mut gaps: heapless::Vec<u64, MOST_GAPS> =
        pairs.map(|pair| pair[1].0 - pair[0].0).take(MOST_GAPS).collect();
    gaps.sort_unstable();
    gaps.get(gaps.len() / 2).copied().filter(|&gap| gap != 0).unwrap_or(DEFAULT_INTERVAL)
}

/// Writes nothing if none of the samples is wanted. With a `step`, each is written once for every
/// so many nanoseconds that it stands for.
fn write_thread(
    view: &mut View<'_>,
    samples: &[(ThreadId, u32)],
    (start, step): (u64, Option<u64>),
    thread_comma: &mut Comma,
    out: &mut dyn Write,
) -> Result<()> {
    let mut tree = NameTree::new(view.heap(), Shape { threads: false, modules: true })?;
    let (mut placer, mut comma) = (Placer::new(view.heap()), Comma::default());
    let (mut left_over, mut latest) = (0, 0);
    for &(_, index) in samples {
        let (end, bucket) = sample(view.profile, index);
        if !view.keeps(&bucket)? {
            continue;
        }
        let due = left_over + length(view.profile, index);
        let repeats;
        (repeats, left_over) = step.map_or((1, 0), |step| (due / step, due % step));
        if repeats == 0 {
            continue;
        }
        let time =
            |earlier: u64| (end - start).saturating_sub(earlier * step.unwrap_or(0)).max(latest);
        if !comma.is_needed {
            let time = Milliseconds(time(repeats - 1));
            let machine = view.namer.machine;
            let thread = machine[bucket.thread];
            let (pid, tid) = (thread.pid.cast_signed(), thread.tid.cast_signed());
            write!(
                out,
                "{}\n{{\"name\":{},\"pid\":{pid},\"tid\":{tid},\"processType\":\"default\",\
                 \"registerTime\":{time},\"unregisterTime\":null,\n\"samples\":{{\"schema\":\
                 {{\"stack\":0,\"time\":1,\"responsiveness\":2}},\"data\":[",
                thread_comma.next(),
                JsonString(&machine.thread_label(bucket.thread)),
            )?;
        }
        let stack = placer.place(&mut tree, view, &bucket)? - 1;
        for earlier in (0..repeats).rev() {
            write!(out, "{}[{stack},{},0]", comma.next(), Milliseconds(time(earlier)))?;
        }
        latest = end - start;
    }
    if comma.is_needed { write_tables(&tree, out) } else { Ok(()) }
}

/// The tree's root and its label have no rows, so all indexes are one lower than in the tree.
fn write_tables(tree: &NameTree, out: &mut dyn Write) -> Result<()> {
    out.write_str("]},\n\"stackTable\":{\"schema\":{\"prefix\":0,\"frame\":1},\"data\":[")?;
    let mut comma = Comma::default();
    for node in &tree.nodes()[1..] {
        match node.parent.checked_sub(1) {
            Some(prefix) => write!(out, "{}[{prefix},{}]", comma.next(), node.label - 1)?,
            None => write!(out, "{}[null,{}]", comma.next(), node.label - 1)?,
        }
    }
    out.write_str(
        "]},\n\"frameTable\":{\"schema\":{\"location\":0,\"relevantForJS\":1,\"innerWindowID\":2,\
         \"implementation\":3,\"line\":4,\"column\":5,\"category\":6,\"subcategory\":7},\"data\":[",
    )?;
    let mut comma = Comma::default();
    for (index, label) in tree.labels().skip(1).enumerate() {
        let category = match label.kind {
            Kind::User | Kind::Range => "0,0",
            Kind::Kernel => "1,0",
            Kind::Group | Kind::Unknown(_) => "2,0",
            // It gets that of its caller.
            Kind::Inlined => "null,null",
        };
        write!(out, "{}[{index},false,0,null,null,null,{category}]", comma.next())?;
    }
    out.write_str("]},\n\"stringTable\":[")?;
    let (mut comma, mut location) = (Comma::default(), Vec::new(tree.heap()));
    for NodeLabel { name, module, .. } in tree.labels().skip(1) {
        location.clear();
        // The profiler takes this apart into a function and a library, which may have no ")".
        let module = module.iter().map(|&byte| match byte {
            b'(' => b'[',
            b')' => b']',
            _ => byte,
        });
        location.extend(name.iter().chain(b" (in ").copied().chain(module).chain(*b")"))?;
        write!(out, "{}{}", comma.next(), JsonString(&location))?;
    }
    Ok(out.write_str(
        "],\n\"markers\":{\"schema\":{\"name\":0,\"startTime\":1,\"endTime\":2,\"phase\":3,\
         \"category\":4,\"data\":5},\"data\":[]}}",
    )?)
}

/// What comes before each item of an array.
#[derive(Default)]
struct Comma {
    is_needed: bool,
}

impl Comma {
    fn next(&mut self) -> &'static str {
        if core::mem::replace(&mut self.is_needed, true) { "," } else { "" }
    }
}

/// Shows nanoseconds as milliseconds.
struct Milliseconds(u64);

impl fmt::Display for Milliseconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:06}", self.0 / 1_000_000, self.0 % 1_000_000)
    }
}
