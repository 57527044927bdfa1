//! A profile's samples, by function and by place in the function.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;

use perfcore_core::module::{Frame, ModuleKind};
use perfcore_core::profile::{Bucket, View, Weight, has_address, percent};
use perfcore_core::resolve::Namer;
use perfcore_core::symbols::{Miss, SymbolId};
use perfcore_core::{AddressRole, Result};

/// The function whose code a viewer shows first.
#[derive(Clone, Copy, Debug)]
pub struct StartFunction {
    /// Some code of it. Unlike a symbol's number, this stays valid when tables are read again.
    pub frame: Frame,
    /// An event of which it has samples.
    pub event: usize,
}

/// Samples at one instruction.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSamples {
    pub event: u32,
    /// From the function's start. No symbol is as large as 4 GiB.
    pub offset: u32,
    pub weight: Weight,
}

/// A function with its own samples.
#[derive(Clone, Debug)]
pub struct SampledFunction {
    /// Some code of it.
    pub frame: Frame,
    /// An error stands for all the code of a module whose file could not be read.
    pub symbol: std::result::Result<SymbolId, Miss>,
    /// In no order. One place may be there several times.
    pub by_instruction: Vec<InstructionSamples>,
}

impl SampledFunction {
    pub fn total(&self, event: usize) -> Weight {
        let mut total = Weight::default();
        self.by_instruction
            .iter()
            .filter(|samples| samples.event as usize == event)
            .for_each(|samples| total += samples.weight);
        total
    }
}

/// The sampled functions of a view. Unlike a report, it keeps each sample's instruction.
#[derive(Debug)]
pub struct FunctionSamples {
    pub functions: Vec<SampledFunction>,
    /// For each event, all its samples, in any code.
    pub totals: Vec<Weight>,
    /// For each frame of the profile, the index of its function and its offset there. The index is
    /// past the end for a frame that is in none of them.
    pub places: Vec<(u32, u32)>,
}

/// What a function has in common with its copies: one file may be mapped as several modules, each
/// with symbols of its own.
fn identity(namer: &Namer<'_>, frame: Frame, symbol: Option<SymbolId>) -> impl Hash + Eq + use<> {
    let modules = namer.machine.modules();
    let address = symbol.map(|symbol| namer.symbolizer.address(symbol));
    // With no build ID, two recordings may have had two builds at one path.
    let scope = modules.build_id(frame.module).is_none().then(|| modules.salt(frame.module));
    (modules.build(frame.module), scope, address)
}

fn entry_of(namer: &Namer<'_>, symbol: SymbolId) -> Frame {
    let (module, offset) = (namer.symbolizer.module(symbol), namer.symbolizer.start(symbol));
    Frame { module, offset, role: AddressRole::ProgramCounter }
}

impl FunctionSamples {
    /// Sums up the threads that the view's filter keeps. A viewer wants `all_modules`, since it
    /// follows calls out of those that the filter keeps.
    pub fn new(view: &mut View<'_>, all_modules: bool) -> Result<Self> {
        let View { profile, filter, metadata, ref mut namer, .. } = *view;
        let (machine, modules) = (namer.machine, namer.machine.modules());
        let mut functions = Vec::new();
        let frame_of = |bucket: &Bucket| profile.split(bucket.path).0.index();
        let is_kept = |(bucket, _): &(Bucket, Weight)| {
            let frame = &profile.frames()[frame_of(bucket)];
            has_address(frame)
                && filter.keeps_thread(machine, bucket.thread)
                && (all_modules || filter.keeps_module(modules, frame.module))
        };
        let mut is_needed = vec![false; profile.frames().len()];
        profile.buckets().filter(is_kept).for_each(|(it, _)| is_needed[frame_of(&it)] = true);
        let mut places = vec![(u32::MAX, 0); is_needed.len()];
        let (mut indexes, mut last) = (HashMap::new(), None);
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
                    *indexes.entry(identity(namer, frame, lookup.symbol)).or_insert(functions.len())
                }
            };
            if index == functions.len() {
                functions.push(SampledFunction { frame, symbol, by_instruction: Vec::new() });
            }
            last = lookup.symbol.map(|symbol| (symbol, index));
            places[id.index()] = (index as u32, lookup.offset as u32);
        }
        for (bucket, weight) in profile.buckets().filter(is_kept) {
            let (index, offset) = places[frame_of(&bucket)];
            if let Some(function) = functions.get_mut(index as usize) {
                function.by_instruction.push(InstructionSamples {
                    event: bucket.event,
                    offset,
                    weight,
                });
            }
        }
        let totals = profile.totals(metadata.events().len())?.to_vec();
        Ok(FunctionSamples { functions, totals, places })
    }

    /// The index of the function of a symbol, if it was sampled.
    pub fn index_of(&self, namer: &Namer<'_>, symbol: SymbolId) -> Option<usize> {
        let wanted = identity(namer, entry_of(namer, symbol), Some(symbol));
        self.functions.iter().position(|it| identity(namer, it.frame, it.symbol.ok()) == wanted)
    }

    /// The function of a symbol, which has no samples if it was not sampled.
    pub fn of(&self, namer: &Namer<'_>, symbol: SymbolId) -> SampledFunction {
        let sampled = self.index_of(namer, symbol).map(|index| self.functions[index].clone());
        let frame = entry_of(namer, symbol);
        sampled.unwrap_or(SampledFunction { frame, symbol: Ok(symbol), by_instruction: Vec::new() })
    }

    /// Whether `function` has at least `least` percent of one of `events`.
    pub fn reaches(&self, function: &SampledFunction, events: &Range<usize>, least: f64) -> bool {
        let share = |event| percent(function.total(event).period, self.totals[event].period);
        events.clone().any(|event| share(event) >= least)
    }

    /// The functions that have samples of `events` and reach `least` percent, hottest first.
    pub fn ranked(&self, events: &Range<usize>, least: f64) -> Vec<&SampledFunction> {
        let mut ranked = Vec::from_iter(self.functions.iter().filter(|function| {
            function.by_instruction.iter().any(|samples| events.contains(&(samples.event as usize)))
                && self.reaches(function, events, least)
        }));
        ranked.sort_by_cached_key(|function| {
            Reverse(Vec::from_iter(events.clone().map(|event| function.total(event).period)))
        });
        ranked
    }
}
