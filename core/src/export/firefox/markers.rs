//! A thread's waits and tracepoints, as markers with their stacks.

use core::fmt::Write;

use super::json::write_table;
use super::tables::Tables;
use super::tracks::{Row, Tracks};
use crate::Result;
use crate::collections::Vec;
use crate::escape::JsonString;
use crate::export::View;
use crate::query::Key;
use crate::wait::State;

/// One marker, which lasts unless it has no `end`.
struct Marker<'a> {
    row: &'a Row,
    name: usize,
    start: u64,
    end: Option<u64>,
    /// The tag of a wait's waker, or of a tracepoint's text.
    tag: Option<u64>,
}

/// A sleep is followed by a marker for the time until the thread had a CPU.
fn markers_of<'a>(
    view: &View<'_>,
    (tracks, tables): (&Tracks<'_>, &Tables<'_>),
    row: &'a Row,
) -> [Option<Marker<'a>>; 2] {
    let event = row.event as usize;
    let is_off_cpu = view.metadata.waits().is_some_and(|events| events.off_cpu == event);
    let Some(wait) = tracks.wait(row).filter(|_| is_off_cpu) else {
        let text =
            view.profile.tag(&view.profile.bucket(row.bucket as usize).0, Key::Trace.index());
        let name = tables.string_of_event(event);
        return [text.map(|_| Marker { row, name, start: row.time, end: None, tag: text }), None];
    };
    let (start, woken) =
        (row.time.saturating_sub(row.period), row.time.saturating_sub(wait.runnable));
    [(wait.state, start, woken, wait.waker), (State::Runnable, woken, row.time, None)].map(
        |(state, start, end, tag)| {
            let name = tables.string_of_state(state);
            let tag = tag.filter(|_| state != State::Runnable);
            (start < end).then_some(Marker { row, name, start, end: Some(end), tag })
        },
    )
}

pub fn write(
    view: &mut View<'_>,
    (tracks, tables): (&Tracks<'_>, &Tables<'_>),
    rows: &[Row],
    out: &mut dyn Write,
) -> Result<()> {
    let columns = ["name", "startTime", "endTime", "phase", "category", "data"];
    let mut text = Vec::new(view.heap());
    write_table(out, ("markers", ""), &columns, &mut |column, cell| {
        for row in rows {
            for marker in markers_of(view, (tracks, tables), row).into_iter().flatten() {
                let start = tracks.since_start(marker.start);
                match (column, marker.end) {
                    ("name", _) => cell(&marker.name),
                    ("startTime", _) => cell(&start),
                    ("endTime", Some(end)) => cell(&tracks.since_start(end)),
                    ("endTime", None) => cell(&"null"),
                    ("phase", end) => cell(&u8::from(end.is_some())),
                    ("category", _) => cell(&0),
                    _ => {
                        let (kind, key) = describe(view, &marker, &mut text)?;
                        cell(&format_args!(
                            r#"{{"type":"{kind}","{key}":{},"cause":{{"time":{start},"stack":{}}}}}"#,
                            JsonString(&text),
                            tracks.stack(marker.row)
                        ))
                    }
                }?;
            }
        }
        Ok(())
    })
}

/// Puts a marker's text in `text`, and returns its type and the name of that field.
fn describe(
    view: &mut View<'_>,
    marker: &Marker<'_>,
    text: &mut Vec<u8>,
) -> Result<(&'static str, &'static str)> {
    text.clear();
    match (marker.end, marker.tag) {
        (None, Some(tag)) => text.extend_from_slice(view.profile.tags.text(tag))?,
        (Some(_), Some(tag)) => view.write_waker(tag, text)?,
        (_, None) => {}
    }
    Ok(if marker.end.is_some() { ("Wait", "waker") } else { ("Tracepoint", "text") })
}
