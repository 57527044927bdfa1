//! The rows of a table, with the callers and callees of those that are open.

use std::collections::HashMap;
use std::ops::Range;

use perfcore_core::Result;
use perfcore_core::profile::{FunctionId, View, Weight};
use perfcore_core::report::{CallTree, Direction, NodeKey};

use super::BrowserOptions;
use super::table::{HistogramTable, identity};
use crate::output::percent;

/// One line of the histogram: a row of the table, or something under a row that is open.
#[derive(Clone, Copy)]
pub struct OutlineLine {
    pub row: usize,
    pub identity: u64,
    pub depth: usize,
    /// `None` if there is nothing under it to open.
    pub is_open: Option<bool>,
    pub function: Option<FunctionId>,
    pub content: LineKind,
}

#[derive(Clone, Copy)]
pub enum LineKind {
    Row,
    Heading(&'static str),
    /// A function, with its weight and that of its parent.
    Branch(Weight, Weight),
    /// A function that all the stacks of the line above go on to.
    Link,
}

/// Whether something was opened or closed, and if opened, whether all that is under it was too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fold {
    Closed,
    Open,
    AllOpen,
}

/// A table, and the lines that it makes with the rows that are open.
pub struct Outline {
    pub table: HistogramTable,
    pub entries: Vec<OutlineLine>,
    /// By identity.
    pub folds: HashMap<u64, Fold>,
    /// By row. They last as long as their table.
    trees: HashMap<usize, Vec<(&'static str, CallTree)>>,
}

impl Outline {
    /// The table of `events`, with no row open.
    pub fn new(
        view: &mut View<'_>,
        options: &BrowserOptions,
        events: &Range<usize>,
    ) -> Result<Self> {
        let table = HistogramTable::new(view, options, events, "")?;
        let (entries, folds, trees) = Default::default();
        let mut outline = Outline { table, entries, folds, trees };
        outline.lay_out(view, options).map(|()| outline)
    }

    /// What was open stays so.
    pub fn set_table(&mut self, table: HistogramTable) {
        self.table = table;
        self.trees.clear();
    }

    fn fold_of(&self, row: usize) -> Fold {
        self.folds.get(&self.table.rows[row].identity).copied().unwrap_or(Fold::Closed)
    }

    pub fn lay_out(&mut self, view: &mut View<'_>, options: &BrowserOptions) -> Result<()> {
        self.grow_trees(view)?;
        self.entries.clear();
        for row in 0..self.table.rows.len() {
            let (about, fold) = (&self.table.rows[row], self.fold_of(row));
            let entry = OutlineLine {
                row,
                identity: about.identity,
                depth: 0,
                is_open: options.shows_stacks.then_some(fold != Fold::Closed),
                function: about.function,
                content: LineKind::Row,
            };
            self.entries.push(entry);
            if fold != Fold::Closed {
                let length = self.entries.len();
                self.add_branches(view, entry, options.settings.graph.least_percent)?;
                if self.entries.len() == length {
                    self.entries.push(entry.heading("no other function is in its stacks"));
                }
            }
        }
        Ok(())
    }

    fn grow_trees(&mut self, view: &mut View<'_>) -> Result<()> {
        let table = &self.table;
        let open = (0..table.rows.len()).filter(|&row| self.fold_of(row) != Fold::Closed);
        let rows: Vec<_> = open.filter(|row| !self.trees.contains_key(row)).collect();
        let ids: Vec<_> = rows.iter().map(|&row| table.rows[row].id).collect();
        let (report, summed, profile) = (&table.report, table.summed(), view.profile);
        let buckets = report.buckets_of(summed, profile, summed.events.start, &ids)?;
        let ways = [("calls", Direction::Callees), ("called by", Direction::Callers)];
        for ((row, id), buckets) in rows.into_iter().zip(ids).zip(buckets.iter()) {
            let mut trees = Vec::new();
            for &(title, way) in &ways[usize::from(!report.has_children())..] {
                trees.push((
                    title,
                    report.call_tree((summed, id), buckets, (way, NodeKey::Function), view)?,
                ));
            }
            self.trees.insert(row, trees);
        }
        Ok(())
    }

    /// Opens every row that is large enough to matter, and all that is under it.
    pub fn open_all(&mut self) {
        const LEAST_PERCENT: f64 = 0.5;
        self.folds.clear();
        for (row, about) in self.table.rows.iter().enumerate() {
            if percent(self.table.weight(row).period, self.table.totals[0].period) >= LEAST_PERCENT
            {
                self.folds.insert(about.identity, Fold::AllOpen);
            }
        }
    }

    /// Adds the callees and callers of an open row, down to `least` percent of its weight.
    fn add_branches(&mut self, view: &mut View<'_>, row: OutlineLine, least: f64) -> Result<()> {
        let (weight, fold) = (self.table.weight(row.row), self.fold_of(row.row));
        let least = weight.period as f64 * least / 100.0;
        for (title, tree) in &self.trees[&row.row] {
            let nodes = &tree.nodes;
            let branches_of = |parent| {
                let all = tree.children(parent);
                &all[..all.partition_point(|&node| nodes[node].total.period as f64 >= least)]
            };
            let first = match *branches_of(None) {
                [only] if Some(nodes[only].site.function) == row.function => {
                    branches_of(Some(only))
                }
                ref several => several,
            };
            let heading = row.heading(title);
            self.entries.extend(first.first().map(|_| heading));
            // Stacks may be too deep for recursion.
            let mut pending: Vec<_> =
                first.iter().rev().map(|&node| (node, heading, Some(weight), fold)).collect();
            while let Some((node, above, whole, inherited)) = pending.pop() {
                let (function, total) = (nodes[node].site.function, nodes[node].total);
                view.name(function)?;
                let name = format!("{:#}", view.sites.shown(function));
                let identity =
                    identity(above.identity, &name, view.sites.function(function).address);
                let branches = branches_of(Some(node));
                let mut entry = OutlineLine { identity, function: Some(function), ..above };
                let mut fold = inherited;
                (entry.content, entry.is_open) = (LineKind::Link, None);
                if let Some(whole) = whole {
                    let usual = if inherited == Fold::AllOpen { inherited } else { Fold::Closed };
                    fold = self.folds.get(&identity).copied().unwrap_or(usual);
                    (entry.content, entry.depth) =
                        (LineKind::Branch(total, whole), above.depth + 1);
                    entry.is_open = (!branches.is_empty()).then_some(fold != Fold::Closed);
                }
                self.entries.push(entry);
                let whole = |next: usize| Some(total).filter(|&total| nodes[next].total != total);
                let open = branches.iter().rev().filter(|_| fold != Fold::Closed);
                pending.extend(open.map(|&next| (next, entry, whole(next), fold)));
            }
        }
        Ok(())
    }
}

impl OutlineLine {
    fn heading(self, title: &'static str) -> OutlineLine {
        let (identity, content) = (identity(self.identity, title, 0), LineKind::Heading(title));
        OutlineLine { identity, depth: 1, is_open: None, function: None, content, ..self }
    }
}
