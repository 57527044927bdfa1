//! Narrows a table to one thread or one module.

use std::collections::HashMap;
use std::fmt;

use perfcore_core::escape::Text;
use perfcore_core::profile::{Filter, View};
use perfcore_core::report::RowId;
use perfcore_core::{Heap, Key, Result};

use super::table::HistogramTable;

#[derive(Clone)]
pub enum Zoom {
    /// All the threads with this name.
    Comm(Vec<u8>),
    Process(u32),
    Thread(u32, Vec<u8>),
    Module(Vec<u8>),
}

impl Zoom {
    /// The threads that a row stands for. If the columns do not say, its busiest thread.
    pub fn to_thread(view: &View<'_>, table: &HistogramTable, row: RowId) -> Result<Option<Zoom>> {
        let (report, summed) = (&table.report, table.summed());
        let field = |key| report.field(summed, row, key);
        if let Some(thread) = field(Key::Tid) {
            return Ok(Some(Zoom::Thread(thread.number() as u32, thread.text().0.to_vec())));
        } else if let Some(process) = field(Key::Pid) {
            return Ok(Some(Zoom::Process(process.number() as u32)));
        } else if let Some(comm) = field(Key::Comm) {
            return Ok(Some(Zoom::Comm(comm.text().0.to_vec())));
        }
        let (mut periods, mut busiest) = (HashMap::new(), None);
        for &index in
            report.buckets_of(summed, view.profile, summed.events.start, &[row])?[0].iter()
        {
            let (bucket, weight) = view.profile.bucket(index as usize);
            let period = periods.entry(bucket.thread.index()).or_insert(0u64);
            *period = period.saturating_add(weight.period);
            busiest = busiest.max(Some((*period, bucket.thread)));
        }
        let machine = view.namer.machine;
        Ok(busiest.map(|(_, id)| {
            Zoom::Thread(machine.threads()[id.index()].tid, machine.thread_label(id).to_vec())
        }))
    }

    pub fn is_module(&self) -> bool {
        matches!(self, Zoom::Module(_))
    }
}

/// What `filter` lets through, within all of `zooms`.
pub fn narrowed(heap: &Heap, filter: &Filter, zooms: &[Zoom]) -> Result<Filter> {
    let mut narrow = Filter::new(heap);
    for zoom in zooms {
        match zoom {
            Zoom::Comm(name) => narrow.comms.intern(name).map(drop),
            Zoom::Process(pid) => narrow.pids.push(*pid),
            Zoom::Thread(tid, _) => narrow.tids.push(*tid),
            Zoom::Module(name) => narrow.dsos.intern(name).map(drop),
        }?;
    }
    narrow.or(filter)
}

impl fmt::Display for Zoom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Zoom::Comm(name) => write!(f, "Thread: {}", Text(name)),
            Zoom::Process(pid) => write!(f, "Process: {}", pid.cast_signed()),
            Zoom::Thread(tid, name) => write!(f, "Thread: {}({})", Text(name), tid.cast_signed()),
            Zoom::Module(name) => write!(f, "DSO: {}", Text(name)),
        }
    }
}
