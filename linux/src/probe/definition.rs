//! What a user writes to ask for a probe: `[[GROUP:]EVENT=]FUNCTION[%return] [ARGUMENT...]`.

use super::{Place, Probe};
use crate::measure::{Error, Result};

/// The kernel allows 63, and a number may be added.
const LONGEST_NAME: usize = 58;

/// A probe whose function has not been looked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    group: Option<String>,
    event: Option<String>,
    pub(super) function: String,
    pub(super) is_return: bool,
    arguments: String,
}

/// The nearest that the kernel takes as the name of an event or a group.
fn to_name(text: &str) -> String {
    let plain = text.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    let lead = text.starts_with(|c: char| c.is_ascii_digit()).then_some('_');
    lead.into_iter().chain(plain).take(LONGEST_NAME).collect()
}

impl Definition {
    /// Refuses what would take debug information, and places inside a function.
    pub fn parse(text: &str) -> Result<Definition> {
        let wrong = |cause: &str| Err(Error::Invalid(format!("cannot probe '{text}': {cause}")));
        let mut words = text.split_whitespace();
        let first = words.next().unwrap_or("");
        // C++ has functions such as `operator=`.
        let named = first.split_once('=').filter(|(name, _)| !name.contains("operator"));
        let (name, point) = named.map_or((None, first), |(name, point)| (Some(name), point));
        let (group, event) = match name.and_then(|name| name.split_once(':')) {
            Some((group, event)) => (Some(group), Some(event)),
            None => (None, name),
        };
        if group.into_iter().chain(event).any(|name| name.is_empty() || to_name(name) != name) {
            return wrong("a name has up to 58 letters, digits and _, and starts with no digit");
        }
        let function = point.strip_suffix("%return").unwrap_or(point);
        let has_number = |mark| {
            function
                .rsplit_once(mark)
                .is_some_and(|(_, rest)| rest.starts_with(|c: char| c.is_ascii_digit()))
        };
        if function.is_empty()
            || has_number(':')
            || has_number('+')
            || function.contains(['@', ';'])
        {
            return wrong(
                "give a function, or FUNCTION%return; perfcore probes no lines or offsets",
            );
        }
        let arguments = Vec::from_iter(words);
        let is_fetch = |word: &&str| {
            let fetch = word.split_once('=').map_or(*word, |(_, fetch)| fetch);
            fetch.starts_with(['%', '$', '@', '+', '-', '\\'])
                && !matches!(fetch, "$vars" | "$params")
        };
        if !arguments.iter().all(is_fetch) {
            return wrong(
                "perfcore finds no variables; give a register, as in size=%di, or $retval",
            );
        }
        Ok(Definition {
            group: group.map(str::to_owned),
            event: event.map(str::to_owned),
            function: function.into(),
            is_return: function != point,
            arguments: arguments.join(" "),
        })
    }

    /// Its probe, named as perf would, and as yet without a file.
    pub(super) fn probe(&self, place: Place<'_>) -> Probe {
        let (group, function) = match place {
            Place::Kernel(None) => ("probe".into(), self.function.clone()),
            Place::Kernel(Some(module)) => {
                ("probe".into(), format!("{}:{}", to_name(module), self.function))
            }
            Place::Program(path) => {
                let file = path.file_name().unwrap_or_default().to_string_lossy();
                let stem = file.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next();
                (to_name(&format!("probe_{}", stem.unwrap_or(""))), self.function.clone())
            }
        };
        let mut event = self.event.clone().unwrap_or_else(|| to_name(&self.function));
        if self.is_return {
            event.truncate(LONGEST_NAME - "__return".len());
            event += "__return";
        }
        let (group, arguments) = (self.group.clone().unwrap_or(group), self.arguments.clone());
        Probe { group, event, is_return: self.is_return, file: None, function, arguments }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_named_as_in_perf() {
        let library = Place::Program("/lib/libc.so.6".as_ref());
        for (text, place, name) in [
            ("malloc", library, "probe_libc:malloc"),
            ("malloc%return $retval", library, "probe_libc:malloc__return"),
            ("mine:it=std::sort", library, "mine:it"),
            ("a::operator=", library, "probe_libc:a__operator_"),
            ("it=vfs_read size=%dx", Place::Kernel(None), "probe:it"),
        ] {
            assert_eq!(Definition::parse(text).unwrap().probe(place).name(), name);
        }
    }

    #[test]
    fn lines_offsets_and_variables_are_refused() {
        for text in
            ["", "f:12", "a.c:3", "f+4", "f@a.c", "f size", "f $vars", "1=f", "a/b=f", ":e=f"]
        {
            assert!(matches!(Definition::parse(text), Err(Error::Invalid(_))), "{text}");
        }
    }
}
