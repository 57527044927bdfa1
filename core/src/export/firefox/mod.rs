//! The Firefox Profiler's processed format, in version 60. The profiler upgrades old versions itself.
//!
//! Its other format, Gecko's, has no weights. Each table is an object of columns. All threads share
//! the tables of functions and stacks, and a thread has one track for each event.

mod json;
mod markers;
mod tables;
mod tracks;

use core::fmt::Write;

use super::{NameTree, Shape, View};
use crate::Result;
use crate::collections::Vec;
use crate::escape::JsonString;
use crate::format::{AttrFlags, Event};
use json::{Comma, Milliseconds};
use tables::Tables;
use tracks::Tracks;

const META: &str = concat!(
    r#"{"meta":{"version":32,"preprocessedProfileVersion":60,"startTime":0,"processType":0,"#,
    r#""stackwalk":1,"symbolicated":true,"symbolicationNotSupported":true,"#,
    r#""usesOnlyOneStackType":true,"sourceCodeIsNotOnSearchfox":true,"#,
    r#""sampleUnits":{"time":"ms","eventDelay":"ms","threadCPUDelta":"ns"},"categories":["#,
    r#"{"name":"Other","color":"grey","subcategories":["Other"]},"#,
    r#"{"name":"User","color":"yellow","subcategories":["Other"]},"#,
    r#"{"name":"Kernel","color":"orange","subcategories":["Other"]}],"markerSchema":["#,
    r#"{"name":"Wait","display":["marker-chart","marker-table","timeline-overview"],"#,
    r#""chartLabel":"{marker.data.waker}","tableLabel":"{marker.data.waker}","#,
    r#""fields":[{"key":"waker","label":"Woken by","format":"string"}]},"#,
    r#"{"name":"Tracepoint","display":["marker-chart","marker-table"],"#,
    r#""tableLabel":"{marker.data.text}","#,
    r#""fields":[{"key":"text","label":"Fields","format":"string"}]}],"#,
);

/// Writes the wanted samples of the event with this index, or of all. Waits and tracepoints are
/// markers too, whichever event that is. The profile must have a timeline.
pub fn write(
    view: &mut View<'_>,
    event: Option<usize>,
    (title, filters): (&[u8], &[u8]),
    out: &mut dyn Write,
) -> Result<()> {
    let heading = heading(view, title, filters)?;
    let shape = Shape { threads: false, modules: true, namesakes: false };
    let (tree, nodes) = NameTree::of_all(view, shape)?;
    let tables = Tables::new(&tree)?;
    let tracks = Tracks::new(view, &nodes, event)?;
    let interval = Milliseconds(tracks.interval);
    write!(out, r#"{META}"interval":{interval},"product":{},"#, JsonString(&heading))?;
    // The profiler would otherwise leave out the markers beyond the first and the last sample.
    writeln!(out, r#""profilingStartTime":0,"profilingEndTime":{}}},"#, tracks.end())?;
    tables.write(view.metadata, out)?;
    out.write_str(",\n\"threads\":[")?;
    let mut comma = Comma::default();
    for rows in tracks.by_thread() {
        tracks.write_thread(view, (rows, &tables), &mut comma, out)?;
    }
    Ok(out.write_str("]}\n")?)
}

fn heading(view: &View<'_>, title: &[u8], filters: &[u8]) -> Result<Vec<u8>> {
    let only: &[u8] = if filters.is_empty() { b"" } else { b", only " };
    // Samples with no time are spaced evenly, which must not pass for what happened.
    let note: &[u8] = match view.profile.moments().all(|it| it.time.is_some()) {
        true => b"",
        false if view.profile.dropped().times != 0 => b" (times and thread IDs unknown)",
        false => b" (some times unknown)",
    };
    Vec::collect(view.heap(), [title, only, filters, note].into_iter().flatten().copied())
}

/// The nanoseconds between two samples of an event, if it was recorded at a steady rate.
fn stated_interval(event: &Event) -> Option<u64> {
    let attr = event.attr();
    let interval = match attr.flags.has(AttrFlags::FREQ) {
        true => 1_000_000_000u64.checked_div(attr.period_or_frequency),
        false => event.is_clock().then_some(attr.period_or_frequency),
    };
    interval.filter(|&it| it != 0 && !event.has_waits())
}
