//! Every stack of a flame graph, for its search. Frames that are too narrow to draw count there too.
//!
//! One `<metadata>` has the labels, a line each, which is empty for a thread. The other has the nodes
//! in the order of a walk, as in `7:2=500*`: the number of the label; the depth, unless it is one more
//! than the last node's; the total, unless it is the last node's; and a star if the node is drawn.

use core::fmt::Write;

use super::Xml;
use crate::Result;
use crate::collections::Vec;
use crate::export::{Kind, Measure, NameTree};

/// `drawn` are the nodes that have frames, in the order of a walk.
pub fn write(
    tree: &NameTree,
    measure: Measure,
    drawn: &mut dyn Iterator<Item = usize>,
    out: &mut dyn Write,
) -> Result<()> {
    let mut is_used = Vec::filled(tree.heap(), tree.labels().count(), false)?;
    out.write_str("<metadata class=\"stacks\">")?;
    let (mut next_drawn, mut next_depth, mut last_total) = (drawn.next(), 0, 0);
    tree.walk(&mut |visit| {
        let (label, total) = (tree.nodes()[visit.node].label, measure.of(visit.total));
        // Code that only the baseline of a diff has is not there to be found.
        if total == 0 {
            return Ok(());
        }
        is_used[label as usize] = true;
        write!(out, " {label}")?;
        if core::mem::replace(&mut next_depth, visit.depth + 1) != visit.depth {
            write!(out, ":{}", visit.depth)?;
        }
        if core::mem::replace(&mut last_total, total) != total {
            write!(out, "={total}")?;
        }
        if next_drawn == Some(visit.node) {
            next_drawn = drawn.next();
            out.write_char('*')?;
        }
        Ok(())
    })?;
    out.write_str("</metadata>\n<metadata class=\"labels\">")?;
    for (label, is_used) in tree.labels().zip(is_used) {
        let is_function = is_used && label.kind != Kind::Group;
        writeln!(out, "{}", Xml(if is_function { label.name } else { b"" }))?;
    }
    Ok(writeln!(out, "</metadata>")?)
}
