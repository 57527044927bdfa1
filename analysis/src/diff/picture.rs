//! A comparison as a differential flame graph.

use perfcore_core::export::flamegraph::{self, Baseline, FlameGraph};
use perfcore_core::export::{Kind, Measure, NameTree, NodeLabel, PeriodUnit, Shape, unknown_name};
use perfcore_core::module::Level;
use perfcore_core::{Heap, Result};

use super::matching::stable_module;
use super::{Comparison, WeightChange};

impl Comparison {
    /// Draws the second recording as SVG, coloured by how the share of each frame has changed.
    pub fn flame_graph(&self, title: &[u8]) -> Result<String> {
        let [before, after] = &self.sides;
        // Modules may have been renamed.
        let mut tree = NameTree::new(
            &Heap::global(),
            Shape { threads: false, modules: false, namesakes: false },
        )?;
        let mut totals = [Vec::new(), Vec::new()];
        // The second goes first, since a node keeps the module that it first had.
        for (side, sums) in [(1, after), (0, before)] {
            let Some(from) = &sums.stacks else { continue };
            let mut nodes = vec![NameTree::ROOT];
            for (index, node) in from.nodes().iter().enumerate().skip(1) {
                let unknown;
                let label = from.label(index);
                let name = self.names.function(side, label.name, label.module);
                let label = NodeLabel { module: stable_module(label.module), ..label };
                let label = match (label.kind, name) {
                    (Kind::Unknown(_), _) | (Kind::Range, None) => {
                        unknown = unknown_name(from.heap(), label.module)?;
                        let is_range = label.kind == Kind::Range;
                        let kind = if is_range { Kind::Unknown(Level::User) } else { label.kind };
                        NodeLabel { name: &unknown, kind, ..label }
                    }
                    (_, name) => NodeLabel { name: name.unwrap_or(label.name), ..label },
                };
                nodes.push(tree.child(nodes[node.parent], label)?);
                if side == 1 {
                    tree.add_weight(nodes[index], node.own);
                }
            }
            totals[side].resize(tree.nodes().len(), Default::default());
            nodes.iter().zip(from.totals()?).for_each(|(&to, total)| totals[side][to] += total);
        }
        let baseline = |(&before, &after)| {
            let change = WeightChange { part: [before, after], whole: self.total.whole };
            Baseline { before: change.shares()[0], is_noise: change.is_delta_noise() }
        };
        let changes = Vec::from_iter(totals[0].iter().zip(&totals[1]).map(baseline));
        let event = PeriodUnit { name: &after.name, is_time: after.is_time };
        // Shares are those of the table, which under a filter may be of more than is drawn.
        let whole = self.is_part().then_some(after.whole);
        let filters = self.filters();
        let (filters, changes) = (filters.as_bytes(), Some(&changes[..]));
        let graph = FlameGraph { title, filters, whole, event, measure: Measure::Period, changes };
        let mut svg = String::new();
        flamegraph::write(&tree, &graph, &mut svg).map(|()| svg)
    }
}
