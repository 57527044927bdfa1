//! Zstandard (RFC 8878).
//!
//! perf writes one frame that never ends, so each block must come out as soon as it is whole.
//! `ruzstd` holds back a window of output until the frame ends, and aborts when memory runs out.
//! This code does neither.

mod bits;
mod block;
mod compress;
mod fse;
mod literals;
mod sequences;
mod stream;

pub use compress::ZstdCompressor;
pub use stream::ZstdStream;

use super::{ByteSink, for_each_stream};
use crate::{Error, Heap, Result};

const MAGIC: u32 = 0xfd2f_b528;
/// The most bytes that a block holds, before or after decompression.
const BLOCK_LIMIT: usize = 128 * 1024;

const RAW_BLOCK: u32 = 0;
const RUN_BLOCK: u32 = 1;
const COMPRESSED_BLOCK: u32 = 2;

pub(super) fn read(heap: &Heap, input: &[u8], sink: &mut ByteSink<'_>) -> Result<()> {
    let mut stream = ZstdStream::new(heap);
    for_each_stream(input, &mut |frame| {
        let mut rest = frame;
        while stream.advance(&mut rest, sink)? {
            if stream.is_between_frames() {
                return Ok(frame.len() - rest.len());
            }
        }
        Err(Error::Truncated("the zstd frame"))
    })
}
