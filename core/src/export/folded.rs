//! Folded stacks: a line for each stack, such as `server;main;parse 1200`.

use core::fmt::Write;

use super::{Measure, NameTree, Shape};
use crate::collections::Vec;
use crate::decompress::ByteSink;
use crate::escape::{is_unprintable, write_escaped, write_visibly};
use crate::profile::{Sum, VALUES, View};
use crate::{Error, Result};

/// The shape that gives the lines of `stackcollapse-perf`, each of them once.
pub const SHAPE: Shape = Shape { threads: true, modules: false, namesakes: false };

/// Gives `out` one line at a time, in the order of the names.
pub fn write(tree: &NameTree, measure: Measure, out: &mut ByteSink<'_>) -> Result<()> {
    let number = |node: usize| {
        let own = tree.nodes()[node].own;
        (own.samples != 0).then(|| ("", measure.of(own)))
    };
    write_lines(tree, &number, out)
}

/// The same for one type of a caller's values. Stacks whose amounts cancel out get no line.
pub fn write_values(view: &mut View<'_>, kind: u32, out: &mut ByteSink<'_>) -> Result<()> {
    let (profile, mut totals) = (view.profile, Vec::new(view.heap()));
    let tree =
        NameTree::of_buckets(view, Some(VALUES as usize), SHAPE, &mut |tree, node, index| {
            totals.resize(tree.nodes().len(), Sum { kind, amount: 0, count: 0 })?;
            for sum in profile.sums_of(index).filter(|sum| sum.kind == kind) {
                totals[node].amount = totals[node].amount.saturating_add(sum.amount);
            }
            Ok(())
        })?;
    let number = |node: usize| {
        let total: &Sum = totals.get(node).filter(|total| total.amount != 0)?;
        Some((if total.amount < 0 { "-" } else { "" }, total.magnitude()))
    };
    write_lines(&tree, &number, out)
}

/// `number` gives the sign and the number of each node that gets a line.
fn write_lines(
    tree: &NameTree,
    number: &dyn Fn(usize) -> Option<(&'static str, u64)>,
    out: &mut ByteSink<'_>,
) -> Result<()> {
    let mut line = Vec::new(tree.heap());
    // For each depth, the length of the line up to the end of that name.
    let mut ends = Vec::new(tree.heap());
    tree.walk(&mut |visit| {
        ends.truncate(visit.depth);
        line.truncate(ends.last().copied().unwrap_or(0));
        if visit.depth > 1 {
            line.push(b';')?;
        }
        if visit.depth > 0 {
            let (name, is_special) =
                (tree.label(visit.node).name, |c| c == ';' || is_unprintable(c));
            write_escaped(&mut line, name, is_special, write_visibly)
                .map_err(|_| Error::OutOfMemory)?;
        }
        ends.push(line.len())?;
        let Some((sign, number)) = number(visit.node) else { return Ok(()) };
        writeln!(line, " {sign}{number}").map_err(|_| Error::OutOfMemory)?;
        out(&line)
    })
}
