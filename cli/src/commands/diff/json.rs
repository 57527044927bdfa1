//! A comparison as JSON.

use std::io::{self, Write};

use perfcore::diff::{Comparison, WeightChange};

use super::flags::DiffFlags;
use crate::output::json::Json;

pub fn write(
    out: &mut dyn Write,
    comparisons: &[Comparison],
    flags: &DiffFlags,
    has_failed: bool,
    warnings: &[String],
) -> io::Result<()> {
    Json::document(out, &mut |json| {
        json.key("failed")?.literal(has_failed)?;
        json.key("events")?.array(comparisons, |json, comparison| {
            json.object(&mut |json| write_event(json, comparison, flags))
        })?;
        json.key("warnings")?.array(warnings, Json::string)
    })
}

fn write_event(json: &mut Json<'_>, comparison: &Comparison, flags: &DiffFlags) -> io::Result<()> {
    json.key("name")?.string(comparison.event().0)?;
    write_sides(json, &comparison.total)?;
    json.key("noise")?.literal(comparison.total.is_growth_noise())?;
    json.key("rows")?.array(&comparison.rows, |json, row| {
        let change = &row.change;
        json.object(&mut |json| {
            for &key in &flags.options.keys {
                json.key(key.name())?.string(row.name(key).0)?;
            }
            write_sides(json, change)?;
            json.key("delta")?.literal(format_args!("{:.4}", change.delta()))?;
            json.key("noise")?.literal(flags.options.compute.is_noise(change))?;
            json.key("failed")?.literal(flags.fails(change))
        })
    })
}

fn write_sides(json: &mut Json<'_>, change: &WeightChange) -> io::Result<()> {
    for (side, name) in ["before", "after"].into_iter().enumerate() {
        json.key(name)?.object(&mut |json| {
            json.key("samples")?.literal(change.part[side].samples)?;
            json.key("period")?.literal(change.part[side].period)?;
            json.key("percent")?.literal(format_args!("{:.4}", change.shares()[side]))
        })?;
    }
    json.key("growth")?.literal(format_args!("{:.4}", change.growth()))
}
