//! Finds the event that a user names.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use perfcore::{Recording, Text};

use crate::failure::Result;

/// An event's name without modifiers such as `:ppp`.
pub fn base_name(name: &[u8]) -> &[u8] {
    let is_modifier = |letter| b"ukhpPGHISDWe".contains(letter);
    match name.iter().rposition(|&byte| byte == b':') {
        Some(colon) if name[colon + 1..].iter().all(is_modifier) => &name[..colon],
        _ => name,
    }
}

pub fn listed<'a>(names: impl Iterator<Item = &'a [u8]>) -> String {
    names.map(|name| Text(name).to_string()).collect::<Vec<_>>().join(", ")
}

/// The index of an event, and a warning if others were passed over unasked.
pub fn choose_event(
    recording: &Recording,
    wanted: Option<&OsStr>,
) -> Result<(usize, Option<String>)> {
    let events = recording.metadata().events();
    let totals = recording.session.totals()?;
    let name = |at: usize| events[at].name();
    let (sampled, idle): (Vec<_>, Vec<_>) =
        (0..totals.len()).partition(|&at| totals[at].samples != 0);
    let all = || sampled.iter().chain(&idle).copied();
    let failure = |problem: String| recording.error(problem);
    let Some(wanted) = wanted.map(OsStr::as_bytes) else {
        let first = all().next().ok_or_else(|| failure("it has no events".to_owned()))?;
        let others = listed(sampled.iter().skip(1).map(|&at| name(at)));
        let shown = Text(name(first));
        let warning =
            format!("{}: only {shown} is shown; --event picks {others}", recording.input.name());
        return Ok((first, (sampled.len() > 1).then_some(warning)));
    };
    // Two events may have one name, and then only a number tells them apart.
    let number = std::str::from_utf8(wanted).ok().and_then(|text| text.parse::<usize>().ok());
    let found = (all().find(|&at| name(at) == wanted))
        .or_else(|| all().find(|&at| base_name(name(at)) == wanted || Some(at + 1) == number));
    let known = listed((0..totals.len()).map(name));
    let problem = format!("it has no event '{}'; choose from {known}", Text(wanted));
    Ok((found.ok_or_else(|| failure(problem))?, None))
}
