//! The shortcuts that name many addresses at once must agree with naming each by itself.

use std::collections::BTreeMap;

use perfcore_core::Result;
use perfcore_core::format::SampleType;
use perfcore_core::module::ModuleId;
use perfcore_core::profile::{Batch, Needs, Profile, has_address};
use perfcore_core::read::Reader;
use perfcore_core::resolve::{Namer, Resolver};
use perfcore_core::symbols::{SymbolId, Symbolizer, Want};
use perfcore_core::{Endian, Heap, write};

use crate::builder::*;
use crate::{Files, frame};

const START: u64 = 0x40_0000;
const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "exact"];

/// Symbols that nest, overlap, share addresses, leave gaps and lack sizes.
fn tangled(random: &mut fastrand::Rng) -> Files {
    let symbols = NAMES.map(|name| {
        let kind = random.choice([GLOBAL_FUNCTION, LOCAL_FUNCTION, LABEL]).unwrap();
        let size = if kind == LABEL || random.u8(..4) == 0 { 0 } else { random.u64(1..100) };
        (name, random.u64(..TEXT_SIZE / 4) * 4, size, kind)
    });
    let line = |&(name, offset, size, _): &Symbol| {
        format!("{:x} {size:x} {name}\n", START + TEXT_OFFSET + offset)
    };
    let jit_map = String::from_iter(symbols.iter().map(line)).into_bytes();
    Files(vec![(Want::Binary, Builder::new().full(&symbols).finish()), (Want::JitMap, jit_map)])
}

/// Needs the addresses of the function named `exact`.
struct Exact {
    skips_modules: bool,
}

impl Needs for Exact {
    fn addresses(&self, symbolizer: &mut Symbolizer, function: SymbolId) -> Result<bool> {
        Ok(symbolizer.raw_name(function) == b"exact")
    }

    fn functions(&self, namer: &mut Namer<'_>, module: ModuleId) -> Result<bool> {
        Ok(!(self.skips_modules && namer.rules_out(module, "exact")?))
    }
}

/// A profile with one sample at each offset. The period tells the samples apart.
fn rounded(files: &mut Files, path: &str, offsets: &[u64], needs: Exact) -> (Resolver, Profile) {
    let heap = Heap::global();
    let mut recording = write::Builder::new(&heap, Endian::NATIVE);
    recording.add_event(b"event", write::Builder::usual_attr(SampleType(0)));
    recording.map(START, 0x1000, path.as_bytes());
    offsets.iter().for_each(|&offset| _ = recording.sample(offset * offset, &[START + offset]));

    let (mut resolver, mut profile) =
        (Resolver::new(&heap).unwrap(), Profile::new(&heap, false).unwrap());
    let mut batch = Batch::new(&mut profile);
    batch.round_to_functions(&needs);
    let sink = &mut resolver.sink(files, &mut batch);
    Reader::new(&heap).read(&recording.file().unwrap(), sink).unwrap();
    batch.flush(&mut resolver.namer(files)).unwrap();
    drop(batch);
    (resolver, profile)
}

#[test]
fn only_a_module_that_cannot_have_the_sought_name_loses_its_addresses() {
    let is_file_merged = |binary| {
        let files = &mut Files(vec![(Want::Binary, binary)]);
        let (_, profile) = rounded(
            files,
            "/library",
            &[TEXT_OFFSET, TEXT_OFFSET + 50],
            Exact { skips_modules: true },
        );
        assert_eq!(profile.buckets().map(|(_, weight)| weight.samples).sum::<u64>(), 2);
        !profile.frames().iter().any(has_address)
    };
    let is_merged = |binary: Builder| is_file_merged(binary.finish());
    let function = |name| (name, 0, 100, GLOBAL_FUNCTION);
    let [other, sought] = ["exac", "_Z5exactv"].map(function);
    assert!(is_merged(Builder::new().full(&[other])));
    assert!(!is_merged(Builder::new().full(&[other, sought])));
    assert!(!is_merged(Builder::new().full(&[other]).exported(&[sought])));
    // A stripped file's other names are in its debug file.
    assert!(!is_merged(Builder::new().exported(&[other])));
    assert!(!is_merged(Builder::new().full(&[other]).exported(&[other, other])));
    // So are those of a file whose table lies past its end.
    let mut broken = Builder::new().full(&[other]).finish();
    let table = broken.rchunks_mut(64).find(|header| header[4] == 2).unwrap();
    table[27] = 1;
    assert!(!is_file_merged(broken));
    // Names are searched in pieces of 128 KiB.
    for len in (128 << 10) - 12..128 << 10 {
        let long = function("x".repeat(len).leak());
        assert!(is_merged(Builder::new().full(&[long, other])));
        assert!(!is_merged(Builder::new().full(&[long, sought])), "{len}");
    }
}

#[test]
fn a_rounded_profile_gives_every_sample_its_own_function() {
    let (heap, mut random) = (Heap::global(), fastrand::Rng::with_seed(6));
    let (mut frames, mut samples) = (0, 0);
    for round in 0..200 {
        let mut files = tangled(&mut random);
        let (path, shift) = if round % 4 == 0 { ("//anon", START) } else { ("/library", 0) };
        let mut offsets = Vec::from_iter(TEXT_OFFSET..TEXT_OFFSET + TEXT_SIZE);
        random.shuffle(&mut offsets);
        let (mut resolver, profile) =
            rounded(&mut files, path, &offsets, Exact { skips_modules: false });

        let (modules, module) = (resolver.machine.modules(), profile.frames()[0].module);
        let mut name = |symbolizer: &mut Symbolizer, offset| {
            let found = symbolizer.lookup(&mut files, modules, frame(module, offset)).unwrap();
            match found.symbol.map(|id| symbolizer.raw_name(id)) {
                Some(b"exact") | None => offset.to_string(),
                Some(name) => name.escape_ascii().to_string(),
            }
        };
        let (mut expected, mut got) = (BTreeMap::new(), BTreeMap::new());
        for &offset in &offsets {
            let alone = name(&mut Symbolizer::new(&heap), shift + offset);
            assert_eq!(name(&mut resolver.symbolizer, shift + offset), alone);
            *expected.entry(alone).or_insert(0) += offset * offset;
        }
        for (bucket, weight) in profile.buckets() {
            let rounded = profile.frames()[profile.split(bucket.path).0.index()];
            *got.entry(name(&mut resolver.symbolizer, rounded.offset)).or_insert(0) +=
                weight.period;
        }
        assert_eq!(got, expected);
        (frames, samples) = (frames + profile.frames().len(), samples + offsets.len());
    }
    assert!(frames < samples * 4 / 5, "{frames} frames for {samples} samples");
}
