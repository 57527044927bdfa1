//! `-G`, which narrows events to cgroups.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perfcore_linux::measure::{Cgroup, Event};

use super::events::add_events;
use crate::failure::Result;
use crate::options::{Arguments, Flag};

pub const FLAG: Flag =
    Flag::new("cgroup", "Measure only this cgroup, or with a list one for each event in turn")
        .short('G')
        .value("NAME,...")
        .always_on();

/// Whether `-G` is given. It implies `-a`.
pub fn are_chosen(arguments: &Arguments) -> Result<bool> {
    if !(cfg!(feature = "always-on") && arguments.has("cgroup")) {
        return Ok(false);
    }
    match ["pid", "tid", "app", "per-thread", "off-cpu"].iter().find(|flag| arguments.has(flag)) {
        Some(other) => Err(arguments.wrong_call(format_args!("-G cannot be used with --{other}"))),
        None => Ok(true),
    }
}

/// Gives the events their cgroups. Returns the one for any further event, if that is meant for all.
pub fn assign(arguments: &Arguments, events: &mut [Event]) -> Result<Option<Cgroup>> {
    if !are_chosen(arguments)? {
        return Ok(None);
    }
    let lists = arguments.values("cgroup");
    let mut cgroups = Vec::new();
    for name in lists.flat_map(|list| list.as_bytes().split(|&byte| byte == b',')) {
        let open = || Cgroup::open(Path::new(OsStr::from_bytes(name)));
        cgroups.push((!name.is_empty()).then(open).transpose()?);
    }
    if let [only] = &cgroups[..] {
        // As in perf, a single name is for all the events before it.
        let mut before = Vec::new();
        let flags = arguments.in_order().take_while(|&(flag, _)| flag != "cgroup");
        for list in flags.filter_map(|(flag, list)| list.filter(|_| flag == "event")) {
            add_events(&super::system(), &list.to_string_lossy(), &mut before)?;
        }
        let count = if before.is_empty() { events.len() } else { before.len() };
        events.iter_mut().take(count).for_each(|event| event.cgroup.clone_from(only));
        return Ok(only.clone().filter(|_| count >= events.len()));
    }
    // An event that is opened on several PMUs takes one turn.
    let is_one = |this: &Event, next: &Event| this.whole.is_some() && this.whole == next.whole;
    let mut named = events.chunk_by_mut(is_one).filter(|_| arguments.has("event"));
    for cgroup in cgroups {
        let Some(parts) = named.next() else {
            return Err(arguments.wrong_call("-G names more cgroups than -e names events"));
        };
        parts.iter_mut().for_each(|part| part.cgroup.clone_from(&cgroup));
    }
    Ok(None)
}
