//! A profile's samples, by function and by place in the function.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use perfcore_core::Result;
use perfcore_core::module::{ModuleId, ModuleKind};
use perfcore_core::profile::{Bucket, Profile, Weight, has_address};
use perfcore_core::resolve::Namer;
use perfcore_core::symbols::{Miss, SymbolId};

use crate::output::percent;

/// Samples at one instruction.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub event: u32,
    /// From the function's start. No symbol is as large as 4 GiB.
    pub offset: u32,
    pub weight: Weight,
}

/// A function with its own samples.
#[derive(Clone, Debug)]
pub struct Sampled {
    pub module: ModuleId,
    /// An error stands for all the code of a module whose file could not be read.
    pub symbol: std::result::Result<SymbolId, Miss>,
    /// In no order. One place may be there several times.
    pub hits: Vec<Place>,
}

impl Sampled {
    /// The offsets and weights of the samples of `event`.
    pub fn hits_of(&self, event: usize) -> impl Iterator<Item = (u64, Weight)> {
        let hits = self.hits.iter().filter(move |hit| hit.event as usize == event);
        hits.map(|hit| (hit.offset.into(), hit.weight))
    }

    pub fn total(&self, event: usize) -> Weight {
        let mut total = Weight::default();
        self.hits_of(event).for_each(|(_, weight)| total += weight);
        total
    }
}

#[derive(Debug, Default)]
pub struct Samples {
    pub functions: Vec<Sampled>,
    /// For each event up to the last that has samples, all of them.
    totals: Vec<Weight>,
}

impl Samples {
    /// Sums up the buckets that `keep` wants, given the module that their samples were taken in.
    pub fn new(
        profile: &Profile,
        namer: &mut Namer<'_>,
        keep: &dyn Fn(&Bucket, ModuleId) -> bool,
    ) -> Result<Self> {
        let mut samples = Samples::default();
        let mut is_needed = vec![false; profile.frames().len()];
        let frame_of = |bucket: &Bucket| profile.split(bucket.path).0.index();
        let is_kept = |bucket: &Bucket| {
            let frame = &profile.frames()[frame_of(bucket)];
            has_address(frame) && keep(bucket, frame.module)
        };
        for (bucket, weight) in profile.buckets() {
            let event = bucket.event as usize;
            if samples.totals.len() <= event {
                samples.totals.resize(event + 1, Weight::default());
            }
            samples.totals[event] += weight;
            is_needed[frame_of(&bucket)] |= is_kept(&bucket);
        }
        // For each frame, the index of its function and its offset there.
        let mut places = vec![(u32::MAX, 0); is_needed.len()];
        let (modules, mut indexes, mut last) = (namer.machine.modules(), HashMap::new(), None);
        for id in profile.frames_by_address(&is_needed)? {
            let frame = profile.frames()[id.index()];
            let (lookup, module) = (namer.lookup(frame)?, &modules[frame.module]);
            let symbol = match (lookup.symbol, lookup.miss) {
                (Some(symbol), _) => Ok(symbol),
                (None, None | Some(Miss::NoSymbol | Miss::Stripped)) => continue,
                (None, Some(miss)) if matches!(module.kind, ModuleKind::File(_)) => Err(miss),
                (None, Some(_)) => continue,
            };
            let index = match last {
                Some((known, index)) if lookup.symbol == Some(known) => index,
                _ => {
                    // One file may be mapped as several modules.
                    let address = lookup.symbol.map(|symbol| namer.symbolizer.address(symbol));
                    let key = (module.path, modules.build_id(frame.module), address);
                    *indexes.entry(key).or_insert(samples.functions.len())
                }
            };
            if index == samples.functions.len() {
                samples.functions.push(Sampled { module: frame.module, symbol, hits: Vec::new() });
            }
            last = lookup.symbol.map(|symbol| (symbol, index));
            places[id.index()] = (index as u32, lookup.offset as u32);
        }
        for (bucket, weight) in profile.buckets().filter(|(bucket, _)| is_kept(bucket)) {
            let (index, offset) = places[frame_of(&bucket)];
            if let Some(function) = samples.functions.get_mut(index as usize) {
                function.hits.push(Place { event: bucket.event, offset, weight });
            }
        }
        Ok(samples)
    }

    /// The events up to the last that has samples.
    pub fn events(&self) -> Range<usize> {
        0..self.totals.len()
    }

    /// All the samples of an event, in any code.
    pub fn total(&self, event: usize) -> Weight {
        self.totals.get(event).copied().unwrap_or_default()
    }

    /// Whether `function` has at least `least` percent of one of `events`.
    pub fn reaches(&self, function: &Sampled, events: &Range<usize>, least: f64) -> bool {
        let share = |event| percent(function.total(event).period, self.total(event).period);
        events.clone().any(|event| share(event) >= least)
    }

    /// The functions that have samples of `events`, hottest first.
    pub fn ranked(&self, events: &Range<usize>) -> Vec<&Sampled> {
        let has_samples = |function: &&Sampled| {
            function.hits.iter().any(|hit| events.contains(&(hit.event as usize)))
        };
        let periods = |function: &Sampled| {
            Vec::from_iter(events.clone().map(|event| function.total(event).period))
        };
        let functions = self.functions.iter().filter(has_samples).enumerate();
        let ranked: BTreeMap<_, _> = functions
            .map(|(index, function)| ((Reverse(periods(function)), index), function))
            .collect();
        ranked.into_values().collect()
    }
}
