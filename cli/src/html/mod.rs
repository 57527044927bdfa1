//! One self-contained page: for each event a flame graph, the functions, and the hot ones' code.
//!
//! Names reach the page only inside the flame graph, which escapes them, and as JSON, which the
//! script shows as text.

mod code;
mod destination;
mod functions;

use std::io::Write;

use perfcore_core::export::{self, Measure, NameTree, flamegraph};
use perfcore_core::format::Feature;
use perfcore_core::profile::View;
use perfcore_core::resolve::Namer;

use crate::commands::annotate::annotator::Annotator;
use crate::commands::annotate::model::Annotation;
use crate::commands::annotate::samples::Samples;
use crate::failure::Result;
use crate::options::Arguments;
use crate::output::{self, json::Json, percent};
use crate::viewers::Start;
use code::write_text;
use functions::Functions;
use perfcore::{Query, Recording};

/// For each event, the functions that get their code.
const MOST_ANNOTATED: usize = 40;
const LEAST_ANNOTATED_PERCENT: f64 = 0.1;

/// The code of a function of the table, or why there is none.
struct Listed {
    function: usize,
    code: std::result::Result<Annotation, String>,
    is_start: bool,
}

/// Writes the page where the flags say, and then says the warnings.
pub fn write(
    recording: &mut Recording,
    query: Query,
    arguments: &Arguments,
    mut warnings: Vec<String>,
    start: Option<Start>,
) -> Result<()> {
    let query = &query.inlines(arguments.switch("inline") != Some(false));
    let mut annotator = Annotator::new(arguments, &perfcore_core::Heap::global())?;
    let mut write = |view: &mut View<'_>| write_sections(view, &mut annotator, start);
    let rehearsal = &mut |view: &mut View<'_>| {
        write(view).map(drop).map_err(|_| perfcore_core::Error::OutOfMemory)
    };
    recording.session.prepare(query, rehearsal)?;
    let mut page = write(&mut recording.session.view(query)?)?;
    let (input, metadata) = (&recording.input, recording.metadata());
    warnings.extend(annotator.source_warnings());
    page.extend(DATA_START.bytes());
    Json::document(&mut page, &mut |json| {
        write_text(json.key("path")?, input.path().as_os_str().as_encoded_bytes())?;
        json.key("command")?.array(metadata.command_line(), write_text)?;
        let facts = [Feature::HOSTNAME, Feature::ARCH, Feature::OSRELEASE];
        json.key("system")?
            .array(facts.iter().filter_map(|&fact| metadata.text(fact)), write_text)?;
        json.key("warnings")?.array(&warnings, |json, warning| json.string(warning))
    })?;
    writeln!(page, "</script>\n<script>\n{}</script>", include_str!("script.js"))?;
    destination::deliver(&page, arguments)?;
    warnings.iter().filter(|_| !arguments.has("quiet")).for_each(output::warn);
    Ok(())
}

/// The start of the page, and a section for each event that has samples.
fn write_sections(
    view: &mut View<'_>,
    annotator: &mut Annotator,
    start: Option<Start>,
) -> Result<Vec<u8>> {
    let (machine, filter) = (view.namer.machine, view.filter);
    let samples = Samples::new(view.profile, &mut view.namer, &|bucket, _| {
        filter.keeps_thread(machine, bucket.thread)
    })?;

    let mut page = Vec::new();
    write!(page, "{}<style>\n{}</style>\n", include_str!("head.html"), include_str!("style.css"))?;
    for (index, event) in view.metadata.events().iter().enumerate() {
        if samples.total(index).samples == 0 {
            continue;
        }
        let tree = NameTree::of(view, index, flamegraph::SHAPE)?;
        let (event, measure) = (export::Unit::from(event), Measure::Period);
        let graph = flamegraph::FlameGraph { title: b"Flame graph", event, measure, changes: None };
        let mut flame = String::new();
        flamegraph::write(&tree, &graph, &mut flame)?;
        let functions = Functions::of(&tree)?;
        let namer = &mut view.namer;
        let listings = annotate(annotator, namer, (&samples, index), &functions, start)?;
        write!(page, "<section><div class=\"graph\">{flame}</div>\n{DATA_START}")?;
        Json::document(&mut page, &mut |json| {
            write_text(json.key("name")?, event.name)?;
            write_functions(json, &functions)?;
            write_listings(json, &listings, &functions, namer)
        })?;
        writeln!(page, "</script></section>")?;
    }
    Ok(page)
}

const DATA_START: &str = "<script type=\"application/json\">";

fn annotate(
    annotator: &mut Annotator,
    namer: &mut Namer<'_>,
    (samples, event): (&Samples, usize),
    functions: &Functions<'_>,
    start: Option<Start>,
) -> Result<Vec<Listed>> {
    let (mut listings, mut annotated) = (Vec::new(), 0);
    for sampled in samples.ranked(&(event..event + 1)) {
        let Ok(symbol) = sampled.symbol else { continue };
        let is_start = start.is_some_and(|start| (start.symbol, start.event) == (symbol, event));
        let share = percent(sampled.total(event).period, functions.total.period);
        if !is_start && (annotated >= MOST_ANNOTATED || share < LEAST_ANNOTATED_PERCENT) {
            continue;
        }
        let module = namer.machine.modules().name(sampled.module);
        if let Some(function) = functions.index_of(namer.symbolizer.name(symbol)?, module) {
            let code = annotator.annotate(namer, sampled, event..event + 1)?;
            annotated += usize::from(code.is_ok());
            listings.push(Listed {
                function,
                code: code.map_err(|missing| missing.message),
                is_start,
            });
        }
    }
    Ok(listings)
}

fn write_functions(json: &mut Json<'_>, functions: &Functions<'_>) -> std::io::Result<()> {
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

fn write_listings(
    json: &mut Json<'_>,
    listings: &[Listed],
    functions: &Functions<'_>,
    namer: &mut Namer<'_>,
) -> std::io::Result<()> {
    json.key("listings")?.array(listings, |json, listed| {
        json.object(&mut |json| {
            json.key("function")?.literal(listed.function)?;
            json.key("isStart")?.literal(listed.is_start)?;
            match &listed.code {
                Ok(annotation) => code::write(json, annotation, functions, namer),
                Err(reason) => json.key("missing")?.string(reason),
            }
        })
    })
}
