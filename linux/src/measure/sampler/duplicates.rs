//! Drops the second copy of each record of a thread that has an event twice.
//!
//! A thread that was born while perfcore attached may have inherited an event and got its own as
//! well, and it passes both on. Both see the same, so the first one that is heard from speaks for it.

use perfcore_core::collections::CompactSort;
use perfcore_core::format::{Record, RecordKind, SampleId, SampleLayout, Task};

use crate::measure::open::Opened;

#[derive(Debug)]
pub(super) struct Duplicates {
    /// Each ID with its event, in order.
    events: Vec<(u64, u32)>,
    /// For a thread, CPU and event, the ID that is kept. In order.
    chosen: Vec<([u32; 3], u64)>,
    /// The threads that ended in this round and in the one before. Their numbers may be used again.
    ended: [Vec<u32>; 2],
}

impl Duplicates {
    pub fn new(opened: &Opened) -> Self {
        let mut events = Vec::new();
        for (open, index) in opened.events.iter().zip(0..) {
            events.extend(open.files().filter_map(|file| Some((open.read(file)?.id, index))));
        }
        events.sort_compactly();
        Duplicates { events, chosen: Vec::new(), ended: Default::default() }
    }

    /// `layout` is that of any event, since they all start and end alike.
    pub fn is_duplicate(&mut self, record: &Record<'_>, layout: &SampleLayout, cpu: u32) -> bool {
        if record.kind == RecordKind::EXIT {
            self.ended[0].extend(Task::parse(record).map(|task| task.tid));
        }
        let judged = layout.id(record).zip(thread_of(record, layout));
        // A loss is the ring's, whichever event reports it.
        let Some((id, tid)) = judged.filter(|_| record.kind != RecordKind::LOST) else {
            return false;
        };
        let Ok(found) = self.events.binary_search_by_key(&id, |&(id, _)| id) else { return false };
        let key = [tid, cpu, self.events[found].1];
        match self.chosen.binary_search_by_key(&key, |&(key, _)| key) {
            Ok(known) => self.chosen[known].1 != id,
            Err(at) => {
                self.chosen.insert(at, (key, id));
                false
            }
        }
    }

    /// Forgets the threads whose last records have come by now.
    pub fn end_round(&mut self) {
        let mut gone = std::mem::take(&mut self.ended[1]);
        self.ended.swap(0, 1);
        if !gone.is_empty() {
            gone.sort_compactly();
            self.chosen.retain(|([tid, ..], _)| gone.binary_search(tid).is_err());
        }
    }
}

/// The thread that ran when the record was made.
fn thread_of(record: &Record<'_>, layout: &SampleLayout) -> Option<u32> {
    if record.kind != RecordKind::SAMPLE {
        return Some(SampleId::parse_trailer(record, layout)?.tid);
    }
    // A sample starts with its address and thread, after its ID if that comes first.
    let at = if layout.id_offset(record) == Some(0) { 20 } else { 12 };
    Some(u32::from_ne_bytes(*record.body.get(at..)?.first_chunk()?))
}
