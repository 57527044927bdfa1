//! The start of a recording.

use super::Feature;
use crate::bytes::{Bytes, Endian};
use crate::{Error, Result};

/// What a recording starts with: in each byte order, and from the oldest versions of perf.
pub const MAGICS: [&[u8; 8]; 3] = [b"PERFILE2", b"2ELIFREP", b"PERFFILE"];

/// The first 16 bytes, which are all the header that the pipe form has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Preamble {
    pub endian: Endian,
    pub header_size: u64,
}

impl Preamble {
    pub const SIZE: usize = 16;
    pub const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");

    pub fn parse(start: &[u8]) -> Result<Preamble> {
        let magic = &start[..start.len().min(8)];
        if !MAGICS.iter().any(|known| known.starts_with(magic)) {
            return Err(Error::NotThisFormat("a perf.data recording"));
        }
        let size_bytes = start.get(8..Self::SIZE).unwrap_or_default();
        let endian = match (magic, size_bytes) {
            // The old magic reads the same in both orders, but the small size does not.
            (b"2ELIFREP", _) | (b"PERFFILE", [0, ..]) => Endian::Big,
            _ => Endian::Little,
        };
        let header_size = Bytes::new(size_bytes, endian).u64().ok_or(TRUNCATED)?;
        Ok(Preamble { endian, header_size })
    }

    pub fn is_pipe(&self) -> bool {
        self.header_size == Self::SIZE as u64
    }
}

const TRUNCATED: Error = Error::Truncated("the file's header");

/// A range of a file.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Section {
    pub offset: u64,
    pub size: u64,
}

impl Section {
    pub const SIZE: usize = 16;

    pub fn read(bytes: &mut Bytes<'_>) -> Option<Section> {
        Some(Section { offset: bytes.u64()?, size: bytes.u64()? })
    }

    pub fn end(&self) -> u64 {
        self.offset.saturating_add(self.size)
    }
}

/// The header of the file form.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FileHeader {
    pub endian: Endian,
    /// The length of an attribute together with the section of its IDs.
    pub attr_stride: u64,
    pub attrs: Section,
    /// Its size is zero if the recorder never finished.
    pub data: Section,
    feature_bits: [u64; 4],
}

impl FileHeader {
    pub const SIZE: usize = 104;
    const SIZE_WITHOUT_FEATURES: u64 = 72;

    pub fn parse(start: &[u8], preamble: Preamble) -> Result<FileHeader> {
        if preamble.header_size < Self::SIZE_WITHOUT_FEATURES {
            return Err(Error::Corrupt("the file's header"));
        }
        Self::read(Bytes::new(start, preamble.endian), preamble.header_size).ok_or(TRUNCATED)
    }

    fn read(mut bytes: Bytes<'_>, size: u64) -> Option<FileHeader> {
        bytes.take(Preamble::SIZE)?;
        let attr_stride = bytes.u64()?;
        let (attrs, data) = (Section::read(&mut bytes)?, Section::read(&mut bytes)?);
        let _event_types = Section::read(&mut bytes)?;
        let mut feature_bits = [0; 4];
        if size >= Self::SIZE as u64 {
            for word in &mut feature_bits {
                *word = bytes.u64()?;
            }
        }
        // A 32-bit big-endian recorder stores the bitmap as 32-bit words. perf always sets the
        // host name's bit, which shows where the low half is.
        let has_hostname = |word: u64| word >> Feature::HOSTNAME.0 & 1 != 0;
        let first = feature_bits[0];
        if bytes.endian() == Endian::Big && !has_hostname(first) && has_hostname(first >> 32) {
            feature_bits = feature_bits.map(|word| word.rotate_left(32));
        }
        Some(FileHeader { endian: bytes.endian(), attr_stride, attrs, data, feature_bits })
    }

    /// The features that the table after the data lists, in its order.
    pub fn features(&self) -> impl Iterator<Item = Feature> + use<> {
        let bits = self.feature_bits;
        (0..=u8::MAX)
            .filter(move |id| bits[usize::from(id / 64)] >> (id % 64) & 1 != 0)
            .map(Feature)
    }
}
