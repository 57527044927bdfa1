//! One event of two recordings, side by side.

use std::collections::BTreeMap;
use std::mem::take;

use perfcore_core::{Key, Text};

use super::matching::{RowNames, UNKNOWN, renamed_modules, stable_module};
use super::names::CommonNames;
use super::{DiffOptions, EventSums, Pair, WeightChange};

/// The samples of both recordings that have the same name for each key of a query.
#[derive(Clone, Debug)]
pub struct DiffRow {
    names: RowNames,
    #[doc(hidden)]
    pub change: WeightChange,
}

impl DiffRow {
    /// The row's name for a key. Empty if the query lacks that key.
    pub fn name(&self, key: Key) -> Text<'_> {
        let at = EventSums::KEYS.iter().position(|&other| other == key);
        Text(at.map_or(b"", |at| &self.names.0[at]))
    }

    /// The letter of the function's privilege level, such as `k`.
    #[doc(hidden)]
    pub fn level(&self) -> char {
        self.names.1
    }

    /// The name of the function. All the code of a module that has no name is `[unknown]`, unless
    /// both recordings ran the same build of it: then its functions are like `libz.so+0x1100`.
    pub fn function(&self) -> Text<'_> {
        self.name(Key::Function)
    }

    /// The row's share of the event's period, in percent: before, and after.
    pub fn shares(&self) -> [f64; 2] {
        self.change.shares()
    }

    /// The points by which its share grew.
    pub fn delta(&self) -> f64 {
        self.change.delta()
    }

    /// Whether sampling alone could explain that: it is within three standard errors of none.
    pub fn is_noise(&self) -> bool {
        self.change.is_delta_noise()
    }
}

/// One event of a diff. It joins the two recordings' sums by name.
#[derive(Debug)]
pub struct Comparison {
    pub(super) sides: Pair<EventSums>,
    pub(super) names: CommonNames,
    /// All the rows together.
    pub total: WeightChange,
    /// Largest change first.
    pub rows: Vec<DiffRow>,
    /// Modules of the baseline, and the names that they are listed under.
    pub renamed: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Comparison {
    pub(super) fn new(mut sides: Pair<EventSums>, options: &DiffOptions) -> Self {
        let names = CommonNames::new(sides.each_mut().map(|sums| take(&mut sums.meanings)));
        for (side, sums) in sides.iter_mut().enumerate() {
            for (([comm, module, function], level), weight) in take(&mut sums.rows) {
                let function = names.function(side, &function, &module).unwrap_or(UNKNOWN).to_vec();
                let module = stable_module(&module).to_vec();
                *sums.rows.entry(([comm, module, function], level)).or_default() += weight;
            }
        }
        let has = |key| options.keys.contains(&key);
        let renamed = if has(Key::Module) { renamed_modules(&sides) } else { BTreeMap::new() };
        let nothing =
            WeightChange { part: Pair::default(), whole: [sides[0].whole, sides[1].whole] };
        let (mut total, mut rows) = (nothing, BTreeMap::new());
        for (side, sums) in sides.iter().enumerate() {
            for (([comm, module, function], level), &weight) in &sums.rows {
                let all = [comm, renamed.get(module).unwrap_or(module), function];
                let name = |at: usize| has(EventSums::KEYS[at]).then(|| all[at].clone());
                let level = if has(Key::Function) { *level } else { ' ' };
                let names = ([0, 1, 2].map(|at| name(at).unwrap_or_default()), level);
                rows.entry(names).or_insert(nothing).part[side] += weight;
                total.part[side] += weight;
            }
        }
        rows.retain(|_, change| !options.is_baseline_only || change.part[0].samples != 0);
        let mut rows =
            Vec::from_iter(rows.into_iter().map(|(names, change)| DiffRow { names, change }));
        let rank = |row: &DiffRow| options.compute.rank(&row.change);
        // The sort is stable, so equal rows stay in the order of their names.
        rows.sort_by(|a, b| rank(b).total_cmp(&rank(a)).then(b.change.part.cmp(&a.change.part)));
        Comparison { sides, names, total, rows, renamed }
    }

    /// The flags that have left samples out. A part of the time differs between the recordings.
    pub fn filters(&self) -> String {
        match self.sides.each_ref().map(|side| &side.filters) {
            [before, after] if before == after => after.clone(),
            [before, after] => format!("{before} -> {after}"),
        }
    }

    /// Whether shares are of more than the samples that pass the filters.
    pub fn is_part(&self) -> bool {
        self.total.whole != self.total.part
    }

    /// The event's name in the baseline.
    pub fn event(&self) -> Text<'_> {
        Text(&self.sides[0].name)
    }
}
