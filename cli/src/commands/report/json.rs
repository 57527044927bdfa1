//! A report as JSON.

use std::io::{self, Write};

use perfcore_core::report::{RowId, SortKey, Table};
use perfcore_core::unwind::End;

use super::Summary;
use super::settings::{Settings, key_name};
use crate::describe::stats::kind_name;
use crate::output::json::Json;
use crate::output::percent;

pub fn write(out: &mut dyn Write, summary: &Summary, settings: &Settings) -> io::Result<()> {
    let (reader, unwinding) = (&summary.recording.reader, summary.recording.resolver.unwinding());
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
        }
        json.key("events")?.array(&summary.report.tables, |json, table| {
            json.object(&mut |json| write_event(json, summary, settings, table))
        })?;
        json.key("warnings")?.array(&summary.warnings, Json::string)
    })
}

fn write_event(
    json: &mut Json<'_>,
    summary: &Summary,
    settings: &Settings,
    table: &Table,
) -> io::Result<()> {
    let total = if settings.is_relative { table.kept[0] } else { table.totals[0] };
    json.key("name")?.string(summary.recording.metadata().events()[table.events.start].name())?;
    json.key("samples")?.literal(total.samples)?;
    json.key("period")?.literal(total.period)?;
    let ranked = table.order.iter().map(|&row| (row, summary.report.rank(&table.cells(row)[0])));
    let shown =
        ranked.filter(|(_, rank)| percent(rank.period, total.period) >= settings.percent_limit);
    json.key("rows")?.array(shown, |json, (row, rank)| {
        json.object(&mut |json| {
            settings
                .keys
                .iter()
                .try_for_each(|&key| write_key(json, summary, (table, row), key))?;
            let own = table.cells(row)[0].own;
            json.key("samples")?.literal(own.samples)?;
            json.key("period")?.literal(own.period)?;
            if settings.children {
                json.key("children_samples")?.literal(rank.samples)?;
                json.key("children_period")?.literal(rank.period)?;
            }
            Ok(())
        })
    })
}

fn write_key(
    json: &mut Json<'_>,
    summary: &Summary,
    (table, row): (&Table, RowId),
    key: SortKey,
) -> io::Result<()> {
    let Summary { report, sites, .. } = summary;
    let (context, place) = report.row(table, row);
    let (file, json) = (sites.text(place.file), json.key(key_name(key))?);
    match (key, place.function) {
        (SortKey::Comm, _) => json.string(report.text(context.comm)),
        (SortKey::Pid, _) => json.literal(context.pid.0.cast_signed()),
        (SortKey::Tid, _) => json.literal(context.tid.0.cast_signed()),
        (SortKey::Cpu, _) => json.literal(context.cpu.cast_signed()),
        (SortKey::Dso, _) => json.string(report.text(place.dso)),
        (SortKey::SourceLine, _) if !file.is_empty() => {
            json.string([file, format!(":{}", place.line).as_bytes()].concat())
        }
        (SortKey::SourceFile, _) if !file.is_empty() => json.string(file),
        (SortKey::SourceFile, _) | (_, None) => json.string("[unknown]"),
        (SortKey::Symbol | SortKey::SourceLine, Some(id)) => {
            let function = sites.function(id);
            match sites.loaded_name(id) {
                Some(name) => json.string(name)?,
                None => json.string(format!("{:#018x}", function.address))?,
            }
            let marks = [("unknown", function.symbol.is_none()), ("inlined", function.is_inlined)];
            let mut marks =
                marks.into_iter().filter(|&(_, is_set)| is_set && key == SortKey::Symbol);
            marks.try_for_each(|(mark, _)| json.key(mark)?.literal(true))
        }
    }
}
