//! One self-contained page, which holds the profile and a viewer for it.
//!
//! ```text
//! View -> NameTree (functions, stacks) --+
//!      -> Listings (code) ---------------+-> JSON -> the script in web/
//!      -> Entries (thread, time, weight) +
//! ```
//!
//! The script sums the entries by itself, so every pane follows a range or a choice of threads.
//! Names reach it only as JSON, and it shows them only as text. web/types.d.ts has the fields.

mod entries;
mod listings;
mod packed;
mod threads;

use std::io::Write;

use perfcore_core::decompress::zlib;
use perfcore_core::export::{Kind, NameTree, PeriodUnit, Shape};
use perfcore_core::format::Feature;
use perfcore_core::module::Level;
use perfcore_core::profile::{Needs, View};
use perfcore_core::{Heap, Text};

use crate::annotate::{Annotator, StartFunction};
use crate::json::Json;
use crate::{Query, Recording, Result};
use entries::Entries;
use listings::Listings;
use packed::pack;
use threads::PageThreads;

/// What a recording must be read with.
pub fn needs() -> Needs {
    Needs::ADDRESSES | Needs::ALL_CODE | Needs::TIMELINE
}

const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>perfcore</title>
"#;

/// What the page shows first, if not its own choice.
#[derive(Clone, Copy, Debug, Default)]
pub struct PageStart {
    pub event: Option<usize>,
    pub function: Option<StartFunction>,
}

/// The start of the page, with the samples that pass the view's filter. It fails if none does.
pub fn profile(
    view: &mut View<'_>,
    annotator: &mut Annotator,
    start: PageStart,
) -> Result<Vec<u8>> {
    let shape = Shape { threads: true, modules: true, namesakes: true };
    let (tree, nodes) = NameTree::of_all(view, shape)?;
    if !view.keeps_any(start.event)? {
        return Err(perfcore_core::Error::NothingKept.into());
    }
    let listings = Listings::new(view, annotator, (&tree, &nodes), start.function)?;
    let mut threads = PageThreads::new(view.namer.machine)?;
    let entries = Entries::new(view, &nodes, &listings.places, &mut threads)?;
    let totals = view.profile.totals(view.metadata.events().len())?;
    let stacks = pack(tree.nodes().len(), 2, &|index, column| {
        let node = &tree.nodes()[index];
        [(index - node.parent) as u64, node.label.into()][column]
    })?;
    let threads = threads.describe(view)?;
    let modules = tree.modules(&Heap::global())?;

    let mut page = Vec::from(HEAD);
    write_data(&mut page, "profile", &mut |json| {
        let waits = view.metadata.waits();
        json.key("events")?.array(view.metadata.events().iter().zip(&*totals), |json, it| {
            let PeriodUnit { name, is_time } = PeriodUnit::from(it.0);
            json.row(&[&Json::text(name), &is_time, &it.1.period])
        })?;
        let wall_time = waits.and_then(|events| Some(events.wall_time?.0));
        let event = start.function.map(|it| it.event).or(start.event);
        let indexes = [
            ("offCpuEvent", waits.map(|events| events.off_cpu)),
            ("wallEvent", wall_time),
            ("startEvent", event),
            ("startFunction", listings.start),
        ];
        for (key, index) in indexes {
            json.key(key)?.literal(index.map_or(-1, |index| index as i64))?;
        }
        json.key("modules")?.array(modules.iter(), write_text)?;
        json.key("functions")?.array(tree.labels().enumerate(), |json, (index, label)| {
            let module = modules.find(label.module).unwrap_or_default().index();
            let copy = match (label.kind, tree.function(index)) {
                (Kind::Unknown(Level::User), _) => "\"\"".to_owned(),
                (Kind::Unknown(level), _) => format!("\"[{}]\"", level.letter()),
                (_, id) => format!("\"{:#x}\"", id.map_or(0, |id| view.sites.function(id).address)),
            };
            let kind = match label.kind {
                Kind::Group => 0,
                Kind::User | Kind::Range => 1,
                Kind::Kernel => 2,
                Kind::Inlined => 3,
                Kind::Unknown(_) => 4,
            };
            json.row(&[&Json::text(label.name), &module, &kind, &copy])
        })?;
        json.key("stacks")?.string(&stacks)?;
        json.key("hasThreads")?.literal(view.profile.dropped().times == 0)?;
        threads.write(json)?;
        listings.write(json)?;
        entries.write(json)
    })?;
    Ok(page)
}

/// Ends a page that has its [`profile`], with the facts of the recording and with the viewer.
pub fn finish(
    page: &mut Vec<u8>,
    (recording, query): (&Recording, &Query),
    warnings: &[String],
) -> Result<()> {
    let (input, metadata) = (&recording.input, recording.metadata());
    write_data(page, "about", &mut |json| {
        write_text(json.key("path")?, input.path().as_os_str().as_encoded_bytes())?;
        json.key("command")?.array(metadata.command_line(), write_text)?;
        let facts = [Feature::HOSTNAME, Feature::ARCH, Feature::OSRELEASE];
        json.key("system")?
            .array(facts.iter().filter_map(|&fact| metadata.text(fact)), write_text)?;
        json.key("filters")?.string(query.filters().to_string())?;
        json.key("filtersCode")?.literal(query.filter.filters_code())?;
        json.key("warnings")?.array(warnings, Json::string)
    })?;
    let viewer = include_bytes!(concat!(env!("OUT_DIR"), "/viewer.zlib"));
    page.extend_from_slice(&zlib(&Heap::global(), viewer, usize::MAX)?);
    Ok(())
}

fn write_data(
    page: &mut Vec<u8>,
    id: &str,
    fields: &mut dyn FnMut(&mut Json<'_>) -> std::io::Result<()>,
) -> std::io::Result<()> {
    write!(page, "<script type=\"application/json\" id=\"{id}\">")?;
    Json::document(page, &mut |json| fields(json))?;
    writeln!(page, "</script>")
}

fn write_text(json: &mut Json<'_>, text: &[u8]) -> std::io::Result<()> {
    json.literal(Json::text(text))
}

impl Json<'_> {
    /// A string that shows a name as a terminal would.
    fn text(name: &[u8]) -> String {
        perfcore_core::escape::JsonString(Text(name).to_string().as_bytes()).to_string()
    }

    /// An array of values that display as JSON, on one line.
    fn row(&mut self, values: &[&dyn std::fmt::Display]) -> std::io::Result<()> {
        let values = Vec::from_iter(values.iter().map(|value| value.to_string()));
        self.literal(format_args!("[{}]", values.join(",")))
    }
}
