//! Makes one thing in a valid recording wrong, where a parser has to trust it.

use super::random::Random;
use crate::Result;
use crate::bytes::Endian;
use crate::collections::Vec;
use crate::format::{FileHeader, Preamble, Record, RecordKind};

/// Returns what it did.
pub(super) fn apply(
    file: &mut Vec<u8>,
    endian: Endian,
    random: &mut Random,
) -> Result<&'static str> {
    let preamble = Preamble::parse(file)?;
    let header = (!preamble.is_pipe()).then(|| FileHeader::parse(file, preamble)).transpose()?;
    let data = header.map_or(Preamble::SIZE..file.len(), |header| {
        header.data.offset as usize..header.data.end() as usize
    });
    let next = |&(at, size): &(usize, usize)| {
        let record = Record::parse(file.get(at + size..data.end)?, endian)?;
        // These two state the length of what follows them.
        let payload = match record.kind {
            RecordKind::TRACING_DATA => record.bytes().u32()?.into(),
            RecordKind::AUXTRACE => record.bytes().u64()?,
            _ => 0,
        };
        Some((at + size, record.size() + payload as usize))
    };
    let sections = header.map_or(0, |header| header.features().count());
    let records = Vec::collect(file.heap(), core::iter::successors(next(&(data.start, 0)), next))?;
    let (record, size) = random.pick(&records);
    let mut word_in =
        |start: usize, end: usize| start + 8 * random.below((end - start) as u64 / 8) as usize;
    let places = [
        ("a word of a record", word_in(record, record + size), 8),
        ("half a word of a record", word_in(record, record + size), 4),
        ("the type of a record", record, 4),
        ("the flags of a record", record + 4, 2),
        ("the size of a record", record + 6, 2),
        ("a word of the header or of an attribute", word_in(8, data.start), 8),
        // A pipe has none of these.
        ("the size of an ID section", data.start - 8, 8),
        ("the place of a feature section", word_in(data.end, data.end + 16 * sections), 8),
        ("half a word of the feature sections", word_in(data.end, file.len()), 4),
    ];
    let (what, at, len) = random.pick(&places[..if header.is_some() { places.len() } else { 6 }]);
    if random.one_in(8) {
        file.remove_range(record..record + size);
        return Ok("a record was removed");
    }
    if random.one_in(8) || at + len > file.len() {
        file.truncate(random.below(file.len() as u64) as usize);
        return Ok("the end was cut off");
    }
    let file_len = file.len() as u64;
    let old = endian.load(&file[at..at + len]);
    let top = 1 << (8 * len - 1);
    let edges = [
        0,
        1,
        old.wrapping_sub(1),
        old.wrapping_add(1),
        old.wrapping_add(8),
        top - 1,
        top,
        u64::MAX,
        file_len,
    ];
    let edge = if random.one_in(4) {
        old ^ 1 << random.below(8 * len as u64)
    } else {
        random.pick(&edges)
    };
    let new = if (edge ^ old) << (64 - 8 * len) == 0 { !old } else { edge };
    endian.store(new, &mut file[at..at + len]);
    Ok(what)
}
