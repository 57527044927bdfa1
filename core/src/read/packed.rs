//! Entries for records from the kernel, stored back to back while they wait.

use super::Entry;
use crate::Result;
use crate::bytes::Endian;
use crate::collections::Vec;
use crate::format::{Record, RecordKind};

/// Three words come before each body: the time; the file and offset; and the event, type, flags and
/// length.
pub(super) const PREFIX_SIZE: usize = 3 * 8;
const OFFSET_BITS: u32 = 48;
const NO_EVENT: u64 = (1 << 24) - 1;

#[inline]
pub(super) fn fits(record: &Record<'_>) -> bool {
    record.kind.is_kernel() && record.body.len() <= u16::MAX.into()
}

/// Adds an entry whose record [`fits`], or nothing.
#[inline(always)]
pub(super) fn append(bytes: &mut Vec<u8>, time: u64, entry: &Entry<'_>) -> Result<()> {
    let Record { kind, misc, body, .. } = entry.record;
    let event = entry.event.map_or(NO_EVENT, |event| event as u64);
    let rest = event << 40 | u64::from(kind.0) << 32 | u64::from(misc) << 16 | body.len() as u64;
    let place = u64::from(entry.file) << OFFSET_BITS | entry.offset;
    bytes.append_after_words([time, place, rest], body)
}

/// The time of the first entry.
#[inline(always)]
pub(super) fn time(bytes: &[u8]) -> Option<u64> {
    bytes.first_chunk().copied().map(u64::from_ne_bytes)
}

/// The first entry.
#[inline(always)]
pub(super) fn read(bytes: &[u8], endian: Endian) -> Option<Entry<'_>> {
    let (prefix, body) = bytes.split_first_chunk::<PREFIX_SIZE>()?;
    let (place, rest) = (time(&prefix[8..])?, time(&prefix[16..])?);
    let (kind, misc) = (RecordKind((rest >> 32) as u8 as u32), (rest >> 16) as u16);
    let record = Record { kind, misc, body: body.get(..usize::from(rest as u16))?, endian };
    let event = Some(rest >> 40).filter(|&event| event != NO_EVENT).map(|event| event as usize);
    let (file, offset) = ((place >> OFFSET_BITS) as u16, place & ((1 << OFFSET_BITS) - 1));
    Some(Entry { file, offset, ..Entry::new(record, event) })
}
