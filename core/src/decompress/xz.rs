//! The xz container.

use xz4rust::{XzDecoder, XzError};

use super::{ByteSink, for_each_stream};
use crate::collections::Vec;
use crate::{Error, Heap, Result};

/// Twice what `xz -9` uses.
const DICTIONARY_LIMIT: u64 = 128 << 20;

enum Attempt {
    Read { len: usize },
    NeedsDictionary { size: usize },
}

pub(super) fn read(heap: &Heap, input: &[u8], sink: &mut ByteSink<'_>) -> Result<()> {
    let mut dictionary = Vec::new(heap);
    let mut buffer = Vec::filled(heap, 16 * 1024, 0)?;
    for_each_stream(input, &mut |stream| {
        // Each block states its dictionary's size, and the decoder cannot be given a new one. So a
        // stream starts again, nearly always from its first block, and at most once for each size.
        let mut delivered = 0u64;
        loop {
            let mut position = 0;
            let attempt = read_stream(stream, &mut dictionary, &mut buffer, &mut |piece| {
                let known = (delivered - position).min(piece.len() as u64);
                position += piece.len() as u64;
                delivered = delivered.max(position);
                sink(&piece[known as usize..])
            })?;
            match attempt {
                Attempt::Read { len } => return Ok(len),
                Attempt::NeedsDictionary { size } => {
                    drop(dictionary.take());
                    dictionary = Vec::filled(heap, size, 0)?;
                }
            }
        }
    })
}

fn read_stream(
    stream: &[u8],
    dictionary: &mut [u8],
    buffer: &mut [u8],
    sink: &mut ByteSink<'_>,
) -> Result<Attempt> {
    let mut decoder = XzDecoder::with_fixed_size_dict(dictionary);
    let mut len = 0;
    loop {
        let step = match decoder.decode(&stream[len..], buffer) {
            Ok(step) => step,
            Err(XzError::DictionaryTooLarge(size @ ..=DICTIONARY_LIMIT)) => {
                return Ok(Attempt::NeedsDictionary { size: size as usize });
            }
            Err(error) => return Err(explain(error)),
        };
        len += step.input_consumed();
        sink(&buffer[..step.output_produced()])?;
        if step.is_end_of_stream() {
            return Ok(Attempt::Read { len });
        }
    }
}

fn explain(error: XzError) -> Error {
    use XzError::*;
    match error {
        NeedsLargerInputBuffer => Error::Truncated("the xz stream"),
        DictionaryTooLarge(_) | UnsupportedLzmaProperties(40) => {
            Error::OverLimit("the xz dictionary")
        }
        UnsupportedStreamHeaderOption => Error::Unsupported("an option in the xz header"),
        UnsupportedBlockHeaderOption | UnsupportedLzmaProperties(_) | UnsupportedBcjFilter(_) => {
            Error::Unsupported("a filter in the xz stream")
        }
        Sha256NotSupported | UnsupportedCheckType(_) => {
            Error::Unsupported("an xz check other than CRC32 or CRC64")
        }
        ContentCrc32Mismatch(..) | ContentCrc64Mismatch(..) => Error::Corrupt("the xz checksum"),
        CorruptedDataInBlockIndex | IndexCrc32Mismatch(..) => Error::Corrupt("the xz index"),
        _ => Error::Corrupt("the xz stream"),
    }
}
