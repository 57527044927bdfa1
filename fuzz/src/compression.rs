//! The decompressors, and the compressors that are their inverse.

use perfcore_core::decompress::{self as codecs, Codec, ZstdCompressor, ZstdStream};
use perfcore_core::{Error, Heap, Result};

use crate::{AMPLE, budget, pieces, within};

const OUTPUT_LIMIT: usize = 1 << 20;

pub fn decompress(input: &[u8]) {
    let plain = within(budget(input), |heap| {
        codecs::decompress(heap, input, OUTPUT_LIMIT).map(|plain| plain.to_vec())
    });
    assert!(plain.as_ref().map_or(0, Vec::len) <= OUTPUT_LIMIT);
    match (Codec::detect(input), plain) {
        (Some(Codec::Xz), Ok(plain)) => {
            let mut theirs = Vec::new();
            // lzma-rs has panics of its own on streams that are broken, so it goes second.
            if lzma_rs::xz_decompress(&mut &input[..], &mut theirs).is_ok() {
                assert!(plain == theirs, "lzma-rs gives other bytes");
            }
        }
        (Some(Codec::Zstd), Ok(plain)) => {
            match within(AMPLE, |heap| unzstd(heap, input)) {
                // Only a file may have padding or a signature after a frame.
                Err(Error::NotThisFormat(_)) => {}
                streamed => assert!(streamed == Ok(plain), "a split changed the bytes"),
            }
        }
        (None, _) => within(AMPLE, |heap| {
            _ = codecs::zlib(heap, input, OUTPUT_LIMIT);
            read_back(heap, input).unwrap();
        }),
        _ => {}
    }
}

/// Decompresses a stream that comes in pieces.
fn unzstd(heap: &Heap, input: &[u8]) -> Result<Vec<u8>> {
    let (mut stream, mut plain) = (ZstdStream::new(heap), Vec::new());
    for piece in pieces(input) {
        stream.feed(piece, &mut |bytes| {
            plain.extend_from_slice(bytes);
            if plain.len() > OUTPUT_LIMIT { Err(Error::Stopped) } else { Ok(()) }
        })?;
    }
    Ok(plain)
}

fn read_back(heap: &Heap, plain: &[u8]) -> Result<()> {
    let (mut compressor, mut packed) = (ZstdCompressor::new(heap)?, Vec::new());
    for piece in pieces(plain) {
        compressor.compress(piece, &mut |bytes| {
            packed.extend_from_slice(bytes);
            Ok(())
        })?;
    }
    assert!(unzstd(heap, &packed)? == plain);
    Ok(())
}
