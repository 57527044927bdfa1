//! Which modules' samples have no names, and why.

use crate::collections::{CompactSort, Vec};
use crate::module::ModuleId;
use crate::profile::{Function, Profile, Sites};
use crate::resolve::Namer;
use crate::symbols::Miss;
use crate::{Heap, Result};

/// The samples of one module that have no name.
#[derive(Clone, Copy, Debug)]
pub struct Unnamed {
    /// The module.
    pub module: ModuleId,
    /// The samples whose own address has no name, or, if the file is missing, a caller's.
    pub samples: u64,
    /// Why, and what to do.
    pub reason: Miss,
}

/// Most samples first. Only frames that `sites` has already named are looked at.
pub fn unnamed_modules(
    heap: &Heap,
    profile: &Profile,
    sites: &Sites,
    namer: &Namer<'_>,
) -> Result<Vec<Unnamed>> {
    let modules = namer.machine.modules();
    let mut samples = Vec::filled(heap, modules.ids().len(), 0)?;
    // For each module, the last bucket that was counted, plus one.
    let mut counted = Vec::filled(heap, samples.len(), 0)?;
    for ((bucket, weight), stamp) in profile.buckets().zip(1u32..) {
        for (frame, depth) in profile.stack(bucket.path).zip(0..) {
            let Some(site) = sites.of(frame).last() else { break };
            let Function { module, symbol: None, .. } = *sites.function(site.function) else {
                continue;
            };
            // Callers in no mapping are data, and those in a stripped file are to be expected.
            let is_usual = |miss| matches!(miss, Miss::Unmapped | Miss::Stripped | Miss::NoSymbol);
            let counts = depth == 0 || !namer.symbolizer.miss_reason(module).is_some_and(is_usual);
            if counts && core::mem::replace(&mut counted[module.index()], stamp) != stamp {
                samples[module.index()] += weight.samples;
            }
        }
    }
    let missed = modules.ids().zip(samples).filter(|&(_, samples)| samples != 0);
    let missed = missed.filter_map(|(module, samples)| {
        Some(Unnamed { module, samples, reason: namer.symbolizer.miss_reason(module)? })
    });
    let mut unnamed = Vec::collect(heap, missed)?;
    // One path may be several modules.
    unnamed.sort_compactly_by_key(|entry| (modules[entry.module].path, entry.module));
    unnamed.dedup_by(|later, first| {
        let is_same = modules[later.module].path == modules[first.module].path;
        first.samples += if is_same { later.samples } else { 0 };
        is_same
    });
    unnamed.sort_compactly_by_key(|entry| (core::cmp::Reverse(entry.samples), entry.module));
    Ok(unnamed)
}
