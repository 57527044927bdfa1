//! The flags that bound what `record` keeps, and that spread it over files.

use perfcore_linux::measure::{Event, System};

use crate::failure::Result;
use crate::measure::events::add_events;
use crate::options::{Arguments, Flag};

pub const FLAGS: &[Flag] = &[];

/// The events of `--switch-output-event`.
pub fn triggers(arguments: &Arguments, system: &System) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for list in arguments.values("switch-output-event") {
        add_events(system, &list.to_string_lossy(), &mut events)?;
    }
    Ok(events)
}
