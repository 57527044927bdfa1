//! Compressed kernel modules, ELF sections and recordings, handled in memory.
//!
//! Every function exists in every build. One whose codec was left out returns
//! [`Error::NotBuilt`].

mod crc32;
#[cfg(feature = "gzip")]
mod deflate;
#[cfg(not(all(feature = "gzip", feature = "xz", feature = "zstd")))]
mod left_out;
#[cfg(feature = "xz")]
mod xz;
#[cfg(feature = "zstd")]
mod zstd;

#[cfg(not(feature = "gzip"))]
use left_out::deflate;
#[cfg(not(feature = "xz"))]
use left_out::xz;
#[cfg(not(feature = "zstd"))]
use left_out::zstd;

pub use crc32::crc32;
pub(crate) use crc32::extend as extend_crc32;
pub use deflate::gzip;
pub use zstd::{ZstdCompressor, ZstdStream};

use crate::collections::Vec;
use crate::{Error, Heap, Result};

/// Takes output a piece at a time.
pub type ByteSink<'a> = dyn FnMut(&[u8]) -> Result<()> + 'a;

/// The most bytes that [`ZstdCompressor`] hands out at once, or makes one piece from. A piece fits
/// one record of a recording.
pub const ZSTD_PIECE_LIMIT: usize = 63 * 1024;

/// A compressed file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    /// `.gz`
    Gzip,
    /// `.xz`
    Xz,
    /// `.zst`
    Zstd,
}

impl Codec {
    /// The format whose magic number starts `bytes`, whether or not this build can read it.
    pub fn detect(bytes: &[u8]) -> Option<Codec> {
        match bytes {
            [0x1f, 0x8b, ..] => Some(Codec::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Codec::Xz),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Codec::Zstd),
            _ => None,
        }
    }
}

/// Decompresses a gzip, xz or zstd file to at most `limit` bytes.
///
/// The file may hold several streams with zeros between them, and end in a module signature.
pub fn decompress(heap: &Heap, input: &[u8], limit: usize) -> Result<Vec<u8>> {
    collect(heap, limit, &mut |sink| decompress_to(heap, input, sink))
}

/// Like [`decompress`], but hands out the output as it is made. It is known to be right only once
/// the call succeeds.
pub fn decompress_to(heap: &Heap, input: &[u8], sink: &mut ByteSink<'_>) -> Result<()> {
    match Codec::detect(input).ok_or(Error::NotThisFormat("a gzip, xz or zstd file"))? {
        Codec::Gzip => deflate::read_gzip(heap, input, sink),
        Codec::Xz => xz::read(heap, input, sink),
        Codec::Zstd => zstd::read(heap, input, sink),
    }
}

/// Decompresses a zlib stream, as ELF sections hold, to at most `limit` bytes.
pub fn zlib(heap: &Heap, input: &[u8], limit: usize) -> Result<Vec<u8>> {
    collect(heap, limit, &mut |sink| deflate::read_zlib(heap, input, sink))
}

/// Decompresses bare DEFLATE, as zip archives hold, to at most `limit` bytes.
#[cfg(feature = "java")]
pub(crate) fn inflate(heap: &Heap, input: &[u8], limit: usize) -> Result<Vec<u8>> {
    collect(heap, limit, &mut |sink| deflate::read_bare(heap, input, sink))
}

fn collect(
    heap: &Heap,
    limit: usize,
    produce: &mut dyn FnMut(&mut ByteSink<'_>) -> Result<()>,
) -> Result<Vec<u8>> {
    let mut output = Vec::new(heap);
    produce(&mut |piece| {
        if piece.len() > limit - output.len() {
            return Err(Error::OverLimit("the decompressed size"));
        }
        output.extend_from_slice(piece)
    })?;
    Ok(output)
}

/// Calls `read` for each stream of a file. It returns the length of the stream that it is given.
#[cfg(any(feature = "gzip", feature = "xz", feature = "zstd"))]
fn for_each_stream(mut input: &[u8], read: &mut dyn FnMut(&[u8]) -> Result<usize>) -> Result<()> {
    let codec = Codec::detect(input);
    loop {
        input = &input[read(input)?..];
        input = &input[input.iter().take_while(|&&byte| byte == 0).count()..];
        if Codec::detect(input) != codec {
            // Usually the signature is inside the stream, but a file can be signed afterwards.
            let ended = input.is_empty() || input.ends_with(b"~Module signature appended~\n");
            return ended.then_some(()).ok_or(Error::Corrupt("what follows the compressed data"));
        }
    }
}
