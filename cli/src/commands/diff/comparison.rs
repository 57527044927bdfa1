//! One event of two recordings, side by side.

use std::collections::BTreeMap;

use perfcore_core::export::{Kind, Label, NameTree};
use perfcore_core::module::Level;
use perfcore_core::profile::Weight;

use super::change::{Change, Pair};
use super::matching::{renamed_modules, stable_name};
use super::settings::{Key, Settings};

/// What is kept of one event of one recording.
pub struct Sampled {
    pub name: Vec<u8>,
    pub is_time: bool,
    /// The samples that pass the filters, under the names of their threads.
    pub tree: NameTree,
    /// What percentages are of.
    pub whole: Weight,
}

/// What is no sort key is left empty.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Names<'a> {
    pub comm: &'a [u8],
    pub dso: &'a [u8],
    pub symbol: &'a [u8],
    /// The letter of the symbol's level.
    pub level: char,
}

impl<'a> Names<'a> {
    pub fn get(&self, key: Key) -> &'a [u8] {
        match key {
            Key::Comm => self.comm,
            Key::Dso => self.dso,
            Key::Symbol => self.symbol,
        }
    }
}

pub struct Comparison<'a> {
    pub sides: Pair<&'a Sampled>,
    /// All the rows together.
    pub total: Change,
    /// Largest change first.
    pub rows: Vec<(Names<'a>, Change)>,
    /// Modules of the baseline, and the names that they are listed under.
    pub renamed: BTreeMap<&'a [u8], &'a [u8]>,
}

/// The node of the function whose code holds that of `node`.
pub fn host(tree: &NameTree, mut node: usize) -> usize {
    while tree.label(node).kind == Kind::Inlined {
        node = tree.nodes()[node].parent;
    }
    node
}

impl<'a> Comparison<'a> {
    pub fn new(sides: Pair<&'a Sampled>, settings: &Settings) -> Self {
        let mut renamed = BTreeMap::new();
        if settings.keys.contains(&Key::Dso) {
            renamed = renamed_modules(sides.map(|side| &side.tree));
        }
        let nothing = Change { part: Pair::default(), whole: sides.map(|side| side.whole) };
        let (mut total, mut rows) = (nothing, BTreeMap::new());
        for (side, Sampled { tree, .. }) in sides.into_iter().enumerate() {
            // For each node, that of its thread.
            let mut threads = Vec::with_capacity(tree.nodes().len());
            for (index, node) in tree.nodes().iter().enumerate() {
                threads.push(if node.parent == NameTree::ROOT {
                    index
                } else {
                    threads[node.parent]
                });
                if node.own.samples != 0 {
                    let mut function = tree.label(host(tree, index));
                    function.module = renamed.get(function.module).unwrap_or(&function.module);
                    let names =
                        row_names(tree.label(threads[index]).name, function, &settings.keys);
                    rows.entry(names).or_insert(nothing).part[side] += node.own;
                    total.part[side] += node.own;
                }
            }
        }
        let mut rows: Vec<_> = rows.into_iter().collect();
        rows.retain(|(_, change)| !settings.is_baseline_only || change.part[0].samples != 0);
        rows.sort_unstable_by(|(a_names, a), (b_names, b)| {
            (settings.compute.rank(b).total_cmp(&settings.compute.rank(a)))
                .then(b.part.cmp(&a.part))
                .then(a_names.cmp(b_names))
        });
        Comparison { sides, total, rows, renamed }
    }
}

fn row_names<'a>(comm: &'a [u8], function: Label<'a>, keys: &[Key]) -> Names<'a> {
    let mut names = Names::default();
    for key in keys {
        match (key, function.kind) {
            (Key::Comm, _) => names.comm = comm,
            (Key::Dso, _) => names.dso = function.module,
            // Addresses mean nothing in another build, so a module's are taken together.
            (Key::Symbol, Kind::Unknown(level)) => {
                (names.symbol, names.level) = (b"[unknown]", level.letter());
            }
            (Key::Symbol, kind) => {
                let level = if kind == Kind::Kernel { Level::Kernel } else { Level::User };
                (names.symbol, names.level) = (stable_name(function.name), level.letter());
            }
        }
    }
    names
}
