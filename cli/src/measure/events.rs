//! The `-e` flag, and those that narrow its tracepoints.

use perfcore_core::format::{OFF_CPU_TIME, WALL_TIME};
use perfcore_linux::measure::event::{Category, list};
use perfcore_linux::measure::{Error, Event, System, parse_events};

use crate::failure::{Failure, Result};
use crate::options::{Arguments, Flag, did_you_mean};

pub const EVENT_FLAG: Flag =
    Flag::new("event", "Events, separated by commas. `perfcore list` shows those of this machine")
        .short('e')
        .value("EVENTS");

pub const FILTER_FLAGS: &[Flag] = &[
    Flag::new("filter", "Only the hits of the tracepoints in the last -e that pass this test of their fields, such as 'count > 200'").value("TEST"),
    Flag::new("exclude-perf", "Leave out the hits of those tracepoints in perfcore itself"),
];

pub fn chosen_events(arguments: &Arguments, system: &System) -> Result<Vec<Event>> {
    let (mut events, mut last_list) = (Vec::new(), 0);
    for (flag, value) in arguments.in_order() {
        let value = value.unwrap_or_default().to_string_lossy();
        match flag {
            "event" => {
                last_list = events.len();
                add_events(system, &value, &mut events)?;
            }
            "filter" | "exclude-perf" if events.is_empty() => {
                return Err(
                    arguments.wrong_call(format_args!("put --{flag} after the -e of a tracepoint"))
                );
            }
            "filter" => events[last_list..].iter_mut().try_for_each(|it| it.add_filter(&value))?,
            "exclude-perf" => events[last_list..].iter_mut().try_for_each(Event::exclude_self)?,
            _ => {}
        }
    }
    Ok(events)
}

/// Appends the events of a list, or fails with a suggestion.
pub fn add_events(system: &System, list: &str, events: &mut Vec<Event>) -> Result<()> {
    parse_events(system, list, events).map_err(|error| match &error {
        Error::UnknownEvent(name) if [OFF_CPU_TIME, WALL_TIME].contains(&&**name) => {
            Failure::WrongCall(format!(
                "{name} is not chosen with -e; use `perfcore record --off-cpu`"
            ))
        }
        Error::UnknownEvent(name) => {
            Failure::WrongCall(format!("{error}{}; see `perfcore list`", suggestion(system, name)))
        }
        _ => error.into(),
    })
}

fn suggestion(system: &System, name: &str) -> String {
    let listed =
        Category::ALL.into_iter().flat_map(|category| list(system, category).unwrap_or_default());
    let names: Vec<String> = listed.flatten().collect();
    // A tracepoint that was named without its system.
    match names.iter().find(|known| known.split_once(':').is_some_and(|(_, rest)| rest == name)) {
        Some(known) => format!(" (did you mean {known}?)"),
        None => did_you_mean(name, names.iter().map(String::as_str)),
    }
}
