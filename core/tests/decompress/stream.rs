//! The zstd frame that never ends.

use perfcore_core::decompress::{ZSTD_PIECE_LIMIT, ZstdCompressor, ZstdStream};
use perfcore_core::{Error, Heap, Result};

use crate::mixture;

const FRAME: &[u8] = include_bytes!("fixtures/numbers.zst");

fn feed(stream: &mut ZstdStream, input: &[u8]) -> Result<Vec<u8>> {
    let mut output = Vec::new();
    stream.feed(input, &mut |block| {
        output.extend(block);
        Ok(())
    })?;
    Ok(output)
}

pub fn compress(compressor: &mut ZstdCompressor, plain: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    let mut collect = |piece: &[u8]| {
        assert!(piece.len() <= ZSTD_PIECE_LIMIT);
        packed.extend(piece);
        Ok(())
    };
    compressor.compress(plain, &mut collect).unwrap();
    packed
}

#[test]
fn nothing_is_held_back_and_memory_stays_bounded() {
    let (mut random, heap) = (fastrand::Rng::with_seed(3), Heap::with_limit(2 << 20).unwrap());
    let mut compressor = ZstdCompressor::new(&Heap::global()).unwrap();
    let mut stream = ZstdStream::new(&heap);
    let mut total = 0;
    while total < 3 << 20 {
        let len = random.usize(1..200_000) >> random.u8(..12);
        let plain = mixture(&mut random, len);
        let packed = compress(&mut compressor, &plain);
        let parts = packed.chunks(random.usize(1..5000));
        assert!(parts.flat_map(|part| feed(&mut stream, part).unwrap()).eq(plain));
        assert_eq!(stream.finish(), Ok(()));
        total += len;
    }
}

/// A session fills the room that it finds with detail, so none would be left for a window to grow in.
#[test]
fn under_a_limit_an_open_frame_needs_no_more_memory_after_its_first_block() {
    let (mut random, heap) = (fastrand::Rng::with_seed(6), Heap::with_limit(2 << 20).unwrap());
    let mut compressor = ZstdCompressor::new(&Heap::global()).unwrap();
    let mut stream = ZstdStream::new(&heap);
    feed(&mut stream, &compress(&mut compressor, &b"records ".repeat(100))).unwrap();
    let _detail = heap.charge(heap.limit() - heap.used()).unwrap();
    for _ in 0..40 {
        let plain = mixture(&mut random, 50_000);
        assert!(feed(&mut stream, &compress(&mut compressor, &plain)) == Ok(plain));
    }
}

#[test]
fn records_shrink_and_noise_still_fits_its_pieces() {
    let mut compressor = ZstdCompressor::new(&Heap::global()).unwrap();
    let record = |time: u64| [9, 0x5555_1234, 77, time * 250_007, 250_000].map(u64::to_le_bytes);
    let records: Vec<u8> = (0..5000).flat_map(record).flatten().collect();
    assert!(compress(&mut compressor, &records).len() < records.len() / 5);
    let mut noise = vec![0; 100_000];
    fastrand::Rng::with_seed(4).fill(&mut noise);
    assert!(compress(&mut compressor, &noise).len() <= noise.len() + 6);
}

#[test]
fn whole_frames_and_skipped_ones_may_come_a_byte_at_a_time() {
    let input = [FRAME, b"\x5a\x2a\x4d\x18\x03\0\0\0abc", FRAME].concat();
    let mut stream = ZstdStream::new(&Heap::global());
    let output = input.chunks(1).flat_map(|byte| feed(&mut stream, byte).unwrap());
    assert!(output.eq(crate::unpack(FRAME).unwrap().repeat(2)));
    assert_eq!(feed(&mut stream, &FRAME[..20]), Ok(vec![]));
    assert!(matches!(stream.finish(), Err(Error::Truncated(_))));
}

#[test]
fn a_damaged_stream_stays_failed_and_never_panics() {
    let (mut random, mut failures) = (fastrand::Rng::with_seed(5), 0);
    for _ in 0..3000 {
        // The first blocks, and above all the descriptions of their tables.
        let mut damaged = FRAME[..1500].to_vec();
        for _ in 0..random.u8(1..4) {
            damaged[random.usize(..1500) >> random.u8(..6)] = random.u8(..);
        }
        let mut stream = ZstdStream::new(&Heap::with_limit(1 << 20).unwrap());
        if let Err(error) = feed(&mut stream, &damaged) {
            assert_eq!(feed(&mut stream, FRAME), Err(error));
            failures += 1;
        }
    }
    assert!(failures > 1500, "{failures}");
}
