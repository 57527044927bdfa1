//! Tells one build of a binary from another where the linker gave it no build ID.

use super::Elf;
use crate::Result;
use crate::collections::Vec;
use crate::decompress::extend_crc32;

const PIECE: u64 = 4096;
/// Of a larger segment, this many pieces are read, evenly spread. A change in one function moves all
/// the later ones, and the recorder cannot wait for a hundred megabytes.
const MOST_PIECES: u64 = 256;
/// The file header, which `strip` changes and which some linkers put in the segment of the code.
const HEADER_SIZE: u64 = 64;

impl Elf<'_> {
    /// A checksum of the code and its place in the file. It is never 0, and `strip` keeps it.
    ///
    /// Recordings store it, so it must not change.
    pub fn digest(&self) -> Result<u32> {
        let mut buffer = Vec::filled(&self.heap, PIECE as usize, 0)?;
        let mut crc = 0;
        // No real file has more, and each costs up to a megabyte of reading.
        for segment in self.loads().filter(|segment| segment.executable).take(16) {
            let (start, end) =
                (segment.offset.0, segment.offset.0.saturating_add(segment.file_size));
            crc = extend_crc32(crc, [start, end].map(u64::to_le_bytes).as_flattened());
            let mut at = start.max(HEADER_SIZE);
            while at < end {
                let len = self.source.read_at(at, &mut buffer[..PIECE.min(end - at) as usize])?;
                crc = extend_crc32(crc, &buffer[..len]);
                at = at.saturating_add(PIECE.max(segment.file_size / MOST_PIECES));
            }
        }
        Ok(crc.max(1))
    }
}
