//! One event of two recordings, side by side.

use std::collections::BTreeMap;

use perfcore_core::{Key, Text};

use super::matching::{RowNames, renamed_modules};
use super::{Change, DiffOptions, EventSums, Pair};

/// The samples of both recordings that have the same name for each key of a query.
#[derive(Clone, Debug)]
pub struct DiffRow {
    #[doc(hidden)]
    pub names: RowNames,
    #[doc(hidden)]
    pub change: Change,
}

impl DiffRow {
    /// The row's name for a key. Empty if the query lacks that key.
    pub fn name(&self, key: Key) -> Text<'_> {
        Text(match key {
            Key::Comm => &self.names.comm,
            Key::Module => &self.names.module,
            Key::Function => &self.names.function,
            _ => b"",
        })
    }

    /// The name of the function. All the code of a module that has no name is `[unknown]`.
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
    /// All the rows together.
    pub total: Change,
    /// Largest change first.
    pub rows: Vec<DiffRow>,
    /// Modules of the baseline, and the names that they are listed under.
    pub renamed: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Comparison {
    pub(super) fn new(sides: Pair<EventSums>, options: &DiffOptions) -> Self {
        let has = |key| sides[0].keys.contains(&key);
        let renamed = if has(Key::Module) { renamed_modules(&sides) } else { BTreeMap::new() };
        let nothing = Change { part: Pair::default(), whole: [sides[0].whole, sides[1].whole] };
        let (mut total, mut rows) = (nothing, BTreeMap::new());
        let if_key = |key, name: &Vec<u8>| if has(key) { name.clone() } else { Vec::new() };
        for (side, sums) in sides.iter().enumerate() {
            for (names, &weight) in &sums.rows {
                let names = RowNames {
                    comm: if_key(Key::Comm, &names.comm),
                    module: if_key(
                        Key::Module,
                        renamed.get(&names.module).unwrap_or(&names.module),
                    ),
                    function: if_key(Key::Function, &names.function),
                    level: if has(Key::Function) { names.level } else { ' ' },
                };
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
        Comparison { sides, total, rows, renamed }
    }

    /// The event's name in the baseline.
    pub fn event(&self) -> Text<'_> {
        Text(&self.sides[0].name)
    }
}
