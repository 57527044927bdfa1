//! One screen of the hottest functions, each with the callers that most of its samples have.

use std::cmp::Reverse;
use std::io::Write;

use perfcore_core::collections::CompactSort;
use perfcore_core::escape::Text;
use perfcore_core::profile::{Function, FunctionId, View};
use perfcore_core::report::{CallTree, Direction, NodeKey, Report, ReportTable, RowId};

use crate::failure::Result;
use crate::output::{percent, terminal_size};
use perfcore::Key;

const FIGURES_WIDTH: usize = "100.0%  100.0%  ".len();
const MODULE_WIDTH: usize = 22;
/// A caller is worth a line if this share of a function's own samples came through it.
const LEAST_CALLER_PERCENT: f64 = 20.0;
const MOST_CALLER_LINES: usize = 2;

/// Leaves room for a prompt, and for `reserved_lines` of warnings, which may wrap. So many stacks
/// were `continued`.
pub fn write(
    out: &mut dyn Write,
    view: &mut View<'_>,
    report: &Report,
    mut continued: u64,
    reserved_lines: usize,
) -> Result<()> {
    let (width, height) = terminal_size().unwrap_or((100, 40));
    let sampled: Vec<&ReportTable> =
        report.tables.iter().filter(|table| table.totals[0].samples != 0).collect();
    let height = height.saturating_sub(2 + 2 * reserved_lines) / sampled.len().max(1);
    for table in sampled {
        let event = Text(view.metadata.events()[table.events.start].name());
        write!(out, "\n{} samples of {event}", table.totals[0].samples)?;
        match std::mem::take(&mut continued) {
            0 => writeln!(out)?,
            count => writeln!(out, " ({count} stacks were continued from a known one)")?,
        }
        let mut screen = Screen { view, report, table, width: width.clamp(60, 160) };
        screen.write_table(out, height.saturating_sub(3).max(6))?;
    }
    Ok(())
}

struct Screen<'a, 'n> {
    view: &'a mut View<'n>,
    report: &'a Report,
    table: &'a ReportTable,
    width: usize,
}

impl Screen<'_, '_> {
    fn write_table(&mut self, out: &mut dyn Write, mut lines_left: usize) -> Result<()> {
        let (table, name_width) = (self.table, self.width - FIGURES_WIDTH - MODULE_WIDTH - 2);
        writeln!(out, "  Self   Total  {:name_width$}  Module", "Function, and <- its callers")?;
        let mut rows: Vec<RowId> = table.order.to_vec();
        rows.sort_compactly_by_key(|&row| Reverse(table.cells(row)[0].own.period));
        rows.truncate(lines_left);
        rows.retain(|&row| table.cells(row)[0].own.samples != 0);
        let buckets =
            self.report.buckets_of(table, self.view.profile, table.events.start, &rows)?;
        for (&row, buckets) in rows.iter().zip(&buckets) {
            let (cell, field) = (table.cells(row)[0], |key| self.report.field(table, row, key));
            let Some((function, module)) =
                field(Key::Function).and_then(|it| it.function()).zip(field(Key::Module))
            else {
                continue;
            };
            let callers = self.caller_lines(row, buckets)?;
            let Some(rest) = lines_left.checked_sub(1 + callers.len()) else { break };
            lines_left = rest;
            let [own, total] =
                [cell.own, cell.children].map(|part| percent(part.period, table.totals[0].period));
            let name = shorten(self.name(function.id)?, name_width);
            let module = shorten(module.to_string(), MODULE_WIDTH);
            writeln!(out, "{own:5.1}%  {total:5.1}%  {name:name_width$}  {module}")?;
            callers.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        }
        Ok(())
    }

    fn caller_lines(&mut self, row: RowId, buckets: &[u32]) -> Result<Vec<String>> {
        let (report, table, profile) = (self.report, self.table, self.view.profile);
        let is_own = |&index: &u32| {
            report.own_row(table, profile, &profile.bucket(index as usize).0) == Some(row)
        };
        let own: Vec<u32> = buckets.iter().copied().filter(is_own).collect();
        let tree = report.call_tree(
            (table, row),
            &own,
            (Direction::Callers, NodeKey::Function),
            self.view,
        )?;
        let mut lines = Vec::new();
        let Some(&root) = tree.children(None).first() else { return Ok(lines) };
        for &caller in tree.children(Some(root)).iter().take(MOST_CALLER_LINES) {
            let share = percent(tree.nodes[caller].total.period, tree.nodes[root].total.period);
            if share >= LEAST_CALLER_PERCENT || lines.is_empty() {
                let mut line = format!("{:FIGURES_WIDTH$}{share:4.0}%", "");
                for node in main_line(&tree, caller).take(self.width) {
                    line += " <- ";
                    line += &self.name(tree.nodes[node].site.function)?;
                }
                lines.push(shorten(line, self.width));
            }
        }
        Ok(lines)
    }

    fn name(&mut self, function: FunctionId) -> Result<String> {
        let Function { module, address, .. } = *self.view.sites.function(function);
        Ok(match self.view.name(function)? {
            Some(name) => Text(&without_type_arguments(name)).to_string(),
            None => {
                format!("{}+{address:#x}", Text(self.view.namer.machine.modules().name(module)))
            }
        })
    }
}

/// A node, and then each caller that most of the samples before it have.
fn main_line(tree: &CallTree, start: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(start), |&node| {
        let heaviest = tree.children(Some(node)).first().copied();
        heaviest.filter(|&next| tree.nodes[next].total.period > tree.nodes[node].total.period / 2)
    })
}

/// `Map<Key, Value>::find` as `Map::find`. Rust's leading `<Type as Trait>` stays.
pub(super) fn without_type_arguments(name: &[u8]) -> Vec<u8> {
    let (mut short, mut depth, mut previous) = (Vec::new(), 0usize, b' ');
    for &byte in name {
        let follows_name = previous.is_ascii_alphanumeric() || b"_:".contains(&previous);
        match byte {
            b'<' if depth > 0 || follows_name && !short.ends_with(b"operator") => depth += 1,
            b'>' if depth > 0 && previous != b'-' => depth -= 1,
            _ if depth == 0 => short.push(byte),
            _ => {}
        }
        if depth == 1 && byte == b'<' && short.ends_with(b"::") {
            short.truncate(short.len() - 2);
        }
        previous = byte;
    }
    if depth == 0 { short } else { name.to_vec() }
}

pub(super) fn shorten(text: String, width: usize) -> String {
    if text.chars().count() <= width {
        text
    } else {
        text.chars().take(width - 2).chain("..".chars()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_lose_only_their_type_arguments() {
        for (name, short) in [
            ("llvm::DenseMap<int, std::pair<a, b> >::find", "llvm::DenseMap::find"),
            (
                "<alloc::vec::Vec<T> as core::ops::Drop>::drop",
                "<alloc::vec::Vec as core::ops::Drop>::drop",
            ),
            ("walk::<fn() -> u8>::{closure#0}", "walk::{closure#0}"),
            ("Stream::operator<<", "Stream::operator<<"),
        ] {
            assert_eq!(without_type_arguments(name.as_bytes()), short.as_bytes());
        }
    }
}
