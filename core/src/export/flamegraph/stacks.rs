//! Every stack of a flame graph, for its search. Frames that are too narrow to draw count there too.
//!
//! One `<metadata>` has the labels, a line each, which is empty for a thread. The other has the nodes
//! in the order of a walk, as in `7:2=500*`: the number of the label; the depth, unless it is one more
//! than the last node's; the total, unless it is the last node's; and a star if the node is drawn.

use core::fmt::Write;

use super::Xml;
use crate::Result;
use crate::export::{Kind, Measure, NameTree};

/// `drawn` are the nodes that have frames, in the order of a walk.
pub fn write(
    tree: &NameTree,
    measure: Measure,
    drawn: &mut dyn Iterator<Item = usize>,
    out: &mut dyn Write,
) -> Result<()> {
    out.write_str("<metadata class=\"labels\">")?;
    for label in tree.labels() {
        writeln!(out, "{}", Xml(if label.kind == Kind::Group { b"" } else { label.name }))?;
    }
    out.write_str("</metadata>\n<metadata class=\"stacks\">")?;
    let (mut next_drawn, mut next_depth, mut last_total) = (drawn.next(), 0, 0);
    tree.walk(&mut |visit| {
        write!(out, " {}", tree.nodes()[visit.node].label)?;
        if core::mem::replace(&mut next_depth, visit.depth + 1) != visit.depth {
            write!(out, ":{}", visit.depth)?;
        }
        let total = measure.of(visit.total);
        if core::mem::replace(&mut last_total, total) != total {
            write!(out, "={total}")?;
        }
        if next_drawn == Some(visit.node) {
            next_drawn = drawn.next();
            out.write_char('*')?;
        }
        Ok(())
    })?;
    Ok(writeln!(out, "</metadata>")?)
}
