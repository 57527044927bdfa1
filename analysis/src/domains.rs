//! Which CPUs shared a cluster, a cache or a memory node, as a recording's header says.

use perfcore_core::format::{Feature, Metadata};

/// A NUMA node.
pub struct Node<'a> {
    pub id: u32,
    pub total_kib: u64,
    pub free_kib: u64,
    /// A list such as `0-3,8`.
    pub cpus: &'a [u8],
}

/// One cache of the processor.
pub struct Cache<'a> {
    pub level: u32,
    /// `Data`, `Instruction` or `Unified`.
    pub kind: &'a [u8],
    /// Such as `32K`.
    pub size: &'a [u8],
    /// A list such as `0-3,8`.
    pub cpus: &'a [u8],
}

pub fn nodes(metadata: &Metadata) -> impl Iterator<Item = Node<'_>> {
    let mut bytes = metadata.feature_bytes(Feature::NUMA_TOPOLOGY);
    (0..bytes.u32().unwrap_or(0)).map_while(move |_| {
        let (id, total_kib, free_kib) = (bytes.u32()?, bytes.u64()?, bytes.u64()?);
        Some(Node { id, total_kib, free_kib, cpus: bytes.counted_string()? })
    })
}

pub fn caches(metadata: &Metadata) -> impl Iterator<Item = Cache<'_>> {
    let mut bytes = metadata.feature_bytes(Feature::CACHE);
    let count = bytes.u32().filter(|&version| version == 1).and(bytes.u32());
    (0..count.unwrap_or(0)).map_while(move |_| {
        // The size of a line, and the sets and ways.
        let (level, _) = (bytes.u32()?, bytes.take(12u32)?);
        let [kind, size, cpus] = [(); 3].map(|()| bytes.counted_string());
        Some(Cache { level, kind: kind?, size: size?, cpus: cpus? })
    })
}

/// By CPU. `None` if the recording does not say, as Linux perf's do not.
pub fn clusters(metadata: &Metadata) -> Option<Vec<u32>> {
    metadata.feature(Feature::CLUSTERS)?;
    let mut bytes = metadata.feature_bytes(Feature::CLUSTERS);
    Some(std::iter::from_fn(|| bytes.u32()).collect())
}

/// The first and the last CPU of each range in a list such as `0-3,8`.
pub fn ranges(list: &[u8]) -> impl Iterator<Item = (u32, u32)> {
    str::from_utf8(list).unwrap_or("").split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse().ok().zip(last.parse().ok())
    })
}
