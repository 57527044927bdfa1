//! The libraries inside an APK, which is a zip archive. Android maps them in place, so they are
//! stored as they are.

use core::ops::Range;

use super::image::tolerate;
use super::{Locator, Request, Window};
use crate::bytes::Bytes;
use crate::collections::{CompactSort, Vec};
use crate::{Endian, Error, Heap, Result, Source};

const WHAT: &str = "the APK's directory";
const END_MAGIC: &[u8] = b"PK\x05\x06";
/// The end record, and the longest comment that can follow it.
const END_LIMIT: u64 = 22 + 0xffff;

/// Splits `base.apk!/lib/libx.so` into the archive's path and the member's name.
pub(super) fn split_path(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = path.windows(6).position(|window| window == b".apk!/")?;
    Some((&path[..at + 4], &path[at + 6..]))
}

/// The uncompressed member with this name.
pub(super) fn member<'a>(
    heap: &Heap,
    archive: &'a dyn Source,
    name: &[u8],
) -> Result<Option<Window<'a>>> {
    let directory = read_directory(heap, archive)?;
    let entry = stored_entries(&directory).find(|entry| entry.name == name);
    entry.map(|entry| entry.open(archive)).transpose()
}

/// The contents of the member with this name, which may be compressed.
#[cfg(feature = "java")]
#[cold]
pub(super) fn unpack(heap: &Heap, archive: &dyn Source, name: &[u8]) -> Result<Option<Vec<u8>>> {
    let directory = read_directory(heap, archive)?;
    let Some(entry) = entries(&directory).find(|entry| entry.name == name) else { return Ok(None) };
    let window: &dyn Source = &entry.open(archive)?;
    let bytes = window.read_vec(heap, 0, entry.len, "the archive")?;
    let limit = bytes.len().saturating_mul(64).min(crate::elf::DECOMPRESSED_LIMIT);
    Ok(Some(if entry.stored { bytes } else { crate::decompress::inflate(heap, &bytes, limit)? }))
}

/// The libraries of one APK, by their offsets in it. That is all that Linux perf records of them.
#[derive(Debug)]
pub(super) struct Libraries {
    /// In order. The paths are of the form `base.apk!/lib/libx.so`.
    members: Vec<(Range<u64>, Vec<u8>)>,
}

impl Libraries {
    /// Empty if the archive cannot be found or read.
    pub fn list(heap: &Heap, locator: &mut dyn Locator, request: &Request<'_>) -> Result<Self> {
        let mut members = Vec::new(heap);
        locator.search(request, &mut |archive| {
            members.clear();
            let listed = read_directory(heap, archive).and_then(|directory| {
                for entry in stored_entries(&directory).filter(|entry| entry.name.ends_with(b".so"))
                {
                    let member = entry.open(archive)?;
                    let path = request.path.iter().chain(b"!/").chain(entry.name);
                    let path = Vec::collect(heap, path.copied())?;
                    members.push((member.start..member.start + member.size(), path))?;
                }
                Ok(())
            });
            Ok(tolerate(listed)?.is_ok())
        })?;
        members.sort_compactly_by_key(|(range, _)| range.start);
        // Members that overlap would have the same bytes read many times.
        members.dedup_by(|(range, _), (previous, _)| range.start < previous.end);
        Ok(Libraries { members })
    }

    /// The start and the path of the library that holds `offset`.
    pub fn at(&self, offset: u64) -> Option<(u64, &[u8])> {
        let before = self.members.partition_point(|(range, _)| range.start <= offset);
        let (range, path) = self.members[..before].last()?;
        range.contains(&offset).then_some((range.start, path))
    }
}

impl Window<'_> {
    /// Where the libraries lie in the APK that `request` asks for.
    pub(crate) fn of_libraries(
        heap: &Heap,
        locator: &mut dyn Locator,
        request: &Request<'_>,
    ) -> Result<impl Iterator<Item = Range<u64>> + use<>> {
        let mut members = Libraries::list(heap, locator, request)?.members;
        Ok(core::iter::from_fn(move || Some(members.pop()?.0)))
    }
}

fn read_directory(heap: &Heap, archive: &dyn Source) -> Result<Vec<u8>> {
    let tail_len = archive.size().min(END_LIMIT);
    let tail = archive.read_vec(heap, archive.size() - tail_len, tail_len, WHAT)?;
    let end = tail.windows(4).rposition(|window| window == END_MAGIC);
    let end = end.ok_or(Error::NotThisFormat("an APK"))?;
    let range = tail.get(end + 12..end + 20).ok_or(Error::Truncated(WHAT))?;
    let (len, offset) = range.split_at(4);
    archive.read_vec(heap, Endian::Little.load(offset), Endian::Little.load(len), WHAT)
}

fn stored_entries(directory: &[u8]) -> impl Iterator<Item = ZipMember<'_>> {
    entries(directory).filter(|entry| entry.stored)
}

fn entries(directory: &[u8]) -> impl Iterator<Item = ZipMember<'_>> {
    let mut bytes = Bytes::new(directory, Endian::Little);
    core::iter::from_fn(move || ZipMember::parse(&mut bytes))
}

struct ZipMember<'a> {
    name: &'a [u8],
    stored: bool,
    /// Its length in the archive.
    len: u64,
    header_offset: u64,
}

impl<'a> ZipMember<'a> {
    fn parse(bytes: &mut Bytes<'a>) -> Option<Self> {
        bytes.take(10).filter(|start| start.starts_with(b"PK\x01\x02"))?;
        let stored = bytes.u16()? == 0;
        bytes.take(8)?;
        let (packed_len, plain_len) = (bytes.u32()?, bytes.u32()?);
        let len = if stored { plain_len } else { packed_len }.into();
        let (name_len, extra_len, comment_len) = (bytes.u16()?, bytes.u16()?, bytes.u16()?);
        bytes.take(8)?;
        let header_offset = bytes.u32()?.into();
        let name = bytes.take(name_len)?;
        bytes.take(u32::from(extra_len) + u32::from(comment_len))?;
        Some(ZipMember { name, stored, len, header_offset })
    }

    fn open<'s>(&self, archive: &'s dyn Source) -> Result<Window<'s>> {
        // The member's own header ends with the lengths of a name and of padding.
        let mut header = [0; 30];
        archive.read_exact(self.header_offset, &mut header, WHAT)?;
        let length = |at: usize| Endian::Little.load(&header[at..at + 2]);
        let start = self.header_offset + header.len() as u64 + length(26) + length(28);
        Ok(Window::new(archive, start, self.len))
    }
}
