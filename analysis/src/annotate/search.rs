//! Chooses the functions to annotate, or says why there are none.

use std::collections::BTreeSet;
use std::ops::Range;

use perfcore_core::Error::OutOfMemory;
use perfcore_core::collections::Strings;
use perfcore_core::profile::View;
use perfcore_core::session::unnamed_warnings;
use perfcore_core::symbols::Miss;

use super::{Annotator, FunctionSamples, SampledFunction};
use crate::suggest::did_you_mean;
use crate::{Error, Query, Recording, Result, Text, Warning};

const MOST_NEAR_MATCHES: usize = 5;
const NONE_IN_MODULES: &str =
    "no named function in --dsos has samples; `perfcore report --sort dso` lists the modules";

impl Annotator {
    /// The functions that `query` keeps and that have `name`, of a recording that was read. It
    /// leaves memory for the first `most` of their [`annotations`](Self::annotations) in `tables`.
    pub fn choose(
        &mut self,
        recording: &mut Recording,
        query: &Query,
        name: Option<&[u8]>,
        (tables, most): (&[Range<usize>], usize),
    ) -> Result<FunctionSamples> {
        if recording.session.is_empty() {
            return Err(Error::new(recording.warning(recording.session.why_empty(query))));
        }
        self.prepare(recording, query, &mut |view, annotator| {
            let samples = annotator.select(view, name);
            drop(unnamed_warnings(view)?);
            let samples = samples?;
            annotator.annotations(view, &samples, tables).take(most).try_for_each(|it| it.map(drop))
        })?;
        let chosen = self.select(&mut recording.session.view(query)?, name);
        // The sums may lack the other functions, among which the error looks for near names.
        if chosen.is_err()
            && name.is_some()
            && !query.filter.symbols.is_empty()
            && recording.input.is_seekable()
        {
            let mut query = query.try_clone()?;
            query.filter.symbols = Strings::new(recording.session.heap());
            recording.read(&query)?;
            return self.choose(recording, &query, name, (tables, most));
        }
        if chosen.is_err() || name.is_none() && query.filter.dsos.is_empty() {
            recording.session.find_gaps(query)?;
        }
        chosen.map_err(|error| error.in_file(recording.input.path()))
    }

    /// The recording's warnings, less those that this annotator puts better.
    pub fn warnings_of<'a>(&self, recording: &'a Recording) -> impl Iterator<Item = Warning<'a>> {
        let path = |&id| recording.session.machine().modules().path(id);
        recording.warnings().filter(move |warning| {
            !warning.is_about_names() || self.absent.iter().all(|id| path(id) != warning.subject.0)
        })
    }

    /// Unless a name or a module is found, it also names the frames that warnings are made from.
    fn select(&mut self, view: &mut View<'_>, name: Option<&[u8]>) -> Result<FunctionSamples> {
        let mut samples = FunctionSamples::new(view, false)?;
        if samples.functions.iter().any(|it| it.symbol == Err(Miss::Unreadable(OutOfMemory))) {
            return Err(OutOfMemory.into());
        }
        let (is_empty, has_modules) = (samples.functions.is_empty(), !view.filter.dsos.is_empty());
        let outcome = match name {
            _ if is_empty && has_modules => Err(Error::new(NONE_IN_MODULES)),
            Some(name) => self.keep_only(name, &mut samples, view),
            None if is_empty => Err(Error::new("none of its samples is in a named function")),
            None => Ok(()),
        };
        if outcome.is_err() || name.is_none() && !has_modules {
            view.load_tops()?;
        }
        outcome?;
        // Overloads are shown with their parameters once both have been named.
        for symbol in samples.functions.iter().filter_map(|function| function.symbol.ok()) {
            view.namer.symbolizer.name(symbol)?;
        }
        let absent = samples.functions.iter().filter(|function| function.symbol.is_err());
        self.absent.extend(absent.map(|function| function.frame.module));
        Ok(samples)
    }

    /// Drops the functions that are not named `wanted`. If that would be all of them, says why.
    fn keep_only(
        &mut self,
        wanted: &[u8],
        samples: &mut FunctionSamples,
        view: &mut View<'_>,
    ) -> Result<()> {
        let symbolizer = &mut *view.namer.symbolizer;
        let bare = without_parameters(wanted);
        for name in [wanted].into_iter().chain(bare) {
            let filter = Query::default().only_function(name)?.filter;
            let mut found = Vec::new();
            for function in &samples.functions {
                let Ok(symbol) = function.symbol else { continue };
                if filter.keeps_symbol(symbolizer, Some(symbol))? {
                    found.push(function.clone());
                }
            }
            if !found.is_empty() {
                samples.functions = found;
                return Ok(());
            }
        }
        let (mut others, mut named_samples) = (Vec::new(), 0);
        // Of equally near names, the first is suggested.
        for function in samples.ranked(&(0..samples.totals.len()), 0.0) {
            let Ok(symbol) = function.symbol else { continue };
            others.push(Text(symbolizer.name(symbol)?).to_string());
            named_samples += count(function);
        }
        let (hint, wanted) =
            (hint(&Text(bare.unwrap_or(wanted)).to_string(), &others), Text(wanted));
        let absent = samples.functions.iter().filter_map(|one| Some((one, one.symbol.err()?)));
        // Beside a near match, a minor module with no file is the less likely cause.
        if let Some((function, miss)) = absent.max_by_key(|(function, _)| count(function))
            && (hint.is_empty() || count(function) > named_samples)
        {
            self.absent.push(function.frame.module);
            let (modules, id) = (view.namer.machine.modules(), function.frame.module);
            let path = Text(modules.path(id));
            let miss = miss.advised(view.namer.locator.circumstances().of_module(modules, id));
            return Err(Error::new(format!("cannot look for '{wanted}'{hint} in {path}: {miss}")));
        }
        Err(Error::new(format!(
            "no function named '{wanted}' has samples{hint}; `perfcore report` lists those that \
             have, and an inlined function is listed under the one that holds it"
        )))
    }
}

/// Asks for no more of a recording than the functions that `wanted` may mean.
pub fn only_named(query: Query, wanted: &[u8]) -> Result<Query> {
    let mut names = [wanted].into_iter().chain(without_parameters(wanted));
    Ok(names.try_fold(query, Query::only_function)?)
}

fn count(function: &SampledFunction) -> u64 {
    function.by_instruction.iter().map(|samples| samples.weight.samples).sum()
}

/// `n::f` for `n::f(int) const`, in case the parameters are spelled in another way.
fn without_parameters(name: &[u8]) -> Option<&[u8]> {
    let end = name.iter().rposition(|&byte| byte == b')')?;
    let mut depth = 0;
    let start = name[..=end].iter().rposition(|&byte| {
        depth += isize::from(byte == b')') - isize::from(byte == b'(');
        depth == 0
    })?;
    (start != 0 && !name[end..].contains(&b':')).then(|| &name[..start])
}

/// Empty if no name is near.
fn hint(wanted: &str, names: &[String]) -> String {
    let part = wanted.to_ascii_lowercase();
    let holders = names.iter().filter(|name| name.to_ascii_lowercase().contains(&part));
    let holders = BTreeSet::from_iter(holders.map(|name| (name.len(), name.as_str())));
    match &Vec::from_iter(holders.iter().take(MOST_NEAR_MATCHES).map(|holder| holder.1))[..] {
        [] => did_you_mean(wanted, names.iter().map(String::as_str)),
        near => format!(" (did you mean {}?)", near.join(" or ")),
    }
}
