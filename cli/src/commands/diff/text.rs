//! A comparison as text, in the layout of `perf diff`.

use std::io::{self, Write};

use perfcore::diff::{Comparison, Compute, WeightChange};
use perfcore::{DiffRow, Key};
use perfcore_core::escape::{NoFormula, Text};

use super::flags::DiffFlags;
use crate::output::format_width;

const NOISE_MARK: char = '~';

/// One column of the table, with the text of each row.
struct DiffColumn {
    heading: &'static str,
    width: usize,
    is_figure: bool,
    cells: Vec<String>,
}

pub fn write(out: &mut dyn Write, comparison: &Comparison, flags: &DiffFlags) -> io::Result<()> {
    let columns = columns(comparison, flags);
    let line = |cell: &dyn Fn(&DiffColumn) -> String| match &flags.separator {
        Some(separator) => {
            let cells = columns.iter().map(|column| {
                let text = cell(column).replace(separator, ".");
                if column.is_figure { text } else { without_formula(text, flags) }
            });
            cells.collect::<Vec<_>>().join(separator)
        }
        None => {
            let mut line = String::new();
            for column in &columns {
                let (cell, width) = (cell(column), column.width);
                // The mark stands in the gap, so that the figures stay in line.
                line += &match (cell.strip_suffix(NOISE_MARK), column.is_figure) {
                    (Some(figure), true) => format!("{figure:>width$}{NOISE_MARK} "),
                    (None, true) => format!("{cell:>width$}  "),
                    (_, false) => format!("{cell:width$}  "),
                };
            }
            line.trim_end().to_owned()
        }
    };
    if !flags.is_quiet {
        write_title(out, comparison, flags)?;
        writeln!(out, "# {}", line(&|column| column.heading.to_owned()))?;
        if flags.separator.is_none() {
            writeln!(out, "# {}\n#", line(&|column| ".".repeat(column.width)))?;
        }
    }
    let indent = if flags.separator.is_none() { "  " } else { "" };
    for row in 0..comparison.rows.len() {
        writeln!(out, "{indent}{}", line(&|column| column.cells[row].clone()))?;
    }
    writeln!(out)
}

fn without_formula(text: String, flags: &DiffFlags) -> String {
    match &flags.separator {
        Some(separator) => NoFormula { text: &text, separator }.to_string(),
        None => text,
    }
}

fn write_title(out: &mut dyn Write, comparison: &Comparison, flags: &DiffFlags) -> io::Result<()> {
    let (total, [before, after]) = (&comparison.total, comparison.total.part);
    let event = format!("# Event '{}'", comparison.event());
    writeln!(out, "{}\n#", without_formula(event, flags))?;
    let verdict = if total.is_growth_noise() { ", within noise" } else { "" };
    let samples = format!("Samples: {} -> {}", before.samples, after.samples);
    let periods = format!("Event count: {} -> {}", before.period, after.period);
    let alone = WeightChange { whole: total.part, ..*total };
    let growth = match alone.growth() {
        _ if before.period == 0 => "new".to_owned(),
        growth => format!("{growth:+.2}%{verdict}"),
    };
    writeln!(out, "# {samples}. {periods} ({growth})")?;
    let (filters, [old, new]) = (comparison.filters(), total.whole.map(|whole| whole.samples));
    if !filters.is_empty() {
        let of = match comparison.is_part() {
            true => format!("all samples, {old} -> {new}"),
            false => "these samples".to_owned(),
        };
        let line = format!("# Only {filters}. Percentages in the table are of {of}");
        writeln!(out, "{}", without_formula(line, flags))?;
    }
    for (old, new) in &comparison.renamed {
        let line = format!("# The baseline's {} is listed as {}", Text(old), Text(new));
        writeln!(out, "{}", without_formula(line, flags))?;
    }
    if flags.separator.is_none() {
        writeln!(out, "# {NOISE_MARK} marks a change that is within sampling noise")?;
    }
    writeln!(out, "#")
}

fn columns(comparison: &Comparison, flags: &DiffFlags) -> Vec<DiffColumn> {
    // A column of names has no fixed width.
    let column =
        |heading: &'static str, fixed: Option<usize>, cell: &dyn Fn(&DiffRow) -> String| {
            let cells: Vec<_> = comparison.rows.iter().map(cell).collect();
            let widths = cells.iter().map(|cell| format_width(cell.chars().count()));
            let width = fixed.unwrap_or_else(|| widths.fold(heading.len(), usize::max));
            DiffColumn { heading, width, is_figure: fixed.is_some(), cells }
        };
    let period = |heading, side: usize| {
        let cell = |row: &DiffRow| row.change.part[side].period.to_string();
        flags.shows_period.then(|| column(heading, Some(14), &cell))
    };
    let compute = flags.options.compute;
    let mut columns = vec![column("Baseline", Some(8), &|row| match row.change.part[0].samples {
        0 => String::new(),
        _ => format!("{:.2}%", row.shares()[0]),
    })];
    columns.extend(period("Base period", 0));
    let (heading, width) =
        [("Delta Abs", 9), ("Delta", 7), ("Ratio", 14), ("Growth", 9)][compute as usize];
    columns.push(column(heading, Some(width), &|DiffRow { change, .. }| {
        let mut figure = match compute {
            Compute::Ratio if change.part[0].period == 0 => "N/A".to_owned(),
            Compute::Ratio => format!("{:.6}", compute.figure(change)),
            _ => format!("{:+.2}%", compute.figure(change)),
        };
        let is_marked = compute.is_noise(change) && flags.separator.is_none();
        figure.extend(is_marked.then_some(NOISE_MARK));
        figure
    }));
    columns.extend(period("Period", 1));
    for &key in &flags.options.keys {
        columns.push(column(key.heading(), None, &|row| match key {
            Key::Function => format!("[{}] {}", row.level(), row.function()),
            _ => row.name(key).to_string(),
        }));
    }
    let verdict =
        |row: &DiffRow| if compute.is_noise(&row.change) { "yes" } else { "no" }.to_owned();
    columns.extend(flags.separator.as_ref().map(|_| column("Noise", None, &verdict)));
    columns
}
