//! Draws the stacks under a row.

use std::io::Write;

use perfcore_core::collections::CompactSort;
use perfcore_core::escape::Text;
use perfcore_core::profile::{FunctionId, View, Weight};
use perfcore_core::report::{CallNode, CallTree, NodeKey};

use crate::failure::Result;
use crate::output::percent;
use crate::table::{GraphOptions, GraphStyle};

const MARGIN: &str = "            ";
/// What each level of a tree adds after its vertical line.
const STEP: &str = "          ";

pub struct Drawing<'a, 'n> {
    pub out: &'a mut dyn Write,
    pub tree: &'a CallTree,
    pub view: &'a mut View<'n>,
    pub options: &'a GraphOptions,
    /// The period of all the event's samples.
    pub total: u64,
}

/// The branches of one node that are still to be drawn.
struct Fork<'a> {
    branches: &'a [usize],
    /// The period that their percentages are of.
    whole: u64,
    /// What is too small to be drawn. A fractal shows it as a last branch.
    rest: Weight,
    /// The length of the prefix of their lines.
    indent: usize,
}

impl<'a> Drawing<'a, '_> {
    /// `shown` is a function that the row has just shown, and that need not start its tree.
    pub fn draw(&mut self, shown: Option<FunctionId>) -> Result<()> {
        match self.options.style {
            GraphStyle::Flat | GraphStyle::Folded => self.draw_stacks(),
            _ => self.draw_tree(shown),
        }
    }

    fn name(&mut self, node: usize) -> Result<String> {
        let CallNode { site, frame, .. } = self.tree.nodes[node];
        self.view.name(site.function)?;
        let mut name = format!("{}", self.view.sites.shown(site.function));
        let file = self.view.sites.text(site.file);
        if !file.is_empty() {
            // The mark stays last.
            let is_inlined = self.view.sites.function(site.function).is_inlined;
            let at = name.len() - if is_inlined { " (inlined)".len() } else { 0 };
            name.insert_str(at, &format!(" {}:{}", Text(file), site.line));
        } else if self.options.key == NodeKey::Address {
            let found = self.view.namer.lookup(self.view.profile.frames()[frame.index()])?;
            name.extend(found.symbol.map(|_| format!(" +{}", found.offset)));
        }
        Ok(name)
    }

    fn is_large(&self, weight: Weight, whole: u64) -> bool {
        percent(weight.period, whole) >= self.options.least_percent
    }

    fn draw_stacks(&mut self) -> Result<()> {
        let nodes = &self.tree.nodes;
        let ends = (0..nodes.len()).filter(|&node| nodes[node].ending.samples != 0);
        let mut ends: Vec<_> =
            ends.filter(|&node| self.is_large(nodes[node].ending, self.total)).collect();
        ends.sort_compactly_by_key(|&node| (std::cmp::Reverse(nodes[node].ending), node));
        for &end in ends.iter().take(self.options.most_branches) {
            let path: Vec<_> =
                std::iter::successors(Some(end), |&node| nodes[node].parent).collect();
            let names =
                path.iter().rev().map(|&node| self.name(node)).collect::<Result<Vec<_>>>()?;
            let figure = self.options.figure(nodes[end].ending, self.total);
            if self.options.style == GraphStyle::Folded {
                let names: Vec<_> = names.iter().map(|name| name.replace(';', ":")).collect();
                writeln!(self.out, "{figure} {}", names.join(";"))?;
            } else {
                writeln!(self.out, "           {figure}")?;
                names.iter().try_for_each(|name| writeln!(self.out, "                {name}"))?;
                writeln!(self.out)?;
            }
        }
        Ok(())
    }

    /// A fractal's shares are of `all`, or else of the branches together.
    fn level(&self, parent: Option<usize>, indent: usize, all: Option<Weight>) -> Fork<'a> {
        let (children, nodes) = (self.tree.children(parent), &self.tree.nodes);
        let sum = |some: &[usize]| {
            let mut sum = Weight::default();
            some.iter().for_each(|&node| sum += nodes[node].total);
            sum
        };
        let is_fractal = self.options.style == GraphStyle::Fractal;
        let all = all.unwrap_or_else(|| sum(children));
        let whole = if is_fractal { all.period } else { self.total };
        let large = children.iter().take_while(|&&node| self.is_large(nodes[node].total, whole));
        let branches = &children[..large.count().min(self.options.most_branches)];
        let (drawn, mut rest) = (sum(branches), Weight::default());
        if is_fractal && !branches.is_empty() {
            rest = Weight {
                period: all.period.saturating_sub(drawn.period),
                samples: all.samples - drawn.samples,
            };
        }
        Fork { branches, whole, rest, indent }
    }

    /// The node that all the stacks through `node` go on to, if there is one.
    fn only_successor(&self, node: usize) -> Option<usize> {
        match self.tree.children(Some(node)) {
            &[next] if self.tree.nodes[node].ending.samples == 0 => Some(next),
            _ => None,
        }
    }

    /// Draws the functions that follow `node` without a fork, and returns the last.
    fn draw_run(&mut self, mut node: usize, prefix: &str) -> Result<usize> {
        while let Some(next) = self.only_successor(node) {
            let name = self.name(next)?;
            writeln!(self.out, "{prefix}{name}")?;
            node = next;
        }
        Ok(node)
    }

    fn draw_tree(&mut self, shown: Option<FunctionId>) -> Result<()> {
        let mut prefix = String::from(MARGIN);
        let mut first = self.level(None, prefix.len(), None);
        if first.branches.is_empty() {
            return Ok(());
        }
        // What all the stacks share needs no percentage.
        if let &[root] = self.tree.children(None) {
            let is_shown = shown == Some(self.tree.nodes[root].site.function)
                && self.options.key == NodeKey::Function;
            let mut last = root;
            if let Some(start) = if is_shown { self.only_successor(root) } else { Some(root) } {
                let name = self.name(start)?;
                writeln!(self.out, "{prefix}|\n{prefix}---{name}")?;
                prefix += "   ";
                last = self.draw_run(start, &prefix)?;
            }
            first = self.level(Some(last), prefix.len(), Some(self.tree.nodes[root].total));
        }
        // A stack may be thousands of frames deep, so this does not recurse.
        let mut levels = vec![first];
        while let Some(level) = levels.last_mut() {
            prefix.truncate(level.indent);
            let Some(&node) = level.branches.split_off_first() else {
                if level.rest.samples != 0 {
                    let figure = self.options.figure(level.rest, level.whole);
                    writeln!(self.out, "{prefix} --{figure}--[...]")?;
                }
                levels.pop();
                continue;
            };
            let line = if level.branches.is_empty() && level.rest.samples == 0 { ' ' } else { '|' };
            let figure = self.options.figure(self.tree.nodes[node].total, level.whole);
            let name = self.name(node)?;
            writeln!(self.out, "{prefix}|{STEP}\n{prefix}{line}--{figure}--{name}")?;
            prefix.push(line);
            prefix += STEP;
            let last = self.draw_run(node, &prefix)?;
            levels.push(self.level(Some(last), prefix.len(), None));
        }
        Ok(writeln!(self.out)?)
    }
}
