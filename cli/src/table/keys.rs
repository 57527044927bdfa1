//! The value of `--sort`: fixed keys, and the fields of tracepoints.

use perfcore::{Key, Query, Text};
use perfcore_core::format::Metadata;
use perfcore_core::tracepoint::{FieldReader, field_of_event};

use crate::failure::Result;
use crate::options::{Arguments, did_you_mean};

pub const USUAL_KEYS: &str = "comm,dso,sym";

/// `keys` stands in for `--sort`. Any other name is taken for a field, until [`check_fields`].
pub fn parse(arguments: &Arguments, keys: &str) -> Result<Query> {
    let given = arguments.value("sort").map_or(keys.into(), |list| list.to_string_lossy());
    let list =
        given.strip_prefix('+').map_or(given.to_string(), |added| format!("{USUAL_KEYS},{added}"));
    // Rows are always ranked by overhead first.
    let mut names = list.split([',', ' ']).filter(|name| !matches!(*name, "" | "overhead"));
    let query = names.try_fold(Query::default(), |query, name| match Key::from_name(name) {
        Some(key) => Ok(query.and_by(key)),
        None => query.and_by_field(name),
    });
    query.map_err(|_| arguments.wrong_call("--sort takes at most 16 fields"))
}

/// Fails if a name is neither a key nor a field of one of these events.
pub fn check_fields(arguments: &Arguments, query: &Query, metadata: &Metadata) -> Result<()> {
    /// A recording of every tracepoint has thousands.
    const MOST_LISTED: usize = 40;
    let mut reader = FieldReader::new(metadata.heap());
    for wanted in query.field_names().iter().skip(1) {
        let (mut known, mut is_found) = (Vec::new(), false);
        for (index, event) in metadata.events().iter().enumerate() {
            for name in reader.names(metadata, index)? {
                is_found |= field_of_event(wanted, event.name()) == Some(name);
                let name = Text(name).to_string();
                if known.len() < MOST_LISTED
                    && !name.starts_with("common_")
                    && !known.contains(&name)
                {
                    known.push(name);
                }
            }
        }
        if !is_found {
            let keys = Key::ALL.iter().map(|key| key.name());
            let names = Vec::from_iter(keys.chain(known.iter().map(String::as_str)));
            let hint = did_you_mean(&String::from_utf8_lossy(wanted), names.iter().copied());
            return Err(arguments.bad_value("sort", wanted, &(names.join(", ") + &hint)));
        }
    }
    Ok(())
}
