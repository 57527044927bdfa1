//! The samples, sorted into a track for each thread and event.

use core::fmt::Write;

use super::json::{Cell, Comma, Milliseconds, write_table};
use super::tables::Tables;
use super::{markers, stated_interval};
use crate::Result;
use crate::collections::{CompactSort, Vec, next_index};
use crate::escape::JsonString;
use crate::export::{PeriodUnit, View};
use crate::machine::ThreadId;
use crate::profile::{Moment, Waited};
use crate::wait::State;

/// In nanoseconds. It spaces out samples that have no time, and is the finest piece of a wait.
const MILLISECOND: u64 = 1_000_000;
/// Waits are cut into longer pieces if there would be more than this.
const MOST_PIECES: u64 = 250_000;

/// One wanted sample.
#[derive(Clone, Copy)]
pub struct Row {
    /// The last name that its thread had stands for all of them.
    pub thread: ThreadId,
    pub event: u32,
    pub bucket: u32,
    /// Its index among the waits, or past their end.
    wait: u32,
    pub time: u64,
    pub period: u64,
}

/// All wanted samples by thread, event and time, with what it takes to write them.
pub struct Tracks<'a> {
    rows: Vec<Row>,
    waits: Vec<Waited>,
    /// For each bucket, the node of its stack.
    nodes: &'a [u32],
    only_event: Option<usize>,
    has_several_events: bool,
    /// The earliest time.
    start: u64,
    /// The longest piece of a wait.
    step: u64,
    pub interval: u64,
}

impl<'a> Tracks<'a> {
    pub fn new(view: &View<'_>, nodes: &'a [u32], only_event: Option<usize>) -> Result<Self> {
        let (heap, profile, machine) = (view.heap(), view.profile, view.namer.machine);
        let wanted = || profile.moments().filter(|moment| nodes[moment.bucket as usize] != 0);
        // The rows are put in order of their threads as they come, so first each thread's are counted.
        let threads = machine.timeline_threads()?;
        let mut places = Vec::filled(heap, threads.len() + 1, 0usize)?;
        let (mut start, mut step) = (u64::MAX, 0u64);
        for moment @ Moment { thread, time, .. } in wanted() {
            places[threads[thread.index()].index() + 1] += 1;
            let length = moment.length();
            start = time.map_or(start, |time| start.min(time.saturating_sub(length)));
            // Divided first, since a sum that saturates would let the pieces be too many.
            step = step.saturating_add(length / MOST_PIECES);
        }
        (1..places.len()).for_each(|at| places[at] += places[at - 1]);
        let start = if start == u64::MAX { 0 } else { start };
        let none = Row { thread: ThreadId(0), event: 0, bucket: 0, wait: 0, time: 0, period: 0 };
        let mut rows = Vec::filled(heap, places[places.len() - 1], none)?;
        let (mut waits, mut untimed) =
            (Vec::new(heap), (0..).map(|at| start.saturating_add(at * MILLISECOND)));
        for Moment { thread, time, weight, wait, bucket } in wanted() {
            let thread = threads[thread.index()];
            let wait = time.and(wait);
            rows[places[thread.index()]] = Row {
                thread,
                event: profile.bucket(bucket as usize).0.event,
                bucket,
                wait: if wait.is_some() { next_index(waits.len())? } else { u32::MAX },
                time: time.or_else(|| untimed.next()).unwrap_or(start),
                period: weight.period,
            };
            places[thread.index()] += 1;
            waits.extend(wait)?;
        }
        for own in rows.chunk_by_mut(|a, b| a.thread == b.thread) {
            let order = |row: &Row| (row.event, row.time);
            if !own.is_sorted_by_key(order) {
                own.sort_compactly_by_key(order);
            }
        }
        let shown = rows.iter().map(|row| row.event as usize);
        let shown = shown.filter(|&event| only_event.is_none_or(|only| only == event));
        let (first, last) = (shown.clone().min(), shown.max());
        let events = first.zip(last).map_or(&[][..], |it| &view.metadata.events()[it.0..=it.1]);
        let stated = events.iter().chain(view.metadata.events()).find_map(stated_interval);
        Ok(Tracks {
            interval: stated.unwrap_or_else(|| usual_gap(&rows)),
            has_several_events: first != last,
            step: step.max(MILLISECOND),
            rows,
            waits,
            nodes,
            only_event,
            start,
        })
    }

    pub fn by_thread(&self) -> impl Iterator<Item = &[Row]> {
        self.rows.chunk_by(|a, b| a.thread == b.thread)
    }

    pub fn wait(&self, row: &Row) -> Option<&Waited> {
        self.waits.get(row.wait as usize)
    }

    pub fn stack(&self, row: &Row) -> u32 {
        self.nodes[row.bucket as usize] - 1
    }

    pub fn since_start(&self, time: u64) -> Milliseconds {
        Milliseconds(time.saturating_sub(self.start))
    }

    /// A time just after the last sample.
    pub fn end(&self) -> Milliseconds {
        let last = self.rows.iter().map(|row| row.time).max().unwrap_or(0);
        self.since_start(last.saturating_add(self.interval))
    }

    /// Writes the tracks of the thread that has these rows. The first gets its markers.
    pub fn write_thread(
        &self,
        view: &mut View<'_>,
        (rows, tables): (&[Row], &Tables<'_>),
        comma: &mut Comma,
        out: &mut dyn Write,
    ) -> Result<()> {
        let (machine, id) = (view.namer.machine, rows[0].thread);
        let (pid, tid) = (machine[id].pid, machine[id].tid);
        let process = machine.last_thread_beside(id, pid).unwrap_or(id);
        let tracks = rows.chunk_by(|a, b| a.event == b.event);
        let tracks =
            tracks.filter(|it| self.only_event.is_none_or(|only| only == it[0].event as usize));
        let (mut marked, mut has_cpu_time) = (rows, false);
        for track in tracks {
            let event = PeriodUnit::from(&view.metadata.events()[track[0].event as usize]);
            let mut name = Vec::from_slice(view.heap(), &machine.thread_label(id))?;
            if self.has_several_events {
                name.extend([b" (", event.name, b")"].into_iter().flatten().copied())?;
            }
            write!(
                out,
                "{}\n{{\"name\":{},\"processName\":{},\"pid\":\"{}\",\"tid\":{},\"isMainThread\":{},\
                 \"processType\":\"default\",\"processStartupTime\":0,\"processShutdownTime\":null,\
                 \"registerTime\":0,\"unregisterTime\":null,\"pausedRanges\":[],\
                 \"showMarkersInTimeline\":true,",
                comma.next(),
                JsonString(&name),
                JsonString(&machine.thread_label(process)),
                pid.cast_signed(),
                tid.cast_signed(),
                pid == tid && !marked.is_empty(),
            )?;
            // The profiler adds up the time on a CPU over all tracks, so only one may have any.
            let is_off_cpu =
                view.metadata.waits().is_some_and(|it| it.off_cpu == track[0].event as usize);
            let tells_cpu_time =
                is_off_cpu || event.is_time && !core::mem::replace(&mut has_cpu_time, true);
            self.write_samples(track, event.is_time, tells_cpu_time, out)?;
            out.write_char(',')?;
            markers::write(view, (self, tables), core::mem::take(&mut marked), out)?;
            out.write_char('}')?;
        }
        Ok(())
    }

    fn write_samples(
        &self,
        track: &[Row],
        is_time: bool,
        tells_cpu_time: bool,
        out: &mut dyn Write,
    ) -> Result<()> {
        // Without the time on a CPU, the profiler draws a thread as busy between any two samples.
        let columns =
            &["stack", "time", "weight", "threadCPUDelta"][..3 + usize::from(tells_cpu_time)];
        let head =
            if is_time { r#""weightType":"tracing-ms","# } else { r#""weightType":"samples","# };
        write_table(out, ("samples", head), columns, &mut |column, cell: &mut Cell<'_>| {
            let mut latest = 0;
            for row in track {
                // A sample has no length, so a range of time could not hold part of an uncut wait.
                let wait = self.wait(row);
                let step = if wait.is_some() { self.step } else { u64::MAX };
                let is_running = wait.is_none_or(|wait| wait.state == State::Running);
                for earlier in (0..row.period.div_ceil(step).max(1)).rev().map(|it| it * step) {
                    let period = step.min(row.period - earlier);
                    latest = row.time.saturating_sub(earlier).max(latest);
                    match column {
                        "stack" => cell(&self.stack(row)),
                        "time" => cell(&self.since_start(latest)),
                        "weight" if is_time => cell(&Milliseconds(period)),
                        "threadCPUDelta" if !is_running => cell(&0),
                        _ => cell(&period),
                    }?;
                }
            }
            Ok(())
        })
    }
}

/// The median of some gaps between a thread's samples, which leaves out the times that it slept.
fn usual_gap(rows: &[Row]) -> u64 {
    const MOST_GAPS: usize = 255;
    let pairs = rows.windows(2).step_by(rows.len() / MOST_GAPS + 1);
    let pairs = pairs.filter(|it| (it[0].thread, it[0].event) == (it[1].thread, it[1].event));
    let mut gaps: heapless::Vec<u64, MOST_GAPS> =
        pairs.map(|pair| pair[1].time - pair[0].time).take(MOST_GAPS).collect();
    gaps.sort_compactly();
    gaps.get(gaps.len() / 2).copied().filter(|&gap| gap != 0).unwrap_or(MILLISECOND)
}
