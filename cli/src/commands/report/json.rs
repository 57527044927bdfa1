//! A report as JSON.

use std::io::{self, Write};

use perfcore::{Field, Key, Report};
use perfcore_core::report::ReportTable;
use perfcore_core::unwind::End;

use super::Summary;
use crate::describe::stats::kind_name;
use crate::output::json::Json;
use crate::table::{Figure, TableSettings};

pub fn write(out: &mut dyn Write, summary: &Summary, settings: &TableSettings) -> io::Result<()> {
    let (reader, unwinding) =
        (&summary.recording.session.reader, summary.recording.session.unwinding());
    Json::document(out, &mut |json| {
        json.key("records")?.object(&mut |json| {
            reader
                .counts()
                .iter()
                .try_for_each(|(kind, count)| json.key(&kind_name(kind))?.literal(count))
        })?;
        json.key("lost_samples")?.literal(reader.lost_samples())?;
        if unwinding.total() != 0 {
            json.key("unwinding")?.object(&mut |json| {
                End::ALL
                    .iter()
                    .try_for_each(|&end| json.key(end.key())?.literal(unwinding.count(end)))
            })?;
            json.key("continued_stacks")?.literal(unwinding.continued)?;
        }
        // A recording of switches was not made for its waits, so `events` stays what was recorded.
        let metadata = reader.metadata();
        let has_switches = metadata.waits().is_some_and(|waits| waits.switches.is_some());
        let (derived, events): (Vec<_>, _) = (summary.report.tables.iter())
            .partition(|table| has_switches && metadata.events()[table.events.start].is_derived());
        for (name, tables) in [("events", events), ("derived_events", derived)] {
            if name == "events" || !tables.is_empty() {
                json.key(name)?.array(tables, |json, table| {
                    json.object(&mut |json| write_event(json, summary, settings, table))
                })?;
            }
        }
        json.key("warnings")?.array(&summary.warnings, Json::string)
    })
}

fn write_event(
    json: &mut Json<'_>,
    summary: &Summary,
    settings: &TableSettings,
    table: &ReportTable,
) -> io::Result<()> {
    let total = settings.totals(table)[0];
    json.key("name")?.string(summary.recording.metadata().events()[table.events.start].name())?;
    json.key("samples")?.literal(total.samples)?;
    json.key("period")?.literal(total.period)?;
    json.key("rows")?.array(settings.rows(&summary.report, table), |json, row| {
        let rank = summary.report.rank(&table.cells(row)[0]);
        json.object(&mut |json| {
            summary
                .report
                .fields(table, row)
                .try_for_each(|field| write_field(json, &summary.report, field))?;
            let own = table.cells(row)[0].own;
            json.key("samples")?.literal(own.samples)?;
            json.key("period")?.literal(own.period)?;
            if cfg!(feature = "drop-in") && settings.has_latency {
                let figures = [
                    ("latency_percent", Figure::Latency),
                    ("children_latency_percent", Figure::LatencyOfChildren),
                ];
                for (name, figure) in
                    figures.into_iter().take(1 + usize::from(summary.report.has_children()))
                {
                    let share = figure.of(&table.cells(row)[0], settings.total(table, 0, figure)).1;
                    json.key(name)?.literal(format_args!("{share:.4}"))?;
                }
            }
            if settings.children {
                json.key("children_samples")?.literal(rank.samples)?;
                json.key("children_period")?.literal(rank.period)?;
            }
            Ok(())
        })
    })
}

fn write_field(json: &mut Json<'_>, report: &Report, field: Field<'_>) -> io::Result<()> {
    // A tracepoint may have a field of the same name as one of the figures.
    let name = report.name_and_heading(field.key())[0].to_string();
    let is_taken =
        ["samples", "period", "children_samples", "children_period", "unknown", "inlined"]
            .contains(&&name[..]);
    json.key(&[if is_taken { "field." } else { "" }, &name].concat())?;
    if field.key().is_number() {
        json.literal(field.number())
    } else {
        json.string(field.text().0)
    }?;
    let Some(function) = field.function().filter(|_| field.key() == Key::Function) else {
        return Ok(());
    };
    let marks = [("unknown", !function.has_symbol), ("inlined", function.is_inlined)];
    marks.iter().filter(|mark| mark.1).try_for_each(|(mark, _)| json.key(mark)?.literal(true))
}
