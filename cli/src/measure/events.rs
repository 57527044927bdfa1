//! The `-e` flag.

use perfcore_linux::measure::event::{Category, list};
use perfcore_linux::measure::{Error, Event, System, parse_events};

use crate::failure::{Failure, Result};
use crate::options::{Arguments, Flag, did_you_mean};

pub const EVENT_FLAG: Flag =
    Flag::new("event", "Events, separated by commas. `perfcore list` shows those of this machine")
        .short('e')
        .value("EVENTS");

pub fn chosen_events(arguments: &Arguments, system: &System) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for list in arguments.values("event") {
        parse_events(system, &list.to_string_lossy(), &mut events).map_err(
            |error| match &error {
                Error::UnknownEvent(name) => Failure::WrongCall(format!(
                    "{error}{}; see `perfcore list`",
                    suggestion(system, name)
                )),
                _ => error.into(),
            },
        )?;
    }
    Ok(events)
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
