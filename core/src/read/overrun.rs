//! Finds records whose stated length runs past their fields.
//!
//! If such a length ends where another record starts, nothing else shows that those between are gone:
//!
//! ```text
//!   |<------------- stated length ------------->|
//!   | header | fields | record | record | record | record ...
//!                     |<------- covered -------->|
//! ```

use crate::bytes::until_nul;
use crate::format::{Metadata, Record, RecordKind as K, Sample, SampleLayout};

/// Recorders pad a sample by less than this.
const LEAST_FALSE_EXCESS: usize = 32;
/// The longest trailer. A false length hides which event's it is.
const LONGEST_TRAILER: usize = 48;

/// Whether [`trim`] has nothing to do for a sample of this event.
#[inline(always)]
pub(super) fn is_sound_sample(
    metadata: &Metadata,
    sample: &Record<'_>,
    event: Option<usize>,
) -> bool {
    let layout = event.and_then(|event| metadata.events().get(event)).map(|event| event.layout());
    layout.is_none_or(|layout| {
        layout.is_tight(sample)
            || sample_excess(&{ *sample }, layout).is_none_or(|excess| excess < 8)
    })
}

#[inline(never)]
fn sample_excess(sample: &Record<'_>, layout: &SampleLayout) -> Option<usize> {
    Sample::default().fill(sample, layout)
}

/// Cuts a record of a false length down to its fields, and returns the bytes of other records that
/// it covered. `None` if the length is right, or if that cannot be told.
#[inline(never)]
pub(crate) fn trim(metadata: &Metadata, record: &mut Record<'_>) -> Option<usize> {
    let layout = metadata.event_of(record).map(|event| metadata.events()[event].layout());
    let (len, is_sample) = (record.body.len(), record.kind == K::SAMPLE);
    let padded_size = || Some(fields_size(record)?.next_multiple_of(8));
    let (fields, trailer) = match is_sample {
        true => (len - sample_excess(record, layout?)?, 0),
        false => (padded_size()?, layout.map_or(0, |layout| layout.trailer_size.into())),
    };
    let excess = len.checked_sub(fields.checked_add(trailer)?).filter(|&excess| excess != 0)?;
    let mut ends = (fields..=fields + LONGEST_TRAILER).step_by(8);
    let next = ends.find(|&end| starts_record(record, end));
    // Other records have grown fields over the years, and perf pads their names freely.
    let end = next.or((is_sample && excess >= LEAST_FALSE_EXCESS).then_some(fields))?;
    record.body = &record.body[..end];
    Some(next.map_or(0, |next| len - next))
}

fn starts_record(record: &Record<'_>, at: usize) -> bool {
    let header = record.body.get(at..).and_then(|rest| Record::parse_header(rest, record.endian));
    header.is_some_and(|(kind, _, size)| {
        let may_be_unaligned = matches!(kind, K::COMPRESSED | K::FEATURE | K::TRACING_DATA);
        kind.name().is_some()
            && size >= Record::HEADER_SIZE
            && (may_be_unaligned || size.is_multiple_of(8))
    })
}

/// The length of the fields of a record that is no sample, without the trailer. A name counts
/// up to its zero.
pub(crate) fn fields_size(record: &Record<'_>) -> Option<usize> {
    let with_name = |start: usize| Some(start + until_nul(record.body.get(start..)?).len() + 1);
    let word = |at: usize| {
        let mut bytes = record.bytes();
        bytes.take(at)?;
        usize::try_from(bytes.u64()?).ok()
    };
    let with_list = |count_at: usize, item_size: usize| {
        word(count_at)?.checked_mul(item_size)?.checked_add(count_at + 8)
    };
    match record.kind {
        K::SWITCH | K::FINISHED_ROUND | K::FINISHED_INIT => Some(0),
        K::SWITCH_CPU_WIDE | K::LOST_SAMPLES | K::ITRACE_START | K::AUX_OUTPUT_HW_ID => Some(8),
        K::LOST | K::BPF_EVENT | K::STAT_ROUND => Some(16),
        K::FORK | K::EXIT | K::THROTTLE | K::UNTHROTTLE | K::AUX | K::TIME_CONV => Some(24),
        K::STAT => Some(40),
        K::COMM | K::CGROUP => with_name(8),
        K::KSYMBOL => with_name(16),
        // A unit or a name.
        K::EVENT_UPDATE if matches!(word(0)?, 0 | 2) => with_name(16),
        K::BUILD_ID => with_name(28),
        K::MMAP => with_name(32),
        K::MMAP2 => with_name(64),
        K::CALLCHAIN_DEFERRED => with_list(8, 8),
        K::NAMESPACES => with_list(8, 16),
        K::STAT_CONFIG => with_list(0, 16),
        K::THREAD_MAP => with_list(0, 24),
        K::ID_INDEX => with_list(0, 32),
        _ => None,
    }
}
