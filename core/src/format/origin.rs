//! The time and the thread of any record.

use super::layout::word_if;
use super::{Record, RecordKind as K, SampleId, SampleLayout, SampleType as S, Task};

impl SampleId {
    /// Who made a record of any kind, and when. `layout` is that of its event, if it has one.
    ///
    /// A recorder leaves the trailer of the records that it synthesizes zero, and old kernels write
    /// none. The thread is then the one that the record is about, if it names one.
    pub fn of(record: &Record<'_>, layout: Option<&SampleLayout>) -> SampleId {
        let unknown = SampleId { pid: u32::MAX, tid: u32::MAX, ..SampleId::default() };
        if record.kind == K::SAMPLE {
            return layout.and_then(|it| of_sample(record, it.fields)).unwrap_or(unknown);
        }
        let trailer = layout.and_then(|layout| SampleId::parse_trailer(record, layout));
        let mut origin = match trailer {
            Some(SampleId { pid: 0, tid: 0, time: None | Some(0), .. }) | None => unknown,
            Some(origin) => origin,
        };
        if let Some((pid, tid, time)) = in_body(record) {
            if (origin.pid, origin.tid) == (u32::MAX, u32::MAX) {
                (origin.pid, origin.tid) = (pid, tid);
            }
            origin.time = origin.time.or(time);
        }
        origin
    }
}

fn of_sample(record: &Record<'_>, fields: S) -> Option<SampleId> {
    let bytes = &mut record.bytes();
    let identifier = word_if(fields.has(S::IDENTIFIER), bytes)?;
    word_if(fields.has(S::IP), bytes)?;
    let mut origin = SampleId::parse_start(bytes, fields)?;
    word_if(fields.has(S::ADDR), bytes)?;
    origin.parse_end(bytes, fields)?;
    Some(SampleId { id: identifier.or(origin.id), ..origin })
}

/// The process, the thread and the time that a record's own fields have.
fn in_body(record: &Record<'_>) -> Option<(u32, u32, Option<u64>)> {
    let mut bytes = record.bytes();
    match record.kind {
        K::MMAP | K::MMAP2 | K::COMM | K::READ | K::ITRACE_START | K::NAMESPACES => {
            Some((bytes.u32()?, bytes.u32()?, None))
        }
        K::FORK | K::EXIT => Task::parse(record).map(|it| (it.pid, it.tid, Some(it.time))),
        K::THROTTLE | K::UNTHROTTLE => Some((u32::MAX, u32::MAX, bytes.u64())),
        _ => None,
    }
}
