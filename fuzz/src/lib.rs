//! The bodies of the fuzz targets. Each takes any bytes, and panics if a property does not hold.

pub mod binaries;
pub mod code;
pub mod commands;
pub mod compression;
#[allow(dead_code)]
#[path = "../../core/tests/symbols/builder.rs"]
mod elf_builder;
pub mod names;
#[path = "../../core/tests/limits/pipeline.rs"]
mod pipeline;
pub mod recordings;
pub mod stacks;
pub mod text;

use perfcore_core::symbols::{Accept, KeptFile, Locator, Miss, Request};
use perfcore_core::{Heap, Result, Source};

/// Parts a recording from the file that its mappings name.
pub const SEPARATOR: &[u8] = b"--file--";

/// Enough for any seed, and little enough to be filled quickly.
const AMPLE: usize = 16 << 20;

/// Runs `work` on a heap of `limit` bytes, which must be neither exceeded nor left in use.
fn within<T>(limit: usize, work: impl FnOnce(&Heap) -> T) -> T {
    let heap = Heap::with_limit(limit).unwrap();
    let result = work(&heap);
    assert!(heap.peak() <= limit);
    assert_eq!(heap.used(), 0);
    result
}

/// For one length in four, a limit at which some allocation is likely to fail.
fn budget(input: &[u8]) -> usize {
    if input.len() % 4 == 3 { random(input).usize(..256 << 10) } else { AMPLE }
}

/// Choices follow from the length, so that seeds are plain files and findings can be replayed.
fn random(input: &[u8]) -> fastrand::Rng {
    fastrand::Rng::with_seed(input.len() as u64)
}

/// The input in pieces of many lengths, some of them empty.
fn pieces(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut random = random(input);
    std::iter::from_fn(move || {
        let longest = input.len().min(1 << random.u8(..12));
        (longest != 0).then(|| input.split_off(..random.usize(..=longest)))?
    })
}

/// Answers every request with the same bytes.
struct OneFile<'a>(&'a [u8]);

impl Locator for OneFile<'_> {
    fn search(&mut self, _: &Request<'_>, accept: &mut Accept<'_>) -> Result<Option<Miss>> {
        accept(&self.0).map(|_| None)
    }

    fn can_keep(&self) -> bool {
        !self.0.len().is_multiple_of(3)
    }

    fn keep(&mut self) -> Option<KeptFile> {
        self.can_keep().then_some(KeptFile(0))
    }

    fn kept(&self, _: KeptFile) -> Option<&dyn Source> {
        Some(&self.0)
    }
}
