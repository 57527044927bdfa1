//! A report as text, in the layout of `perf report --stdio`.

use std::io::Write;

use perfcore_core::collections::Strings;
use perfcore_core::escape::{NoFormula, Text};
use perfcore_core::format::Metadata;
use perfcore_core::profile::Weight;
use perfcore_core::report::{RowId, SortKey, Table};
use perfcore_core::unwind::{End, Tally};

use super::Summary;
use super::columns::Columns;
use super::graph::Drawing;
use super::graph_options::Style;
use super::settings::Settings;
use crate::describe::header;
use crate::failure::Result;
use crate::output::percent;

pub fn write(out: &mut dyn Write, summary: &mut Summary, settings: &Settings) -> Result<()> {
    let (reader, filter) = (&summary.recording.reader, &summary.filter);
    let mut preface = Vec::new();
    if settings.shows_header {
        write_around_rows(out, settings, &mut |out| Ok(header::write(out, reader)?))?;
    } else {
        writeln!(
            preface,
            "# To display the perf.data header info, please use --header/--header-only options.\n#"
        )?;
    }
    // A column in which a filter leaves only one value is shown once, above the table.
    let mut keys = settings.keys.clone();
    let filtered = [
        (SortKey::Dso, "dso", &filter.dsos),
        (SortKey::Comm, "comm", &filter.comms),
        (SortKey::Symbol, "symbol", &filter.symbols),
    ];
    for (key, label, names) in filtered {
        if let Some(name) = only_name(names).filter(|_| keys.contains(&key) && keys.len() > 1) {
            writeln!(preface, "# {label}: {}", Text(name))?;
            keys.retain(|&kept| kept != key);
        }
    }
    writeln!(preface, "#\n# Total Lost Samples: {}\n#", reader.lost_samples())?;
    if !settings.is_quiet {
        write_around_rows(out, settings, &mut |out| Ok(out.write_all(&preface)?))?;
    }
    for table in 0..summary.report.tables.len() {
        if summary.report.tables[table].totals.iter().any(|total| total.samples != 0) {
            write_table(out, summary, table, settings, &keys)?;
            writeln!(out, "\n")?;
        }
    }
    if settings.shows_unwinding {
        write_unwinding(out, summary.recording.resolver.unwinding())?;
    }
    Ok(())
}

/// Headings and call graphs hold names too, and reach a spreadsheet with the rows of `-t`.
fn write_around_rows(
    out: &mut dyn Write,
    settings: &Settings,
    write: &mut dyn FnMut(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let Some(separator) = &settings.separator else { return write(out) };
    let mut lines = Vec::new();
    write(&mut lines)?;
    Ok(write!(out, "{}", NoFormula { text: &String::from_utf8_lossy(&lines), separator })?)
}

fn only_name(names: &Strings) -> Option<&[u8]> {
    let mut names = names.iter().skip(1);
    names.next().filter(|_| names.next().is_none())
}

fn write_table(
    out: &mut dyn Write,
    summary: &mut Summary,
    table: usize,
    settings: &Settings,
    keys: &[SortKey],
) -> Result<()> {
    let Summary { recording, profile, sites, report, has_stacks, .. } = summary;
    let table = &report.tables[table];
    let totals = if settings.is_relative { &table.kept } else { &table.totals };
    let periods: Vec<u64> = totals.iter().map(|total| total.period).collect();
    let columns = Columns::new((report, table), sites, &periods, settings, keys);
    let mut line = String::new();
    if !settings.is_quiet {
        let metadata = recording.metadata();
        write_around_rows(out, settings, &mut |out| write_title(out, metadata, table, totals))?;
        columns.write_headings(&mut line);
        out.write_all(line.as_bytes())?;
    }

    let share = |row: RowId, column: usize| {
        percent(report.rank(&table.cells(row)[column]).period, periods[column])
    };
    let is_shown = |row: &RowId| {
        (0..periods.len()).any(|column| share(*row, column) >= settings.percent_limit)
    };
    let rows: Vec<RowId> = table.order.iter().copied().filter(is_shown).collect();
    // Graphs show a group's first event. Only in a fractal can a branch outweigh its row.
    let options = &settings.graph;
    let has_graph =
        |row: &RowId| options.style == Style::Fractal || share(*row, 0) >= options.least_percent;
    let mut graphed: Vec<RowId> = Vec::new();
    if *has_stacks && options.style != Style::None {
        graphed.extend(rows.iter().copied().filter(has_graph));
    }
    let buckets = report.buckets_of(table, profile, table.events.start, &graphed)?;
    let mut graphs = graphed.iter().zip(&buckets).peekable();

    let namer = &mut recording.namer();
    for row in rows {
        line.clear();
        columns.write_row(&mut line, sites, row);
        out.write_all(line.as_bytes())?;
        if let Some((_, buckets)) = graphs.next_if(|&(&graphed, _)| graphed == row) {
            let tree = &report.call_tree(
                (table, row),
                buckets,
                options.direction,
                profile,
                sites,
                namer,
            )?;
            let shown = report
                .row(table, row)
                .1
                .function
                .filter(|_| keys.first() == Some(&SortKey::Symbol));
            write_around_rows(out, settings, &mut |out| {
                Drawing { out, tree, sites, namer, options, total: periods[0] }.draw(shown)
            })?;
        }
    }
    Ok(())
}

fn write_title(
    out: &mut dyn Write,
    metadata: &Metadata,
    table: &Table,
    totals: &[Weight],
) -> Result<()> {
    let mut sum = Weight::default();
    totals.iter().for_each(|&total| sum += total);
    let (mut samples, mut unit) = (sum.samples, ' ');
    for larger in ['K', 'M', 'G'] {
        if samples > 1000 {
            (samples, unit) = (samples / 1000, larger);
        }
    }
    let names = header::names(&metadata.events()[table.events.clone()], ", ");
    let events = match table.events.len() {
        1 => format!("event '{names}'"),
        _ if metadata.groups().any(|members| members == table.events) => {
            format!("events 'anon group {{ {names} }}'")
        }
        _ => format!("events '{names}'"),
    };
    writeln!(out, "# Samples: {samples}{unit} of {events}")?;
    Ok(writeln!(out, "# Event count (approx.): {}\n#", sum.period)?)
}

fn write_unwinding(out: &mut dyn Write, tally: Tally) -> Result<()> {
    writeln!(out, "# Stacks unwound from copies: {}", tally.total())?;
    for end in End::ALL.into_iter().filter(|&end| tally.count(end) != 0) {
        let (share, count) = (100.0 * tally.share(end), tally.count(end));
        writeln!(out, "# {share:6.2}% {count:9}  {}", end.explanation())?;
    }
    Ok(())
}
