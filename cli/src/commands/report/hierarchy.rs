//! `--hierarchy`: the rows of a table as a tree, with a level for each key.

use perfcore::Key;
use perfcore_core::collections::CompactSort;
use perfcore_core::report::{Cell, Report, ReportTable, RowId};

use crate::table::TableSettings;

/// One line: the rows that agree in the keys down to its level.
pub struct Line {
    pub level: usize,
    /// The first of those rows. At the last level it is the only one.
    pub row: RowId,
    /// Their sum, for each event.
    pub cells: Vec<Cell>,
}

/// The lines that reach the limit, each followed by those below it.
pub fn lines(
    report: &Report,
    table: &ReportTable,
    keys: &[Key],
    settings: &TableSettings,
) -> Vec<Line> {
    let mut tree = Tree { report, table, keys, settings, lines: Vec::new() };
    tree.add(&mut (0..table.order.len()).collect::<Vec<_>>(), 0);
    tree.lines
}

struct Tree<'a> {
    report: &'a Report,
    table: &'a ReportTable,
    keys: &'a [Key],
    settings: &'a TableSettings,
    lines: Vec<Line>,
}

impl Tree<'_> {
    /// `ranks` are the places in the table's order of the rows below one line.
    fn add(&mut self, ranks: &mut [usize], level: usize) {
        let Tree { report, table, settings, .. } = *self;
        let Some(&key) = self.keys.get(level) else { return };
        let value =
            |rank: usize| report.field(table, table.order[rank], key).map(|it| it.identity());
        ranks.sort_compactly_by_key(|&rank| (value(rank), rank));
        let mut groups = Vec::new();
        for group in ranks.chunk_by_mut(|&a, &b| value(a) == value(b)) {
            let mut cells = vec![Cell::default(); table.events.len()];
            for &rank in &*group {
                cells
                    .iter_mut()
                    .zip(table.cells(table.order[rank]))
                    .for_each(|(sum, cell)| *sum += *cell);
            }
            if settings.reaches_limit(report, table, &cells) {
                groups.push((cells, group));
            }
        }
        let rank = |cell: &Cell| settings.ranking(report).amount(cell);
        groups
            .sort_compactly_by_key(|(cells, group)| (std::cmp::Reverse(rank(&cells[0])), group[0]));
        for (cells, group) in groups {
            self.lines.push(Line { level, row: table.order[group[0]], cells });
            self.add(group, level + 1);
        }
    }
}
