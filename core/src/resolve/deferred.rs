//! Samples that wait for the user part of their callchains.
//!
//! Newer kernels walk a process's stack only when it returns to user space, once for all the
//! samples that were taken meanwhile.

use super::Parsed;
use crate::bytes::Endian;
use crate::collections::{HashMap, Vec};
use crate::format::{Context, Record, RecordKind, Sample};
use crate::machine::ThreadId;
use crate::read::Entry;
use crate::{Heap, Result};

/// The cookie that a sample's callchain ends in, if its user part is still to come.
#[inline]
pub(super) fn cookie(sample: &Sample<'_>) -> Option<u64> {
    let mut words = sample.callchain.iter().rev();
    words.next().filter(|_| words.next() == Some(Context::USER_DEFERRED))
}

pub(super) struct Held {
    pub cookie: u64,
    pub event: usize,
    pub thread: ThreadId,
    misc: u16,
    file: u16,
    offset: u64,
    awaits_build_ids: bool,
    body: Vec<u8>,
}

impl Held {
    pub fn entry(&self, endian: Endian) -> Entry<'_> {
        let record = Record { kind: RecordKind::SAMPLE, misc: self.misc, body: &self.body, endian };
        let Held { file, offset, awaits_build_ids, .. } = *self;
        Entry { record, event: Some(self.event), file, offset, awaits_build_ids }
    }
}

pub(super) struct Waiting {
    by_tid: HashMap<u32, Vec<Held>>,
    /// The keys of `by_tid`.
    tids: Vec<u32>,
}

impl Waiting {
    pub fn new(heap: &Heap) -> Self {
        Waiting { by_tid: HashMap::new(heap), tids: Vec::new(heap) }
    }

    pub fn hold(&mut self, cookie: u64, parsed: Parsed<'_>) -> Result<()> {
        let Parsed { entry, event, sample, thread } = parsed;
        let (heap, tid) = (self.tids.heap().clone(), sample.origin.tid);
        if self.by_tid.get(&tid).is_none() {
            self.tids.push(tid)?;
        }
        let body = Vec::from_slice(&heap, entry.record.body)?;
        let Entry { record: Record { misc, .. }, file, offset, awaits_build_ids, .. } = *entry;
        let held = Held { cookie, event, thread, misc, file, offset, awaits_build_ids, body };
        self.by_tid.get_or_insert(tid, Vec::new(&heap))?.push(held)
    }

    pub fn take(&mut self, tid: u32) -> Vec<Held> {
        self.by_tid.get_mut(&tid).map_or(Vec::new(self.tids.heap()), Vec::take)
    }

    /// Drops the lists that are empty, and gives the thread of each sample that waits.
    pub fn sweep(&mut self) -> impl Iterator<Item = ThreadId> {
        self.by_tid.retain(|held| !held.is_empty());
        self.tids.retain(|tid| self.by_tid.get(tid).is_some());
        self.tids.iter().filter_map(|tid| self.by_tid.get(tid)).flatten().map(|held| held.thread)
    }

    /// Each thread that ever waited, once. For the end of a recording.
    pub fn any_thread(&mut self) -> Option<u32> {
        self.tids.pop()
    }
}
