//! Tells whether two files hold the same recording. Databases and folders store the result, so it may not change.

use perfcore_core::Result;
use perfcore_core::format::{Metadata, Record};
use perfcore_core::read::{Entry, Sink};

/// Sums a hash of each of the kernel's records, on their way to another sink. Neither their order
/// nor the form or compression of the file makes a difference.
pub struct Fingerprinter<'a> {
    pub next: &'a mut dyn Sink,
    pub sum: &'a mut u64,
}

fn hash(record: &Record<'_>) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |state: u64, word: u64| {
        let product = (state ^ word).wrapping_mul(GOLDEN_RATIO);
        product ^ product >> 29
    };
    let (words, rest) = record.body.as_chunks::<8>();
    let header = u64::from(record.kind.0) << 32 | u64::from(record.misc);
    let words = words.iter().map(|word| u64::from_le_bytes(*word));
    // The last two words spread the bits of those before them.
    words.chain(rest.iter().map(|&byte| byte.into())).chain([1, 1]).fold(mix(0, header), mix)
}

impl Sink for Fingerprinter<'_> {
    fn record(&mut self, metadata: &Metadata, entry: &Entry<'_>) -> Result<()> {
        if entry.record.kind.is_kernel() {
            *self.sum = self.sum.wrapping_add(hash(&entry.record));
        }
        self.next.record(metadata, entry)
    }

    fn describe(&mut self, metadata: &Metadata) -> Result<()> {
        self.next.describe(metadata)
    }

    fn finish(&mut self, metadata: &Metadata) -> Result<()> {
        self.next.finish(metadata)
    }
}
