//! What a result lacks: which modules' samples have no names, or why it has no samples at all.

use super::{Session, Warning, WarningKind};
use crate::collections::{CompactSort, Vec};
use crate::format::{Feature, SampleType};
use crate::module::{Circumstances, Level, ModuleId, Modules};
use crate::profile::{Function, View, has_address, percent};
use crate::query::Query;
use crate::symbols::{Locator, Miss};
use crate::{Error, Result};

/// The most modules that get a warning of their own.
const MOST_LISTED: usize = 8;
/// Modules with a smaller share of the samples are only counted.
const LEAST_PERCENT: f64 = 0.1;

/// A warning whose subject is a module, or the recording.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gap {
    kind: WarningKind,
    module: Option<ModuleId>,
    count: u64,
}

impl Gap {
    pub fn warning<'a>(&self, modules: &'a Modules, case: Circumstances) -> Warning<'a> {
        let subject = self.module.map_or(&b""[..], |id| modules.path(id));
        let circumstances = self.module.map_or(case, |id| case.of_module(modules, id));
        Warning { circumstances, ..Warning::new(self.kind, subject, self.count) }
    }
}

#[doc(hidden)]
impl<L: Locator> Session<'_, L> {
    /// Notes for [`warnings`](Self::warnings) what the view that was just made has lacked.
    pub fn find_gaps(&mut self, query: &Query) -> Result<()> {
        self.gaps = match self.profile.as_ref().map(|profile| profile.buckets().len()) {
            None => self.missing_files()?,
            Some(0) => {
                let gap = Gap { kind: self.why_empty(query), module: None, count: 0 };
                Vec::from_slice(self.heap(), &[gap])?
            }
            Some(_) => unnamed(&self.view(query)?)?,
        };
        Ok(())
    }

    /// The same for a view that has only the samples that pass the filter.
    pub fn find_gaps_or_none_kept(&mut self, query: &Query) -> Result<()> {
        if self.view(query)?.keeps_any(None)? || self.is_empty() {
            return self.find_gaps(query);
        }
        self.gaps.push(Gap { kind: WarningKind::NoneKept, module: None, count: 0 })
    }

    /// Why `query` has found no samples.
    pub fn why_empty(&self, query: &Query) -> WarningKind {
        if self.metadata().feature(Feature::STAT).is_some() {
            WarningKind::OnlyCounts
        } else if !query.cpus.is_empty() && !self.metadata().has_sample_field(SampleType::CPU) {
            WarningKind::NoCpus
        } else if !query.cpus.is_empty() || !query.times.is_empty() {
            WarningKind::NoneSelected
        } else {
            WarningKind::NoSamples
        }
    }

    /// With no sums there are no shares: one gap for each path whose file is of no use.
    fn missing_files(&self) -> Result<Vec<Gap>> {
        let (modules, mut gaps) = (self.machine().modules(), Vec::<Gap>::new(self.heap()));
        for id in modules.ids() {
            let reason = self.resolver.symbolizer.miss_reason(id);
            let reason = reason.filter(|miss| !matches!(miss, Miss::Unmapped | Miss::NoSymbol));
            let Some(reason) = reason else { continue };
            let kind = WarningKind::Unnamed { reason, percent: None };
            let gap = Gap { kind, module: Some(id), count: 0 };
            if gaps.len() == MOST_LISTED {
                let kind = WarningKind::UnnamedElsewhere { percent: None };
                return gaps.push(Gap { kind, module: None, count: 0 }).map(|()| gaps);
            }
            let path = |gap: &Gap| gap.module.map(|id| modules[id].path);
            if gaps.iter().all(|other| (other.kind, path(other)) != (kind, path(&gap))) {
                gaps.push(gap)?;
            }
        }
        Ok(gaps)
    }
}

/// The warnings about names, for a view of a profile that no session holds.
pub fn unnamed_warnings<'a>(
    view: &View<'a>,
) -> Result<impl Iterator<Item = Warning<'a>> + use<'a>> {
    let modules = view.namer.machine.modules();
    let case = view.namer.locator.circumstances();
    Ok(unnamed(view)?.into_iter().map(move |gap| gap.warning(modules, case)))
}

/// The modules with the most samples that have no name, and a sum of the others.
pub(super) fn unnamed(view: &View<'_>) -> Result<Vec<Gap>> {
    let total = view.profile.buckets().map(|(_, weight)| weight.samples).sum();
    let (mut gaps, mut others, mut other_samples) = (Vec::new(view.heap()), 0, 0);
    for (id, count) in unnamed_samples(view)? {
        let Some(reason) = view.namer.symbolizer.miss_reason(id) else { continue };
        // What was dropped is said, however little it is.
        let is_dropped = reason == Miss::Unreadable(Error::OutOfMemory);
        if gaps.len() < MOST_LISTED && (is_dropped || percent(count, total) >= LEAST_PERCENT) {
            let kind = WarningKind::Unnamed { reason, percent: Some(percent(count, total)) };
            gaps.push(Gap { kind, module: Some(id), count })?;
        } else {
            others += 1;
            other_samples += count;
        }
    }
    if percent(other_samples, total) >= LEAST_PERCENT {
        let kind = WarningKind::UnnamedElsewhere { percent: Some(percent(other_samples, total)) };
        gaps.push(Gap { kind, module: None, count: others })?;
    }
    Ok(gaps)
}

/// For each path, the samples whose own address has no name, or, if the file is missing, a
/// caller's. Most samples first. Only frames that the view has named are looked at.
fn unnamed_samples(view: &View<'_>) -> Result<Vec<(ModuleId, u64)>> {
    let View { profile, sites, namer, .. } = view;
    let modules = namer.machine.modules();
    let mut samples = Vec::collect(view.heap(), modules.ids().map(|id| (id, 0)))?;
    // For each module, the last bucket that was counted, plus one.
    let mut counted = Vec::filled(view.heap(), samples.len(), 0)?;
    for ((bucket, weight), stamp) in profile.buckets().zip(1u32..) {
        for (frame, depth) in profile.stack(bucket.path).zip(0..) {
            let Some(site) = sites.of(frame).last() else { break };
            let function @ &Function { module, .. } = sites.function(site.function);
            if function.is_named() {
                continue;
            }
            // Callers in no mapping are data, and those in a stripped file are to be expected.
            let is_usual = |miss| matches!(miss, Miss::Unmapped | Miss::Stripped | Miss::NoSymbol);
            let frame = &profile.frames()[frame.index()];
            // A wait whose stack was not taken has the address 0.
            let is_absent = frame.offset == 0 && module == namer.machine.unmapped(Level::User);
            let counts = has_address(frame)
                && !is_absent
                && (depth == 0 || !namer.symbolizer.miss_reason(module).is_some_and(is_usual));
            if counts && core::mem::replace(&mut counted[module.index()], stamp) != stamp {
                samples[module.index()].1 += weight.samples;
            }
        }
    }
    samples.retain(|(_, samples)| *samples != 0);
    // One path may be several modules.
    samples.sort_compactly_by_key(|&(id, _)| (modules[id].path, id));
    samples.dedup_by(|later, first| {
        let is_same = modules[later.0].path == modules[first.0].path;
        first.1 += if is_same { later.1 } else { 0 };
        is_same
    });
    samples.sort_compactly_by_key(|&(id, samples)| (core::cmp::Reverse(samples), id));
    Ok(samples)
}
