//! The rows of a table, with the callers and callees of those that are open.

use std::collections::HashMap;

use perfcore_core::Result;
use perfcore_core::profile::{FunctionId, View, Weight};
use perfcore_core::report::{CallTree, Direction};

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

#[derive(Default)]
pub struct Outline {
    pub entries: Vec<OutlineLine>,
    /// By identity.
    pub folds: HashMap<u64, Fold>,
    /// By row. They last as long as their table.
    pub trees: HashMap<usize, Vec<(&'static str, CallTree)>>,
}

impl Outline {
    pub fn lay_out(
        &mut self,
        view: &mut View<'_>,
        table: &HistogramTable,
        options: &BrowserOptions,
    ) -> Result<()> {
        let fold_of = |row: usize| self.folds.get(&table.rows[row].identity).copied();
        let folds: Vec<_> =
            (0..table.rows.len()).map(|row| fold_of(row).unwrap_or(Fold::Closed)).collect();
        self.grow_trees(view, table, &folds)?;
        self.entries.clear();
        for (row, (about, fold)) in table.rows.iter().zip(folds).enumerate() {
            let entry = OutlineLine {
                row,
                identity: about.identity,
                depth: 0,
                is_open: options.shows_stacks.then_some(fold != Fold::Closed),
                function: about.function,
                content: LineKind::Row,
            };
            self.entries.push(entry);
            let Some(trees) = self.trees.get(&row).filter(|_| fold != Fold::Closed) else {
                continue;
            };
            let (weight, length) = (table.weight(row), self.entries.len());
            for (title, tree) in trees {
                let mut walk = BranchWalk {
                    tree,
                    least: weight.period as f64 * options.settings.graph.least_percent / 100.0,
                    folds: &self.folds,
                    out: &mut self.entries,
                };
                walk.add(view, entry, (title, weight, fold))?;
            }
            if self.entries.len() == length {
                self.entries.push(entry.heading("no other function is in its stacks"));
            }
        }
        Ok(())
    }

    fn grow_trees(
        &mut self,
        view: &mut View<'_>,
        table: &HistogramTable,
        folds: &[Fold],
    ) -> Result<()> {
        let lacks_trees =
            |row: &usize| folds[*row] != Fold::Closed && !self.trees.contains_key(row);
        let rows: Vec<_> = (0..folds.len()).filter(lacks_trees).collect();
        let ids: Vec<_> = rows.iter().map(|&row| table.rows[row].id).collect();
        let (report, summed, profile) = (&table.report, table.summed(), view.profile);
        let buckets = report.buckets_of(summed, profile, summed.events.start, &ids)?;
        let ways = [("calls", Direction::Callees), ("called by", Direction::Callers)];
        for ((row, id), buckets) in rows.into_iter().zip(ids).zip(buckets.iter()) {
            let mut trees = Vec::new();
            for &(title, way) in &ways[usize::from(!report.has_children())..] {
                trees.push((title, report.call_tree((summed, id), buckets, way, view)?));
            }
            self.trees.insert(row, trees);
        }
        Ok(())
    }

    /// Opens every row that is large enough to matter, and all that is under it.
    pub fn open_all(&mut self, table: &HistogramTable) {
        const LEAST_PERCENT: f64 = 0.5;
        self.folds.clear();
        for (row, about) in table.rows.iter().enumerate() {
            if percent(table.weight(row).period, table.totals[0].period) >= LEAST_PERCENT {
                self.folds.insert(about.identity, Fold::AllOpen);
            }
        }
    }
}

impl OutlineLine {
    fn heading(self, title: &'static str) -> OutlineLine {
        let (identity, content) = (identity(self.identity, title, 0), LineKind::Heading(title));
        OutlineLine { identity, depth: 1, is_open: None, function: None, content, ..self }
    }
}

struct BranchWalk<'a> {
    tree: &'a CallTree,
    /// The period under which a branch is left out.
    least: f64,
    folds: &'a HashMap<u64, Fold>,
    out: &'a mut Vec<OutlineLine>,
}

impl<'a> BranchWalk<'a> {
    fn branches(&self, parent: Option<usize>) -> &'a [usize] {
        let all = self.tree.children(parent);
        &all[..all.partition_point(|&node| self.tree.nodes[node].total.period as f64 >= self.least)]
    }

    fn add(
        &mut self,
        view: &mut View<'_>,
        row: OutlineLine,
        (title, weight, fold): (&'static str, Weight, Fold),
    ) -> Result<()> {
        let nodes = &self.tree.nodes;
        let first = match *self.branches(None) {
            [only] if Some(nodes[only].function) == row.function => self.branches(Some(only)),
            ref several => several,
        };
        if first.is_empty() {
            return Ok(());
        }
        let heading = row.heading(title);
        self.out.push(heading);
        // Stacks may be too deep for recursion.
        let mut pending: Vec<_> =
            first.iter().rev().map(|&node| (node, heading, Some(weight), fold)).collect();
        while let Some((node, above, whole, inherited)) = pending.pop() {
            let (function, total) = (nodes[node].function, nodes[node].total);
            view.name(function)?;
            let name = format!("{:#}", view.sites.shown(function));
            let identity = identity(above.identity, &name, view.sites.function(function).address);
            let branches = self.branches(Some(node));
            let mut entry = OutlineLine { identity, function: Some(function), ..above };
            let mut fold = inherited;
            (entry.content, entry.is_open) = (LineKind::Link, None);
            if let Some(whole) = whole {
                let usual = if inherited == Fold::AllOpen { inherited } else { Fold::Closed };
                fold = self.folds.get(&identity).copied().unwrap_or(usual);
                (entry.content, entry.depth) = (LineKind::Branch(total, whole), above.depth + 1);
                entry.is_open = (!branches.is_empty()).then_some(fold != Fold::Closed);
            }
            self.out.push(entry);
            if fold != Fold::Closed {
                let whole = |next: usize| Some(total).filter(|&total| nodes[next].total != total);
                pending.extend(branches.iter().rev().map(|&next| (next, entry, whole(next), fold)));
            }
        }
        Ok(())
    }
}
