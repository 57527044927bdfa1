//! Decompression, checked against other implementations and against damaged input.

#![cfg(all(feature = "gzip", feature = "xz", feature = "zstd"))]
#![allow(clippy::disallowed_types, clippy::disallowed_macros, clippy::disallowed_methods)]
#![allow(clippy::unwrap_used)]

mod files;
mod programs;
mod stream;

use perfcore_core::{Heap, Result, decompress};

fn unpack(input: &[u8]) -> Result<Vec<u8>> {
    decompress::decompress(&Heap::global(), input, 64 << 20).map(|output| output.to_vec())
}

/// Noise, runs and repeats of every distance, in changing proportions.
fn mixture(random: &mut fastrand::Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![random.u8(..)];
    let (longest, alphabet) = (1 << random.u8(2..15), random.u8(1..));
    while bytes.len() < len {
        let count = random.usize(1..longest);
        let distance = (1 + (random.usize(..bytes.len()) >> random.u8(..16))).min(bytes.len());
        match random.u8(..3) {
            0 => bytes.extend((0..count).map(|_| random.u8(..=alphabet) & random.u8(..))),
            _ => (0..count).for_each(|_| bytes.push(bytes[bytes.len() - distance])),
        }
    }
    bytes.truncate(len);
    bytes
}
