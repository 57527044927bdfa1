//! `--stats`: how many records of each type there are.

use std::io::{self, Write};

use perfcore_core::escape::Text;
use perfcore_core::format::RecordKind;
use perfcore_core::read::{Entry, Reader};

use crate::output::percent;

pub fn kind_name(kind: RecordKind) -> String {
    kind.name().map_or_else(|| format!("UNKNOWN_{}", kind.0), str::to_owned)
}

/// The sample records of each event.
#[derive(Default)]
pub struct SampleCounts(pub Vec<u64>);

impl SampleCounts {
    pub fn add(&mut self, entry: &Entry<'_>) {
        if let (RecordKind::SAMPLE, Some(event)) = (entry.record.kind, entry.event) {
            self.0.resize(self.0.len().max(event + 1), 0);
            self.0[event] += 1;
        }
    }
}

pub fn write(
    out: &mut dyn Write,
    reader: &Reader,
    samples: &SampleCounts,
    shows_empty: bool,
) -> io::Result<()> {
    let total = reader.counts().iter().map(|(_, count)| count).sum();
    writeln!(out, "\nAggregated stats:\n{:>16} events: {total:10}", "TOTAL")?;
    let mut counts: Vec<_> = reader.counts().iter().collect();
    for kind in (1..128).map(RecordKind).filter(|kind| shows_empty && kind.name().is_some()) {
        if let Err(at) = counts.binary_search_by_key(&kind.0, |it| it.0.0) {
            counts.insert(at, (kind, 0));
        }
    }
    for (kind, count) in counts {
        writeln!(
            out,
            "{:>16} events: {count:10}  ({:4.1}%)",
            kind_name(kind),
            percent(count, total)
        )?;
    }
    for (event, count) in
        reader.metadata().events().iter().zip(samples.0.iter().chain(std::iter::repeat(&0)))
    {
        if *count != 0 || shows_empty {
            writeln!(out, "{} stats:\n{:>16} events: {count:10}", Text(event.name()), "SAMPLE")?;
        }
    }
    Ok(())
}
