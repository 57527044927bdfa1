//! `annotate --json`.

use std::io;

use perfcore_core::profile::Weight;
use perfcore_core::resolve::Namer;
use perfcore_disasm::Flow;

use super::model::{Annotation, Instruction, Name, Row};
use crate::output::json::Json;

pub fn write_weight(json: &mut Json<'_>, weight: Weight) -> io::Result<()> {
    json.key("samples")?.literal(weight.samples)?;
    json.key("period")?.literal(weight.period)
}

/// As a string, since many readers round large numbers.
fn write_address(json: &mut Json<'_>, address: u64) -> io::Result<()> {
    json.key("address")?.string(format!("{address:#x}"))
}

/// Writes an annotation that has one column.
pub fn write_function(
    json: &mut Json<'_>,
    namer: &mut Namer<'_>,
    annotation: &Annotation,
    percent: &dyn Fn(Weight) -> f64,
) -> io::Result<()> {
    let mut source: Option<&Name> = None;
    let instructions = annotation.rows.iter().filter_map(|row| match row {
        Row::Instruction(index) => Some((&annotation.instructions[*index], source.take())),
        Row::Source(_, text) => source.replace(text).and(None),
        Row::Function(_) => None,
    });
    let instructions = Vec::from_iter(instructions);
    json.object(&mut |json| {
        json.key("symbol")?.string(&annotation.name)?;
        json.key("dso")?.string(&annotation.module_name)?;
        json.key("path")?.string(&annotation.module_path)?;
        write_address(json, annotation.address)?;
        write_weight(json, annotation.totals[0])?;
        json.key("instructions")?.array(&instructions, |json, &(instruction, source)| {
            json.object(&mut |json| {
                write_instruction(json, namer, instruction)?;
                source.map_or(Ok(()), |text| json.key("source")?.string(text))?;
                json.key("percent")?.literal(format_args!("{:.2}", percent(instruction.weights[0])))
            })
        })
    })
}

fn write_instruction(
    json: &mut Json<'_>,
    namer: &mut Namer<'_>,
    instruction: &Instruction,
) -> io::Result<()> {
    write_address(json, instruction.address)?;
    json.key("bytes")?.string(instruction.hex(""))?;
    json.key("text")?.string(&instruction.text)?;
    json.key("kind")?.string(match instruction.flow {
        Flow::Next => "plain",
        Flow::Jump => "jump",
        Flow::Call => "call",
        Flow::Return => "return",
        Flow::Data => "data",
    })?;
    write_weight(json, instruction.weights[0])?;
    if let Some(target) = instruction.target {
        json.key("target")?.object(&mut |json| {
            write_address(json, target.address)?;
            let Some(symbol) = target.symbol else { return Ok(()) };
            json.key("symbol")?.string(namer.symbolizer.name(symbol).map_err(io::Error::other)?)
        })?;
    }
    let Some(line) = &instruction.line else { return Ok(()) };
    json.key("file")?.string(&line.file)?;
    json.key("line")?.literal(line.number)
}
