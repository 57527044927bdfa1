//! Finds the function that the user named, or says why it is not there.

use std::cell::Cell;
use std::collections::BTreeSet;

use perfcore_core::escape::Text;
use perfcore_core::module::ModuleId;
use perfcore_core::profile::{Filter, Needs, without_version};
use perfcore_core::resolve::Namer;
use perfcore_core::symbols::{SymbolId, Symbolizer};

use super::samples::{Sampled, Samples};
use crate::failure::Result;
use crate::options::did_you_mean;
use crate::recording::Recording;

const MOST_NEAR_MATCHES: usize = 5;

/// Drops the functions that are not named `wanted`. If that would be all of them, says why.
pub fn keep_only(
    wanted: &[u8],
    samples: &mut Samples,
    recording: &mut Recording,
) -> Result<Option<String>> {
    let symbolizer = &mut recording.resolver.symbolizer;
    let bare = without_parameters(wanted);
    for name in [wanted].into_iter().chain(bare) {
        let mut found = Vec::new();
        for function in &samples.functions {
            let Ok(symbol) = function.symbol else { continue };
            if is_named(name, symbolizer, symbol)? {
                found.push(function.clone());
            }
        }
        if !found.is_empty() {
            samples.functions = found;
            return Ok(None);
        }
    }
    let (mut others, mut named_samples) = (Vec::new(), 0);
    // Of equally near names, the first is suggested.
    for function in samples.ranked(&samples.events()) {
        let Ok(symbol) = function.symbol else { continue };
        others.push(Text(symbolizer.name(symbol)?).to_string());
        named_samples += count(function);
    }
    let (hint, wanted) = (hint(&Text(bare.unwrap_or(wanted)).to_string(), &others), Text(wanted));
    let absent = samples.functions.iter().filter_map(|one| Some((one, one.symbol.err()?)));
    Ok(Some(match absent.max_by_key(|(function, _)| count(function)) {
        // Beside a near match, a minor module with no file is the less likely cause.
        Some((function, miss)) if hint.is_empty() || count(function) > named_samples => {
            let path = Text(recording.namer().machine.modules().path(function.module));
            format!("cannot look for '{wanted}'{hint} in {path}: {miss}")
        }
        _ => format!(
            "no function named '{wanted}' has samples{hint}; `perfcore report` lists those that \
             have, and an inlined function is listed under the one that holds it"
        ),
    }))
}

/// Asks for no more of a recording than [`keep_only`] could keep.
pub struct Search<'a> {
    pub wanted: &'a [u8],
    pub filter: &'a Filter,
    pub skips_modules: bool,
    pub has_skipped: Cell<bool>,
}

impl Needs for Search<'_> {
    fn addresses(&self, symbolizer: &mut Symbolizer, id: SymbolId) -> perfcore_core::Result<bool> {
        let bare = without_parameters(self.wanted);
        Ok(is_named(self.wanted, symbolizer, id)?
            || bare.map_or(Ok(false), |bare| is_named(bare, symbolizer, id))?)
    }

    fn functions(&self, namer: &mut Namer<'_>, id: ModuleId) -> perfcore_core::Result<bool> {
        let skips = self.skips_modules
            && (!self.filter.keeps_module(namer.machine.modules(), id)
                || identifier(self.wanted).map_or(Ok(false), |name| namer.rules_out(id, name))?);
        self.has_skipped.set(self.has_skipped.get() || skips);
        Ok(!skips)
    }
}

/// The name, if it is a bare identifier, which stands in its mangled name as it is.
fn identifier(name: &[u8]) -> Option<&str> {
    let is_bare = name.iter().all(|&byte| byte == b'_' || byte.is_ascii_alphanumeric());
    str::from_utf8(name).ok().filter(|_| is_bare)
}

fn is_named(name: &[u8], symbolizer: &mut Symbolizer, id: SymbolId) -> perfcore_core::Result<bool> {
    let raw = symbolizer.raw_name(id);
    // Demangling is slow.
    if let (Some(name), Ok(raw)) = (identifier(name), str::from_utf8(raw))
        && !raw.contains(name)
    {
        return Ok(false);
    }
    let matches = |other: &[u8]| other == name || without_version(other) == name;
    Ok(matches(raw) || matches(symbolizer.name(id)?))
}

fn count(function: &Sampled) -> u64 {
    function.hits.iter().map(|hit| hit.weight.samples).sum()
}

/// `n::f` for `n::f(int) const`, since names are shown without their parameters.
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
