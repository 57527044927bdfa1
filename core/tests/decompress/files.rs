//! Whole files. Each fixture is the output of `seq 2000`, compressed by `xz` or `zstd`.

use perfcore_core::decompress::{Codec, crc32, decompress, gzip, zlib};
use perfcore_core::{Error, Heap};

use crate::{mixture, unpack};

const XZ_CRC32: &[u8] = include_bytes!("fixtures/crc32.xz");
const ZSTD: &[u8] = include_bytes!("fixtures/numbers.zst");

fn numbers() -> Vec<u8> {
    (1..=2000).flat_map(|number| format!("{number}\n").into_bytes()).collect()
}

fn gzipped(plain: &[u8]) -> Vec<u8> {
    gzip(&Heap::global(), plain).unwrap().to_vec()
}

fn files() -> [Vec<u8>; 5] {
    let (crc64, bcj) = (include_bytes!("fixtures/crc64.xz"), include_bytes!("fixtures/bcj.xz"));
    [&gzipped(&numbers())[..], XZ_CRC32, crc64, bcj, ZSTD].map(<[u8]>::to_vec)
}

#[test]
fn the_checksum_has_its_published_value() {
    assert_eq!((crc32(b""), crc32(b"123456789")), (0, 0xcbf4_3926));
}

#[test]
fn streams_may_be_concatenated_padded_and_signed() {
    let signature = b"\x30\x82\x01\x02\0\0\x02\0\0\0\0\0\0\0\0\x04~Module signature appended~\n";
    for file in files() {
        assert_eq!(unpack(&file), Ok(numbers()));
        let joined = [&file[..], &file, &[0; 8], &file, &[0; 4], signature].concat();
        assert_eq!(unpack(&joined), Ok(numbers().repeat(3)));
        assert!(matches!(unpack(&[&file[..], b"junk"].concat()), Err(Error::Corrupt(_))));
    }
}

#[test]
fn a_file_that_is_cut_anywhere_is_truncated() {
    for file in files() {
        for len in (6..file.len()).filter(|len| len % 37 == 0 || *len < 40 || len + 40 > file.len())
        {
            let result = unpack(&file[..len]);
            assert!(matches!(result, Err(Error::Truncated(_))), "{len}: {result:?}");
        }
    }
}

#[test]
fn damage_never_gives_other_output() {
    let (mut random, plain) = (fastrand::Rng::with_seed(1), numbers());
    for file in files() {
        let mut corrupt = 0;
        for _ in 0..150 {
            let mut damaged = file.clone();
            damaged[random.usize(..file.len())] ^= 1 << random.u8(..8);
            match unpack(&damaged) {
                Ok(output) => assert_eq!(output, plain),
                Err(error) => corrupt += usize::from(matches!(error, Error::Corrupt(_))),
            }
        }
        assert!(corrupt > 120, "{corrupt}");
    }
}

#[test]
fn other_formats_and_options_are_told_apart_from_damage() {
    assert_eq!(Codec::detect(b"\x7fELF"), None);
    assert!(matches!(unpack(b"\x7fELF"), Err(Error::NotThisFormat(_))));
    assert!(matches!(zlib(&Heap::global(), ZSTD, 100), Err(Error::NotThisFormat(_))));
    let gzip_method_7 = b"\x1f\x8b\x07\0\0\0\0\0\0\0";
    let zstd_dictionary = b"\x28\xb5\x2f\xfd\x01\0\x05";
    for file in [&include_bytes!("fixtures/sha256.xz")[..], gzip_method_7, zstd_dictionary] {
        assert!(matches!(unpack(file), Err(Error::Unsupported(_))));
    }
}

/// The first fixture, with another code for the size of its dictionary.
fn with_dictionary(code: u8) -> Vec<u8> {
    let mut file = XZ_CRC32.to_vec();
    let header = &mut file[12..][..4 * usize::from(XZ_CRC32[12]) + 4];
    let (fields, checksum) = header.split_last_chunk_mut().unwrap();
    fields[fields.windows(2).position(|pair| pair == [0x21, 1]).unwrap() + 2] = code;
    *checksum = crc32(fields).to_le_bytes();
    file
}

#[test]
fn working_memory_follows_the_header_up_to_a_limit() {
    let growing = [with_dictionary(12), with_dictionary(16)].concat();
    assert_eq!(unpack(&growing), Ok(numbers().repeat(2)));
    assert_eq!(unpack(&with_dictionary(39)), Err(Error::OverLimit("the xz dictionary")));
    assert_eq!(unpack(b"\x28\xb5\x2f\xfd\0\xf8"), Err(Error::OverLimit("the zstd window")));
}

#[test]
fn the_limit_is_exact() {
    let (heap, len) = (Heap::global(), numbers().len());
    for file in files() {
        assert_eq!(decompress(&heap, &file, len).unwrap()[..], numbers());
        assert!(matches!(decompress(&heap, &file, len - 1), Err(Error::OverLimit(_))));
    }
}

#[test]
fn a_small_heap_is_an_error_and_gets_all_back() {
    for file in files() {
        for limit in (8..20).map(|power| 1 << power) {
            let heap = Heap::with_limit(limit).unwrap();
            match decompress(&heap, &file, usize::MAX) {
                Ok(output) => assert_eq!(*output, numbers()),
                Err(error) => assert!(error == Error::OutOfMemory && limit < 1 << 19),
            }
            assert_eq!(heap.used(), 0);
        }
    }
}

#[test]
fn every_optional_field_of_a_gzip_header_is_skipped() {
    let mut file = b"\x1f\x8b\x08\x1e\0\0\0\0\0\x03\x02\0xyname\0comment\0".to_vec();
    file.extend((crc32(&file) as u16).to_le_bytes());
    file.extend(&gzipped(b"text")[10..]);
    assert_eq!(unpack(&file).unwrap(), b"text");
    file[14] ^= 1;
    assert_eq!(unpack(&file), Err(Error::Corrupt("the gzip header")));
}

#[test]
fn what_others_compress_comes_back() {
    let (mut random, heap) = (fastrand::Rng::with_seed(2), Heap::global());
    for len in [0, 1, 32 * 1024, 64 * 1024, 150_000] {
        let plain = mixture(&mut random, len);
        assert_eq!(unpack(&gzipped(&plain)).unwrap(), plain);
        let wrapped = miniz_oxide::deflate::compress_to_vec_zlib(&plain, 6);
        assert_eq!(*zlib(&heap, &wrapped, len).unwrap(), plain);
        let mut xz = Vec::new();
        lzma_rs::xz_compress(&mut &plain[..], &mut xz).unwrap();
        assert_eq!(unpack(&xz).unwrap(), plain);
    }
}
