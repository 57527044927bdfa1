//! DEFLATE in its two wrappers: gzip (RFC 1952) and zlib (RFC 1950).

use miniz_oxide::deflate::core as compressor;
use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::{DecompressorOxide, decompress, inflate_flags};

use super::{ByteSink, crc32, for_each_stream};
use crate::bytes::Bytes;
use crate::collections::{Box, Vec};
use crate::{Endian, Error, Heap, Result};

const METHOD_DEFLATE: u8 = 8;
const HAS_HEADER_CRC: u8 = 1 << 1;
const HAS_EXTRA: u8 = 1 << 2;
const HAS_NAME: u8 = 1 << 3;
const HAS_COMMENT: u8 = 1 << 4;
const RESERVED_FLAGS: u8 = 0xe0;

struct Inflater {
    state: Box<DecompressorOxide>,
    window: Vec<u8>,
}

impl Inflater {
    fn new(heap: &Heap) -> Result<Self> {
        let state = Box::new(heap, DecompressorOxide::new())?;
        Ok(Inflater { state, window: Vec::filled(heap, 32 * 1024, 0)? })
    }

    /// Reads one stream, and returns its length.
    fn read(&mut self, input: &[u8], flags: u32, sink: &mut ByteSink<'_>) -> Result<usize> {
        self.state.init();
        let mut used = 0;
        loop {
            let (status, read, written) =
                decompress(&mut self.state, &input[used..], &mut self.window, 0, flags);
            used += read;
            sink(&self.window[..written])?;
            return match status {
                TINFLStatus::HasMoreOutput => continue,
                TINFLStatus::Done => Ok(used),
                TINFLStatus::FailedCannotMakeProgress => Err(Error::Truncated("the deflate data")),
                TINFLStatus::Adler32Mismatch => Err(Error::Corrupt("the zlib checksum")),
                _ => Err(Error::Corrupt("the deflate data")),
            };
        }
    }
}

#[cfg(feature = "java")]
pub(super) fn read_bare(heap: &Heap, input: &[u8], sink: &mut ByteSink<'_>) -> Result<()> {
    Inflater::new(heap)?.read(input, 0, sink).map(drop)
}

pub(super) fn read_zlib(heap: &Heap, input: &[u8], sink: &mut ByteSink<'_>) -> Result<()> {
    let header = Bytes::new(input, Endian::Big).u16().ok_or(Error::Truncated("the zlib header"))?;
    if header % 31 != 0 || input[0] & 0xf != METHOD_DEFLATE {
        return Err(Error::NotThisFormat("a zlib stream"));
    }
    if header & 0x20 != 0 {
        return Err(Error::Unsupported("a zlib dictionary"));
    }
    Inflater::new(heap)?.read(input, inflate_flags::TINFL_FLAG_PARSE_ZLIB_HEADER, sink).map(drop)
}

pub(super) fn read_gzip(heap: &Heap, input: &[u8], sink: &mut ByteSink<'_>) -> Result<()> {
    let mut inflater = Inflater::new(heap)?;
    for_each_stream(input, &mut |member| {
        let data = skip_gzip_header(member)?;
        let (mut crc, mut size) = (0, 0u32);
        let used = inflater.read(data, 0, &mut |piece| {
            crc = crc32::extend(crc, piece);
            size = size.wrapping_add(piece.len() as u32);
            sink(piece)
        })?;
        let mut trailer = Bytes::new(&data[used..], Endian::Little);
        let stated = trailer.u32().zip(trailer.u32());
        if stated.ok_or(Error::Truncated("the gzip trailer"))? != (crc, size) {
            return Err(Error::Corrupt("the gzip checksum"));
        }
        Ok(member.len() - trailer.rest().len())
    })
}

fn skip_gzip_header(member: &[u8]) -> Result<&[u8]> {
    const CUT: Error = Error::Truncated("the gzip header");
    let mut bytes = Bytes::new(member, Endian::Little);
    let &[_, _, method, flags, ..] = bytes.array::<10>().ok_or(CUT)?;
    if method != METHOD_DEFLATE || flags & RESERVED_FLAGS != 0 {
        return Err(Error::Unsupported("an option in the gzip header"));
    }
    if flags & HAS_EXTRA != 0 {
        bytes.u16().and_then(|len| bytes.take(len)).ok_or(CUT)?;
    }
    for text in [HAS_NAME, HAS_COMMENT] {
        if flags & text != 0 {
            bytes.c_string().ok_or(CUT)?;
        }
    }
    if flags & HAS_HEADER_CRC != 0 {
        let crc = crc32(&member[..member.len() - bytes.rest().len()]);
        if bytes.u16().ok_or(CUT)? != crc as u16 {
            return Err(Error::Corrupt("the gzip header"));
        }
    }
    Ok(bytes.rest())
}

/// Compresses `input` as a gzip file with no name or time.
///
/// The compressor takes about 320 KiB from the global allocator, and aborts if that fails.
pub fn gzip(heap: &Heap, input: &[u8]) -> Result<Vec<u8>> {
    const LEVEL: i32 = 4;
    const UNIX: u8 = 3;
    let _tables = heap.charge(320 * 1024)?;
    let mut output = Vec::from_slice(heap, &[0x1f, 0x8b, METHOD_DEFLATE, 0, 0, 0, 0, 0, 0, UNIX])?;
    let flags = compressor::create_comp_flags_from_zip_params(LEVEL, 0, 0);
    let (status, _) = compressor::compress_to_output(
        &mut compressor::CompressorOxide::new(flags),
        input,
        compressor::TDEFLFlush::Finish,
        |piece| output.extend_from_slice(piece).is_ok(),
    );
    if status != compressor::TDEFLStatus::Done {
        return Err(Error::OutOfMemory);
    }
    output.extend_from_slice(&crc32(input).to_le_bytes())?;
    output.extend_from_slice(&(input.len() as u32).to_le_bytes())?;
    Ok(output)
}
