//! The forms that a recording comes in.

use perfcore_core::format::{Feature, Metadata, RecordKind, SampleType};
use perfcore_core::read::{Entry, Reader};
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Error, FaultKind, Heap, Source};

use crate::{ATTRS, builder, outcome, read, set_word, word_at};

fn two_events(endian: Endian) -> Builder {
    let mut builder = builder(endian);
    builder.add_event(b"second", Builder::usual_attr(SampleType::RAW)).comm(b"name", true);
    for index in 0..50 {
        builder.event = index % 2;
        builder.sample(1, &[0x1000, 0x2000]);
    }
    builder
}

fn expected_samples() -> Vec<(usize, u64)> {
    (0..50).map(|index| (index % 2, 1_000_001_000 + 1000 * index as u64)).collect()
}

#[test]
fn both_forms_and_byte_orders_read_alike() {
    for mut builder in [Endian::Little, Endian::Big].map(two_events) {
        for recording in [builder.file().unwrap(), builder.pipe().unwrap()] {
            let got = read(&recording).unwrap();
            assert_eq!((got.samples, got.faults), (expected_samples(), vec![]));
            assert_eq!(got.names, ["first", "second"]);
        }
    }
}

#[test]
fn a_feature_of_our_own_passes_through_a_pipe_in_records_that_perf_accepts() {
    let (heap, own) = (Heap::global(), Feature(240));
    // One record holds 65,504 bytes.
    for len in (1..80u32).chain(65_490..65_520).chain([200_001]) {
        let mut builder = two_events(if len % 3 == 0 { Endian::Big } else { Endian::Little });
        let section: Vec<u8> = (0..len).map(|at| (at % 251) as u8).collect();
        builder.metadata.encode_feature(own, &mut |_, out| out.bytes(&section)).unwrap();
        let (mut reader, mut sizes) = (Reader::new(&heap), Vec::new());
        let mut note = |_: &Metadata, entry: &Entry<'_>| {
            let is_piece = entry.record.kind == RecordKind::EVENT_UPDATE;
            sizes.extend(is_piece.then(|| entry.record.size()));
            Ok(())
        };
        reader.read(&builder.pipe().unwrap(), &mut note).unwrap();
        assert!(reader.metadata().feature(own) == Some(&section), "{len}");
        assert_eq!(sizes.len() as u32, len.div_ceil(65_504));
        assert!(sizes.iter().all(|size| size % 8 == 0), "{len}: {sizes:?}");
    }
}

#[test]
fn a_file_has_no_feature_bit_that_perf_does_not_know() {
    const FEATURE_BITS: usize = 72;
    let sections = [(Feature::SIMPLEPERF_FILE, &b"odd"[..]), (Feature(240), b"names")];
    for (endian, version) in [Endian::Little, Endian::Big]
        .into_iter()
        .flat_map(|endian| [None, Some(&b"perfcore 9"[..])].map(|version| (endian, version)))
    {
        let mut builder = two_events(endian);
        version.inspect(|text| builder.metadata.set_text(Feature::VERSION, text).unwrap());
        for (feature, section) in sections {
            builder.metadata.encode_feature(feature, &mut |_, out| out.bytes(section)).unwrap();
        }
        let (file, mut reader) = (builder.file().unwrap(), Reader::new(&Heap::global()));
        assert_eq!(file[FEATURE_BITS + 8..][..24], [0; 24]);
        reader.read_metadata(&file).unwrap();
        let metadata = reader.metadata();
        assert_eq!(metadata.text(Feature::VERSION), version.or(Some(b"")));
        assert!(sections.iter().all(|&(feature, bytes)| metadata.feature(feature) == Some(bytes)));
    }
}

#[test]
fn our_features_are_read_where_the_first_release_put_them() {
    const FEATURE_BITS: usize = 72;
    let mut builder = two_events(Endian::Little);
    // The last section keeps its place in the table when its bit moves up.
    builder.metadata.encode_feature(Feature(127), &mut |_, out| out.bytes(b"names")).unwrap();
    let mut file = builder.file().unwrap();
    (file[FEATURE_BITS + 127 / 8], file[FEATURE_BITS + 240 / 8]) = (0, 1);
    for piece in [&b"perfcor\xf0nam"[..], b"perfcor\xf0es"] {
        builder
            .encode(|out, _, _| out.record(RecordKind::EVENT_TYPE, 0, &mut |out| out.bytes(piece)));
    }
    for recording in [file, builder.pipe().unwrap()] {
        let mut reader = Reader::new(&Heap::global());
        reader.read(&recording, &mut |_: &Metadata, _: &Entry<'_>| Ok(())).unwrap();
        assert_eq!(reader.metadata().feature(Feature(240)), Some(&b"names"[..]));
    }
}

#[test]
fn a_pipe_is_unfinished_until_the_end_that_it_promised() {
    for mut builder in [Endian::Little, Endian::Big].map(two_events) {
        let pipe = builder.encode(|out, _, _| out.promise_pipe_end()).pipe().unwrap();
        let got = read(&pipe).unwrap();
        assert_eq!(got.samples, expected_samples());
        assert_eq!(got.faults, [(FaultKind::Unfinished, pipe.len() as u64, 0)]);
        let pipe = builder.encode(|out, _, _| out.pipe_end()).pipe().unwrap();
        assert_eq!(read(&pipe).unwrap().faults, []);
    }
}

#[test]
fn early_copies_stand_in_for_sections_that_never_came() {
    let (mut described, heap) = (two_events(Endian::Little), Heap::global());
    // More than one record holds.
    let long_name = vec![b'x'; 100_000];
    described.metadata.set_text(Feature::HOSTNAME, &long_name).unwrap();
    described.metadata.set_text(Feature::ARCH, b"aarch64").unwrap();
    let mut bare = two_events(Endian::Little);
    let file = bare.encode(|out, _, _| out.early_copies(&described.metadata)).file().unwrap();
    assert_eq!(read(&file).unwrap().samples, expected_samples());
    let mut reader = Reader::new(&heap);
    reader.read(&&file[..], &mut |_: &Metadata, _: &Entry<'_>| Ok(())).unwrap();
    let metadata = reader.metadata();
    assert_eq!(metadata.text(Feature::HOSTNAME), Some(&long_name[..]));
    assert_eq!(metadata.text(Feature::ARCH), Some(&b"aarch64"[..]));
    assert!(metadata.features().all(|feature| feature.0 < 240));
}

#[test]
fn the_old_magic_is_read_in_either_order() {
    for mut builder in [Endian::Little, Endian::Big].map(two_events) {
        let mut file = builder.file().unwrap();
        file[..8].copy_from_slice(b"PERFFILE");
        assert_eq!(read(&file).unwrap().samples, expected_samples());
    }
}

#[test]
fn attributes_may_follow_the_data() {
    let mut file = two_events(Endian::Little).file().unwrap().to_vec();
    let (offset, size, end) = (word_at(&file, ATTRS), word_at(&file, ATTRS + 8), file.len());
    file.extend_from_within(offset..offset + size);
    file[offset..offset + size].fill(0xff);
    set_word(&mut file, ATTRS, end);
    assert_eq!(read(&file).unwrap().samples, expected_samples());
}

#[test]
fn unknown_records_and_trace_payloads_are_skipped() {
    let mut builder = builder(Endian::Little);
    builder.encode(|out, _, _| out.record(RecordKind(777), 0, &mut |out| out.bytes(b"odd")));
    builder.encode(|out, _, _| {
        out.record(RecordKind::AUXTRACE, 0, &mut |out| out.words([1001, 0, 0, 0, 0]))?;
        out.bytes(&[9; 1001])
    });
    let got = read(&builder.sample(1, &[1]).pipe().unwrap()).unwrap();
    assert_eq!(got.samples.len(), 1);
    let unknown = FaultKind::UnknownRecord(RecordKind(777));
    assert!(
        matches!(got.faults[..], [(first, _, 1), (FaultKind::HardwareTrace, _, 1)] if first == unknown)
    );
}

#[test]
fn an_unknown_sample_field_is_refused_by_its_bit() {
    let mut file = two_events(Endian::Little).file().unwrap();
    let sample_type = word_at(&file, ATTRS) + 24;
    file[sample_type + 5] |= 1;
    assert_eq!(read(&file), Err(Error::UnknownSampleField(40)));
}

/// A recording of one sample, which is changed and then cut into pieces.
fn split(change: fn(&mut Vec<u8>), has_end: bool) -> Builder {
    let mut builder = two_events(Endian::Little);
    builder.records.clear();
    let mut whole = builder.sample(1, &[1, 2, 3]).records.take().to_vec();
    change(&mut whole);
    for piece in whole.chunks(20) {
        builder.encode(|out, _, _| {
            out.record(RecordKind::SIMPLEPERF_SPLIT, 0, &mut |out| out.bytes(piece))
        });
    }
    if has_end {
        builder
            .encode(|out, _, _| out.record(RecordKind::SIMPLEPERF_SPLIT_END, 0, &mut |_| Ok(())));
    }
    builder
}

#[test]
fn split_records_are_joined_or_counted_whether_or_not_they_are_compressed() {
    for is_compressed in [false, cfg!(feature = "zstd")] {
        let cases = [
            (split(|_| {}, true), None),
            (split(|_| {}, false), Some(FaultKind::Truncated)),
            (split(|whole| _ = whole.pop(), true), Some(FaultKind::ShortRecord)),
            (split(|whole| whole.extend_from_within(..), true), Some(FaultKind::ShortRecord)),
        ];
        for (mut builder, fault) in cases {
            if is_compressed {
                compress(&mut builder, RecordKind::COMPRESSED);
            }
            let got = read(&builder.file().unwrap()).unwrap();
            assert_eq!(got.samples.len(), usize::from(fault.is_none()));
            assert!(got.faults.iter().map(|it| it.0).eq(fault), "{:?}", got.faults);
        }
    }
}

#[test]
#[cfg(feature = "zstd")]
fn blocks_inside_blocks_are_counted() {
    let mut builder = two_events(Endian::Little);
    (0..2).for_each(|_| compress(&mut builder, RecordKind::COMPRESSED));
    let got = read(&builder.file().unwrap()).unwrap();
    assert!(matches!(got.faults[..], [(FaultKind::ShortRecord, ..)]), "{:?}", got.faults);
}

/// Packs the records as stored blocks of one zstd frame that never ends, 37 bytes to a record.
fn compress(builder: &mut Builder, kind: RecordKind) {
    let mut frame = vec![0x28, 0xb5, 0x2f, 0xfd, 0, 0];
    for block in builder.records.take().chunks(100) {
        frame.extend(&(block.len() as u32 * 8).to_le_bytes()[..3]);
        frame.extend(block);
    }
    for piece in frame.chunks(37) {
        builder.encode(|out, _, _| {
            out.record(kind, 0, &mut |out| match kind {
                RecordKind::COMPRESSED => out.bytes(piece),
                _ => out.u64(piece.len() as u64).and_then(|()| out.padded_string(piece)),
            })
        });
    }
}

#[test]
fn records_straddle_compressed_blocks() {
    for kind in [RecordKind::COMPRESSED, RecordKind::COMPRESSED2] {
        let mut builder = two_events(Endian::Little);
        compress(&mut builder, kind);
        let got = read(&builder.file().unwrap()).map(|got| (got.samples, got.faults));
        let expected = match cfg!(feature = "zstd") {
            true => Ok((expected_samples(), vec![])),
            false => Err(Error::NotBuilt("zstd")),
        };
        assert_eq!(got, expected);
    }
}

#[test]
#[cfg(feature = "zstd")]
fn a_compressed_block_that_never_ends_is_counted() {
    let mut builder = two_events(Endian::Little);
    // A stored block of 100 bytes, of which 2 have come.
    let frame = [0x28, 0xb5, 0x2f, 0xfd, 0, 0, 0x20, 3, 0, 9, 0];
    builder.encode(|out, _, _| out.record(RecordKind::COMPRESSED, 0, &mut |out| out.bytes(&frame)));
    let got = read(&builder.pipe().unwrap()).unwrap();
    let dropped = FaultKind::CompressedBlock(Error::Truncated("the last zstd block"));
    assert_eq!(got.samples, expected_samples());
    assert!(matches!(got.faults[..], [(kind, _, 1)] if kind == dropped), "{:?}", got.faults);
}

#[test]
fn the_files_of_a_directory_are_merged_by_time() {
    let mut builder = builder(Endian::Little);
    let parts = [0, 1, 2].map(|part| {
        for index in 0..3000 {
            builder.origin.time = Some(1 + index * 3 + part);
            builder.sample(1, &[1]);
        }
        builder.records.take()
    });
    let main = builder.comm(b"name", true).file().unwrap();
    let others = parts.each_ref().map(|part| part as &dyn Source);
    let heap = Heap::with_limit(100 << 10).unwrap();
    let got = outcome(&heap, |reader, sink| reader.read_directory(&main, &others, sink)).unwrap();
    assert!(got.times().into_iter().eq(1..=9000));
    assert_eq!(got.faults, []);
}
