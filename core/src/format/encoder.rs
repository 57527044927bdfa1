//! Numbers, strings and record headers.

use super::{Record, RecordKind, Words};
use crate::bytes::Endian;
use crate::collections::Vec;
use crate::{Error, Result};

/// Appends to a buffer in one byte order.
#[derive(Debug)]
pub struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    endian: Endian,
}

macro_rules! integers {
    ($($name:ident)*) => {$(
        #[doc = concat!("Appends a `", stringify!($name), "`.")]
        #[inline]
        pub fn $name(&mut self, value: $name) -> Result<()> {
            self.bytes(&match self.endian {
                Endian::Little => value.to_le_bytes(),
                Endian::Big => value.to_be_bytes(),
            })
        }
    )*};
}

impl<'a> Encoder<'a> {
    /// An encoder at the end of `out`.
    pub fn new(out: &'a mut Vec<u8>, endian: Endian) -> Self {
        Encoder { out, endian }
    }

    /// The order in which numbers are written.
    pub fn endian(&self) -> Endian {
        self.endian
    }

    integers!(u16 u32 u64);

    /// Appends bytes as they are.
    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.out.extend_from_slice(bytes)
    }

    /// Appends `count` zeros.
    pub fn zeros(&mut self, count: usize) -> Result<()> {
        self.out.resize(self.out.len().saturating_add(count), 0)
    }

    /// Appends the two halves of a word.
    pub fn pair(&mut self, first: u32, second: u32) -> Result<()> {
        self.u32(first)?;
        self.u32(second)
    }

    /// Appends each word.
    pub fn words(&mut self, words: impl IntoIterator<Item = u64>) -> Result<()> {
        words.into_iter().try_for_each(|word| self.u64(word))
    }

    /// The same for words of a record.
    pub fn copy_words(&mut self, words: Words<'_>) -> Result<()> {
        match words.bytes_in(self.endian) {
            Some(bytes) => self.bytes(bytes),
            None => self.words(words.iter()),
        }
    }

    /// Appends a length as 32 bits.
    pub fn count(&mut self, count: usize) -> Result<()> {
        self.u32(u32::try_from(count).map_err(|_| Error::OverLimit("a length"))?)
    }

    /// Appends a string and one zero.
    pub fn c_string(&mut self, string: &[u8]) -> Result<()> {
        self.bytes(string)?;
        self.zeros(1)
    }

    /// Appends a string, and from one to eight zeros so that its length is a multiple of eight.
    pub fn padded_string(&mut self, string: &[u8]) -> Result<()> {
        self.bytes(string)?;
        self.zeros(8 - string.len() % 8)
    }

    /// Appends a padded string after its length, as feature sections store one.
    pub fn counted_string(&mut self, string: &[u8]) -> Result<()> {
        self.count((string.len() + 1).next_multiple_of(8))?;
        self.padded_string(string)
    }

    /// Appends a record, whose body `write_body` writes. If that fails, nothing is appended.
    pub fn record(
        &mut self,
        kind: RecordKind,
        misc: u16,
        write_body: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let start = self.out.len();
        let written = self.pair(kind.0, 0).and_then(|()| write_body(self));
        written
            .and_then(|()| self.end_record(start, kind, misc))
            .inspect_err(|_| self.out.truncate(start))
    }

    /// Completes the header at `start`, now that the size is known.
    fn end_record(&mut self, start: usize, kind: RecordKind, misc: u16) -> Result<()> {
        let size = self.out.len() - start;
        let too_large = |_| Error::OverLimit("a record's size");
        let halves = match kind.is_simpleperf() {
            true => [u16::try_from(size >> 16).map_err(too_large)?, size as u16],
            false => [misc, u16::try_from(size).map_err(too_large)?],
        };
        self.endian.store(halves[0].into(), &mut self.out[start + 4..][..2]);
        self.endian.store(halves[1].into(), &mut self.out[start + 6..][..2]);
        Ok(())
    }

    /// Appends a record that was read in this encoder's byte order.
    pub fn copy_record(&mut self, record: &Record<'_>) -> Result<()> {
        self.record(record.kind, record.misc, &mut |out| out.bytes(record.body))
    }
}
