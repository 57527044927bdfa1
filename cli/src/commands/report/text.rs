//! A report as text, in the layout of `perf report --stdio`.

use std::io::Write;

use perfcore::Key;
use perfcore_core::escape::{NoFormula, Text};
use perfcore_core::profile::{Counted, View, Weight};
use perfcore_core::report::{Report, ReportTable, RowId};
use perfcore_core::unwind::{End, Tally};

use super::Summary;
use super::columns::Columns;
use super::graph::Drawing;
use super::hierarchy::{self, Line};
use crate::describe::header;
use crate::failure::Result;
use crate::output::percent;
use crate::table::{GraphStyle, TableSettings};

pub fn write(out: &mut dyn Write, summary: &mut Summary, settings: &TableSettings) -> Result<()> {
    let (reader, filter) = (&summary.recording.session.reader, &summary.query.filter);
    let mut preface = Vec::new();
    if settings.shows_header {
        write_around_rows(out, settings, &mut |out| {
            Ok(header::write(out, reader, settings.shows_topology)?)
        })?;
    } else {
        writeln!(
            preface,
            "# To display the perf.data header info, please use --header/--header-only options.\n#"
        )?;
    }
    // A column in which a filter leaves only one value is shown once, above the table.
    let mut keys = summary.query.keys().to_vec();
    let filtered = [
        (Key::Module, "dso", &filter.dsos),
        (Key::Comm, "comm", &filter.comms),
        (Key::Function, "symbol", &filter.symbols),
    ];
    let fewest = 1 + usize::from(summary.query.groups_by_text());
    for (key, label, names) in filtered {
        if let Some(name) = names.only().filter(|_| keys.contains(&key) && keys.len() > fewest) {
            writeln!(preface, "# {label}: {}", Text(name))?;
            keys.retain(|&kept| kept != key);
        }
    }
    writeln!(preface, "#\n# Total Lost Samples: {}\n#", reader.lost_samples())?;
    if !settings.is_quiet {
        write_around_rows(out, settings, &mut |out| Ok(out.write_all(&preface)?))?;
    }
    let view = &mut summary.recording.session.view(&summary.query)?;
    write_tables(out, view, &summary.report, settings, &keys)?;
    if settings.shows_unwinding {
        write_unwinding(out, summary.recording.session.unwinding())?;
    }
    Ok(())
}

/// Headings and call graphs hold names too, and reach a spreadsheet with the rows of `-t`.
fn write_around_rows(
    out: &mut dyn Write,
    settings: &TableSettings,
    write: &mut dyn FnMut(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let Some(separator) = &settings.separator else { return write(out) };
    let mut lines = Vec::new();
    write(&mut lines)?;
    Ok(write!(out, "{}", NoFormula { text: &String::from_utf8_lossy(&lines), separator })?)
}

pub fn write_tables(
    out: &mut dyn Write,
    view: &mut View<'_>,
    report: &Report,
    settings: &TableSettings,
    keys: &[Key],
) -> Result<()> {
    for table in &report.tables {
        // A derived event has none of a tracepoint's fields.
        let is_derived = view.metadata.events()[table.events.start].is_derived();
        let is_blank = is_derived && report.keys_of(table).next().is_none();
        let is_empty = table.totals.iter().all(|total| total.samples == 0);
        if !is_blank && (!is_empty || settings.shows_empty && !is_derived) {
            write_table(out, view, (report, table), settings, keys)?;
            writeln!(out, "\n")?;
        }
    }
    Ok(())
}

fn write_table(
    out: &mut dyn Write,
    view: &mut View<'_>,
    (report, table): (&Report, &ReportTable),
    settings: &TableSettings,
    keys: &[Key],
) -> Result<()> {
    let totals = settings.totals(table);
    let keys = &Vec::from_iter(report.keys_of(table).filter(|key| keys.contains(key)));
    let columns = Columns::new((report, table), settings, keys);
    let mut line = String::new();
    if !settings.is_quiet {
        write_around_rows(out, settings, &mut |out| write_title(out, view, (table, totals), keys))?;
        columns.write_headings(&mut line);
        out.write_all(line.as_bytes())?;
    }

    let share = |row: RowId| percent(report.rank(&table.cells(row)[0]).period, totals[0].period);
    let is_hierarchy = cfg!(feature = "drop-in") && settings.is_hierarchy && !keys.is_empty();
    let tree =
        if is_hierarchy { hierarchy::lines(report, table, keys, settings) } else { Vec::new() };
    let is_leaf = |node: &Line| node.level + 1 == keys.len();
    let rows: Vec<RowId> = match is_hierarchy {
        true => tree.iter().filter(|it| is_leaf(it)).map(|leaf| leaf.row).collect(),
        false => settings.rows(report, table).collect(),
    };
    // Graphs show a group's first event. Only in a fractal can a branch outweigh its row.
    let options = &settings.graph;
    let has_graph =
        |row: &RowId| options.style == GraphStyle::Fractal || share(*row) >= options.least_percent;
    let mut graphed: Vec<RowId> = Vec::new();
    if view.metadata.has_stacks() && options.style != GraphStyle::None {
        graphed.extend(rows.iter().copied().filter(has_graph));
    }
    let buckets = report.buckets_of(table, view.profile, table.events.start, &graphed)?;
    let mut graphs = graphed.iter().zip(&buckets).peekable();

    let flat = rows.iter().filter(|_| !is_hierarchy).map(|&row| (row, None));
    for (row, node) in flat.chain(tree.iter().map(|node| (node.row, Some(node)))) {
        line.clear();
        match node {
            Some(node) => columns.write_level(&mut line, (row, &node.cells), node.level, keys),
            None => columns.write_row(&mut line, row),
        }
        out.write_all(line.as_bytes())?;
        if let Some((_, buckets)) =
            graphs.next_if(|&(&graphed, _)| graphed == row && node.is_none_or(is_leaf))
        {
            let graph =
                &report.call_tree((table, row), buckets, (options.direction, options.key), view)?;
            let first = keys.first().filter(|&&key| key == Key::Function);
            let shown = first.and_then(|&key| Some(report.field(table, row, key)?.function()?.id));
            write_around_rows(out, settings, &mut |out| {
                Drawing { out, tree: graph, view, options, total: totals[0].period }.draw(shown)
            })?;
        }
    }
    Ok(())
}

fn write_title(
    out: &mut dyn Write,
    view: &View<'_>,
    (table, totals): (&ReportTable, &[Weight]),
    keys: &[Key],
) -> Result<()> {
    let metadata = view.metadata;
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
    if view.profile.resolution().counted == Counted::Weights {
        let keys = keys.iter().map(|key| key.name()).collect::<Vec<_>>().join(",");
        return Ok(writeln!(out, "# Total weight : {}\n# Sort order   : {keys}\n#", sum.period)?);
    }
    Ok(writeln!(out, "# Event count (approx.): {}\n#", sum.period)?)
}

fn write_unwinding(out: &mut dyn Write, tally: Tally) -> Result<()> {
    writeln!(out, "# Stacks unwound from copies: {}", tally.total())?;
    for end in End::ALL.into_iter().filter(|&end| tally.count(end) != 0) {
        let (share, count) = (100.0 * tally.share(end), tally.count(end));
        writeln!(out, "# {share:6.2}% {count:9}  {}{}", end.explanation(), tally.advice(end))?;
    }
    if tally.continued != 0 {
        writeln!(out, "# Continued from a known stack: {}", tally.continued)?;
    }
    Ok(())
}
