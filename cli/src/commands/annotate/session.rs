//! Chooses the functions of a recording, and goes through them.

use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use perfcore_core::module::ModuleId;
use perfcore_core::profile::{Needs, View};

use super::annotator::Annotator;
use super::json;
use super::model::Annotation;
use super::samples::Samples;
use super::search::{self, keep_only};
use super::style::Style;
use super::text::Listing;
use crate::failure::{Failure, Result};
use crate::options::{Arguments, Flag};
use crate::output::{self, json::Json};
use crate::recording;
use crate::viewers::{self, Viewer};
use perfcore::{Query, Recording, Warning};

pub const FLAGS: &[Flag] = &[
    Flag::new("symbol", "Only this function").short('s').value("NAME"),
    Flag::new("dsos", "Only code in these modules").short('d').value("LIST"),
    Flag::new("percent-limit", "Only functions with at least this share").value("PERCENT"),
    Flag::new("group", "Show all events side by side; --no-group lists each on its own"),
    Flag::new("skip-missing", "Go past functions whose binary is missing"),
];

pub const NONE_REACHES_LIMIT: &str = "no function reaches --percent-limit";

pub struct Session {
    pub recording: Recording,
    #[cfg(any(feature = "tui", feature = "html"))]
    pub query: Query,
    pub samples: Samples,
    pub annotator: Annotator,
    /// The events of each listing.
    tables: Vec<Range<usize>>,
    pub least_percent: f64,
    skips_missing: bool,
    annotated: usize,
    /// What was gone past, each once.
    skipped: Vec<String>,
}

type Visit<'a> = dyn FnMut(&mut Recording, &Samples, &Annotation) -> io::Result<()> + 'a;

impl Session {
    pub fn open(arguments: &Arguments, viewer: Option<Viewer>) -> Result<Self> {
        let symbol = match &arguments.operands[..] {
            [] => arguments.value("symbol"),
            [symbol] if !arguments.has("symbol") => Some(&**symbol),
            _ => return Err(arguments.wrong_call("annotate takes one symbol at most")),
        };
        let percentage =
            |text: &str| text.parse().ok().filter(|limit| (0.0..=100.0).contains(limit));
        let least_percent = arguments
            .converted("percent-limit", "a number from 0 to 100", percentage)?
            .unwrap_or(0.0);
        let annotator = Annotator::new(arguments, &perfcore_core::Heap::global())?;
        let mut recording = recording::open(arguments)?;
        // Only a flame graph has a use for callers.
        let mut query = Query::default().call_graphs(viewers::wants_page(arguments));
        query = query.keeping(viewer.map_or(Needs::ADDRESSES, Viewer::needs));
        query.grouping = arguments.switch("group");
        query = recording::narrow(arguments, &mut recording, query)?;
        if let Some(name) = symbol.filter(|_| viewer.is_none()) {
            query = search::narrow(query, name.as_bytes())?;
        }
        recording.read(&query)?;
        let is_loud = |_: &Warning<'_>| !arguments.has("quiet");
        if recording.session.is_empty() {
            recording.warnings().filter(is_loud).for_each(output::warn);
            return Err(Failure::NoResult(
                recording.warning(recording.session.why_empty(&query)).to_string(),
            ));
        }
        let sum = |view: &mut View<'_>| {
            let (filter, modules) = (view.filter, view.namer.machine.modules());
            Samples::new(view.profile, &mut view.namer, &|_, id| filter.keeps_module(modules, id))
        };
        recording.session.prepare(&query, &mut |view| sum(view).map(drop))?;
        let mut samples = sum(&mut recording.session.view(&query)?)?;
        let problem = match symbol {
            _ if samples.functions.is_empty() && arguments.has("dsos") => {
                Some(("no named function in --dsos has samples; `perfcore report --sort dso` lists the modules".to_owned(), None))
            }
            Some(symbol) => keep_only(symbol.as_bytes(), &mut samples, &mut recording)?,
            None => samples.functions.is_empty().then(|| ("none of its samples is in a named function".to_owned(), None)),
        };
        if problem.is_some() || symbol.is_none() && !arguments.has("dsos") {
            recording.session.view(&query)?.load_tops()?;
            recording.session.find_gaps(&query)?;
        }
        if let Some((problem, absent)) = problem {
            warnings_besides(&recording, absent.as_slice()).filter(is_loud).for_each(output::warn);
            return Err(recording.error(problem).into());
        }
        Ok(Session {
            tables: query.tables(recording.metadata())?.to_vec(),
            recording,
            #[cfg(any(feature = "tui", feature = "html"))]
            query,
            samples,
            annotator,
            least_percent,
            skips_missing: arguments.has("skip-missing"),
            annotated: 0,
            skipped: Vec::new(),
        })
    }

    pub fn warnings(&self) -> Vec<String> {
        // A module with no file is named when its turn comes.
        let absent = self.samples.functions.iter().filter(|function| function.symbol.is_err());
        let absent: Vec<_> = absent.map(|function| function.module).collect();
        let others = warnings_besides(&self.recording, &absent).map(|warning| warning.to_string());
        let mut warnings: Vec<_> = others.chain(self.skipped.iter().cloned()).collect();
        warnings.extend(self.annotator.source_warnings());
        warnings
    }

    /// Annotates each function that has samples of `events`, hottest first.
    fn visit(&mut self, events: &Range<usize>, visit: &mut Visit<'_>) -> Result<()> {
        for function in self.samples.ranked(events) {
            if !self.samples.reaches(function, events, self.least_percent) {
                continue;
            }
            match self.annotator.annotate(
                &mut self.recording.session.namer(),
                function,
                events.clone(),
            )? {
                Ok(annotation) => {
                    self.annotated += 1;
                    visit(&mut self.recording, &self.samples, &annotation)?;
                }
                Err(missing) if self.skipped.contains(&missing.message) => {}
                Err(missing) if missing.is_usual || self.skips_missing => {
                    self.skipped.push(missing.message)
                }
                Err(missing) => {
                    return Err(Failure::NoResult(format!(
                        "{} (--skip-missing goes past it)",
                        missing.message
                    )));
                }
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        if self.annotated != 0 {
            return Ok(());
        }
        let first_skipped = (!self.skipped.is_empty()).then(|| self.skipped.remove(0));
        Err(Failure::NoResult(
            first_skipped.unwrap_or_else(|| self.recording.error(NONE_REACHES_LIMIT).to_string()),
        ))
    }

    pub fn write_text(&mut self, out: &mut dyn Write, style: &Style) -> Result<()> {
        let tables = self.tables.clone();
        for events in &tables {
            self.visit(events, &mut |recording, samples, annotation| {
                Listing { out, style, samples, annotation }.write(recording.metadata())
            })?;
        }
        self.finish()
    }

    /// The document is whole even if a missing binary ends the listing.
    pub fn write_json(&mut self, out: &mut dyn Write, style: &Style) -> Result<()> {
        let mut outcome = Ok(());
        Json::document(out, &mut |json| {
            json.key("events")?.array(
                0..self.recording.metadata().events().len(),
                |json, event| {
                    json.object(&mut |json| {
                        json.key("name")?
                            .string(self.recording.metadata().events()[event].name())?;
                        json::write_weight(json, self.samples.total(event))?;
                        json.key("functions")?.array(
                            outcome.is_ok().then_some(event),
                            |json, event| {
                                outcome = self.visit(
                                    &(event..event + 1),
                                    &mut |recording, samples, annotation| {
                                        let percent =
                                            |weight| style.percent(annotation, samples, 0, weight);
                                        json::write_function(
                                            json,
                                            &mut recording.session.namer(),
                                            annotation,
                                            &percent,
                                        )
                                    },
                                );
                                Ok(())
                            },
                        )
                    })
                },
            )?;
            let mut warnings = self.warnings();
            match &outcome {
                Err(Failure::NoResult(cause)) => warnings.push(cause.clone()),
                Ok(()) if self.annotated == 0 && self.skipped.is_empty() => {
                    warnings.push(self.recording.error(NONE_REACHES_LIMIT).to_string())
                }
                _ => {}
            }
            json.key("warnings")?.array(warnings, |json, warning| json.string(warning))
        })?;
        outcome.and_then(|()| self.finish())
    }
}

/// The recording's warnings, less those about the names in `modules`.
fn warnings_besides<'a>(
    recording: &'a Recording,
    modules: &[ModuleId],
) -> impl Iterator<Item = Warning<'a>> {
    let path = |&id| recording.session.machine().modules().path(id);
    recording.warnings().filter(move |warning| {
        !warning.is_about_names() || modules.iter().all(|id| path(id) != warning.subject.0)
    })
}
