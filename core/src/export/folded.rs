//! Folded stacks: a line for each stack, such as `server;main;parse 1200`.

use core::fmt::Write;

use super::{Measure, NameTree, Shape};
use crate::collections::Vec;
use crate::decompress::ByteSink;
use crate::escape::{is_unprintable, write_escaped, write_visibly};
use crate::{Error, Result};

/// The shape that gives the lines of `stackcollapse-perf`, each of them once.
pub const SHAPE: Shape = Shape { threads: true, modules: false };

/// Gives `out` one line at a time, in the order of the names.
pub fn write(tree: &NameTree, measure: Measure, out: &mut ByteSink<'_>) -> Result<()> {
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
        let own = tree.nodes()[visit.node].own;
        if own.samples == 0 {
            return Ok(());
        }
        writeln!(line, " {}", measure.of(own)).map_err(|_| Error::OutOfMemory)?;
        out(&line)
    })
}
