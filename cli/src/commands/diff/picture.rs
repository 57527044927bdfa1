//! A comparison as a differential flame graph.

use std::fmt::Write;

use perfcore_core::Result;
use perfcore_core::export::{Kind, Label, Measure, NameTree, Shape, Unit, flamegraph};
use perfcore_core::profile::Weight;

use super::change::Change;
use super::comparison::Comparison;
use super::matching::stable_name;

/// Draws the second recording, coloured by how the share of each frame has changed.
pub fn write(comparison: &Comparison<'_>, title: &[u8], out: &mut dyn Write) -> Result<()> {
    let [before, after] = comparison.sides;
    // Threads and modules may have been renamed.
    let mut tree = NameTree::new(after.tree.heap(), Shape { threads: false, modules: false })?;
    let nodes = graft(&mut tree, &after.tree)?;
    after.tree.nodes().iter().zip(nodes).for_each(|(from, to)| tree.add_weight(to, from.own));

    let nodes = graft(&mut tree, &before.tree)?;
    let mut baseline = vec![Weight::default(); tree.nodes().len()];
    before.tree.nodes().iter().zip(nodes).for_each(|(from, to)| baseline[to] += from.own);
    for (index, node) in tree.nodes().iter().enumerate().skip(1).rev() {
        let total = baseline[index];
        baseline[node.parent] += total;
    }

    let change = |(before, after)| {
        let change = Change { part: [before, after], whole: comparison.total.part };
        flamegraph::Change { before: change.shares()[0], is_noise: change.is_delta_noise() }
    };
    let changes: Vec<_> = baseline.into_iter().zip(tree.totals()?).map(change).collect();
    let event = Unit { name: &after.name, is_time: after.is_time };
    let options =
        flamegraph::FlameGraph { title, event, measure: Measure::Period, changes: Some(&changes) };
    flamegraph::write(&tree, &options, out)
}

/// Adds the functions of `from` with no weight, and returns where each of its nodes went.
fn graft(tree: &mut NameTree, from: &NameTree) -> Result<Vec<usize>> {
    let mut nodes = Vec::with_capacity(from.nodes().len());
    for (index, node) in from.nodes().iter().enumerate() {
        let label = from.label(index);
        nodes.push(match label.kind {
            Kind::Group => NameTree::ROOT,
            _ => {
                tree.child(nodes[node.parent], Label { name: stable_name(label.name), ..label })?
            }
        });
    }
    Ok(nodes)
}
