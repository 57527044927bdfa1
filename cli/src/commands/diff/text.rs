//! A comparison as text, in the layout of `perf diff`.

use std::io::{self, Write};

use perfcore_core::escape::{NoFormula, Text};

use super::change::Change;
use super::comparison::{Comparison, Names};
use super::settings::{Compute, Key, Settings};
use crate::output::format_width;

const NOISE_MARK: char = '~';

struct Column {
    heading: &'static str,
    width: usize,
    is_figure: bool,
    cells: Vec<String>,
}

pub fn write(
    out: &mut dyn Write,
    comparison: &Comparison<'_>,
    settings: &Settings,
) -> io::Result<()> {
    let columns = columns(comparison, settings);
    let line = |cell: &dyn Fn(&Column) -> String| match &settings.separator {
        Some(separator) => {
            let cells = columns.iter().map(|column| {
                let text = cell(column).replace(separator, ".");
                if column.is_figure { text } else { without_formula(text, settings) }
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
    if !settings.is_quiet {
        write_title(out, comparison, settings)?;
        writeln!(out, "# {}", line(&|column| column.heading.to_owned()))?;
        if settings.separator.is_none() {
            writeln!(out, "# {}\n#", line(&|column| ".".repeat(column.width)))?;
        }
    }
    let indent = if settings.separator.is_none() { "  " } else { "" };
    for row in 0..comparison.rows.len() {
        writeln!(out, "{indent}{}", line(&|column| column.cells[row].clone()))?;
    }
    writeln!(out)
}

fn without_formula(text: String, settings: &Settings) -> String {
    match &settings.separator {
        Some(separator) => NoFormula { text: &text, separator }.to_string(),
        None => text,
    }
}

fn write_title(
    out: &mut dyn Write,
    comparison: &Comparison<'_>,
    settings: &Settings,
) -> io::Result<()> {
    let (total, [before, after]) = (&comparison.total, comparison.total.part);
    let event = format!("# Event '{}'", Text(&comparison.sides[0].name));
    writeln!(out, "{}\n#", without_formula(event, settings))?;
    let verdict = if total.is_growth_noise() { ", within noise" } else { "" };
    writeln!(
        out,
        "# Samples: {} -> {}. Event count: {} -> {} ({:+.2}%{verdict})",
        before.samples,
        after.samples,
        before.period,
        after.period,
        total.growth()
    )?;
    for (old, new) in &comparison.renamed {
        let line = format!("# The baseline's {} is listed as {}", Text(old), Text(new));
        writeln!(out, "{}", without_formula(line, settings))?;
    }
    if settings.separator.is_none() {
        writeln!(out, "# {NOISE_MARK} marks a change that is within sampling noise")?;
    }
    writeln!(out, "#")
}

fn columns(comparison: &Comparison<'_>, settings: &Settings) -> Vec<Column> {
    let column =
        |heading: &'static str, least: usize, cell: &dyn Fn(&Names<'_>, &Change) -> String| {
            let cells: Vec<_> =
                comparison.rows.iter().map(|(names, change)| cell(names, change)).collect();
            let widest = cells.iter().map(|cell| format_width(cell.chars().count()));
            let width = if least == 0 { widest.fold(heading.len(), usize::max) } else { least };
            Column { heading, width, is_figure: least != 0, cells }
        };
    let compute = settings.compute;
    let mut columns = vec![column("Baseline", 8, &|_, change| match change.part[0].samples {
        0 => String::new(),
        _ => format!("{:.2}%", change.shares()[0]),
    })];
    if settings.shows_period {
        columns.push(column("Base period", 14, &|_, change| change.part[0].period.to_string()));
    }
    let (heading, width) =
        [("Delta Abs", 9), ("Delta", 7), ("Ratio", 14), ("Growth", 9)][compute as usize];
    columns.push(column(heading, width, &|_, change| {
        let mut figure = match compute {
            Compute::Ratio if change.part[0].period == 0 => "N/A".to_owned(),
            Compute::Ratio => format!("{:.6}", compute.figure(change)),
            _ => format!("{:+.2}%", compute.figure(change)),
        };
        figure.extend(
            (compute.is_noise(change) && settings.separator.is_none()).then_some(NOISE_MARK),
        );
        figure
    }));
    if settings.shows_period {
        columns.push(column("Period", 14, &|_, change| change.part[1].period.to_string()));
    }
    for &key in &settings.keys {
        let heading = ["Command", "Shared Object", "Symbol"][key as usize];
        columns.push(column(heading, 0, &|names, _| match key {
            Key::Symbol => format!("[{}] {}", names.level, Text(names.symbol)),
            _ => Text(names.get(key)).to_string(),
        }));
    }
    if settings.separator.is_some() {
        let verdict = |change: &Change| if compute.is_noise(change) { "yes" } else { "no" };
        columns.push(column("Noise", 0, &|_, change| verdict(change).to_owned()));
    }
    columns
}
