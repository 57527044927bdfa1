//! Turns samples into rows.

use std::collections::HashMap;
use std::io;

use perfcore_core::bytes::file_name;
use perfcore_core::export::unknown_name;
use perfcore_core::format::{Feature, Metadata, RecordKind, WALL_TIME};
use perfcore_core::module::{Frame, Level};
use perfcore_core::read::Entry;
use perfcore_core::resolve::{Namer, Observer, ResolvedSample};
use perfcore_core::wait::is_summed_at_end;
use perfcore_core::{Error, Heap, Result};

use super::FleetExport;
use super::table::Table;
use crate::clock::ReferenceTime;
use crate::is_named;

/// What all rows of a recording share. A pipe has told it by its first sample.
pub struct Origin {
    pub label: Vec<u8>,
    pub reference: Option<ReferenceTime>,
    /// For one of several files from a run of `record`: the run, and its samples before the file.
    part: Option<(u64, u64)>,
}

/// The table's numbers for the names of a frame.
#[derive(Clone, Copy)]
struct FrameNames {
    symbol: i64,
    dso: i64,
    build_id: Option<i64>,
}

/// Gives the table a row for each sample that is wanted.
pub struct RowWriter<'a> {
    export: &'a FleetExport<'a>,
    file_name: Vec<u8>,
    /// Serves if the recording has no reference time.
    estimate: Option<ReferenceTime>,
    frames: HashMap<Frame, FrameNames>,
    stack: Vec<[i64; 2]>,
    /// The SAMPLE records so far.
    records: u64,
    pub table: Table<'a>,
    pub origin: Option<Origin>,
    /// The wall-clock time of the first sample, whatever the filters.
    pub start: Option<u64>,
    /// Why the table could not be written.
    pub failure: Option<io::Error>,
}

impl<'a> RowWriter<'a> {
    pub fn new(
        export: &'a FleetExport<'a>,
        path: &[u8],
        estimate: Option<ReferenceTime>,
        table: Table<'a>,
    ) -> Self {
        RowWriter {
            export,
            file_name: file_name(path).to_vec(),
            estimate,
            frames: HashMap::new(),
            stack: Vec::new(),
            records: 0,
            table,
            origin: None,
            start: None,
            failure: None,
        }
    }

    fn origin(&mut self, metadata: &Metadata) -> &Origin {
        self.origin.get_or_insert_with(|| {
            let host = metadata.text(Feature::HOSTNAME).filter(|name| !name.is_empty());
            let mut part = metadata.feature_bytes(Feature::PART);
            Origin {
                label: self.export.label.or(host).unwrap_or(&self.file_name).to_vec(),
                reference: ReferenceTime::of(metadata).or(self.estimate),
                part: part.u64().zip(part.u64()),
            }
        })
    }

    fn names(&mut self, heap: &Heap, namer: &mut Namer<'_>, frame: Frame) -> Result<FrameNames> {
        if let Some(&known) = self.frames.get(&frame) {
            return Ok(known);
        }
        let (table, modules) = (&mut self.table, namer.machine.modules());
        let dso = modules.name(frame.module);
        let names = FrameNames {
            symbol: match namer.lookup(frame)?.symbol {
                Some(symbol) => table.text(namer.symbolizer.name(symbol)?),
                None => table.text(&unknown_name(heap, dso)?),
            },
            dso: table.text(dso),
            build_id: modules
                .build_id(frame.module)
                .map(|id| table.text(id.to_string().as_bytes())),
        };
        self.frames.insert(frame, names);
        Ok(names)
    }

    /// Fills `stack`, and returns the names of its first frame.
    fn name_stack(
        &mut self,
        heap: &Heap,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
    ) -> Result<FrameNames> {
        let no_build_id = self.table.text(b"");
        let element = |names: FrameNames| [names.symbol, names.build_id.unwrap_or(no_build_id)];
        let top = self.names(heap, namer, namer.frame(resolved.thread, resolved.top))?;
        self.stack.clear();
        self.stack.push(element(top));
        let (unmapped, mut was_unmapped) = (namer.machine.unmapped(Level::User), false);
        for &entry in resolved.callers() {
            let frame = namer.frame(resolved.thread, entry);
            // As in a profile, a run of callers in no mapping is one frame.
            let is_unmapped = frame.module == unmapped;
            if !(std::mem::replace(&mut was_unmapped, is_unmapped) && is_unmapped) {
                let names = self.names(heap, namer, frame)?;
                self.stack.push(element(names));
            }
        }
        Ok(top)
    }
}

impl Observer for RowWriter<'_> {
    fn record(&mut self, metadata: &Metadata, _: &mut Namer<'_>, entry: &Entry<'_>) -> Result<()> {
        if entry.record.kind != RecordKind::SAMPLE {
            return Ok(());
        }
        self.records += 1;
        if let (None, Some(event)) = (self.start, entry.event) {
            let time = metadata.events()[event].layout().time(&entry.record);
            self.start = wall_time(self.origin(metadata), time);
        }
        Ok(())
    }

    fn sample(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
    ) -> Result<()> {
        let event = metadata.events()[resolved.event].name();
        let is_wanted = self.export.event.map(|wanted| is_named(event, wanted));
        if !is_wanted.unwrap_or(event != WALL_TIME.as_bytes())
            || !self.export.query.filter.keeps_sample(namer, resolved)?
        {
            return Ok(());
        }
        if self.table.is_full() {
            self.frames.clear();
            self.table.flush().map_err(|error| {
                self.failure = Some(error);
                Error::Stopped
            })?;
        }
        let top = self.name_stack(metadata.heap(), namer, resolved)?;
        let (sample, thread) = (resolved.fields.origin, namer.machine[resolved.thread]);
        self.origin(metadata);
        let RowWriter { origin: Some(origin), table, .. } = self else { return Ok(()) };
        let small = |number: u32| i64::from(number.cast_signed());
        let row = [
            Some(table.text(&origin.label)),
            Some(table.text(event)),
            wall_time(origin, sample.time).map(|time| (time / 1000).cast_signed()),
            Some(table.text(&namer.machine.thread_label(resolved.thread))),
            Some(small(thread.pid)),
            Some(small(thread.tid)),
            sample.cpu.map(small),
            Some(resolved.period.try_into().unwrap_or(i64::MAX)),
            Some(top.symbol),
            Some(top.dso),
            top.build_id,
            sample.time.and_then(|time| time.try_into().ok()),
            origin.part.map(|(run, _)| run.cast_signed()),
            origin.part.map(|(_, before)| before.wrapping_add(self.records).cast_signed()),
        ];
        table.push(row, &self.stack);
        Ok(())
    }
}

fn wall_time(origin: &Origin, time: Option<u64>) -> Option<u64> {
    origin.reference?.wall_time(time.filter(|&time| time != 0 && !is_summed_at_end(time))?)
}
