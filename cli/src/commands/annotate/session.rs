//! Chooses the functions of a recording, and goes through them.

use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use perfcore_core::escape::Text;
use perfcore_core::profile::{Needs, Profile, Sites};

use super::annotator::Annotator;
use super::json;
use super::model::Annotation;
use super::samples::Samples;
use super::search::{Search, keep_only};
use super::style::Style;
use super::text::Listing;
use crate::failure::{Failure, Result};
use crate::options::{Arguments, Flag};
use crate::output::{self, json::Json};
use crate::recording::{self, Grain, Recording};
use crate::viewers;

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
    pub profile: Profile,
    pub samples: Samples,
    pub annotator: Annotator,
    grouping: Option<bool>,
    pub least_percent: f64,
    skips_missing: bool,
    annotated: usize,
    /// What was gone past, each once.
    skipped: Vec<String>,
    /// About the samples that are in no known function.
    unnamed: Vec<String>,
}

type Visit<'a> = dyn FnMut(&mut Recording, &Samples, &Annotation) -> io::Result<()> + 'a;

impl Session {
    pub fn open(arguments: &Arguments, has_viewer: bool) -> Result<Self> {
        Self::read(arguments, has_viewer, true)
    }

    /// If `skips_modules` is set, those that cannot have the named function are left without names.
    fn read(arguments: &Arguments, has_viewer: bool, skips_modules: bool) -> Result<Self> {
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
        let heap = perfcore_core::Heap::global();
        let (annotator, filter) =
            (Annotator::new(arguments, &heap)?, recording::filter(arguments, &heap)?);

        let mut recording = Recording::open(arguments)?;
        // Only a flame graph has a use for callers.
        if !viewers::wants_page(arguments) {
            recording.resolver.selection.max_frames = 0;
        }
        let search = symbol.filter(|_| !has_viewer).map(|name| Search {
            wanted: name.as_bytes(),
            filter: &filter,
            skips_modules,
            has_skipped: false.into(),
        });
        let profile = recording.coarse_profile(Grain {
            keeps_cpus: false,
            keeps_threads: has_viewer,
            needs: search.as_ref().map(|search| search as &dyn Needs),
        })?;
        let is_loud = |_: &&String| !arguments.has("quiet");
        if profile.buckets().len() == 0 {
            recording.warnings().iter().filter(is_loud).for_each(output::warn);
            return Err(Failure::NoResult(recording.no_samples_warning(arguments)));
        }
        let namer = &mut recording.namer();
        let modules = namer.machine.modules();
        let mut samples =
            Samples::new(&profile, namer, &|_, module| filter.keeps_module(modules, module))?;
        let problem = match symbol {
            _ if samples.functions.is_empty() && arguments.has("dsos") => {
                Some("no named function in --dsos has samples; `perfcore report --sort dso` lists the modules".to_owned())
            }
            Some(symbol) => keep_only(symbol.as_bytes(), &mut samples, &mut recording)?,
            None => samples.functions.is_empty().then(|| "none of its samples is in a named function".to_owned()),
        };
        if let Some(problem) = problem {
            // The advice needs the names of all modules.
            if search.is_some_and(|search| search.has_skipped.get()) {
                drop((recording, profile, samples));
                return Self::read(arguments, has_viewer, false);
            }
            let mut unnamed = unnamed(&mut recording, &profile)?;
            // The problem may itself be a module with no file.
            unnamed.retain(|line| {
                line.split_once(", in ").is_none_or(|(_, why)| !problem.ends_with(why))
            });
            recording.warnings().iter().chain(&unnamed).filter(is_loud).for_each(output::warn);
            return Err(Failure::NoResult(recording.about(problem)));
        }
        let is_narrowed = symbol.is_some() || arguments.has("dsos");
        let mut unnamed = if is_narrowed { Vec::new() } else { unnamed(&mut recording, &profile)? };
        // A module with no file is named when its turn comes.
        for absent in samples.functions.iter().filter(|function| function.symbol.is_err()) {
            let place =
                format!(" in {}: ", Text(recording.namer().machine.modules().path(absent.module)));
            unnamed.retain(|line| !line.contains(&place));
        }
        Ok(Session {
            unnamed,
            recording,
            #[cfg(any(feature = "tui", feature = "html"))]
            profile,
            samples,
            annotator,
            grouping: arguments.switch("group"),
            least_percent,
            skips_missing: arguments.has("skip-missing"),
            annotated: 0,
            skipped: Vec::new(),
        })
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.recording.warnings();
        warnings.extend(self.unnamed.iter().chain(&self.skipped).cloned());
        warnings.extend(self.annotator.source_warnings());
        warnings
    }

    /// Annotates each function that has samples of `events`, hottest first.
    fn visit(&mut self, events: &Range<usize>, visit: &mut Visit<'_>) -> Result<()> {
        for function in self.samples.ranked(events) {
            if !self.samples.reaches(function, events, self.least_percent) {
                continue;
            }
            match self.annotator.annotate(&mut self.recording.namer(), function, events.clone())? {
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
            first_skipped.unwrap_or_else(|| self.recording.about(NONE_REACHES_LIMIT)),
        ))
    }

    pub fn write_text(&mut self, out: &mut dyn Write, style: &Style) -> Result<()> {
        let tables = recording::event_tables(self.recording.metadata(), self.grouping);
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
                                            &mut recording.namer(),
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
                    warnings.push(self.recording.about(NONE_REACHES_LIMIT))
                }
                _ => {}
            }
            json.key("warnings")?.array(warnings, |json, warning| json.string(warning))
        })?;
        outcome.and_then(|()| self.finish())
    }
}

fn unnamed(recording: &mut Recording, profile: &Profile) -> Result<Vec<String>> {
    let mut sites = Sites::new(&recording.heap, Default::default());
    for (bucket, _) in profile.buckets() {
        sites.load(profile, &mut recording.namer(), profile.split(bucket.path).0)?;
    }
    recording.unnamed_warnings(profile, &sites)
}
