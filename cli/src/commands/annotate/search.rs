//! Finds the function that the user named, or says why it is not there.

use std::collections::BTreeSet;

use perfcore_core::escape::Text;
use perfcore_core::module::ModuleId;

use super::samples::{Sampled, Samples};
use crate::failure::Result;
use crate::options::did_you_mean;
use perfcore::{Query, Recording};

const MOST_NEAR_MATCHES: usize = 5;

/// Drops the functions that are not named `wanted`. If that would be all of them, says why,
/// and names the module whose missing file is to blame.
pub fn keep_only(
    wanted: &[u8],
    samples: &mut Samples,
    recording: &mut Recording,
) -> Result<Option<(String, Option<ModuleId>)>> {
    let symbolizer = recording.session.namer().symbolizer;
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
            let path = Text(recording.session.namer().machine.modules().path(function.module));
            (format!("cannot look for '{wanted}'{hint} in {path}: {miss}"), Some(function.module))
        }
        _ => (
            format!(
                "no function named '{wanted}' has samples{hint}; `perfcore report` lists those that \
             have, and an inlined function is listed under the one that holds it"
            ),
            None,
        ),
    }))
}

/// Asks for no more of a recording than [`keep_only`] could keep.
pub fn narrow(query: Query, wanted: &[u8]) -> Result<Query> {
    Ok([wanted]
        .into_iter()
        .chain(without_parameters(wanted))
        .try_fold(query, Query::only_function)?)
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
