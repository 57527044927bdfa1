//! The code of the hottest functions, and the instruction that each sampled frame is at.

use std::collections::HashMap;
use std::io;

use perfcore_core::export::{Kind, NameTree};
use perfcore_core::module::ModuleId;
use perfcore_core::profile::{View, Weight};

use super::write_text;
use crate::Result;
use crate::annotate::{Annotation, Annotator, FunctionSamples, StartFunction};
use crate::json::Json;

/// Functions get their code, hottest first, until the page has so many functions or instructions.
const MOST_FUNCTIONS: usize = 300;
const MOST_INSTRUCTIONS: usize = 30_000;
/// Those that turn out to have no code count towards this alone.
const MOST_TRIES: usize = 2000;
/// A longer function keeps only the instructions near its samples.
const MOST_WHOLE_INSTRUCTIONS: usize = 1000;
const NEAR: usize = 8;

struct Listing {
    /// The number of its function's label.
    label: usize,
    annotation: Annotation,
    /// The instructions that are shown, each with the label of the function that it calls.
    kept: Vec<(usize, Option<usize>)>,
    /// The number of the first of them on the page, where the very first is 1.
    first: usize,
}

pub struct Listings {
    all: Vec<Listing>,
    /// Why some functions have no code, with their labels.
    missing: Vec<(String, Vec<usize>)>,
    /// For each frame, the number of its instruction, or 0.
    pub places: Vec<u32>,
    /// The label of the function to show first.
    pub start: Option<usize>,
}

impl Listings {
    /// `nodes` has the node of each bucket in the tree.
    pub fn new(
        view: &mut View<'_>,
        annotator: &mut Annotator,
        (tree, nodes): (&NameTree, &[u32]),
        start: Option<StartFunction>,
    ) -> Result<Self> {
        let samples = FunctionSamples::new(view, true)?;
        let labels = labels_of(view, &samples, (tree, nodes));
        let start = start.map(|start| view.namer.lookup(start.frame)).transpose()?;
        let start = start.and_then(|found| samples.index_of(&view.namer, found.symbol?));
        let (places, missing) = (Vec::new(), Vec::new());
        let mut listings =
            Listings { all: Vec::new(), missing, places, start: start.and_then(|it| labels[it]) };
        let callees = labels_by_address(view, tree);
        // For each sampled function, the index of its listing.
        let mut indexes = vec![usize::MAX; labels.len()];
        let mut first = 1;
        for function in hottest_first(&samples, &labels, start).into_iter().take(MOST_TRIES) {
            let (sampled, Some(label)) = (&samples.functions[function], labels[function]) else {
                continue;
            };
            if listings.all.len() == MOST_FUNCTIONS || first > MOST_INSTRUCTIONS {
                break;
            }
            match annotator.annotate(view, &samples, sampled, 0..samples.totals.len())? {
                Ok(annotation) => {
                    let callee = |index: usize| {
                        let target = annotation.instructions[index].target.as_ref()?;
                        let address = view.namer.symbolizer.address(target.function.as_ref()?.0);
                        callees.get(&place_of(view, sampled.frame.module, address)).copied()
                    };
                    let kept = Vec::from_iter(kept(&annotation).map(|at| (at, callee(at))));
                    let next = first + kept.len();
                    indexes[function] = listings.all.len();
                    listings.all.push(Listing { label, annotation, kept, first });
                    first = next;
                }
                Err(skipped) => listings.note_missing(skipped.warning().to_string(), label),
            }
        }
        listings.places = Vec::from_iter(samples.places.iter().map(|&(function, offset)| {
            let listing = indexes.get(function as usize).and_then(|&at| listings.all.get(at));
            listing.map_or(0, |listing| listing.number_at(offset))
        }));
        Ok(listings)
    }

    fn note_missing(&mut self, reason: String, label: usize) {
        match self.missing.iter_mut().find(|known| known.0 == reason) {
            Some((_, labels)) => labels.push(label),
            None => self.missing.push((reason, vec![label])),
        }
    }

    pub fn write(&self, json: &mut Json<'_>) -> io::Result<()> {
        json.key("listings")?
            .array(&self.all, |json, it| json.object(&mut |json| it.write(json)))?;
        json.key("missing")?.array(&self.missing, |json, (reason, labels)| {
            json.row(&[&Json::text(reason.as_bytes()), &format_args!("{labels:?}")])
        })
    }
}

impl Listing {
    fn number_at(&self, offset: u32) -> u32 {
        let Annotation { instructions, address, .. } = &self.annotation;
        let is_before = |it: &(usize, _)| instructions[it.0].address - address <= offset.into();
        (self.first + self.kept.partition_point(is_before).saturating_sub(1)) as u32
    }

    fn write(&self, json: &mut Json<'_>) -> io::Result<()> {
        json.key("function")?.literal(self.label)?;
        json.key("first")?.literal(self.first)?;
        let (mut files, mut source, mut next) = (Vec::new(), Vec::new(), 0);
        json.key("instructions")?.array(&self.kept, |json, &(index, callee)| {
            let one = &self.annotation.instructions[index];
            let skipped = index - std::mem::replace(&mut next, index + 1);
            let (file, line) = one.line.as_ref().map_or((0, 0), |line| {
                let known = files.iter().position(|&file| file == &line.file);
                files.extend(known.is_none().then_some(&line.file));
                (known.unwrap_or(files.len() - 1), line.number)
            });
            source.extend(one.context.iter().map(|(number, text)| (file, number, text)));
            let target = one.target.as_ref().map(|it| format!("{:x}", it.address));
            json.row(&[
                &format_args!("\"{:x}\"", one.address),
                &Json::text(one.text.as_bytes()),
                &file,
                &line,
                &skipped,
                &format_args!("\"{}\"", target.unwrap_or_default()),
                &callee.map_or(-1, |label| label as i64),
            ])
        })?;
        json.key("files")?.array(files, |json, file| write_text(json, file))?;
        json.key("source")?.array(source, |json, (file, number, text)| {
            json.row(&[&file, number, &Json::text(text)])
        })
    }
}

/// The indexes of the instructions that are shown.
fn kept(annotation: &Annotation) -> impl Iterator<Item = usize> {
    let all = &annotation.instructions;
    (0..all.len()).filter(move |&index| {
        let near = &all[index.saturating_sub(NEAR)..all.len().min(index + NEAR + 1)];
        all.len() <= MOST_WHOLE_INSTRUCTIONS
            || near.iter().flat_map(|one| &one.weights).any(|&it| it != Weight::default())
    })
}

/// For each sampled function, its label. It has none if it has no name, or the filter rejects it.
fn labels_of(
    view: &View<'_>,
    samples: &FunctionSamples,
    (tree, nodes): (&NameTree, &[u32]),
) -> Vec<Option<usize>> {
    let mut labels = vec![None; samples.functions.len()];
    for ((bucket, _), &node) in view.profile.buckets().zip(nodes).filter(|it| *it.1 != 0) {
        let function = samples.places[view.profile.split(bucket.path).0.index()].0 as usize;
        if labels.get(function) == Some(&None) && samples.functions[function].symbol.is_ok() {
            let mut host = node as usize;
            while tree.label(host).kind == Kind::Inlined {
                host = tree.nodes()[host].parent;
            }
            labels[function] = Some(tree.nodes()[host].label as usize);
        }
    }
    labels
}

/// The sampled functions that have labels. The events take turns to name their next hottest.
fn hottest_first(
    samples: &FunctionSamples,
    labels: &[Option<usize>],
    start: Option<usize>,
) -> Vec<usize> {
    let mut ranks = vec![u64::MAX; labels.len()];
    let sorted = |mut pairs: Vec<(u64, usize)>| {
        pairs.sort_unstable();
        pairs.into_iter().filter(|it| it.0 != u64::MAX && labels[it.1].is_some()).map(|it| it.1)
    };
    for event in (0..samples.totals.len()).filter(|&event| samples.totals[event].samples != 0) {
        let coldness = samples.functions.iter().map(|function| !function.total(event).period);
        for (function, rank) in sorted(coldness.zip(0..).collect()).zip(1..) {
            ranks[function] = ranks[function].min(rank);
        }
    }
    start.into_iter().for_each(|start| ranks[start] = 0);
    sorted(ranks.into_iter().zip(0..).collect()).collect()
}

/// What tells a function from all others, even if its file is mapped as several modules.
fn place_of<'a>(view: &View<'a>, module: ModuleId, address: u64) -> (&'a [u8], u64) {
    (view.namer.machine.modules().name(module), address)
}

fn labels_by_address<'a>(view: &View<'a>, tree: &NameTree) -> HashMap<(&'a [u8], u64), usize> {
    let labelled = (0..tree.labels().count()).filter_map(|label| {
        let function = view.sites.function(tree.function(label)?);
        (function.address != 0).then(|| (place_of(view, function.module, function.address), label))
    });
    labelled.collect()
}
