//! Arrays of 64-bit numbers inside records.

use crate::bytes::{Bytes, Endian};

/// 64-bit numbers as a recording stores them: in its byte order, and perhaps unaligned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Words<'a> {
    words: &'a [[u8; 8]],
    endian: Endian,
}

impl Default for Words<'_> {
    fn default() -> Self {
        Words { words: &[], endian: Endian::NATIVE }
    }
}

impl<'a> Words<'a> {
    /// The whole words in `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8], endian: Endian) -> Self {
        Words { words: bytes.as_chunks().0, endian }
    }

    #[inline]
    pub(crate) fn read(bytes: &mut Bytes<'a>, count: u64) -> Option<Self> {
        Some(Words::new(bytes.take(count.checked_mul(8)?)?, bytes.endian()))
    }

    /// Their bytes, if they are in this order.
    pub(crate) fn bytes_in(&self, endian: Endian) -> Option<&'a [u8]> {
        (self.endian == endian).then_some(self.words.as_flattened())
    }

    /// The number of words.
    #[inline]
    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// Whether there is no word.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The word at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<u64> {
        self.words.get(index).map(|&word| decode(word, self.endian))
    }

    /// The words from `index` on.
    #[inline]
    pub(crate) fn skip(self, index: usize) -> Self {
        Words { words: self.words.get(index..).unwrap_or_default(), ..self }
    }

    /// The first `count` words, or all if there are fewer.
    pub(crate) fn take(self, count: usize) -> Self {
        Words { words: self.words.get(..count).unwrap_or(self.words), ..self }
    }

    /// Every word.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + use<'a> {
        let endian = self.endian;
        self.words.iter().map(move |&word| decode(word, endian))
    }
}

#[inline]
fn decode(word: [u8; 8], endian: Endian) -> u64 {
    match endian {
        Endian::Little => u64::from_le_bytes(word),
        Endian::Big => u64::from_be_bytes(word),
    }
}
