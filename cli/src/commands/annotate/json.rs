//! `annotate --json`.

use std::io::{self, Write};

use perfcore::annotate::{Annotator, Flow, FunctionSamples};
use perfcore::{AnnotatedInstruction, Annotation, Query, Recording, Weight};

use crate::failure::Result;
use crate::listing::ListingStyle;
use crate::output::json::Json;

/// The document is whole even if a missing binary ends the listing.
pub fn write(
    out: &mut dyn Write,
    style: &ListingStyle,
    (recording, query): (&mut Recording, &Query),
    annotator: &mut Annotator,
    samples: &FunctionSamples,
) -> Result<()> {
    let mut outcome = Ok(());
    Json::document(out, &mut |json| {
        let view = &mut recording.session.view(query).map_err(io::Error::other)?;
        json.key("events")?.array(
            view.metadata.events().iter().zip(0..),
            |json, (event, at)| {
                json.object(&mut |json| {
                    json.key("name")?.string(event.name())?;
                    write_weight(json, samples.totals[at])?;
                    let table = Vec::from_iter(outcome.is_ok().then_some(at..at + 1));
                    let all = annotator.annotations(view, samples, &table);
                    let whole = all.map_while(|it| it.map_err(|error| outcome = Err(error)).ok());
                    json.key("functions")?.array(whole, |json, it| write_function(json, style, &it))
                })
            },
        )?;
        let warnings = annotator.warnings_of(recording).chain(annotator.gaps.warnings());
        let mut warnings = Vec::from_iter(warnings.map(|warning| warning.to_string()));
        // An error that was a skipped module is among the warnings already.
        let is_listed = outcome.is_ok() && !annotator.gaps.skipped.is_empty();
        outcome = outcome.clone().and_then(|()| annotator.finish(recording));
        warnings.extend(outcome.as_ref().err().filter(|_| !is_listed).map(ToString::to_string));
        json.key("warnings")?.array(warnings, Json::string)
    })?;
    Ok(outcome?)
}

fn write_weight(json: &mut Json<'_>, weight: Weight) -> io::Result<()> {
    json.key("samples")?.literal(weight.samples)?;
    json.key("period")?.literal(weight.period)
}

/// As a string, since many readers round large numbers.
fn write_address(json: &mut Json<'_>, address: u64) -> io::Result<()> {
    json.key("address")?.string(format!("{address:#x}"))
}

/// Writes an annotation that has one column.
fn write_function(
    json: &mut Json<'_>,
    style: &ListingStyle,
    annotation: &Annotation,
) -> io::Result<()> {
    json.object(&mut |json| {
        json.key("symbol")?.string(&annotation.name)?;
        json.key("dso")?.string(&annotation.module_name)?;
        json.key("path")?.string(&annotation.module_path)?;
        write_address(json, annotation.address)?;
        write_weight(json, annotation.totals[0])?;
        json.key("instructions")?.array(&annotation.instructions, |json, instruction| {
            json.object(&mut |json| {
                write_instruction(json, instruction)?;
                let source = instruction.context.last();
                source.map_or(Ok(()), |(_, text)| json.key("source")?.string(text))?;
                let percent = style.percent(annotation, 0, instruction.weight());
                json.key("percent")?.literal(format_args!("{percent:.2}"))
            })
        })
    })
}

fn write_instruction(json: &mut Json<'_>, instruction: &AnnotatedInstruction) -> io::Result<()> {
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
    if let Some(target) = &instruction.target {
        json.key("target")?.object(&mut |json| {
            write_address(json, target.address)?;
            target.function.iter().try_for_each(|(_, name)| json.key("symbol")?.string(name))
        })?;
    }
    let Some(line) = &instruction.line else { return Ok(()) };
    json.key("file")?.string(&line.file)?;
    json.key("line")?.literal(line.number)
}
