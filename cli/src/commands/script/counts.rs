//! The readings in a file of `stat record`, in the layout of `perf script`.

use perfcore::stat::{StatRecording, UnusableCounts};
use perfcore::{Query, Recording, Text, is_named};
use perfcore_core::format::SampleId;

use crate::failure::Result;
use crate::output::{self, Lines};

/// Writes nothing for a recording that has no counts.
pub fn write(
    out: &mut Lines,
    counts: &mut StatRecording,
    recording: &Recording,
    query: &Query,
    wanted: &[&[u8]],
) -> Result<()> {
    wanted.iter().try_for_each(|name| recording.event_named(name).map(drop))?;
    match counts.complete(recording.metadata()) {
        Ok(()) => out.raw(
            "CPU   THREAD             VAL             ENA             RUN            TIME EVENT\n",
        ),
        Err(UnusableCounts::Missing) => return Ok(()),
        Err(UnusableCounts::Corrupt) => {
            return Err(recording.error("its counts are corrupt").into());
        }
    };
    let number = |id: Option<u32>| id.map_or(-1, i64::from);
    for snapshot in counts.snapshots() {
        for (event, readings) in counts.events.iter().zip(&snapshot.readings) {
            for (site, reading) in counts.sites.iter().zip(readings) {
                let mut origin = SampleId::default();
                (origin.cpu, origin.time) = (site.cpu, Some(snapshot.time));
                let is_wanted = query.selects(&origin)
                    && (wanted.is_empty()
                        || wanted.iter().any(|name| is_named(event.name.as_bytes(), name)))
                    && query.filter.keeps_ids(site.tid, site.tid.unwrap_or(u32::MAX));
                let Some(reading) = reading.filter(|_| is_wanted) else { continue };
                write!(out, "{:3} {:8}", number(site.cpu), number(site.tid));
                for figure in [reading.value, reading.enabled, reading.running, snapshot.time] {
                    write!(out, " {figure:15}");
                }
                writeln!(out, " {}", Text(event.name.as_bytes()));
                out.end_record()?;
            }
        }
    }
    if counts.malformed > 0 {
        let problem = format!("{} malformed records were skipped", counts.malformed);
        output::warn(recording.error(problem));
    }
    Ok(())
}
