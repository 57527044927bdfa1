//! Makes the events of a CPU or a process that came later pass for those that the header announced.
//!
//! A recording lists the IDs of its events once, at its start, and a reader takes a counter's value
//! to rise. An event that is opened later has a new ID, and counts from zero.

use perfcore_core::format::{Reading, Record, RecordKind, SampleLayout, SampleType as S};

use crate::measure::CpuThread;
use crate::measure::open::Opened;

/// Above any ID that the kernel will give.
const FIRST_SPARE_ID: u64 = 1 << 62;

#[derive(Debug, Default)]
pub(super) struct Successors {
    /// In the order of their opening, which is that of their IDs.
    all: Vec<Successor>,
    rewritten: Vec<u8>,
}

#[derive(Debug)]
struct Successor {
    event: usize,
    /// Its CPU, or its thread.
    owner: u32,
    id: u64,
    announced_id: u64,
    /// What its predecessors counted.
    base: u64,
}

/// Gives an ID to each event on each CPU where it is not open yet.
pub(super) fn reserve_ids(opened: &mut Opened) {
    let slots = opened.events.iter_mut().flat_map(|open| &mut open.slots);
    for (slot, id) in slots.filter(|slot| slot.file.is_none()).zip(FIRST_SPARE_ID..) {
        slot.earlier.get_or_insert_default().id = id;
    }
}

impl Successors {
    /// Takes note of the new events at a place. The ring must hold no record of their predecessors.
    pub fn add(&mut self, opened: &Opened, place: usize, cpu: u32) {
        self.all.retain(|it| it.owner != cpu);
        for (event, open) in opened.events.iter().enumerate() {
            let slot = &open.slots[place];
            let now = slot.file.as_ref().and_then(|file| open.read(file));
            self.all.extend(now.zip(slot.earlier).map(|(now, earlier)| Successor {
                event,
                owner: cpu,
                id: now.id,
                announced_id: earlier.id,
                base: earlier.reading.value,
            }));
        }
    }

    /// Takes note of the events at a thread's new place. They pass for the first on their CPU.
    pub fn add_thread(&mut self, opened: &Opened, place: usize) {
        let CpuThread { tid, cpu } = opened.places[place];
        let first = opened.places.iter().position(|it| it.cpu == cpu);
        for (event, open) in opened.events.iter().enumerate() {
            let announced = first.and_then(|first| open.state(first));
            if let Some((now, announced)) = open.state(place).zip(announced) {
                let (id, announced_id) = (now.id, announced.id);
                self.all.push(Successor {
                    event,
                    owner: tid.unwrap_or(0),
                    id,
                    announced_id,
                    base: 0,
                });
            }
        }
    }

    /// Forgets the events of threads that have no place now. The rings must hold none of their records.
    pub fn forget_closed(&mut self, opened: &Opened) {
        self.all.retain(|it| opened.places.iter().any(|place| place.tid == Some(it.owner)));
    }

    /// The record in `bytes`, as its event's predecessor would have made it. `layout` is any event's.
    pub fn rewrite<'a>(
        &'a mut self,
        opened: &Opened,
        (record, bytes): (&Record<'_>, &'a [u8]),
        layout: &SampleLayout,
    ) -> &'a [u8] {
        let find = |id| self.all.get(self.all.binary_search_by_key(&id, |it| it.id).ok()?);
        // Without IDs there is only one event.
        let event = layout.id(record).map_or(self.all.first(), find).map(|it| it.event);
        let Some(attr) = event.map(|event| &opened.events[event].event.attr) else { return bytes };
        self.rewritten.clear();
        self.rewritten.extend_from_slice(bytes);
        let words = self.rewritten[Record::HEADER_SIZE..].as_chunks_mut::<8>().0;
        let mut rename = |id_at: usize, value_at: Option<usize>| {
            let Some(it) = words.get(id_at).and_then(|&id| find(u64::from_ne_bytes(id))) else {
                return;
            };
            words[id_at] = it.announced_id.to_ne_bytes();
            if let Some(value) = value_at.map(|at| &mut words[at]) {
                *value = u64::from_ne_bytes(*value).wrapping_add(it.base).to_ne_bytes();
            }
        };
        layout.id_offset(record).into_iter().for_each(|offset| rename(offset / 8, None));
        match record.kind {
            RecordKind::LOST => rename(0, None),
            RecordKind::THROTTLE | RecordKind::UNTHROTTLE => rename(1, None),
            RecordKind::SAMPLE if attr.sample_type.has(S::READ) => {
                let before = S::IDENTIFIER | S::IP | S::TID | S::TIME | S::ID | S::CPU | S::PERIOD;
                let start = (attr.sample_type.0 & before.0).count_ones() as usize;
                let rest = record.body.get(8 * start..).unwrap_or_default();
                let reading = Reading::parse(rest, record.endian, attr.read_format);
                for (value_at, id_at) in reading.iter().flat_map(Reading::positions) {
                    rename(start + id_at, Some(start + value_at));
                }
            }
            _ => {}
        }
        &self.rewritten
    }
}
