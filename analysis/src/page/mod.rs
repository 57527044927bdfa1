//! One self-contained page: for each event a flame graph, the functions, and the hot ones' code.
//!
//! Names reach the page only inside the flame graph, which escapes them, and as JSON, which the
//! script shows as text.

mod code;
mod functions;

use std::io::Write;

use perfcore_core::export::{self, Measure, NameTree, flamegraph};
use perfcore_core::format::Feature;
use perfcore_core::profile::{View, percent};

use crate::annotate::{Annotator, FunctionSamples, StartFunction};
use crate::json::Json;
use crate::{Recording, Result};
use code::write_text;
use functions::PageFunctions;

/// For each event, the functions that get their code.
const MOST_ANNOTATED: usize = 40;
const LEAST_ANNOTATED_PERCENT: f64 = 0.1;

/// Ends a page that has its [`sections`], with the facts of the recording and with the script.
pub fn finish(page: &mut Vec<u8>, recording: &Recording, warnings: &[String]) -> Result<()> {
    let (input, metadata) = (&recording.input, recording.metadata());
    page.extend(DATA_START.bytes());
    Json::document(page, &mut |json| {
        write_text(json.key("path")?, input.path().as_os_str().as_encoded_bytes())?;
        json.key("command")?.array(metadata.command_line(), write_text)?;
        let facts = [Feature::HOSTNAME, Feature::ARCH, Feature::OSRELEASE];
        json.key("system")?
            .array(facts.iter().filter_map(|&fact| metadata.text(fact)), write_text)?;
        json.key("warnings")?.array(warnings, Json::string)
    })?;
    Ok(writeln!(page, "</script>\n<script>\n{}</script>", include_str!("script.js"))?)
}

/// The start of the page, and a section for each event that has samples.
pub fn sections(
    view: &mut View<'_>,
    annotator: &mut Annotator,
    start: Option<StartFunction>,
) -> Result<Vec<u8>> {
    let samples = FunctionSamples::new(view, true)?;
    let start = start.map(|it| view.namer.lookup(it.frame).map(|found| (found.symbol, it.event)));
    let start = start.transpose()?;
    let mut page = Vec::new();
    write!(page, "{}<style>\n{}</style>\n", include_str!("head.html"), include_str!("style.css"))?;
    for (index, event) in view.metadata.events().iter().enumerate() {
        if samples.totals[index].samples == 0 {
            continue;
        }
        let tree = NameTree::of(view, index, flamegraph::SHAPE)?;
        let (event, measure) = (export::PeriodUnit::from(event), Measure::Period);
        let graph = flamegraph::FlameGraph { title: b"Flame graph", event, measure, changes: None };
        let mut flame = String::new();
        flamegraph::write(&tree, &graph, &mut flame)?;
        let functions = PageFunctions::of(&tree)?;
        // For each function that gets its code: its row, whether it is shown first, and the code.
        let (mut listings, mut annotated) = (Vec::new(), 0);
        for sampled in samples.ranked(&(index..index + 1), 0.0) {
            let Ok(symbol) = sampled.symbol else { continue };
            let is_start = start == Some((Some(symbol), index));
            let share = percent(sampled.total(index).period, functions.total.period);
            if !is_start && (annotated >= MOST_ANNOTATED || share < LEAST_ANNOTATED_PERCENT) {
                continue;
            }
            let module = view.namer.machine.modules().name(sampled.frame.module);
            // Annotating may meet an overload that the tree has not.
            let symbolizer = &mut *view.namer.symbolizer;
            let row = functions.index_of(symbolizer.distinct_name(symbol)?, module);
            if let Some(row) = row.or(functions.index_of(symbolizer.name(symbol)?, module)) {
                let code = annotator.annotate(view, &samples, sampled, index..index + 1)?;
                annotated += usize::from(code.is_ok());
                listings.push((row, is_start, code));
            }
        }
        write!(page, "<section><div class=\"graph\">{flame}</div>\n{DATA_START}")?;
        Json::document(&mut page, &mut |json| {
            write_text(json.key("name")?, event.name)?;
            write_functions(json, &functions)?;
            json.key("listings")?.array(&listings, |json, (row, is_start, code)| {
                json.object(&mut |json| {
                    json.key("function")?.literal(row)?;
                    json.key("isStart")?.literal(is_start)?;
                    match code {
                        Ok(annotation) => code::write(json, annotation, &functions),
                        Err(skipped) => json.key("missing")?.string(skipped.warning().to_string()),
                    }
                })
            })
        })?;
        writeln!(page, "</script></section>")?;
    }
    Ok(page)
}

const DATA_START: &str = "<script type=\"application/json\">";

fn write_functions(json: &mut Json<'_>, functions: &PageFunctions<'_>) -> std::io::Result<()> {
    json.key("samples")?.literal(functions.total.samples)?;
    json.key("period")?.literal(functions.total.period)?;
    json.key("functions")?.array(&functions.all, |json, function| {
        json.object(&mut |json| {
            write_text(json.key("name")?, function.label.name)?;
            write_text(json.key("module")?, function.label.module)?;
            json.key("samples")?.literal(function.own.samples)?;
            json.key("self")?.literal(function.own.period)?;
            json.key("total")?.literal(function.total.period)
        })
    })?;
    json.key("calls")?.array(&functions.calls, |json, ((caller, callee), call)| {
        json.literal(format_args!("[{caller},{callee},{}]", call.period))
    })
}
